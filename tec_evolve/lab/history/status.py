"""tec status: the live version, open candidates and local edits of each capacity."""

from contextlib import suppress

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, TecError
from tec_evolve.core.record import Record
from tec_evolve.lab.history.agent_code import edited_code
from tec_evolve.lab.history.approvable import Approvable, approvable
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.timeline import RolloutPeriod, current_rollout
from tec_evolve.lab.home import Home
from tec_evolve.registry.state import Version

CANDIDATES_SHOWN = 10
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")


class CapacityStatus(Record):
    name: str
    live: str
    claim: str
    rollout: RolloutPeriod | None = None
    stale: list[str]
    suites: list[str]
    candidates: list[VersionSummary] = Field(description="The latest that are open, and older ones that passed")
    open_candidates: int
    approvable: list[Approvable] = Field(default_factory=list, description="Those with an up-to-date pass")
    edited: list[str] = Field(description="Files that differ from the live version")
    on_disk: str | None = Field(None, description="The candidate whose files those are")
    edited_code: list[str] = Field(default_factory=list, description="An external agent's untracked files that changed")


class Status(Record):
    lab: str
    capacities: list[CapacityStatus]
    suites: list[str]
    clean: bool
    unpushed: int
    instructions: list[str] = Field(default_factory=list, description="Files for coding agents, in the lab's folder")


def status(home: Home, name: str | None) -> Status:
    names = [name] if name else home.registry.capacity_names
    capacities = [_capacity_status(home, name) for name in names]
    clean = not any(capacity.edited or capacity.edited_code for capacity in capacities)
    return Status(
        lab=str(home.root),
        capacities=capacities,
        suites=home.registry.suite_names,
        clean=clean,
        unpushed=home.unpushed,
        instructions=[file for file in INSTRUCTION_FILES if (home.root / file).is_file()],
    )


def _capacity_status(home: Home, name: str) -> CapacityStatus:
    registry = home.registry
    state, live = registry.capacity(name), summarise(home, registry.live(name))
    edited = _edited_files(home, name)
    pending = registry.pending(name)
    shown = [version for version in pending[:-CANDIDATES_SHOWN] if _awaits_approval(version, state.live)]
    shown += pending[-CANDIDATES_SHOWN:]
    candidates = [summarise(home, version) for version in shown]
    passes: list[Approvable] = []
    for version, summary in zip(shown, candidates, strict=True):
        if summary.can_be_approved:
            passes.insert(0, _approvable(home, version))
    return CapacityStatus(
        name=name,
        live=live.version,
        claim=live.claim,
        rollout=current_rollout(registry, name),
        stale=live.stale,
        suites=state.suites,
        candidates=candidates,
        open_candidates=len(state.pending),
        approvable=passes,
        edited=edited,
        on_disk=_candidate_on_disk(home, name, shown) if edited else None,
        edited_code=[] if home.registry_only else edited_code(home, name),
    )


def _approvable(home: Home, version: Version) -> Approvable:
    """It is cached because it reads the try's attempts, of which there may be thousands."""

    def read() -> Approvable:
        return approvable(version.label, home.registry.state.event_as(ev.Gated, version.verdict))

    return home.cache.get("approvable", (version.label, version.verdict), read)


def _awaits_approval(version: Version, live: str) -> bool:
    return version.status == "passed" and version.parent == live


def _candidate_on_disk(home: Home, name: str, candidates: list[Version]) -> str | None:
    with suppress(TecError):  # The commands that need these files say what is wrong with them.
        copy = home.working_copy(name)
        newest = home.registry.state.version(name, home.registry.capacity(name).versions[-1])  # It may have failed.
        for version in (newest, *reversed(candidates)):
            if not copy.differences(home.registry.load(version)):
                return version.label
    return None


def _edited_files(home: Home, name: str) -> list[str]:
    """The files that differ from the live version or, if the working copy cannot be read, the reason."""
    if home.registry_only:
        return []
    try:
        copy = home.working_copy(name)
        live = home.registry.load(home.registry.live(name))
        return [str(copy.path(path).relative_to(home.root)) for path in copy.differences(live)]
    except BadInput as unreadable:
        return [unreadable.cause]
