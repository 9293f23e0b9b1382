"""Commands that set a lab up, and take a version out of it."""

import json
from pathlib import Path
from typing import Any

import click

from tec_evolve.api import Lab
from tec_evolve.commands.shared import lab, reason, reports, stated_lab
from tec_evolve.core.design import Design
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Settings
from tec_evolve.core.workflow import Workflow
from tec_evolve.experiments.plan import ExperimentPlan
from tec_evolve.report import measurements, versions
from tec_evolve.runtime.teams import shapes
from tec_evolve.suites.suite import SuiteFile

SCHEMAS: dict[str, type[Record]] = {
    "tec": Settings,
    "capacity": Design,
    "suite": SuiteFile,
    "workflow": Workflow,
    "experiment": ExperimentPlan,
}


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@reports(versions.status)
def init(folder: Path | None) -> Any:
    """Make an empty lab, here or in DIR."""
    return Lab.init(folder or stated_lab() or ".").status()


@click.command()
@click.argument("name")
@click.option("--suite", multiple=True, metavar="SUITE", help="Its suites. The gain is tested on the first.")
@click.option("--model", metavar="MODEL", help="Any LiteLLM name. Default: the embedded model.")
@click.option("--prompt", metavar="FILE", help="The system prompt: a file, or prompts:/NAME@ALIAS in MLflow.")
@click.option("--skill", multiple=True, metavar="DIR", help="A skill's folder, or a folder of skills.")
@click.option("--tools", metavar="FILE", help="Python whose public functions are the tools.")
@click.option("--agent", metavar="COMMAND", help="Your own agent, run from the lab's folder.")
@click.option(
    "--in-place", is_flag=True, help="Keep the prompt and the skills where they are, and write approvals there."
)
@reason()
@reports(versions.new_version)
def new(name: str, **given: Any) -> Any:
    """Make a capacity. Its first version goes live as the baseline.

    Files that are in registry/NAME already, such as a capacity.yaml with settings, become part of it.
    """
    return lab().new(name, **given)


@click.command()
@click.argument("shape", type=click.Choice(shapes.SHAPES, case_sensitive=False))
def workflow(shape: str) -> None:
    """Print a ready-made workflow.

    Save it as registry/NAME/workflow.yaml, edit it, and propose it like any other change.
    """
    click.echo(shapes.shape(shape), nl=False)


@click.command()
@reports(measurements.examination, lambda result: 0 if result.ok else 1)
def doctor() -> Any:
    """Check git, keys, endpoints, prices, suites and the sandbox."""
    return Lab.doctor(stated_lab())


@click.command()
@click.argument("name")
@click.argument("folder", metavar="DIR")
@reports(versions.exported)
def export(name: str, folder: str) -> Any:
    """Write a version to a folder that needs no lab."""
    return lab().export(name, folder)


@click.command()
@click.argument("file", type=click.Choice(list(SCHEMAS)))
def schema(file: str) -> None:
    """Print the JSON Schema of one of the files that you write."""
    click.echo(json.dumps(SCHEMAS[file].model_json_schema(), indent=1))
