"""Plan a try: which tasks, in which order, at which level, and whether it is one that was begun before."""

import random
import uuid
from dataclasses import dataclass

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import digest
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import Binding, Plan, TaskRef
from tec_evolve.core.wording import listing
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.worker import Job
from tec_evolve.gate.scoreboard import PARENT
from tec_evolve.gate.trial import Trial
from tec_evolve.registry import rules
from tec_evolve.registry.state import State, SuiteState, Version
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.suite import Suite, sample

# A group counts once, so more of its members than this would cost calls and add nothing.
MOST_PER_GROUP = 10


@dataclass(frozen=True)
class EarlierTry:
    plan: Plan
    gated: ev.Gated | None


def binding(trial: Trial, code: str = "") -> Binding:
    suites = {suite.name: trial.registry.state.need(SuiteState, suite.name).digest for suite in trial.suites}
    candidate, parent = trial.version.digest, trial.parent_version.digest
    return Binding(candidate=candidate, parent=parent, suites=suites, policy=digest(trial.policy), code=code)


def code_of(trial: Trial, runner: Runner) -> str:
    worker = runner.worker
    parts = [*map(worker.agent_code, (trial.candidate, trial.parent)), *map(worker.verifier_code, trial.suites)]
    return digest(parts) if any(parts) else ""


def next_try(state: State, parent_digest: str, suite: Suite) -> int:
    return rules.next_try_number(state, parent_digest, map(key_of, suite.split("heldout")))


def new_plan(trial: Trial, runner: Runner) -> Plan:
    suite, state, target = trial.suites[0], trial.registry.state, trial.provenance.target
    bound, heldout = binding(trial, code_of(trial, runner)), suite.split("heldout")
    members: dict[str, list[Task]] = {}
    for task in sample(heldout, None):
        members.setdefault(task.group, []).append(task)
    groups = [members[name][:MOST_PER_GROUP] for name in sorted(members)]
    random.Random(digest(bound.candidate, bound.parent, bound.suites[suite.name])).shuffle(groups)
    aimed = [not target or any(target in task.tags for task in group) for group in groups]
    if target and not any(aimed):
        tags = listing(sorted({tag for task in heldout for tag in task.tags}), 10) or "none"
        raise BadInput(f"No held-out task of {suite.name} has the tag {target!r}.", f"Its tags are: {tags}.")

    def drawn(on_target: bool) -> list[TaskRef]:
        chosen = [group for group, hit in zip(groups, aimed, strict=True) if hit == on_target]
        return [_drawn(trial, runner, task) for group in chosen[: trial.policy.max_tasks] for task in group]

    number = next_try(state, bound.parent, suite)
    settled = all(runner.gateway.is_deterministic(arm) for arm in (trial.candidate, trial.parent))
    return Plan(
        number=number,
        alpha=alpha_of_try(number),
        goal=trial.goal,
        target=target,
        repeats=1 if settled else trial.policy.repeats,
        bound=bound,
        suite=suite.name,
        basis=state.need(SuiteState, suite.name).basis,
        journal=runner.journal.id,
        draw=uuid.uuid4().hex,
        tasks=drawn(True),
        rest=drawn(False),
    )


def _drawn(trial: Trial, runner: Runner, task: Task) -> TaskRef:
    keys = [runner.worker.key(Job(capacity, None, task)) for capacity in (trial.candidate, trial.parent)]
    return trial.suites[0].reference(task).but(asked=digest(keys)[:12])


def earlier_try(trial: Trial, runner: Runner, wanted: Plan) -> EarlierTry | None:
    """The try that `wanted` would repeat. It is taken up again, so that nobody rolls the dice twice."""
    state = trial.registry.state
    for entry in reversed(state.tries(wanted.bound.parent)):
        plan = state.event_as(ev.TryBegun, entry.begun).plan
        if _question(plan) != _question(wanted):
            continue
        gated = state.event_as(ev.Gated, entry.verdict) if entry.verdict else None
        if gated and rules.stale_models(state, gated.verdict.models):
            return None
        unchanged = gated and gated.verdict.bound.suites.get(plan.suite) == wanted.bound.suites[plan.suite]
        amended = _as_amended(trial, runner, plan)
        # Under another budget, endpoint or wording the journal would not serve it, and it would be drawn afresh.
        asked = {task.asked for task in (*plan.tasks, *plan.rest)}
        journalled = plan.journal == wanted.journal and all(
            task.asked in asked for task in (*amended.tasks, *amended.rest)
        )
        return EarlierTry(amended, gated) if unchanged or journalled else None
    return None


def _question(plan: Plan) -> tuple[object, ...]:
    return plan.bound.candidate, plan.bound.code, plan.suite, plan.basis, plan.goal, plan.target


def _as_amended(trial: Trial, runner: Runner, plan: Plan) -> Plan:
    suite = trial.suites[0]

    def current(tasks: list[TaskRef]) -> list[TaskRef]:
        kept = (suite.by_id[task.id] for task in tasks if task.id in suite.by_id)
        return [_drawn(trial, runner, task) for task in kept if task.split == "heldout"]

    return plan.but(tasks=current(plan.tasks), rest=current(plan.rest))


def guarded_tasks(trial: Trial, plan: Plan) -> list[TaskRef]:
    """Beyond the draw: some open tasks of each suite, the other suites' held-out tasks, and every must_pass task."""
    drawn, guarded = {task.slot for task in (*plan.tasks, *plan.rest)}, dict[str, TaskRef]()
    for suite in trial.suites:
        # Select first: a change may have learnt the training tasks by heart.
        tasks = [*sample(suite.split("select"), None), *sample(suite.split("train"), None)][: trial.policy.open_tasks]
        tasks += sample(suite.split("heldout"), trial.policy.max_tasks) if suite.name != plan.suite else []
        tasks += [task for task in suite.tasks if task.must_pass]
        guarded |= {reference.slot: reference for reference in map(suite.reference, tasks)}
    return [reference for slot, reference in guarded.items() if slot not in drawn]


def anchor_of(trial: Trial) -> Version | None:
    """For `cheaper`: the last version promoted as better, or the baseline, where that is not the parent."""
    anchor = None
    for version in trial.registry.lineage(trial.parent_version) if trial.goal == "cheaper" else ():
        anchor = version if _can_be_measured(trial, version) else anchor
        if version.goal == "better":
            break
    return anchor if anchor != trial.parent_version else None


def _can_be_measured(trial: Trial, version: Version) -> bool:
    """A baseline whose model retired before it was ever scored cannot; its successor takes its place."""
    state = trial.registry.state
    is_retired = any(state.lab.models.get(model) == [] for model in trial.registry.load(version).models)
    if version.verdict or not is_retired:
        return True
    return any(
        state.event_as(ev.Gated, one.verdict).samples.get(PARENT) for one in state.tries(version.digest) if one.verdict
    )
