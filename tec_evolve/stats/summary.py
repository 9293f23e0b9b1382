"""Descriptions of scores: means with intervals, percentiles, pass@k and pass^k."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from tec_evolve.stats.betting import lower_bound, upper_bound


@dataclass(frozen=True)
class Gain:
    mean: float
    low: float
    high: float


def gain_of(differences: Sequence[float], alpha: float, horizon: int | None = None, null: float = 0.0) -> Gain:
    """The differences must be in random order. Each bound is wrong with a chance of at most `alpha`."""
    horizon, middle = horizon or len(differences), mean(differences)
    low, high = lower_bound(differences, horizon, alpha, null), upper_bound(differences, horizon, alpha)
    # A bet keeps its luckiest moment, so a bound can hug the mean or cross it. Widening one is always safe.
    error = math.sqrt(mean((difference - middle) ** 2 for difference in differences) / max(1, len(differences)))
    return Gain(middle, min(low, middle), min(1.0, max(high, middle + NormalDist().inv_cdf(1 - alpha) * error)))


def grouped_differences(
    ours: Mapping[str, float], theirs: Mapping[str, float], groups: Mapping[str, str]
) -> list[float]:
    """One difference per group of tasks, from the tasks that both sides have a score for."""
    members: dict[str, list[float]] = {}
    for task in ours:
        if task in theirs:
            members.setdefault(groups[task], []).append(ours[task] - theirs[task])
    return list(map(mean, members.values()))


def mean(values: Iterable[float]) -> float:
    return fmean(list(values) or [0.0])


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[max(0, math.ceil(share * len(values)) - 1)] if values else 0.0


@dataclass(frozen=True)
class Reliability:
    """Entry k - 1 is the chance that any of k attempts passes (pass@k), or that all of them do (pass^k)."""

    pass_at_k: list[float]
    pass_all_k: list[float]


def reliability(attempts: Iterable[Sequence[float]], pass_score: float) -> Reliability:
    counts = [(len(scores), sum(score >= pass_score for score in scores)) for scores in attempts if scores]
    sizes = range(1, min((tried for tried, _ in counts), default=0) + 1)
    return Reliability(
        [mean(1 - math.comb(tried - passed, k) / math.comb(tried, k) for tried, passed in counts) for k in sizes],
        [mean(math.comb(passed, k) / math.comb(tried, k) for tried, passed in counts) for k in sizes],
    )
