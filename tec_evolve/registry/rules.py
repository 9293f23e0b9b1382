"""How each event changes the state, and when it may not.

Recording and `verify` both go through `apply`, so there is one place that decides what can go live.
"""

from collections import Counter

from tec_evolve.core import events as ev
from tec_evolve.core.errors import Refused
from tec_evolve.core.task import most_exposed
from tec_evolve.core.verdict import CHECKS, AnsweredBy, Verdict, gate_command, outcome_of, replaced_models
from tec_evolve.host.files import checked_name
from tec_evolve.registry.state import (
    CapacityState,
    Exposed,
    HeldoutUses,
    JudgeState,
    Members,
    State,
    SuiteState,
    TaskNotes,
    Tries,
    Version,
    VersionStatus,
    count_try,
)

Deciding = ev.TryBegun | ev.Gated | ev.Approved | ev.OutcomesEvent | ev.RolloutEnded | ev.Rejected | ev.RolledBack
STATUS_AFTER: dict[str, VersionStatus] = {
    "pass": "passed",
    "fail": "failed",
    "inconclusive": "inconclusive",
    "error": "error",
}


def apply(state: State, event: ev.Event, event_id: str) -> None:
    state.put(state.lab.but(events=state.lab.events + 1, format=max(state.lab.format, event.format)))
    match event:
        case ev.LabCreated():
            state.put(state.lab.but(id=event.lab))
        case ev.SuiteChanged():
            _change_suite(state, event, event_id)
        case ev.TaskNoted():
            _add_note(state, event, event_id)
        case ev.NoteWithdrawn():
            _withdraw_note(state, event)
        case ev.SuitesAttached():
            capacity = state.need(CapacityState, event.capacity)
            input_name = event.input_name or capacity.input_name
            state.put(capacity.but(suites=event.suites, input_name=input_name), event.capacity)
        case ev.JudgeChecked():
            if not _stays_unfit(state, event):
                state.put(JudgeState(check=event_id), event.id)
        case ev.ModelChanged():
            state.put(state.lab.but(models=state.lab.models | {event.model: event.answered_by}))
        case ev.Baseline() | ev.Proposed():
            _add_version(state, event, event_id)
        case ev.Merged():
            pass
        case ev.Ablated() | ev.Withdrawn() | ev.CodeAccepted() | ev.Monitored():
            version = state.version(event.capacity, event.version)
            state.put(version.but(events=[*version.events, event_id]), version.capacity, version.id)
        case _:
            version = state.version(event.capacity, event.version)
            _save(state, _decide(state, version.but(events=[*version.events, event_id]), event, event_id))


def _stays_unfit(state: State, event: ev.JudgeChecked) -> bool:
    """Only a check that covers the same replies undoes that finding, or anyone could look for kinder labels."""
    known = state.get(JudgeState, event.id)
    if not known or not event.replies:  # Older releases list no replies, and their latest check counts.
        return False
    earlier = state.event_as(ev.JudgeChecked, known.check)
    if earlier.figures.fitness != "unfit" or replaced_models(earlier.models, event.models):
        return False
    covers = set(earlier.replies) <= set(event.replies) and earlier.figures.labels <= event.figures.labels
    return not covers or event.figures.fitness == "too few labels"


def _decide(state: State, version: Version, event: Deciding, id_: str) -> Version:
    match event:
        case ev.TryBegun():
            if not event.merged:  # A try that was made apart still counts, whatever happened meanwhile.
                require_candidate(state, version)
            _begin_try(state, event, id_)
            if version.is_decided:
                return version
            # An earlier pass must not outlive a later try that was abandoned.
            return version.but(status="candidate", verdict=None, goal=event.plan.goal)
        case ev.Gated():
            return _judge(state, version, event, id_)
        case ev.Approved():
            return _approve(state, version, event)
        case ev.OutcomesWithdrawn():
            lifts_worse = version.settled == "worse" and event.settled != "worse"
            return version.but(settled=event.settled, worse_withdrawn=version.worse_withdrawn or lifts_worse)
        case ev.OutcomesEvent():
            if not event.merged:  # What was read apart still counts, whatever was decided meanwhile.
                _require_rolling_out(version)
            return version.but(settled=event.settled)
        case ev.RolloutEnded():
            return _end_rollout(state, version)
        case ev.Rejected():
            _require_undecided(version)
            return version.but(status="rejected")
        case ev.RolledBack():
            return _roll_back(state, version, event)


