"""The commands that call models: run, gate, evolve and ablate."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.provenance import Run
from tec_evolve.core.settings import Terms
from tec_evolve.core.task import OPEN_SPLITS, Split, Task
from tec_evolve.core.verdict import GOALS, Goal, Verdict
from tec_evolve.engine.runs import Subject, run_tasks
from tec_evolve.evolve.bench import Bench
from tec_evolve.evolve.loop import Evolution, Evolver
from tec_evolve.evolve.proposers import proposer_named
from tec_evolve.evolve.search import Search
from tec_evolve.experiments import ablate as ablations
from tec_evolve.gate.forecast import Forecast, forecast
from tec_evolve.gate.gatekeeper import Gatekeeper, free_checks
from tec_evolve.gate.trial import Trial
from tec_evolve.lab import decisions
from tec_evolve.lab.experiments import find_plan
from tec_evolve.lab.home import Home
from tec_evolve.lab.sharing import announce_try
from tec_evolve.models.gateway import is_embedded
from tec_evolve.registry import rules
from tec_evolve.registry.state import Version
from tec_evolve.runtime.validity import require_valid, unaffordable, unfilled
from tec_evolve.suites.suite import sample


def _subject(home: Home, reference: str, working_copy: bool = False) -> Subject:
    version = home.registry.find(reference)
    if working_copy:
        edited = home.working_copy(version.capacity).read_whole()
        for warning in require_valid(edited):
            home.observer.warn(warning)
        return Subject(version.capacity, "the working copy", edited)
    return Subject(version.capacity, version.label, home.registry.load(version))


def run(
    home: Home,
    reference: str,
    split: Split,
    suite_name: str | None,
    limit: int | None,
    repeats: int,
    working_copy: bool,
    terms: Terms,
) -> Run:
    if split not in OPEN_SPLITS:
        raise Refused(f"Only train and select can be run by hand, not {split}.", "Held-out tasks are for `tec gate`.")
    subject = _subject(home, reference, working_copy)
    suite = home.suite(suite_name) if suite_name else home.suites_of(subject.name)[0]
    if not (tasks := sample(suite.split(split), limit)):
        raise BadInput(
            f"{suite.name} has no {split} tasks.",
            "Try one task with --input TEXT; cite it, or give --feedback, to propose.",
        )
    if fault := unfilled(subject.capacity, [suite]):
        raise BadInput(fault)
    if fault := unaffordable(subject.capacity, [suite], home.settings.limits.task):
        home.observer.warn(fault)
    with home.running(subject.name, terms) as runner:
        return run_tasks(runner, subject, suite, tasks, repeats)


def run_input(
    home: Home, reference: str, text: str, inputs: Mapping[str, str], working_copy: bool, terms: Terms
) -> Run:
    subject = _subject(home, reference, working_copy)
    task = Task(id="input", input=text, inputs=dict(inputs), input_name=home.registry.capacity(subject.name).input_name)
    with home.running(subject.name, terms) as runner:
        return run_tasks(runner, subject, None, [task], draw=uuid.uuid4().hex)


def _trial(home: Home, reference: str, goal: Goal) -> Trial:
    if goal not in GOALS:
        raise BadInput(f"There is no goal {goal!r}.", f"Choose from: {', '.join(GOALS)}.")
    version = decisions.candidate(home, reference)
    rules.require_candidate(home.registry.state, version)
    return Trial(home.registry, version, home.suites_of(version.capacity), home.settings.policy, goal)


def gate(home: Home, reference: str, goal: Goal, reason: str, terms: Terms) -> Verdict:
    trial = _trial(home, reference, goal)
    with home.running(trial.version.capacity, terms) as runner:
        return Gatekeeper(trial, runner, reason, partial(announce_try, home)).gate()


def plan_gate(home: Home, reference: str, goal: Goal) -> Forecast:
    trial = _trial(home, reference, goal)
    with home.running(trial.version.capacity) as runner:
        return forecast(trial, runner, free_checks(trial))


def evolve(
    home: Home,
    name: str,
    steps: int,
    patience: int,
    proposers: Sequence[str],
    model: str | None,
    goal: Goal,
    approve: bool,
    terms: Terms,
) -> Evolution:
    if goal not in ("better", "cheaper"):
        raise Refused("evolve has the goals `better` and `cheaper`. A required change needs a person.")
    if approve and home.settings.policy.separate_approver:
        raise Refused("policy.separate_approver wants a person to approve.", "Leave out --approve.")
    live, suites = home.registry.load(home.registry.live(name)), home.suites_of(name)
    if not (suites[0].split("train") and suites[0].split("select")):
        remedy = f"Add some with `tec suite add {suites[0].name} FILE --split train`, and likewise select."
        raise BadInput(
            f"evolve learns from train tasks and chooses on select tasks, and {suites[0].name} lacks one of them.",
            remedy,
        )
    # A model as small as the embedded one writes no useful prompt.
    writers = ["reflect", *["skill"] * bool(live.skills)] if model or not is_embedded(live.design.model) else []
    defaults = ["prune"] if goal == "cheaper" else ["examples", *writers]
    chosen = {name: proposer_named(name, home.root) for name in proposers or defaults}
    with home.running(name, terms) as runner:
        if terms.cost:
            for priced in {*live.models, model or live.design.model}:
                runner.gateway.require_price(priced, "There is a cap on cost")
        search = Search(Bench(runner, suites[0]), suites, chosen, model or live.design.model)
        return Evolver(
            home.registry,
            search,
            name,
            goal,
            partial(_approve_by_policy, home) if approve else None,
            partial(announce_try, home),
        ).evolve(steps, patience)


def _approve_by_policy(home: Home, version: Version) -> None:
    for note in decisions.approve(
        home, str(version), "It passed the gate under evolve --approve", by_policy=True
    ).notes:
        home.observer.warn(note)


def ablate(home: Home, reference: str, plan: str | Path | None, terms: Terms) -> ablations.Ablation:
    stated = find_plan(home, ablations.AblationPlan, plan)[0] if plan else ablations.AblationPlan()
    version = home.registry.find(reference)
    with home.running(version.capacity, terms) as runner:
        result = ablations.ablate(runner, _subject(home, reference), home.suites_of(version.capacity)[0], stated)
    home.registry.record(ev.Ablated(capacity=version.capacity, version=version.id, parts=result.parts))
    return result
