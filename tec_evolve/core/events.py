"""The ledger's events. Each says who, when and why, and carries its evidence."""

import hashlib
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from tec_evolve.core.errors import BadInput
from tec_evolve.core.metrics import JudgeFigures
from tec_evolve.core.provenance import Flip, Provenance
from tec_evolve.core.record import LEDGER_FORMAT, Record
from tec_evolve.core.task import Split
from tec_evolve.core.verdict import AttemptsByArm, PartEffect, TryPlan, TrySetup, Verdict

Settled = Literal["better", "worse"]
SMALLEST_SHARE, LARGEST_SHARE = 0.01, 0.99
CONFIRMED = "confirmed on live traffic"
UNCONFIRMED = "not confirmed, as its share changed"
UnitScore = Annotated[float, Field(ge=0, le=1)]


class Rollout(Record):
    version: str = Field(description="The commit id. It also salts the hash that picks its users")
    shares: list[float] = Field(description="Each that it has had. The last is in force")
    number: int = Field(description="As earlier releases counted it. See `rollout_number`")

    @property
    def share(self) -> float:
        return self.shares[-1]


def position_of(unit: object, salt: str) -> float:
    """From 0 up to 1. A unit under the share gets the new version. Exports document this, so it never changes."""
    if isinstance(unit, float) and unit.is_integer():
        unit = int(unit)
    try:
        return int(hashlib.sha256(f"{salt}:{unit}".encode()).hexdigest()[:8], 16) / 2**32
    except UnicodeEncodeError:
        raise BadInput(f"The unit {unit!a} is not valid text.") from None


class SharePeriod(Record):
    """The time from the approval of a share to that of the next."""

    since: datetime
    share: float = Field(ge=SMALLEST_SHARE, le=LARGEST_SHARE)


class PeriodOutcomes(SharePeriod):
    """The units that first appeared in a period. Each goes by its mark, a salted hash, so that none counts twice."""

    candidate: dict[str, UnitScore] = Field(default_factory=dict)
    parent: dict[str, UnitScore] = Field(default_factory=dict)
    left_out: list[str] = Field(default_factory=list, description="Those that got the wrong version")

    @property
    def marks(self) -> set[str]:
        return {*self.candidate, *self.parent, *self.left_out}


class Stamp(Record):
    """The registry fills in `number` and `by` when it records the event."""

    format: int = LEDGER_FORMAT
    number: int = 0
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    by: str = ""
    reason: str = ""
    merged: bool = Field(False, description="Made apart from the events before it, and joined to them by a pull")
    offline: bool = Field(False, description="Made with --offline, so without counting the tries on the lab's remote")


class LabCreated(Stamp):
    kind: Literal["lab created"] = "lab created"
    lab: str


class Merged(Stamp):
    kind: Literal["merged"] = "merged"


class SuiteChanged(Stamp):
    kind: Literal["suite changed"] = "suite changed"
    suite: str
    action: Literal["add", "regroup", "reveal", "amend", "drop", "remove"]
    digest: str
    placed: dict[str, Split | None] = Field(default_factory=dict, description="By task id; None for a dropped task")
    exposed: list[str] = Field(default_factory=list, description="Keys of inputs that may never be sealed again")
    amended: list[str] = Field(default_factory=list)


class TaskNoted(Stamp):
    """A reviewer's note on an open task. It leaves the suite's seal as it is."""

    kind: Literal["task noted"] = "task noted"
    suite: str
    task: str
    key: str = Field(description="Of the task's input, which may never be sealed again")
    text: str


class NoteWithdrawn(Stamp):
    kind: Literal["note withdrawn"] = "note withdrawn"
    suite: str
    note: str = Field(description="Its id, which a pull does not change")


class SuitesAttached(Stamp):
    kind: Literal["suites attached"] = "suites attached"
    capacity: str
    suites: list[str]
    input_name: str | None = Field(None, description="With its first suite: what the tasks call their main input")


class JudgeChecked(Stamp):
    kind: Literal["judge checked"] = "judge checked"
    suite: str
    id: str = Field(pattern="^[0-9a-f]{64}$", description="A hash of the judge's model, prompt and rubric")
    models: dict[str, list[str]] = Field(description="Who answered under its name")
    figures: JudgeFigures
    replies: list[str] = Field(default_factory=list, description="A hash of each labelled reply with its input")


class ModelChanged(Stamp):
    kind: Literal["model changed"] = "model changed"
    model: str
    answered_by: list[str] = Field(description="Empty when the provider has retired the model")


