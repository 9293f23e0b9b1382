"""Correct, drop or reveal a suite's tasks, each on record and with a reason."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.errors import AttemptError, BadInput, Refused
from tec_evolve.core.record import Record
from tec_evolve.core.task import SEALED_SPLITS, Task, most_exposed
from tec_evolve.core.wording import count, listing
from tec_evolve.lab.home import Home
from tec_evolve.lab.suite_import import Source, read, require_judgeable, save, verifier_from
from tec_evolve.lab.suite_summary import SuiteSummary, summary
from tec_evolve.registry.state import Wear
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.reading import ReadOptions
from tec_evolve.suites.suite import Suite


class SuiteChange(Record):
    suite: SuiteSummary
    tasks: list[str] = Field(description="The ids of the tasks that changed")
    revealed: list[Task] = Field(default_factory=list)
    rescored: int = Field(0, description="Stored outputs that were scored again")
    voided: list[str] = Field(default_factory=list, description="Versions whose verdict must be renewed")
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Amendment:
    file: Source | None = None
    options: ReadOptions = field(default_factory=ReadOptions)
    task: str | None = None
    answer: str | None = None
    verifier: str | None = None
    judge: str | None = None
    from_disk: bool = False


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise BadInput("This needs a reason.", "Give one with -m.")


def amend(home: Home, name: str, amendment: Amendment, reason: str) -> SuiteChange:
    require_reason(reason)
    with home.registry.locked():
        old = None if amendment.from_disk else home.suite(name)
        suite, notes = _amended(old or _from_disk(home, name), amendment)
        require_judgeable(suite)
        same_judging = old and old.spec == suite.spec
        changed = [task.id for task in suite.tasks if not (old and same_judging and old.by_id[task.id] == task)]
        known = home.registry.state.members(name)
        if suite.seal == home.seal(name) and known.keys() == suite.by_id.keys():
            raise Refused(f"That changes nothing in {name}.", " ".join(notes) or "See `tec suite amend --help`.")
        if removed := known.keys() - suite.by_id.keys():
            notes.append(
                f"{count(len(removed), 'task')} that the files lack {'was' if len(removed) == 1 else 'were'} dropped."
            )
        # New tasks make a new suite, and so a new try; only a correction may take up an old one.
        notes += save(home, suite, "amend" if all(task in known for task in changed) else "add", reason, changed)
    return _change(home, name, changed, notes).but(rescored=_rescore(home, home.suite(name), changed))


def _from_disk(home: Home, name: str) -> Suite:
    """Moving a line to another file cannot seal a task that people have seen."""
    home.require_suite(name)
    home.require_not_behind(name)
    suite, known = home.shelf.open_unsealed(name), home.registry.state.members(name)
    if not suite.tasks:
        raise BadInput(f"The files of {name} hold no task.", "Bring them back from your own repository.")
    if len(suite.by_id) < len(suite.tasks) or "" in suite.by_id:
        raise BadInput(f"Each task in {name} needs an id of its own.", "Add new tasks with `tec suite add`.")
    exposed = [task.but(split=most_exposed(task.split or "train", known.get(task.id, "audit"))) for task in suite.tasks]
    return Suite(name, suite.spec, exposed)


def _amended(suite: Suite, amendment: Amendment) -> tuple[Suite, list[str]]:
    spec = suite.spec.but(
        verifier=verifier_from(amendment.verifier) or suite.spec.verifier, judge=amendment.judge or suite.spec.judge
    )
    tasks, notes = dict(suite.by_id), []
    if (amendment.task is None) != (amendment.answer is None):
        raise BadInput("--task and --answer go together.")
    if amendment.task:
        task = find_tasks(suite, [amendment.task])[0]
        tasks[task.id] = task.but(expected=amendment.answer, also_accepted=[])
    if amendment.file:
        reading = read([amendment.file], amendment.options, spec.verifier)
        rows, keys = {key_of(row): row for row in reading.tasks}, {task.id: key_of(task) for task in suite.tasks}
        for id_ in (id_ for id_, key in keys.items() if key in rows):
            tasks[id_] = _corrected(tasks[id_], rows[keys[id_]], reading.columns)
        if unknown := [rows[key].source for key in rows.keys() - set(keys.values())]:
            notes.append(f"{count(len(unknown), 'row')} matched no task's input: {listing(sorted(unknown), 3)}.")
    return Suite(suite.name, spec, list(tasks.values())), notes


def _corrected(task: Task, row: Task, columns: set[str]) -> Task:
    """What the file has no column for stays, but other accepted answers go with the answer that they stood beside."""
    stated = {
        name
        for name in ("verifier", "budget", "tags", "must_pass", "also_accepted")
        if name in columns or getattr(row, name)
    }
    stated |= {"expected", "also_accepted"} if row.answers[:1] not in ([], task.answers[:1]) else set()
    return task.but(**{name: getattr(row, name) for name in stated})


def _rescore(home: Home, suite: Suite, ids: list[str]) -> int:
    rescored = 0
    with home.running(None) as runner:
        for task in (suite.by_id[id_] for id_ in ids):
            for output in home.journal.outputs_of(task.id):
                try:
                    runner.worker.score(suite, task, output)
                    rescored += 1
                except AttemptError:
                    continue  # The next run or gate tries again, and reports it.
    return rescored


def drop(home: Home, name: str, wanted: Sequence[str], reason: str) -> SuiteChange:
    require_reason(reason)
    with home.registry.locked():
        suite = home.suite(name)
        gone = {task.id for task in find_tasks(suite, wanted)}
        if left := [task.id for task in suite.tasks if task.id not in gone and gone & {*task.depends_on.values()}]:
            raise Refused(f"Other tasks depend on those: {listing(left)}.", "Drop them together.")
        if len(gone) == len(suite.tasks):
            raise Refused(f"That would leave {name} empty.", f"Use `tec suite remove {name}`.")
        notes = save(
            home,
            Suite(name, suite.spec, [task for task in suite.tasks if task.id not in gone]),
            "drop",
            reason,
            exposed=_open_keys(suite.by_id[id_] for id_ in gone),
        )
    return _change(home, name, sorted(gone), notes)


def reveal(home: Home, name: str, wanted: Sequence[str], reason: str) -> SuiteChange:
    """The tasks are retired to train, with their groups, before their text is handed over."""
    with home.registry.locked():
        suite = home.suite(name)
        shown = find_tasks(suite, wanted)
        groups = {task.group for task in shown if task.split in SEALED_SPLITS}
        moved = [task.id for task in suite.tasks if task.group in groups]
        tasks = [task.but(split="train") if task.group in groups else task for task in suite.tasks]
        notes = (
            save(
                home,
                Suite(name, suite.spec, tasks),
                "reveal",
                reason,
                exposed=[key_of(suite.by_id[id_]) for id_ in moved],
            )
            if groups
            else []
        )
    return _change(home, name, moved, notes).but(revealed=[home.suite(name).by_id[task.id] for task in shown])


def attach(home: Home, capacity: str, suites: Sequence[str], reason: str) -> SuiteSummary:
    """Set a capacity's suites. The gain is tested on the first."""
    with home.registry.locked():
        names, before = list(dict.fromkeys(suites)), home.registry.capacity(capacity).suites
        if set(before) - set(names) or names[0] != before[0]:
            require_reason(reason)
        for name in names:
            home.require_suite(name)
        notes = save(
            home,
            home.suite(names[0]),
            "regroup",
            f"Duplicates among the suites of {capacity}",
            beside=[*names[1:], *before],
        )
        home.registry.record(ev.SuitesAttached(capacity=capacity, suites=names, reason=reason))
    return summary(home, names[-1]).but(notes=notes)


