"""Remove the parts that ablation on select shows to be dead weight. It is meant for the goal `cheaper`."""

from collections.abc import Iterator

from tec_evolve.core.capacity import PLACEHOLDER
from tec_evolve.core.wording import count, listing
from tec_evolve.evolve.brief import Brief, Edit, NoEdit
from tec_evolve.experiments.parts import Part, parts_of, without

MOST_TRIED = 12


def propose(brief: Brief) -> Iterator[Edit]:
    """Largest first, and each on top of the last, so that of two parts that stand in for each other one stays."""
    whole, dead = brief.capacity, list[Part]()
    removable = [part for part in parts_of(whole) if not PLACEHOLDER.search(part.text)]
    score = brief.select_score(whole)
    for part in sorted(removable, key=lambda part: without(whole, [part]).size)[:MOST_TRIED]:
        if brief.select_score(without(whole, [*dead, part])) >= score:
            dead.append(part)
    if not dead:
        raise NoEdit("every part that was tried carries weight")
    yield Edit(without(whole, dead), f"remove {count(len(dead), 'part')}: {listing((part.name for part in dead), 3)}")
