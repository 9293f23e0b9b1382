"""tec monitor: run the live version afresh on open tasks, and compare it with its record."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Attempt, Spend
from tec_evolve.core.errors import BadInput, ModelGone
from tec_evolve.core.metrics import Floor
from tec_evolve.core.record import Record, digest
from tec_evolve.core.task import OPEN_SPLITS, Task
from tec_evolve.core.verdict import AnsweredBy, add_names, replaced_models
from tec_evolve.core.wording import is_blank
from tec_evolve.engine.scores import note_models, scored_attempts
from tec_evolve.engine.worker import Job
from tec_evolve.gate.context import GateContext
from tec_evolve.gate.tries.history import recorded_attempts
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import RunOptions, option
from tec_evolve.stats.live import FULL_RECORD, has_dropped
from tec_evolve.stats.summary import mean
from tec_evolve.suites import verifiers
from tec_evolve.suites.suite import Suite, sample

MOST_TASKS = 200
Scores = dict[str, list[float]]
"""By a hash of the task, with its answer."""


@dataclass
class Night:
    """The scores of one night, or the record of several."""

    scores: Scores = field(default_factory=dict)
    guards: dict[str, Scores] = field(default_factory=dict)
    models: AnsweredBy = field(default_factory=dict)

    def add(self, suite: Suite, task: Task, score: float, metrics: dict[str, float]) -> None:
        self.scores.setdefault(task.content_id, []).append(score)
        for metric in suite.spec.metrics:
            if metric.guard and metric.name in metrics:
                self.guards.setdefault(metric.name, {}).setdefault(task.content_id, []).append(metrics[metric.name])

    def add_attempt(self, suite: Suite, task: Task, attempt: Attempt) -> None:
        if score := attempt.score:
            self.add(suite, task, score.value, {name: metric.value for name, metric in score.metrics.items()})
            note_models(self.models, attempt)


class GuardAlarm(Record):
    """A guard that is under its floor, or significantly under its record."""

    name: str
    score: float
    floor: float | None = None
    record: float | None = None


class Monitoring(Record):
    capacity: str
    version: str
    status: Literal["steady", "first record", "dropped", "model changed"]
    tasks: int = Field(0, description="Those that were compared with the record, or else all that were run")
    score: float | None = None
    record: float | None = None
    changed_models: list[str] = Field(default_factory=list)
    broken_guards: list[GuardAlarm] = Field(default_factory=list)
    spend: Spend = Field(default_factory=Spend)

    @property
    def is_alarm(self) -> bool:
        return self.status in ("dropped", "model changed")


class MonitorOptions(RunOptions):
    reset: str | None = option(None, "Take these scores as the new record.", "REASON")


def monitor(home: Home, name: str, options: MonitorOptions) -> Monitoring:
    registry, suite = home.registry, home.require_suites_of(name)[0]
    live = registry.live(name)
    tasks = sample(suite.split(*OPEN_SPLITS), MOST_TASKS)
    if not tasks:
        remedy = f"Add some with `{suite.command_to_add('select')}`."
        raise BadInput(f"{suite.name} has no train or select tasks, and held-out ones are for the gate.", remedy)
    if options.reset is not None and is_blank(options.reset):
        raise BadInput("A reset needs a reason, which goes on record.")
    result = Monitoring(capacity=name, version=live.label, status="first record")
    scoring = digest(suite.spec.but(shares=None), verifiers.scoring_rules(suite.verifiers))
    try:
        with home.running(name, options) as runner:
            context = GateContext(registry, live, [suite], runner, "better")
            stored, record = Night(), Night()
            if options.reset is None:
                stored = _stored_record(context, scoring)
                record = _record(context, tasks, stored)
            tonight = _run_afresh(context, suite, tasks)
    except ModelGone as gone:
        return result.but(status="model changed", changed_models=[gone.model])
    compared = [task for task in tonight.scores if task in record.scores]
    result = result.but(
        tasks=len(compared or tonight.scores),
        score=_mean_of(tonight.scores, compared or tonight.scores),
        record=_mean_of(record.scores, compared) if compared else None,
        changed_models=replaced_models(record.models, tonight.models),
        broken_guards=_broken_guards(suite, tonight, record, stored) if options.reset is None else [],
        spend=runner.meter.spent,
    )
    if result.changed_models:
        return result.but(status="model changed")
    if result.broken_guards or _has_fallen(tonight.scores, record.scores):
        return result.but(status="dropped")
    scores = _extended(record.scores, tonight.scores)
    guards = {name: _extended(record.guards.get(name, {}), values) for name, values in tonight.guards.items()}
    if (scores, guards) != (stored.scores, stored.guards):
        event = ev.Monitored(
            capacity=name, version=live.id, scoring=scoring, scores=scores, guards=guards, models=tonight.models
        )
        registry.record(event.but(reason=options.reset or ""))
    return result.but(status="steady") if compared else result


def _mean_of(scores: Scores, tasks: Iterable[str]) -> float:
    return mean(mean(scores[task]) for task in tasks)


def _has_fallen(tonight: Scores, record: Scores) -> bool:
    return has_dropped([mean(tonight[task]) - mean(record[task]) for task in tonight if task in record])


def _extended(record: Scores, tonight: Scores) -> Scores:
    """A full record stays as it is, so that a slow decline cannot drag it along."""
    return record | {task: [*record.get(task, []), *scores][:FULL_RECORD] for task, scores in tonight.items()}


def _broken_guards(suite: Suite, tonight: Night, record: Night, stored: Night) -> list[GuardAlarm]:
    """Only a reset stores a record that is under a floor. That accepts it, and then only a further fall counts."""
    broken = []
    for metric in suite.spec.metrics:
        if not (now := tonight.guards.get(metric.name)):
            continue
        alarm = GuardAlarm(name=metric.name, score=_mean_of(now, now))
        then, accepted = record.guards.get(metric.name, {}), stored.guards.get(metric.name)
        if isinstance(metric.guard, Floor):
            if not metric.guard.is_above(alarm.score):
                continue
            if not (accepted and metric.guard.is_above(_mean_of(accepted, accepted))):
                broken.append(alarm.but(floor=metric.guard.at_least))
                continue
        if _has_fallen(now, then):
            broken.append(alarm.but(record=_mean_of(then, then)))
    return broken


def _stored_record(context: GateContext, scoring: str) -> Night:
    for event in reversed(context.registry.events(context.version)):
        if isinstance(event, ev.Monitored) and event.scoring == scoring:
            return Night(event.scores, event.guards, event.models)
    return Night()


def _record(context: GateContext, tasks: list[Task], stored: Night) -> Night:
    """What earlier nights stored or, failing that, earlier scores. Older releases stored no guards."""
    if not stored.scores:
        return _earlier_scores(context, tasks)
    if not stored.guards and any(metric.guard for metric in context.suites[0].spec.metrics):
        return Night(stored.scores, _earlier_scores(context, tasks).guards, stored.models)
    return stored


def _earlier_scores(context: GateContext, tasks: list[Task]) -> Night:
    """Those in its verdicts and in this machine's journal."""
    suite, worker = context.suites[0], context.runner.worker
    in_verdicts = recorded_attempts(context, context.version)
    earlier = Night()
    for task in tasks:
        for attempt in in_verdicts.get(f"{suite.name}/{task.id}", [])[:1]:  # Later ones are of flipped tasks only.
            if attempt and attempt.score is not None:
                earlier.add(suite, task, attempt.score, attempt.metrics)
                add_names(earlier.models, attempt.models)
        job = Job(context.candidate, suite, task)
        if task.content_id not in earlier.scores and worker.reusable(job):
            earlier.add_attempt(suite, task, worker.attempt(job))
    return earlier


def _run_afresh(context: GateContext, suite: Suite, tasks: list[Task]) -> Night:
    runner, capacity, draw = context.runner, context.candidate, uuid.uuid4().hex
    repeats = 1 if runner.gateway.is_deterministic(capacity, suite.user_models) else context.policy.repeats
    jobs = [Job(capacity, suite, task, repeat, draw) for task in tasks for repeat in range(repeats)]
    tonight = Night()
    for task, attempt in scored_attempts(runner, f"Monitoring {context.version}", jobs):
        tonight.add_attempt(suite, task, attempt)
    # A stored score names the judge of its own day, so what answered tonight comes first.
    tonight.models |= {model: sorted(names) for model, names in runner.gateway.answered.items()}
    return tonight
