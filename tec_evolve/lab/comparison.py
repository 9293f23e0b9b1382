"""The gate's statistics on outcomes from anywhere. Nothing here promotes anything."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record, digest
from tec_evolve.core.verdict import Gain
from tec_evolve.core.wording import listing
from tec_evolve.stats.paired import decide
from tec_evolve.stats.slices import harmed_slices
from tec_evolve.stats.summary import gain_of, mean, reliability

Scores = Mapping[str, Sequence[float]]
COLUMNS = ("system", "task", "score")
TRUTH = {"true": 1.0, "pass": 1.0, "yes": 1.0, "false": 0.0, "fail": 0.0, "no": 0.0}
PASS_SCORE = 0.8


class System(Record):
    score: float
    pass_at_k: list[float]
    pass_all_k: list[float]
    cost: float | None = None


class Comparison(Record):
    better: bool
    gain: Gain
    tasks_used: int
    alpha: float
    parent: System
    candidate: System
    slices: dict[str, float] = Field(description="The gain on each prefix of the task ids")
    regressions: list[str] = Field(description="The slices that are significantly worse")
    unpaired: int = Field(description="Tasks that only one side has")


def compare(parent: Scores, candidate: Scores, alpha: float = 0.025, *, stop_early: bool = True) -> Comparison:
    """Test whether `candidate` beats `parent`. Each maps a task's id to its scores, from 0 to 1, one per repeat.

    The tasks are read in an order that is shuffled by their ids alone. As in the gate, a candidate that can no longer
    win is not read to the end, unless `stop_early` is off.
    """
    tasks = sorted((task for task in parent if len(parent[task]) and len(candidate.get(task, ()))), key=str)
    if not tasks or not 0 < alpha < 1:
        raise BadInput("alpha must lie between 0 and 1." if tasks else "The two sides have no scored task in common.")
    for task in tasks:
        if not all(0 <= score <= 1 for score in (*parent[task], *candidate[task])):
            raise BadInput(f"A score of the task {task} is not between 0 and 1.")
    random.Random(digest(tasks)).shuffle(tasks)
    differences = [mean(candidate[task]) - mean(parent[task]) for task in tasks]
    used = decide(differences, len(tasks), alpha).used if stop_early else len(tasks)
    gain = gain_of(differences[:used], alpha, len(tasks))
    slices: dict[str, list[float]] = defaultdict(list)
    for task, difference in zip(map(str, tasks), differences, strict=True):
        if "/" in task:
            slices[task.partition("/")[0]].append(difference)
    return Comparison(
        better=gain.low > 0,
        gain=Gain(**asdict(gain)),
        tasks_used=used,
        alpha=alpha,
        parent=_system([parent[task] for task in tasks]),
        candidate=_system([candidate[task] for task in tasks]),
        slices={name: mean(values) for name, values in sorted(slices.items())},
        regressions=sorted(harmed_slices(slices)),
        unpaired=len({*parent, *candidate}) - len(tasks),
    )


def _system(scores: list[Sequence[float]]) -> System:
    return System(score=mean(map(mean, scores)), **asdict(reliability(scores, PASS_SCORE)))


def compare_file(path: Path, parent: str, candidate: str, alpha: float) -> Comparison:
    from tec_evolve.suites.reading.formats import read_rows
    from tec_evolve.suites.reading.rows import ReadOptions

    scores: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    costs: dict[str, list[float]] = defaultdict(list)
    for row in read_rows(path, ReadOptions(inputs=COLUMNS[:2], expected=COLUMNS[2])):
        cells = {name.strip().casefold(): "" if cell is None else str(cell).strip() for name, cell in row.cells.items()}
        if missing := [name for name in COLUMNS if name not in cells]:
            raise BadInput(
                f"{row} has no `{missing[0]}`.", "The columns are system, task, attempt, score and, if known, cost."
            )
        system = cells["system"].casefold()
        if cells["score"]:  # An empty score is an error, which is never a zero.
            scores[system][cells["task"]].append(_number(cells["score"], row))
        if cells.get("cost"):
            costs[system].append(_number(cells["cost"], row))
    for name in (parent, candidate):
        if name.casefold() not in scores:
            raise BadInput(f"{path} has no system {name!r}.", f"It has: {listing(scores, 10) or 'none'}.")
    result = compare(scores[parent.casefold()], scores[candidate.casefold()], alpha, stop_early=False)
    for side, name in ((result.parent, parent), (result.candidate, candidate)):
        side.cost = mean(costs[name.casefold()]) if costs[name.casefold()] else None
    return result


def _number(cell: str, where: object) -> float:
    try:
        value = TRUTH[cell.lower()] if cell.lower() in TRUTH else float(cell.strip("%$ ").replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise BadInput(f"{where}: {cell!r} is not a number.")
    return value / 100 if cell.endswith("%") else value
