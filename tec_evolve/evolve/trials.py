"""Run capacities on a suite's train and select tasks, and remember how each did. Held-out tasks are never read."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from pydantic import Field

from tec_evolve.core.attempt import Attempt, Spend, total
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.provenance import OpenScore, Run
from tec_evolve.core.record import Record
from tec_evolve.core.task import Remark, Split, Task
from tec_evolve.core.verdict import PartEffect
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject, run_tasks
from tec_evolve.engine.scores import ScoreTable, scored_jobs
from tec_evolve.engine.worker import Job
from tec_evolve.evolve.brief import Outcome
from tec_evolve.evolve.budget import SearchBudget
from tec_evolve.stats.effects import Estimate, paired
from tec_evolve.study.ablate import AblationPlan, Ablator
from tec_evolve.study.parts import Part
from tec_evolve.suites.suite import Suite, sample

MOST_TASKS_ABLATED = 200

Trial = tuple[Capacity, Task]


class Bill(Record):
    """What some attempts cost, each by a key of its own, so that one which is used twice is counted once."""

    attempts: dict[str, Spend] = Field(default_factory=dict)


class Trials:
    def __init__(
        self,
        runner: Runner,
        suite: Suite,
        budget: SearchBudget,
        after_batch: Callable[[], None] = lambda: None,
        notes: Mapping[str, list[Remark]] | None = None,
    ) -> None:
        self.runner, self.suite, self.budget = runner, suite, budget
        self._after_batch = after_batch
        self.train = _with_notes(_with_verifiers(suite, "train"), notes or {})
        self.select = _with_verifiers(suite, "select")
        self._outcomes: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        self._times_run: dict[tuple[str, str], int] = defaultdict(int)
        self._charged: set[str] = set()
        self._one_batch = threading.Lock()

    @property
    def open(self) -> list[Task]:
        """Select comes first: proposers have seen the training tasks, so those flatter their edits."""
        return [*self.select, *self.train]

    def ensure(self, title: str, capacities: Iterable[Capacity], tasks: Sequence[Task]) -> None:
        """Run each capacity on those of the tasks that it has not run yet."""
        trials = []
        for capacity in {capacity.digest: capacity for capacity in capacities}.values():
            trials += [(capacity, task) for task in tasks if not self._times_run[capacity.digest, task.id]]
        self.run(title, trials)

    def run(self, title: str, trials: Iterable[Trial]) -> None:
        """A capacity that has run a task before runs it afresh, unless its model always answers alike."""
        jobs = []
        for capacity, task in trials:
            repeat = self._times_run[capacity.digest, task.id]
            if not (repeat and self.runner.gateway.is_deterministic(capacity)):
                self._times_run[capacity.digest, task.id] += 1
                jobs.append(Job(capacity, self.suite, task, repeat, is_evolving=True))
        bill = Bill()
        for job, outcome in self._attempt(title, jobs, bill):
            self._outcomes[job.capacity.digest][job.task.id].append(outcome)
        self.charge(bill)
        if jobs:
            self._after_batch()

    def run_aside(self, capacity: Capacity, tasks: Sequence[Task], bill: Bill) -> list[Outcome]:
        """A proposer's own trial. The search learns nothing from it, since the proposer chose what to try."""
        jobs = [Job(capacity, self.suite, task, is_evolving=True) for task in tasks]
        return [outcome for _, outcome in self._attempt("A proposer's own trial", jobs, bill)]

    def ablate_aside(self, capacity: Capacity, bill: Bill) -> dict[Part, PartEffect]:
        """For a proposer, and on its bill."""
        ablator = Ablator(self.runner, self.suite, capacity, AblationPlan(tasks=MOST_TASKS_ABLATED), is_evolving=True)
        with self._one_batch:
            effects = ablator.measure()
        for (digest, task, repeat), attempt in ablator.made.items():
            bill.attempts[_key(digest, task, repeat)] = _spend_of(attempt)
        return effects

    def known_on_train(self, capacity: Capacity) -> list[Outcome]:
        """For proposers to read: with the outcomes of their own earlier trials, which the journal replays."""
        outcomes = self.first_outcomes(capacity, "train")
        known = {outcome.task.id for outcome in outcomes}
        jobs = [Job(capacity, self.suite, task, is_evolving=True) for task in self.train if task.id not in known]
        paid_for = [job for job in jobs if _key(capacity.digest, job.task.id, job.repeat) in self._charged]
        return outcomes + [outcome for _, outcome in self._attempt("Reading earlier trials", paid_for, Bill())]

    def _attempt(self, title: str, jobs: list[Job], bill: Bill) -> list[tuple[Job, Outcome]]:
        with self._one_batch:  # Proposers work side by side, and each batch takes all the workers.
            attempts = scored_jobs(self.runner, title, jobs)
        outcomes = []
        for job, attempt in attempts:
            assert attempt.score
            bill.attempts[_key(job.capacity.digest, job.task.id, job.repeat)] = _spend_of(attempt)
            passed = attempt.score.passes(self.runner.settings.policy.pass_score)
            outcomes.append((job, Outcome(job.task, attempt, passed)))
        return outcomes

    def charge(self, bill: Bill) -> None:
        new = [spend for key, spend in bill.attempts.items() if key not in self._charged]
        self._charged.update(bill.attempts)
        self.budget.on_attempts += total(new)
        self.budget.attempts_made += len(new)

    def outcomes(self, capacity: Capacity, split: Split | None = None) -> list[Outcome]:
        """Of all its attempts so far. One that ended in an error has no outcome."""
        found = []
        for repeats in self._outcomes[capacity.digest].values():
            found += [outcome for outcome in repeats if split in (None, outcome.task.split)]
        return found

    def first_outcomes(self, capacity: Capacity, split: Split) -> list[Outcome]:
        """One for each task that it has run."""
        return [outcome for outcome in self.outcomes(capacity, split) if not outcome.attempt.repeat]

    def scores(self, capacity: Capacity, split: Split | None = None) -> ScoreTable:
        return ScoreTable.of((outcome.task, outcome.attempt) for outcome in self.outcomes(capacity, split))

    def open_scores(self, *capacities: Capacity) -> list[OpenScore]:
        """Of those that have run."""
        found = []
        for capacity in {capacity.digest: capacity for capacity in capacities}.values():
            table = self.scores(capacity)
            if table.by_task:
                found.append(OpenScore(digest=capacity.digest, score=table.score, tasks=len(table.by_task)))
        return found

    def lead(self, capacity: Capacity, over: Capacity) -> Estimate:
        """On the tasks that both have run."""
        return paired(self.scores(capacity).differences(self.scores(over)))

    def cost_ratio(self, capacity: Capacity, over: Capacity) -> float:
        """For one attempt: in money where both have a price, and else in tokens. It is 1 where that is unknown."""
        ours, theirs = self._costs(capacity), self._costs(over)
        tasks = sorted(ours.keys() & theirs.keys())
        our_spend, their_spend = (
            total(ours[task] for task in tasks),
            total(theirs[task] for task in tasks),
        )
        if our_spend.uncached_cost and their_spend.uncached_cost:
            return our_spend.uncached_cost / their_spend.uncached_cost
        return our_spend.tokens / their_spend.tokens if our_spend.tokens and their_spend.tokens else 1

    def _costs(self, capacity: Capacity) -> dict[str, Spend]:
        outcomes = self.outcomes(capacity)
        return {outcome.task.id: outcome.attempt.output.spend for outcome in outcomes if outcome.attempt.output}

    def record_run(self, subject: Subject) -> Run:
        """Store its attempts on train as a run, which a version can cite as its evidence."""
        tasks = [outcome.task for outcome in self.first_outcomes(subject.capacity, "train")]
        return run_tasks(self.runner.quietly(), subject, self.suite, tasks)


def _key(digest: str, task: str, repeat: int) -> str:
    return f"{digest:.12} {task} {repeat}"


def _spend_of(attempt: Attempt) -> Spend:
    assert attempt.output and attempt.score
    return total([attempt.output.spend, attempt.output.user_spend, attempt.score.spend])


def _with_notes(tasks: list[Task], notes: Mapping[str, list[Remark]]) -> list[Task]:
    return [task.but(remarks=task.remarks + notes[task.id]) if task.id in notes else task for task in tasks]


def _with_verifiers(suite: Suite, split: Split) -> list[Task]:
    return [task.but(verifier=suite.verifier_of(task)) for task in sample(suite.split(split), None)]
