"""What goes to a model and what comes back."""

from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from tec_evolve.core.attempt import Ending, Spend
from tec_evolve.core.errors import AttemptError, TecError
from tec_evolve.core.task import Message

GoesOn = Literal["never", "after tool calls", "always"]


@dataclass(frozen=True)
class Request:
    model: str
    messages: list[Message]
    settings: dict[str, Any] = field(default_factory=dict)
    tools: list[dict[str, Any]] = field(default_factory=list)
    seed: int = 0
    """Makes the embedded model's sampling repeatable. It is not sent to providers."""
    shared: int = 0
    """How many of the first messages are the same for every task, and so are worth caching."""
    goes_on: GoesOn = "never"
    """When a later request will start with all of these messages, which makes them worth caching too."""


@dataclass(frozen=True)
class ProxiedRequest:
    """What an external agent sent, in a form to read. Its `Request` holds only bare text."""

    turns: list[Message]
    settings: dict[str, Any]
    tools: list[Any]


@dataclass(frozen=True)
class Reply:
    message: Message
    ending: Ending
    answered_by: str
    spend: Spend
    answer: str | None = None
    """Given where the message also holds commentary, which goes back to the model and is no part of the answer."""
    sent_settings: dict[str, Any] | None = None
    """Given where the request left a setting to be decided."""

    @property
    def text(self) -> str:
        return str(self.message.get("content") or "") if self.answer is None else self.answer


class CallFailed(AttemptError):
    """A request that got no usable reply."""

    def __init__(self, cause: str, spend: Spend | None = None) -> None:
        super().__init__(cause)
        self.spend = spend
        """What the provider may bill for it, from `prices.spend_of` or `prices.unmetered_call`.

        None when the request was turned away before any work, as with a refused connection or a 429.
        """


class Transient(CallFailed):
    """A failure that is worth retrying."""

    def __init__(
        self,
        cause: str,
        wait: float | None = None,
        fatal: TecError | None = None,
        busy: bool = False,
        summary: str | None = None,
        spend: Spend | None = None,
    ) -> None:
        super().__init__(cause, spend)
        self.wait = wait
        """The seconds that the provider asked us to wait."""
        self.fatal = fatal
        """Ends the whole command when the retries run out. Without it, only the attempt ends."""
        self.busy = busy
        """Whether the provider said that it gets too many calls."""
        self.summary = summary or cause
        """The cause, for the log. Give one when `cause` quotes an address or a response, which may quote the task."""


class Backend(Protocol):
    """Makes one call and never retries. A refusal, a cut-off reply and a full window are replies, not errors."""

    def complete(self, request: Request, timeout: float) -> Reply: ...


def unanswered(ending: Ending) -> Reply:
    """The model declined the request itself, and nothing was charged."""
    return Reply({"role": "assistant", "content": ""}, ending, "", Spend(calls=1))
