"""A run: one capacity on some open tasks, summed up as a record that proposals can cite."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tec_evolve.core.attempt import Attempt, Output, Spend, Waits
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.provenance import Run, SkillUse, TaskReply
from tec_evolve.core.record import digest
from tec_evolve.core.skill import folders_of
from tec_evolve.core.task import Task
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.scores import ScoreTable, jobs_for
from tec_evolve.engine.worker import Job
from tec_evolve.host.secrets import redacted
from tec_evolve.stats.summary import mean, reliability
from tec_evolve.suites.suite import Suite

logger = logging.getLogger(__name__)

EXAMPLES_KEPT = 20
EXAMPLE_CHARS = 2000
# After this many errors in a row the provider is down, and the other tasks would only wait in vain.
ERRORS_IN_A_ROW = 24


@dataclass(frozen=True)
class Subject:
    """The capacity to run, with the name and the version label that the run is stored under."""

    name: str
    label: str
    capacity: Capacity
    is_evolving: bool = False


def run_tasks(
    runner: Runner,
    subject: Subject,
    suite: Suite | None,
    tasks: Sequence[Task],
    repeats: int = 1,
    draw: str = "",
    picked: bool = False,
) -> Run:
    jobs = [
        replace(job, is_evolving=subject.is_evolving) for job in jobs_for(subject.capacity, suite, tasks, repeats, draw)
    ]
    split = tasks[0].split or ""
    title = f"Running {subject.label}"
    if split:
        title += f" on {split}"
    draft, written_off = uuid.uuid4().hex, runner.meter.written_off
    try:
        run = _tally(runner, title, jobs, draft).run(subject, suite.name if suite else "", split)
        run = run.with_lost(runner.meter.written_off.since(written_off))
        run = run.but(at=datetime.now(UTC), picked=picked, seal=suite.seal if suite else "")
        return runner.journal.keep_run(run, draft)
    finally:
        runner.journal.drop_draft(draft)


def _tally(runner: Runner, title: str, jobs: Sequence[Job], draft: str) -> "Tally":
    tally = Tally(runner.settings.policy.pass_score)
    errors_in_a_row = 0
    with closing(runner.attempts(title, jobs)) as attempts:
        for job, attempt in zip(jobs, attempts, strict=False):
            tally.add(job.task, attempt)
            runner.journal.keep_trace(draft, attempt)
            errors_in_a_row = errors_in_a_row + 1 if attempt.error else 0
            if errors_in_a_row == ERRORS_IN_A_ROW:
                logger.info("Stopping the run after %d errors in a row", ERRORS_IN_A_ROW)
                break
    return tally


def example_of(task: Task, attempt: Attempt) -> TaskReply:
    output, score = redacted(attempt.output or Output()), attempt.score
    return TaskReply(
        task=task.id,
        input=task.text[:EXAMPLE_CHARS],
        expected="" if score and score.failed_guards else task.answer_text[:EXAMPLE_CHARS],
        # With no score, the reply is all that the user gets, so it is kept whole.
        reply=output.text[:EXAMPLE_CHARS] if score else output.text,
        score=score.value if score else None,
        feedback=score.feedback[:EXAMPLE_CHARS] if score else "",
        fault=output.fault[:EXAMPLE_CHARS],
    )


class Tally:
    """Sums up a run as its attempts arrive. It keeps none of them, so a long run stays small."""

    def __init__(self, pass_score: float) -> None:
        self._pass_score = pass_score
        self._table = ScoreTable()
        self._tasks: dict[str, None] = {}
        self._by_skills: dict[frozenset[str], list[float]] = defaultdict(list)
        self._examples: dict[str, TaskReply] = {}
        self._errors: list[str] = []
        self._metrics: dict[str, list[float]] = defaultdict(list)
        self._failing_guards: set[str] = set()
        self._errored: dict[str, None] = {}
        self._judge_spend = self._user_spend = Spend()
        self._attempts = self._replayed = 0
        self._waits = Waits()

    def add(self, task: Task, attempt: Attempt) -> None:
        self._attempts += 1
        self._replayed += attempt.replayed
        self._waits.dependencies += attempt.waits.dependencies
        self._waits.admission += attempt.waits.admission
        self._tasks[task.id] = None
        self._table.add(task, attempt)
        if attempt.output:
            self._user_spend += attempt.output.user_spend
        if attempt.error:
            self._errors.append(attempt.error)
            self._errored[task.id] = None
            return
        if attempt.score and attempt.output:
            self._judge_spend += attempt.score.spend
            self._by_skills[_skills_loaded(attempt.output)].append(attempt.score.value)
            for name, metric in attempt.score.metrics.items():
                self._metrics[name].append(metric.value)
            if attempt.score.failed_guards:
                self._failing_guards.add(task.id)
        if len(self._examples) < EXAMPLES_KEPT and not (attempt.score and attempt.score.passes(self._pass_score)):
            self._examples.setdefault(task.id, example_of(task, attempt))

    def run(self, subject: Subject, suite: str, split: str) -> Run:
        task_means = self._table.means
        scores = {task: self._table.by_task.get(task, []) for task in self._tasks}
        reliable = reliability(scores.values(), self._pass_score)
        return Run(
            run=digest(subject.name, subject.label, subject.capacity.digest, scores, self._examples)[:8],
            capacity=subject.name,
            version=subject.label,
            digest=subject.capacity.digest,
            suite=suite,
            split=split,
            tasks=list(self._tasks),
            failed=[
                task for task, score in task_means.items() if score < self._pass_score or task in self._failing_guards
            ],
            errored=list(self._errored),
            metrics={name: mean(values) for name, values in self._metrics.items()},
            score=_mean_or_none(task_means.values()),
            scored=len(task_means),
            attempts=self._attempts,
            replayed=self._replayed,
            errors=len(self._errors),
            first_error=self._errors[0] if self._errors else "",
            examples=list(self._examples.values()),
            waits=self._mean_waits(),
            pass_at_k=reliable.pass_at_k,
            pass_all_k=reliable.pass_all_k,
            skills=self._skill_uses(subject.capacity),
            models=self._table.models,
            spend=self._table.spend + self._judge_spend,
            user_spend=self._user_spend,
        )

    def _mean_waits(self) -> Waits:
        return Waits(
            dependencies=round(self._waits.dependencies / self._attempts, 3),
            admission=round(self._waits.admission / self._attempts, 3),
        )

    def _skill_uses(self, capacity: Capacity) -> dict[str, SkillUse]:
        """Empty when nothing was scored, and for an external agent, whose use of skills cannot be seen."""
        if not self._by_skills or capacity.design.agent:
            return {}
        return {name: self._skill_use(name) for name in capacity.skills}

    def _skill_use(self, skill: str) -> SkillUse:
        with_skill: list[float] = []
        without: list[float] = []
        for skills, scores in self._by_skills.items():
            if skill in skills:
                with_skill += scores
            else:
                without += scores
        share = len(with_skill) / (len(with_skill) + len(without))
        return SkillUse(loaded=share, score_with=_mean_or_none(with_skill), score_without=_mean_or_none(without))


def _skills_loaded(output: Output) -> frozenset[str]:
    return frozenset(folder for path in output.used for folder in folders_of(path))


def _mean_or_none(values: Iterable[float]) -> float | None:
    listed = list(values)
    return mean(listed) if listed else None
