"""Start each piece of work when it is ready and admitted, and hand back the results in the planned order.

The tasks of a run and the steps of a workflow both go through here.
"""

import heapq
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count, islice
from queue import Empty, SimpleQueue
from typing import Generic, Protocol, Self, TypeVar

from tec_evolve.core.attempt import Waits

POLL_SECONDS = 0.25


class Planned(Protocol):
    @property
    def identity(self) -> Hashable | None:
        """Work that others may depend on has one, and is done once however often it is asked for."""

    @property
    def height(self) -> int:
        """The longest chain of work that waits for it."""

    def upstream(self) -> Mapping[str, Self]: ...


Work = TypeVar("Work", bound=Planned)
Result = TypeVar("Result")


class Room(Generic[Work]):
    """Admits as much work as there are workers."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def admits(self, work: Work, running: int) -> bool:
        return running < self.workers

    def check_time(self) -> None:
        """Raise to end the schedule."""


@dataclass(eq=False)
class Slot(Generic[Work, Result]):
    """The stable place of one piece of work."""

    work: Work
    number: int
    needs: dict[str, "Slot[Work, Result]"] = field(default_factory=dict)
    followers: list["Slot[Work, Result]"] = field(default_factory=list)
    unmet: int = 0
    planned_at: float = field(default_factory=time.monotonic)
    ready_at: float = 0.0
    started_at: float = 0.0
    done: bool = False
    result: Result = field(init=False)

    @property
    def waits(self) -> Waits:
        return Waits(dependencies=self.ready_at - self.planned_at, admission=self.started_at - self.ready_at)


class Schedule(Generic[Work, Result]):
    def __init__(self, do: Callable[[Work, dict[str, Result]], Result], room: Room[Work]) -> None:
        """`do` is given the results of the work that this one depends on."""
        self._do, self._room = do, room
        self._pool = ThreadPoolExecutor(room.workers)
        self._ready: list[tuple[int, int, Slot[Work, Result]]] = []
        self._running: dict[Future[Result], Slot[Work, Result]] = {}
        self._finished: SimpleQueue[Future[Result]] = SimpleQueue()
        self._in_graphs: dict[Hashable, Slot[Work, Result]] = {}
        self._numbers = count()

    def run(self, works: Iterable[Work], ahead: int) -> Generator[tuple[Result, Waits], None, None]:
        """At most `ahead` are planned beyond the last one handed back."""
        remaining, planned = iter(works), deque[Slot[Work, Result]]()
        while True:
            planned.extend(map(self._plan, islice(remaining, ahead - len(planned))))
            if not planned:
                return
            self._start_what_fits()
            if planned[0].done:
                slot = planned.popleft()
                yield slot.result, slot.waits
            else:
                self._collect()

    def close(self, patience: float | None) -> bool:
        """Start no more, and give those in flight this long to finish: they are paid for. Returns whether all did."""
        self._pool.shutdown(wait=False, cancel_futures=True)
        return not wait([future for future in self._running if not future.cancelled()], patience).not_done

    def _plan(self, work: Work) -> Slot[Work, Result]:
        """With it comes all that it depends on, whether or not that was asked for."""
        slot, new = self._slot(work)
        unlinked = [slot] * new
        while unlinked:
            current = unlinked.pop()
            for name, upstream in current.work.upstream().items():
                needed, new = self._slot(upstream)
                current.needs[name] = needed
                unlinked += [needed] * new
                if not needed.done:
                    needed.followers.append(current)
                    current.unmet += 1
            if not current.unmet:
                self._make_ready(current, current.planned_at)
        return slot

    def _slot(self, work: Work) -> tuple[Slot[Work, Result], bool]:
        fresh, identity = Slot[Work, Result](work, next(self._numbers)), work.identity
        slot = fresh if identity is None else self._in_graphs.setdefault(identity, fresh)
        return slot, slot is fresh

    def _make_ready(self, slot: Slot[Work, Result], now: float) -> None:
        """The work with the longest chain behind it goes first."""
        slot.ready_at = now
        heapq.heappush(self._ready, (-slot.work.height, slot.number, slot))

    def _start_what_fits(self) -> None:
        while self._ready and self._room.admits(self._ready[0][2].work, len(self._running)):
            slot = heapq.heappop(self._ready)[2]
            slot.started_at = time.monotonic()
            future = self._pool.submit(self._do, slot.work, {name: one.result for name, one in slot.needs.items()})
            self._running[future] = slot
            future.add_done_callback(self._finished.put)

    def _collect(self) -> None:
        self._room.check_time()
        with suppress(Empty):
            future = self._finished.get(timeout=POLL_SECONDS)
            slot = self._running.pop(future)
            slot.result, slot.done = future.result(), True
            for follower in slot.followers:
                follower.unmet -= 1
                if not follower.unmet:
                    self._make_ready(follower, time.monotonic())
