"""The one way to start child agents: for workflow steps, work packages, code steps, `delegate` and the kernel.

Describe each in a ChildSpec, and give them to `Children.run`. What a child spends counts against its parent's budget.
"""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from tec_evolve.agent.environment import RunningEnvironment
from tec_evolve.agent.loop import run_loop
from tec_evolve.agent.running_attempt import RunningAttempt
from tec_evolve.agent.templates import placeholders_of
from tec_evolve.agent.thinking import thinking_budget
from tec_evolve.core.attempt import Output, Spend, StepStatus
from tec_evolve.core.capacity import DESIGN, Capacity, design_file
from tec_evolve.core.design import Design
from tec_evolve.core.errors import AttemptError, BadInput, Stopped
from tec_evolve.core.record import digest
from tec_evolve.core.task import Budget, Message, StepView, Task, View
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.models.embedded.backend import lanes
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.request import ProxiedRequest, Reply, Request
from tec_evolve.suites import verifiers

SEEDS = 2**31
# Some providers refuse a higher max_tokens, so a token budget above this is checked only after the reply.
LONG_REPLY = 4096

# The parts of its budget that a parent shares out among its children.
SHARED_AMOUNTS = ("calls", "tokens", "cost")

# Not the lab's pass_score: a version must behave the same wherever it runs.
MET_FROM = 0.8
REOPENED = "It is not accepted yet. Mend only this, and give the whole result again:"


class LinkedEvent(threading.Event):
    """An event that also counts as set when `outer` is set."""

    def __init__(self, outer: threading.Event) -> None:
        super().__init__()
        self._outer = outer

    def is_set(self) -> bool:
        return super().is_set() or self._outer.is_set()


@dataclass
class Child(RunningAttempt):
    """A child agent while it runs."""

    siblings: "Children" = field(kw_only=True)
    name: str = field(kw_only=True)
    last_reply: str = ""

    @cached_property
    def environment(self) -> RunningEnvironment:
        return self.siblings.parent.environment

    @property
    def shares_workspace(self) -> bool:
        """With plain task files, a step gets a folder that holds only those that it sees."""
        return not self.task_environment.is_plain

    @property
    def cancelled(self) -> threading.Event:
        return self.siblings.halt

    def ask(self, request: Request) -> Reply:
        self.check_budget(more_calls=1)
        self.siblings.take_call()
        settings = dict(request.settings)
        if settings.get("seed") is not None:
            # Under one seed, copies would all say the same.
            settings["seed"] = _seed(settings["seed"], self.name) % SEEDS
        if self.budget.tokens:
            tokens_left = self.budget.tokens - int(self.spend.budgeted["tokens"])
            if tokens_left < settings.get("max_tokens", LONG_REPLY):
                settings["max_tokens"] = max(thinking_budget(request) + 1, tokens_left)
        return super().ask(replace(request, settings=settings))

    def record(self, request: Request, reply: Reply, proxied: ProxiedRequest | None = None) -> None:
        super().record(request, reply, proxied)
        self.calls[-1].step = self.name
        self.last_reply = reply.text
        self.siblings.charge(reply.spend.but(calls=0))


@dataclass(frozen=True)
class ChildSpec:
    """All that is needed to run one child."""

    name: str
    """Unique in the attempt. The child's seed comes from its name, so it does not depend on timing."""
    capacity: Capacity
    view: View
    run: Callable[[Child], Output] = run_loop
    budget: Budget = field(default_factory=Budget)
    may_act: bool = False
    is_apart: bool = False
    """Whether it is kept out of the task's environment and its folder."""
    accept: Sequence[VerifierSpec] = ()
    """Conditions that its result must meet. This is not scoring."""
    find_problems: Callable[[str], list[str]] | None = None
    """In place of `accept`: says what is wrong with a result. An empty list accepts it."""
    reopen: int = 0
    """How many more times it runs while its result has problems."""


@dataclass
class ChildRun:
    """What came of one ChildSpec."""

    spec: ChildSpec
    outputs: list[Output] = field(default_factory=list)
    """Of its launches and of the checks between them, one after another."""
    result: Output = field(default_factory=Output)
    status: StepStatus = ""


