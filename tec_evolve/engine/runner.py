"""Run jobs side by side, and hand back their attempts in the planned order."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager

from tec_evolve.core.attempt import Attempt, Spend
from tec_evolve.core.errors import BudgetSpent
from tec_evolve.core.progress import Observer
from tec_evolve.engine.admission import Admission
from tec_evolve.engine.worker import Job, Worker
from tec_evolve.host.schedule import Schedule
from tec_evolve.models.embedded.backend import lanes

# For a reader who may stop early: enough to keep every worker busy, and little enough that stopping wastes little.
AHEAD_PER_WORKER = 2
# For one who reads to the end: enough to see whole graphs and to work past a call that hangs.
AHEAD = 5000
# After Ctrl-C or a fault, how long the calls in flight get to finish and be kept.
GRACE_SECONDS = 3


class Runner:
    def __init__(self, worker: Worker, observer: Observer) -> None:
        self.worker, self.observer = worker, observer
        self.gateway, self.journal, self.settings = worker.gateway, worker.journal, worker.gateway.settings
        self._account: tuple[str, Spend] | None = None

    def quietly(self) -> "Runner":
        """For work that the journal already holds, and that needs no progress bar."""
        return Runner(self.worker, Observer())

    @contextmanager
    def charging(self, account: str) -> Iterator[None]:
        """Book what is spent meanwhile to `account` in the journal."""
        outer, self._account = self._account, (account, self.gateway.meter.spent)
        try:
            yield
        finally:
            self._book()
            self._account = outer

    def attempts(self, title: str, jobs: Sequence[Job], may_stop: bool = False) -> Generator[Attempt, None, None]:
        """Close the generator to stop early: calls in flight finish and are kept, and no others start."""
        if not jobs:
            return
        self.observer.stage(title, len(jobs))
        with closing(self._in_order(jobs, may_stop)) as results:
            for attempt in results:
                self._book()
                self.observer.advance(self.gateway.meter.spent)
                yield attempt

    def _in_order(self, jobs: Sequence[Job], may_stop: bool) -> Generator[Attempt, None, None]:
        worker, limits, meter = self.worker, self.settings.limits, self.gateway.meter
        workers = min(limits.concurrency, lanes()) if all(map(worker.is_embedded, jobs)) else limits.concurrency
        schedule = Schedule(
            worker.attempt_after, Admission(workers, limits.host, worker.is_local, worker.lab, meter, self.observer)
        )
        try:
            for attempt, waits in schedule.run(jobs, AHEAD_PER_WORKER * workers if may_stop else max(AHEAD, workers)):
                yield attempt.but(waits=waits.but(admission=waits.admission + attempt.waits.admission))
        except BaseException as error:
            if meter.out_of_time or not isinstance(error, GeneratorExit | BudgetSpent):
                self.gateway.cancelled.set()
            raise
        finally:
            if schedule.close(GRACE_SECONDS if self.gateway.cancelled.is_set() else None):
                self.gateway.cancelled.clear()

    def _book(self) -> None:
        if self._account:
            account, before = self._account
            self.journal.charge(account, self.gateway.meter.spent.since(before))
