"""Approve, reject and roll back, and bring the working copy into line."""

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput, Refused, TecError
from tec_evolve.core.record import Record
from tec_evolve.core.wording import count
from tec_evolve.gate.planning import code_of
from tec_evolve.gate.trial import Trial
from tec_evolve.lab.home import Home
from tec_evolve.lab.sharing import require_pass_holds
from tec_evolve.lab.trail import claim_of
from tec_evolve.registry.state import Version
from tec_evolve.suites.suite import Suite


class Decision(Record):
    capacity: str
    version: str
    action: str
    live: str
    claim: str
    notes: list[str] = Field(default_factory=list)


def approve(home: Home, reference: str, reason: str, by_policy: bool = False) -> Decision:
    registry = home.registry
    with registry.locked():
        version = candidate(home, reference)
        replaced = registry.live(version.capacity)
        event = ev.Approved(
            capacity=version.capacity, version=version.id, policy=home.policy_digest, by_policy=by_policy, reason=reason
        )
        registry.rehearse(event)
        # Both must be whole: one is about to serve, and the other is what a rollback returns to.
        target, before = registry.load(version), registry.load(replaced)
        suites = home.suites_of(version.capacity)  # Refuses one that was edited by hand.
        _require_same_code(home, version, suites)
        require_pass_holds(home, version)
        registry.record(event)
        return _decision(home, version, "approved", _refresh(home, version.capacity, target, before))


def _require_same_code(home: Home, version: Version, suites: list[Suite]) -> None:
    """A verifier's or an outside agent's code lies outside the registry, where the ledger's rules cannot see it."""
    if (gated := home.registry.gated(version)) and gated.verdict.bound.code:
        trial = Trial(home.registry, version, suites, home.settings.policy, version.goal or "better")
        with home.running(version.capacity) as runner:
            if code_of(trial, runner) != gated.verdict.bound.code:
                cause = f"The verdict on {version} is void: the code of its verifier or its agent changed after it."
                raise Refused(cause, f"Run `tec gate {version}`.")


def reject(home: Home, reference: str, reason: str) -> Decision:
    registry = home.registry
    with registry.locked():
        version = candidate(home, reference)
        showing_it = home.working_copy(version.capacity).read().digest == version.digest
        registry.record(ev.Rejected(capacity=version.capacity, version=version.id, reason=reason))
        live = registry.live(version.capacity)
        notes = _refresh(home, version.capacity, registry.load(live), None) if showing_it else []
        return _decision(
            home, version, "rejected", notes + [f"The files are those of {live.label} again."] * showing_it
        )


def rollback(home: Home, name: str, to: str | None, reason: str) -> Decision:
    registry = home.registry
    with registry.locked():
        name, _, label = name.partition("@")
        live = registry.live(name)
        if label and not (named := registry.find(f"{name}@{label}")).was_live:
            raise Refused(
                f"{named} was never live, so there is nothing to roll back.", f"To close it, run `tec reject {named}`."
            )
        if label and (to or named != live):
            raise BadInput(
                f"{name}@{label} is ambiguous here.", f"To return to {label}, run `tec rollback {name} --to {label}`."
            )
        version = registry.find(f"{name}@{to.rpartition('@')[2]}") if to else registry.parent(live)
        if not version:
            raise Refused(f"{live} is the baseline, so there is nothing before it.", "Name a version with --to.")
        target = registry.load(version)
        registry.record(ev.RolledBack(capacity=name, version=version.id, replaces=live.id, reason=reason))
        try:
            before = registry.load(live)
        except TecError:
            before = None  # Damage to the version being left must not stand in the way of leaving it.
        notes = _refresh(home, name, target, before)
        for model in (model for model in target.models if registry.state.lab.models.get(model) == []):
            notes.append(f"Its model, {model}, is known to be retired, so {version.label} may not run.")
        return _decision(home, version, "rolled back to", notes)


def restore(home: Home, reference: str) -> Decision:
    """Put a version's files in the working copy. Nothing goes live, and edits that no version holds are set aside."""
    version = home.registry.find(reference)
    result = home.working_copy(version.capacity).refresh(
        home.registry.load(version), home.registry.store.holds, lambda _: True
    )
    return _decision(
        home, version, "files restored from", [f"Your edit is kept in {path}." for path in result.set_aside]
    )


def matching_working_copy(home: Home, name: str) -> str:
    """The open candidate whose files are exactly those on disk; one that passed, if there are several."""
    digest, registry = home.working_copy(name).read_whole().digest, home.registry
    pending = reversed(registry.pending(name))
    if not (same := [version for version in pending if version.digest == digest]):
        raise Refused(f"No open candidate of {name} has the files that are on disk.", "Propose and gate them first.")
    return str(max(same, key=lambda version: version.status == "passed"))


def candidate(home: Home, reference: str) -> Version:
    if "@" not in reference:
        pending = home.registry.pending(reference)
        raise BadInput(
            "Say which version.", f"Such as {pending[-1]}." if pending else f"{reference} has no open candidate."
        )
    return home.registry.find(reference)


def _refresh(home: Home, name: str, target: Capacity, before: Capacity | None) -> list[str]:
    """The decision is on record by now, so a fault here is a note. A hand edit stays, unless its file has to go."""
    gone = before.files.keys() - target.files.keys() if before else set()
    try:
        result = home.working_copy(name).refresh(target, home.registry.store.holds, gone.__contains__)
    except (TecError, OSError) as error:
        return [f"The files were not updated: {error} Mend that, and run `tec restore {name}`."]
    left = [
        f"{path} has edits that were never proposed, so it is not what is live. `tec restore {name}` sets them aside."
        for path in result.left
    ]
    return left + [f"Your edit is kept in {path}." for path in result.set_aside]


def _decision(home: Home, version: Version, action: str, notes: list[str]) -> Decision:
    live, waiting = home.registry.live(version.capacity), home.unpushed
    notes = notes + [f"{count(waiting, 'event')} not pushed: your team does not know until you run `tec push`."] * bool(
        waiting
    )
    return Decision(
        capacity=version.capacity,
        version=version.label,
        action=action,
        live=live.label,
        claim=claim_of(live),
        notes=notes,
    )
