"""Put duplicates in one group, and each group in one split."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tec_evolve.core.record import canonical, digest
from tec_evolve.core.task import Split, Task, most_exposed
from tec_evolve.suites.normalise import exact_parts, key_of, squash, tokens
from tec_evolve.suites.similar import DisjointSets, near_pairs

SHARES: tuple[tuple[Split, float], ...] = (("train", 0.3), ("select", 0.5), ("heldout", 0.9), ("audit", 1.0))
AUDIT_FROM = 500


@dataclass(frozen=True)
class Grouping:
    tasks: list[Task]
    """In the order given, each with its group and split."""
    conflicts: list[list[Task]]
    """The same input under different expected answers."""


def group(tasks: Sequence[Task], with_audit: bool = False) -> Grouping:
    """A task with a split keeps it, unless its group holds a more exposed one. Stored groups never come apart."""
    keys = [key_of(task) for task in tasks]
    needed = {id_ for task in tasks for id_ in task.depends_on.values()}
    sets, first_seen = DisjointSets(), dict[Hashable, int]()
    for index, task in enumerate(tasks):
        graph = (("id", id_) for id_ in (task.id, *task.depends_on.values()) if task.depends_on or id_ in needed)
        for label in (("key", keys[index]), ("group", task.group), ("declared", task.declared_group), *graph):
            if label[1]:
                sets.join(first_seen.setdefault(label, index), index)
    for first, second in _near_duplicates(tasks, [first_seen["key", key] for key in dict.fromkeys(keys)]):
        sets.join(first, second)

    members: dict[int, list[int]] = defaultdict(list)
    for index in range(len(tasks)):
        members[sets.root(index)].append(index)
    placed = list(tasks)
    for indices in members.values():
        name = min([tasks[i].group for i in indices if tasks[i].group] or [keys[i] for i in indices])
        split = _split_of([tasks[i] for i in indices], name, with_audit)
        for index in indices:
            if (tasks[index].group, tasks[index].split) != (name, split):
                placed[index] = tasks[index].but(group=name, split=split)
    return Grouping(placed, _conflicts(placed, keys))


def _near_duplicates(tasks: Sequence[Task], distinct: list[int]) -> list[tuple[int, int]]:
    """Look-alikes are duplicates only if they agree on the answer, and on every number, sign and negation."""
    texts, blocks = [], []
    for index in distinct:
        words = tokens(tasks[index].text)
        texts.append(" ".join(words))
        blocks.append((_label(tasks[index]), exact_parts(words), *tasks[index].depends_on.values()))
    pairs = ((distinct[first], distinct[second]) for first, second in near_pairs(texts, blocks))
    # Where the user has put both in groups, that is the decision.
    return [(a, b) for a, b in pairs if not (tasks[a].declared_group and tasks[b].declared_group)]


def _label(task: Task) -> str:
    return canonical([sorted(squash(tokens(answer)) for answer in task.answers), task.verifier])


def _split_of(members: list[Task], name: str, with_audit: bool) -> Split:
    stated = [task.split for task in members if task.split]
    position = int(digest("split", name)[:8], 16) / 16**8
    split = most_exposed(*stated) if stated else next(split for split, top in SHARES if position < top)
    # The gate must be able to run a must_pass task, and it never reads the audit split.
    if split == "audit" and (any(task.must_pass for task in members) or not (stated or with_audit)):
        return "heldout"
    return split


def _conflicts(tasks: list[Task], keys: list[str]) -> list[list[Task]]:
    by_key: dict[str, list[Task]] = defaultdict(list)
    for task, key in zip(tasks, keys, strict=True):
        by_key[key].append(task)
    return [same for same in by_key.values() if len(same) > 1 and len({_label(task) for task in same}) > 1]
