"""The command line: parse, call `Lab`, render. No logic."""

import os
import signal
import sys
import threading
from pathlib import Path

import click

from tec_evolve.commands import changing, demo, looking, measuring, setup, sharing, suites
from tec_evolve.commands.shared import INTERRUPTED, Sections
from tec_evolve.core.errors import Unfinished

SECTIONS = {
    "Start": [demo.demo, setup.init, suites.suite, setup.new, setup.workflow, setup.doctor],
    "Improve": [measuring.run, changing.propose, measuring.evolve, measuring.gate, changing.rebase],
    "Decide": [changing.approve, changing.reject, changing.rollback, changing.restore, setup.export],
    "Look": [looking.status, looking.log, looking.show, looking.diff, looking.why, looking.blame],
    "Share": [sharing.ui, sharing.report, sharing.push, sharing.pull, sharing.mlflow],
    "Study": [measuring.ablate, measuring.experiment, measuring.match, measuring.compare],
    "Check": [looking.verify, measuring.audit, setup.schema],
}


@click.group(cls=Sections, sections=SECTIONS, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--lab", type=click.Path(path_type=Path), metavar="DIR", help="The lab. Default: the nearest tec.yaml above."
)
@click.version_option(package_name="tec-evolve")
def tec(lab: Path | None) -> None:
    """A lab in which every change to an agent must prove itself.

    NAME is a capacity's live version, and NAME@v3 is that version.

    Exit status: 0 done or passed, 1 failed or refused, 2 bad input, 3 inconclusive, 4 unfinished with the work kept.
    """


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        tec(prog_name="tec")
    except SystemExit as end:
        if threading.active_count() > 1 and end.code in (INTERRUPTED, Unfinished.exit_status):
            # Python would wait here for calls that hang. All that was paid for is in the journal.
            sys.stdout.flush()
            os._exit(int(end.code))
        raise
