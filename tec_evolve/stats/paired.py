"""The gate's decision on a stream of paired differences."""

from collections.abc import Iterable
from dataclasses import dataclass

from tec_evolve.stats.betting import Bet


@dataclass(frozen=True)
class Decision:
    won: bool
    used: int


def decide(
    differences: Iterable[float], horizon: int, alpha: float, null: float = 0.0, finish: bool = True
) -> Decision:
    """Losers stop early. Winners `finish` the horizon, which gives a tight interval and every regression."""
    bet, used = Bet(horizon, alpha, null), 0
    for difference in differences:
        bet.observe(difference)
        used += 1
        if bet.hopeless or (bet.won and not finish):
            break
    return Decision(bet.won, used)
