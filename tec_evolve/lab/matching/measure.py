"""Does matching beat giving every task to one capacity? It learns from train, and is scored on select."""

from collections import Counter

from pydantic import Field

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Terms
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import Gain
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject, paired_gain, run_tasks, task_scores
from tec_evolve.lab.home import Home
from tec_evolve.lab.matching.matcher import Matcher
from tec_evolve.lab.matching.profiles import profiles
from tec_evolve.models.meter import Meter
from tec_evolve.runtime.validity import unfilled
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import Suite, sample


class Contender(Record):
    capacity: str
    score: float = Field(description="On all the tasks")
    chosen: int


class MatchTrial(Record):
    tasks: int
    score: float
    best_single: str = Field(description="Chosen with hindsight, on these same tasks")
    gain: Gain = Field(description="Over it, paired by task, with a 90% interval")
    ceiling: float = Field(description="Of a choice that is always right")
    capacities: list[Contender]
    spend: Spend


def measure(home: Home, most: int, terms: Terms) -> MatchTrial:
    names = home.registry.state.lab.capacities
    if len(names) < 2:
        raise BadInput("Matching is measured among two capacities or more.", "Make another with `tec new`.")
    suites = list({suite.name: suite for name in names for suite in home.suites_of(name)}.values())
    tasks = {task.id: task for suite in suites for task in sample(suite.split("select"), most)}
    if not tasks:
        raise BadInput(
            "No capacity's suite has select tasks.", "Add some with `tec suite add NAME FILE --split select`."
        )
    scores, meter = dict[str, dict[str, float]](), Meter(terms)
    for name in names:
        version = home.registry.live(name)
        subject = Subject(name, version.label, home.registry.load(version))
        with home.running(name, terms, meter) as runner:
            scores[name] = {
                id_: score for suite in suites for id_, score in _tried(runner, subject, suite, most).items()
            }
    scored = [
        task for task in sample(list(tasks.values()), None) if all(task.id in of_one for of_one in scores.values())
    ]
    return _trial(Matcher(profiles(home, ["train"])), scored, scores, meter.spent)


def _tried(runner: Runner, subject: Subject, suite: Suite, most: int) -> dict[str, float]:
    """Its run on train becomes its track record. Returns its scores on select; zero where its prompt does not fit."""
    train, select = (sample(suite.split(split), most) for split in ("train", "select"))
    if unfilled(subject.capacity, [suite]):
        return {task.id: 0.0 for task in select}
    if train:
        run_tasks(runner, subject, suite, train)
    return task_scores(runner, f"Running {subject.name} on {suite.name}", subject.capacity, suite, select)


def _trial(matcher: Matcher, tasks: list[Task], scores: dict[str, dict[str, float]], spend: Spend) -> MatchTrial:
    picks = {task.id: matcher.match(task.text).capacity for task in tasks}
    matched = {id_: scores[name][id_] if name else 0.0 for id_, name in picks.items()}
    chosen = Counter(picks.values())
    alone = [
        Contender(capacity=name, score=mean(map(scores[name].__getitem__, picks)), chosen=chosen[name])
        for name in scores
    ]
    best = max(alone, key=lambda one: one.score).capacity
    return MatchTrial(
        tasks=len(tasks),
        score=mean(matched.values()),
        best_single=best,
        gain=paired_gain(matched, scores[best], tasks),
        ceiling=mean(max(of_one[id_] for of_one in scores.values()) for id_ in picks),
        capacities=alone,
        spend=spend,
    )
