"""One attempt while it runs: its capacity and task, its budget, and the record of its calls."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from tec_evolve.agent.environment import RunningEnvironment, Tool
from tec_evolve.agent.thinking import SignedThinking
from tec_evolve.core.attempt import Call, ChildResult, Ending, Output, Spend, StepResult, Suggestion
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.environment import Changes, TaskEnvironment
from tec_evolve.core.errors import AttemptError
from tec_evolve.core.record import digest
from tec_evolve.core.replies import without_reasoning
from tec_evolve.core.settings import Limits, Settings
from tec_evolve.core.task import Budget, Message, View, assistant_turn
from tec_evolve.core.wording import common_start
from tec_evolve.host.sandbox import ProgramSandbox, require
from tec_evolve.models.gateway import Gateway
from tec_evolve.models.request import ProxiedRequest, Reply, Request

# Part of every journal key. Raise it when the same capacity and task would make other requests.
RUNTIME_VERSION = 1
DEFAULT_BUDGET = Budget(calls=25, seconds=600)
# The versions run side by side, so a reply is wanted again soon or never.
MOST_SHARED_CALLS = 10_000

Result = TypeVar("Result")


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None


class SharedCalls:
    """The results of one try's latest calls. Safe to share between threads."""

    def __init__(self) -> None:
        self._slot = lru_cache(MOST_SHARED_CALLS)(lambda key: _Slot())
        self._lock = threading.Lock()

    def once(self, key: str, call: Callable[[], Result]) -> Result:
        """Whoever comes second waits for the first. If the first fails, the second makes its own call."""
        with self._lock:
            slot = self._slot(key)
        with slot.lock:
            if slot.result is None:
                slot.result = call()
            return cast(Result, slot.result)


class Sharing:
    """One attempt's share in the calls of all attempts with the same `scope`. Without `calls` it shares nothing."""

    def __init__(self, calls: SharedCalls | None = None, scope: str = "") -> None:
        self._calls, self._scope = calls, scope
        self._times_sent: Counter[str] = Counter()
        self._lock = threading.Lock()

    def for_child(self, name: str) -> "Sharing":
        """Copies of a step send the same request, and each needs a reply of its own."""
        return Sharing(self._calls, digest(self._scope, name))

    def once(self, request: object, call: Callable[[], Result]) -> Result:
        """An attempt that sends a request again gets another reply."""
        if not self._calls:
            return call()
        key = digest(self._scope, request)
        with self._lock:
            self._times_sent[key] += 1
            key += f" {self._times_sent[key]}"
        return self._calls.once(key, call)


class OverBudget(Exception):
    """The task's own budget ran out. That is a result, not an error."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(ending)
        self.ending = ending


class Checkpoints(Protocol):
    """Keeps an attempt's replies and the outputs of its children, so that it can resume after a restart."""

    def recall(self, request: Request) -> Reply | None: ...

    def keep(self, request: Request, reply: Reply) -> None: ...

    def recall_child(self, key: str) -> Output | None: ...

    def keep_child(self, key: str, output: Output) -> Output: ...


