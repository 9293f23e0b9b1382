"""From a scoreboard to checks 4, 5 and 7, and what of them a verdict may show."""

from typing import Any

from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Check, Gain
from tec_evolve.gate import ablation, heldout, tradeoff
from tec_evolve.gate.scoreboard import Scoreboard

MEASURED = {"heldout": heldout.check, "tradeoff": tradeoff.check, "ablation": ablation.check}


def judge(board: Scoreboard) -> dict[str, Check]:
    checks = {}
    for name, check in MEASURED.items():
        checks[name] = check(board)
        if checks[name].status != "pass":
            return {name: _totals_only(check) for name, check in checks.items()}
    return checks


def gain_in(checks: dict[str, Check]) -> Gain | None:
    stated = checks["heldout"].figures.get("gain") if "heldout" in checks else None
    return Gain.model_validate(stated) if stated else None


def _totals_only(check: Check) -> Check:
    """Whoever sees where a failed candidate did well can fit the next one to the held-out tasks."""
    figures: dict[str, Any] = {
        name: value for name, value in check.figures.items() if name not in ("slices", "effects")
    }
    if "worse" in figures:
        figures["worse"] = [row for row in figures["worse"] if row["split"] in OPEN_SPLITS]
    return check.but(figures=figures)
