"""tec propose and tec rebase: make a candidate, from the working copy or from another candidate's change."""

import re

from pydantic import Field

from tec_evolve.agent.validity import require_valid, unaffordable
from tec_evolve.core import events as ev
from tec_evolve.core.capacity import DESIGN, Capacity
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.provenance import Provenance
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.evolve import complaints
from tec_evolve.gate.checks import change, evidence
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import Names, option
from tec_evolve.lab.setup.suite_change import require_reason
from tec_evolve.lab.share.left_behind import require_caught_up
from tec_evolve.registry.file_diffs import FileDiff, diff_of
from tec_evolve.registry.rules import require_no_step
from tec_evolve.registry.state import Version
from tec_evolve.suites.suite import Suite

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
    trial: str = Field("", description="For a baseline: the command that tries it on one task")


class ProposeOptions(Record):
    """The evidence that a proposal cites, and what it claims."""

    run: Names = option((), "A run that led to it.", "ID")
    feedback: str = option("", "Feedback that led to it.", "TEXT")
    thumbs: bool = option(False, "Cite the logged replies that users gave a thumb down, and their complaints.")
    ref: Names = option((), "A ticket or a discussion.", "URL")
    claim: Names = option((), "What carries the gain, such as prompt or skill:NAME.", "COMPONENT")
    target: str | None = option(None, "Test the gain on this tag, and only harm on the rest.", "TAG")
    source: str | None = option(None, "Keep the evidence of this version.", "vN", flag="--from")
    force: bool = option(False, "Commit even what the gate is sure to refuse.")


def propose(home: Home, name: str, reason: str, options: ProposeOptions) -> NewVersion:
    require_reason(reason)
    registry, suites = home.registry, home.suites_of(name)
    live = registry.live(name)
    parent = registry.load(live)
    copy = home.working_copy(name)
    capacity = copy.read_whole(like=parent)
    if not options.force:
        require_caught_up(home, live, capacity)
    if options.thumbs:
        options = options.but(feedback=f"{options.feedback}\n{_thumbs_down(home.require_suites_of(name)[0])}".strip())
    provenance = _provenance(home, name, options)
    if options.thumbs:
        provenance = provenance.but(remarks=complaints.cited(suites[0].split("train"), parent, capacity))
    for path, data in capacity.files.items():
        if CONFLICT.search(data):
            raise Refused(f"{path} still holds conflict markers.", "Settle the conflict first.")
    fault = change.fault(capacity, parent, suites, copy.places)
    fault = fault or unaffordable(capacity, suites, home.settings.limits.task)
    if fault and not options.force:
        raise Refused(f"This cannot be proposed. {fault}", f"Edit the files in registry/{name}/, then propose again.")
    components = [] if fault else capacity.changed_from(parent)
    for claimed in options.claim:
        if claimed not in components:
            raise BadInput(f"{claimed} is not among the changed components.", f"They are: {listing(components, 20)}.")
    if provenance.target:
        _require_heldout_tag(home.require_suites_of(name)[0], provenance.target)
    notes = [fault] if fault else _warnings(capacity, parent, suites)
    if not fault and (too_large := change.oversize(capacity, home.settings.policy)):
        notes.append(too_large)
    if home.lacks_suite(name):
        notes.append(f"It waits until {name} has a suite. The gate says how to get one.")
    version = registry.propose(live, capacity, reason, provenance)
    copy.left_behind.unlink(missing_ok=True)
    if DESIGN in copy.differences(capacity):  # Its layout was written in.
        copy.write(DESIGN, capacity.files[DESIGN])
    return _describe_candidate(version, live, capacity, parent, components, notes)


def _thumbs_down(suite: Suite) -> str:
    """Only training tasks are quoted."""
    disliked = [(task, task.logged) for task in suite.split("train") if task.logged and task.logged.liked is False]
    if not disliked:
        raise BadInput(f"No training task of {suite.name} has a thumb down.", "Give --run ID, or --feedback TEXT.")
    quoted = [f'"{excerpt(task.text)}" got "{excerpt(logged.reply)}"' for task, logged in disliked[:3]]
    return f"Users gave a thumb down to {count(len(disliked), 'logged reply', 'logged replies')}: {'; '.join(quoted)}."


def _require_heldout_tag(suite: Suite, tag: str) -> None:
    if not any(tag in task.tags for task in suite.split("heldout")):
        raise BadInput(f"No held-out task has the tag {tag!r}.", f"See `tec suite show {suite.name}`.")


