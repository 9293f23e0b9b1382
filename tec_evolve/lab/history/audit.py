"""tec audit: every version that was live and, on the audit split, whether its gain lasted."""

import math
from dataclasses import dataclass

from pydantic import Field

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput, ModelGone
from tec_evolve.core.figures import Gain, Result
from tec_evolve.core.record import Record
from tec_evolve.engine.scores import ScoreTable, score_table
from tec_evolve.gate.judges import judge_records
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.timeline import LivePeriod, RolloutPeriod, Timeline
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import RunOptions
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.paired import result_of_all
from tec_evolve.stats.summary import gain_of, mean
from tec_evolve.suites.suite import sample

ALPHA = alpha_of_try(1)


class Measured(Record):
    version: str
    score: float
    tasks: int = Field(description="Those that it has a score for. An error is no score")
    over_parent: Gain | None
    over_baseline: Gain | None
    fixes_kept: float | None = Field(description="Of the tasks that it fixed, the share that the live version passes")
    undone_by: str | None = Field(description="The first later version that is significantly worse than it")
    per_task: dict[str, float | None]


class LikelyChain(Record):
    """Versions that followed one another as likely better, taken together."""

    start: str = Field(description="The parent of the first")
    steps: list[str]
    gain: Gain
    rung: Result


class Payback(Record):
    unit: str
    invested: float
    saving_per_task: float
    tasks: int | None = Field(description="None if it never repays")


class Audit(Record):
    capacity: str
    trail: list[LivePeriod]
    rollouts: list[RolloutPeriod] = Field(default_factory=list)
    versions: dict[str, VersionSummary]
    invested: Spend = Field(description="All evolving and gating, of the candidates that failed too")
    audit_tasks: int = 0
    measured: list[Measured] = Field(default_factory=list)
    likely_chains: list[LikelyChain] = Field(default_factory=list)
    payback: Payback | None = None
    notes: list[str] = Field(default_factory=list)


def audit(home: Home, name: str) -> Audit:
    versions = home.registry.versions(name)
    timeline = Timeline(home.registry, versions)
    summaries = {version.label: summarise(home, version) for version in versions if version.was_live}
    return Audit(
        capacity=name, trail=timeline.live, rollouts=timeline.rollouts, versions=summaries, invested=timeline.invested
    )


def measure(home: Home, name: str, value: float | None, options: RunOptions) -> Audit:
    """Run every version that was live on the audit split. `value` is what one solved task is worth, in dollars."""
    result, suite = audit(home, name), home.require_suites_of(name)[0]
    policy = home.settings.policy
    tasks = sample(suite.split("audit"), policy.max_tasks)
    if not tasks:
        remedy = f"Add tasks that no version has seen: `{suite.command_to_add('audit')}`."
        raise BadInput(f"{suite.name} has no audit split; a suite gets one from 500 tasks up.", remedy)
    scores: dict[str, ScoreTable] = {}
    with home.running(name, options) as runner:
        for label in result.versions:
            capacity = home.registry.load(home.registry.find(f"{name}@{label}"))
            try:
                scores[label] = score_table(runner, f"Auditing {label}", capacity, suite, tasks)
            except ModelGone as gone:
                result.notes.append(f"{label} was not measured. {gone.cause}")
    live_label = result.trail[-1].version
    lineage = _ScoredLineage(scores, result.versions, live_label, policy.pass_score)
    measured = {label: lineage.measured(label) for label in scores}
    baseline, live = measured.get(lineage.baseline), measured.get(live_label)
    payback = None
    if baseline and live and baseline is not live:
        payback = _payback(result.invested, baseline, live, value)
        if not payback:
            result.notes.append(
                "The baseline solves nothing, so when the gain repays its cost needs a price and --value."
            )
    chains = lineage.likely_chains()
    if not all(judge.is_trusted for judge in judge_records(home.registry.state, [suite], home.registry.known_models)):
        result.notes.append("These scores come from a judge that has not passed a check, so they prove nothing.")
        chains = [chain.but(rung=Result.LIKELY) if chain.rung == Result.PROVED else chain for chain in chains]
    return result.but(audit_tasks=len(tasks), measured=list(measured.values()), likely_chains=chains, payback=payback)


@dataclass(frozen=True)
class _ScoredLineage:
    scores: dict[str, ScoreTable]
    """By the version's label."""
    versions: dict[str, VersionSummary]
    live: str
    pass_score: float

    @property
    def baseline(self) -> str:
        return [label for label, version in self.versions.items() if not version.parent][-1]

    def measured(self, label: str) -> Measured:
        own = self.scores[label]
        spend, tasks = own.spend, len(own.by_task)
        cost = None if spend.cost is None else spend.cost / tasks
        return Measured(
            version=label,
            score=own.score,
            tasks=tasks,
            over_parent=self._gain(label, self.versions[label].parent),
            over_baseline=self._gain(label, self.baseline),
            fixes_kept=self._fixes_kept(label),
            undone_by=self._undone_by(label),
            per_task={"calls": spend.calls / tasks, "cost": cost},
        )

    def likely_chains(self) -> list[LikelyChain]:
        likely = [label for label, version in self.versions.items() if version.goal == "likely"]
        continued = {self.versions[label].parent for label in likely}
        chains = []
        for last in likely:
            steps: list[str] = []
            start = last
            while start in likely:
                steps.insert(0, start)
                start = self.versions[start].parent or ""
            if last in continued or not {start, last} <= self.scores.keys():
                continue
            differences = self.scores[last].differences(self.scores[start])
            gain = gain_of(differences, ALPHA)
            chains.append(LikelyChain(start=start, steps=steps, gain=gain, rung=result_of_all(differences, gain)))
        return chains

    def _gain(self, label: str, over: str | None) -> Gain | None:
        if over not in self.scores or over == label:
            return None
        return self.scores[label].gain_over(self.scores[over], ALPHA)

    def _fixes_kept(self, label: str) -> float | None:
        own = self.scores[label].means
        parent = self.scores.get(self.versions[label].parent or "", ScoreTable()).means
        live = self.scores.get(self.live, ScoreTable()).means
        kept = []
        for task, before in parent.items():
            was_fixed = before < self.pass_score <= own.get(task, 0)
            if was_fixed and task in live:
                kept.append(live[task] >= self.pass_score)
        return mean(kept) if kept else None

    def _undone_by(self, label: str) -> str | None:
        for later in self.scores:
            if self._descends_from(later, label):
                gain = self._gain(later, label)
                if gain and gain.high < 0:
                    return later
        return None

    def _descends_from(self, label: str | None, ancestor: str) -> bool:
        while label and label != ancestor:
            label = self.versions[label].parent
        return label == ancestor


def _payback(invested: Spend, baseline: Measured, live: Measured, value: float | None) -> Payback | None:
    """A solved task is worth `value` dollars or, failing that, what the baseline spent to solve one."""
    priced = None not in (invested.cost, baseline.per_task["cost"], live.per_task["cost"])
    in_dollars = priced and bool(value or baseline.per_task["cost"])
    measure = "cost" if in_dollars else "calls"
    before, after = baseline.per_task[measure] or 0, live.per_task[measure] or 0
    if value and in_dollars:
        worth = value
    elif baseline.score:
        worth = before / baseline.score
    else:
        return None
    saving = (live.score - baseline.score) * worth - (after - before)
    spent = getattr(invested, measure)
    tasks = math.ceil(spent / saving) if saving > 0 else None
    return Payback(unit="dollars" if in_dollars else "calls", invested=spent, saving_per_task=saving, tasks=tasks)