class Children:
    """Runs the children of one parent, at most `workers` at a time. The parent makes no calls meanwhile."""

    def __init__(self, parent: RunningAttempt, workers: int) -> None:
        if all(map(is_embedded, parent.capacity.models)):
            workers = min(workers, lanes())
        self.parent = parent
        self.workers = workers
        self.halt = LinkedEvent(parent.cancelled)
        self.waiting = 0.0
        """Seconds that children waited for a worker or for a rate limit."""
        self._free_workers = threading.Semaphore(workers)
        self._lock = threading.RLock()
        self._first_error: BaseException | None = None

    def take_call(self) -> None:
        """Count a call before it is made, so that children running together cannot exceed the budget."""
        if self.halt.is_set():
            raise Stopped
        with self._lock:
            self.parent.check_budget(more_calls=1)
            if isinstance(self.parent, Child):
                self.parent.siblings.take_call()
            self.parent.spend += Spend(calls=1)

    def charge(self, spend: Spend) -> None:
        with self._lock:
            self.parent.spend += spend.but(seconds=0)
            if isinstance(self.parent, Child):
                self.parent.siblings.charge(spend)

    def run(self, specs: Sequence[ChildSpec]) -> list[ChildRun]:
        """Side by side."""
        run = partial(self._run_until_accepted, ready_at=time.monotonic())
        with ThreadPoolExecutor(self.workers) as pool:
            return list(pool.map(run, specs))

    def _run_until_accepted(self, first: ChildSpec, ready_at: float) -> ChildRun:
        run, spec = ChildRun(first), first
        for number in range(1, first.reopen + 2):
            run.result = self._run_once(spec, ready_at)
            run.outputs.append(run.result)
            if run.result.fault or not (first.accept or first.find_problems):
                break
            problems = first.find_problems(run.result.text) if first.find_problems else self._unmet_conditions(run)
            if not problems:
                run.status = "accepted"
                break
            run.status = "unmet"
            spec, ready_at = _reopened(run, problems, number), time.monotonic()
        return run

    def _unmet_conditions(self, run: ChildRun) -> list[str]:
        """Feedback on each condition that the result misses. The child's model judges a rubric, within the budget."""
        spec = run.spec
        judge_is_running = False

        def ask_judge(model: str, messages: list[Message], _schema: object) -> tuple[str, Spend]:
            nonlocal judge_is_running
            capacity = Capacity({DESIGN: design_file(Design(model=model))})
            judge = ChildSpec(f"{spec.name}, check {len(run.outputs)}", capacity, View(input=messages))
            judge_is_running = True
            ruling = self._run_once(judge, time.monotonic())
            judge_is_running = False
            run.outputs.append(ruling)
            return ruling.text, ruling.spend

        context = verifiers.VerifierContext(self.parent.lab, ask_judge, self.halt)
        task = Task(input=spec.view.text)
        submission = verifiers.Submission(task, run.result.text, Output(), spec.capacity.design.model, context)
        problems = []
        for condition in spec.accept:
            try:
                score = verifiers.verify(condition, submission)
            except AttemptError as error:
                if judge_is_running:  # An outage says nothing about the result.
                    raise
                problems.append(f"It could not be checked. {error}")
            else:
                if score.value < MET_FROM:
                    problems.append(score.feedback or f"It does not meet this: {condition.value}")
        return problems

    def _run_once(self, spec: ChildSpec, ready_at: float) -> Output:
        """Run one child, unless it finished before a restart."""
        checkpoints = self.parent.checkpoints
        # A fresh environment needs its tools called again.
        if not checkpoints or not (spec.is_apart or self.parent.task_environment.is_plain):
            return self._launch(spec, ready_at)
        key = digest(spec.name, spec.capacity.digest, spec.view, spec.budget.but(seconds=None))
        if stored := checkpoints.recall_child(key):
            self.charge(stored.spend)
            return stored
        return checkpoints.keep_child(key, self._launch(spec, ready_at))

    def _launch(self, spec: ChildSpec, ready_at: float) -> Output:
        """A child that raises stops the others, and they all raise that first error."""
        child = self._child(spec)
        throttled_before = child.gateway.waited()
        with self._free_workers, child.cleanup:
            queued = time.monotonic() - ready_at
            try:
                output = spec.run(child)
            except BaseException as error:
                self._first_error = self._first_error or error
                self.halt.set()
                raise self._first_error from None
        with self._lock:
            self.waiting += queued + child.gateway.waited() - throttled_before
        return output

    def _child(self, spec: ChildSpec) -> Child:
        parent = self.parent
        return Child(
            capacity=spec.capacity,
            view=spec.view,
            budget=spec.budget.over(Budget(seconds=parent.budget.seconds)),
            gateway=parent.gateway,
            lab=parent.lab,
            places=parent.places,
            seed=_seed(parent.seed, spec.name),
            checkpoints=parent.checkpoints,
            sharing=parent.sharing.for_child(spec.name),
            task_environment=parent.task_environment.emptied if spec.is_apart else parent.task_environment,
            may_act=spec.may_act,
            is_judged=parent.is_judged,
            siblings=self,
            name=spec.name,
        )


