"""Look at a lab: its status, a capacity's log, one version, and a version's story. No model is called."""

from datetime import datetime
from itertools import pairwise
from typing import Any

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput, TecError
from tec_evolve.core.provenance import Cluster, Flip, Provenance
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import Gain, Goal, PartEffect, Verdict
from tec_evolve.lab.diffs import FileDiff, diff_of
from tec_evolve.lab.home import Home
from tec_evolve.lab.trail import action_of, claim_of, during, period_of, spells
from tec_evolve.registry import rules
from tec_evolve.registry.state import Version

CANDIDATES_SHOWN = 10


class Entry(Record):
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
    void: str | None = Field(None, description="Why an open candidate cannot be approved as it stands")
    needs_rebase: bool = False


class CapacityStatus(Record):
    name: str
    live: str
    claim: str
    stale: list[str]
    suites: list[str]
    candidates: list[Entry] = Field(description="The latest that are open")
    open_candidates: int
    edited: list[str] = Field(description="Files that differ from the live version")


class Status(Record):
    lab: str
    capacities: list[CapacityStatus]
    suites: list[str]
    clean: bool
    unpushed: int


class Log(Record):
    versions: list[Entry]


class Measurement(Record):
    where: str
    score: float
    tasks: int


class Shown(Entry):
    model: str
    prompt: str
    files: dict[str, int]
    suites: list[str]
    track_record: list[Measurement]
    failure_boundary: list[Cluster]
    live_that_day: list[str] = Field(default_factory=list)


class Diff(Record):
    old: str
    new: str
    files: list[FileDiff]


class Act(Record):
    action: str
    at: datetime
    by: str
    reason: str
    verdict: Verdict | None = None


class Story(Entry):
    provenance: Provenance
    rebased_from: str | None
    diff: list[FileDiff]
    acts: list[Act] = Field(description="All that happened to it after it was proposed")
    verdict: Verdict | None
    flips: list[Flip]
    ablation: list[PartEffect]


def entry(home: Home, version: Version) -> Entry:
    registry = home.registry
    origin, gated, parent = registry.origin(version), registry.gated(version), registry.parent(version)
    capacity = registry.capacity(version.capacity)
    scores: dict[str, Any] = gated.verdict.checks["heldout"].figures if gated else {}
    is_open = version.id in capacity.pending
    return Entry(
        capacity=version.capacity,
        version=version.label,
        id=version.id,
        digest=version.digest,
        parent=parent.label if parent else None,
        status=version.status,
        goal=version.goal,
        claim=claim_of(version),
        gain=gated.verdict.gain if gated else None,
        was_live=version.was_live,
        score=scores.get("candidate"),
        parent_score=scores.get("parent"),
        at=origin.at,
        by=origin.by,
        reason=origin.reason,
        stale=rules.stale_models(registry.state, gated.verdict.models) if gated else [],
        void=rules.what_moved(registry.state, gated.verdict, home.policy_digest)
        if gated and is_open and not home.registry_only
        else None,
        needs_rebase=is_open and version.parent != capacity.live,
    )


def status(home: Home, name: str | None) -> Status:
    names = [name] if name else home.registry.state.lab.capacities
    capacities = [_capacity_status(home, name) for name in names]
    clean = not any(capacity.edited for capacity in capacities)
    return Status(
        lab=str(home.root),
        capacities=capacities,
        suites=home.registry.state.lab.suites,
        clean=clean,
        unpushed=home.unpushed,
    )


def _capacity_status(home: Home, name: str) -> CapacityStatus:
    registry = home.registry
    state, live = registry.capacity(name), entry(home, registry.live(name))
    edited = []
    if not home.registry_only:
        try:
            copy = home.working_copy(name)
            edited = [
                str(copy.path(path).relative_to(home.root))
                for path in copy.differences(registry.load(registry.live(name)))
            ]
        except BadInput as unreadable:
            edited = [unreadable.cause]
    candidates = [entry(home, registry.state.version(name, commit)) for commit in state.pending[-CANDIDATES_SHOWN:]]
    return CapacityStatus(
        name=name,
        live=live.version,
        claim=live.claim,
        stale=live.stale,
        suites=state.suites,
        candidates=candidates,
        open_candidates=len(state.pending),
        edited=edited,
    )


def log(home: Home, name: str | None) -> Log:
    names = [name.partition("@")[0]] if name else home.registry.state.lab.capacities
    return Log(versions=[entry(home, version) for name in names for version in reversed(home.registry.versions(name))])


