"""tec log: each version in one line."""

from datetime import datetime

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.figures import Gain, HeldoutFigures, Result
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import Goal
from tec_evolve.lab.history.timeline import (
    claim_of,
)
from tec_evolve.lab.home import Home
from tec_evolve.lab.staleness import what_moved
from tec_evolve.registry import rules
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version


class Writing(Record):
    """The proposal in which a change was first written. A rebase keeps it."""

    version: str
    by: str
    at: datetime


class VersionSummary(Record):
    capacity: str
    version: str
    id: str
    digest: str
    parent: str | None
    status: str
    goal: Goal | None
    claim: str
    was_live: bool
    gain: Gain | None
    score: float | None = Field(description="On the held-out tasks of its latest verdict")
    parent_score: float | None
    at: datetime
    by: str
    reason: str
    stale: list[str] = Field(description="Model names under which another model answers than when it was measured")
    void: str | None = Field(None, description="Why an open candidate cannot be approved as it is")
    needs_rebase: bool = False
    live: str = Field(description="The capacity's live version")
    rolling_out: str | None = Field(description="The capacity's version that a share of users get")
    rung: Result | None
    flags: list[str] = Field(description="Of its latest verdict")
    written: Writing

    @property
    def reference(self) -> str:
        return f"{self.capacity}@{self.version}"

    @property
    def is_open(self) -> bool:
        return self.status in ("candidate", "passed", "inconclusive", "error")

    @property
    def is_outdated(self) -> bool:
        """Whether it is open, and the lab has moved on since it was proposed or gated."""
        return self.needs_rebase or bool(self.void)

    @property
    def state(self) -> str:
        """The word that every screen has for it. `status` is the ledger's, which does not know what is stale."""
        return "stale" if self.is_outdated else self.status

    @property
    def can_be_approved(self) -> bool:
        return self.status == "passed" and not self.is_outdated and not self.rolling_out


def summarise(home: Home, version: Version) -> VersionSummary:
    registry = home.registry
    origin, gated, parent = registry.origin(version), registry.brief_gated(version), registry.parent(version)
    capacity = registry.capacity(version.capacity)
    scores = gated.verdict.heldout if gated else HeldoutFigures()
    is_open = version.id in capacity.pending
    void = None
    if gated and is_open and not home.registry_only:
        void = what_moved(home, gated.verdict)
    return VersionSummary(
        capacity=version.capacity,
        version=version.label,
        id=version.id,
        digest=version.digest,
        parent=parent.label if parent else None,
        status=version.status,
        goal=version.goal,
        claim=claim_of(registry, version),
        gain=gated.verdict.gain if gated else None,
        was_live=version.was_live,
        score=scores.candidate,
        parent_score=scores.parent,
        at=origin.at,
        by=origin.by,
        reason=origin.reason,
        stale=rules.stale_models(registry.state, gated.verdict.models) if gated else [],
        void=void,
        needs_rebase=is_open and version.parent != capacity.live,
        live=registry.live(version.capacity).label,
        rolling_out=registry.state.version(capacity.name, capacity.rollout.version).label if capacity.rollout else None,
        rung=scores.rung,
        flags=gated.verdict.flags if gated else [],
        written=_writing(registry, version, origin),
    )


def _writing(registry: Registry, version: Version, origin: ev.Baseline | ev.Proposed) -> Writing:
    while source := origin.provenance.rebased_from:
        version = registry.state.version(version.capacity, source)
        origin = registry.origin(version)
    return Writing(version=version.label, by=origin.by, at=origin.at)


class LoggedStep(VersionSummary):
    open_gain: Gain | None = Field(description="Over the step before, on open tasks")


class LoggedVersion(VersionSummary):
    steps: list[LoggedStep] = Field(description="Those that led to it, newest first")


class Log(Record):
    versions: list[LoggedVersion]
    other_steps: list[LoggedStep] = Field(default_factory=list, description="Those that have led to no candidate")


def log(home: Home, name: str | None) -> Log:
    registry, result = home.registry, Log(versions=[])
    capacities = [name.partition("@")[0]] if name else registry.capacity_names
    for capacity in capacities:
        steps_under, other_steps = listed_steps(registry, capacity)
        for version in reversed(registry.versions(capacity)):
            steps = _logged_steps(home, capacity, steps_under[version.id])
            result.versions.append(LoggedVersion(**dict(summarise(home, version)), steps=steps))
        result.other_steps += _logged_steps(home, capacity, other_steps)
    return result


def listed_steps(registry: Registry, name: str) -> tuple[dict[str, list[str]], list[str]]:
    """The labels of the steps under each version's commit, and of those that led to none. The oldest come first."""
    capacity = registry.capacity(name)
    unlisted = {commit: f"s{number}" for number, commit in enumerate(capacity.steps, 1)}
    steps_under = {}
    for version in reversed(capacity.versions):
        commits = registry.origin(registry.state.version(name, version)).provenance.steps if unlisted else []
        # A rebase keeps the steps. They are listed once, under the newest version.
        steps_under[version] = [unlisted.pop(commit) for commit in commits if commit in unlisted]
    return steps_under, list(unlisted.values())


def _logged_steps(home: Home, name: str, labels: list[str]) -> list[LoggedStep]:
    logged = []
    for label in reversed(labels):
        step = home.registry.find(f"{name}@{label}")
        gain = home.registry.origin(step).provenance.gain
        logged.append(LoggedStep(**dict(summarise(home, step)), open_gain=gain))
    return logged
