"""The difference between two capacities, file by file."""

import difflib
from typing import Literal

from tec_evolve.core.capacity import DESIGN, Capacity, shown_path
from tec_evolve.core.record import Record

Change = Literal["added", "removed", "changed"]


class FileDiff(Record):
    path: str
    component: str
    change: Change
    lines: list[str]
    """A unified diff, without its header."""

    @property
    def title(self) -> str:
        return shown_path(self.path)


def diff_of(old: Capacity, new: Capacity) -> list[FileDiff]:
    return [_file_diff(path, old, new) for path in new.paths_changed_from(old)]


def _file_diff(path: str, before: Capacity, after: Capacity) -> FileDiff:
    old, new = before.files.get(path), after.files.get(path)
    change: Change = "changed"
    if old is None:
        change = "added"
    elif new is None:
        change = "removed"
    owner = before if new is None else after
    component = "design" if path == DESIGN else owner.component_of(path)
    return FileDiff(path=path, component=component, change=change, lines=_lines(old or b"", new or b""))


def _lines(old: bytes, new: bytes) -> list[str]:
    if b"\0" in old + new:
        return [f"@@ binary, {len(old):,} to {len(new):,} bytes @@"]
    before = old.decode(errors="replace").splitlines()
    after = new.decode(errors="replace").splitlines()
    lines = list(difflib.unified_diff(before, after, lineterm="", n=2))
    return lines[2:] or ["@@ only line ends differ @@"]
