"""Run the arms of a try, and find old scores for those that cannot run any more."""

from collections import Counter
from collections.abc import Generator
from contextlib import closing
from functools import cached_property
from itertools import islice

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Attempt, total
from tec_evolve.core.capacity import WORKFLOW, Capacity
from tec_evolve.core.design import Design, ModelSettings
from tec_evolve.core.errors import ModelGone
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Plan, Sample, TaskRef
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import note_models
from tec_evolve.engine.worker import Job
from tec_evolve.gate.planning import anchor_of
from tec_evolve.gate.scoreboard import ANCHOR, CANDIDATE, PARENT, Slot, reverted_arm
from tec_evolve.gate.trial import Trial
from tec_evolve.gate.uptake import later_tasks
from tec_evolve.models.gateway import is_embedded

# A greedy or seeded parent would cast the same vote every time.
VOTING_TEMPERATURE = 0.7


class Arms:
    def __init__(self, trial: Trial, runner: Runner, plan: Plan) -> None:
        self._trial, self._runner, self._plan = trial, runner, plan
        self._suites = {suite.name: suite for suite in trial.suites}
        self.models: dict[str, list[str]] = {}
        self.retired: list[str] = []
        self.first_error = ""
        self.anchor = anchor_of(trial)
        self._capacities = {CANDIDATE: trial.candidate, PARENT: trial.parent}
        if self.anchor:
            self._capacities[ANCHOR] = trial.registry.load(self.anchor)
        for names in filter(None, [*([name] for name in trial.components), trial.provenance.claim]):
            self._capacities[reverted_arm(names)] = trial.without(*names)

    def probe(self) -> None:
        """One unscored call to each model not heard from yet, so that a wrong key or address spends no try."""
        for arm, capacity in self._capacities.items():
            heard_of = *self._runner.gateway.answered, *self.retired
            if all(model in heard_of or is_embedded(model) for model in capacity.models):
                continue
            try:
                list(
                    self._runner.quietly().attempts(
                        "", [self._trial.unscored(capacity, later_tasks(self._trial)[0], self._plan.draw)]
                    )
                )
            except ModelGone as gone:
                if gone.model in self._trial.candidate.models or (arm == PARENT and self._plan.goal != "required"):
                    raise
                self.retired.append(gone.model)

    @property
    def unable_to_run(self) -> list[str]:
        return [arm for arm, capacity in self._capacities.items() if set(capacity.models) & set(self.retired)]

    def samples(self, title: str, slots: list[Slot]) -> Generator[Sample, None, None]:
        jobs = [self._jobs(slot) for slot in slots]
        with closing(
            self._runner.attempts(title, [job for several in jobs for job in several], may_stop=True)
        ) as attempts:
            for several in jobs:
                yield self._sample(list(islice(attempts, len(several))))

    def _jobs(self, slot: Slot) -> list[Job]:
        suite = self._suites[slot.task.suite]
        task = suite.by_id[slot.task.id]
        if slot.arm.startswith("vote:"):
            size, voter = int(slot.arm.removeprefix("vote:")), self._voter
            return [Job(voter, suite, task, slot.repeat * size + n, f"{self._plan.draw} vote") for n in range(size)]
        capacity = self._capacities[slot.arm]
        # Only a first look at an open task, or a model that always answers alike, may reuse earlier attempts.
        reusable = self._runner.gateway.is_deterministic(capacity) or (task.split in OPEN_SPLITS and not slot.repeat)
        return [Job(capacity, suite, task, slot.repeat, "" if reusable else self._plan.draw)]

    @cached_property
    def _voter(self) -> Capacity:
        parent = self._trial.parent
        if not parent.workflow:
            return parent.with_design(settings=self._sampling(parent.design))
        steps = [step.but(settings=self._sampling(step.design(parent.design))) for step in parent.steps]
        unseeded = parent.with_design(settings=parent.design.settings.but(seed=None))
        return unseeded.with_files({WORKFLOW: parent.workflow.but(steps=steps).file})

    def _sampling(self, design: Design) -> ModelSettings:
        is_greedy = design.settings.temperature == 0 or self._runner.gateway.always_answers_alike(design)
        return design.settings.but(
            seed=None, temperature=VOTING_TEMPERATURE if is_greedy else design.settings.temperature
        )

    def _sample(self, attempts: list[Attempt]) -> Sample:
        for attempt in attempts:
            note_models(self.models, attempt)
            self.first_error = self.first_error or attempt.error or ""
        spend = total(attempt.output.spend for attempt in attempts if attempt.output)
        scores = [attempt.score for attempt in attempts if attempt.score]
        if len(scores) < len(attempts):
            return Sample(score=None, spend=spend)
        votes = Counter(score.answer for score in scores if score.answer)
        chosen = max(scores, key=lambda score: votes[score.answer or ""])
        return Sample(score=chosen.value, spend=spend, votable=chosen.answer is not None)

    def old_samples(self, arm: str, tasks: list[TaskRef]) -> dict[str, list[Sample | None]]:
        """From the ledger's verdicts, unless the task was amended since; for open tasks, also from the journal."""
        version = self.anchor if arm == ANCHOR and self.anchor else self._trial.parent_version
        state, found = self._trial.registry.state, dict[str, list[Sample | None]]()
        verdicts = [(entry.verdict, PARENT) for entry in state.tries(version.digest)] + [(version.verdict, CANDIDATE)]
        changes = [change for name in self._suites for change in state.changes_to(name)]
        for gated, role in ((state.event_as(ev.Gated, id_), role) for id_, role in verdicts if id_):
            amended = {
                f"{change.suite}/{id_}" for change in changes if change.number > gated.number for id_ in change.amended
            }
            found |= {slot: samples for slot, samples in gated.samples.get(role, {}).items() if slot not in amended}
        for task in tasks:
            job = self._jobs(Slot(arm, task, 0))[0]
            if task.slot not in found and self._runner.worker.stored(job):
                found[task.slot] = [self._sample([self._runner.worker.attempt(job)])]
        return {task.slot: found[task.slot][: self._plan.repeats] for task in tasks if task.slot in found}