def _warnings(capacity: Capacity, parent: Capacity, suites: list[Suite]) -> list[str]:
    open_tasks = []
    for suite in suites:
        open_tasks += suite.split(*OPEN_SPLITS)
    return require_valid(capacity) + evidence.copied_training_text(capacity, parent, open_tasks)


def _provenance(home: Home, name: str, options: ProposeOptions) -> Provenance:
    inherited = Provenance()
    if options.source:
        source = home.registry.find(f"{name}@{options.source.rpartition('@')[2]}")
        inherited = home.registry.origin(source).provenance.but(rebased_from=source.id, rivals=[])
        if inherited.is_step:  # What a person makes of a step is a candidate, and no part of its search.
            inherited = inherited.but(is_step=False, search="", steps=[], gain=None, open_scores=[])
    runs, unknown = [], []
    for run_id in dict.fromkeys(options.run):
        if run := home.journal.run(run_id):
            runs.append(run)
        else:
            unknown.append(run_id)
    if unknown and not options.force:
        raise BadInput(f"There is no run {unknown[0]!r}.", _how_to_cite(home, name))
    if not (options.run or options.feedback.strip() or options.source):
        raise BadInput("A proposal needs evidence.", _how_to_cite(home, name))
    return inherited.but(
        runs=[*inherited.runs, *runs],
        unknown_runs=[*inherited.unknown_runs, *unknown],
        feedback="\n".join(filter(None, [inherited.feedback, options.feedback])),
        refs=[*inherited.refs, *options.ref],
        claim=list(options.claim) or inherited.claim,
        target=options.target.casefold() if options.target else inherited.target,
    )


def _how_to_cite(home: Home, name: str) -> str:
    latest = home.journal.runs(name, 1)
    flag = f"--run {latest[0].run} (the latest)" if latest else f"--run ID (from `tec run {name}`)"
    return f"Give {flag}, or --feedback TEXT."


def _describe_candidate(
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


def rebase(home: Home, reference: str, edit: bool) -> NewVersion:
    registry = home.registry
    with registry.editing():
        old = registry.find(reference)
        require_no_step(old)
        live, base = registry.live(old.capacity), registry.parent(old)
        if old.was_live or not base:
            raise Refused(f"{old} has been live, so it is no candidate.", "Name one, as NAME@vN.")
        if base.id == live.id:
            raise Refused(f"{old} is on the live version already.", f"Run `tec gate {old}`.")
        parent = registry.load(live)
        labels = [live.label, base.label, old.label]
        merged, conflicts = registry.store.merge(parent, registry.load(base), registry.load(old), labels)
        if conflicts:
            raise _conflict_error(home, old, merged, conflicts, edit)
        if fault := change.fault(merged, parent, home.suites_of(old.capacity), home.working_copy(old.capacity).places):
            raise Refused(f"{old} cannot be carried onto {live.label}. {fault}")
        origin = registry.origin(old)
        version = registry.propose(live, merged, origin.reason, origin.provenance.but(rebased_from=old.id))
        if not old.is_decided:
            registry.record(ev.Rejected(capacity=old.capacity, version=old.id, reason=f"Rebased as {version.label}"))
    return _describe_candidate(version, live, merged, parent, merged.changed_from(parent), [])


def _conflict_error(home: Home, old: Version, merged: Capacity, conflicts: list[str], edit: bool) -> Refused:
    """With `edit`, the files are first written to the working copy, conflict markers included."""
    shown = [f"{path}:\n{_conflict_blocks(merged.files[path])}" for path in conflicts]
    remedy = f"Nothing was changed. To settle it by hand, run `tec rebase {old} --edit`."
    if edit:
        result = home.check_out(old.capacity, merged, displace=lambda _: True)
        remedy = f"Settle it in your files, then run `tec propose {old.capacity} --from {old.label} -m REASON`."
        if result.set_aside:
            remedy += f" Your other edits are in {result.set_aside[0].parent}."
    return Refused(f"{old} and the live version changed the same lines.\n\n" + "\n".join(shown) + "\n", remedy)


def _conflict_blocks(data: bytes) -> str:
    blocks = re.findall(rb"^<{7} .*?^>{7} [^\n]*\n?", data, re.MULTILINE | re.DOTALL)
    return b"".join(blocks).decode(errors="replace") or "Both changed or removed this file.\n"
