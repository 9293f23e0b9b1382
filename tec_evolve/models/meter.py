"""Count what a command spends, and keep it under its caps however many calls are in flight."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BudgetSpent
from tec_evolve.core.task import Budget


class Meter:
    def __init__(self, caps: Budget | None = None) -> None:
        self.caps = caps or Budget()
        self.spent = Spend()
        self._known_cost = 0.0
        self._reserved: list[Spend] = []
        self._started = time.monotonic()
        self._changed = threading.Condition()

    @property
    def seconds_left(self) -> float | None:
        return self.caps.seconds and self.caps.seconds - (time.monotonic() - self._started)

    @property
    def out_of_time(self) -> bool:
        return (left := self.seconds_left) is not None and left <= 0

    def require_time(self) -> None:
        if self.out_of_time:
            raise _spent("time")

    @contextmanager
    def reserving(self, most: Spend) -> Iterator[None]:
        """Hold room for one call that spends at most `most`. Wait while calls in flight may still free some."""
        with self._changed:
            while cap := self._exceeded([most, *self._reserved]):
                if self._exceeded([most]):
                    raise _spent(cap)
                self._changed.wait()
            self._reserved.append(most)
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(most)
                self._changed.notify_all()

    def charge(self, spend: Spend, most: Spend) -> None:
        """A reply that does not say what it used is held to have used all that was reserved."""
        with self._changed:
            self.spent += spend
            self._known_cost += (most.cost or 0) if spend.cost is None else spend.cost

    def _exceeded(self, planned: list[Spend]) -> str | None:
        caps = self.caps
        if caps.calls and self.spent.calls + len(planned) > caps.calls:
            return "calls"
        if caps.tokens and self.spent.tokens + sum(spend.tokens for spend in planned) > caps.tokens:
            return "tokens"
        if caps.cost and self._known_cost + sum(spend.cost or 0 for spend in planned) > caps.cost:
            return "cost"
        return "time" if self.out_of_time else None


def _spent(cap: str) -> BudgetSpent:
    return BudgetSpent(
        f"The cap on {cap} leaves no room for another call.", "The work is kept: run the command again to carry on."
    )
