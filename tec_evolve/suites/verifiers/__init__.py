"""verify: score a result, on all its named metrics, with feedback that a proposer can use."""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import fmean

from tec_evolve.core.attempt import MetricScore, Score, total
from tec_evolve.core.errors import BadInput
from tec_evolve.core.metrics import Metric
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import AnsweredBy, add_names
from tec_evolve.core.verifier import COMBINATIONS, VerifierSpec
from tec_evolve.host import user_code
from tec_evolve.suites.verifiers import actions, choices, code, commit_tests, json_values, rubric, text
from tec_evolve.suites.verifiers.submission import Submission, VerifierContext

__all__ = ["Submission", "VerifierContext", "check_task", "code_files", "needs_expected", "reads_expected", "verify"]

Verifier = Callable[[VerifierSpec, Submission], Score]
"""Sees the task and the reply, never the version. It raises AttemptError when it cannot judge; that is not a zero."""

# Part of every fingerprint. Raise it when a verifier would give some reply another score.
SCORING_RULES = 2
# Where only one kind has changed since, the scores of all other kinds stay good.
LATER_RULES = {"json": 3, "python": 4, "command": 4, "tests": 5}
SANDBOXED = ("python", "command", "tests", "commit_tests")
RUN_CODE = (*SANDBOXED, "custom")
WITHOUT_AN_ANSWER = ("command", "custom", "tests", "commit_tests", "called", "never_called", "called_before")
VERIFIERS: dict[str, Verifier] = {
    "exact": text.exact,
    "contains": text.contains,
    "regex": text.matches,
    "f1": text.f1,
    "number": text.number,
    "choice": choices.choice,
    "json": json_values.json_value,
    "rubric": rubric.judge,
    "python": code.python,
    "command": code.command,
    "custom": code.custom,
    "called": actions.called,
    "never_called": actions.never_called,
    "called_before": actions.called_before,
    "calls": actions.calls,
    "state": actions.state,
    "tests": code.tests,
    "commit_tests": commit_tests.commit_tests,
}


def verify(spec: VerifierSpec, submission: Submission) -> Score:
    score = _verify(spec, submission)
    if not spec.metric:
        return score
    return score.but(metrics=score.metrics | {spec.metric: MetricScore(value=score.value, feedback=score.feedback)})


def _verify(spec: VerifierSpec, submission: Submission) -> Score:
    if spec.kind in COMBINATIONS:
        score = _combine(spec, submission)
    else:
        score = VERIFIERS[spec.kind](spec, submission.as_read_by(spec))
    if spec.threshold is not None:
        passed = score.value >= spec.threshold or math.isclose(score.value, spec.threshold)
        score = score.but(value=float(passed), feedback="" if passed else score.feedback)
    if not spec.negate:
        return score
    wanted = " or ".join(submission.expected(spec))
    feedback = f"The reply must not satisfy `{spec.kind}`: {wanted}" if score.value else ""
    return score.but(value=1 - score.value, feedback=feedback, log="")


def _combine(spec: VerifierSpec, submission: Submission) -> Score:
    scores = [verify(part, submission) for part in spec.of]
    found, weights = [score.value for score in scores], [part.weight for part in spec.of]
    weighted = sum(value * weight for value, weight in zip(found, weights, strict=True)) / sum(weights)
    value = {"all": min(found), "any": max(found), "mean": min(1.0, weighted)}[spec.kind]
    answers = [score.answer for score in scores if score.answer is not None]
    return Score(
        value=value,
        feedback=" ".join(score.feedback for score in scores if score.feedback) if value < 1 else "",
        log=_logs_of(scores) if value < 1 else "",
        answer="\n".join(answers) if len(answers) == len(scores) else None,
        spend=total(score.spend for score in scores),
        metrics=_merged_metrics(scores),
    )


def _logs_of(scores: list[Score]) -> str:
    return "\n\n".join(score.log for score in scores if score.log)


def _merged_metrics(scores: list[Score]) -> dict[str, MetricScore]:
    """Parts that share a name are averaged, as in promptfoo."""
    merged = {}
    for name in dict.fromkeys(name for score in scores for name in score.metrics):
        parts = [score.metrics[name] for score in scores if name in score.metrics]
        feedback = " ".join(part.feedback for part in parts if part.feedback)
        merged[name] = MetricScore(value=fmean(part.value for part in parts), feedback=feedback)
    return merged


