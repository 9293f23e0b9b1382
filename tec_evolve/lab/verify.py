"""Recheck the whole history, and recompute every verdict from its stored scores."""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import DESIGN
from tec_evolve.core.errors import BadInput, Damaged, TecError
from tec_evolve.core.parsing import parse_mapping
from tec_evolve.core.record import Record, digest
from tec_evolve.core.verdict import Case
from tec_evolve.gate.judging import MEASURED, gain_in, judge
from tec_evolve.gate.scoreboard import Scoreboard
from tec_evolve.lab.home import Home
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.replay import replay
from tec_evolve.registry.state import State, Version
from tec_evolve.stats.betting import alpha_of_try

TOLERANCE = 1e-3


class Verification(Record):
    ok: bool = True
    events: int = 0
    versions: int = 0
    verdicts: int = 0
    problems: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)


def verify(home: Home) -> Verification:
    try:
        result = verify_ledger(home.registry)
        result.problems += _suite_problems(home, result.notes)
    except Damaged as error:
        result = Verification(problems=[error.cause])
    for name in () if result.problems or home.registry_only else home.registry.state.lab.capacities:
        result.notes += [
            f"The tag {name}/{one.label} was rebuilt from the ledger." for one in home.registry.retag(name)
        ]
    return result.but(ok=not result.problems)


def verify_ledger(registry: Registry) -> Verification:
    result = Verification()
    try:
        for event, state in replay(registry):
            result.events += 1
            if isinstance(event, ev.Gated):
                result.verdicts += 1
                result.problems += _verdict_problems(event, state)
        for version in (version for name in registry.state.lab.capacities for version in registry.versions(name)):
            result.versions += 1
            result.problems += _version_problems(registry, version)
    except TecError as error:
        result.problems.append(error.cause)
    return result


def _verdict_problems(event: ev.Gated, state: State) -> Iterator[str]:
    verdict = event.verdict
    subject = f"The verdict on {verdict.capacity}@{verdict.version} (event {event.number})"
    if digest(verdict.policy) != verdict.bound.policy:
        yield f"{subject} states another policy than it is bound to."
    if not event.case:
        return
    if not _is_the_try_begun(event.case, state) or (verdict.goal, verdict.bound.candidate) != (
        event.case.plan.goal,
        event.case.plan.bound.candidate,
    ):
        yield f"{subject} is not that of the try that was begun."
    try:
        checks = judge(Scoreboard(event.case, verdict.policy, event.samples))
    except Damaged:
        yield f"{subject} lacks scores that its checks need."
        return
    for name in MEASURED:
        stated, found = verdict.checks[name].status, checks[name].status if name in checks else "skipped"
        if stated != found:
            yield f"{subject} says {name}: {stated}, and its scores give {found}."
    ours, theirs = dict(gain_in(checks) or ()), dict(verdict.gain or ())
    if ours.keys() != theirs.keys() or any(abs(ours[key] - theirs[key]) > TOLERANCE for key in ours):
        yield f"{subject} states a gain that its scores do not give."


def _is_the_try_begun(case: Case, state: State) -> bool:
    """The same level and the same tasks in the same order, but for any that were dropped since."""
    plan = case.plan
    entry = next(entry for entry in state.tries(plan.bound.parent) if entry.draw == plan.draw)
    begun = state.event_as(ev.TryBegun, entry.begun).plan
    members = state.members(plan.suite)
    for before, now in ((begun.tasks, plan.tasks), (begun.rest, plan.rest)):
        used = {task.id for task in now}
        if [task.id for task in before if task.id in used or members.get(task.id) == "heldout"] != [
            task.id for task in now
        ]:
            return False
    return plan.but(tasks=[], rest=[]) == begun.but(tasks=[], rest=[]) and plan.alpha == alpha_of_try(plan.number)


def _version_problems(registry: Registry, version: Version) -> Iterator[str]:
    try:
        capacity = registry.load(version)
        if registry.store.commit_header(version.id)[1] != [version.parent] * bool(version.parent):
            yield f"The commit of {version} has another parent than the ledger says."
    except TecError as error:
        yield f"{version}: {error.cause}"
        return
    # `files` says where this checkout writes, which is never another person's to set.
    with suppress(BadInput):
        if parse_mapping(capacity.text(DESIGN), DESIGN).get("files"):
            yield f"{version} names places on disk, which no version may."


def _suite_problems(home: Home, notes: list[str]) -> Iterator[str]:
    for name in () if home.registry_only else home.registry.state.lab.suites:
        if not (home.shelf.folder / name).exists():
            notes.append(f"The files of the suite {name} are not here, so its seal was not checked.")
            continue
        try:
            home.suite(name)
        except TecError as error:
            yield str(error)
