"""Where the marks of each plot go, as percentages of its width and height. The templates draw them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tec_evolve.core.figures import Effect, EffectLabel
from tec_evolve.core.verdict import Verdict
from tec_evolve.lab.history.timeline import LivePeriod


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
EFFECT_TONES = {EffectLabel.CARRIES: "pass", EffectLabel.HARMFUL: "fail"}


def gain_plot(verdict: Verdict) -> Scale | None:
    gain = verdict.gain
    return Scale.over([-0.05, 0.05, gain.low, gain.high], ticks=5) if gain else None


def ablation_plot(verdict: Verdict) -> tuple[Scale, dict[str, Effect]] | None:
    effects = verdict.ablation.effects
    if not effects:
        return None
    gains = [effect.gain for effect in effects.values()]
    return Scale.over([0.05, *gains]), effects


def cost_plot(verdict: Verdict) -> tuple[Scale, str, list[tuple[str, float, float]]] | None:
    """The unit, and each version's label, cost per task and score."""
    scores, old, new = verdict.heldout, verdict.tradeoff.parent, verdict.tradeoff.candidate
    if scores.parent is None or scores.candidate is None or not old or not new or not old.tokens or not new.tokens:
        return None
    unit, old_cost, new_cost = "tokens per task", old.tokens.mean, new.tokens.mean
    if old.cost and old.cost.mean and new.cost and new.cost.mean:
        unit, old_cost, new_cost = "dollars per 1,000 tasks", 1000 * old.cost.mean, 1000 * new.cost.mean
    dots = [(verdict.parent, old_cost, scores.parent), (verdict.version, new_cost, scores.candidate)]
    return Scale.over([1.15 * old_cost, 1.15 * new_cost]), unit, dots


def score_plot(trail: Sequence[LivePeriod], scores: Mapping[str, float]) -> list[tuple[float, float, str]]:
    """Each live period's position, score and version."""
    dots = []
    for position, period in enumerate(trail):
        if period.version in scores:
            dots.append((round(100 * (position + 0.5) / len(trail), 2), scores[period.version], period.version))
    return dots
