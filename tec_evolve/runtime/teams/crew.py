"""Run parts of one attempt side by side. Each is a plain agent, and all that it spends is the attempt's."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from tec_evolve.core.attempt import Output, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import Stopped
from tec_evolve.core.record import digest
from tec_evolve.core.task import Budget, View
from tec_evolve.models.embedded.backend import lanes
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.request import Reply, Request
from tec_evolve.runtime.episode import Episode
from tec_evolve.runtime.loop import run_loop

SEEDS = 2**31
# Some providers refuse a higher max_tokens, so a loan above it is checked only after the reply.
LONG_REPLY = 4096


class Halt(threading.Event):
    """It is also set when the one outside it is."""

    def __init__(self, outer: threading.Event) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or self._outer.is_set()


@dataclass
class Member(Episode):
    crew: "Crew" = field(kw_only=True)
    name: str = field(kw_only=True)
    last_said: str = ""

    @property
    def cancelled(self) -> threading.Event:
        return self.crew.halt

    def ask(self, request: Request) -> Reply:
        self.check_budget(more_calls=1)
        self.crew.take_call()
        settings = dict(request.settings)
        if (seed := settings.get("seed")) is not None:
            # Under one seed, copies would all say the same.
            settings["seed"] = _seed(seed, self.name) % SEEDS
        if (lent := self.budget.tokens) and lent - self.spend.tokens < settings.get("max_tokens", LONG_REPLY):
            settings["max_tokens"] = max(1, lent - self.spend.tokens)
        return super().ask(replace(request, settings=settings))

    def record(self, request: Request, reply: Reply) -> None:
        super().record(request, reply)
        self.calls[-1].step, self.last_said = self.name, reply.text
        self.crew.charge(reply.spend.but(calls=0))


@dataclass(frozen=True)
class Order:
    name: str
    """Unique in the attempt. The part's seed follows from it, and never from when the part runs."""
    capacity: Capacity
    view: View
    run: Callable[[Member], Output] = run_loop
    budget: Budget = field(default_factory=Budget)


class Crew:
    """The lead waits while its parts run."""

    def __init__(self, lead: Episode, workers: int) -> None:
        self.lead, self.halt, self.waiting = lead, Halt(lead.cancelled), 0.0
        self.workers = min(workers, lanes()) if all(map(is_embedded, lead.capacity.models)) else workers
        self._room, self._lock = threading.Semaphore(self.workers), threading.RLock()
        self._cause: BaseException | None = None

    def take_call(self) -> None:
        """Counted before it is made, so that parts in flight together cannot pass the budget."""
        if self.halt.is_set():
            raise Stopped
        with self._lock:
            self.lead.check_budget(more_calls=1)
            if isinstance(self.lead, Member):
                self.lead.crew.take_call()
            self.lead.spend += Spend(calls=1)

    def charge(self, spend: Spend) -> None:
        with self._lock:
            self.lead.spend += spend.but(seconds=0)
            if isinstance(self.lead, Member):
                self.lead.crew.charge(spend)

    def run_all(self, orders: Sequence[Order]) -> list[Output]:
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(self.run, orders, [time.monotonic()] * len(orders)))

    def run(self, order: Order, ready_at: float | None = None) -> Output:
        """A part that finished before a restart is not run again. One that fails stops the others."""
        lead, key = self.lead, digest(order.name, order.capacity.digest, order.view, order.budget.but(seconds=None))
        if lead.checkpoints and (output := lead.checkpoints.recall_part(key)):
            self.charge(output.spend)
            return output
        budget, seed = order.budget.over(Budget(seconds=lead.budget.seconds)), _seed(lead.seed, order.name)
        shared = lead.gateway, lead.lab, lead.places
        member = Member(order.capacity, order.view, budget, *shared, seed, lead.checkpoints, crew=self, name=order.name)
        ready_at, throttled = ready_at or time.monotonic(), lead.gateway.waited()
        with self._room:
            queued = time.monotonic() - ready_at
            try:
                output = order.run(member)
            except BaseException as error:
                self._cause = self._cause or error
                self.halt.set()
                raise self._cause from None
        with self._lock:
            self.waiting += queued + lead.gateway.waited() - throttled
        return lead.checkpoints.keep_part(key, output) if lead.checkpoints else output


def _seed(whole: int, name: str) -> int:
    return int(digest(whole, name)[:8], 16)
