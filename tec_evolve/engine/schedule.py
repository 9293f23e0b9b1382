"""Start each job when it is ready and admitted, and hand back the attempts in the planned order."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count, islice
from queue import Empty, SimpleQueue

from tec_evolve.core.attempt import Attempt, Waits
from tec_evolve.engine.admission import Admission
from tec_evolve.engine.worker import Job

POLL_SECONDS = 0.25


@dataclass(eq=False)
class Slot:
    """A job's stable place in the schedule."""

    job: Job
    number: int
    needs: dict[str, "Slot"] = field(default_factory=dict)
    followers: list["Slot"] = field(default_factory=list)
    unmet: int = 0
    planned_at: float = field(default_factory=time.monotonic)
    ready_at: float = 0.0
    started_at: float = 0.0
    attempt: Attempt | None = None


class Schedule:
    def __init__(self, attempt: Callable[[Job], Attempt], admission: Admission) -> None:
        self._attempt, self._admission = attempt, admission
        self._pool = ThreadPoolExecutor(admission.workers)
        self._ready: list[tuple[int, int, Slot]] = []
        self._running: dict[Future[Attempt], Slot] = {}
        self._finished: SimpleQueue[Future[Attempt]] = SimpleQueue()
        self._in_graphs: dict[tuple[object, ...], Slot] = {}
        self._numbers = count()

    def run(self, jobs: Iterable[Job], ahead: int) -> Generator[Attempt, None, None]:
        """At most `ahead` jobs are planned beyond the last one handed back."""
        remaining, planned = iter(jobs), deque[Slot]()
        while True:
            planned.extend(map(self._plan, islice(remaining, ahead - len(planned))))
            if not planned:
                return
            self._start_what_fits()
            if attempt := planned[0].attempt:
                planned.popleft()
                yield attempt
            else:
                self._collect()

    def close(self, patience: float | None) -> bool:
        """Start no more, and give those in flight this long to finish: they are paid for. Returns whether all did."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        return not wait([future for future in self._running if not future.cancelled()], patience).not_done

    def _plan(self, job: Job) -> Slot:
        """With the job come those that it depends on, whether or not they were asked for."""
        slot, new = self._slot(job)
        unlinked = [slot] * new
        while unlinked:
            current = unlinked.pop()
            for name, upstream in current.job.upstream().items():
                needed, new = self._slot(upstream)
                current.needs[name] = needed
                unlinked += [needed] * new
                if not needed.attempt:
                    needed.followers.append(current)
                    current.unmet += 1
            if not current.unmet:
                self._make_ready(current, current.planned_at)
        return slot

    def _slot(self, job: Job) -> tuple[Slot, bool]:
        fresh = Slot(job, next(self._numbers))
        if not (job.suite and job.task.id in job.suite.heights):
            return fresh, True
        slot = self._in_graphs.setdefault(
            (job.capacity.digest, job.suite.name, job.task.id, job.repeat, job.draw), fresh
        )
        return slot, slot is fresh

    def _make_ready(self, slot: Slot, now: float) -> None:
        """The task with the longest chain behind it goes first."""
        slot.ready_at, suite = now, slot.job.suite
        heapq.heappush(self._ready, (-suite.heights.get(slot.job.task.id, 0) if suite else 0, slot.number, slot))

    def _start_what_fits(self) -> None:
        while self._ready and self._admission.admits(self._ready[0][2].job, len(self._running)):
            slot = heapq.heappop(self._ready)[2]
            slot.started_at, job = time.monotonic(), slot.job
            outputs = {
                name: needed.attempt.output.text
                for name, needed in slot.needs.items()
                if needed.attempt and needed.attempt.output
            }
            if lacking := [name for name in slot.needs if name not in outputs]:
                error = f"A task that it depends on ended in an error: {lacking[0]}"
                self._settle(slot, Attempt(task=job.task.id, repeat=job.repeat, error=error))
                continue
            future = self._pool.submit(
                self._attempt, replace(job, task=job.task.but(inputs=job.task.inputs | outputs)) if outputs else job
            )
            self._running[future] = slot
            future.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        self._admission.check_time()
        with suppress(Empty):
            future = self._finished.get(timeout=POLL_SECONDS)
            self._settle(self._running.pop(future), future.result())

    def _settle(self, slot: Slot, attempt: Attempt) -> None:
        for_room = slot.started_at - slot.ready_at + attempt.waits.admission
        slot.attempt = attempt.but(waits=Waits(dependencies=slot.ready_at - slot.planned_at, admission=for_room))
        for follower in slot.followers:
            follower.unmet -= 1
            if not follower.unmet:
                self._make_ready(follower, time.monotonic())
