"""tec show and why: what a version holds, and the evidence and decisions behind it."""

from pydantic import Field

from tec_evolve.core.errors import BadInput, TecError
from tec_evolve.core.events import Settled
from tec_evolve.core.provenance import Cluster, Flip, Provenance, Run, last_good
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import PartEffect, Verdict
from tec_evolve.lab.history.diff import diff_from_parent
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.searches import SearchStory, predecessor, search_story
from tec_evolve.lab.history.timeline import (
    Act,
    RolloutPeriod,
    Timeline,
    current_rollout,
    during,
    live_findings,
    parse_time_range,
)
from tec_evolve.lab.home import Home
from tec_evolve.lab.staleness import Seen, seen_of
from tec_evolve.registry.file_diffs import FileDiff
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.rollouts import settled_of
from tec_evolve.registry.state import Version


class Measurement(Record):
    where: str
    score: float
    tasks: int


class Shown(VersionSummary):
    model: str
    prompt: str
    files: dict[str, int]
    suites: list[str]
    track_record: list[Measurement]
    failure_boundary: list[Cluster]
    live_that_day: list[str] = Field(default_factory=list)
    rollouts_then: list[RolloutPeriod] = Field(default_factory=list)


def show(home: Home, reference: str, at: str | None) -> Shown:
    """With `at`, the version is the last one that was live at that time."""
    registry = home.registry
    live_then: list[str] = []
    rollouts: list[RolloutPeriod] = []
    if at:
        live_then, rollouts = _served_at(registry, reference, at)
        reference = f"{reference}@{live_then[-1]}"
    version = registry.find(reference)
    capacity = registry.load(version)
    try:
        model = capacity.design.model
    except TecError:
        model = "unreadable"
    return Shown(
        **dict(summarise(home, version)),
        model=model,
        prompt=capacity.files.get("prompt.md", b"").decode("utf-8-sig", "replace"),
        files={path: len(data) for path, data in capacity.files.items()},
        suites=registry.capacity(version.capacity).suites,
        track_record=_track_record(home, version),
        failure_boundary=registry.origin(version).provenance.boundary,
        live_that_day=list(dict.fromkeys(live_then)),
        rollouts_then=rollouts,
    )


def _served_at(registry: Registry, name: str, at: str) -> tuple[list[str], list[RolloutPeriod]]:
    """The labels of the versions that were live at that time, and the rollouts."""
    if "@" in name:
        raise BadInput("--at chooses the version.", f"Run `tec show {name.partition('@')[0]} --at DATE`.")
    timeline, when = Timeline.of_decided(registry, name), parse_time_range(at)
    labels = [period.version for period in during(timeline.live, when)]
    if not labels:
        since = timeline.live[0].since.astimezone()
        raise BadInput(f"No version of {name} was live then.", f"Its baseline is from {since:%Y-%m-%d %H:%M %Z}.")
    return labels, during(timeline.rollouts, when)


def _track_record(home: Home, version: Version) -> list[Measurement]:
    """The held-out score, then the last good run's on each suite and split that this machine has run."""
    gated = home.registry.brief_gated(version)
    latest: dict[str, tuple[float, int]] = {}
    if gated and gated.verdict.heldout.candidate is not None:
        latest["held out"] = gated.verdict.heldout.candidate, gated.verdict.heldout.tasks
    by_place: dict[str, list[Run]] = {}
    if home.has_journal:
        for run in reversed(home.journal.runs_of(version.capacity, version.digest, 100)):
            if run.score is not None and not run.picked:
                by_place.setdefault(f"{run.suite}, {run.split}", []).insert(0, run)
    for where, runs in by_place.items():
        run = last_good(runs)
        latest[where] = run.score or 0, run.tasks_scored
    return [Measurement(where=where, score=score, tasks=tasks) for where, (score, tasks) in latest.items()]


class Story(VersionSummary):
    provenance: Provenance
    rebased_from: str | None
    rebased_as: str | None = None
    search: SearchStory | None = Field(description="The search that it is a step of, or the result of")
    follows: str | None = Field(description="What `diff` starts from: the step before a step, or else the parent")
    diff: list[FileDiff]
    acts: list[Act] = Field(description="All that happened to it after it was proposed")
    verdict: Verdict | None
    flips: list[Flip]
    ablation: list[PartEffect]
    rollout: RolloutPeriod | None = Field(description="The one that the capacity is in")
    settled: Settled | None = Field(description="What live traffic showed in its own rollout")
    live_findings: list[str] = Field(description="The same in words, with any result that no longer holds")
    seen: Seen
    also_passed: list[str] = Field(default_factory=list, description="Those that its approval would make stale")


def story(home: Home, version: Version, as_of: int | None = None) -> Story:
    """`as_of` is the number of a ledger event: that event's verdict is given, in place of the latest."""
    registry = home.registry
    # A version that was live is replaced by the events of another.
    timeline = Timeline.of_decided(registry, version.capacity) if version.was_live else Timeline(registry, [version])
    provenance = registry.origin(version).provenance
    ablations = [event for event in timeline.ablations if event.version == version.id]
    verdict = None
    flips: list[Flip] = []
    for event in timeline.gatings[version.label]:
        if as_of in (None, event.number):
            verdict, flips = event.verdict, event.flips or flips
    source, follows = provenance.rebased_from, predecessor(registry, version)
    return Story(
        **dict(summarise(home, version)),
        provenance=provenance,
        rebased_from=registry.state.version(version.capacity, source).label if source else None,
        rebased_as=rebased_as(registry, version),
        search=search_story(home, version),
        follows=follows.label if follows else None,
        diff=diff_from_parent(home, version),
        acts=sorted(timeline.acts[version.label], key=lambda act: act.at),
        verdict=verdict,
        flips=flips,
        ablation=ablations[-1].parts if ablations else [],
        rollout=current_rollout(registry, version.capacity),
        settled=settled_of(registry.state, version),
        live_findings=live_findings(registry, version),
        seen=seen_of(registry, version),
        also_passed=_also_passed(home, version) if version.status == "passed" else [],
    )


def rebased_as(registry: Registry, version: Version) -> str | None:
    """The ledger closes a candidate that was rebased by rejecting it."""
    if version.status == "rejected":
        for later in registry.versions(version.capacity):
            if registry.origin(later).provenance.rebased_from == version.id:
                return later.label
    return None


def _also_passed(home: Home, version: Version) -> list[str]:
    others = [one for one in home.registry.pending(version.capacity) if one.status == "passed" and one != version]
    return [one.label for one in others if one.parent == version.parent and summarise(home, one).can_be_approved]