def _seed(base: int, name: str) -> int:
    return int(digest(base, name)[:8], 16)


def _reopened(run: ChildRun, problems: list[str], number: int) -> ChildSpec:
    first = run.spec
    feedback = [f"Your result:\n{run.result.text}", "\n- ".join([REOPENED, *problems])]
    return replace(
        first,
        name=f"{first.name}, reopened {number}",
        # It gets no new children, or each reopening would renew the cap on launches.
        capacity=first.capacity.with_design(delegation=None),
        view=followed_by(first.view, feedback),
    )


def followed_by(view: View, texts: Iterable[str]) -> View:
    earlier = view.after if isinstance(view, StepView) else []
    return StepView.model_construct(**dict(view)).but(after=[*earlier, *filter(None, texts)])


def blank_inputs(capacity: Capacity) -> dict[str, str]:
    """A child does not see the task's inputs, and the placeholders of its prompt must still fill."""
    return dict.fromkeys(placeholders_of(capacity) - {"input"}, "")


def require_checkable(conditions: Sequence[VerifierSpec], owner: str) -> None:
    for condition in conditions:
        verifiers.check_task(condition, Task(source=f"A condition of {owner}"), "the step's own model", "Mend it.")


def reserve(parent: RunningAttempt, asked: Budget, max_calls: int, reserved: Sequence[Budget], children: int) -> Budget:
    """For one of `children` that start together. Of each amount: what was asked for, or an equal share of what is free.

    Raises BadInput, with a reason for the model to read.
    """
    if (asked.calls or 0) > max_calls:
        raise BadInput(f"A child gets at most {max_calls} calls.")
    # The parent keeps a share like each child's, to read the results with.
    shares = children - len(reserved) + 1
    granted: dict[str, Any] = {"calls": asked.calls or max_calls, "tokens": asked.tokens}
    for name, amount in _left_to(parent).items():
        free = amount - sum(getattr(budget, name) for budget in reserved)
        share = free / shares if name == "cost" else max(1, int(free // shares))
        if name == "calls":
            share = min(share, max_calls)
        granted[name] = getattr(asked, name) or share
        if not 0 < granted[name] < free:
            raise BadInput(f"Your own budget of {name} cannot spare that much.")
    return Budget(**granted)


def unspent(budget: Budget, spend: Spend) -> dict[str, Any]:
    """What is left of each shared amount that the budget caps."""
    left = {}
    for name in SHARED_AMOUNTS:
        cap = getattr(budget, name)
        if cap:
            left[name] = cap - spend.budgeted[name]
    return left


def _left_to(attempt: RunningAttempt) -> dict[str, Any]:
    """A child also spends the budgets of those above it."""
    left = unspent(attempt.budget, attempt.spend)
    if isinstance(attempt, Child):
        for name, amount in _left_to(attempt.siblings.parent).items():
            left[name] = min(amount, left.get(name, amount))
    return left
