"""Bring task files into a suite, and keep every linked suite's duplicates in one split."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.parsing import parse_mapping, validate
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS, SPLITS, Split, Task, most_exposed
from tec_evolve.core.verifier import KINDS, VerifierSpec
from tec_evolve.core.wording import count, listing
from tec_evolve.host.files import checked_name, read_yaml
from tec_evolve.host.user_code import command_words
from tec_evolve.lab.home import Home
from tec_evolve.lab.suite_summary import SuiteSummary, summary
from tec_evolve.suites import generate as generator
from tec_evolve.suites import verifiers
from tec_evolve.suites.grouping import AUDIT_FROM, group
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.reading import Reading, ReadOptions, read_tasks
from tec_evolve.suites.suite import Suite, SuiteFile

Action = Literal["add", "regroup", "reveal", "amend", "drop"]
Source = str | Path


class Preview(Record):
    tasks: list[dict[str, JsonValue]]
    verifier: str
    notes: list[str]


def verifier_from(stated: str | None) -> VerifierSpec | None:
    """A kind, `command:PROGRAM ARGUMENTS`, `module:object`, a YAML mapping, or a YAML file that holds one."""
    if stated is None:
        return None
    kind, colon, rest = stated.strip().partition(":")
    if stated.endswith((".yaml", ".yml")) and kind != "command":
        return read_yaml(VerifierSpec, Path(stated))
    fields: dict[str, Any] = {"kind": kind.lower()}
    if kind.startswith("{"):
        fields = parse_mapping(stated, "--verifier")
    elif colon:
        fields = (
            {"kind": "command", "run": command_words(rest)}
            if kind == "command"
            else {"kind": "custom", "function": stated}
        )
    elif kind.lower() not in KINDS:
        raise BadInput(f"There is no verifier {stated!r}.", f"Choose from: {', '.join(KINDS[:10])}; or module:object.")
    return validate(VerifierSpec, fields, "--verifier")


def read(
    sources: Sequence[Source], options: ReadOptions, spec: VerifierSpec | None, split: Split | None = None
) -> Reading:
    options = replace(options, needs_expected=not spec or verifiers.needs_expected(spec))
    readings = [read_tasks(source, options, split) for source in sources]
    return Reading(
        [task for one in readings for task in one.tasks],
        [note for one in readings for note in one.notes],
        {name for one in readings for name in one.columns},
    )


def fitting_verifier(tasks: list[Task]) -> VerifierSpec:
    plain = [task for task in tasks if not task.verifier]
    if plain and all(task.choices for task in plain):
        return VerifierSpec(kind="choice")
    if plain and all(isinstance(task.expected, dict) for task in plain):
        return VerifierSpec(kind="json")
    worked = plain and all(re.search(r"####\s*-?[\d.,]+\s*$", task.answers[0]) for task in plain)
    return VerifierSpec(kind="number" if worked else "exact")


def preview(source: Source, options: ReadOptions, verifier: str | None) -> Preview:
    spec = verifier_from(verifier)
    reading = read([source], options, spec)
    hidden = {"id", "source", "input_name", "metadata"}
    rows = [
        {"input": task.input, "expected": task.expected}
        | task.model_dump(mode="json", exclude_defaults=True, exclude=hidden)
        for task in reading.tasks
    ]
    kinds = Suite("", SuiteFile(verifier=spec or fitting_verifier(reading.tasks)), reading.tasks).verifiers
    return Preview(tasks=rows, verifier=listing(dict.fromkeys(one.kind for one in kinds)), notes=reading.notes)


def add(
    home: Home,
    name: str,
    sources: Sequence[Source],
    options: ReadOptions,
    verifier: str | None,
    judge: str | None,
    split: Split | None,
) -> SuiteSummary:
    origin = listing(Path(source).name for source in sources)
    reader = partial(read, sources, options, split=split)
    return _add(home, name, reader, origin, verifier_from(verifier), judge, split)


def generate(home: Home, name: str, dials: generator.Dials, size: int, split: Split | None) -> SuiteSummary:
    if not 0 < size * dials.rows <= generator.MOST_ROWS_IN_ALL or size > generator.MOST_TASKS:
        limit = f"up to {generator.MOST_TASKS:,} tasks, with {generator.MOST_ROWS_IN_ALL:,} price rows among them"
        raise BadInput(f"{count(size, 'task')} of {count(dials.rows, 'row')} cannot be made.", f"It makes {limit}.")
    tags = [f"{name}={getattr(dials, name):g}" for name in ("branches", "depth", "share")]
    tasks = [task.but(split=split, tags=tags) for task in generator.generate(dials, size)]
    origin = f"the family {dials.family} ({', '.join(tags)}, seed={dials.seed})"
    return _add(home, name, lambda _: Reading(tasks, [], set()), origin, generator.VERIFIER, None, split)


def _add(
    home: Home,
    name: str,
    reader: Callable[[VerifierSpec | None], Reading],
    origin: str,
    spec: VerifierSpec | None,
    judge: str | None,
    split: Split | None,
) -> SuiteSummary:
    checked_name(name, "suite")
    if split and split not in SPLITS:
        raise BadInput(f"There is no split {split!r}.", f"Choose from: {', '.join(SPLITS)}.")
    with home.registry.locked():
        old = _existing(home, name)
        if old and ((spec and spec != old.spec.verifier) or (judge and judge != old.spec.judge)):
            raise Refused(
                f"{name} is judged another way.",
                f"Change that with `tec suite amend {name} --verifier KIND -m REASON`.",
            )
        reading = reader(old.spec.verifier if old else spec)
        file = old.spec if old else SuiteFile(verifier=spec or fitting_verifier(reading.tasks), judge=judge)
        require_judgeable(Suite(name, file, reading.tasks))
        tasks = _merged(old.tasks if old else [], reading.tasks)
        added = len(tasks) - len(old.tasks if old else [])
        reason = f"Add {count(added, 'task')} from {origin}"
        notes = save(home, Suite(name, file, tasks), "add", reason)
    result = summary(home, name)
    return result.but(
        added=added, duplicates=result.duplicates + len(reading.tasks) - added, notes=reading.notes + notes
    )


def _existing(home: Home, name: str) -> Suite | None:
    known = home.registry.state.lab.suites
    if name in known:
        return home.suite(name)
    if name.casefold() in map(str.casefold, known):
        raise Refused(f"A suite has the name {name} in another letter case.", "Use that name, or another.")
    home.shelf.require_free(name)
    return None


def require_judgeable(suite: Suite) -> None:
    _ = suite.heights  # Refuses a cycle.
    for task in suite.tasks:
        verifiers.check_task(suite.verifier_of(task), task, suite.spec.judge)


def _merged(old: list[Task], new: list[Task]) -> list[Task]:
    """A repeated row is not added again. The task keeps the more exposed split, and gains the new row's marks."""
    tasks = {task.id: task for task in old}
    # An amended task keeps its id, so it is also looked for by what it says now.
    by_content = {task.content_id: task.id for task in old}
    for task in new:
        if same := tasks.get(by_content.get(task.id, task.id)):
            split = most_exposed(same.split, task.split) if same.split and task.split else same.split or task.split
            tags = list(dict.fromkeys([*same.tags, *task.tags]))
            task = same.but(split=split, tags=tags, must_pass=same.must_pass or task.must_pass)
        tasks[task.id] = task
    return list(tasks.values())


