"""An attempt is one run of one task: what was sent, what came back, what it cost and how it scored."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Literal

from pydantic import Field, JsonValue

from tec_evolve.core.environment import Action, Changes, Tree
from tec_evolve.core.record import Record
from tec_evolve.core.task import Budget, Message
from tec_evolve.core.verifier import VerifierSpec

# A step with conditions is accepted or unmet. A child agent is complete, incomplete or refused.
StepStatus = Literal["", "accepted", "unmet", "complete", "incomplete", "refused"]


class Ending(StrEnum):
    """Why a reply or an attempt ended. The values are stored."""

    COMPLETE = "complete"
    TRUNCATED = "truncated"
    REFUSED = "refused"
    FAILED = "failed"
    CONTEXT_WINDOW = "context window"
    OUT_OF_CALLS = "budget of calls"
    OUT_OF_TOKENS = "budget of tokens"
    OUT_OF_COST = "budget of cost"
    OUT_OF_SECONDS = "budget of seconds"
    OUT_OF_OUTPUT = "budget of output"

    @property
    def hit_limit(self) -> bool:
        """Whether a budget or the context window ran out before there was a reply."""
        return self not in (Ending.COMPLETE, Ending.TRUNCATED, Ending.REFUSED, Ending.FAILED)


class Spend(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = Field(0.0, description="US dollars. None is unknown, which is never zero")
    seconds: float = 0.0
    unmetered: int = Field(0, description="Calls whose usage is unknown. The token counts leave them out")
    cached_tokens: int = Field(0, description="The input tokens that the provider read from its cache")
    cache_write_tokens: int = Field(0, description="The input tokens that the provider wrote to its cache")
    cache_saving: float | None = Field(
        None,
        description="Dollars less than the same calls uncached, net of writes. None if unknown, or with no caching",
    )
    partial_cost: float = Field(0.0, description="Where `cost` is unknown: the dollars of the calls that have a price")
    estimated_tokens: int = Field(0, description="Of the unmetered replies, by their length. For task budgets only")
    estimated_cost: float = Field(0.0, description="Of those tokens")

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def total_tokens(self) -> int | None:
        """None when the usage of any call is unknown. Older records say so only by having no tokens and no cost."""
        if self.unmetered or (self.cost is None and not self.tokens):
            return None
        return self.tokens

    @property
    def known_cost(self) -> float:
        """The cost, or the least that it can be."""
        return self.partial_cost if self.cost is None else self.cost

    @property
    def used_cache(self) -> bool:
        return bool(self.cached_tokens or self.cache_write_tokens)

    @property
    def uncached_cost(self) -> float | None:
        """The cost with no cache, which does not depend on whose calls came first."""
        if self.cost is None or not self.used_cache:
            return self.cost
        return None if self.cache_saving is None else self.cost + self.cache_saving

    @property
    def budgeted(self) -> dict[str, float]:
        """What a task's budget counts: the known amounts, and estimates for the rest."""
        return {
            "calls": self.calls,
            "tokens": self.tokens + self.estimated_tokens,
            "cost": self.known_cost + self.estimated_cost,
        }

    @property
    def is_unmetered(self) -> bool:
        """An output that was stored without the count shows it by having neither tokens nor a cost."""
        return bool(self.unmetered or (self.calls and not self.tokens and self.cost is None))

    def __add__(self, other: "Spend") -> "Spend":
        is_priced = self.cost is not None and other.cost is not None
        known_cost = self.known_cost + other.known_cost
        amounts = {name: amount + getattr(other, name) for name, amount in self if name not in ("cost", "cache_saving")}
        amounts["partial_cost"] = 0.0 if is_priced else known_cost
        savings = [spend.cache_saving for spend in (self, other) if spend.used_cache]
        if savings and None not in savings:
            amounts["cache_saving"] = sum(filter(None, savings))
        return Spend(**amounts, cost=known_cost if is_priced else None)

    def since(self, earlier: "Spend") -> "Spend":
        if self == earlier:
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
    sent_settings: dict[str, object] | None = Field(None, description="Where they were not sent as in `settings`")
    tools: list[str] = Field(default_factory=list)
    tool_definitions: list[JsonValue] | None = Field(
        None, description="As they were sent. None if they are those of the call before it, or it was stored without"
    )
    kept: int = 0
    added: list[Message]
    reply: Message | None = Field(None, description="Its text and its calls of tools. None if it was stored without")
    turns: list[Message] | None = Field(
        None, description="Of an external agent, whose `added` is bare text: the new turns"
    )
    kept_turns: int = Field(0, description="How many turns of the call before it come before `turns`")
    spend: Spend
    step: str = Field("", description="The step of a workflow, or the child, that made it")


class StepResult(Record):
    """What one copy of a step, one work package or one child gave back."""

    step: str
    text: str
    status: StepStatus = ""


class ChildResult(Record):
    """A child that a kernel's code asked for: its task, its view and its capacity, and what came of it."""

    name: str
    question: str
    accept: list[VerifierSpec] = Field(default_factory=list)
    budget: Budget = Field(default_factory=Budget)
    view: dict[str, int] = Field(default_factory=dict, description="The characters of each thing that it was handed")
    digest: str = Field("", description="Of its capacity")
    has_kernel: bool = False
    status: StepStatus
    text: str = ""
    spend: Spend = Field(default_factory=Spend, description="With that of its own children")
    children: list["ChildResult"] = Field(default_factory=list)


