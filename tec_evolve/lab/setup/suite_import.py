"""tec suite add and preview: bring tasks into a suite, and say how they are scored."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue

from tec_evolve.agent.assemble import assemble
from tec_evolve.core.capacity import DESIGN, Capacity, design_file
from tec_evolve.core.design import MODEL_FOR_NEW, Design
from tec_evolve.core.environment import EnvironmentSpec
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.record import Record, canonical
from tec_evolve.core.replies import is_json
from tec_evolve.core.task import OPEN_SPLITS, Logged, Message, Split, Task, most_exposed
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import count, listing
from tec_evolve.host.files import checked_name
from tec_evolve.host.sandbox.answers import note_imported
from tec_evolve.host.workspace import task_blobs
from tec_evolve.lab.home import Home
from tec_evolve.lab.setup.suite_attach import attached_where_plain
from tec_evolve.lab.setup.suite_options import AddOptions, PreviewOptions, SuiteOptions
from tec_evolve.lab.setup.suite_save import SuiteSummary, save, summary
from tec_evolve.lab.share.ignore_files import hide_sources, keep_out_of_git
from tec_evolve.suites.judges import rubrics_in
from tec_evolve.suites.leaks import HOW_TO_HIDE, answers_in_view, remedy_for
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.reading import Reading, ReadOptions, read_tasks, with_feedback_apart
from tec_evolve.suites.reading.rows import NoAnswers
from tec_evolve.suites.suite import Shares, Suite, SuiteFile
from tec_evolve.suites.verifiers import check_task, needs_expected
from tec_evolve.suites.verifiers.rubric import JUDGE_PROMPT

FIRST_RUBRIC = "The reply is correct, complete and to the point."

Source = str | Path


class PreviewExample(Record):
    messages: list[Message] = Field(description="What the agent gets, after its own prompt")
    verifier: dict[str, JsonValue]
    expected: list[str]


class Preview(Record):
    tasks: list[dict[str, JsonValue]]
    verifier: str
    notes: list[str]
    example: PreviewExample | None = None


def preview(source: Source, options: PreviewOptions) -> Preview:
    scoring = options.scoring()
    try:
        reading = read_sources([source], options.reading, scoring)
    except NoAnswers as error:
        raise _offering_a_rubric(error, ["preview", str(source)], options) from None
    rows = [_preview_row(task) for task in reading.tasks]
    suite = Suite("", _new_file(reading, scoring), reading.tasks)
    kinds = dict.fromkeys(used.kind for used in suite.verifiers)
    notes = list(reading.notes)
    if shown := answers_in_view(suite):
        notes.append(f"{shown} {HOW_TO_HIDE}")
    return Preview(tasks=rows, verifier=listing(kinds), notes=notes, example=_example(suite, reading.tasks[0]))


def add(home: Home, name: str, sources: Sequence[Source], options: AddOptions) -> SuiteSummary:
    reader = partial(
        read_sources, sources, replace(options.reading, store=task_blobs(home.root).folder), split=options.split
    )
    origin = listing(Path(source).name for source in sources)
    try:
        result = add_tasks(home, name, reader, origin, options.scoring(), options, options.stated_shares)
    except NoAnswers as error:
        if name in home.registry.suite_names:  # Its verifier is settled.
            raise
        judged = options.but(judge=options.judge or _model_at_hand(home))
        raise _offering_a_rubric(error, ["add", name, *map(str, sources)], judged) from None
    note_imported(home.root, sources)
    if options.split not in OPEN_SPLITS:
        hide_sources(home.root, map(Path, sources))
    return attached_where_plain(home, result)


def _offering_a_rubric(error: NoAnswers, words: list[str], options: PreviewOptions) -> BadInput:
    """With the command as it was given, but for how it is scored."""
    if options.metrics:
        return error
    given = options.but(verifier=None, rubric=FIRST_RUBRIC).model_dump(exclude_defaults=True)
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        values = value if isinstance(value, list | tuple) else [value]
        for one in values:
            words = [*words, flag] if one is True else [*words, flag, str(one)]
    offer = "With no answers, a model can judge each reply. Say in the rubric what a good one does:"
    return BadInput(error.cause, f"{error.remedy}\n{offer}\n`tec suite {shlex.join(words)}`")


def _model_at_hand(home: Home) -> str:
    """One that the lab is known to use."""
    names = home.registry.capacity_names
    return home.registry.load(home.registry.live(names[-1])).design.model if names else MODEL_FOR_NEW


def add_tasks(
    home: Home,
    name: str,
    reader: Callable[[dict[str, Any]], Reading],
    origin: str,
    scoring: dict[str, Any],
    options: SuiteOptions,
    shares: Shares | None = None,
) -> SuiteSummary:
    checked_name(name, "suite")
    with home.registry.editing():
        old = existing_suite(home, name)
        if old and old.spec.but(**scoring) != old.spec:
            raise Refused(
                f"{name} is judged another way.",
                f"Change that with `tec suite amend {name} --verifier KIND -m REASON`.",
            )
        environment = options.laid_over(old.spec.environment if old else EnvironmentSpec(), home.root)
        if old and environment != old.spec.environment:
            raise Refused(f"{name} has another environment.", f"Change it with `tec suite amend {name}`.")
        reading = reader(dict(old.spec) if old else scoring)
        file = old.spec if old else _new_file(reading, scoring).but(environment=environment)
        file = file.but(shares=shares or file.shares)
        require_judgeable(Suite(name, file, reading.tasks))
        old_tasks = old.tasks if old else []
        _recognise_twins(old_tasks, reading.twins)
        tasks = _merged(old_tasks, reading.tasks)
        added = len(tasks) - len(old_tasks)
        reason = f"Add {count(added, 'task')} from {origin}"
        notes = save(home, Suite(name, file, tasks), "add", reason)
    keep_out_of_git(home.root, reading.personal_files)
    result = summary(home, name)
    if shares and old_tasks:
        notes.append("The shares place new tasks only. Those that the suite had keep their splits.")
    if shown := answers_in_view(Suite(name, file, tasks)):
        notes.append(f"{shown} {remedy_for(name)}")
    return result.but(
        added=added, duplicates=result.duplicates + len(reading.tasks) - added, notes=reading.notes + notes
    )


def existing_suite(home: Home, name: str) -> Suite | None:
    known = home.registry.suite_names
    if name in known:
        return home.suite(name)
    if name.casefold() in map(str.casefold, known):
        raise Refused(f"A suite has the name {name} in another letter case.", "Use that name, or another.")
    home.suite_store.require_free(name)
    return None


def _recognise_twins(old: list[Task], twins: list[tuple[Task, Task]]) -> None:
    """A row that the suite has with its personal data is the same task with stand-ins, and the other way round."""
    if not twins:
        return
    ids = {task.content_id: task.id for task in old} | {task.id: task.id for task in old}
    groups = {key_of(task): task.group for task in old}
    for task, twin in twins:
        if task.id not in ids:
            task.id = ids.get(twin.content_id, task.id)
            if key_of(task) not in groups:
                task.group = groups.get(key_of(twin), "")


def _merged(old: list[Task], new: list[Task]) -> list[Task]:
    """A repeated row is not added again. The task keeps the more exposed split, and gains its tags and remarks."""
    tasks = {task.id: task for task in old}
    # An amended task keeps its id, so it is also looked up by its present content.
    inputs = {canonical(task.input) for task in new}
    by_content = {task.content_id: task.id for task in old if canonical(task.input) in inputs}
    for task in new:
        same = tasks.get(by_content.get(task.id, task.id))
        if same:
            split = most_exposed(same.split, task.split) if same.split and task.split else same.split or task.split
            tags = list(dict.fromkeys([*same.tags, *task.tags]))
            task = same.but(
                split=split,
                tags=tags,
                must_pass=same.must_pass or task.must_pass,
                logged=_logged_reply_to_keep(same.logged, task.logged),
                remarks=[*same.remarks, *(remark for remark in task.remarks if remark not in same.remarks)],
            )
        tasks[task.id] = task
    return list(tasks.values())


def _logged_reply_to_keep(first: Logged | None, later: Logged | None) -> Logged | None:
    """Of an input that was logged several times, one reply is kept: the first that has a thumb."""
    return later if not first or (later and first.liked is None and later.liked is not None) else first


def _example(suite: Suite, task: Task) -> PreviewExample:
    no_prompt = Capacity({DESIGN: design_file(Design(model="none"))})
    verifier = suite.verifier_of(task)
    stated = {"kind": verifier.kind, **verifier.model_dump(mode="json", exclude_defaults=True)}
    return PreviewExample(messages=assemble(no_prompt, task.view).messages, verifier=stated, expected=task.answers)


def _preview_row(task: Task) -> dict[str, Any]:
    stated = task.model_dump(mode="json", exclude_defaults=True, exclude={"id", "source", "input_name", "metadata"})
    return {"input": task.input, "expected": task.expected} | stated


def read_sources(
    sources: Sequence[Source], options: ReadOptions, scoring: dict[str, Any], split: Split | None = None
) -> Reading:
    """`scoring` holds those fields of the suite's file that are known."""
    spec = scoring.get("verifier")
    further = [metric.verifier for metric in scoring.get("metrics", []) if metric.verifier]
    wants_answers = not spec or spec.kind == "tests" or any(map(needs_expected, [spec, *further]))
    options = replace(options, needs_expected=wants_answers, is_judged=bool(spec and rubrics_in(spec)))
    sources, options = with_feedback_apart(sources, options)
    combined = Reading()
    for source in sources:
        reading = read_tasks(source, options, split)
        combined.tasks += reading.tasks
        combined.twins += reading.twins
        combined.personal_files += reading.personal_files
        combined.notes += reading.notes
        combined.columns |= reading.columns
        combined.verifier = combined.verifier or reading.verifier
    return combined


