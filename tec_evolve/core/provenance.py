"""Runs, and where a version came from."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum

from pydantic import Field

from tec_evolve.core.attempt import Spend, Waits
from tec_evolve.core.figures import Gain
from tec_evolve.core.record import Record
from tec_evolve.core.task import Remark

PROPOSER_SEPARATOR = "+"
WORKING_COPY = "the working copy"
"""Stands in a run for the label of a version, when the files on disk were run."""


class TaskReply(Record):
    """One open task and the reply to it. Never a held-out task."""

    task: str
    input: str
    expected: str = ""
    reply: str
    score: float | None = None
    feedback: str = ""
    fault: str = Field("", description="Why there was no reply to judge")
    diff: str | None = Field(None, description="What it did to its folder. `tec run` tells it, and it is not stored")
    log: str = Field("", description="What its failed tests printed. Likewise")


class Flip(Record):
    """An open task that a candidate fixed or broke, with its parent's reply and its own."""

    task: str
    fixed: bool
    input: str
    expected: str
    before: str
    after: str
    guards: list[str] = Field(default_factory=list, description="The guarded metrics that fell on it")

    @property
    def change(self) -> str:
        return "fixed" if self.fixed else " ".join(["broke", *self.guards])


class SkillUse(Record):
    loaded: float = Field(description="The share of attempts that loaded it")
    score_with: float | None
    score_without: float | None


class Run(Record):
    run: str
    capacity: str
    version: str
    digest: str
    at: datetime | None = Field(None, description="When it ended. None if it was stored without")
    suite: str = ""
    split: str = ""
    tasks: list[str] = Field(default_factory=list)
    failed: list[str] = Field(default_factory=list)
    errored: list[str] = Field(default_factory=list, description="The tasks on which an attempt had an error")
    picked: bool = Field(False, description="Its tasks were picked by hand, so its score is no record of the version")
    seal: str = Field("", description="Of its suite, when it was scored")
    score: float | None = Field(None, description="The mean over the tasks that have a score")
    scored: int | None = Field(None, description="How many those are. Earlier releases did not record it")
    metrics: dict[str, float] = Field(default_factory=dict, description="The mean of each named metric")
    attempts: int = 0
    replayed: int = Field(0, description="The attempts whose answer was stored from before")
    errors: int = 0
    first_error: str = ""
    examples: list[TaskReply] = Field(default_factory=list, description="Some failures, or the one --input")
    waits: Waits = Field(default_factory=Waits, description="Per attempt, on average")
    pass_at_k: list[float] = Field(default_factory=list)
    pass_all_k: list[float] = Field(default_factory=list)
    skills: dict[str, SkillUse] = Field(default_factory=dict)
    models: dict[str, list[str]] = Field(default_factory=dict, description="Who answered under each model name")
    spend: Spend = Field(default_factory=Spend, description="What the attempts cost, whenever they were paid for")
    user_spend: Spend = Field(default_factory=Spend, description="Of the simulated user. It is no part of `spend`")
    lost_calls: int = Field(0, description="The calls in `spend` that failed, or whose attempt ended in an error")

    @property
    def not_passed(self) -> list[str]:
        """The tasks that failed, and then those with errors."""
        return list(dict.fromkeys([*self.failed, *self.errored]))

    @property
    def tasks_scored(self) -> int:
        """Of an earlier release's run with repeats and errors, the fewest that it can have been."""
        if self.scored is not None:
            return self.scored
        return len(self.tasks) - self.errors * len(self.tasks) // max(self.attempts, 1)

    @property
    def tasks_without_error(self) -> int:
        return min(self.tasks_scored, len(self.tasks) - len(self.errored))

    def with_lost(self, lost: Spend) -> "Run":
        return self.but(spend=self.spend + lost, lost_calls=lost.calls)

    @property
    def is_of_working_copy(self) -> bool:
        return self.version == WORKING_COPY


def last_good(runs: Sequence[Run]) -> Run:
    """Of one version's runs, newest first: the latest, unless errors left it with fewer tasks than the one before."""
    good = runs[-1]
    for run in reversed(runs):
        if not run.errors or run.tasks_without_error >= good.tasks_without_error:
            good = run
    return good


class RivalOutcome(StrEnum):
    """What became of a candidate that was run. The values are stored in the ledger."""

    CHOSEN = "chosen"
    LOST_RACE = "lost the race"
    BROKE_GUARD = "breaks a guard"
    LOST_SEARCH = "lost"
    NO_HELP = "did not help"
    IN_DOUBT = "not settled"
    PRUNED = "pruned"


def joint_proposer(*names: str) -> str:
    """The proposer on record for a candidate that combines the edits of several. `Rival.proposers` reads it back."""
    return PROPOSER_SEPARATOR.join(dict.fromkeys(names))


class Rival(Record):
    """A candidate that evolve considered."""

    proposer: str
    summary: str
    digest: str = ""
    select_score: float | None = None
    select_tasks: int = 0
    gain: Gain | None = Field(None, description="What it adds on open tasks, by the search's estimate")
    workflow: str = Field("", description="Its design, if it proposed one, for later proposals to learn from")
    wrote: dict[str, list[str]] = Field(default_factory=dict, description="If it was chosen: its new lines, by file")
    removed: int = Field(0, description="If it was chosen: how many lines it replaced or removed")
    outcome: str
    """A RivalOutcome, or else the reason why it was never run."""

    @property
    def proposers(self) -> list[str]:
        return self.proposer.split(PROPOSER_SEPARATOR)

    @property
    def was_chosen(self) -> bool:
        return self.outcome == RivalOutcome.CHOSEN


class Cluster(Record):
    """Failures that look alike and share a cause."""

    cause: str
    about: list[str] = Field(description="The words that set these tasks apart")
    tasks: list[str]

    def __str__(self) -> str:
        return f"{self.cause} ({', '.join(self.about)})" if self.about else self.cause


class OpenScore(Record):
    """A capacity's mean on the open tasks that a search had run it on."""

    digest: str
    score: float
    tasks: int


class Provenance(Record):
    proposer: str = "person"
    runs: list[Run] = Field(default_factory=list)
    unknown_runs: list[str] = Field(default_factory=list)
    feedback: str = ""
    remarks: list[Remark] = Field(default_factory=list, description="What people said about training tasks")
    refs: list[str] = Field(default_factory=list)
    claim: list[str] = Field(default_factory=list, description="The components said to carry the gain")
    target: str | None = Field(None, description="The tag on which the gain is to be tested")
    cluster: Cluster | None = Field(None, description="The failures that the change was aimed at")
    boundary: list[Cluster] = Field(default_factory=list, description="Where the version itself still failed on select")
    unsealed: bool = Field(False, description="Its proposer ran where it could have read held-out tasks")
    rivals: list[Rival] = Field(default_factory=list)
    parent_select_score: float | None = None
    spend: Spend = Field(default_factory=Spend)
    rebased_from: str | None = None
    search: str = Field("", description="The search that it is a step of, or the result of")
    gain: Gain | None = Field(None, description="On open tasks, over the step before it or else over its parent")
    open_scores: list[OpenScore] = Field(default_factory=list, description="Its own, and those of what it followed")
    is_step: bool = Field(False, description="A step on the way to a candidate. It is never gated, and never live")
    steps: list[str] = Field(default_factory=list, description="The commits of the search's steps before it, in order")
