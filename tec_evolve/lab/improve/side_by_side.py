"""tec run A B: two versions or runs on the same open tasks. It shows where they differ, and claims nothing."""

import re
from collections import Counter, defaultdict
from typing import Literal, NamedTuple, get_args

from pydantic import Field

from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Run
from tec_evolve.core.record import Record
from tec_evolve.core.task import Task
from tec_evolve.core.wording import count
from tec_evolve.engine.journal import Marks
from tec_evolve.engine.runs import Subject
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import (
    Selection,
    Trace,
    find_run,
    notes_on,
    open_tasks_of,
    run_subject,
    subject_of,
    tasks_of,
    traces_at,
)
from tec_evolve.stats.summary import mean

Change = Literal["broken", "errored", "fixed", "same"]
CHANGES: tuple[Change, ...] = get_args(Change)
RUN_ID = re.compile(r"[0-9a-f]{8}")
SCORE = "score"


class Answer(Record):
    """One side's result on a task. Of several attempts, the text is the worst one's."""

    text: str
    score: float | None = Field(description="The mean of its attempts")
    metrics: dict[str, float]
    failed_guards: list[str]
    feedback: str
    error: str


class Pair(Record):
    task: str
    input: str
    expected: str
    change: Change = Field(description="From the first side to the second")
    first: Answer
    second: Answer


class Compared(NamedTuple):
    """A task's figures on both sides, without the answers, which take longer to read."""

    task: Task
    runs: tuple[Run, Run]
    first: Marks
    second: Marks
    change: Change

    @property
    def is_scored(self) -> bool:
        return self.first.score is not None and self.second.score is not None


class Total(Record):
    """Over the tasks that both sides have a score for."""

    metric: str
    first: float
    second: float


class SideBySide(Record):
    first: Run
    second: Run
    scored: int = Field(description="The tasks that both sides have a score for")
    totals: list[Total]
    counts: dict[Change, int]
    only: Change | None
    pairs: list[Pair]
    notes: list[str]


def run_both(home: Home, references: tuple[str, str], selection: Selection) -> tuple[Run, Run]:
    """A version beside a run gets that run's tasks. `working_copy` is about the second."""
    first = side_of(home, references[0], None, False)
    name = first.capacity if isinstance(first, Run) else first.name
    second = side_of(home, references[1], name, selection.working_copy)
    runs = [side for side in (first, second) if isinstance(side, Run)]
    if isinstance(first, Run) and isinstance(second, Run):
        return first, second
    if runs:
        suite, tasks = home.suite(runs[0].suite), list(open_tasks_of(home, runs[0]))
        selection = selection.but(task=tuple(task.id for task in tasks))
    else:
        suite, tasks = tasks_of(home, name, selection)
    if not tasks:
        raise BadInput(f"{suite.name} no longer has the tasks of run {runs[0].run}.")
    meter = home.meter(selection)  # The caps are on both together.

    def run_of(side: Run | Subject) -> Run:
        if isinstance(side, Run):
            return side
        with home.running(side.name, selection, meter) as runner:
            return run_subject(home, runner, side, suite, tasks, selection)

    return run_of(first), run_of(second)


def side_by_side(home: Home, first: Run, second: Run, only: str | None = None) -> SideBySide:
    compared = compare_tasks(home, first, second)
    if not compared:
        cause = f"This machine holds no task with an attempt in both run {first.run} and run {second.run}."
        raise BadInput(cause, "Name the two versions instead, to run them on the same tasks.")
    notes = [*notes_on(home, first), *notes_on(home, second)]
    if left_out := len({*first.tasks, *second.tasks}) - len(compared):
        notes.append(f"Left out {count(left_out, 'task')} that only one side has an attempt at.")
    return SideBySide(
        first=first,
        second=second,
        scored=sum(one.is_scored for one in compared),
        totals=totals_of(compared),
        counts=counts_of(compared),
        only=only,
        pairs=[pair_of(home, one) for one in listed(compared, only)],
        notes=notes,
    )


