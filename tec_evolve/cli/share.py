"""Commands that share a lab with a team."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from tec_evolve.api import Lab
from tec_evolve.cli.parameters import (
    add_command,
    argument,
)
from tec_evolve.cli.shared import lab, reports, session
from tec_evolve.core.errors import Refused
from tec_evolve.core.wording import count
from tec_evolve.host.files import write_file
from tec_evolve.host.offline import DEFAULTS
from tec_evolve.mirror import Synced, tracking_uri
from tec_evolve.report import share
from tec_evolve.report.screen import Screen

commands = click.Group("Share")

PORT = click.IntRange(0, 65535)
FORMATS = {".html": "html", ".xml": "junit"}


@commands.command()
@click.option("--port", type=PORT, metavar="N", help="Default: the same one each time, if it is free.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
def ui(port: int | None, no_open: bool) -> None:
    """Review, approve and roll back on a local page."""
    import webbrowser

    from tec_evolve.ui import serve, usual_port

    with session(as_json=False):
        lab().status()
        server, address = serve(lab(), usual_port(lab()) if port is None else port)
        click.echo(
            f"The review page is at {address}\nAnyone on this machine who has that address can decide. Ctrl-C stops it."
        )
        if not no_open and sys.stdout.isatty():
            webbrowser.open(address)
        server.serve_forever()


def _print_report(screen: Screen, result: dict[str, Any]) -> None:
    if result["out"]:
        screen.say(f"Wrote {result['out']}.")
    else:
        click.echo(result["report"].encode(), nl=False)


@commands.command()
@argument("version", "NAME[@vN]")
@click.option(
    "--format", "kind", type=click.Choice(["md", "html", "junit"]), help="Default: by the name of --out, or md."
)
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Default: stdout.")
@reports(_print_report)
def report(version: str, kind: str | None, out: Path | None) -> Any:
    """Write a verdict as Markdown, one HTML file, or JUnit XML."""
    suffix = out.suffix.lower() if out else ""
    text = lab().report(version, kind or FORMATS.get(suffix, "md"))
    if out:
        write_file(out, text.encode())
    return {"out": out, "report": text}


add_command(commands, Lab.push, share.exchange, argument("remote", "[REMOTE]"))
add_command(
    commands,
    Lab.pull,
    share.exchange,
    argument("remote", "[REMOTE]"),
    click.option("--theirs", is_flag=True, help="Where decisions conflict, let the other history win."),
)


@commands.group()
def mlflow() -> None:
    """Rebuild or open the lab's mirror in MLflow."""


def _print_synced(screen: Screen, result: Synced) -> None:
    screen.say(f"{result.uri} is up to date: {count(result.written, 'record')} written.")


add_command(mlflow, Lab.mlflow_sync, _print_synced)


@mlflow.command("ui")
@click.option("--port", type=PORT, default=5000, metavar="N", help="Default: 5000.")
def mlflow_ui(port: int) -> None:
    """Open MLflow's own page on the lab."""
    with session(as_json=False):
        uri = tracking_uri(lab().path)
        if uri.startswith("http"):
            raise Refused("This lab is mirrored to a server.", "Open the address in MLFLOW_TRACKING_URI.")
        lab().mlflow_sync()
    click.echo(f"MLflow is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    words = ["server", "--backend-store-uri", uri, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    words += ["--artifacts-destination", str(lab().path / ".tec" / "artifacts")]
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *words], DEFAULTS | dict(os.environ))
