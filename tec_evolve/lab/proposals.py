"""Make versions: a baseline, a candidate from the working copy, or a candidate carried onto the live version."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import DESIGN, PROMPT, TOOLS, Capacity, design_file
from tec_evolve.core.design import Design, OutsideAgent, Places
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.provenance import Provenance
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.wording import listing
from tec_evolve.gate import change, evidence
from tec_evolve.host.files import checked_name, read_file, read_folder
from tec_evolve.host.user_code import command_words
from tec_evolve.lab.diffs import FileDiff, diff_of
from tec_evolve.lab.home import Home
from tec_evolve.lab.suite_changes import require_reason
from tec_evolve.lab.suite_import import save
from tec_evolve.registry import rules
from tec_evolve.registry.state import Version
from tec_evolve.registry.working_copy import WorkingCopy
from tec_evolve.runtime.validity import require_valid, unaffordable, unfilled

CONFLICT = re.compile(rb"^<{7} .*^>{7} ", re.MULTILINE | re.DOTALL)


class NewVersion(Record):
    capacity: str
    version: str
    id: str
    digest: str
    parent: str | None
    components: list[str] = Field(default_factory=list)
    diff: list[FileDiff] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class Ingredients:
    model: str | None = None
    prompt: Path | bytes | None = None
    skills: Sequence[Path] = ()
    tools: Path | None = None
    agent: str | None = None
    in_place: bool = False


@dataclass(frozen=True)
class Grounds:
    runs: Sequence[str] = ()
    feedback: str = ""
    refs: Sequence[str] = ()
    claim: Sequence[str] = ()
    target: str | None = None
    source: str | None = None
    """A version whose evidence carries over."""


def new(home: Home, name: str, suites: Sequence[str], given: Ingredients, reason: str) -> NewVersion:
    """Files that are in registry/NAME already are taken as they are."""
    registry = home.registry
    with registry.locked():
        rules.require_unused(registry.state, checked_name(name, "capacity"))
        names = list(dict.fromkeys(suites)) or registry.state.lab.suites
        if not suites and len(names) != 1:
            raise BadInput(
                "A capacity needs a suite to be judged on.",
                "Import one with `tec suite add`, and name it with --suite.",
            )
        copy = WorkingCopy(home.root, name, _places(home.root, given) if given.in_place else None)
        capacity, opened = _first_version(copy.read(), given), [home.suite(suite) for suite in names]
        notes = require_valid(capacity)
        fault = unfilled(capacity, opened) or unaffordable(capacity, opened, home.settings.limits.task)
        if fault := fault or change.oversize(capacity, home.settings.policy):
            raise BadInput(fault)
        reason = reason or "The baseline"
        commit = registry.commit_files(name, capacity, None, reason)
        if len(names) > 1:
            notes += save(home, opened[0], "regroup", f"Duplicates among the suites of {name}", beside=names[1:])
        registry.record(
            ev.Baseline(
                capacity=name,
                version=commit,
                digest=capacity.digest,
                suites=names,
                input_name=opened[0].tasks[0].input_name,
                reason=reason,
                provenance=Provenance(),
            )
        )
        copy.refresh(capacity, registry.store.holds, displace=lambda _: True)
        copy.write(DESIGN, capacity.files[DESIGN])
        home.working_copy(name)  # Opening it notes its places.
    return NewVersion(capacity=name, version="v1", id=commit, digest=capacity.digest, parent=None, notes=notes)


def _places(lab: Path, given: Ingredients) -> Places:
    if len(given.skills) > 1 or any((folder / "SKILL.md").exists() for folder in given.skills):
        raise BadInput("--in-place needs the one folder that holds all the skills.", "Such as --skill .claude/skills.")
    if isinstance(given.prompt, bytes):
        raise BadInput("--in-place needs a prompt that is a file.")
    prompt, skills = (
        path and Path(os.path.relpath(path.absolute(), lab)).as_posix()
        for path in (given.prompt, *given.skills, None)[:2]
    )
    return Places(prompt=prompt, skills=skills)


def _first_version(found: Capacity, given: Ingredients) -> Capacity:
    files = dict(found.files)
    files |= {
        name: path if isinstance(path, bytes) else read_file(path)
        for name, path in ((PROMPT, given.prompt), (TOOLS, given.tools))
        if path
    }
    for folder in given.skills:
        inside = read_folder(folder)
        if not any(path == "SKILL.md" or path.endswith("/SKILL.md") for path in inside):
            raise BadInput(f"There is no SKILL.md in {folder}.", "Name a skill's folder, or a folder of skills.")
        prefix = f"skills/{folder.resolve().name}/" if "SKILL.md" in inside else "skills/"
        files |= {prefix + path: data for path, data in inside.items()}
    if not files and not given.agent:
        raise BadInput("A capacity needs a prompt.", "Name its file with --prompt.")
    changes = {"model": given.model, "agent": given.agent and OutsideAgent(command=command_words(given.agent))}
    if DESIGN not in files or any(changes.values()):
        design = found.design if DESIGN in files else Design()
        files[DESIGN] = design_file(design.but(**{key: value for key, value in changes.items() if value}))
    return Capacity(files)


def propose(home: Home, name: str, reason: str, grounds: Grounds, force: bool) -> NewVersion:
    """With `force`, what the gate would refuse for free is committed all the same, and refused there."""
    require_reason(reason)
    registry, suites = home.registry, home.suites_of(name)
    live, capacity = registry.live(name), home.working_copy(name).read_whole()
    parent, provenance = registry.load(live), _provenance(home, name, grounds, force)
    if conflicted := [path for path, data in capacity.files.items() if CONFLICT.search(data)]:
        raise Refused(f"{conflicted[0]} still holds conflict markers.", "Settle the conflict first.")
    fault = change.fault(capacity, parent, suites) or unaffordable(capacity, suites, home.settings.limits.task)
    if fault and not force:
        raise Refused(f"This cannot be proposed. {fault}", f"Edit the files in registry/{name}/, then propose again.")
    components = [] if fault else capacity.changed_from(parent)
    if unchanged := [claimed for claimed in grounds.claim if claimed not in components]:
        raise BadInput(f"{unchanged[0]} is not among the changed components.", f"They are: {listing(components, 20)}.")
    open_tasks = [task for suite in suites for task in suite.split(*OPEN_SPLITS)]
    if provenance.target and not any(provenance.target in task.tags for task in suites[0].split("heldout")):
        raise BadInput(
            f"No held-out task has the tag {provenance.target!r}.", f"See `tec suite show {suites[0].name}`."
        )
    notes = [fault] if fault else require_valid(capacity) + evidence.copied_training_text(capacity, parent, open_tasks)
    notes += filter(None, [change.oversize(capacity, home.settings.policy)])
    return _described(registry.propose(live, capacity, reason, provenance), live, capacity, parent, components, notes)


def _provenance(home: Home, name: str, grounds: Grounds, force: bool) -> Provenance:
    source = home.registry.find(f"{name}@{grounds.source.rpartition('@')[2]}") if grounds.source else None
    base = home.registry.origin(source).provenance.but(rebased_from=source.id, rivals=[]) if source else Provenance()
    runs = {run_id: home.journal.run(run_id) for run_id in grounds.runs}
    unknown = [run_id for run_id, run in runs.items() if not run]
    if (unknown and not force) or not (runs or grounds.feedback.strip() or source):
        latest = home.journal.runs(name, 1)
        cite = f"--run {latest[0].run} (the latest)" if latest else f"--run ID (from `tec run {name}`)"
        raise BadInput(
            f"There is no run {unknown[0]!r}." if unknown else "A proposal needs evidence.",
            f"Give {cite}, or --feedback TEXT.",
        )
    return base.but(
        runs=[*base.runs, *filter(None, runs.values())],
        unknown_runs=[*base.unknown_runs, *unknown],
        feedback="\n".join(filter(None, [base.feedback, grounds.feedback])),
        refs=[*base.refs, *grounds.refs],
        claim=list(grounds.claim) or base.claim,
        target=grounds.target.casefold() if grounds.target else base.target,
    )


def rebase(home: Home, reference: str, edit: bool) -> NewVersion:
    registry = home.registry
    with registry.locked():
        old = registry.find(reference)
        live, base = registry.live(old.capacity), registry.parent(old)
        if old.was_live or not base:
            raise Refused(f"{old} has been live, so it is no candidate.", "Name one, as NAME@vN.")
        if base.id == live.id:
            raise Refused(f"{old} is on the live version already.", f"Run `tec gate {old}`.")
        parent = registry.load(live)
        merged, conflicts = _merge(
            home, parent, registry.load(base), registry.load(old), [live.label, base.label, old.label]
        )
        if conflicts:
            raise _conflict(home, old, merged, conflicts, edit)
        if fault := change.fault(merged, parent, home.suites_of(old.capacity)):
            raise Refused(f"{old} cannot be carried onto {live.label}. {fault}")
        origin = registry.origin(old)
        version = registry.propose(live, merged, origin.reason, origin.provenance.but(rebased_from=old.id))
        if old.status != "rejected":
            registry.record(ev.Rejected(capacity=old.capacity, version=old.id, reason=f"Rebased as {version.label}"))
    return _described(version, live, merged, parent, merged.changed_from(parent), [])


def _merge(
    home: Home, ours: Capacity, base: Capacity, theirs: Capacity, labels: list[str]
) -> tuple[Capacity, list[str]]:
    files, conflicts = {}, []
    for path in sorted({*ours.files, *theirs.files}):
        mine, old, other = (capacity.files.get(path) for capacity in (ours, base, theirs))
        merged = other if mine == old else mine
        if len({mine, old, other}) == 3:
            merged, clean = home.registry.store.merge_text(mine or b"", old or b"", other or b"", labels)
            conflicts += [] if clean and mine is not None and other is not None else [path]
        if merged is not None:
            files[path] = merged
    return Capacity(files), conflicts


def _conflict(home: Home, old: Version, merged: Capacity, conflicts: list[str], edit: bool) -> Refused:
    shown = [f"{path}:\n{_clash(merged.files[path])}" for path in conflicts]
    remedy = f"Nothing was changed. To settle it by hand, run `tec rebase {old} --edit`."
    if edit:
        aside = (
            home.working_copy(old.capacity)
            .refresh(merged, home.registry.store.holds, displace=lambda _: True)
            .set_aside
        )
        remedy = f"Settle it in your files, then run `tec propose {old.capacity} --from {old.label} -m REASON`."
        remedy += f" Your other edits are in {aside[0].parent}." if aside else ""
    return Refused(f"{old} and the live version changed the same lines.\n\n" + "\n".join(shown) + "\n", remedy)


def _clash(data: bytes) -> str:
    blocks = re.findall(rb"^<{7} .*?^>{7} [^\n]*\n?", data, re.MULTILINE | re.DOTALL)
    return b"".join(blocks).decode(errors="replace") or "Both changed or removed this file.\n"


def _described(
    version: Version, live: Version, capacity: Capacity, parent: Capacity, components: list[str], notes: list[str]
) -> NewVersion:
    return NewVersion(
        capacity=version.capacity,
        version=version.label,
        id=version.id,
        digest=version.digest,
        parent=live.label,
        components=components,
        diff=diff_of(parent, capacity),
        notes=notes,
    )
