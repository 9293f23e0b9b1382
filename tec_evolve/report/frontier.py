"""Draw cost against quality, with the frontier marked."""

from io import BytesIO
from pathlib import Path
from typing import Any

from tec_evolve.core.errors import BadInput
from tec_evolve.experiments.results import ArmResult, Experiment
from tec_evolve.host.files import write_file
from tec_evolve.report.screen import plain

FORMATS = (".svg", ".png", ".pdf")
ON, OFF = "#1a6fb5", "#8a8f98"
# A label's letter, as a share of the plot's width, and its line, in points of score.
LETTER, LINE = 0.017, 5


def require_drawable(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise BadInput(f"A plot cannot be written as {path.name}.", f"End its name in {', '.join(FORMATS)}.")


def draw(experiment: Experiment, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    suites = list(dict.fromkeys(arm.suite for arm in experiment.arms))
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "tec", "font.size": 9}):
        figure, drawn = Figure((2 + 3.6 * len(suites), 3.8), dpi=150, layout="constrained"), BytesIO()
        panels = figure.subplots(1, len(suites), sharey=True, squeeze=False)[0]
        for panel, suite in zip(panels, suites, strict=True):
            _panel(panel, experiment, [arm for arm in experiment.arms if arm.suite == suite])
        panels[0].set_ylabel("score, %")
        figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside upper right")
        figure.suptitle(plain(experiment.plan))
        kind = path.suffix[1:].lower()
        figure.savefig(drawn, format=kind, metadata={"Date": None, "Creator": None} if kind == "svg" else None)
    write_file(path, drawn.getvalue())


def _panel(panel: Any, experiment: Experiment, arms: list[ArmResult]) -> None:
    scale, unit = (1000, "dollars per 1,000 tasks") if experiment.is_priced else (1, "tokens per task")
    dots = sorted(((scale * experiment.cost_of(arm), 100 * arm.score, arm) for arm in arms), key=lambda dot: dot[:2])
    frontier, width = [(x, y) for x, y, arm in dots if arm.on_frontier], 1.35 * dots[-1][0] or 1
    panel.scatter([x for x, _, _ in dots], [y for _, y, _ in dots], facecolors="none", edgecolors=OFF)
    panel.step(*zip(*frontier, strict=True), where="post", color=ON, marker="o", label="frontier")
    _label(panel, [(x, y, plain(arm.arm)) for x, y, arm in dots], LETTER * width)
    panel.set(xlim=(0, width), ylim=(-3, 108), xlabel=unit, title=plain(arms[0].suite))
    panel.spines[["top", "right"]].set_visible(False)


def _label(panel: Any, dots: list[tuple[float, float, str]], letter: float) -> None:
    """From right to left, each name takes the nearest free line. One that had to move is tied to its dot."""
    taken: list[tuple[float, float]] = []
    for x, y, name in reversed(dots):
        start, usual = x + letter, y + LINE / 2
        in_the_way = [height for left, height in taken if left < start + letter * len(name)]
        lines = (usual + LINE * step for step in sorted(range(20, -21, -1), key=abs))
        free = (line for line in lines if 0 <= line <= 105 and all(abs(line - one) > LINE - 0.1 for one in in_the_way))
        taken.append((start, height := next(free, usual)))
        tie = {"arrowstyle": "-", "color": OFF, "linewidth": 0.5, "relpos": (0, 0.5), "shrinkA": 0, "shrinkB": 3}
        panel.annotate(name, (x, y), (start, height), fontsize=8, arrowprops=None if height == usual else tie)
