"""Race candidates on select by successive halving, and say whether the winner is worth a try at the gate."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

from tec_evolve.core.provenance import Rival
from tec_evolve.core.task import Task
from tec_evolve.evolve.bench import Bench
from tec_evolve.evolve.brief import Edit, workflow_text
from tec_evolve.stats.betting import PRIOR_SQUARE
from tec_evolve.stats.power import HANDICAP
from tec_evolve.stats.summary import mean

FIRST_HEAT = 12


@dataclass
class Entrant:
    proposer: str
    edit: Edit
    scores: dict[str, float] = field(default_factory=dict)
    outcome: str = "chosen"

    @property
    def score(self) -> float:
        return mean(self.scores.values())

    def as_rival(self) -> Rival:
        return Rival(
            proposer=self.proposer,
            summary=self.edit.summary,
            digest=self.edit.capacity.digest,
            select_score=self.score if self.scores else None,
            select_tasks=len(self.scores),
            workflow=workflow_text(self.edit.capacity) if "workflow" in self.proposer.split("+") else "",
            outcome=self.outcome,
        )


def race(bench: Bench, entrants: list[Entrant], tasks: list[Task]) -> Entrant:
    """Each heat doubles the tasks and halves the field. Among equals, the smaller capacity goes on."""
    heats = max(1, math.ceil(math.log2(len(entrants))))
    for heat in reversed(range(heats)):
        size = max(FIRST_HEAT, len(tasks) >> heat)
        for entrant in entrants:
            entrant.scores = bench.scores(
                entrant.edit.capacity, tasks[:size], f"Racing on select: {entrant.edit.summary}"
            )
        entrants = sorted(entrants, key=lambda entrant: (-entrant.score, entrant.edit.capacity.size))
        for loser in entrants[2**heat :]:
            loser.outcome = "lost the race"
        entrants = entrants[: 2**heat]
    return entrants[0]


def chance_of_passing(differences: list[float], horizon: int, alpha: float, null: float = 0.0) -> float:
    """A forecast from select, allowing for how few tasks it has."""
    if not differences or not horizon:
        return 0.0
    seen, gain = len(differences), mean(differences) - null
    spread = math.sqrt((PRIOR_SQUARE + sum((d - null) ** 2 for d in differences)) / (seen + 1))
    needed = (NormalDist().inv_cdf(1 - alpha) + HANDICAP) * spread / math.sqrt(horizon)
    return 1 - NormalDist(gain, spread * math.sqrt(1 / seen + 1 / horizon)).cdf(needed)
