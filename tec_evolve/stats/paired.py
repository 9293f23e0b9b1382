"""The gate's decision on a stream of paired differences."""

from collections.abc import Iterable
from dataclasses import dataclass

from tec_evolve.stats.betting import SHORT_HORIZONS, Bet

# A loser that trails by this much is a few tasks away from a plain "fail", which tells more than "inconclusive".
CLEARLY_BEHIND = 0.2


@dataclass(frozen=True)
class Decision:
    won: bool
    used: int


def decide(
    differences: Iterable[float], horizon: int, alpha: float, null: float = 0.0, finish: bool = True
) -> Decision:
    """Losers stop early. Winners `finish` the horizon, which gives a tight interval and every regression."""
    bet, used, lead = Bet(horizon, alpha, null), 0, 0.0
    loss = Bet(min(horizon, SHORT_HORIZONS[-1]), alpha / 2 / len(SHORT_HORIZONS), -null)
    for difference in differences:
        bet.observe(difference)
        loss.observe(-difference)
        used, lead = used + 1, lead + difference - null
        nearly_failed = lead <= -CLEARLY_BEHIND * used and not loss.won and used < loss.horizon
        if (bet.hopeless and not nearly_failed) or (bet.won and not finish):
            break
    # A lucky start that the later tasks wiped out is no win. Withholding one cannot break the promise.
    return Decision(bet.won and lead > 0, used)
