"""How well a judge's passes agree with labels."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import variance

from tec_evolve.core.metrics import Interval, JudgeFigures
from tec_evolve.stats.summary import mean, percentile

Z = 1.96
RESAMPLES = 2000


@dataclass(frozen=True)
class Ruling:
    is_good: bool
    passed: bool
    length: int


def figures_of(rulings: Sequence[Ruling]) -> JudgeFigures:
    """There must be good and bad replies among them."""
    cells = [
        sum((ruling.is_good, ruling.passed) == pair for ruling in rulings)
        for pair in ((True, True), (True, False), (False, True), (False, False))
    ]
    right_passes, false_fails, false_passes, right_fails = cells
    agreement = (right_passes + right_fails) / len(rulings)
    lean, lean_error = _lean(rulings)
    return JudgeFigures(
        labels=len(rulings),
        agreement=agreement,
        agreement_interval=wilson(agreement, len(rulings)),
        kappa=_kappa(cells),
        kappa_interval=_kappa_interval(cells),
        bad_replies=false_passes + right_fails,
        false_passes=false_passes,
        good_replies=right_passes + false_fails,
        false_fails=false_fails,
        length_lean=lean,
        length_lean_interval=Interval(low=lean - Z * lean_error, high=lean + Z * lean_error),
    )


def _kappa(cells: Sequence[float]) -> float:
    right_passes, false_fails, false_passes, right_fails = (cell / sum(cells) for cell in cells)
    good, passed = right_passes + false_fails, right_passes + false_passes
    by_chance = good * passed + (1 - good) * (1 - passed)
    return (right_passes + right_fails - by_chance) / (1 - by_chance)


def _kappa_interval(cells: list[int]) -> Interval:
    """A Bayesian bootstrap. Half a ruling is added to each cell, so that a few perfect rulings do not look certain."""
    draw = random.Random(0)
    kappas = [_kappa([draw.gammavariate(cell + 0.5, 1) for cell in cells]) for _ in range(RESAMPLES)]
    found = _kappa(cells)
    return Interval(low=min(found, percentile(kappas, 0.025)), high=max(found, percentile(kappas, 0.975)))


def wilson(share: float, size: int) -> Interval:
    """The 95% interval of a share."""
    middle = (share + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return Interval(low=max(0.0, middle - half), high=min(1.0, middle + half))


def _lean(rulings: Sequence[Ruling]) -> tuple[float, float]:
    """How much more often it passes the longer half of replies with the same label, and the standard error.

    Comparing within a label keeps a judge that merely guesses from seeming to lean where good replies are longer.
    """
    lean = squared_error = 0.0
    for label in (True, False):
        alike = [ruling for ruling in rulings if ruling.is_good == label]
        middle = percentile([ruling.length for ruling in alike], 0.5)
        long = [float(ruling.passed) for ruling in alike if ruling.length > middle]
        short = [float(ruling.passed) for ruling in alike if ruling.length <= middle]
        if long and short:
            weight = len(alike) / len(rulings)
            lean += weight * (mean(long) - mean(short))
            squared_error += weight**2 * variance([*long, *short]) * (1 / len(long) + 1 / len(short))
    return lean, math.sqrt(squared_error)