def _fitting_verifier(reading: Reading) -> VerifierSpec:
    """The verifier for a suite that names none, guessed from the tasks that have none of their own."""
    if reading.verifier:
        return reading.verifier
    plain = [task for task in reading.tasks if not task.verifier]
    if not plain:
        return VerifierSpec(kind="exact")
    if all(task.choices for task in plain):
        return VerifierSpec(kind="choice")
    if all(task.answers[0].startswith(("{", "[{")) and is_json(task.answers[0]) for task in plain):
        return VerifierSpec(kind="json")
    # A worked answer as in GSM8K, which ends in "#### 42".
    if all(re.search(r"####\s*-?[\d.,]+\s*$", task.answers[0]) for task in plain):
        return VerifierSpec(kind="number")
    return VerifierSpec(kind="exact")


def _new_file(reading: Reading, scoring: dict[str, Any]) -> SuiteFile:
    file = SuiteFile(verifier=scoring.get("verifier") or _fitting_verifier(reading)).but(**scoring)
    return with_judge_prompt(file, reading.tasks)


def with_judge_prompt(file: SuiteFile, tasks: list[Task]) -> SuiteFile:
    """A suite that is judged gets a prompt of its own, for the user to improve."""
    if file.judge_prompt or not Suite("", file, tasks).judges:
        return file
    return file.but(judge_prompt=JUDGE_PROMPT)


def require_judgeable(suite: Suite) -> None:
    _ = suite.heights  # Refuses a cycle.
    for task in suite.tasks:
        for spec in suite.verifiers_of(task):
            check_task(spec, task, suite.spec.judge)
        if task.simulated_user and not suite.spec.environment.user_model:
            raise BadInput(
                f"{task.source} has a simulated user, and no model plays it.", "Pin one with --user-model MODEL."
            )
        if not suite.spec.environment.python and any(leaf.kind == "state" for leaf in suite.verifier_of(task).leaves()):
            raise BadInput(f"{task.source} is judged by its state, which nothing changes.", "Name an --environment.")
