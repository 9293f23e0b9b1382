"""A simulation: kill -9 at random points in propose, gate, approve and rollback. python benchmarks/kills.py [KILLS]"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from endpoint import endpoint, questions, scripted_lab

CONCURRENCY, TASKS = 4, 24
# The child imports first and then says so, so that no kill is wasted on Python starting up.
CHILD = "import httpx, sys; from tec_evolve.commands import main; print(flush=True); main()"


def main(wanted: int) -> None:
    draw, kills, faults, longest = random.Random(0), Counter[str](), list[str](), dict[str, float]()
    with tempfile.TemporaryDirectory() as folder, endpoint(0.02) as calls:
        lab = scripted_lab(folder, f"limits: {{concurrency: {CONCURRENCY}}}", heldout=questions(range(TASKS)))
        git = ["git", "--git-dir", f"{folder}/registry/.history/.git"]

        def until_done(done: object, *words: str) -> int:
            """Run the command, and kill it, until it ends by itself or its event is on record. Returns the kills."""
            killed = 0
            while True:
                acknowledged = subprocess.check_output([*git, "rev-parse", "ledger"], text=True).strip()
                child = subprocess.Popen([sys.executable, "-c", CHILD, "--lab", folder, *words], stdout=subprocess.PIPE)
                child.stdout.readline()
                started = time.monotonic()
                try:
                    child.communicate(
                        timeout=draw.random() * longest[words[0]] if words[0] in longest and killed < 3 else None
                    )
                    longest.setdefault(words[0], time.monotonic() - started)
                    faults.extend([f"{words} exited with {child.returncode}"] * bool(child.returncode))
                    return killed
                except subprocess.TimeoutExpired:
                    child.kill()
                    child.communicate()
                killed, kills[words[0]] = killed + 1, kills[words[0]] + 1
                faults.extend(lab.verify().problems)
                for check in (["fsck", "--strict"], ["merge-base", "--is-ancestor", acknowledged, "ledger"]):
                    faults.extend(
                        [f"git {check[0]} failed"]
                        * bool(subprocess.run([*git, *check], capture_output=True).returncode)
                    )
                if done():
                    return killed

        repeated, number = 0, 1
        while kills.total() < wanted:
            number += 1
            version = f"agent@v{number}"
            Path(folder, "registry/agent/prompt.md").write_text(f"Version {number}.\n")

            def has(status: str, label: str = f"v{number}") -> object:
                return lambda: any((one.version, one.status) == (label, status) for one in lab.log().versions)

            until_done(has("candidate"), "propose", "agent", "-m", "A change", "--feedback", "Asked")
            before = calls.value
            killed = until_done(has("passed"), "gate", version, "--goal", "required", "-m", "Needed")
            # Two versions, two repeats, and one call that watches uptake. A kill may also cost a probe.
            extra = calls.value - before - (4 * TASKS + 1)
            faults += [f"{extra} calls repeated after {killed} kills"] * (extra > killed * CONCURRENCY)
            repeated += extra
            until_done(has("live"), "approve", version)
            until_done(has("rolled back"), "rollback", "agent")
    print(f"{kills.total()} kills {dict(kills)}")
    print(f"{repeated / kills['gate']:.1f} calls repeated per killed gate, of {CONCURRENCY} in flight")
    print("\n".join(faults) or "No event was lost, and verify and git fsck were clean after every kill.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
