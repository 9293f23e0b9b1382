"""tec run: a version on open tasks, or on one input, and the attempts of past runs."""

import uuid
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal

from pydantic import Field

from tec_evolve.agent.validity import require_valid, unaffordable, unfilled
from tec_evolve.core.attempt import Attempt
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.provenance import WORKING_COPY, Run, last_good
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS, Split, Task
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject, run_tasks
from tec_evolve.host.attempt_diff import diff_of
from tec_evolve.host.secrets import redacted
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import Names, RunOptions, option
from tec_evolve.suites.suite import Suite, sample

Outcome = Literal["passed", "failed", "error", "unscored"]

TASKS_TRACED = 200


class Selection(RunOptions):
    """Which open tasks to run, and how."""

    split: Split = option("train", "The open split to run.", "train|select")
    suite: str | None = option(None, "The suite to run. Default: the capacity's first.")
    task: Names = option((), "Run this task, by its id or input, and show it in full.")
    failed: bool = option(False, "Run the tasks that failed in the latest run, and show them in full.")
    limit: int | None = option(None, "Run a sample of this many tasks.", ge=1)
    repeats: int = option(1, "Attempts per task.", ge=1, le=100)
    working_copy: bool = option(False, "Run your edits, before you propose them.")
    fresh: bool = option(False, "Ask the model again, where its answers are stored.")

    @property
    def is_picked(self) -> bool:
        return self.failed or bool(self.task)


class Trace(Record):
    input: str
    expected: str
    attempt: Attempt
    outcome: Outcome
    diff: str | None = Field(None, description="Against the task's start. None if it had no folder and wrote nothing")


class TracedRun(Run):
    """A run of a few tasks that someone wants to look into."""

    traces: list[Trace]


class RunTraces(Record):
    run: Run
    traces: list[Trace]
    notes: list[str] = Field(default_factory=list)


def run(home: Home, reference: str, selection: Selection) -> Run:
    subject = subject_of(home, reference, selection.working_copy)
    suite, tasks = tasks_of(home, subject.name, selection)
    with home.running(subject.name, selection) as runner:
        result = run_subject(home, runner, subject, suite, tasks, selection)
    return _traced(home, result) if selection.is_picked else _with_diffs_and_logs(home, result, suite)


def _with_diffs_and_logs(home: Home, result: Run, suite: Suite) -> Run:
    """In its examples. They stay out of the stored run, which a proposal may put in the ledger."""
    examples = []
    for example in result.examples:
        for trace in traces_at(home, result.run, suite.by_id[example.task]):
            if trace.outcome == "failed" and trace.attempt.score:
                example = example.but(diff=trace.diff, log=trace.attempt.score.log)
                break
        examples.append(example)
    return result.but(examples=examples)


def run_input(home: Home, reference: str, text: str, inputs: Mapping[str, str], selection: Selection) -> Run:
    if selection.is_picked:
        raise BadInput("--input runs no task of the suite.", "Leave out --failed and --task.")
    subject = subject_of(home, reference, selection.working_copy)
    task = Task(id="input", input=text, inputs=dict(inputs), input_name=home.registry.capacity(subject.name).input_name)
    with home.running(subject.name, selection) as runner:
        result = run_tasks(runner, subject, None, [task], draw=uuid.uuid4().hex)
    home.journal.keep_tried_input(result.run, task)
    return _traced(home, result)


def subject_of(home: Home, reference: str, working_copy: bool = False) -> Subject:
    version = home.registry.find(reference)
    if working_copy:
        edited = home.working_copy(version.capacity).read_whole(like=home.registry.load(version))
        for warning in require_valid(edited):
            home.observer.warn(warning)
        return Subject(version.capacity, WORKING_COPY, edited)
    return Subject(version.capacity, version.label, home.registry.load(version))


def tasks_of(home: Home, name: str, selection: Selection) -> tuple[Suite, list[Task]]:
    split = selection.split
    if split not in OPEN_SPLITS:
        raise Refused(f"Only train and select can be run by hand, not {split}.", "Held-out tasks are for `tec gate`.")
    if selection.failed and selection.task:
        raise BadInput("--failed and --task both choose the tasks.", "Give one of them.")
    suite = home.suite(selection.suite) if selection.suite else home.require_suites_of(name)[0]
    tasks = suite.split(split)
    if selection.task:
        found = [suite.find(reference, OPEN_SPLITS) for reference in selection.task]
        tasks = list({task.id: task for task in found}.values())
        if len({task.split for task in tasks}) > 1:  # A run on train may be cited as evidence; one on select may not.
            raise BadInput("Some of these tasks are in train, and some in select.", "Run each kind by itself.")
    elif selection.failed:
        tasks = _failed_last(home, name, suite, split)
    if not tasks:
        raise BadInput(
            f"{suite.name} has no {split} tasks.",
            "Try one task with --input TEXT; cite it, or give --feedback, to propose.",
        )
    return suite, sample(tasks, selection.limit)