def _roll_back(state: State, version: Version, event: ev.RolledBack) -> Version:
    require_no_step(version)
    _require_no_rollout(state, version.capacity)
    capacity = state.need(CapacityState, version.capacity)
    if not version.was_live:
        raise Refused(f"{version} was never live, so it is no rollback.", f"Run `tec gate {version}`.")
    if version.status == "live":
        raise Refused(f"{version} is live already.")
    if version.id in capacity.replaced_baselines:
        raise Refused(f"{version} is a baseline that was replaced.", f"Run `tec restore {version}`, and propose it.")
    if event.replaces != capacity.live:
        raise Refused("Another version went live meanwhile.")
    return _go_live(state, version, "rolled back")


def _approve(state: State, version: Version, event: ev.Approved) -> Version:
    if version.settled == "worse" and version.status == "rolling out":
        raise Refused(f"{version} is worse on live traffic.", f"Run `tec rollback {version.capacity}`.")
    if version.status != "rolling out":
        require_pass(state, version, event.policy)
        _require_no_rollout(state, version.capacity)
    _require_fit_approver(state, version, event)
    if event.share:
        return _roll_out(state, version, event.share)
    capacity = state.need(CapacityState, version.capacity)
    is_shown_better = version.goal == "better" or version.settled == "better"
    state.put(capacity.but(rollout=None, rollouts=0 if is_shown_better else capacity.rollouts), capacity.name)
    return _go_live(state, version, "superseded")


def _roll_out(state: State, version: Version, share: float) -> Version:
    capacity = state.need(CapacityState, version.capacity)
    if capacity.rollout:
        if share == capacity.rollout.share:
            raise Refused(
                f"{version} goes to {share:.0%} of users already.", "To finish the rollout, leave out --share."
            )
        state.put(capacity.but(rollout=capacity.rollout.but(shares=[*capacity.rollout.shares, share])), capacity.name)
    else:
        rollout = ev.Rollout(version=version.id, shares=[share], number=capacity.rollouts + 1)
        state.put(capacity.but(rollout=rollout, rollouts=rollout.number), capacity.name)
    return version.but(status="rolling out")


def _end_rollout(state: State, version: Version) -> Version:
    _require_rolling_out(version)
    capacity = state.need(CapacityState, version.capacity)
    state.put(capacity.but(rollout=None), capacity.name)
    return version.but(status="rolled back")


def _require_rolling_out(version: Version) -> None:
    if version.status != "rolling out":
        raise Refused(f"{version} is not being rolled out.")


def _require_no_rollout(state: State, name: str) -> None:
    if rollout := state.need(CapacityState, name).rollout:
        version = state.version(name, rollout.version)
        remedy = f"Finish it with `tec approve {version}`, or end it with `tec rollback {name}`."
        raise Refused(f"{version} is being rolled out to {rollout.share:.0%} of users.", remedy)


def _require_fit_approver(state: State, version: Version, event: ev.Approved) -> None:
    if event.by_policy and version.goal == "required":
        raise Refused("A required change needs a person's approval.")
    verdict = state.event_as(ev.Gated, version.verdict).verdict
    if not verdict.policy.separate_approver:
        return
    source: str | None = version.id
    while source:
        proposal = state.event_as(ev.Proposed, state.version(version.capacity, source).events[0])
        if event.by_policy or _address(proposal.by) == _address(event.by):
            raise Refused(f"You proposed {version}, and policy.separate_approver wants another person to approve it.")
        source = proposal.provenance.rebased_from


def _address(identity: str) -> str:
    return identity.rpartition("<")[2].casefold()


def _save(state: State, version: Version) -> None:
    state.put(version, version.capacity, version.id)
    capacity = state.need(CapacityState, version.capacity)
    pending = [commit for commit in capacity.pending if commit != version.id]
    if version.status in ("candidate", "passed", "inconclusive", "error"):
        pending.append(version.id)
    if pending != capacity.pending:
        state.put(capacity.but(pending=pending), capacity.name)


def _add_version(state: State, event: ev.Baseline | ev.Proposed, event_id: str) -> None:
    name, first = event.capacity, isinstance(event, ev.Baseline)
    if isinstance(event, ev.Baseline) and event.replaces:
        capacity, parent = _replace_baseline(state, event), None
    elif isinstance(event, ev.Baseline):
        require_unused(state, checked_name(name, "capacity"))
        state.put(state.lab.but(capacities=[*state.lab.capacities, name]))
        capacity = CapacityState(
            name=name, suites=event.suites, input_name=event.input_name, live=event.version, versions=[]
        )
        parent = None
    else:
        capacity, parent = state.need(CapacityState, name), event.parent
        is_known = event.version in (*capacity.versions, *capacity.steps)
        if is_known or not (state.version(name, parent).was_live or event.merged):
            raise Refused("A candidate must be new, and its parent a version that went live.")
        if not set(event.provenance.steps) <= set(capacity.steps):
            raise Refused("The steps that led to a version must be on record before it.")
    status: VersionStatus = "live" if first else "candidate"
    if event.provenance.is_step:
        status, label = "step", f"s{len(capacity.steps) + 1}"
        state.put(capacity.but(steps=[*capacity.steps, event.version]), name)
    else:
        label = f"v{len(capacity.versions) + 1}"
        state.put(capacity.but(versions=[*capacity.versions, event.version]), name)
    version = Version(
        capacity=name,
        id=event.version,
        label=label,
        parent=parent,
        digest=event.digest,
        status=status,
        was_live=first,
        events=[event_id],
    )
    _save(state, version)


