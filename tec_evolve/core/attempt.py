"""One try at a task: what was sent, what came back, what it cost and how it scored."""

from collections.abc import Iterable

from pydantic import Field

from tec_evolve.core.record import Record
from tec_evolve.core.task import Message


class Spend(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = Field(0.0, description="US dollars. None is unknown, which is never zero")
    seconds: float = 0.0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            seconds=self.seconds + other.seconds,
        )

    def since(self, earlier: "Spend") -> "Spend":
        if self.calls == earlier.calls:
            return Spend()
        negated = {name: None if amount is None else -amount for name, amount in earlier}
        return self + Spend.model_validate(negated)


def total(spends: Iterable[Spend]) -> Spend:
    return sum(spends, Spend())


class Call(Record):
    """One request to a model. Its messages are the first `kept` of the call before it, then `added`."""

    model: str
    answered_by: str
    settings: dict[str, object] = Field(default_factory=dict)
    tools: list[str] = Field(default_factory=list)
    kept: int = 0
    added: list[Message]
    spend: Spend
    step: str = Field("", description="The step of a workflow, or the child, that made it")


class Entry(Record):
    """What one copy of a step, one work package or one child gave back."""

    step: str
    text: str
    status: str = Field("", description="accepted or unmet, if it has conditions; complete or incomplete, of a child")


class Timing(Record):
    """Seconds in a workflow."""

    workers: int
    elapsed: float
    work: float = Field(description="Of all its calls, one after another. Code needs no worker")
    critical_path: float = Field(description="Of the longest chain that cannot run side by side")
    waiting: float = Field(description="Summed over the calls that were ready, and had no worker or met a rate limit")

    @property
    def bound(self) -> float:
        """No schedule could be faster."""
        return max(self.critical_path, self.work / self.workers)


class Output(Record):
    text: str = ""
    ending: str = Field("complete", description="complete, truncated, refused, failed, or the budget that ran out")
    calls: list[Call] = Field(default_factory=list)
    used: list[str] = Field(default_factory=list, description="Files and parts of the capacity read or executed")
    claimed: list[str] | None = Field(None, description="The files that an outside agent says it read")
    files: dict[str, str] = Field(default_factory=dict, description="What the attempt wrote in its workspace")
    spend: Spend = Field(default_factory=Spend)
    transcript: list[Entry] = Field(default_factory=list)
    timing: Timing | None = None

    @property
    def fault(self) -> str:
        """Why there is no reply to judge, if there is none."""
        if self.ending == "failed":
            return self.text
        return (
            "" if self.ending in ("complete", "truncated", "refused") else f"The attempt ran out of its {self.ending}."
        )


class Score(Record):
    value: float = Field(ge=0, le=1)
    feedback: str = ""
    answer: str | None = Field(None, description="The reply in a form that can be voted on, where there is one")
    spend: Spend = Field(default_factory=Spend)


class Waits(Record):
    """Seconds before an attempt could start."""

    dependencies: float = Field(0.0, description="Until the tasks that it depends on were done")
    admission: float = Field(0.0, description="From then on: for a worker, the host or a provider's rate limit")


class Attempt(Record):
    """Ends with a score or with an error, never both."""

    task: str
    repeat: int = 0
    output: Output | None = None
    score: Score | None = None
    error: str | None = None
    waits: Waits = Field(default_factory=Waits)
