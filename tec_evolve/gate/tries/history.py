"""What a version scored before this try: the parent's record, and stand-ins for an arm that cannot run any more."""

from tec_evolve.core import events as ev
from tec_evolve.core.provenance import Run
from tec_evolve.core.verdict import AttemptSummary, PastScore, TryPlan
from tec_evolve.gate.context import GateContext
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT, Arm, models_in
from tec_evolve.registry.state import Version
from tec_evolve.stats.summary import mean

FEWEST_ON_RECORD = 10
RUNS_SEARCHED = 50

AttemptsByTask = dict[str, list[AttemptSummary | None]]


def verdicts_with(context: GateContext, version: Version) -> list[tuple[ev.Gated, Arm]]:
    """The verdicts in which the version was measured, oldest first, and as which arm."""
    state = context.registry.state
    events = [(version.verdict, CANDIDATE)]
    events += [(entry.verdict, PARENT) for entry in state.tries(version.digest)]
    return [(state.event_as(ev.Gated, event_id), arm) for event_id, arm in events if event_id]


def recorded_attempts(context: GateContext, version: Version) -> AttemptsByTask:
    """The latest on each task, of those that were scored as they would be today. Blanks are left out."""
    recorded: AttemptsByTask = {}
    for gated, arm in verdicts_with(context, version):
        bound, today = gated.verdict.bound, context.fingerprint
        if gated.verdict.doubt or (bound.scoring, bound.code) != (today.scoring, today.code):
            continue
        amended = _amended_since(context, gated)
        for task, attempts in gated.samples.get(arm.key, {}).items():
            if task not in amended and any(attempts):
                recorded[task] = [None if attempt and attempt.failed_blank else attempt for attempt in attempts]
    return recorded


def _amended_since(context: GateContext, gated: ev.Gated) -> set[str]:
    amended: set[str] = set()
    for suite in context.suites:
        for change in context.registry.state.changes_to(suite.name):
            if change.number > gated.number:
                amended.update(f"{suite.name}/{task}" for task in change.amended)
    return amended


def parent_record(context: GateContext, plan: TryPlan) -> PastScore | None:
    """Its earlier scores on these held-out tasks, or else its last run on open ones."""
    recorded = recorded_attempts(context, context.parent_version)
    by_task, scored = [], []
    for task in plan.tasks:
        attempts = [attempt for attempt in recorded.get(task.full_id, []) if attempt and attempt.score is not None]
        if attempts:
            by_task.append(mean(attempt.score or 0 for attempt in attempts))
            scored += attempts
    if len(by_task) >= FEWEST_ON_RECORD:
        return PastScore(score=mean(by_task), tasks=len(by_task), models=models_in(scored))
    for run in runs_of_parent(context):
        if run.score is not None and _is_like_heldout(context, run, plan):
            return PastScore(score=run.score, tasks=run.tasks_scored, models=run.models)
    return None


def runs_of_parent(context: GateContext) -> list[Run]:
    """This machine's, newest first, and then those that the proposal cites."""
    runs = [*context.runner.journal.runs(context.version.capacity, RUNS_SEARCHED), *context.provenance.runs]
    return [run for run in runs if run.digest == context.parent.digest and not run.picked]


def _is_like_heldout(context: GateContext, run: Run, plan: TryPlan) -> bool:
    """A target tag draws only some tasks, and a memory may hold the training tasks with their answers."""
    if run.suite != plan.suite or plan.target or run.tasks_scored < FEWEST_ON_RECORD:
        return False
    return run.split == "select" or not context.parent.memories
