"""Run every arm of a plan on the same open tasks, under the same budget and model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.task import OPEN_SPLITS, Budget, Task
from tec_evolve.core.wording import count, listing
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import note_models, scored_attempts
from tec_evolve.engine.worker import Job
from tec_evolve.experiments.memory import remembering
from tec_evolve.experiments.plan import Arm, ExperimentPlan, with_examples
from tec_evolve.experiments.results import ArmResult, Experiment, Measured, Searched
from tec_evolve.models.embedded.backend import lanes
from tec_evolve.models.gateway import is_embedded
from tec_evolve.runtime.validity import require_valid, unfilled
from tec_evolve.suites.generate import VERIFIER, Dials, generate
from tec_evolve.suites.suite import Suite, SuiteFile, sample

GENERATED_TRAIN = 60

Designer = Callable[[Capacity, Suite, list[Task], Arm], tuple[Capacity, Searched]]
"""Searches for a workflow on the training tasks given."""


def generated_suite(name: str, dials: Dials, size: int) -> Suite:
    made = enumerate(generate(dials, GENERATED_TRAIN + size))
    tasks = [
        task.but(group=task.declared_group, split="train" if at < GENERATED_TRAIN else "select") for at, task in made
    ]
    return Suite(name, SuiteFile(verifier=VERIFIER), tasks)


@dataclass
class Experimenter:
    runner: Runner
    plan: ExperimentPlan
    folder: Path
    """Where the plan's files are."""
    base: Capacity
    designer: Designer
    _searches: dict[str, tuple[Capacity, Searched]] = field(default_factory=dict)
    _models: dict[str, list[str]] = field(default_factory=dict)

    def run(self, name: str, suites: list[Suite]) -> Experiment:
        suites = [self._open_part(suite) for suite in suites]
        # A fault in the last arm should show before the first is paid for.
        capacities = [[self._capacity(arm, suite) for arm in self.plan.arms] for suite in suites]
        results = [
            result
            for suite, of_arms in zip(suites, capacities, strict=True)
            for result in self._on(suite, of_arms, f" / {suite.name}" * (len(suites) > 1))
        ]
        return Experiment(
            plan=name,
            description=self.plan.description,
            models=self._models,
            budget=self.runner.worker.budget(Task(budget=self.plan.budget)).model_dump(exclude_none=True),
            varied=self._varied(capacities[0]),
            arms=results,
            searches=[searched for _, searched in self._searches.values()],
            notes=self._notes(),
            spend=self.runner.gateway.meter.spent,
        ).with_frontier()

    def _open_part(self, suite: Suite) -> Suite:
        """Sealed tasks are dropped here, so nothing below can reach one."""
        if not suite.split("select"):
            remedy = f"Add some with `tec suite add {suite.name} FILE --split select`."
            raise BadInput(f"{suite.name} has no select tasks.", remedy)
        budgeted = (
            task.but(budget=self.plan.budget.over(task.budget or Budget()), verifier=suite.verifier_of(task))
            for task in suite.split(*OPEN_SPLITS)
        )
        return Suite(suite.name, suite.spec, list(budgeted))

    def _capacity(self, arm: Arm, suite: Suite) -> Capacity:
        capacity = arm.laid_over(self.base, self.folder)
        capacity = with_examples(capacity, _answered(suite)[: self._examples(arm)])
        require_valid(capacity)
        if fault := unfilled(capacity, [suite]):
            raise BadInput(f"The arm {arm.name} does not fit {suite.name}. {fault}")
        return capacity

    def _examples(self, arm: Arm) -> int:
        return self.plan.examples if arm.examples is None else arm.examples

    def _on(self, suite: Suite, capacities: list[Capacity], suffix: str) -> Iterator[ArmResult]:
        measured: dict[str, Measured] = {}
        for arm, capacity in zip(self.plan.arms, capacities, strict=True):
            jobs = self._jobs(arm, self._searched(arm, capacity, suite) if arm.search else capacity, suite)
            with self._staffed(arm.workers) as runner:
                measured[arm.name] = ours = Measured(scored_attempts(runner, arm.name + suffix, jobs), len(jobs))
            for _, attempt in ours.attempts:
                note_models(self._models, attempt)
            result = ours.result(arm.name + suffix, arm.name, suite.name, self.runner.settings.policy.pass_score)
            other = arm.against or self.plan.arms[0].name
            yield result if other == arm.name else result.but(against=other, gain=ours.gain_over(measured[other]))

    def _searched(self, arm: Arm, capacity: Capacity, suite: Suite) -> Capacity:
        """The search sees the first suite only; on the others its design is replayed."""
        if arm.name not in self._searches:
            shown = {task.id for task in _answered(suite)[: self._examples(arm)]}
            unseen = [task for task in sample(suite.split("train"), None) if task.id not in shown]
            self._searches[arm.name] = self.designer(capacity, suite, unseen, arm)
        return capacity.taking(["workflow"], self._searches[arm.name][0])

    def _jobs(self, arm: Arm, capacity: Capacity, suite: Suite) -> list[Job]:
        tasks, train = sample(suite.split("select"), self.plan.tasks), _answered(suite)
        bound = remembering(capacity, arm.memory, tasks, train[: len(tasks)]) if arm.memory else [capacity] * len(tasks)
        # The journal does not key on workers, and their times must not be mistaken for each other's.
        draw = f"{arm.workers} workers, {lanes()} lanes" if arm.workers else ""
        repeats = arm.repeats or self.plan.repeats
        return [Job(one, suite, task, n, draw) for one, task in zip(bound, tasks, strict=True) for n in range(repeats)]

    @contextmanager
    def _staffed(self, workers: int | None) -> Iterator[Runner]:
        gateway, usual = self.runner.gateway, self.runner.settings
        gateway.settings = usual.but(limits=usual.limits.but(workers=workers, concurrency=1)) if workers else usual
        try:
            yield Runner(self.runner.worker, self.runner.observer)
        finally:
            gateway.settings = usual

    def _varied(self, capacities: list[Capacity]) -> list[str]:
        names = [name.partition(":")[0] for capacity in capacities for name in capacity.changed_from(capacities[0])]
        names += ["model"] * any(set(capacity.models) != set(capacities[0].models) for capacity in capacities)
        for option, name in (("search", "workflow"), ("memory", "memory"), ("workers", "workers")):
            names += [name] * any(getattr(arm, option) for arm in self.plan.arms)
        return list(dict.fromkeys(names))

    def _notes(self) -> list[str]:
        notes = [
            f"{listing(names)} all answered as {model}, so the arms may not have met the same model."
            for model, names in self._models.items()
            if len(names) > 1
        ]
        if is_embedded(self.base.design.model) and any((arm.workers or 1) > lanes() for arm in self.plan.arms):
            notes.append(f"The embedded model served {count(lanes(), 'call')} at a time; TEC_LANES sets how many.")
        return notes


def _answered(suite: Suite) -> list[Task]:
    return [task for task in sample(suite.split("train"), None) if task.right_reply]