def runs_code(leaves: Iterable[VerifierSpec]) -> bool:
    """Code can read any file and start any script, so no hash of ours shows that it would still give the same score."""
    return any(leaf.kind in RUN_CODE for leaf in leaves)


def scoring_rules(leaves: Iterable[VerifierSpec]) -> int:
    return max((LATER_RULES.get(leaf.kind, SCORING_RULES) for leaf in leaves), default=SCORING_RULES)


def with_metrics(first: Score, others: dict[str, Score], stated: list[Metric], pass_score: float) -> Score:
    """The feedback also tells of each metric that the reply fails, so that proposers learn of it."""
    if not stated and not first.metrics:
        return first
    metrics = {stated[0].name: MetricScore(value=first.value, feedback=first.feedback)} if stated else {}
    metrics |= {name: MetricScore(value=score.value, feedback=score.feedback) for name, score in others.items()}
    judged_by: AnsweredBy = {}
    for score in (first, *others.values()):
        add_names(judged_by, score.judged_by)
        for name, reported in score.metrics.items():
            metrics.setdefault(name, reported)
    failed = [name for name, metric in metrics.items() if metric.value < pass_score]
    feedback = [first.feedback]
    for name in failed:
        if not (stated and name == stated[0].name) and (metrics[name].feedback or name) not in first.feedback:
            feedback.append(f"It fails {name}. {metrics[name].feedback}".strip())
    return first.but(
        feedback=" ".join(filter(None, feedback)),
        log=_logs_of([first, *others.values()]),
        spend=total(score.spend for score in (first, *others.values())),
        judged_by=judged_by,
        metrics=metrics,
        failed_guards=[metric.name for metric in stated[1:] if metric.guard and metric.name in failed],
    )


def needs_expected(spec: VerifierSpec) -> bool:
    for leaf in spec.leaves():
        stand_ins = leaf.value, leaf.json_schema, leaf.calls, leaf.state
        if leaf.kind not in WITHOUT_AN_ANSWER and all(stand_in is None for stand_in in stand_ins):
            return True
    return False


def reads_expected(spec: VerifierSpec) -> bool:
    """The user's own code needs no expected answer, and is given any that there is."""
    return needs_expected(spec) or any(leaf.kind in ("custom", "command") for leaf in spec.leaves())


def check_task(
    spec: VerifierSpec, task: Task, judge: str | None, remedy: str = "Mend it, or choose another --verifier."
) -> None:
    """Refuse on import what could only be an error in every run."""
    if needs_expected(spec) and not task.answers:
        raise BadInput(f"{task.source} has no expected answer for the {spec.kind} verifier.")
    for leaf in spec.leaves():
        expected = [leaf.value] if leaf.value is not None else task.answers
        if leaf.kind == "rubric" and not (leaf.judge or judge):
            raise BadInput(
                f"{task.source} is judged by a rubric, and there is no judge.", "Pin one with --judge MODEL."
            )
        try:
            _check_expected(leaf, expected, task)
        except ValueError as error:
            raise BadInput(f"{task.source}: {error}.", remedy) from None


def _check_expected(spec: VerifierSpec, expected: list[str], task: Task) -> None:
    if spec.kind == "json":
        json_values.check(spec, expected)
    elif spec.kind == "calls":
        actions.expected_calls(spec, expected)
    elif spec.kind == "state":
        actions.expected_state(spec, expected)
    elif spec.kind == "tests" and not task.folder:
        raise ValueError("only a task that is a folder has tests")
    elif spec.kind == "commit_tests" and not (task.folder and "commit" in task.metadata):
        raise ValueError("only a task that `tec suite mine` made has a commit's tests")
    for answer in expected:
        if spec.kind == "regex":
            text.check_pattern(answer)
        elif spec.kind == "number":
            text.check_number(answer)
        elif spec.kind == "choice":
            choices.check(answer, task)


def code_files(specs: Iterable[VerifierSpec], lab: Path) -> list[Path]:
    """The user's files that these verifiers run."""
    commands = {tuple(spec.run) for spec in specs if spec.run}
    functions = {spec.function for spec in specs if spec.function}
    scripts = [path for words in commands for path in user_code.files_named(words, lab).values()]
    return scripts + [path for function in functions for path in user_code.module_file(function, lab)]
