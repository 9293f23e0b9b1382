"""Ten times the tasks should take about ten times as long to import: python benchmarks/import_scaling.py"""

import csv
import random
import tempfile
import time
from pathlib import Path

from tec_evolve import Lab

LETTERS = "abcdefghijklmnopqrstuvwxyz"


def seconds_to_import(size: int) -> float:
    """Messages with a natural spread of words and 20 labels; one in twenty is a near duplicate."""
    draw = random.Random(0)
    words = ["".join(draw.choices(LETTERS, k=draw.randint(2, 9))) for _ in range(5000)]
    stream = iter(draw.choices(words, [1 / rank for rank in range(1, 5001)], k=20 * size))
    rows: list[tuple[str, str]] = []
    for number in range(size):
        fresh = " ".join(next(stream) for _ in range(draw.randint(8, 20))), f"label-{draw.choice(LETTERS[:20])}"
        rows.append((rows[-1][0] + " please", rows[-1][1]) if number % 20 == 19 else fresh)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "tasks.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("input", "expected"), *rows])
        lab, started = Lab.init(folder), time.process_time()
        summary = lab.suite_add("tasks", Path(folder, "tasks.csv"))
        seconds = time.process_time() - started
    print(f"{size:7,} tasks: {seconds:5.1f} CPU s, {summary.duplicates:,} duplicates found of {size // 20:,} planted")
    return seconds


if __name__ == "__main__":
    seconds_to_import(1000)  # Loads the libraries.
    small, large = seconds_to_import(10_000), seconds_to_import(100_000)
    print(f"ratio {large / small:.1f}")
