"""Commands that read the registry and call no model."""

from typing import Any

import click

from tec_evolve.commands.shared import lab, reports
from tec_evolve.lab.history import Status, Story
from tec_evolve.report import measurements, stories, versions
from tec_evolve.report.screen import Screen

version = click.argument("name", metavar="NAME[@vN]")


def _drift(status: Status) -> int:
    return 1 if click.get_current_context().params["check"] and not status.clean else 0


@click.command()
@click.argument("name", required=False)
@click.option("--check", is_flag=True, help="Exit with 1 when the files on disk are not what is live.")
@reports(versions.status, _drift)
def status(name: str | None, check: bool) -> Any:
    """Show what is live, what is waiting, and what was edited."""
    return lab().status(name)


@click.command()
@click.argument("name", required=False)
@reports(versions.log)
def log(name: str | None) -> Any:
    """List versions, newest first."""
    return lab().log(name)


@click.command()
@version
@click.option("--at", metavar="DATE", help="The version that was live then; for a day, at its end.")
@reports(versions.shown)
def show(name: str, at: str | None) -> Any:
    """Show one version and its track record."""
    return lab().show(name, at=at)


@click.command()
@version
@click.argument("other", metavar="[NAME@vN]", required=False)
@reports(versions.diff)
def diff(name: str, other: str | None) -> Any:
    """Show your edits, a version's change, or two versions' difference."""
    return lab().diff(name, other)


def _story(screen: Screen, result: Any) -> None:
    stories.story(screen, result) if isinstance(result, Story) else stories.line_search(screen, result)


@click.command()
@version
@click.option("--line", metavar="TEXT", help="Follow this line through rewordings and removals.")
@click.option("--at", metavar="DATE", help="With --line, whether it was live then; without, the version that was.")
@reports(_story)
def why(name: str, line: str | None, at: str | None) -> Any:
    """Tell the story of a version, or of one line."""
    if line is not None:
        return lab().why_line(name, line, at=at)
    return lab().why(f"{name}@{lab().show(name, at=at).version}" if at else name)


@click.command()
@version
@reports(stories.blame)
def blame(name: str) -> Any:
    """Show the version and the reason behind each line."""
    return lab().blame(name)


@click.command()
@reports(measurements.verification, lambda result: 0 if result.ok else 1)
def verify() -> Any:
    """Recheck the history, and recompute every verdict."""
    return lab().verify()
