"""Find a plan, bind it to a model, a capacity and suites, and run it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from tec_evolve.core.capacity import DESIGN, WORKFLOW, Capacity, design_file
from tec_evolve.core.design import Design
from tec_evolve.core.errors import BadInput
from tec_evolve.core.parsing import decode, parse_mapping, validate
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Terms
from tec_evolve.core.wording import listing
from tec_evolve.evolve.designer import design
from tec_evolve.experiments.experiment import Experimenter, generated_suite
from tec_evolve.experiments.plan import ExperimentPlan
from tec_evolve.experiments.results import Experiment
from tec_evolve.host.files import read_file
from tec_evolve.lab.home import Home, starters

Plan = TypeVar("Plan", bound=Record)


@dataclass(frozen=True)
class Choices:
    model: str | None = None
    capacity: str | None = None
    suite: str | None = None
    tasks: int | None = None
    repeats: int | None = None
    proposer_model: str | None = None


def find_plan(home: Home, kind: type[Plan], stated: str | Path) -> tuple[Plan, Path]:
    """In the lab's ablations/, as a file, or among those that come with tec."""
    names, folders = (
        [f"{stated}{end}" for end in (".yaml", ".yml", "")],
        [home.root / "ablations", starters() / "ablations"],
    )
    paths = (folder / name for folder in (folders[0], Path(), folders[1]) for name in names)
    path = next(filter(Path.is_file, paths), None)
    wants_arms = kind is ExperimentPlan
    if not path:
        found = (path for folder in folders for path in sorted(folder.glob("*.y*ml")))
        known = dict.fromkeys(path.stem for path in found if (b"\narms:" in read_file(path)) == wants_arms)
        raise BadInput(f"There is no plan {stated}.", f"Name a file, or one of: {listing(known, 30)}.")
    fields = parse_mapping(decode(read_file(path), path), path)
    if fields.keys() & ({"parts", "modes"} if wants_arms else {"arms"}):
        command = f"tec ablate NAME --plan {stated}" if wants_arms else f"tec experiment {stated}"
        raise BadInput(f"{path} is a plan of another kind.", f"Run it with `{command}`.")
    return validate(kind, fields, path), path


def _without_what_varies(base: Capacity, plan: ExperimentPlan) -> Capacity:
    """Or an arm that stands for the single call would run the user's team."""
    if any(arm.workflow or arm.steps for arm in plan.arms):
        base = Capacity({path: data for path, data in base.files.items() if path != WORKFLOW})
    return base.with_design(delegation=None) if any(arm.delegation for arm in plan.arms) else base


def experiment(home: Home, stated: str | Path, choices: Choices, terms: Terms) -> Experiment:
    plan, path = find_plan(home, ExperimentPlan, stated)
    sizes = {name: size for name, size in (("tasks", choices.tasks), ("repeats", choices.repeats)) if size is not None}
    plan = validate(ExperimentPlan, plan.model_dump(exclude_unset=True) | sizes, "The options")
    if plan.only_its_suites and (choices.capacity or choices.suite):
        remedy = f"Leave out --capacity and --suite, or copy {path} and rewrite its arms."
        raise BadInput(f"The arms of {path.stem} are written for its own generated tasks.", remedy)
    version = home.registry.find(choices.capacity) if choices.capacity else None
    if version:
        # The user's own design stands in for what the plan holds fixed.
        base, plan = home.registry.load(version), plan.but(examples=0)
        base = _without_what_varies(base, plan)
        base = base.with_design(model=choices.model) if choices.model else base
    else:
        base = plan.fixed.laid_over(
            Capacity({DESIGN: design_file(Design(model=choices.model or plan.model))}), path.parent
        )
    own = [home.suite(choices.suite)] if choices.suite else home.suites_of(version.capacity)[:1] if version else []
    suites = own or [generated_suite(name, dials, plan.tasks) for name, dials in plan.suites.items()]
    if not suites:
        raise BadInput(f"{path} names no suite.", "Give --suite or --capacity, or add `suites` to the plan.")
    with home.running(version.capacity if version else None, terms) as runner:
        designer = partial(design, runner, choices.proposer_model or base.design.model)
        return Experimenter(runner, plan, path.parent, base, designer).run(path.stem, suites)