class VersionEvent(Stamp):
    capacity: str
    version: str = Field(description="The commit id")


class Baseline(VersionEvent):
    kind: Literal["baseline"] = "baseline"
    digest: str
    suites: list[str]
    input_name: str = "input"
    provenance: Provenance
    copied: dict[str, str] = Field(
        default_factory=dict, description="By its path from the lab, where each file or folder went in the capacity"
    )
    replaces: str | None = Field(None, description="An earlier baseline, which nothing had succeeded")
    code: dict[str, str] | None = Field(None, description="The hashes of an external agent's untracked files")


class Proposed(VersionEvent):
    kind: Literal["proposed"] = "proposed"
    digest: str
    parent: str
    provenance: Provenance


class TryBegun(VersionEvent):
    kind: Literal["try begun"] = "try begun"
    plan: TryPlan


class Gated(VersionEvent):
    kind: Literal["gated"] = "gated"
    verdict: Verdict
    case: TrySetup | None = None
    samples: AttemptsByArm = Field(default_factory=dict)
    flips: list[Flip] = Field(default_factory=list)


class Ablated(VersionEvent):
    kind: Literal["ablated"] = "ablated"
    parts: list[PartEffect]
    suite: str = Field("", description="Earlier releases did not record this, `seal` and `tasks`")
    seal: str = ""
    tasks: int = 0


class Approved(VersionEvent):
    kind: Literal["approved"] = "approved"
    policy: str = Field(description="The digest of the policy in force")
    by_policy: bool = False
    share: float | None = Field(None, ge=SMALLEST_SHARE, le=LARGEST_SHARE, description="Of the users, in a rollout")
    code: dict[str, str] | None = None


class CodeAccepted(VersionEvent):
    """An external agent's untracked code was edited while this version was live."""

    kind: Literal["code accepted"] = "code accepted"
    code: dict[str, str] | None


class OutcomesEvent(VersionEvent):
    settled: Settled | None = Field(None, description="By this event and all before it")


class OutcomesRead(OutcomesEvent):
    """Results from the users of a rollout, as earlier releases recorded them: in no period, and tied to no unit."""

    kind: Literal["outcomes read"] = "outcomes read"
    share: float = Field(ge=SMALLEST_SHARE, le=LARGEST_SHARE)
    units: list[str]
    scores: list[UnitScore]
    parent_scores: list[UnitScore]


class OutcomesCounted(OutcomesEvent):
    """A reading: the results that one file added, from the users of a rollout."""

    kind: Literal["outcomes counted"] = "outcomes counted"
    file: str = ""
    periods: list[PeriodOutcomes]
    found_worse: bool = Field(False, description="In another clone, or by an earlier release. The finding is kept")

    @property
    def marks(self) -> set[str]:
        return {mark for period in self.periods for mark in period.marks}

    @property
    def units(self) -> int:
        return sum(len(period.candidate) + len(period.parent) for period in self.periods)


class OutcomesWithdrawn(OutcomesEvent):
    kind: Literal["outcomes withdrawn"] = "outcomes withdrawn"
    file: str
    read_at: list[datetime] = Field(description="The time of each reading, which a pull does not change")


class RolloutEnded(VersionEvent):
    kind: Literal["rollout ended"] = "rollout ended"


class Monitored(VersionEvent):
    """The record that `tec monitor` compares with."""

    kind: Literal["monitored"] = "monitored"
    scoring: str
    scores: dict[str, list[float]]
    models: dict[str, list[str]]
    guards: dict[str, dict[str, list[float]]] = Field(default_factory=dict, description="As `scores`, by metric")


class Rejected(VersionEvent):
    kind: Literal["rejected"] = "rejected"


class Withdrawn(VersionEvent):
    """A decision that conflicted with the team's, and gave way in a pull."""

    kind: Literal["withdrawn"] = "withdrawn"


class RolledBack(VersionEvent):
    """`version` is the one that goes live again."""

    kind: Literal["rolled back"] = "rolled back"
    replaces: str


Event = Annotated[
    LabCreated
    | SuiteChanged
    | TaskNoted
    | NoteWithdrawn
    | SuitesAttached
    | JudgeChecked
    | ModelChanged
    | Baseline
    | Proposed
    | TryBegun
    | Gated
    | Ablated
    | Approved
    | CodeAccepted
    | OutcomesRead
    | OutcomesCounted
    | OutcomesWithdrawn
    | RolloutEnded
    | Monitored
    | Merged
    | Withdrawn
    | Rejected
    | RolledBack,
    Field(discriminator="kind"),
]
