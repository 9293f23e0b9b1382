"""tec diff: the difference between two versions, or a version and the working copy."""

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.record import Record
from tec_evolve.lab.history.searches import predecessor
from tec_evolve.lab.home import Home
from tec_evolve.registry.file_diffs import FileDiff, diff_of
from tec_evolve.registry.state import Version


class Diff(Record):
    old: str
    new: str
    files: list[FileDiff]


def diff(home: Home, first: str, second: str | None) -> Diff:
    """NAME: from the live version to the working copy. Two versions: first to second.

    NAME@vN: from its parent. NAME@sN: from the step before it.
    """
    registry = home.registry
    version = registry.find(first)
    if second:
        if "@" not in second and second not in registry.capacity_names:
            second = f"{version.capacity}@{second}"
        other = registry.find(second)
        return Diff(old=str(version), new=str(other), files=diff_of(registry.load(version), registry.load(other)))
    if "@" in first:
        parent = predecessor(registry, version)
        return Diff(old=str(parent or "nothing"), new=str(version), files=diff_from_parent(home, version))
    live = registry.load(version)
    files = diff_of(live, home.working_copy(first).read(like=live))
    return Diff(old=str(version), new="the working copy", files=files)


def diff_from_parent(home: Home, version: Version) -> list[FileDiff]:
    parent, capacity = predecessor(home.registry, version), home.registry.load(version)
    return diff_of(home.registry.load(parent) if parent else Capacity({}), capacity)