def _replace_baseline(state: State, event: ev.Baseline) -> CapacityState:
    capacity = state.need(CapacityState, event.capacity)
    require_never_succeeded(state, capacity)
    if event.replaces != capacity.live or event.version in capacity.versions:
        raise Refused(f"Another baseline of {capacity.name} went live meanwhile.")
    _save(state, state.version(capacity.name, capacity.live).but(status="superseded"))
    return capacity.but(live=event.version, replaced_baselines=[*capacity.replaced_baselines, capacity.live])


def require_never_succeeded(state: State, capacity: CapacityState) -> None:
    for commit in capacity.versions:
        version = state.version(capacity.name, commit)
        if version.parent and (version.was_live or version.status == "rolling out"):
            cause = f"{version} has been live, so the baseline of {capacity.name} can no longer be replaced."
            raise Refused(cause, "Propose the change, and gate it. If it claims no gain, use --goal required.")


def _change_suite(state: State, event: ev.SuiteChanged, event_id: str) -> None:
    name = checked_name(event.suite, "suite")
    old = state.get(SuiteState, name) or SuiteState()
    basis = old.basis if event.action in ("amend", "drop") else event.digest
    state.put(SuiteState(digest=event.digest, basis=basis, events=[*old.events, event_id]), name)
    if event.action == "remove" and (users := state.users_of(name)):
        raise Refused(
            f"{', '.join(users)} is judged on {name}.", "Give it other suites first, with `tec suite attach`."
        )
    if event.exposed:
        state.put(Exposed(keys=sorted(state.exposed.union(event.exposed))))
    splits = dict(state.members(name))
    for task, split in event.placed.items():
        if split:
            splits[task] = most_exposed(split, splits.get(task, split))
        else:
            splits.pop(task, None)
    state.put(Members(splits=splits), name)
    _keep_notes(state, name, state.note_events(name))
    others = [suite for suite in state.lab.suites if suite != name]
    state.put(state.lab.but(suites=others if event.action == "remove" else sorted([*others, name])))


def _add_note(state: State, event: ev.TaskNoted, event_id: str) -> None:
    name = checked_name(event.suite, "suite")
    events = state.note_events(name)
    _keep_notes(state, name, events | {event.task: [*events.get(event.task, []), event_id]})
    state.put(Exposed(keys=sorted(state.exposed | {event.key})))


def _withdraw_note(state: State, event: ev.NoteWithdrawn) -> None:
    """It may be gone already: two people can withdraw a note apart."""
    name, events = checked_name(event.suite, "suite"), {}
    for task, event_ids in state.note_events(name).items():
        events[task] = [event_id for event_id in event_ids if state.note(event_id).id != event.note]
    _keep_notes(state, name, events)


def _keep_notes(state: State, suite: str, events: dict[str, list[str]]) -> None:
    """Notes end with their task, so that a later task of the same id starts with none."""
    if events:
        members = state.members(suite)
        state.put(TaskNotes(events={task: ids for task, ids in events.items() if ids and task in members}), suite)


def _begin_try(state: State, event: ev.TryBegun, event_id: str) -> None:
    count_try(state, event, event_id)
    plan = event.plan
    uses = Counter((state.get(HeldoutUses, plan.suite) or HeldoutUses()).uses)
    uses.update(task.id for task in (*plan.tasks, *plan.rest))
    state.put(HeldoutUses(uses=uses), plan.suite)


