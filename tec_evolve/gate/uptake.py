"""Check 3: each changed component really reaches the model, or is read or executed, on a later task.

The attempts made here are never scored, so held-out tasks may serve without a try being spent.
"""

from collections import Counter
from contextlib import closing

from tec_evolve.core.task import OPEN_SPLITS, Task
from tec_evolve.core.verdict import Check
from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import ERRORS_IN_A_ROW
from tec_evolve.engine.worker import Job
from tec_evolve.gate.traces import Trace, trace_of
from tec_evolve.gate.trial import Trial
from tec_evolve.suites.suite import sample

# A share is not reported from fewer attempts than this, where there are that many tasks.
FEWEST_WATCHED = 10
NO_PROOF = (
    "The agent's model calls did not pass through tec, so nothing shows that it uses the change."
    " Let it read OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or have it report the files that it read as `used`."
)


def check(trial: Trial, runner: Runner) -> Check:
    tasks = later_tasks(trial)
    if not tasks:
        return Check(status="inconclusive", summary="There is no task to watch it on. Add some with `tec suite add`.")
    traces = {component: trace_of(trial, component, tasks) for component in trial.components}
    if absent := [name for name, trace in traces.items() if trace.expected_on == []]:
        return _never(absent, len(tasks))
    watch = _Watch(trial, runner, traces)
    if open_ended := [name for name, trace in traces.items() if trace.expected_on is None]:
        watch.until_seen(open_ended, tasks, FEWEST_WATCHED)
    shares = {name: watch.seen[name] / max(1, watch.attempts) for name in open_ended}
    for name, trace in traces.items():
        if trace.expected_on:
            watch.until_seen([name], trace.expected_on, 0)
            shares[name] = len(trace.expected_on) / len(tasks)
    if unseen := [name for name in traces if not watch.seen[name]]:
        if len(watch.errors) > trial.policy.max_errors * (watch.attempts + len(watch.errors)):
            return Check(status="error", summary=f"{count(len(watch.errors), 'attempt')} failed: {watch.errors[0]}")
        if not watch.observable:
            return Check(status="inconclusive", summary=NO_PROOF)
        return _never(unseen, watch.attempts, watch.unanswered)
    reached = listing(f"{name} on {share:.0%}" for name, share in shares.items())
    return Check(status="pass", summary=f"In use: {reached} of later tasks.", figures={"shares": dict(shares)})


def later_tasks(trial: Trial) -> list[Task]:
    """Tasks that the change was not written from; those with its target tag first."""
    cited = {task for run in trial.provenance.runs if run.split == "train" for task in run.tasks}
    tasks = [task for split in ("select", "heldout", "train") for task in sample(trial.tasks(split), None)]
    later = [task for task in tasks if task.id not in cited]
    return sorted(later, key=lambda task: trial.provenance.target not in task.tags)[: trial.policy.max_tasks]


def without_task_text(error: str) -> str:
    """What follows the colon is a provider's or an agent's own words, which may quote a held-out task."""
    return excerpt(error.partition(": ")[0], 200).rstrip(".") + ". `tec run` shows such errors in full."


def _never(components: list[str], tasks: int, unanswered: int = 0) -> Check:
    cause = f" On {unanswered:,}, a step failed or the budget ran out; `tec run` shows why." if unanswered else ""
    return Check(
        status="fail",
        summary=f"{listing(components)} never reached the model, and was never read, on {count(tasks, 'task')}.{cause}",
        figures={"unused": list(components)},
    )


class _Watch:
    def __init__(self, trial: Trial, runner: Runner, traces: dict[str, Trace]) -> None:
        self._trial, self._runner, self._traces = trial, runner, traces
        self.seen: Counter[str] = Counter()
        self.attempts, self.unanswered, self.errors = 0, 0, list[str]()
        self.observable = not trial.candidate.design.agent

    def until_seen(self, components: list[str], tasks: list[Task], fewest: int) -> None:
        jobs = [self._trial.unscored(self._trial.candidate, task) for task in tasks]
        # Small batches first: most changes show at once, and calls started ahead would be wasted.
        size = max(1, fewest)
        while jobs and not all(self.seen[name] for name in components) and not self._hopeless:
            self._run(jobs[:size])
            jobs, size = jobs[size:], min(2 * size, 64)

    @property
    def _hopeless(self) -> bool:
        unobservable = self.attempts >= FEWEST_WATCHED and not self.observable
        return unobservable or len(self.errors) >= ERRORS_IN_A_ROW

    def _run(self, jobs: list[Job]) -> None:
        with closing(self._runner.attempts("Watching the change in use", jobs)) as attempts:
            for job, attempt in zip(jobs, attempts, strict=True):
                if not attempt.output:
                    self.errors.append(
                        attempt.error or "" if job.task.split in OPEN_SPLITS else without_task_text(attempt.error or "")
                    )
                    continue
                self.attempts += 1
                self.unanswered += bool(attempt.output.fault)
                self.observable |= bool(attempt.output.calls) or attempt.output.claimed is not None
                self.seen.update(name for name, trace in self._traces.items() if trace.shows(job.task, attempt.output))
