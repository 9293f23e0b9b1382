"""Commands that set up a lab, its suites and its capacities."""

import json
from pathlib import Path
from typing import Any

import click

from tec_evolve.agent.workflow import run
from tec_evolve.api import Lab
from tec_evolve.cli import review
from tec_evolve.cli.parameters import CAPACITY, SUITE, add_command, argument, flags_of, reason, summary_of
from tec_evolve.cli.shared import lab, reports, stated_lab
from tec_evolve.core.design import Design
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record
from tec_evolve.core.settings import Settings
from tec_evolve.core.workflow import Workflow
from tec_evolve.lab.setup.init import with_skill
from tec_evolve.report import improve, setup
from tec_evolve.study.plan import ExperimentPlan
from tec_evolve.suites.suite import SuiteFile

commands = click.Group("Set up")

SCHEMAS: dict[str, type[Record]] = {
    "tec": Settings,
    "capacity": Design,
    "suite": SuiteFile,
    "workflow": Workflow,
    "experiment": ExperimentPlan,
}


@commands.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
@click.option("--skill", is_flag=True, help="Write a skill with which your coding agent can run the lab, new or not.")
@reports(setup.new_lab)
def init(folder: Path | None, skill: bool) -> Any:
    """Make an empty lab, here or in DIR."""
    status = Lab.init(folder or stated_lab() or ".", skill=skill).status()
    return with_skill(status) if skill else status


@commands.command(help=summary_of(Lab.new))
@click.argument("name")
@click.option("--prompt", multiple=True, metavar="FILE", help="The system prompt.")
@flags_of(Lab.new)
@reason()
@reports(improve.new_version)
def new(name: str, prompt: tuple[str, ...], **given: Any) -> Any:
    if len(prompt) > 1:
        raise BadInput(
            "--prompt is given more than once, and a capacity has one.", "For an --agent with several, use --track."
        )
    return lab().new(name, prompt=prompt[0] if prompt else None, **given)


add_command(commands, Lab.rebaseline, improve.new_version, CAPACITY, reason(required=True))


@commands.command()
@click.argument("shape", type=click.Choice(run.SHAPES, case_sensitive=False))
def workflow(shape: str) -> None:
    """Print a ready-made workflow.

    Save it as registry/NAME/workflow.yaml, edit it, and propose it like any other change.
    """
    click.echo(run.shape(shape), nl=False)


@commands.command()
@reports(setup.examination, lambda result: 0 if result.ok else 1)
def doctor() -> Any:
    """Check git, keys, endpoints, prices, suites and the sandbox."""
    return Lab.doctor(stated_lab())


@commands.command()
@click.argument("file", type=click.Choice(list(SCHEMAS)))
def schema(file: str) -> None:
    """Print the JSON Schema of one of the files that you write."""
    click.echo(json.dumps(SCHEMAS[file].model_json_schema(), indent=1))


@commands.group()
def suite() -> None:
    """Import, mine, generate, inspect and correct suites of tasks."""


add_command(suite, Lab.suite_add, setup.summary, SUITE, argument("files", "FILE..."))
add_command(suite, Lab.suite_mine, setup.mined, SUITE)
add_command(suite, Lab.suite_generate, review.after_generating, SUITE)
add_command(suite, Lab.suite_review, review.after_sampling, SUITE, argument("file", "[FILE]"))


@suite.command(help=summary_of(Lab.suite_preview))
@click.argument("file")
@flags_of(Lab.suite_preview)
@click.option("--judge", hidden=True, expose_value=False)
@click.option("--split", hidden=True, expose_value=False)
@reports(setup.preview)
def preview(file: str, **given: Any) -> Any:
    return Lab.suite_preview(file, **given)


add_command(suite, Lab.suite_keep, setup.kept, argument("run", "RUN"))
add_command(suite, Lab.suite_show, setup.summary, SUITE)
add_command(suite, Lab.suite_amend, setup.change, SUITE, argument("file", "[FILE]"), reason())
add_command(suite, Lab.suite_drop, setup.change, SUITE, argument("tasks", "TASK..."), reason(required=True))
add_command(suite, Lab.suite_reveal, setup.change, SUITE, argument("tasks", "TASK..."), reason())
add_command(suite, Lab.suite_attach, setup.summary, CAPACITY, argument("suites", "SUITE..."), reason())


@suite.command()
@SUITE
@reason()
@reports(lambda screen, result: setup.removed(screen, result["kept_in"]))
def remove(name: str, reason: str) -> Any:
    """Remove a suite that no capacity is judged on."""
    return {"kept_in": lab().suite_remove(name, reason=reason)}


@commands.group()
def judge() -> None:
    """Check the model that judges a suite against labelled replies."""


add_command(
    judge,
    Lab.judge_check,
    setup.judge_check,
    SUITE,
    click.option("--labels", metavar="FILE", help="Columns: input, reply, label (1 or 0)."),
)
add_command(
    judge,
    Lab.judge_sample,
    setup.judge_sheet,
    SUITE,
    click.option("--out", default="labels.xlsx", metavar="FILE", help="Default: labels.xlsx."),
)
