"""The unit in which two versions' costs can be compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tec_evolve.core.verdict import Sample, TaskRef
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT, Scoreboard


@dataclass(frozen=True)
class Unit:
    name: str
    of: Callable[[Sample], float]


def cost_unit(board: Scoreboard, tasks: Sequence[TaskRef]) -> Unit:
    """Money where it is known. Tokens of two free models are not alike, so there it is time."""
    ours, theirs = board.all_of(CANDIDATE, tasks), board.all_of(PARENT, tasks)
    priced = all(sample.spend.cost is not None for sample in (*ours, *theirs))
    if priced and any(sample.spend.cost for sample in theirs):
        return Unit("money", lambda sample: sample.spend.cost or 0)
    if priced and not board.case.same_model:
        return Unit("time", lambda sample: sample.spend.seconds)
    return Unit("tokens", lambda sample: sample.spend.tokens)
