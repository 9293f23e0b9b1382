"""Where the marks of each plot go, as percentages of its width and height. The templates draw them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tec_evolve.core.verdict import Verdict
from tec_evolve.lab.history import Entry


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    step: float

    @classmethod
    def over(cls, values: Sequence[float], ticks: int = 4) -> "Scale":
        """From zero, or around it, with round steps."""
        low, high = min([0, *values]), max([0, *values])
        rough = (high - low or 1) / ticks
        size = 10 ** math.floor(math.log10(rough))
        step = next(size * factor for factor in (1, 2, 2.5, 5, 10) if size * factor >= rough)
        return cls(math.floor(low / step) * step, max(math.ceil(high / step - 1e-9), 1) * step, step)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    @property
    def ticks(self) -> list[float]:
        return [self.low + self.step * number for number in range(round((self.high - self.low) / self.step) + 1)]


SCORES = Scale(0, 1, 0.25)


def gain_plot(verdict: Verdict) -> Scale | None:
    gain = verdict.gain
    return Scale.over([-0.05, 0.05, gain.low, gain.high], ticks=5) if gain else None


def ablation_plot(verdict: Verdict) -> tuple[Scale, dict[str, Any]] | None:
    effects: Any = verdict.checks["ablation"].figures.get("effects")
    return (Scale.over([0.05, *(effect["gain"] for effect in effects.values())]), effects) if effects else None


def cost_plot(verdict: Verdict) -> tuple[Scale, str, list[tuple[str, float, float]]] | None:
    """The unit, and each version's label, cost per task and score."""
    usage: Any = verdict.checks["tradeoff"].figures
    scores: Any = verdict.checks["heldout"].figures
    arms = {"parent": verdict.parent, "candidate": verdict.version}
    if not all(arm in scores and usage.get(arm, {}).get("tokens") for arm in arms):
        return None
    unit = "cost" if all(usage[arm]["cost"] and usage[arm]["cost"]["mean"] for arm in arms) else "tokens"
    dots = [
        (label, usage[arm][unit]["mean"] * (1000 if unit == "cost" else 1), scores[arm]) for arm, label in arms.items()
    ]
    return (
        Scale.over([1.15 * cost for _, cost, _ in dots]),
        "dollars per 1,000 tasks" if unit == "cost" else "tokens per task",
        dots,
    )


def score_plot(entries: Sequence[Entry]) -> list[tuple[float, float, Entry]]:
    """Oldest first. A version that was never gated takes the score that it had as a parent."""
    as_parent = {entry.parent: entry.parent_score for entry in entries if entry.parent_score is not None}
    scored = [
        (at, as_parent.get(entry.version) if entry.score is None else entry.score, entry)
        for at, entry in enumerate(reversed(entries))
    ]
    return [
        (round(100 * (at + 0.5) / len(entries), 2), score, entry) for at, score, entry in scored if score is not None
    ]
