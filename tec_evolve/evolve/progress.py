"""What a search leaves in the journal as it goes, so that the review page can follow it. It is all of open tasks."""

import fcntl
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from tec_evolve.core.attempt import Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import TecError
from tec_evolve.core.provenance import OpenScore, Rival
from tec_evolve.core.record import Record
from tec_evolve.core.task import Remark
from tec_evolve.registry.file_diffs import FileDiff, diff_of
from tec_evolve.registry.state import Version
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import Suite

if TYPE_CHECKING:
    from tec_evolve.engine.journal import Journal
    from tec_evolve.evolve.climb import Climb

TaskResult = tuple[int, int, float]
"""The attempts that passed, all attempts, and their mean score."""


class SearchProgress(Record):
    search: str
    start: str = Field(description="The commit of the version that was live")
    suite: str
    seal: str
    notes: dict[str, list[Remark]] = Field(default_factory=dict, description="By training task, as it read them")
    began: datetime
    updated: datetime
    steps_made: int = 0
    spend: Spend = Field(default_factory=Spend)
    calls_allowed: int = 0
    open_scores: list[OpenScore] = Field(default_factory=list, description="Of its start, and of its best")
    stopped: str = Field("", description="Why it made no more steps")
    fault: str = Field("", description="What ended the command before its work was done")


class EditsTried(Record):
    tried: list[Rival] = Field(default_factory=list)


class EditDiff(Record):
    files: list[FileDiff] = Field(default_factory=list)


class TaskResults(Record):
    """Of one capacity in one search."""

    by_task: dict[str, TaskResult] = Field(default_factory=dict)


class ProgressLog:
    def __init__(
        self, journal: "Journal", search: str, live: Version, suite: Suite, notes: dict[str, list[Remark]]
    ) -> None:
        self._journal, self._search = journal, search
        self._key = _progress_key(live.capacity, search)
        self._attempts_kept: dict[str, set[tuple[str, int]]] = defaultdict(set)
        self._diffs_kept: set[str] = set()
        self._best: Capacity | None = None
        self._stopped = ""
        now = datetime.now(UTC)
        fresh = SearchProgress(
            search=search, start=live.id, suite=suite.name, seal=suite.seal, notes=notes, began=now, updated=now
        )
        earlier = journal.archive(self._key)
        self._progress = SearchProgress.model_validate_json(earlier) if earlier else fresh

    @contextmanager
    def running(self) -> Iterator[None]:
        """The lock goes with the process, so a search that was killed is never shown as running."""
        path = _lock_path(self._journal, self._search)
        path.parent.mkdir(exist_ok=True)
        with path.open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            self._save(fault="")
            try:
                yield
            except TecError as error:
                self._save(fault=error.cause)
                raise

    def end_steps(self, reason: str) -> None:
        self._stopped = reason
        self._save(stopped=reason)

    def update(self, climb: "Climb", best: Capacity) -> None:
        # The best until now has run more tasks since the last update.
        for capacity in (climb.live, self._best or best, best):
            self._keep_attempts(climb, capacity)
        self._best = best
        self._keep_edits(climb)
        budget = climb.trials.budget
        self._save(
            steps_made=climb.steps,
            spend=budget.spent,
            calls_allowed=budget.calls,
            open_scores=climb.trials.open_scores(climb.live, best),
            stopped=self._stopped,
        )

    def _keep_attempts(self, climb: "Climb", capacity: Capacity) -> None:
        outcomes, kept = climb.trials.outcomes(capacity), self._attempts_kept[capacity.digest]
        if len(outcomes) == len(kept):
            return
        key, results = attempts_key(self._search, capacity.digest), TaskResults()
        for outcome in outcomes:
            if (attempt := (outcome.task.id, outcome.attempt.repeat)) not in kept:
                kept.add(attempt)
                self._journal.keep_trace(key, outcome.attempt)
        passed = Counter(outcome.task.id for outcome in outcomes if outcome.passed)
        for task, scores in climb.trials.scores(capacity).by_task.items():
            results.by_task[task] = passed[task], len(scores), mean(scores)
        self._journal.keep_archive(key, results)

    def _keep_edits(self, climb: "Climb") -> None:
        for change in climb.weave.changes:
            edited = change.edit.capacity
            if edited.digest not in self._diffs_kept:
                self._diffs_kept.add(edited.digest)
                files = diff_of(climb.weave.capacity(change.made_on), edited)
                self._journal.keep_archive(_diff_key(self._search, edited.digest), EditDiff(files=files))
        self._journal.keep_archive(_edits_key(self._search), EditsTried(tried=climb.tried))

    def _save(self, **changes: object) -> None:
        self._progress = self._progress.but(**changes, updated=datetime.now(UTC))
        self._journal.keep_archive(self._key, self._progress)


def progress_of_all(journal: "Journal", capacity: str) -> list[SearchProgress]:
    return [SearchProgress.model_validate_json(body) for body in journal.archives(_progress_key(capacity, ""))]


def edits_tried(journal: "Journal", search: str) -> list[Rival]:
    return EditsTried.model_validate_json(journal.archive(_edits_key(search)) or "{}").tried


def edit_diff(journal: "Journal", search: str, digest: str) -> list[FileDiff]:
    """Against what the edit was made on."""
    return EditDiff.model_validate_json(journal.archive(_diff_key(search, digest)) or "{}").files


def task_results(journal: "Journal", search: str, digest: str) -> TaskResults:
    return TaskResults.model_validate_json(journal.archive(attempts_key(search, digest)) or "{}")


def is_running(journal: "Journal", search: str) -> bool:
    path = _lock_path(journal, search)
    if not path.exists():
        return False
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def attempts_key(search: str, digest: str) -> str:
    return f"attempts {search} {digest}"


def _progress_key(capacity: str, search: str) -> str:
    return f"progress {capacity} {search}"


def _edits_key(search: str) -> str:
    return f"edits {search}"


def _diff_key(search: str, digest: str) -> str:
    return f"diff {search} {digest}"


def _lock_path(journal: "Journal", search: str) -> Path:
    return journal.path.with_name("searches") / f"{search}.lock"
