"""The steps of a search, and the candidate that they led to."""

from typing import Literal

from pydantic import Field

from tec_evolve.core.provenance import Cluster, TaskReply
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import Verdict
from tec_evolve.evolve.results import EvolveStep, step_of
from tec_evolve.lab.home import Home
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version

Ending = Literal["candidate", "nothing", "not ended", "unknown"]


class StepStory(EvolveStep):
    cluster: Cluster | None = Field(description="The failures that it was aimed at")
    failures: list[TaskReply] = Field(description="Some of those that it was written from")


class SearchStory(Record):
    steps: list[StepStory]
    ending: Ending = Field(description="Without a candidate, only the machine that ran it knows")
    candidate: str | None = None
    verdict: Verdict | None = Field(None, description="On the candidate. Given in the story of a step")


def steps_before(registry: Registry, version: Version) -> list[Version]:
    return [registry.state.version(version.capacity, step) for step in registry.origin(version).provenance.steps]


def predecessor(registry: Registry, version: Version) -> Version | None:
    """What it is an edit of: the step before a step, or else the parent."""
    if version.status == "step" and (earlier := registry.origin(version).provenance.steps):
        return registry.state.version(version.capacity, earlier[-1])
    return registry.parent(version)


def step_story(registry: Registry, step: Version) -> StepStory:
    provenance = registry.origin(step).provenance
    aimed_at = provenance.cluster.tasks if provenance.cluster else []
    failures = [example for run in provenance.runs for example in run.examples]
    failures.sort(key=lambda example: example.task not in aimed_at)
    return StepStory(**dict(step_of(registry, step)), cluster=provenance.cluster, failures=failures)


def search_story(home: Home, version: Version) -> SearchStory | None:
    """None for a version that no search with steps made."""
    registry = home.registry
    if version.status != "step":
        steps = [step_story(registry, step) for step in steps_before(registry, version)]
        return SearchStory(steps=steps, ending="candidate", candidate=version.label) if steps else None

    if candidate := _latest_after(registry, version, registry.versions(version.capacity)):
        gated = registry.brief_gated(candidate)
        return SearchStory(
            steps=[step_story(registry, step) for step in steps_before(registry, candidate)],
            ending="candidate",
            candidate=candidate.label,
            verdict=gated.verdict if gated else None,
        )
    last = _latest_after(registry, version, registry.steps(version.capacity)) or version
    steps = [step_story(registry, step) for step in (*steps_before(registry, last), last)]
    return SearchStory(steps=steps, ending=_ending_without_candidate(home, version))


def _latest_after(registry: Registry, step: Version, versions: list[Version]) -> Version | None:
    """By commit, since two people who give the same command make searches with the same id."""
    for version in reversed(versions):
        if step.id in registry.origin(version).provenance.steps:
            return version
    return None


def _ending_without_candidate(home: Home, step: Version) -> Ending:
    registry = home.registry
    provenance = registry.origin(step).provenance
    if not home.has_journal or not any(home.journal.run(run.run) for run in provenance.runs):
        return "unknown"
    # A search that is resumed with another budget may take another path, and leave this step behind.
    ended = {registry.origin(version).provenance.search for version in registry.versions(step.capacity)}
    return "nothing" if provenance.search in ended or home.journal.archive(provenance.search) else "not ended"
