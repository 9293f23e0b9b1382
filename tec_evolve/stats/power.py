"""What a suite of a given size can show. Forecasts only: no verdict rests on them."""

import math
from itertools import repeat
from statistics import NormalDist

from tec_evolve.stats.betting import MAX_BET, wins

# Two versions of an agent typically disagree on about a quarter of the tasks.
TYPICAL_SQUARE = 0.25
# What the betting test gives up against a z-test, in standard errors; fitted to simulations of it.
HANDICAP = 0.2
POWER = 0.8


def can_win(tasks: int, alpha: float, null: float = 0.0) -> bool:
    """Whether the best result there is would pass."""
    return wins(repeat(1.0, tasks), tasks, alpha, null)


def detectable_gain(tasks: int, alpha: float) -> float | None:
    """The smallest gain that passes four times in five. None when no result could pass."""
    if not can_win(tasks, alpha):
        return None
    errors = _standard_errors(alpha)
    # A gain above the typical disagreement is itself the disagreement.
    return min(1.0, max(errors * math.sqrt(TYPICAL_SQUARE / tasks), errors**2 / tasks))


def tasks_needed(distance: float, mean_square: float, alpha: float) -> int:
    """How many tasks tell a mean from a value `distance` away, four times in five."""
    by_spread = _standard_errors(alpha) ** 2 * mean_square / distance**2
    by_largest_bet = math.log(1 / alpha) / math.log1p(MAX_BET * distance)
    return math.ceil(max(by_spread, by_largest_bet))


def _standard_errors(alpha: float) -> float:
    return NormalDist().inv_cdf(1 - alpha) + HANDICAP + NormalDist().inv_cdf(POWER)
