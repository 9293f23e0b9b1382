"""Sum up the attempts of an experiment's arms."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from pydantic import Field

from tec_evolve.core.attempt import Attempt, Output, Spend, Timing, total
from tec_evolve.core.provenance import Rival
from tec_evolve.core.record import Record, digest
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import Gain
from tec_evolve.engine.runs import paired_gain
from tec_evolve.stats.summary import mean, reliability


class ArmResult(Record):
    name: str
    arm: str
    suite: str
    score: float
    calls: int = Field(description="Of all its attempts, whenever they were paid for")
    tasks: int
    attempts: int
    errors: int
    unanswered: int = Field(description="Attempts scored zero because the budget ran out or a step failed")
    against: str | None = None
    gain: Gain | None = Field(None, description="Paired by task, with a 90% interval")
    pass_at_k: list[float]
    pass_all_k: list[float]
    tokens: float = Field(description="Per attempt, as are the figures below")
    cost: float | None
    latency: float = Field(description="Times are medians, so that a cold start does not count against the first arm")
    bound: float = Field(description="The larger of the critical path, and the work shared among the workers")
    waiting: float
    duplicated: float = Field(description="The share of calls that repeat a request of the same attempt")
    on_frontier: bool = False


class Searched(Record):
    arm: str
    designs: list[Rival]
    spend: Spend


class Experiment(Record):
    plan: str
    description: str
    models: dict[str, list[str]] = Field(description="Who answered under each model name")
    budget: dict[str, float]
    varied: list[str] = Field(description="What differs between arms. All else is held fixed")
    arms: list[ArmResult]
    searches: list[Searched] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    spend: Spend = Field(description="What this command paid")
    plot: str | None = None

    @property
    def is_priced(self) -> bool:
        return all(arm.cost for arm in self.arms)

    def cost_of(self, arm: ArmResult) -> float:
        return (arm.cost or 0) if self.is_priced else arm.tokens

    def with_frontier(self) -> "Experiment":
        """An arm is on it unless another of its suite scores as much for less, or more for as much."""

        def is_beaten(arm: ArmResult) -> bool:
            ours = arm.score, -self.cost_of(arm)
            others = ((other.score, -self.cost_of(other)) for other in self.arms if other.suite == arm.suite)
            return any(theirs != ours and theirs[0] >= ours[0] and theirs[1] >= ours[1] for theirs in others)

        return self.but(arms=[arm.but(on_frontier=not is_beaten(arm)) for arm in self.arms])


@dataclass
class Measured:
    attempts: list[tuple[Task, Attempt]]
    """Those that were scored."""
    planned: int

    @property
    def scores(self) -> dict[str, list[float]]:
        scores = defaultdict(list)
        for task, attempt in self.attempts:
            scores[task.id].append(attempt.score.value if attempt.score else 0.0)
        return scores

    def gain_over(self, other: "Measured") -> Gain:
        ours, theirs = ({task: mean(values) for task, values in one.scores.items()} for one in (self, other))
        return paired_gain(ours, theirs, (task for task, _ in self.attempts))

    def result(self, name: str, arm: str, suite: str, pass_score: float) -> ArmResult:
        outputs = [attempt.output for _, attempt in self.attempts if attempt.output]
        spend, reliable = total(output.spend for output in outputs), reliability(self.scores.values(), pass_score)
        timings = [output.timing or _alone(output.spend.seconds) for output in outputs]
        return ArmResult(
            name=name,
            arm=arm,
            suite=suite,
            score=mean(map(mean, self.scores.values())),
            calls=spend.calls,
            tasks=len(self.scores),
            attempts=len(outputs),
            errors=self.planned - len(outputs),
            unanswered=sum(bool(output.fault) for output in outputs),
            pass_at_k=reliable.pass_at_k,
            pass_all_k=reliable.pass_all_k,
            tokens=spend.tokens / len(outputs),
            cost=spend.cost and spend.cost / len(outputs),
            latency=median(timing.elapsed for timing in timings),
            bound=median(timing.bound for timing in timings),
            waiting=median(timing.waiting for timing in timings),
            duplicated=_repeated_calls(outputs) / max(1, spend.calls),
        )


def _alone(seconds: float) -> Timing:
    return Timing(workers=1, elapsed=seconds, work=seconds, critical_path=seconds, waiting=0)


def _repeated_calls(outputs: Sequence[Output]) -> int:
    requests = ([digest(call.model, call.kept, call.added) for call in output.calls] for output in outputs)
    return sum(len(made) - len(set(made)) for made in requests)
