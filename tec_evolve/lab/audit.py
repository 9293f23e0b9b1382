"""The trail of every version that was live and, on the audit split, whether its gain lasted."""

import math

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Spend, total
from tec_evolve.core.errors import BadInput, ModelGone
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Terms
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import Gain
from tec_evolve.engine.runs import paired_gain
from tec_evolve.lab.history import Entry, entry
from tec_evolve.lab.home import Home
from tec_evolve.lab.trail import Spell, spells
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import sample

ALPHA = alpha_of_try(1)


class Measured(Record):
    version: str
    score: float
    over_parent: Gain | None
    over_baseline: Gain | None
    fixes_kept: float | None = Field(description="Of the tasks that it fixed, the share that the live version passes")
    undone_by: str | None = Field(description="The first later version that is significantly worse than it")
    per_task: dict[str, float | None]


class Payback(Record):
    unit: str
    invested: float
    saving_per_task: float
    tasks: int | None = Field(description="None if it never repays")


class Audit(Record):
    capacity: str
    trail: list[Spell]
    versions: dict[str, Entry]
    invested: Spend = Field(description="All evolving and gating, of the candidates that failed too")
    audit_tasks: int = 0
    measured: list[Measured] = Field(default_factory=list)
    payback: Payback | None = None
    notes: list[str] = Field(default_factory=list)


def audit(home: Home, name: str) -> Audit:
    registry = home.registry
    versions, spends = registry.versions(name), []
    for event in (event for version in versions for event in registry.events(version)):
        if isinstance(event, ev.Gated):
            spends.append(event.verdict.spend)
        elif isinstance(event, ev.Proposed) and not event.provenance.rebased_from:
            spends.append(event.provenance.spend)
    entries = {version.label: entry(home, version) for version in versions if version.was_live}
    return Audit(capacity=name, trail=spells(registry, name), versions=entries, invested=total(spends))


def measure(home: Home, name: str, value: float | None, terms: Terms) -> Audit:
    from tec_evolve.engine.runs import scored_attempts
    from tec_evolve.engine.worker import Job

    result, suite = audit(home, name), home.suites_of(name)[0]
    tasks = sample(suite.split("audit"), home.settings.policy.max_tasks)
    if not tasks:
        remedy = f"Add tasks that no version has seen: `tec suite add {suite.name} FILE --split audit`."
        raise BadInput(f"{suite.name} has no audit split; a suite gets one from 500 tasks up.", remedy)
    scores, spends = dict[str, dict[str, float]](), dict[str, Spend]()
    with home.running(name, terms) as runner:
        for label in result.versions:
            capacity = home.registry.load(home.registry.find(f"{name}@{label}"))
            try:
                scored = scored_attempts(runner, f"Auditing {label}", [Job(capacity, suite, task) for task in tasks])
            except ModelGone as gone:
                result.notes.append(f"{label} was not measured. {gone.cause}")
                continue
            scores[label] = {task.id: attempt.score.value for task, attempt in scored if attempt.score}
            spends[label] = total(attempt.output.spend for _, attempt in scored if attempt.output)
    bar = home.settings.policy.pass_score
    measured = {label: _measured(label, result, scores, spends[label], tasks, bar) for label in scores}
    first, live = measured.get("v1"), measured.get(result.trail[-1].version)
    payback = _payback(result.invested, first, live, value) if first and live and first is not live else None
    if first and live and first is not live and not payback:
        result.notes.append("The baseline solves nothing, so when the gain repays its cost needs a price and --value.")
    return result.but(audit_tasks=len(tasks), measured=list(measured.values()), payback=payback)


def _measured(
    label: str, audit: Audit, scores: dict[str, dict[str, float]], spend: Spend, tasks: list[Task], bar: float
) -> Measured:
    def gain(of: str, over: str | None) -> Gain | None:
        if over not in scores or over == of:
            return None
        return paired_gain(scores[of], scores[over], tasks, ALPHA)

    def descends(version: str | None) -> bool:
        return bool(version) and (version == label or descends(audit.versions[version or ""].parent))

    parent, own, live = audit.versions[label].parent, scores[label], scores.get(audit.trail[-1].version, {})
    fixed = [
        task
        for task, before in scores.get(parent or "", {}).items()
        if before < bar <= own.get(task, 0) and task in live
    ]
    return Measured(
        version=label,
        score=mean(own.values()),
        over_parent=gain(label, parent),
        over_baseline=gain(label, "v1"),
        fixes_kept=mean(live[task] >= bar for task in fixed) if fixed else None,
        undone_by=next(
            (later for later in scores if descends(later) and (fall := gain(later, label)) and fall.high < 0), None
        ),
        per_task={"calls": spend.calls / len(own), "cost": None if spend.cost is None else spend.cost / len(own)},
    )


def _payback(invested: Spend, first: Measured, live: Measured, value: float | None) -> Payback | None:
    """A solved task is worth `value` dollars or, failing that, what the baseline spent to solve one."""
    priced = None not in (invested.cost, first.per_task["cost"], live.per_task["cost"])
    unit = "cost" if priced and (value or first.per_task["cost"]) else "calls"
    before, after = first.per_task[unit] or 0, live.per_task[unit] or 0
    worth = value if value and unit == "cost" else before / first.score if first.score else None
    if worth is None:
        return None
    saving, spent = (live.score - first.score) * worth - (after - before), getattr(invested, unit)
    tasks = math.ceil(spent / saving) if saving > 0 else None
    return Payback(unit="dollars" if unit == "cost" else unit, invested=spent, saving_per_task=saving, tasks=tasks)
