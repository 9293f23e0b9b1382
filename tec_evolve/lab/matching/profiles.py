"""What is known of each live capacity: its signature, track record, cost and failure boundary. No model is called."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tec_evolve.core.attempt import total
from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Cluster, Run
from tec_evolve.core.task import Split
from tec_evolve.lab.home import Home
from tec_evolve.registry.state import Version
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import sample

TASKS_PER_SUITE = 2000
RUNS_READ = 100


@dataclass
class Usual:
    """Per task of its own suites."""

    score: float | None = None
    cost: float | None = None
    tokens: float | None = None


@dataclass
class Profile:
    version: Version
    signature: dict[str, str]
    """What it is meant for, by id: the open tasks of its suites, and its own prompt and skills' descriptions."""
    passed: dict[str, bool]
    """By task, of any suite."""
    boundary: dict[str, Cluster]
    usual: Usual


def profiles(home: Home, splits: Sequence[Split]) -> list[Profile]:
    if not (names := home.registry.state.lab.capacities):
        raise BadInput("There is no capacity to choose from.", "Make one with `tec new NAME --suite SUITE`.")
    return [_profile(home, home.registry.live(name), splits) for name in names]


def _profile(home: Home, version: Version, splits: Sequence[Split]) -> Profile:
    capacity, suites = home.registry.load(version), home.suites_of(version.capacity)
    signature = {task.id: task.text for suite in suites for task in sample(suite.split(*splits), TASKS_PER_SUITE)}
    signature[str(version)] = "\n".join([capacity.prompt, *(skill.description for skill in capacity.skills.values())])
    # A run does not say which of its tasks were errors, and those would pass for successes.
    runs = [
        run
        for run in reversed(home.journal.runs(version.capacity, RUNS_READ))
        if run.digest == version.digest and run.split in splits and not run.errors
    ]
    clusters = home.registry.origin(version).provenance.boundary
    boundary = {task: cluster for cluster in clusters for task in cluster.tasks}
    passed = dict.fromkeys(boundary, False) | {task: did for run in runs for task, did in _outcomes(run).items()}
    own = [run for run in runs if run.suite in {suite.name for suite in suites}]
    return Profile(version, signature, passed, boundary, _at_the_gate(home, version) or _in_runs(own))


def _outcomes(run: Run) -> dict[str, bool]:
    return dict.fromkeys(run.tasks, True) | dict.fromkeys(run.failed, False)


def _at_the_gate(home: Home, version: Version) -> Usual | None:
    if not (gated := home.registry.gated(version)):
        return None
    usage: Any = gated.verdict.checks["tradeoff"].figures.get("candidate")
    score: Any = gated.verdict.checks["heldout"].figures.get("candidate")
    if not usage:
        return None
    return Usual(score, **{name: usage[name]["mean"] for name in ("cost", "tokens") if usage[name]})


def _in_runs(runs: list[Run]) -> Usual:
    if not runs:
        return Usual()
    spend, attempts = total(run.spend for run in runs), sum(run.attempts for run in runs)
    outcomes = {task: did for run in runs for task, did in _outcomes(run).items()}
    return Usual(mean(map(float, outcomes.values())), spend.cost and spend.cost / attempts, spend.tokens / attempts)
