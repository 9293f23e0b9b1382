"""What goes to a model and what comes back."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import AttemptError, TecError
from tec_evolve.core.settings import Price
from tec_evolve.core.task import Message

ENDINGS = {"length": "truncated", "content_filter": "refused"}


@dataclass(frozen=True)
class Request:
    model: str
    messages: list[Message]
    settings: dict[str, Any] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=list)
    seed: int = 0
    """Makes the embedded model's sampling repeatable. It is not sent to providers."""


@dataclass(frozen=True)
class Reply:
    message: Message
    ending: str
    answered_by: str
    spend: Spend

    @property
    def text(self) -> str:
        return str(self.message.get("content") or "")


class Transient(AttemptError):
    """Worth trying again. If it keeps happening, `fatal` ends the whole command; without one, only the attempt."""

    def __init__(
        self, cause: str, wait: float | None = None, fatal: TecError | None = None, busy: bool = False
    ) -> None:
        super().__init__(cause)
        self.wait, self.fatal, self.busy = wait, fatal, busy


class Backend(Protocol):
    """Makes one call and never retries. A refusal, a cut-off reply and a full window are replies, not errors."""

    def complete(self, request: Request, timeout: float) -> Reply: ...

    def price(self, model: str) -> Price | None: ...


def unanswered(ending: str) -> Reply:
    """The model declined the request itself, and nothing was charged."""
    return Reply({"role": "assistant", "content": ""}, ending, "", Spend(calls=1))


def cost_of(price: Price | None, input_tokens: int, output_tokens: int) -> float | None:
    return (price.input * input_tokens + price.output * output_tokens) / 1_000_000 if price else None
