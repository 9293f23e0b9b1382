"""Save or remove a suite, and sum it up. Duplicates are kept in one split, across all the suites of a capacity."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.metrics import Metric
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS, SEALED_SPLITS, Remark, Task
from tec_evolve.core.wording import count, listing
from tec_evolve.lab.home import Home
from tec_evolve.registry.state import HeldoutUses
from tec_evolve.stats.betting import LIKELY_ALPHA, alpha_of_try
from tec_evolve.stats.paired import detectable_gain
from tec_evolve.stats.summary import mean
from tec_evolve.suites.conversations import same_conversation
from tec_evolve.suites.grouping import AUDIT_FROM, group, heldout_by_conversation
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.suite import Suite, count_groups

SKETCHES = ".tec/sketches.sqlite"
SuiteAction = Literal["add", "regroup", "reveal", "amend", "drop"]


class ListedNote(Record):
    id: str
    task: str
    input: str
    note: Remark


class SuiteSummary(Record):
    suite: str
    tasks: int
    splits: dict[str, int]
    duplicates: int = Field(description="Tasks beyond the first of their group; on import, repeated rows too")
    heldout_groups: int
    verifier: str
    judge: str | None
    metrics: list[Metric] = Field(default_factory=list)
    thumbs: dict[str, int] = Field(default_factory=dict, description="Up and down, from its logs")
    model_written: int = 0
    model_labelled: int = 0
    must_pass: int
    tags: dict[str, int]
    wear: dict[str, float] = Field(description="How many tries drew each held-out task: the mean and the most")
    detectable_gain: float | None = Field(description="The smallest that passes a first try four times in five")
    likely_gain: float | None = Field(description="The smallest that is likely better, or more, four times in five")
    capacities: list[str]
    task_notes: list[ListedNote] | None = Field(None, description="Reviewers' notes. Only `suite show` lists them")
    added: int | None = None
    notes: list[str] = Field(default_factory=list)


def save(
    home: Home,
    suite: Suite,
    action: SuiteAction,
    reason: str,
    amended: Sequence[str] = (),
    beside: Sequence[str] = (),
    exposed: Sequence[str] = (),
) -> list[str]:
    """Regroup the suite with those linked to it, record each one that changed, and return notes.

    `amended` holds the ids of corrected tasks, `beside` names suites that are about to share a capacity with this one,
    and `exposed` holds the keys of inputs that people have seen.
    """
    suites = [suite, *(home.suite(name) for name in _linked(home, suite.name, beside))]
    with_audit = len(suite.tasks) >= AUDIT_FROM
    only_new = action == "add" and not beside
    pooled = _pooled(home, suites)
    grouping = group(pooled, with_audit, home.root / SKETCHES, only_new, suite.spec.shares, len(suite.tasks))
    placed = iter(grouping.tasks)
    notes = []
    for member in suites:
        tasks, moved = _regrouped(member.tasks, list(islice(placed, len(member.tasks))))
        if moved:
            related = "duplicates or other turns" if same_conversation(tasks) else "duplicates"
            notes.append(
                f"{member.name}: {count(moved, 'task')} joined {related} that are, or were, in a more exposed split."
            )
        if member is suite and (turns := [tasks[index] for index in set[int]().union(*same_conversation(tasks))]):
            conversations = count(count_groups(turns), "conversation")
            notes.append(f"{len(turns):,} tasks are turns of {conversations}. Each has one split, and counts once.")
        event = ev.SuiteChanged(
            suite=member.name, action="regroup", digest="", reason=f"Duplicates of tasks in {suite.name}"
        )
        if member is suite:
            event = event.but(action=action, reason=reason, amended=list(amended), exposed=list(exposed))
        _record(home, Suite(member.name, member.spec, tasks), event)
    if grouping.conflicts:
        places = [f"{same[0].source} and {same[1].source}" for same in grouping.conflicts]
        notes.append(
            f"Conflicting labels: {count(len(places), 'input')} with different answers ({listing(places, 3)})."
        )
    return notes


def _linked(home: Home, suite: str, beside: Sequence[str]) -> list[str]:
    """The other suites that share a capacity with `suite` or with those `beside` it, however indirectly."""
    registry = home.registry
    used_together = [registry.capacity(capacity).suites for capacity in registry.capacity_names]
    found = list(dict.fromkeys([suite, *beside]))
    for name in found:  # A breadth-first search: the list grows as it is read.
        for names in used_together:
            if name in names:
                found += [other for other in dict.fromkeys(names) if other not in found]
    return [name for name in found[1:] if name in registry.suite_names]


def _pooled(home: Home, suites: list[Suite]) -> list[Task]:
    """The tasks of all the suites, ready to be grouped together. One that people have seen goes to train."""
    seen = home.registry.state.exposed
    pooled = []
    for suite in suites:
        for task in suite.tasks:
            if task.declared_group:
                # A group column applies within its own suite only.
                task = task.but(declared_group=f"{suite.name}/{task.declared_group}")
            if seen and task.split not in OPEN_SPLITS and key_of(task) in seen:
                task = task.but(split="train")
            pooled.append(task)
    return pooled


def _regrouped(before: list[Task], after: list[Task]) -> tuple[list[Task], int]:
    """One suite's tasks after grouping, with their own group names again, and how many changed split."""
    tasks, moved = [], 0
    for old, new in zip(before, after, strict=True):
        if old.declared_group:
            new = new.but(declared_group=old.declared_group)
        if old.split and old.split != new.split:
            moved += 1
        tasks.append(new)
    return tasks, moved


