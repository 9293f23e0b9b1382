"""How much of a command's caps a search may use, with enough held back to gate its winner."""

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.settings import Policy
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.engine.runner import Runner
from tec_evolve.gate.planning import next_try
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.suites.suite import Suite, count_groups

UNCAPPED = 1_000
# Flipped tasks are run again, and uptake watches a few.
GATE_OVERHEAD = 1.15


def try_ahead(registry: Registry, live: Version, suite: Suite, policy: Policy) -> tuple[int, float]:
    """The horizon and the level of the next try against the live version."""
    number = next_try(registry.state, live.digest, suite)
    return min(count_groups(suite.split("heldout")), policy.max_tasks), alpha_of_try(number)


def attempts_for_search(runner: Runner, parent: Capacity, suites: list[Suite], horizon: int) -> int:
    meter, policy = runner.gateway.meter, runner.settings.policy
    caps, spent = meter.caps, meter.spent
    left = [caps.calls - spent.calls] if caps.calls else []
    for cap, used in ((caps.cost, spent.cost), (caps.tokens, spent.tokens)):
        left += [int((cap - used) / used * spent.calls)] if cap and used else []
    if not left:
        return UNCAPPED
    repeats = 1 if runner.gateway.is_deterministic(parent) else policy.repeats
    guarded = sum(min(len(suite.split(*OPEN_SPLITS)), policy.open_tasks) for suite in suites)
    guarded += sum(min(len(suite.split("heldout")), policy.max_tasks) for suite in suites[1:])
    held_back = round(2 * parent.usual_calls * (horizon * repeats + guarded) * GATE_OVERHEAD)
    if min(left) < held_back:
        runner.observer.warn(f"A gate takes up to about {held_back:,} calls, and the caps leave about {min(left):,}.")
    return max(0, min(UNCAPPED, (min(left) - held_back) // parent.usual_calls))
