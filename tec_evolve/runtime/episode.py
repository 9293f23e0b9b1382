"""One attempt while it runs: its bindings, its budget, and the record of its calls."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from tec_evolve.core.attempt import Call, Entry, Output, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.task import Budget, Message, View
from tec_evolve.models.gateway import Gateway
from tec_evolve.models.request import Reply, Request

# Part of every journal key. Raise it when the same capacity and task would make other requests.
RUNTIME_VERSION = 1
DEFAULT_BUDGET = Budget(calls=25, seconds=600)


class OverBudget(Exception):
    """The task's own budget ran out. That is a result, not an error."""


class Checkpoints(Protocol):
    def recall(self, request: Request) -> Reply | None: ...

    def keep(self, request: Request, reply: Reply) -> None: ...

    def recall_part(self, part: str) -> Output | None: ...

    def keep_part(self, part: str, output: Output) -> Output: ...


@dataclass
class Episode:
    capacity: Capacity
    view: View
    budget: Budget
    gateway: Gateway
    lab: Path
    places: Places
    seed: int
    checkpoints: Checkpoints | None = None
    calls: list[Call] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    spend: Spend = field(default_factory=Spend)
    transcript: list[Entry] = field(default_factory=list)
    _sent: list[Message] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def cancelled(self) -> threading.Event:
        return self.gateway.cancelled

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or float("inf")) - self.spend.seconds

    def check_budget(self, more_calls: int = 0) -> None:
        spent, budget = self.spend, self.budget
        amounts = {
            "calls": spent.calls + more_calls,
            "tokens": spent.tokens,
            "cost": spent.cost,
            "seconds": spent.seconds,
        }
        for name, amount in amounts.items():
            if (cap := getattr(budget, name)) and amount and amount > cap:
                raise OverBudget(f"budget of {name}")

    def ask(self, request: Request) -> Reply:
        self.check_budget(more_calls=1)
        reply = self.checkpoints.recall(request) if self.checkpoints and request.tools else None
        if not reply:
            reply = self.gateway.complete(request)
            if self.checkpoints and reply.message.get("tool_calls"):
                self.checkpoints.keep(request, reply)
        self.record(request, reply)
        self.check_budget()
        return reply

    def record(self, request: Request, reply: Reply) -> None:
        with self._lock:
            messages = request.messages
            same = (old == new for old, new in zip(self._sent, messages, strict=False))
            kept = next((index for index, equal in enumerate(same) if not equal), min(len(self._sent), len(messages)))
            self._sent = list(messages)
            self.spend += reply.spend
            self.calls.append(
                Call(
                    model=request.model,
                    answered_by=reply.answered_by,
                    settings=request.settings,
                    tools=[tool["function"]["name"] for tool in request.tools],
                    kept=kept,
                    added=messages[kept:],
                    spend=reply.spend,
                )
            )

    def adopt(self, part: Output) -> None:
        """Put a finished step's or child's calls on this attempt's record. Its spend is counted already."""
        self.calls += part.calls
        self.used.update(part.used)
        self.transcript += part.transcript
        self._sent = []

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Count time spent outside model calls."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.spend += Spend(seconds=time.monotonic() - started)

    def output(self, text: str, ending: str, files: dict[str, str]) -> Output:
        return Output(
            text=text,
            ending=ending,
            calls=self.calls,
            used=sorted(self.used),
            files=files,
            spend=self.spend,
            transcript=self.transcript,
        )
