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
# Of the plot's width and height: dots nearer than this share one label.
TOUCHING = 0.12, 0.04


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
        panels[-1].legend(frameon=False, loc="upper right")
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
    labels: dict[tuple[float, float], list[str]] = {}
    for x, y, arm in dots:
        near = (at for at in labels if abs(at[0] - x) < TOUCHING[0] * width and abs(at[1] - y) < TOUCHING[1] * 100)
        labels.setdefault(next(near, (x, y)), []).append(plain(arm.arm))
    for at, names in labels.items():
        panel.annotate("\n".join(names), at, xytext=(6, 4), textcoords="offset points", fontsize=8)
    panel.set(xlim=(0, width), ylim=(-3, 108), xlabel=unit, title=plain(arms[0].suite))
    panel.spines[["top", "right"]].set_visible(False)
