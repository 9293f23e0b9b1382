"""The open tasks that a candidate fixed or broke, with both answers, for whoever reviews it."""

from tec_evolve.core.provenance import Flip
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Case, Samples
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import EXAMPLE_CHARS
from tec_evolve.engine.worker import Job
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT
from tec_evolve.gate.trial import Trial

MOST_EACH_WAY = 10


def flips(trial: Trial, runner: Runner, case: Case, samples: Samples) -> list[Flip]:
    """From attempts that the gate made anyway; it calls nothing."""
    suites, found = {suite.name: suite for suite in trial.suites}, list[Flip]()
    for reference in (task for task in case.guarded if task.split in OPEN_SPLITS):
        old, new = (next(iter(samples.get(arm, {}).get(reference.slot, [])), None) for arm in (PARENT, CANDIDATE))
        if not old or not new or old.score is None or new.score is None or old.score == new.score:
            continue
        suite = suites[reference.suite]
        task = suite.by_id[reference.id]
        before, after = (
            runner.worker.stored(Job(capacity, suite, task)) for capacity in (trial.parent, trial.candidate)
        )
        if before and after:
            texts = {
                "input": task.text,
                "expected": task.answer_text,
                "before": before.text,
                "after": after.text,
            }
            found.append(
                Flip(
                    task=reference.slot,
                    fixed=new.score > old.score,
                    **{name: text[:EXAMPLE_CHARS] for name, text in texts.items()},
                )
            )
    return [flip for fixed in (False, True) for flip in [one for one in found if one.fixed == fixed][:MOST_EACH_WAY]]
