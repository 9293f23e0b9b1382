"""tec experiment and tec ablate: find a plan, bind it to a model, a capacity and suites, and run it."""

import logging
from functools import partial
from pathlib import Path
from typing import TypeVar

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import DESIGN, WORKFLOW, Capacity, design_file
from tec_evolve.core.design import Design
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record, decode, parse_mapping, validate
from tec_evolve.core.wording import listing
from tec_evolve.evolve.workflow_search import search_workflows
from tec_evolve.host.files import read_file
from tec_evolve.lab.home import Home, starters
from tec_evolve.lab.improve.run import subject_of
from tec_evolve.lab.options import OptionalPath, RunOptions, option
from tec_evolve.study.ablate import PASSES, Ablation, AblationPlan, ablate
from tec_evolve.study.experiment import Experimenter, generated_suite
from tec_evolve.study.plan import ExperimentPlan
from tec_evolve.study.results import Experiment
from tec_evolve.suites.suite import Suite

logger = logging.getLogger(__name__)

PlanFile = TypeVar("PlanFile", bound=Record)


class ExperimentOptions(RunOptions):
    model: str | None = option(None, "The agent's model. Default: the one that the plan pins.")
    capacity: str | None = option(None, "Lay the arms over this design, and use its suite.", "NAME[@vN]")
    suite: str | None = option(None, "Use its select tasks. Default: those that the plan generates.")
    tasks: int | None = option(None, "The most tasks. Default: the plan's.", ge=1)
    repeats: int | None = option(None, "Attempts per task. Default: the plan's.", ge=1)
    proposer_model: str | None = option(None, "The model that designs workflows. Default: the agent's.", "MODEL")
    plot: OptionalPath = option(None, "SVG, PNG or PDF. Default: .tec/plots/PLAN.svg.", "FILE")


class AblateOptions(RunOptions):
    plan: OptionalPath = option(None, "A plan in ablations/, or a file.")
    passes: int = option(PASSES, "Attempts at each task. More reuse those that were paid for.", ge=4, le=400)


def experiment(home: Home, stated: str | Path, options: ExperimentOptions) -> Experiment:
    plan, path = _find_plan(home, ExperimentPlan, stated)
    plan = _resized(plan, options)
    if plan.only_its_suites and (options.capacity or options.suite):
        remedy = f"Leave out --capacity and --suite, or copy {path} and rewrite its arms."
        raise BadInput(f"The arms of {path.stem} are written for its own generated tasks.", remedy)

    capacity_name = None
    if options.capacity:
        # The user's own design stands in for what the plan holds fixed.
        version = home.registry.find(options.capacity)
        capacity_name = version.capacity
        plan = plan.but(examples=0)
        base = _without_what_varies(home.registry.load(version), plan)
        if options.model:
            base = base.with_design(model=options.model)
    else:
        design = Design(model=options.model or plan.model)
        base = plan.fixed.laid_over(Capacity({DESIGN: design_file(design)}), path.parent)

    suites = _suites(home, plan, options.suite, capacity_name)
    if not suites:
        raise BadInput(f"{path} names no suite.", "Give --suite or --capacity, or add `suites` to the plan.")
    logger.info("Running the %d arms of %s with %s", len(plan.arms), path, base.design.model)
    with home.running(capacity_name, options) as runner:
        experimenter = Experimenter(
            runner=runner,
            meter=runner.gateway.meter,
            pass_score=runner.settings.policy.pass_score,
            plan=plan,
            folder=path.parent,
            base=base,
            search_workflows=partial(search_workflows, runner, options.proposer_model or base.design.model),
        )
        return experimenter.run(path.stem, suites)


def _resized(plan: ExperimentPlan, options: ExperimentOptions) -> ExperimentPlan:
    sizes = options.model_dump(include={"tasks", "repeats"}, exclude_none=True)
    return validate(ExperimentPlan, plan.model_dump(exclude_unset=True) | sizes, "The options")


def _without_what_varies(base: Capacity, plan: ExperimentPlan) -> Capacity:
    """Drop the user's workflow, delegation or kernel if arms set their own, or a plainer arm would inherit it."""
    if any(arm.workflow or arm.steps for arm in plan.arms):
        base = Capacity({path: data for path, data in base.files.items() if path != WORKFLOW})
    if any(arm.delegation for arm in plan.arms):
        base = base.with_design(delegation=None)
    if any(arm.kernel for arm in plan.arms):
        base = base.with_design(kernel=None)
    return base


def _suites(home: Home, plan: ExperimentPlan, suite_name: str | None, capacity_name: str | None) -> list[Suite]:
    """The suite that was named, else the capacity's first, else those that the plan generates."""
    if suite_name:
        return [home.suite(suite_name)]
    if capacity_name and (attached := home.suites_of(capacity_name)):
        return attached[:1]
    return [generated_suite(name, dials, plan.tasks) for name, dials in plan.suites.items()]


def run_ablation(home: Home, reference: str, options: AblateOptions) -> Ablation:
    ablation_plan = AblationPlan()
    if options.plan:
        ablation_plan, _ = _find_plan(home, AblationPlan, options.plan)
    version = home.registry.find(reference)
    suite = home.require_suites_of(version.capacity)[0]
    with home.running(version.capacity, options) as runner:
        subject = subject_of(home, reference)
        result = ablate(runner, subject, suite, ablation_plan, options.passes)
    home.registry.record(
        ev.Ablated(
            capacity=version.capacity,
            version=version.id,
            parts=result.parts,
            suite=suite.name,
            seal=suite.seal,
            tasks=result.tasks,
        )
    )
    return result.but(plan=str(options.plan) if options.plan else None)


def _find_plan(home: Home, kind: type[PlanFile], stated: str | Path) -> tuple[PlanFile, Path]:
    """Look in the lab's ablations/, then for a file, then among the plans that come with tec."""
    own, shipped = home.root / "ablations", starters() / "ablations"
    is_experiment = kind is ExperimentPlan
    path = _plan_file([own, Path(), shipped], stated)
    if not path:
        known = _plan_names([own, shipped], is_experiment)
        raise BadInput(f"There is no plan {stated}.", f"Name a file, or one of: {listing(known, 30)}.")
    fields = parse_mapping(decode(read_file(path), path), path)
    if is_experiment and ("parts" in fields or "modes" in fields):
        raise BadInput(f"{path} is a plan of another kind.", f"Run it with `tec ablate NAME --plan {stated}`.")
    if not is_experiment and "arms" in fields:
        raise BadInput(f"{path} is a plan of another kind.", f"Run it with `tec experiment {stated}`.")
    return validate(kind, fields, path), path


def _plan_file(folders: list[Path], stated: str | Path) -> Path | None:
    for folder in folders:
        for suffix in (".yaml", ".yml", ""):
            path = folder / f"{stated}{suffix}"
            if path.is_file():
                return path
    return None


def _plan_names(folders: list[Path], with_arms: bool) -> list[str]:
    names = []
    for folder in folders:
        for path in sorted(folder.glob("*.y*ml")):
            has_arms = b"\narms:" in read_file(path)
            if has_arms == with_arms and path.stem not in names:
                names.append(path.stem)
    return names