class Suggestion(Record):
    """A note or a skill that an agent would like to keep. It changes nothing until it has passed the gate."""

    text: str = Field(min_length=1, max_length=8000)
    skill: str | None = Field(None, pattern=r"^[a-z0-9-]{1,64}$", description="Its name. Without one it is a note")
    description: str = Field("", max_length=1024)


class Timing(Record):
    """Where a workflow's time went, in seconds."""

    workers: int
    elapsed: float
    work: float = Field(description="Of all its calls, one after another. Code needs no worker")
    critical_path: float = Field(description="Of the longest chain that cannot run side by side")
    waiting: float = Field(description="Summed over the calls that were ready, and had no worker or met a rate limit")

    @property
    def bound(self) -> float:
        """The least time that any schedule could take with this many workers."""
        return max(self.critical_path, self.work / self.workers)


class MetricScore(Record):
    value: float = Field(ge=0, le=1)
    feedback: str = ""


class Score(Record):
    value: float = Field(ge=0, le=1)
    feedback: str = ""
    log: str = Field("", description="What the verifier's tests or command printed, if they failed")
    answer: str | None = Field(None, description="The reply in a form that can be voted on, where there is one")
    spend: Spend = Field(default_factory=Spend)
    judged_by: dict[str, list[str]] = Field(default_factory=dict, description="Who answered under each judge's name")
    metrics: dict[str, MetricScore] = Field(default_factory=dict, description="By name")
    failed_guards: list[str] = Field(default_factory=list, description="The guarded metrics that this reply fails")

    def passes(self, pass_score: float) -> bool:
        return self.value >= pass_score and not self.failed_guards


class Output(Changes):
    text: str = ""
    ending: Ending = Ending.COMPLETE
    calls: list[Call] = Field(default_factory=list)
    used: list[str] = Field(default_factory=list, description="Files and parts of the capacity read or executed")
    claimed: list[str] | None = Field(None, description="The files that an external agent says it read")
    spend: Spend = Field(default_factory=Spend)
    transcript: list[StepResult] = Field(default_factory=list)
    children: list[ChildResult] = Field(default_factory=list)
    suggestions: list[Suggestion] = Field(default_factory=list)
    timing: Timing | None = None
    actions: list[Action] | None = Field(None, description="Its calls of tools. None if it was stored without them")
    state: JsonValue = Field(None, description="The environment's, at the end")
    temporary: Tree = Field(default_factory=dict, description="The files that it left in /tmp, in a folder task")
    tested: Score | None = Field(None, description="By the task's tests, where they ran in the attempt's container")
    dialogue: list[Message] = Field(default_factory=list, description="What the agent and a person said to each other")
    user_spend: Spend = Field(default_factory=Spend, description="Of the simulated user. It is no part of `spend`")
    user_models: dict[str, list[str]] = Field(default_factory=dict, description="Who answered as the simulated user")

    @property
    def effects(self) -> list[object]:
        """All that a verifier may read besides `text` and `files`. Empty if there is nothing."""
        calls = [action.but(id="") for action in self.actions or []]
        effects: list[object] = [calls, self.state, self.dialogue, self.entries, self.deleted]
        effects += filter(None, [self.temporary, self.tested])
        return effects if any(effects) or self.state is not None else []

    @property
    def is_blank(self) -> bool:
        """It ended normally with nothing to show, which is also how some outages look."""
        has_acted = self.files or self.entries or self.deleted or (self.actions and self.actions[-1].result is None)
        if self.tested and self.tested.value:  # Its work may lie outside the working folder.
            return False
        return self.ending == Ending.COMPLETE and not self.text.strip() and not has_acted

    @property
    def answered_by(self) -> dict[str, list[str]]:
        """The exact models that answered, by the name that was asked for."""
        names = {model: list(exact) for model, exact in self.user_models.items()}
        for call in self.calls:
            if call.answered_by and call.answered_by not in names.get(call.model, []):
                names.setdefault(call.model, []).append(call.answered_by)
        return names

    @property
    def fault(self) -> str:
        """Why there is no reply to judge. Empty when there is one."""
        if self.ending == Ending.FAILED:
            return self.text
        if self.ending.hit_limit:
            return f"The attempt ran out of its {self.ending}."
        return ""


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
    replayed: bool = Field(False, description="Its output came from the journal")
    waits: Waits = Field(default_factory=Waits)


class Observer:
    """Hears nothing by default. It is told no held-out score: a try that looks bad cannot be spotted and abandoned."""

    def stage(self, title: str, attempts: int) -> None:
        """Up to `attempts` attempts follow."""

    def advance(self, spent: Spend) -> None:
        """One more is done. `spent` is the whole command's."""

    def tell(self, message: str) -> None:
        """A line of news from a search."""

    def status(self, line: str) -> None:
        """Where a search stands, until the next call."""

    def warn(self, message: str) -> None:
        """Something that the user should know before the work goes on."""