def show(home: Home, reference: str, at: str | None) -> Shown:
    registry, labels = home.registry, []
    if at:
        if "@" in reference:
            raise BadInput("--at chooses the version.", f"Run `tec show {reference.partition('@')[0]} --at DATE`.")
        trail = spells(registry, reference)
        if not (labels := [spell.version for spell in during(trail, period_of(at))]):
            raise BadInput(
                f"No version of {reference} was live then.",
                f"Its baseline is from {trail[0].since.astimezone():%Y-%m-%d %H:%M}.",
            )
    version = registry.find(f"{reference}@{labels[-1]}" if at else reference)
    capacity = registry.load(version)
    try:
        model = capacity.design.model
    except TecError:
        model = "unreadable"
    return Shown(
        **dict(entry(home, version)),
        model=model,
        prompt=capacity.files.get("prompt.md", b"").decode("utf-8-sig", "replace"),
        files={path: len(data) for path, data in capacity.files.items()},
        suites=registry.capacity(version.capacity).suites,
        track_record=_track_record(home, version),
        failure_boundary=registry.origin(version).provenance.boundary,
        live_that_day=list(dict.fromkeys(labels)),
    )


def _track_record(home: Home, version: Version) -> list[Measurement]:
    gated = home.registry.gated(version)
    figures = gated.verdict.checks["heldout"].figures if gated else {}
    record = {"held out": (figures["candidate"], figures["tasks"])} if "candidate" in figures else {}
    if (home.root / ".tec").exists():
        for run in reversed(home.journal.runs(version.capacity, 100)):
            if run.digest == version.digest and run.score is not None:
                record[f"{run.suite}, {run.split}"] = run.score, len(run.tasks)
    return [
        Measurement.model_validate({"where": where, "score": score, "tasks": tasks})
        for where, (score, tasks) in record.items()
    ]


def diff(home: Home, first: str, second: str | None) -> Diff:
    """NAME: the live version to the working copy. NAME@vN: its parent to it. Two versions: the one to the other."""
    registry = home.registry
    version = registry.find(first)
    if second:
        other = registry.find(
            second if "@" in second or second in registry.state.lab.capacities else f"{version.capacity}@{second}"
        )
        return Diff(old=str(version), new=str(other), files=diff_of(registry.load(version), registry.load(other)))
    if "@" in first:
        return Diff(old=str(registry.parent(version) or "nothing"), new=str(version), files=_from_parent(home, version))
    return Diff(
        old=str(version), new="the working copy", files=diff_of(registry.load(version), home.working_copy(first).read())
    )


def _from_parent(home: Home, version: Version) -> list[FileDiff]:
    parent, capacity = home.registry.parent(version), home.registry.load(version)
    return diff_of(home.registry.load(parent) if parent else Capacity({}), capacity)


def story(home: Home, version: Version, as_of: int | None = None) -> Story:
    """With `as_of`, its verdict is that event's and not the latest."""
    registry = home.registry
    events, provenance = registry.events(version)[1:], registry.origin(version).provenance
    # A try is told by its verdict; one without a verdict was left unfinished, and that is worth knowing.
    finished = {event.case.plan.draw for event in events if isinstance(event, ev.Gated) and event.case}
    told = [event for event in events if not (isinstance(event, ev.TryBegun) and event.plan.draw in finished)]
    acts = [
        Act(
            action=action_of(event),
            at=event.at,
            by=event.by,
            reason=event.reason,
            verdict=getattr(event, "verdict", None),
        )
        for event in told
        if not isinstance(event, ev.Ablated)
    ]
    trail = spells(registry, version.capacity) if version.was_live else []
    for spell, following in pairwise(trail):
        if spell.version == version.label:
            action = (
                f"rolled back to {following.version}"
                if "rollback" in following.how
                else f"superseded by {following.version}"
            )
            acts.append(Act(action=action, at=following.since, by=following.by, reason=following.reason))
    gates = [event for event in events if isinstance(event, ev.Gated) and as_of in (None, event.number)]
    return Story(
        **dict(entry(home, version)),
        provenance=provenance,
        rebased_from=registry.state.version(version.capacity, provenance.rebased_from).label
        if provenance.rebased_from
        else None,
        diff=_from_parent(home, version),
        acts=sorted(acts, key=lambda act: act.at),
        verdict=gates[-1].verdict if gates else None,
        flips=next((event.flips for event in reversed(gates) if event.flips), []),
        ablation=next((event.parts for event in reversed(events) if isinstance(event, ev.Ablated)), []),
    )
