"""The difference between two sets of a capacity's files."""

import difflib

from tec_evolve.core.capacity import DESIGN, Capacity, component_of
from tec_evolve.core.record import Record


class FileDiff(Record):
    path: str
    component: str
    change: str
    lines: list[str]
    """A unified diff, without its header."""


def diff_of(old: Capacity, new: Capacity) -> list[FileDiff]:
    paths = new.paths_changed_from(old)
    return [
        FileDiff(
            path=path,
            component="design" if path == DESIGN else component_of(path),
            change="added" if path not in old.files else "removed" if path not in new.files else "changed",
            lines=_lines(old.files.get(path, b""), new.files.get(path, b"")),
        )
        for path in paths
    ]


def _lines(old: bytes, new: bytes) -> list[str]:
    if b"\0" in old + new:
        return [f"@@ binary, {len(old):,} to {len(new):,} bytes @@"]
    before, after = (data.decode(errors="replace").splitlines() for data in (old, new))
    return list(difflib.unified_diff(before, after, lineterm="", n=2))[2:] or ["@@ only line ends differ @@"]