def compare_tasks(home: Home, first: Run, second: Run) -> list[Compared]:
    """The open tasks that both runs have an attempt at."""
    if first.suite != second.suite or not home.has_journal:
        return []
    ours, theirs = _marks_in(home, first), _marks_in(home, second)
    compared = []
    for task in open_tasks_of(home, first):
        if task.id in ours and task.id in theirs:
            old, new = _mean_of(ours[task.id]), _mean_of(theirs[task.id])
            has_error = any(marks.score is None for marks in ours[task.id] + theirs[task.id])
            compared.append(Compared(task, (first, second), old, new, "errored" if has_error else _change(old, new)))
    return compared


def _marks_in(home: Home, run: Run) -> dict[str, list[Marks]]:
    """A run's attempts never change, but they are filed under its id a moment after the run itself."""
    journal = home.journal
    key = journal.id, run.run, journal.count_attempts_in(run.run)
    return home.cache.get("marks", key, lambda: journal.marks_in(run.run), is_large=True)


def counts_of(compared: list[Compared]) -> dict[Change, int]:
    counts = Counter(one.change for one in compared)
    return {change: counts[change] for change in CHANGES}


def listed(compared: list[Compared], only: str | None) -> list[Compared]:
    """What is broken comes first."""
    if only is not None and only not in CHANGES:
        raise BadInput(f"No task can be {only!r}.", f"Choose from: {', '.join(CHANGES)}.")
    shown = [one for one in compared if only in (None, one.change)]
    return sorted(shown, key=lambda one: (CHANGES.index(one.change), one.task.id))


def side_of(home: Home, reference: str, name: str | None, working_copy: bool) -> Run | Subject:
    """`name` is the capacity that a bare vN belongs to."""
    is_bare = "@" not in reference and reference not in home.registry.capacity_names
    if is_bare and RUN_ID.fullmatch(reference.lower()):
        run = find_run(home, reference.lower())
        if not run.suite:
            raise BadInput(f"Run {run.run} is of one input, and has no score to compare.")
        return run
    return subject_of(home, f"{name}@{reference}" if is_bare and name else reference, working_copy)


def pair_of(home: Home, compared: Compared) -> Pair:
    ours, theirs = (traces_at(home, run.run, compared.task) for run in compared.runs)
    return Pair(
        task=compared.task.id,
        input=ours[0].input,
        expected=ours[0].expected,
        change=compared.change,
        first=_answer(ours, compared.first),
        second=_answer(theirs, compared.second),
    )


def _answer(traces: list[Trace], marks: Marks) -> Answer:
    attempts = [trace.attempt for trace in traces]
    worst = min(attempts, key=lambda attempt: attempt.score.value if attempt.score else 2)
    return Answer(
        text=worst.output.text if worst.output else "",
        score=marks.score,
        metrics=marks.metrics,
        failed_guards=marks.failed_guards,
        feedback=worst.score.feedback if worst.score else "",
        error=next((attempt.error for attempt in attempts if attempt.error), ""),
    )


def _mean_of(attempts: list[Marks]) -> Marks:
    if len(attempts) == 1:
        return attempts[0]
    scores = [marks.score for marks in attempts if marks.score is not None]
    metrics = defaultdict(list)
    for marks in attempts:
        for name, value in marks.metrics.items():
            metrics[name].append(value)
    guards = sorted({guard for marks in attempts for guard in marks.failed_guards})
    return Marks(mean(scores) if scores else None, {name: mean(values) for name, values in metrics.items()}, guards)


def _change(first: Marks, second: Marks) -> Change:
    assert first.score is not None
    assert second.score is not None
    if second.score < first.score or set(second.failed_guards) - set(first.failed_guards):
        return "broken"
    return "fixed" if second.score > first.score or set(second.failed_guards) != set(first.failed_guards) else "same"


def totals_of(compared: list[Compared]) -> list[Total]:
    values: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for one in compared:
        first, second = one.first, one.second
        if first.score is None or second.score is None:
            continue
        values[SCORE].append((first.score, second.score))
        for name in first.metrics:
            if name in second.metrics and name != SCORE:
                values[name].append((first.metrics[name], second.metrics[name]))
    if any(both == values[SCORE] for name, both in values.items() if name != SCORE):
        del values[SCORE]  # It is the suite's first metric, which has a name.
    return [
        Total(metric=name, first=mean(old for old, _ in both), second=mean(new for _, new in both))
        for name, both in values.items()
    ]