def _record(home: Home, suite: Suite, event: ev.SuiteChanged) -> None:
    """Write the suite's files and its event, unless nothing changed."""
    before = home.registry.state.members(suite.name)
    placed = {task.id: task.split for task in suite.tasks if before.get(task.id) != task.split}
    for task_id in before:
        if task_id not in suite.by_id:
            placed[task_id] = None
    if placed or suite.seal != home.seal(suite.name):
        home.suite_store.save(suite, lambda: home.registry.record(event.but(digest=suite.seal, placed=placed)))


def remove(home: Home, name: str, reason: str) -> str:
    """Returns the folder that its files were moved to."""
    with home.registry.editing():
        seal, registry = home.seal(name), home.registry
        gone = dict.fromkeys(registry.state.members(name))
        was_used = registry.state.get(HeldoutUses, name)
        seen = open_keys(home.suite(name).tasks) if was_used else []
        registry.record(
            ev.SuiteChanged(suite=name, action="remove", digest=seal, placed=gone, exposed=seen, reason=reason)
        )
        return str(home.suite_store.set_aside(name, seal))


def open_keys(tasks: Iterable[Task]) -> list[str]:
    return [key_of(task) for task in tasks if task.split not in SEALED_SPLITS]


def summary(home: Home, name: str) -> SuiteSummary:
    suite, registry = home.suite(name), home.registry
    heldout = suite.split("heldout")
    uses = (registry.state.get(HeldoutUses, name) or HeldoutUses()).uses
    tags: Counter[str] = Counter()
    for task in suite.tasks:
        tags.update(task.tags)
    turns = set[int]().union(*same_conversation(suite.tasks))
    ungrouped = [task for index, task in enumerate(suite.tasks) if not task.declared_group and index not in turns]
    heldout_groups = count_groups(heldout_by_conversation(suite))
    heldout_uses = [uses.get(task.id, 0) for task in heldout]
    logged = [task.logged for task in suite.tasks if task.logged]
    horizon = min(heldout_groups, home.settings.policy.max_tasks)
    return SuiteSummary(
        suite=name,
        tasks=len(suite.tasks),
        splits=suite.sizes,
        duplicates=len(ungrouped) - count_groups(ungrouped),
        heldout_groups=heldout_groups,
        verifier=", ".join(dict.fromkeys(spec.kind for spec in suite.verifiers)),
        judge=suite.spec.judge,
        metrics=suite.spec.metrics,
        thumbs=Counter("up" if one.liked else "down" for one in logged if one.liked is not None),
        model_written=sum(bool(task.written_by) for task in suite.tasks),
        model_labelled=sum(bool(task.labelled_by) for task in suite.tasks),
        must_pass=sum(task.must_pass for task in suite.tasks),
        tags=dict(tags.most_common()),
        wear={"mean": mean(heldout_uses), "most": max(heldout_uses, default=0)},
        detectable_gain=detectable_gain(horizon, alpha_of_try(1)),
        likely_gain=detectable_gain(horizon, LIKELY_ALPHA),
        capacities=registry.state.users_of(name),
    )
