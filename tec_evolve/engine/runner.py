"""Run jobs side by side, and hand back their attempts in the planned order."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from tec_evolve.core.attempt import Attempt, Spend
from tec_evolve.core.errors import BudgetSpent
from tec_evolve.core.progress import Observer
from tec_evolve.engine.worker import Job, Worker
from tec_evolve.models.gateway import is_embedded

# Enough to keep every worker busy behind one slow call; little enough that stopping early wastes little.
AHEAD_PER_WORKER = 4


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

    def attempts(self, title: str, jobs: Sequence[Job]) -> Generator[Attempt, None, None]:
        """Close the generator to stop early: calls in flight finish and are kept, and no others start."""
        if not jobs:
            return
        self.observer.stage(title, len(jobs))
        with closing(self._in_order(jobs)) as results:
            for attempt in results:
                self._book()
                self.observer.advance(self.gateway.meter.spent)
                yield attempt

    def _in_order(self, jobs: Sequence[Job]) -> Generator[Attempt, None, None]:
        workers = self.settings.limits.concurrency
        # The embedded model serves one call at a time, and reuses prefixes best in the planned order.
        if workers == 1 or all(
            is_embedded(job.capacity.design.model) and not job.capacity.design.agent for job in jobs
        ):
            yield from map(self.worker.attempt, jobs)
            return
        pool, running = ThreadPoolExecutor(workers), deque[Future[Attempt]]()
        try:
            for job in jobs:
                running.append(pool.submit(self.worker.attempt, job))
                if len(running) >= AHEAD_PER_WORKER * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        except (GeneratorExit, BudgetSpent):
            raise
        except BaseException:
            self.gateway.cancelled.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            self.gateway.cancelled.clear()

    def _book(self) -> None:
        if self._account:
            account, before = self._account
            self.journal.charge(account, self.gateway.meter.spent.since(before))
