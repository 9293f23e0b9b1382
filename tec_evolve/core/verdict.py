"""What the gate plans, measures and decides."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field, JsonValue

from tec_evolve.core.attempt import Spend
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Policy
from tec_evolve.core.task import Split

Goal = Literal["better", "cheaper", "required"]
Outcome = Literal["pass", "fail", "inconclusive", "error"]
Status = Literal["pass", "fail", "inconclusive", "error", "skipped"]

GOALS: tuple[Goal, ...] = get_args(Goal)
CHECKS = ("change", "evidence", "uptake", "heldout", "tradeoff", "rollback", "ablation")
CLAIMS: dict[Goal, str] = {
    "better": "proved better",
    "cheaper": "cheaper, no worse",
    "required": "required, no gain claimed",
}
# Raise it when a change to checks 4, 5 or 7 could alter a verdict, and keep the old rules for `verify`.
RULES = 1


class Check(Record):
    status: Status
    summary: str
    notes: list[str] = Field(default_factory=list)
    figures: dict[str, JsonValue] = Field(default_factory=dict)


class Gain(Record):
    mean: float
    low: float
    high: float


class PartEffect(Record):
    """What one part of a version contributes on select."""

    name: str
    text: str
    left_out: Gain | None = Field(None, description="The whole version over the version without this part")
    added_alone: Gain | None = Field(None, description="This part alone over none of the parts")
    label: str


class TaskRef(Record):
    """A task as the ledger knows it: hashes and labels, no text."""

    suite: str
    id: str
    key: str = Field(description="A hash of the normalised input: it outlives renaming and relabelling")
    group: str
    split: Split
    tags: list[str] = Field(default_factory=list)
    must_pass: bool = False
    asked: str = Field("", description="In a try: a hash of all that shapes both versions' attempts at it")

    @property
    def slot(self) -> str:
        return f"{self.suite}/{self.id}"


class Binding(Record):
    """The digests that a verdict is true of."""

    candidate: str
    parent: str
    suites: dict[str, str]
    policy: str
    code: str = Field("", description="Outside agents' and verifiers' code")


class Plan(Record):
    """A try, as written to the ledger before its first held-out call."""

    number: int
    alpha: float
    goal: Goal
    target: str | None = None
    repeats: int
    bound: Binding
    suite: str
    basis: str = Field(description="The suite's digest before any amendments")
    journal: str
    draw: str = Field(description="Keeps this try's attempts apart from all others in the journal")
    tasks: list[TaskRef]
    rest: list[TaskRef] = Field(default_factory=list, description="Outside the target tag; tested for harm")


class Sample(Record):
    """One attempt, as a verdict stores it. No score means an error."""

    score: float | None
    spend: Spend = Field(default_factory=Spend)
    votable: bool = False


# Arm, then task slot, then repeat.
Samples = dict[str, dict[str, list[Sample | None]]]


class Case(Record):
    """With the samples, all that checks 4, 5 and 7 read. So a verdict can be recomputed from the ledger alone."""

    plan: Plan
    guarded: list[TaskRef] = Field(default_factory=list, description="Further tasks that are checked for regressions")
    components: list[str]
    claim: list[str] = Field(default_factory=list)
    anchor: str | None = Field(None, description="For `cheaper`: the version that the margin is measured from")
    old_arms: list[str] = Field(default_factory=list, description="Arms that cannot run; stored scores stand in")
    same_model: bool = True
    produced: Spend = Field(default_factory=Spend)


class Verdict(Record):
    rules: int = RULES
    capacity: str
    version: str
    parent: str
    goal: Goal
    verdict: Outcome
    checks: dict[str, Check]
    gain: Gain | None = None
    try_number: int | None = None
    alpha: float | None = None
    wear: float | None = Field(None, description="How many tries have drawn each of its held-out tasks, on average")
    replayed: bool = False
    flags: list[str] = Field(default_factory=list)
    bound: Binding
    policy: Policy
    models: dict[str, list[str]] = Field(default_factory=dict, description="Who answered under each model name")
    retired_models: list[str] = Field(default_factory=list)
    spend: Spend = Field(default_factory=Spend, description="What was paid to reach this verdict")


def all_pass(checks: dict[str, Check]) -> bool:
    """Of the checks made so far."""
    return all(check.status == "pass" for check in checks.values())


def outcome_of(checks: Iterable[Check]) -> Outcome:
    statuses = [check.status for check in checks]
    if statuses == ["pass"] * len(CHECKS):
        return "pass"
    return "fail" if "fail" in statuses else "error" if "error" in statuses else "inconclusive"
