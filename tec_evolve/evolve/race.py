"""Race candidates on select by successive halving, and say whether the winner is worth a try at the gate."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.provenance import Rival
from tec_evolve.core.task import Task
from tec_evolve.evolve.bench import Bench
from tec_evolve.evolve.brief import Edit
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


def combined(parent: Capacity, winner: Entrant, archive: list[Entrant]) -> Entrant | None:
    """The winner plus the rival that best covers its failures, where the two changed different components."""
    taken = set(winner.edit.capacity.changed_from(parent))

    def covers(rival: Entrant) -> float:
        return sum(max(0, score - winner.scores.get(task, 1)) for task, score in rival.scores.items())

    partners = [
        rival for rival in archive if covers(rival) and not taken & set(rival.edit.capacity.changed_from(parent))
    ]
    if not partners:
        return None
    partner = max(partners, key=covers)
    both = winner.edit.capacity.taking(partner.edit.capacity.changed_from(parent), partner.edit.capacity)
    edit = Edit(both, f"{winner.edit.summary}; {partner.edit.summary}", winner.edit.unsealed or partner.edit.unsealed)
    return Entrant(f"{winner.proposer}+{partner.proposer}", edit)


def chance_of_passing(differences: list[float], horizon: int, alpha: float, null: float = 0.0) -> float:
    """A forecast from select, allowing for how few tasks it has."""
    if not differences or not horizon:
        return 0.0
    seen, gain = len(differences), mean(differences) - null
    spread = math.sqrt((PRIOR_SQUARE + sum((d - null) ** 2 for d in differences)) / (seen + 1))
    needed = (NormalDist().inv_cdf(1 - alpha) + HANDICAP) * spread / math.sqrt(horizon)
    return 1 - NormalDist(gain, spread * math.sqrt(1 / seen + 1 / horizon)).cdf(needed)
