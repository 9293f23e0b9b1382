"""A simulation: how often the gate's test, and three simpler rules, pass changes with a known true gain.

python benchmarks/calibration.py [RUNS]
"""

import math
import random
import sys
from collections.abc import Callable
from statistics import fmean

from scipy.stats import binom

from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.paired import decide
from tec_evolve.stats.summary import gain_of

FIRST = alpha_of_try(1)
Draw = Callable[[random.Random], float]


def binary(gain: float) -> Draw:
    """The two versions disagree on a quarter of the tasks."""
    return lambda draw: 0.0 if (at := draw.random()) >= 0.25 else 1.0 if at < (0.25 + gain) / 2 else -1.0


def graded(draw: random.Random) -> float:
    return draw.betavariate(4, 2) - draw.betavariate(4, 2)


def skewed(draw: random.Random) -> float:
    return -0.98 if draw.random() < 0.02 else 0.02


def correlated(draw: random.Random) -> float:
    """Five repeats. Each version has its own chance on each task, mostly near 0 or 1."""
    chances = draw.betavariate(0.3, 0.3), draw.betavariate(0.3, 0.3)
    ours, theirs = (fmean(draw.random() < chance for _ in range(5)) for chance in chances)
    return ours - theirs


def higher_mean(values: list[float]) -> bool:
    return sum(values) > 1e-9


def one_standard_error(values: list[float]) -> bool:
    middle = fmean(values)
    return middle > math.sqrt(sum((value - middle) ** 2 for value in values) / (len(values) - 1) / len(values))


def sign_test(values: list[float]) -> bool:
    won, lost = sum(value > 0 for value in values), sum(value < 0 for value in values)
    return bool(binom.sf(won - 1, won + lost, 0.5) <= 0.05)


RULES = (higher_mean, one_standard_error, sign_test)
NO_GAIN: dict[str, Draw] = {"binary": binary(0), "graded": graded, "skewed": skewed, "correlated": correlated}


def false_passes(draw: random.Random, runs: int) -> None:
    print("No true gain: the share passed on one try / on any of twenty")
    print(f"{'scores':11}{'tasks':>6}{'higher mean':>16}{'over 1 s.e.':>16}{'sign test':>16}{'tec':>16}")
    for name, difference in NO_GAIN.items():
        for tasks in (30, 100, 300, 1000):
            series = runs // 10
            passed = []
            for _ in range(series):
                tries = [[difference(draw) for _ in range(tasks)] for _ in range(20)]
                simple = [[rule(values) for values in tries] for rule in RULES]
                first = [decide(values, tasks, FIRST).won for values in tries]
                later = any(decide(values, tasks, alpha_of_try(number)).won for number, values in enumerate(tries, 1))
                passed.append([*((fmean(one), any(one)) for one in simple), (fmean(first), later)])
            cells = (
                f"{fmean(one for one, _ in column):.1%} / {fmean(some for _, some in column):.1%}"
                for column in zip(*passed, strict=True)
            )
            print(f"{name:11}{tasks:6}" + "".join(f"{cell:>16}" for cell in cells), flush=True)


def power(draw: random.Random, runs: int) -> None:
    print("\n300 tasks, 25% disagreement, first try")
    for gain in (-0.1, 0, 0.05, 0.1, 0.2):
        difference = binary(gain)
        decisions = [decide((difference(draw) for _ in range(300)), 300, FIRST) for _ in range(3 * runs)]
        passed, used = fmean(one.won for one in decisions), fmean(one.used for one in decisions) / 300
        print(f"true gain {100 * gain:+3.0f}: passes {passed:6.1%}, using {used:4.0%} of the tasks", flush=True)


def coverage(draw: random.Random, runs: int) -> None:
    print("\nIntervals, after stopping as the gate does: each bound may miss 2.5%")
    cases = [(name, difference, 0.0) for name, difference in NO_GAIN.items()]
    cases += [(f"binary {100 * gain:+.0f}", binary(gain), gain) for gain in (-0.2, -0.1, -0.02, 0.1)]
    for name, difference, truth in cases:
        gains = []
        for _ in range(runs // 2):
            values = [difference(draw) for _ in range(100)]
            gains.append(gain_of(values[: decide(values, 100, FIRST).used], FIRST, 100))
        above, below = fmean(gain.low > truth for gain in gains), fmean(gain.high < truth for gain in gains)
        print(f"{name:11} lies above the truth {above:5.1%}, below it {below:5.1%}", flush=True)


if __name__ == "__main__":
    for experiment in (power, coverage, false_passes):
        experiment(random.Random(0), int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
