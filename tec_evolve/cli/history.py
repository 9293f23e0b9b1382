"""Commands that read the history and check it."""

from typing import Any

import click

from tec_evolve.api import Lab
from tec_evolve.cli.overview import log, status
from tec_evolve.cli.parameters import (
    CAPACITY,
    VERSION,
    add_command,
    argument,
)
from tec_evolve.cli.shared import lab, reports
from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.history.why_line import LineSearch
from tec_evolve.report import diffs, history
from tec_evolve.report.history import story
from tec_evolve.report.screen import Screen

commands = click.Group("History", commands=[status, log])


add_command(
    commands,
    Lab.show,
    history.shown,
    VERSION,
    click.option("--at", metavar="DATE", help="The version that was live then; for a day, at its end."),
)
add_command(commands, Lab.diff, diffs.diff, VERSION, argument("other", "[NAME@vN]"))


def _print_why(screen: Screen, result: Story | LineSearch) -> None:
    if isinstance(result, Story):
        story(screen, result)
    else:
        history.line_search(screen, result)


@commands.command()
@VERSION
@click.option("--line", metavar="TEXT", help="Follow this line through rewordings and removals.")
@click.option("--at", metavar="DATE", help="With --line, whether it was live then; without, the version that was.")
@reports(_print_why)
def why(name: str, line: str | None, at: str | None) -> Any:
    """Tell the story of a version, or of one line."""
    if line is not None:
        return lab().why_line(name, line, at=at)
    if at:
        live_then = lab().show(name, at=at)
        name = f"{name}@{live_then.version}"
    return lab().why(name)


add_command(commands, Lab.blame, history.blame, VERSION)
add_command(commands, Lab.audit, history.audit, CAPACITY)
add_command(commands, Lab.verify, history.verification, status=lambda result: 0 if result.ok else 1)