def _judge(state: State, version: Version, event: ev.Gated, event_id: str) -> Version:
    verdict, parent = event.verdict, state.version(version.capacity, version.parent or version.id)
    bound = verdict.bound
    if (bound.candidate, bound.parent) != (version.digest, parent.digest):
        raise Refused(f"The verdict is not about {version} and its parent.")
    if not verdict.checks.keys() >= set(CHECKS) or verdict.verdict != outcome_of(verdict.checks.values()):
        raise Refused(f"The verdict on {version} does not follow from its checks.")
    if event.case:
        tries = list(state.tries(parent.digest))
        draws = [entry.draw for entry in tries]
        if event.case.plan.draw not in draws:
            raise Refused(f"The verdict on {version} has no try behind it.")
        position = draws.index(event.case.plan.draw)
        tries[position] = tries[position].but(verdict=event_id)
        state.put(Tries(tries=tries), parent.digest)
    elif verdict.verdict == "pass":
        raise Refused(f"The pass of {version} has no scores behind it.")
    if not verdict.replayed:
        retired: dict[str, list[str]] = {model: [] for model in verdict.retired_models}
        state.put(state.lab.but(models=state.lab.models | verdict.models | retired))
    if version.is_decided:
        return version  # Decided while the gate ran: the scores are kept, and so is the decision.
    return version.but(status=STATUS_AFTER[verdict.verdict], verdict=event_id, goal=verdict.goal_met)


def _go_live(state: State, version: Version, replaced_status: VersionStatus) -> Version:
    capacity = state.need(CapacityState, version.capacity)
    _save(state, state.version(capacity.name, capacity.live).but(status=replaced_status))
    state.put(capacity.but(live=version.id), capacity.name)
    return version.but(status="live", was_live=True)


def require_unused(state: State, name: str) -> None:
    if name.casefold() in map(str.casefold, state.lab.capacities):
        raise Refused(f"A capacity named {name} exists.", f"Edit registry/{name}/ and run `tec propose {name}`.")


def require_no_step(version: Version) -> None:
    if version.status == "step":
        remedy = f"To make a candidate of it, run `tec restore {version}`, and propose that."
        raise Refused(f"{version} is a step of a search, and only a search's result is gated and shipped.", remedy)


def _require_undecided(version: Version) -> None:
    require_no_step(version)
    if version.status == "live":
        raise Refused(f"{version} is live already.", f"To undo that, run `tec rollback {version.capacity}`.")
    if version.was_live:
        back = f"tec rollback {version.capacity} --to {version.label}"
        raise Refused(f"{version} was live before.", f"To return to it, run `{back}`.")
    if version.status == "rolling out":
        remedy = f"Finish that with `tec approve {version}`, or end it with `tec rollback {version.capacity}`."
        raise Refused(f"{version} is being rolled out.", remedy)
    if version.status == "rolled back":
        raise Refused(f"The rollout of {version} was ended.", "Propose the change again to reopen it.")
    if version.status == "rejected":
        raise Refused(f"{version} was rejected.", "Propose the change again to reopen it.")


def require_candidate(state: State, version: Version) -> None:
    _require_undecided(version)
    live = state.version(version.capacity, state.need(CapacityState, version.capacity).live)
    if version.parent != live.id:
        raise Refused(
            f"The parent of {version} is not the live version, {live.label}.",
            f"Run `tec rebase {version}`, and gate the result.",
        )


def require_pass(state: State, version: Version, policy: str) -> None:
    require_candidate(state, version)
    gate = f"Run `{gate_command(version, version.goal)}`."
    if not version.verdict:
        raise Refused(f"{version} has no verdict.", gate)
    verdict = state.event_as(ev.Gated, version.verdict).verdict
    if verdict.verdict != "pass":
        stopped = ", ".join(name for name, check in verdict.checks.items() if check.status == verdict.verdict)
        raise Refused(f"{version} did not pass the gate ({stopped}: {verdict.verdict}).", f"See `tec why {version}`.")
    if moved := what_moved(state, verdict, policy):
        raise Refused(f"The verdict on {version} is stale: {moved}.", gate)


def what_moved(state: State, verdict: Verdict, policy: str) -> str | None:
    suites = state.need(CapacityState, verdict.capacity).suites
    if list(verdict.bound.suites) != suites:
        return "the capacity's suites changed after it"
    for name in suites:
        if state.need(SuiteState, name).digest != verdict.bound.suites[name]:
            return f"the suite {name} changed after it"
    if verdict.bound.policy != policy:
        return "the policy in tec.yaml changed after it"
    if stale := stale_models(state, verdict.models):
        return f"the model behind {stale[0]} changed after it"
    if verdict.rules > 1 and (back := recovered_models(state, verdict)):
        return f"it took {back[0]} for retired, and that model answers again"
    return None


def stale_models(state: State, answered: AnsweredBy) -> list[str]:
    return replaced_models(answered, state.lab.models)


def recovered_models(state: State, verdict: Verdict) -> list[str]:
    return [model for model in verdict.retired_models if state.lab.models.get(model)]
