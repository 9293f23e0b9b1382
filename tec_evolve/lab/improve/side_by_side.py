"""tec run A B: two versions or runs on the same open tasks. It shows where they differ, and claims nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

from pydantic import Field

from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Run
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS, Split, Task
from tec_evolve.core.wording import count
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
from tec_evolve.suites.suite import Suite

Change = Literal["broken", "errored", "fixed", "same"]
CHANGES: tuple[Change, ...] = get_args(Change)
RUN_ID = re.compile(r"[0-9a-f]{8}")
SCORE = "score"
RUNS_SEARCHED = 100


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


class Total(Record):
    """Over the tasks that both sides have a score for."""

    metric: str
    first: float
    second: float


class SideBySide(Record):
    first: Run
    second: Run
    totals: list[Total]
    counts: dict[Change, int]
    only: Change | None
    pairs: list[Pair]
    notes: list[str]


def run_both(home: Home, references: tuple[str, str], selection: Selection) -> tuple[Run, Run]:
    """A version beside a run gets that run's tasks. `working_copy` is about the second."""
    first = _side(home, references[0], None, False)
    name = first.capacity if isinstance(first, Run) else first.name
    second = _side(home, references[1], name, selection.working_copy)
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


def stored_run(home: Home, name: str, reference: str) -> Run | None:
    """The run with this id or, for a version, its latest whole run on the capacity's first suite."""
    side = _side(home, reference, name, False)
    if isinstance(side, Run):
        return side
    suite = home.require_suites_of(name)[0]
    split = usual_split(suite)
    if not home.has_journal:
        return None
    for run in home.journal.runs(side.name, RUNS_SEARCHED):
        is_whole = (run.split, len(run.tasks), run.seal) == (split, suite.sizes[split], suite.seal)
        if is_whole and (run.version, run.digest) == (side.label, side.capacity.digest):
            return run
    return None


def run_missing(home: Home, name: str, references: Sequence[str]) -> None:
    """Run each version that has no stored run, or one with errors."""
    suite, selection = home.require_suites_of(name)[0], Selection()
    _, tasks = tasks_of(home, name, Selection(split=usual_split(suite)))
    with home.running(name) as runner:
        for reference in references:
            side, stored = _side(home, reference, name, False), stored_run(home, name, reference)
            if isinstance(side, Subject) and (not stored or stored.errors):
                run_subject(home, runner, side, suite, tasks, selection)


def usual_split(suite: Suite) -> Split:
    return next((split for split in OPEN_SPLITS if suite.sizes[split]), "train")


def side_by_side(home: Home, first: Run, second: Run, only: str | None = None) -> SideBySide:
    if only is not None and only not in CHANGES:
        raise BadInput(f"No task can be {only!r}.", f"Choose from: {', '.join(CHANGES)}.")
    pairs = []
    if first.suite == second.suite:
        for task in open_tasks_of(home, first):
            ours, theirs = traces_at(home, first.run, task), traces_at(home, second.run, task)
            if ours and theirs:
                pairs.append(_pair(task, ours, theirs))
    if not pairs:
        cause = f"This machine holds no task with an attempt in both run {first.run} and run {second.run}."
        raise BadInput(cause, "Name the two versions instead, to run them on the same tasks.")
    notes = [*notes_on(home, first), *notes_on(home, second)]
    if left_out := len({*first.tasks, *second.tasks}) - len(pairs):
        notes.append(f"Left out {count(left_out, 'task')} that only one side has an attempt at.")
    counts = Counter(pair.change for pair in pairs)
    shown = [pair for pair in pairs if only in (None, pair.change)]
    return SideBySide(
        first=first,
        second=second,
        totals=_totals(pairs),
        counts={change: counts[change] for change in CHANGES},
        only=only,
        pairs=sorted(shown, key=lambda pair: (CHANGES.index(pair.change), pair.task)),
        notes=notes,
    )


def _side(home: Home, reference: str, name: str | None, working_copy: bool) -> Run | Subject:
    """`name` is the capacity that a bare vN belongs to."""
    is_bare = "@" not in reference and reference not in home.registry.capacity_names
    if is_bare and RUN_ID.fullmatch(reference.lower()):
        run = find_run(home, reference.lower())
        if not run.suite:
            raise BadInput(f"Run {run.run} is of one input, and has no score to compare.")
        return run
    return subject_of(home, f"{name}@{reference}" if is_bare and name else reference, working_copy)


def _pair(task: Task, ours: list[Trace], theirs: list[Trace]) -> Pair:
    first, second = _answer(ours), _answer(theirs)
    change = _change(first, second)
    return Pair(task=task.id, input=ours[0].input, expected=ours[0].expected, change=change, first=first, second=second)


def _answer(traces: list[Trace]) -> Answer:
    attempts = [trace.attempt for trace in traces]
    scores = [attempt.score for attempt in attempts if attempt.score]
    worst = min(attempts, key=lambda attempt: attempt.score.value if attempt.score else 2)
    metrics = defaultdict(list)
    for score in scores:
        for name, metric in score.metrics.items():
            metrics[name].append(metric.value)
    return Answer(
        text=worst.output.text if worst.output else "",
        score=mean(score.value for score in scores) if scores else None,
        metrics={name: mean(values) for name, values in metrics.items()},
        failed_guards=sorted({guard for score in scores for guard in score.failed_guards}),
        feedback=worst.score.feedback if worst.score else "",
        error=next((attempt.error for attempt in attempts if attempt.error), ""),
    )


def _change(first: Answer, second: Answer) -> Change:
    if first.error or second.error or first.score is None or second.score is None:
        return "errored"
    if second.score < first.score or set(second.failed_guards) - set(first.failed_guards):
        return "broken"
    return "fixed" if second.score > first.score or second.failed_guards != first.failed_guards else "same"


def _totals(pairs: list[Pair]) -> list[Total]:
    values: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for pair in pairs:
        first, second = pair.first, pair.second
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
