"""Commands that make a version, or decide on one."""

from typing import Any

import click

from tec_evolve.commands.shared import lab, reason, reports
from tec_evolve.report import versions

version = click.argument("version", metavar="NAME@vN")


@click.command()
@click.argument("name")
@reason(required=True, help="What the change is for.")
@click.option("--run", multiple=True, metavar="ID", help="A run that led to it.")
@click.option("--feedback", default="", metavar="TEXT", help="Feedback that led to it.")
@click.option("--ref", multiple=True, metavar="URL", help="A ticket or a discussion.")
@click.option(
    "--claim", multiple=True, metavar="COMPONENT", help="What carries the gain, such as prompt or skill:NAME."
)
@click.option("--target", metavar="TAG", help="Test the gain on this tag, and only harm on the rest.")
@click.option("--from", "source", metavar="vN", help="Keep the evidence of this version.")
@click.option("--force", is_flag=True, help="Commit even what the gate is sure to refuse.")
@reports(versions.new_version)
def propose(name: str, **given: Any) -> Any:
    """Commit the working copy as a candidate."""
    return lab().propose(name, **given)


@click.command()
@version
@click.option("--edit", is_flag=True, help="On a conflict, write the merge to the working copy.")
@reports(versions.new_version)
def rebase(version: str, edit: bool) -> Any:
    """Carry a candidate onto the live version, as a new candidate."""
    return lab().rebase(version, edit=edit)


@click.command()
@version
@reason()
@click.option(
    "--working-copy", is_flag=True, help="With NAME alone: the candidate whose digest is that of the files on disk."
)
@reports(versions.decision)
def approve(version: str, reason: str, working_copy: bool) -> Any:
    """Make a version that passed the gate live."""
    return lab().approve(version, reason, working_copy=working_copy)


@click.command()
@version
@reason()
@reports(versions.decision)
def reject(version: str, reason: str) -> Any:
    """Close a candidate. It stays on record."""
    return lab().reject(version, reason)


@click.command()
@click.argument("name")
@click.option("--to", metavar="vN", help="A version that was live. Default: the live version's parent.")
@reason()
@reports(versions.decision)
def rollback(name: str, to: str | None, reason: str) -> Any:
    """Return to an earlier version. It calls no model."""
    return lab().rollback(name, reason, to=to)


@click.command()
@click.argument("name", metavar="NAME[@vN]")
@reports(versions.decision)
def restore(name: str) -> Any:
    """Put a version's files in the working copy, keeping your edits aside."""
    return lab().restore(name)
