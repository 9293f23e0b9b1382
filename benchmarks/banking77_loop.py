"""The whole loop on real input: python benchmarks/banking77_loop.py PATH/TO/banking77 [MODEL]"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from problems import EMBEDDED, banking77, lab_with

import tec_evolve


def main(data: Path, model: str) -> None:
    problem = banking77(data, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        lab = lab_with(
            Path(folder), problem.prompt, model, train=problem.train, select=problem.select, heldout=problem.test
        )

        def tec(*words: str) -> None:
            print(f"\n$ tec {' '.join(words)}", flush=True)
            subprocess.run([Path(sys.executable).with_name("tec"), "--lab", folder, *words], check=True)

        started = time.monotonic()
        tec("evolve", "agent")
        print(f"\nevolve took {time.monotonic() - started:.0f} s")
        tec("approve", "agent@v2")
        tec("why", "agent")
        tec("rollback", "agent")
        tec("verify")
        print("The first prompt is back:", tec_evolve.load("agent", lab=lab.path).prompt == problem.prompt)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else EMBEDDED)
