"""What a try would cost and what it could show, before anything is spent."""

from itertools import count as count_up

from tec_evolve.core.attempt import Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.record import Record, canonical
from tec_evolve.core.settings import Policy
from tec_evolve.core.verdict import Check, Goal, Plan, all_pass
from tec_evolve.core.wording import count
from tec_evolve.engine.runner import Runner
from tec_evolve.gate import planning
from tec_evolve.gate.heldout import vote_size
from tec_evolve.gate.scoreboard import groups_of
from tec_evolve.gate.trial import Trial
from tec_evolve.models.gateway import CHARACTERS_PER_TOKEN
from tec_evolve.models.request import cost_of
from tec_evolve.runtime.assemble import assemble
from tec_evolve.stats.power import TYPICAL_SQUARE, can_win, detectable_gain, tasks_needed
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import sample

WEAK_ABOVE = 0.2
USEFUL_GAIN = 0.2
UNSEEN_REPLY_TOKENS = 200


class Forecast(Record):
    capacity: str
    version: str
    goal: Goal
    checks: dict[str, Check]
    """The free ones. If one does not pass, the gate would stop there and spend nothing."""
    try_number: int | None = None
    alpha: float | None = None
    replay: bool = False
    tasks: int = 0
    repeats: int = 0
    calls: int = 0
    cost: float | None = 0.0
    detectable_gain: float | None = None


def too_few_tasks(plan: Plan, policy: Policy) -> Check | None:
    """When even the best result there is would not pass."""
    have, null = len(groups_of(plan.tasks)), -policy.margin if plan.goal == "cheaper" else 0.0
    if have and (plan.goal == "required" or can_win(have, plan.alpha, null)):
        return None
    if plan.goal == "required":
        return Check(status="inconclusive", summary=f"{plan.suite} has no held-out task, so harm cannot be looked for.")
    fewest = next(size for size in count_up(1) if can_win(size, plan.alpha, null))
    needed = tasks_needed(USEFUL_GAIN, TYPICAL_SQUARE, plan.alpha)
    return Check(
        status="inconclusive",
        summary=f"No result on {count(have, 'held-out task')} could pass, so nothing was spent."
        f" It takes at least {fewest}, and about {needed} to show a gain of {100 * USEFUL_GAIN:g} points.",
        figures={"horizon": have, "tasks_needed": needed},
    )


def low_power(plan: Plan) -> str | None:
    have = len(groups_of(plan.tasks))
    gain = detectable_gain(have, plan.alpha)
    if plan.goal != "better" or not gain or gain <= WEAK_ABOVE:
        return None
    return f"With {count(have, 'held-out task')}, try {plan.number} can be expected to show only {reach(gain)}."


def reach(gain: float | None) -> str:
    return f"a gain of {100 * gain:.0f} points or more" if gain else "no gain at all"


def forecast(trial: Trial, runner: Runner, checks: dict[str, Check]) -> Forecast:
    result = Forecast(capacity=trial.version.capacity, version=trial.version.label, goal=trial.goal, checks=checks)
    if not all_pass(checks):
        return result
    plan = planning.new_plan(trial, runner)
    earlier = planning.earlier_try(trial, runner, plan)
    plan = earlier.plan if earlier else plan
    tasks = len(groups_of(plan.tasks))
    result = result.but(try_number=plan.number, alpha=plan.alpha, tasks=tasks, repeats=plan.repeats)
    result = result.but(detectable_gain=detectable_gain(tasks, plan.alpha), replay=bool(earlier and earlier.gated))
    if stopped := too_few_tasks(plan, trial.policy):
        return result.but(checks=checks | {"heldout": stopped})
    if result.replay:
        return result
    drawn = len(plan.tasks) * plan.repeats
    both = drawn + len(plan.rest) * plan.repeats + len(planning.guarded_tasks(trial, plan))
    ablated = drawn * len(trial.components) if len(trial.components) > 1 else 0
    attempts = [(trial.candidate, both + ablated), (trial.parent, both + drawn * bool(planning.anchor_of(trial)))]
    spends = [(_per_attempt(trial, runner, capacity), times) for capacity, times in attempts]
    (ours, _), (theirs, _) = spends
    if plan.goal == "better" and (votes := vote_size(ours, theirs)):
        spends.append((theirs, drawn * votes))
    costs = [spend.cost * times for spend, times in spends if spend.cost is not None]
    return result.but(
        calls=sum(spend.calls * times for spend, times in spends),
        cost=sum(costs) if len(costs) == len(spends) else None,
    )


def _per_attempt(trial: Trial, runner: Runner, capacity: Capacity) -> Spend:
    """From the size of its requests, and from the parent's last run where there is one."""
    views = [task.view for task in sample(trial.suites[0].tasks, 20)]
    sent = mean(len(canonical(assemble(capacity, view).messages)) for view in views) / CHARACTERS_PER_TOKEN
    runs = (run for run in runner.journal.runs(trial.version.capacity, 50) if run.digest == trial.parent.digest)
    seen = next((run for run in runs if run.spend.calls), None)
    ours, parents = capacity.usual_calls, trial.parent.usual_calls
    calls = max(1, round(seen.spend.calls / seen.attempts * ours / parents)) if seen else ours
    usual = capacity.design.settings.max_tokens or UNSEEN_REPLY_TOKENS
    written = calls * (seen.spend.output_tokens / seen.spend.calls if seen else usual)
    costs = [cost_of(runner.gateway.price(one.model), round(sent * calls), round(written)) for one in capacity.designs]
    known = [cost for cost in costs if cost is not None]
    return Spend(calls=calls, cost=mean(known) if len(known) == len(costs) else None)
