"""The search behind an experiment's `search` arm: the workflow proposer, climbing on training tasks alone."""

from tec_evolve.core.attempt import total
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.task import Task
from tec_evolve.engine.runner import Runner
from tec_evolve.evolve.bench import Bench
from tec_evolve.evolve.brief import Edit
from tec_evolve.evolve.proposers import workflow
from tec_evolve.evolve.race import FIRST_HEAT, Entrant
from tec_evolve.evolve.search import unfit
from tec_evolve.experiments.plan import Arm
from tec_evolve.experiments.results import Searched
from tec_evolve.suites.suite import Suite


def design(
    runner: Runner, model: str, capacity: Capacity, suite: Suite, train: list[Task], arm: Arm
) -> tuple[Capacity, Searched]:
    if not (tasks := train[:FIRST_HEAT]):
        raise BadInput(f"The arm {arm.name} searches on train tasks, and {suite.name} has none to spare.")
    bench, entrants, spends = Bench(runner, suite), list[Entrant](), []
    edit: Edit | None = Edit(capacity, "the starting design")
    while edit:
        outcomes = bench.outcomes(edit.capacity, tasks, f"Searching: {edit.summary}")
        spends += [outcome.attempt.output.spend for outcome in outcomes if outcome.attempt.output]
        entrants.append(Entrant("workflow", edit, {one.task.id: one.score for one in outcomes}, "lost"))
        best = max(entrants, key=lambda entrant: entrant.score)
        if len(entrants) > (arm.search or 0):
            break
        tried, leader = [entrant.as_rival() for entrant in entrants], best.edit.capacity
        brief = bench.brief(leader, bench.outcomes(leader, tasks, ""), model, tasks, history=tried, lost=tried)
        known = {rival.digest for rival in tried}
        fresh = (one for one in workflow.propose(brief) if one.capacity.digest not in known)
        edit = next((one for one in fresh if not unfit(one.capacity, leader, [suite], runner.settings)), None)
    best.outcome = "chosen"
    designs = [entrant.as_rival() for entrant in entrants]
    return best.edit.capacity, Searched(arm=arm.name, designs=designs, spend=total([*spends, *bench.proposing]))
