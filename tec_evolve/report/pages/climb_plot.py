"""A search's score against its spend. Places are percentages of the plot's width and height."""

import math
from dataclasses import dataclass

from tec_evolve.core.attempt import Spend
from tec_evolve.core.provenance import OpenScore
from tec_evolve.lab.history.search_tree import SearchTree
from tec_evolve.report.pages.plots import Scale
from tec_evolve.stats.agreement import wilson

# A dot that is nearer than this to the next would cover it. The line still goes through it.
DOTS_APART = 3
LETTER_WIDTH = 4  # On a phone.
FEW_DOTS = 20


@dataclass
class ScoreDot:
    label: str
    score: OpenScore
    spend: Spend
    x: float
    y: float
    top: float
    bottom: float
    is_labelled: bool = False


@dataclass
class ClimbPlot:
    unit: str
    spends: Scale
    scores: Scale
    line: str
    """The corners of the best so far, as SVG's `points`."""
    dots: list[ScoreDot]


def climb_plot(tree: SearchTree) -> ClimbPlot | None:
    """Of its main line. None until something is measured."""
    scores, total = tree.scores, tree.spend
    measured = []
    for node in tree.end.line:
        if node.version.digest in scores:
            spend = node.provenance.spend if node.follows else Spend()
            measured.append((node.version.label, scores[node.version.digest], total if node.is_candidate else spend))
    if not measured:
        return None

    def amount(spend: Spend) -> float:
        return spend.known_cost if total.cost else spend.calls

    intervals = [wilson(score.score, score.tasks) for _, score, _ in measured]
    x_scale = Scale.over([amount(total)])
    y_scale = _score_scale(min(one.low for one in intervals), max(one.high for one in intervals))
    dots = []
    for (label, score, spend), interval in zip(measured, intervals, strict=True):
        y, top, bottom = (round(100 - y_scale.at(value), 2) for value in (score.score, interval.high, interval.low))
        dots.append(ScoreDot(label, score, spend, x_scale.at(amount(spend)), y, top, bottom))
    line = _stairs(dots, until=x_scale.at(amount(total)))
    return ClimbPlot("dollars" if total.cost else "model calls", x_scale, y_scale, line, _spaced(dots))


def _score_scale(low: float, high: float) -> Scale:
    step = 0.25 if high - low > 0.5 else 0.1
    return Scale(math.floor(low / step) * step, min(1, math.ceil(high / step) * step), step)


def _stairs(dots: list[ScoreDot], until: float) -> str:
    ends = [*(dot.x for dot in dots[1:]), until]
    return " ".join(f"{dot.x},{dot.y} {end},{dot.y}" for dot, end in zip(dots, ends, strict=True))


def _spaced(dots: list[ScoreDot]) -> list[ScoreDot]:
    """From the last, which matters most. The first is always shown, and so are all of a few."""
    shown: list[ScoreDot] = []
    labelled_at = math.inf
    for dot in reversed(dots):
        if len(dots) <= FEW_DOTS or dot is dots[0] or not shown or shown[-1].x - dot.x >= DOTS_APART:
            shown.append(dot)
            if labelled_at - dot.x >= LETTER_WIDTH * len(dot.label):
                dot.is_labelled, labelled_at = True, dot.x
    return shown[::-1]