def remove(home: Home, name: str, reason: str) -> str:
    """Returns where its files went."""
    with home.registry.locked():
        seal, registry = home.seal(name), home.registry
        gone, was_used = dict.fromkeys(registry.state.members(name)), registry.state.get(Wear, name)
        seen = _open_keys(home.suite(name).tasks) if was_used else []
        registry.record(
            ev.SuiteChanged(suite=name, action="remove", digest=seal, placed=gone, exposed=seen, reason=reason)
        )
        return str(home.shelf.set_aside(name, seal))


def _open_keys(tasks: Iterable[Task]) -> list[str]:
    return [key_of(task) for task in tasks if task.split not in SEALED_SPLITS]


def find_tasks(suite: Suite, wanted: Sequence[str]) -> list[Task]:
    """Each by its id, the start of its id, or its input."""
    found = {}
    for word in wanted:
        start = word.removeprefix(f"{suite.name}/").lower()
        matches = [task for task in suite.tasks if len(start) >= 4 and task.id.startswith(start)]
        key = key_of(Task(input=word))
        matches = matches or [task for task in suite.tasks if key_of(task) == key]
        if len(matches) != 1:
            cause = (
                f"{word!r} fits {listing(task.id for task in matches)}."
                if matches
                else f"{suite.name} has no task {word!r}."
            )
            raise BadInput(cause, "Give a task's id, or its whole input.")
        found[matches[0].id] = matches[0]
    return list(found.values())


def _change(home: Home, name: str, ids: list[str], notes: list[str]) -> SuiteChange:
    registry, after = home.registry, summary(home, name)
    pending = (version for capacity in after.capacities for version in registry.pending(capacity))
    return SuiteChange(
        suite=after, tasks=ids, voided=[str(version) for version in pending if version.verdict and ids], notes=notes
    )
