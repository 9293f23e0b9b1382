"""Two versions on every open task, from the runs that this machine has stored. Looking calls no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Run
from tec_evolve.core.task import OPEN_SPLITS, Task
from tec_evolve.engine.runs import Subject
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import Selection, notes_on, open_tasks_of, run_subject
from tec_evolve.lab.improve.side_by_side import Compared, Total, compare_tasks, side_of, totals_of
from tec_evolve.suites.suite import Suite

RUNS_SEARCHED = 100


@dataclass(frozen=True)
class OpenSplit:
    suite: Suite
    tasks: list[Task]
    is_whole: bool = True

    @property
    def name(self) -> str:
        return f"{self.suite.name}, {self.tasks[0].split}"


@dataclass(frozen=True)
class SplitTotals:
    name: str
    runs: tuple[Run, Run]
    scored: int
    totals: list[Total]


@dataclass
class StoredSide:
    label: str
    can_run: bool
    """A version can, and a run cannot."""
    missing: int = 0
    """The tasks that it has no attempt at, or one with an error."""
    failed_run: Run | None = None
    """The latest run at some of those, if it had errors."""


@dataclass
class StoredComparison:
    sides: list[StoredSide]
    tasks: int
    """All that it is about, whether they were run or not."""
    is_of_a_run: bool
    splits: list[SplitTotals]
    compared: list[Compared]
    notes: list[str]


def stored_comparison(home: Home, name: str, references: Sequence[str]) -> StoredComparison:
    sides = [side_of(home, reference, name, False) for reference in references]
    splits, named_runs = _splits(home, name, sides), [side for side in sides if isinstance(side, Run)]
    result = StoredComparison(
        sides=[StoredSide(_label(side, name), can_run=isinstance(side, Subject)) for side in sides],
        tasks=sum(len(split.tasks) for split in splits),
        is_of_a_run=bool(named_runs),
        splits=[],
        compared=[],
        notes=[note for run in named_runs for note in notes_on(home, run)],
    )
    for split in splits:
        best = []
        for side, told in zip(sides, result.sides, strict=True):
            runs = _runs_on(home, side, split)
            best.append(_fullest(runs, split))
            missing = len(split.tasks) - _answered(best[-1], split)
            told.missing += missing
            if missing and runs and runs[0].errors:
                told.failed_run = told.failed_run or runs[0]
        first, second = best
        if first and second:
            wanted = {task.id for task in split.tasks}
            compared = [one for one in compare_tasks(home, first, second) if one.task.id in wanted]
            result.compared += compared
            if scored := sum(one.is_scored for one in compared):
                result.splits.append(SplitTotals(split.name, (first, second), scored, totals_of(compared)))
    return result


def run_missing(home: Home, name: str, references: Sequence[str]) -> None:
    """Run each version on each split in which it lacks an answer. Stored answers are used again."""
    sides = [side_of(home, reference, name, False) for reference in references]
    splits, meter = _splits(home, name, sides), home.meter(Selection())  # The cap is on all together.
    for side in sides:
        if isinstance(side, Run):
            continue
        with home.running(side.name, Selection(), meter) as runner:
            for split in splits:
                if _answered(_fullest(_runs_on(home, side, split), split), split) == len(split.tasks):
                    continue
                picked = () if split.is_whole else tuple(task.id for task in split.tasks)
                run = run_subject(home, runner, side, split.suite, split.tasks, Selection(task=picked))
                if len(run.tasks) < len(split.tasks):  # It gave up, since the model is down.
                    break


def _splits(home: Home, name: str, sides: list[Run | Subject]) -> list[OpenSplit]:
    """Train and select of each of the capacity's suites or, beside a run, that run's tasks."""
    if home.registry_only:
        raise BadInput("A clone of the registry holds no tasks.", "Compare them in the lab's own folder.")
    for side in sides:
        if isinstance(side, Run):
            tasks = list(open_tasks_of(home, side))
            if not tasks:
                raise BadInput(f"This machine does not have the tasks of run {side.run}.")
            return [OpenSplit(home.suite(side.suite), tasks, is_whole=False)]
    splits = [OpenSplit(suite, suite.split(split)) for suite in home.require_suites_of(name) for split in OPEN_SPLITS]
    return [split for split in splits if split.tasks]


def _runs_on(home: Home, side: Run | Subject, split: OpenSplit) -> list[Run]:
    """Newest first."""
    if isinstance(side, Run):
        return [side] if side.suite == split.suite.name else []
    if not home.has_journal:
        return []
    wanted = split.suite.name, split.tasks[0].split, home.seal(split.suite.name)
    runs = home.journal.runs_of(side.name, side.capacity.digest, RUNS_SEARCHED)
    return [run for run in runs if (run.suite, run.split, run.seal) == wanted]


def _fullest(runs: list[Run], split: OpenSplit) -> Run | None:
    """The latest of those that answered most, so that neither an outage nor a sample hides a good run."""
    return max(runs, key=lambda run: _answered(run, split), default=None)


def _answered(run: Run | None, split: OpenSplit) -> int:
    if not run:
        return 0
    if split.is_whole:
        return run.tasks_without_error
    without_error = set(run.tasks).difference(run.errored)
    return min(run.tasks_without_error, sum(task.id in without_error for task in split.tasks))


def _label(side: Run | Subject, name: str) -> str:
    if isinstance(side, Run):
        return f"run {side.run} ({side.version})"
    return side.label if side.name == name else f"{side.name}@{side.label}"
