"""A simulation: a long history against a short one, and a large run against a small one.

python benchmarks/scaling.py [history] [run]
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from unittest import mock

from endpoint import endpoint, questions, scripted_lab

import tec_evolve
from tec_evolve.core import events as ev
from tec_evolve.core.provenance import Provenance
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.store import SETTINGS


def lab_with_history(folder: str, versions: int, events: int) -> tec_evolve.Lab:
    """Every other version is left open. The padding goes through the registry's own code."""
    lab = scripted_lab(folder, heldout=questions(range(20)))
    unsynced = mock.patch.dict(SETTINGS, {"core.fsync": "none"})  # Only to build it sooner.
    with unsynced, closing(Registry(lab.path / "registry/.history/.git", lab.path)) as registry:
        live = registry.live("agent")
        for number in range(versions - 1):
            edited = registry.load(live).with_files({"prompt.md": f"Version {number}".encode()})
            version = registry.propose(live, edited, "Padding", Provenance(feedback="Asked"))
            if number % 2:
                registry.record(ev.Rejected(capacity="agent", version=version.id))
        while registry.state.lab.events < events:
            registry.record(ev.SuitesAttached(capacity="agent", suites=["tasks"]))
    return lab


def seconds(work: partial[object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def history() -> None:
    with tempfile.TemporaryDirectory() as folder:
        labs = lab_with_history(f"{folder}/short", 5, 10), lab_with_history(f"{folder}/long", 1000, 10_000)
        times: dict[str, list[list[float]]] = {name: [[], []] for name in ("status", "load()", "approve")}
        for number in range(9):
            for side, lab in enumerate(labs):
                (lab.path / "registry/agent/prompt.md").write_text(f"Measured {number}")
                version = "agent@" + lab.propose("agent", "A change", feedback="Asked").version
                lab.gate(version, goal="required", reason="Needed")
                times["status"][side].append(seconds(partial(lab.status)))
                times["load()"][side].append(seconds(partial(tec_evolve.load, "agent", lab.path)))
                times["approve"][side].append(seconds(partial(lab.approve, version)))
    for name, (short, long) in times.items():
        print(f"{name:8} {1000 * median(long):4.0f} ms, {median(long) / median(short):.2f} times that of ten events")


def run() -> None:
    measured = []
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            scripted_lab(folder, train=questions(range(size)))
            started = time.monotonic()
            child = subprocess.Popen([Path(sys.executable).with_name("tec"), "--lab", folder, "run", "agent"])
            usage = os.wait4(child.pid, 0)[2]
            measured.append(time.monotonic() - started)
            print(f"{size:7,} tasks: {measured[-1]:.0f} s, {usage.ru_maxrss / 1000:.0f} MB")
    print(f"ratio {measured[1] / measured[0]:.1f}")


if __name__ == "__main__":
    with endpoint():
        for name in sys.argv[1:] or ["history", "run"]:
            {"history": history, "run": run}[name]()