def _failed_last(home: Home, name: str, suite: Suite, split: Split) -> list[Task]:
    """Runs of picked tasks do not count, so that each edit meets the same failures. Nor does an outage."""
    runs = [run for run in home.journal.runs(name) if (run.suite, run.split) == (suite.name, split) and not run.picked]
    if not runs:
        raise BadInput(f"{name} has no run on the {split} tasks of {suite.name}.", "Run it without --failed first.")
    latest = next((run for run in runs if run.score is not None), runs[0])
    good = last_good([run for run in runs if (run.digest, run.seal) == (latest.digest, latest.seal)])
    if good is not runs[0]:
        home.observer.warn(f"Run {runs[0].run} had errors, so these are the failures of run {good.run}.")
    not_passed = set(good.not_passed)
    if tasks := [task for task in suite.split(split) if task.id in not_passed]:
        return tasks
    raise BadInput(f"No task failed in run {good.run}.", "Leave out --failed.")


def run_subject(
    home: Home, runner: Runner, subject: Subject, suite: Suite, tasks: list[Task], selection: Selection
) -> Run:
    if fault := unfilled(subject.capacity, [suite]):
        raise BadInput(fault)
    if fault := unaffordable(subject.capacity, [suite], home.settings.limits.task):
        home.observer.warn(fault)
    draw = uuid.uuid4().hex if selection.fresh else ""
    return run_tasks(runner, subject, suite, tasks, selection.repeats, draw, selection.is_picked)


def _traced(home: Home, result: Run) -> TracedRun:
    return TracedRun(**dict(result), traces=traces_of(home, result.run, TASKS_TRACED).traces)


def latest_runs(home: Home, name: str, most: int) -> list[Run]:
    home.registry.capacity(name)
    return home.journal.runs(name, most) if home.has_journal else []


def traces_of(home: Home, run_id: str, most: int, skip: int = 0) -> RunTraces:
    """Every attempt at up to `most` of a run's tasks, after the first `skip`. Failures come first, and then errors."""
    run = find_run(home, run_id)
    traces = []
    for task in islice(open_tasks_of(home, run), skip, skip + most):
        traces += traces_at(home, run.run, task)
    return RunTraces(run=run, traces=traces, notes=notes_on(home, run))


def traces_at(home: Home, key: str, task: Task) -> list[Trace]:
    """The attempts at the task that the journal keeps under the key: a run's id, or one that a search chose."""
    if not home.has_journal:
        return []
    traces, text = [], task.but(choices=task.lettered_choices).text
    for attempt in home.journal.attempts_in(key, task.id):
        outcome = _outcome_of(attempt, home.settings.policy.pass_score)
        diff = diff_of(home.root, task, attempt.output) if attempt.output else None
        trace = Trace(input=text, expected=task.answer_text, attempt=attempt, outcome=outcome, diff=diff)
        traces.append(redacted(trace))
    return traces


def open_tasks_of(home: Home, run: Run) -> Iterator[Task]:
    if not run.suite:
        yield Task(id=run.tasks[0], input=run.examples[0].input if run.examples else "")
    elif run.suite in home.registry.suite_names and not home.registry_only:
        tasks = home.suite(run.suite).by_id
        for task_id in dict.fromkeys([*run.not_passed, *run.tasks]):
            if task_id in tasks and tasks[task_id].split in OPEN_SPLITS:
                yield tasks[task_id]


def open_task(home: Home, suite: str, task_id: str) -> Task:
    """A held-out task gets the same answer as one that does not exist."""
    task = None
    if suite in home.registry.suite_names and not home.registry_only:
        task = home.suite(suite).by_id.get(task_id)
    if not task or task.split not in OPEN_SPLITS:
        raise BadInput(f"This machine holds no such open task of {suite}.", "Follow a link from a run or a search.")
    return task


def notes_on(home: Home, run: Run) -> list[str]:
    if run.suite and run.suite not in home.registry.suite_names:
        return [f"The suite {run.suite} has been removed since run {run.run}."]
    if run.seal and home.seal(run.suite) != run.seal:
        return [
            f"{run.suite} has changed since run {run.run}. Its scores are from then, and expected answers from now."
        ]
    return []


def find_run(home: Home, run_id: str) -> Run:
    """In the journal or, failing that, among the runs that proposals cite."""
    if home.has_journal and (run := home.journal.run(run_id)):
        return run
    registry = home.registry
    for name in registry.capacity_names:
        for version in registry.versions_and_steps(name):
            for run in registry.origin(version).provenance.runs:
                if run.run == run_id:
                    return run
    raise BadInput(f"Run {run_id} is not in this machine's journal, and no proposal cites it.")


def _outcome_of(attempt: Attempt, pass_score: float) -> Outcome:
    if attempt.error:
        return "error"
    if not attempt.score:
        return "unscored"
    return "passed" if attempt.score.passes(pass_score) else "failed"
