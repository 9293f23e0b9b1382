"""A run: one capacity on some open tasks, summed up as a record that proposals can cite."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass

from tec_evolve.core.attempt import Attempt, Spend, Waits
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import Unfinished
from tec_evolve.core.provenance import Example, Run, SkillUse
from tec_evolve.core.record import digest
from tec_evolve.core.task import SEALED_SPLITS, Task
from tec_evolve.core.verdict import Gain
from tec_evolve.core.wording import count
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.worker import Job
from tec_evolve.stats.betting import PROMISE
from tec_evolve.stats.summary import gain_of, grouped_differences, mean, reliability
from tec_evolve.suites.suite import Suite

EXAMPLES_KEPT = 20
TRACES_KEPT = 200
EXAMPLE_CHARS = 2000
# After this many errors in a row the provider is down, and the other tasks would only wait in vain.
ERRORS_IN_A_ROW = 24
MOST_ERRORS = 0.25


@dataclass(frozen=True)
class Subject:
    """A capacity, with the names that its run goes under."""

    name: str
    label: str
    capacity: Capacity


def run_tasks(
    runner: Runner, subject: Subject, suite: Suite | None, tasks: Sequence[Task], repeats: int = 1, draw: str = ""
) -> Run:
    jobs = [Job(subject.capacity, suite, task, repeat, draw) for task in tasks for repeat in range(repeats)]
    split = tasks[0].split or ""
    tally, in_a_row = Tally(runner.settings.policy.pass_score), 0
    with closing(runner.attempts(f"Running {subject.label}{f' on {split}' if split else ''}", jobs)) as attempts:
        for job, attempt in zip(jobs, attempts, strict=False):
            tally.add(job.task, attempt)
            in_a_row = in_a_row + 1 if attempt.error else 0
            if in_a_row == ERRORS_IN_A_ROW:
                break
    run = tally.run(subject, suite.name if suite else "", split)
    runner.journal.keep_run(run, tally.traces)
    return run


def scored_attempts(runner: Runner, title: str, jobs: Sequence[Job]) -> list[tuple[Task, Attempt]]:
    """For comparisons. A few errors are left out; with many, the scores would say more about the provider."""
    attempts = list(runner.attempts(title, jobs))
    errors = [attempt.error for attempt in attempts if attempt.error]
    if len(errors) > MOST_ERRORS * len(attempts):
        first = f" The first: {errors[0]}" if jobs[0].task.split not in SEALED_SPLITS else ""
        cause = f"{len(errors)} of {count(len(attempts), 'attempt')} were errors.{first}"
        raise Unfinished(cause, "Run the command again; the work is kept.")
    return [(job.task, attempt) for job, attempt in zip(jobs, attempts, strict=True) if attempt.score]


def task_scores(
    runner: Runner, title: str, capacity: Capacity, suite: Suite, tasks: Sequence[Task], repeats: int = 1
) -> dict[str, float]:
    scores: dict[str, list[float]] = defaultdict(list)
    for task, attempt in scored_attempts(
        runner, title, [Job(capacity, suite, task, n) for task in tasks for n in range(repeats)]
    ):
        scores[task.id] += [attempt.score.value] if attempt.score else []
    return {task: mean(values) for task, values in scores.items()}


def paired_gain(
    ours: Mapping[str, float], theirs: Mapping[str, float], tasks: Iterable[Task], alpha: float = PROMISE
) -> Gain:
    """From scores by task, which must be in random order. By default the interval is one of 90%."""
    differences = grouped_differences(ours, theirs, {task.id: task.group for task in tasks})
    return Gain(**asdict(gain_of(differences, alpha)))


def example_of(task: Task, attempt: Attempt) -> Example:
    return Example(
        task=task.id,
        input=task.text[:EXAMPLE_CHARS],
        expected=task.answer_text[:EXAMPLE_CHARS],
        reply=attempt.output.text[: EXAMPLE_CHARS if attempt.score else None] if attempt.output else "",
        score=attempt.score and attempt.score.value,
        feedback=attempt.score.feedback[:EXAMPLE_CHARS] if attempt.score else "",
        fault=attempt.output.fault[:EXAMPLE_CHARS] if attempt.output else "",
    )


def note_models(models: dict[str, list[str]], attempt: Attempt) -> None:
    for call in attempt.output.calls if attempt.output else ():
        if call.answered_by and call.answered_by not in models.setdefault(call.model, []):
            models[call.model].append(call.answered_by)


class Tally:
    """Keeps numbers, and only the first attempts, so that a long run stays small."""

    def __init__(self, pass_score: float) -> None:
        self._pass_score = pass_score
        self._scores: dict[str, list[float]] = {}
        self._by_skills: dict[frozenset[str], list[float]] = defaultdict(list)
        self._examples: dict[str, Example] = {}
        self._errors: list[str] = []
        self.traces: list[Attempt] = []
        self._models: dict[str, list[str]] = {}
        self._spend, self._attempts, self._waits = Spend(), 0, Waits()

    def add(self, task: Task, attempt: Attempt) -> None:
        self._attempts += 1
        if len(self.traces) < TRACES_KEPT and not attempt.repeat:
            self.traces.append(attempt)
        self._waits.dependencies += attempt.waits.dependencies
        self._waits.admission += attempt.waits.admission
        scores = self._scores.setdefault(task.id, [])
        note_models(self._models, attempt)
        if attempt.output:
            self._spend += attempt.output.spend
        if attempt.error:
            self._errors.append(attempt.error)
            return
        if attempt.score and attempt.output:
            scores.append(attempt.score.value)
            self._spend += attempt.score.spend
            loaded = frozenset(path.split("/")[1] for path in attempt.output.used if path.startswith("skills/"))
            self._by_skills[loaded].append(attempt.score.value)
        if len(self._examples) < EXAMPLES_KEPT and (not scores or scores[-1] < self._pass_score):
            self._examples.setdefault(task.id, example_of(task, attempt))

    def run(self, subject: Subject, suite: str, split: str) -> Run:
        means = {task: mean(scores) for task, scores in self._scores.items() if scores}
        reliable = reliability(self._scores.values(), self._pass_score)
        return Run(
            run=digest(subject.name, subject.label, subject.capacity.digest, self._scores, self._examples)[:8],
            capacity=subject.name,
            version=subject.label,
            digest=subject.capacity.digest,
            suite=suite,
            split=split,
            tasks=list(self._scores),
            failed=[task for task, score in means.items() if score < self._pass_score],
            score=_mean_or_none(means.values()),
            attempts=self._attempts,
            errors=len(self._errors),
            first_error=next(iter(self._errors), ""),
            examples=list(self._examples.values()),
            waits=Waits(**{name: round(seconds / self._attempts, 3) for name, seconds in self._waits}),
            pass_at_k=reliable.pass_at_k,
            pass_all_k=reliable.pass_all_k,
            skills={
                name: self._use(name) for name in subject.capacity.skills if means and not subject.capacity.design.agent
            },
            models=self._models,
            spend=self._spend,
        )

    def _use(self, skill: str) -> SkillUse:
        loaded = [score for skills, scores in self._by_skills.items() if skill in skills for score in scores]
        others = [score for skills, scores in self._by_skills.items() if skill not in skills for score in scores]
        share = len(loaded) / (len(loaded) + len(others))
        return SkillUse(loaded=share, score_with=_mean_or_none(loaded), score_without=_mean_or_none(others))


def _mean_or_none(values: Iterable[float]) -> float | None:
    return mean(listed) if (listed := list(values)) else None