@dataclass
class RunningAttempt:
    capacity: Capacity
    view: View
    budget: Budget
    gateway: Gateway
    lab: Path
    places: Places
    seed: int
    checkpoints: Checkpoints | None = None
    sharing: Sharing = field(default_factory=Sharing)
    task_environment: TaskEnvironment = field(default_factory=TaskEnvironment)
    may_act: bool = True
    """Whether it is offered the environment's tools."""
    is_judged: bool = True
    """If not, it serves the user's own program, and its tools run with no sandbox."""
    may_be_answered: bool = False
    """Whether it is in a conversation that has turns left."""
    tool_turns: list[Message] = field(default_factory=list)
    """The calls and results on the way to the latest reply. The agent sees them again in a conversation's next turn."""
    last_message: Message | None = None
    """The latest answer as it came, with its reasoning, where a conversation's next turn sends that back."""
    opening_turns: int | None = None
    """How many messages a conversation began with, where the task's inputs and files stay with those."""
    long_texts: dict[str, str] = field(default_factory=dict)
    """Files and tool results for `read_part`, which last through a conversation's turns."""
    calls: list[Call] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    spend: Spend = field(default_factory=Spend)
    transcript: list[StepResult] = field(default_factory=list)
    children: list[ChildResult] = field(default_factory=list)
    suggestions: list[Suggestion] = field(default_factory=list)
    kernel: Tool | None = None
    """It lasts through a conversation's turns."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Whoever runs the attempt closes it."""
    _thinking: SignedThinking = field(default_factory=SignedThinking)
    _sent: list[Message] = field(default_factory=list)
    _turns: list[Message] = field(default_factory=list)
    _tools: list[Any] | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @cached_property
    def environment(self) -> RunningEnvironment:
        return RunningEnvironment(self.task_environment, self.view, self.lab, self.settings, self.cancelled)

    def sandbox(self, folder: Path, **needs: Any) -> ProgramSandbox:
        if self.is_offline and not (self.task_environment.is_in_container and needs.get("open_port")):
            require(self.settings.allow_unsandboxed, "The agent is to run with no network")
        return ProgramSandbox(
            folder,
            self.lab,
            self.cancelled,
            self.settings.mounts,
            is_judged=self.is_judged,
            is_offline=self.is_offline,
            checkout=self.environment.checkout,
            **needs,
        )

    @property
    def is_offline(self) -> bool:
        return self.task_environment.spec.offline or self.capacity.design.coding is not None

    @property
    def shares_workspace(self) -> bool:
        return True

    @property
    def settings(self) -> Settings:
        return self.gateway.settings

    @property
    def limits(self) -> Limits:
        return self.settings.limits

    @property
    def cancelled(self) -> threading.Event:
        return self.gateway.cancelled

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or float("inf")) - self.spend.seconds

    @property
    def timeout(self) -> float:
        """How long one tool call or one stretch of workflow code may take."""
        return min(self.limits.tool_timeout, self.seconds_left)

    def check_budget(self, more_calls: int = 0) -> None:
        spent, budget = self.spend, self.budget
        if budget.calls and spent.calls + more_calls > budget.calls:
            raise OverBudget(Ending.OUT_OF_CALLS)
        if budget.tokens and spent.budgeted["tokens"] > budget.tokens:
            raise OverBudget(Ending.OUT_OF_TOKENS)
        if budget.cost and spent.budgeted["cost"] > budget.cost:
            raise OverBudget(Ending.OUT_OF_COST)
        if budget.seconds and spent.seconds > budget.seconds:
            raise OverBudget(Ending.OUT_OF_SECONDS)

    def ask(self, request: Request) -> Reply:
        self.check_budget(more_calls=1)
        self._require_price(request.model)
        request = self._thinking.without_stale(request)
        try:
            reply = self._reply_to(request)
        except AttemptError as error:
            if not self._thinking.learns_from(error):
                raise
            request = self._thinking.without_stale(request)
            reply = self._reply_to(request)
        self._thinking.note_reply(request, reply)
        self.record(request, reply)
        self.check_budget()
        return reply

    def _reply_to(self, request: Request) -> Reply:
        if request.tools or not self.task_environment.is_plain:
            return self.kept(request, lambda: self.complete(request))
        return self.complete(request)  # The reply is the whole output, and is kept as that.

    def kept(self, request: Request, call: Callable[[], Reply]) -> Reply:
        """The reply that an attempt cut short has paid for, or else a new one. A useless reply gets another chance."""
        if not self.checkpoints:
            return call()
        if reply := self.checkpoints.recall(request):
            return reply
        reply = call()
        has_answer = reply.ending == Ending.COMPLETE and without_reasoning(reply.text).strip()
        if has_answer or reply.message.get("tool_calls"):
            self.checkpoints.keep(request, reply)
        return reply

    def complete(self, request: Request) -> Reply:
        """The reply may be one that another version has paid for. It still counts as this attempt's spend."""
        sent = request.model, request.messages, request.settings, request.tools
        return self.sharing.once(sent, lambda: self.gateway.complete(request))

    def record(self, request: Request, reply: Reply, proxied: ProxiedRequest | None = None) -> None:
        if reply.spend.cost is None:  # An external agent chooses its own models, and does not go through `ask`.
            self._require_price(request.model)
        with self._lock:
            messages = request.messages
            kept = common_start(self._sent, messages)
            turns = proxied.turns if proxied else []
            kept_turns = common_start(self._turns, turns)
            tools = proxied.tools if proxied else request.tools
            settings = proxied.settings if proxied else reply.sent_settings
            self.spend += reply.spend
            self.calls.append(
                Call(
                    model=request.model,
                    answered_by=reply.answered_by,
                    settings=request.settings,
                    sent_settings=None if settings == request.settings else settings,
                    tools=[tool["function"]["name"] for tool in request.tools],
                    tool_definitions=None if tools == self._tools else tools,
                    kept=kept,
                    added=messages[kept:],
                    reply=assistant_turn(reply.text, reply.message.get("tool_calls") or []),
                    turns=turns[kept_turns:] if proxied else None,
                    kept_turns=kept_turns,
                    spend=reply.spend,
                )
            )
            self._sent, self._turns, self._tools = list(messages), turns, list(tools)

    def add_spend(self, spend: Spend) -> None:
        """Of a request that is no generation, and so is not among the calls."""
        with self._lock:
            self.spend += spend

    def set_seconds(self, seconds: float) -> None:
        """An external agent is timed by the clock, while its calls may still be coming in."""
        with self._lock:
            self.spend = self.spend.but(seconds=seconds)

    def _require_price(self, model: str) -> None:
        if self.budget.cost:
            self.gateway.require_price(model, "A task has a budget of cost")

    def adopt(self, part: Output) -> None:
        """Put a finished step's or child's calls on this attempt's record. Its spend is counted already."""
        self.calls += part.calls
        self.used.update(part.used)
        self.transcript += part.transcript
        self.children += part.children
        self.suggestions += part.suggestions
        self._sent, self._tools = [], None

    @contextmanager
    def timing(self) -> Iterator[None]:
        """Count time spent outside model calls."""
        started = time.monotonic()
        try:
            yield
        finally:
            self.spend += Spend(seconds=time.monotonic() - started)

    def output(self, text: str, ending: Ending, changes: Changes | None = None) -> Output:
        return Output(
            **dict(changes or Changes()),
            text=text,
            ending=ending,
            calls=self.calls,
            used=sorted(self.used),
            spend=self.spend,
            transcript=self.transcript,
            children=self.children,
            suggestions=self.suggestions,
        )
