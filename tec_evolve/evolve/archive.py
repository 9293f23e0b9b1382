"""Candidates that did not go live but were best on some tasks, kept to be combined with a winner or raced again."""

from dataclasses import dataclass, field

from tec_evolve.core.capacity import DESIGN, Capacity
from tec_evolve.evolve.brief import Edit
from tec_evolve.evolve.race import Entrant
from tec_evolve.stats.summary import mean

MOST_KEPT = 4
# A lead over the parent of this many standard errors. Below it, combining would mostly pile up noise.
PROMISING = 1.3


@dataclass
class Archive:
    _kept: list[tuple[Capacity, Entrant]] = field(default_factory=list)

    def partner(
        self, parent: Capacity, before: dict[str, float], winner: Entrant, rivals: list[Entrant]
    ) -> Entrant | None:
        """Keep the promising entrants, and return the winner combined with the kept one that best covers its failures.

        The winner is kept too: a gain too small to prove alone may pass together with the next.
        """

        def covers(rival: Entrant) -> float:
            return sum(max(0, score - winner.scores.get(task, 1)) for task, score in rival.scores.items())

        promising = [rival for rival in rivals if _is_promising(rival, before)]
        known = [*promising, *(rival for _, rival in self._kept)]
        self._kept = [*((parent, rival) for rival in promising), *self._kept][:MOST_KEPT]
        for rival in sorted(known, key=covers, reverse=True) if winner in promising else ():
            both = carried(parent, rival.edit.capacity, winner.edit.capacity)
            if both and both.digest != winner.edit.capacity.digest:
                summary, unsealed = (
                    f"{winner.edit.summary}; {rival.edit.summary}",
                    winner.edit.unsealed or rival.edit.unsealed,
                )
                return Entrant(
                    "+".join(dict.fromkeys([winner.proposer, rival.proposer])), Edit(both, summary, unsealed)
                )
        return None

    def forget(self, digest: str) -> None:
        self._kept = [(base, rival) for base, rival in self._kept if rival.edit.capacity.digest != digest]

    def take(self, live: Capacity) -> list[Entrant]:
        """Those kept from an earlier live version, carried onto this one. Each gets one more race."""
        old = [(base, rival) for base, rival in self._kept if base.digest != live.digest]
        self._kept = [(base, rival) for base, rival in self._kept if base.digest == live.digest]
        moved = ((rival, carried(base, rival.edit.capacity, live)) for base, rival in old)
        return [
            Entrant(rival.proposer, Edit(new, rival.edit.summary, rival.edit.unsealed)) for rival, new in moved if new
        ]


def _is_promising(rival: Entrant, before: dict[str, float]) -> bool:
    leads = [score - before[task] for task, score in rival.scores.items() if task in before]
    return mean(leads) > 0 and sum(leads) ** 2 >= PROMISING**2 * sum(lead**2 for lead in leads)


def carried(base: Capacity, edited: Capacity, onto: Capacity) -> Capacity | None:
    """The edit, made to another capacity. In a text that both changed, its new lines are appended."""
    files = dict(onto.files)
    for path in {*base.files, *edited.files}:
        old, new, theirs = (capacity.files.get(path) for capacity in (base, edited, onto))
        if new in (old, theirs):
            continue
        if theirs != old:
            if new is None or theirs is None or path == DESIGN or not path.endswith((".md", ".jsonl")):
                return None
            was, now = (old or b"").splitlines(), new.splitlines()
            lines = [line for line in theirs.splitlines() if line in now or line not in was]
            new = b"\n".join([*lines, *(line for line in now if line not in was and line not in lines), b""])
        if new is None:
            del files[path]
        else:
            files[path] = new
    return Capacity(files)