def linked(home: Home, names: Sequence[str]) -> list[str]:
    """These suites, and those that share a capacity with them, however indirectly."""
    registry, found = home.registry, list(dict.fromkeys(names))
    sets = [registry.capacity(capacity).suites for capacity in registry.state.lab.capacities]
    for name in found:
        found += dict.fromkeys(other for suites in sets if name in suites for other in suites if other not in found)
    return [name for name in found if name == names[0] or name in registry.state.lab.suites]


def save(
    home: Home,
    suite: Suite,
    action: Action,
    reason: str,
    amended: Sequence[str] = (),
    beside: Sequence[str] = (),
    exposed: Sequence[str] = (),
) -> list[str]:
    """Group the suite with all that are linked to it, and record each one that changed. Returns notes."""
    suites = [suite, *(home.suite(name) for name in linked(home, [suite.name, *beside])[1:])]
    # A group column means something within its own suite only.
    pooled = [
        task.but(declared_group=f"{one.name}/{task.declared_group}") if task.declared_group else task
        for one in suites
        for task in one.tasks
    ]
    if seen := home.registry.state.exposed:
        pooled = [
            task.but(split="train") if task.split not in OPEN_SPLITS and key_of(task) in seen else task
            for task in pooled
        ]
    grouping = group(pooled, with_audit=len(suite.tasks) >= AUDIT_FROM)
    placed, notes = iter(grouping.tasks), []
    for one in suites:
        tasks = [
            new.but(declared_group=old.declared_group) if old.declared_group else new
            for old, new in zip(one.tasks, placed, strict=False)
        ]
        if moved := sum(old.split not in (None, new.split) for old, new in zip(one.tasks, tasks, strict=True)):
            notes.append(
                f"{one.name}: {count(moved, 'task')} joined duplicates that are, or were, in a more exposed split."
            )
        event = ev.SuiteChanged(
            suite=one.name, action="regroup", digest="", reason=f"Duplicates of tasks in {suite.name}"
        )
        if one is suite:
            event = event.but(action=action, reason=reason, amended=list(amended), exposed=list(exposed))
        _record(home, Suite(one.name, one.spec, tasks), event)
    if grouping.conflicts:
        places = listing((" and ".join(task.source for task in same[:2]) for same in grouping.conflicts), 3)
        notes.append(
            f"Conflicting labels: {count(len(grouping.conflicts), 'input')} with different answers ({places})."
        )
    return notes


def _record(home: Home, suite: Suite, event: ev.SuiteChanged) -> None:
    state = home.registry.state
    before = state.members(suite.name)
    placed = {task.id: task.split for task in suite.tasks if before.get(task.id) != task.split}
    placed |= {task: None for task in before if task not in suite.by_id}
    if placed or suite.seal != home.seal(suite.name):
        home.shelf.save(suite, lambda: home.registry.record(event.but(digest=suite.seal, placed=placed)))
