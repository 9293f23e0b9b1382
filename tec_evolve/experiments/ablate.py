"""What each part of a version contributes. Pruning is selection, so this reads select and never heldout."""

from fnmatch import fnmatch
from functools import partial
from typing import Literal

from pydantic import Field

from tec_evolve.core.attempt import Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import FORMAT, Record
from tec_evolve.core.verdict import Gain, PartEffect
from tec_evolve.core.wording import listing
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject, paired_gain, task_scores
from tec_evolve.experiments.parts import Part, each_way_without, parts_of, without
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import Suite, sample

Mode = Literal["leave-one-out", "add-one-in"]


class AblationPlan(Record):
    format: int = FORMAT
    description: str = ""
    parts: list[str] = Field(default=["*"], description="Patterns of components, such as prompt or skill:*")
    modes: list[Mode] = Field(default=["leave-one-out", "add-one-in"], min_length=1)
    tasks: int = Field(100, ge=1, description="The most select tasks")
    repeats: int = Field(1, ge=1, le=50)


class Ablation(Record):
    capacity: str
    version: str
    tasks: int
    score: float
    parts: list[PartEffect]
    spend: Spend


def ablate(runner: Runner, subject: Subject, suite: Suite, plan: AblationPlan) -> Ablation:
    whole, tasks = subject.capacity, sample(suite.split("select"), plan.tasks)
    everything = parts_of(whole)
    parts = [part for part in everything if any(fnmatch(part.component, pattern) for pattern in plan.parts)]
    if not tasks:
        raise BadInput(
            f"{suite.name} has no select tasks.", f"Add some with `tec suite add {suite.name} FILE --split select`."
        )
    if not parts:
        known = listing(dict.fromkeys(part.component for part in everything), 10) or "none"
        raise BadInput(
            f"No part of {subject.name}@{subject.label} matches {listing(plan.parts)}.", f"Its parts: {known}."
        )
    measured: dict[str, dict[str, float]] = {}

    def scores(capacity: Capacity, title: str) -> dict[str, float]:
        if capacity.digest not in measured:
            measured[capacity.digest] = task_scores(runner, title, capacity, suite, tasks, plan.repeats)
        return measured[capacity.digest]

    gain = partial(paired_gain, tasks=tasks)

    def effect(part: Part) -> PartEffect:
        left_out = added = None
        if "leave-one-out" in plan.modes or part.step:
            # A step is credited only with what no way of doing without it achieves.
            ways = [scores(way, f"Without {part.name}") for way in each_way_without(whole, part)]
            left_out = gain(full, max(ways, key=lambda way: mean(way.values())))
        if "add-one-in" in plan.modes and not part.step:
            # Steps stay: one alone, such as a vote, means nothing.
            others = [other for other in parts if not other.step]
            alone = without(whole, [other for other in others if other != part])
            added = gain(scores(alone, f"Only {part.name}"), scores(without(whole, others), "With no part"))
        label = _label(left_out, added) or ("carries nothing measurable" if part.step else "no measurable effect")
        return PartEffect(name=part.name, text=part.text, left_out=left_out, added_alone=added, label=label)

    full = scores(whole, f"Running {subject.label} on select")
    effects = [effect(part) for part in parts]
    spend = runner.gateway.meter.spent
    return Ablation(
        capacity=subject.name,
        version=subject.label,
        tasks=len(tasks),
        score=mean(full.values()),
        parts=effects,
        spend=spend,
    )


def _label(left_out: Gain | None, added: Gain | None) -> str:
    if left_out and left_out.low > 0:
        return "carries weight"
    if (main := left_out or added) and main.high < 0:
        return "harmful"
    if added and added.low > 0:
        return "helps alone; another part stands in for it" if left_out else "helps alone"
    return ""
