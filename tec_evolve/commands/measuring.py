"""Commands that measure."""

from pathlib import Path
from typing import Any

import click

from tec_evolve.commands.shared import POSITIVE, lab, reason, reports, terms
from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Run
from tec_evolve.core.task import SPLITS
from tec_evolve.core.verdict import GOALS, Verdict
from tec_evolve.engine.runs import MOST_ERRORS
from tec_evolve.evolve.loop import Evolution
from tec_evolve.lab.comparison import compare_file
from tec_evolve.lab.matching.matcher import Match
from tec_evolve.report import experiments, matches, measurements, verdicts
from tec_evolve.report.screen import Screen

EXIT_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3, "error": 4}


def _run_status(run: Run) -> int:
    return EXIT_STATUS["error"] if run.errors > MOST_ERRORS * run.attempts else 0


@click.command()
@click.argument("name", metavar="NAME[@vN]")
@click.option(
    "--split",
    type=click.Choice(SPLITS, case_sensitive=False),
    default="train",
    metavar="train|select",
    help="Default: train.",
)
@click.option("--suite", metavar="SUITE", help="Default: the capacity's first.")
@click.option("--input", metavar="TEXT", help="Run this one input instead.")
@click.option("--with", "named", multiple=True, metavar="NAME=TEXT", help="A named input for it.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Run a sample of this many tasks.")
@click.option("--repeats", type=click.IntRange(1, 100), default=1, metavar="N", help="Attempts per task.")
@click.option("--working-copy", is_flag=True, help="Run your edits, before you propose them.")
@terms
@reports(measurements.run, _run_status)
def run(name: str, named: tuple[str, ...], **given: Any) -> Any:
    """Run a version on open tasks, and see where it fails."""
    if malformed := [pair for pair in named if "=" not in pair]:
        raise BadInput(f"--with {malformed[0]!r} has no name.", "Write NAME=TEXT.")
    return lab().run(name, inputs=dict(pair.split("=", 1) for pair in named), **given)


def _gate(screen: Screen, result: Any) -> None:
    verdicts.verdict(screen, result) if isinstance(result, Verdict) else verdicts.forecast(screen, result)


@click.command()
@click.argument("version", metavar="NAME@vN")
@click.option(
    "--goal",
    type=click.Choice(GOALS, case_sensitive=False),
    default="better",
    help="What it must show. Default: better.",
)
@reason(help="Why; the goal `required` needs one.")
@click.option("--dry-run", is_flag=True, help="Show the calls, the cost and the power, and spend nothing.")
@terms
@reports(_gate, lambda result: EXIT_STATUS[result.verdict] if isinstance(result, Verdict) else 0)
def gate(version: str, dry_run: bool, **given: Any) -> Any:
    """Run the seven checks on a candidate."""
    return lab().gate_dry_run(version, goal=given["goal"]) if dry_run else lab().gate(version, **given)


def _evolve_status(result: Evolution) -> int:
    """A search that finds nothing has still done its job; one that was cut short has not."""
    return EXIT_STATUS["error"] if result.out_of_budget or any(step.verdict == "error" for step in result.steps) else 0


@click.command()
@click.argument("name")
@click.option("--steps", type=click.IntRange(1), default=1, metavar="N", help="The most steps. Default: 1.")
@click.option(
    "--proposer",
    multiple=True,
    metavar="NAME",
    help="examples, reflect, skill, prune, workflow, gepa, command:PROGRAM or module:object.",
)
@click.option("--patience", type=click.IntRange(1), default=3, metavar="N", help="Stop after N vain steps. Default: 3.")
@click.option("--proposer-model", metavar="MODEL", help="The model that writes proposals. Default: the agent's.")
@click.option("--goal", type=click.Choice(GOALS[:2], case_sensitive=False), default="better", help="Default: better.")
@click.option("--approve", is_flag=True, help="Approve what passes, by policy, and go on from it.")
@terms
@reports(measurements.evolution, _evolve_status)
def evolve(name: str, **given: Any) -> Any:
    """Find a change from failed runs, commit it and gate it."""
    return lab().evolve(name, **given)


@click.command()
@click.argument("name", metavar="NAME[@vN]")
@click.option("--plan", metavar="PLAN", help="A plan in ablations/, or a file.")
@terms
@reports(measurements.ablation)
def ablate(name: str, **given: Any) -> Any:
    """Measure what each part of a version contributes, on select."""
    return lab().ablate(name, **given)


@click.command()
@click.argument("plan")
@click.option("--model", metavar="MODEL", help="Default: the one that the plan pins.")
@click.option("--capacity", metavar="NAME[@vN]", help="Lay the arms over this design, and use its suite.")
@click.option("--suite", metavar="SUITE", help="Use its select tasks. Default: those that the plan generates.")
@click.option("--tasks", type=click.IntRange(1), metavar="N", help="The most tasks. Default: the plan's.")
@click.option("--repeats", type=click.IntRange(1), metavar="N", help="Attempts per task. Default: the plan's.")
@click.option("--proposer-model", metavar="MODEL", help="The model that designs workflows. Default: the agent's.")
@click.option("--plot", metavar="FILE", help="SVG, PNG or PDF. Default: .tec/plots/PLAN.svg.")
@terms
@reports(experiments.experiment)
def experiment(plan: str, **given: Any) -> Any:
    """Compare designs under one budget, on open tasks.

    PLAN is in ablations/, is a file, or comes with tec: matched-sampling, diversity, context-policy, memory,
    critical-path, delegation, auto-design or claiming.
    """
    return lab().experiment(plan, **given)


def _match(screen: Screen, result: Any) -> None:
    matches.match(screen, result) if isinstance(result, Match) else matches.trial(screen, result)


@click.command()
@click.argument("text", required=False)
@click.option("--measure", is_flag=True, help="Instead, run every capacity on every suite, and test the matching.")
@click.option("--tasks", type=click.IntRange(1), default=50, metavar="N", help="Per suite and split. Default: 50.")
@terms
@reports(_match, lambda result: int(isinstance(result, Match) and not result.capacity))
def match(text: str | None, measure: bool, **given: Any) -> Any:
    """Pick the live capacity that suits a task, and say why."""
    if measure == bool(text):
        raise BadInput("Give either a task's text or --measure.", 'For example: tec match "My card has not arrived"')
    return lab().match(text) if text else lab().match_measure(**given)


@click.command()
@click.argument("name")
@click.option("--measure", is_flag=True, help="Run them side by side on the audit split.")
@click.option(
    "--value",
    type=POSITIVE,
    metavar="DOLLARS",
    help="What a solved task is worth. Default: what the baseline spent on one.",
)
@terms
@reports(measurements.audit)
def audit(name: str, **given: Any) -> Any:
    """List every version that was live: when, why, and on whose approval."""
    return lab().audit(name, **given)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--parent", required=True, metavar="SYSTEM", help="The system to beat.")
@click.option("--candidate", required=True, metavar="SYSTEM", help="The system on trial.")
@click.option(
    "--alpha",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.025,
    metavar="LEVEL",
    help="Default: 0.025.",
)
@reports(measurements.comparison)
def compare(file: Path, parent: str, candidate: str, alpha: float) -> Any:
    """Apply the gate's statistics to outcomes from elsewhere.

    FILE has the columns system, task, attempt, score and, if known, cost. A task's prefix before / is its slice.
    """
    return compare_file(file, parent, candidate, alpha)
