"""A search as a tree of steps: from the ledger, with what only this machine's journal knows."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import OpenScore, Provenance, Rival, TaskReply
from tec_evolve.evolve import progress as log
from tec_evolve.evolve.progress import SearchProgress
from tec_evolve.lab.history.searches import Ending, step_story
from tec_evolve.lab.home import Home
from tec_evolve.registry.file_diffs import FileDiff, diff_of
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version


@dataclass(eq=False)
class Node:
    """The version that a search started from, one of its steps, or its candidate."""

    version: Version
    origin: ev.Baseline | ev.Proposed
    follows: "Node | None" = field(default=None, repr=False)
    depth: int = 0
    """How many forks lie between it and the main line."""

    @property
    def provenance(self) -> Provenance:
        return self.origin.provenance

    @property
    def is_candidate(self) -> bool:
        return bool(self.follows) and not self.provenance.is_step

    @property
    def line(self) -> list["Node"]:
        """From the start to this one."""
        line = [self]
        while earlier := line[-1].follows:
            line.append(earlier)
        return line[::-1]


@dataclass
class SearchTree:
    """It forks where a resumed search took another path, or where two people gave the same command."""

    id: str
    nodes: list[Node]
    """The start first. A side branch comes right after the node that it leaves, so the main line's end is last."""
    ending: Ending
    progress: SearchProgress | None
    is_running: bool

    @property
    def start(self) -> Version:
        return self.nodes[0].version

    @property
    def end(self) -> Node:
        return self.nodes[-1]

    @property
    def began(self) -> datetime:
        """On another machine than its own, when its first step was kept."""
        times = [node.origin.at for node in self.nodes[1:]]
        return min([*times, self.progress.began]) if self.progress else min(times)

    @property
    def spend(self) -> Spend:
        """Without the gate. A candidate's own record leaves out the attempts that an earlier command had paid for."""
        spends = [node.provenance.spend for node in self.end.line[1:][-2:]]
        if self.progress:
            spends.append(self.progress.spend)
        return max(spends, key=lambda spend: spend.calls)

    @cached_property
    def scores(self) -> dict[str, OpenScore]:
        """By digest. A step goes on running tasks after it is kept, so its fullest score is a later record's."""
        measured = [score for node in self.nodes[1:] for score in node.provenance.open_scores]
        if self.progress:
            measured += self.progress.open_scores
        return {score.digest: score for score in sorted(measured, key=lambda score: score.tasks)}


@dataclass
class ShownEdit:
    rival: Rival
    diff: list[FileDiff]
    """Empty for one that never ran, and on another machine."""


@dataclass
class NodeDetail:
    node: Node
    diff: list[FileDiff] = field(default_factory=list)
    """From the node that it follows."""
    failures: list[TaskReply] = field(default_factory=list)
    edits: list[ShownEdit] = field(default_factory=list)
    """Those that were kept or lost on the way to it, each with its last outcome and gain."""


def searches_of(home: Home, name: str) -> list[SearchTree]:
    """Newest first."""
    members = _members(home.registry, name)
    logged = _logged(home, name)
    trees = [_tree(home, name, search, members[search], logged.get(search)) for search in {*members, *logged}]
    return sorted(trees, key=lambda tree: tree.began, reverse=True)


def running_searches(home: Home, name: str) -> list[SearchProgress]:
    return [progress for search, progress in _logged(home, name).items() if log.is_running(home.journal, search)]


def search_tree(home: Home, name: str, search: str, through: Version | None = None) -> SearchTree:
    """Its main line is the newest or, with `through`, the newest that holds this version."""
    members = _members(home.registry, name)[search]
    progress = _logged(home, name).get(search)
    if not (members or progress):
        raise BadInput(f"{name} has no search {search!r}.", "One that kept no step is known only where it ran.")
    return _tree(home, name, search, members, progress, through)


def _logged(home: Home, name: str) -> dict[str, SearchProgress]:
    """A journal can outlast the version that a search started from, such as a baseline that was replaced."""
    if not home.has_journal:
        return {}
    known = set(home.registry.capacity(name).versions)
    return {one.search: one for one in log.progress_of_all(home.journal, name) if one.start in known}


def _members(registry: Registry, name: str) -> dict[str, list[Node]]:
    """By search: its steps in the ledger's order, and then its candidates. A rebased copy is no part of it."""
    members = defaultdict(list)
    for version in (*registry.steps(name), *registry.versions(name)):
        origin = registry.origin(version)
        if origin.provenance.search and not origin.provenance.rebased_from:
            members[origin.provenance.search].append(Node(version, origin))
    return members


def _tree(
    home: Home,
    name: str,
    search: str,
    members: list[Node],
    progress: SearchProgress | None,
    through: Version | None = None,
) -> SearchTree:
    registry = home.registry
    start_id = progress.start if progress else members[0].version.parent
    start = registry.state.version(name, start_id or "")
    root = Node(start, registry.origin(start))
    by_id = {node.version.id: node for node in members}
    for node in members:
        steps = node.provenance.steps
        node.follows = by_id.get(steps[-1], root) if steps else root
    end = _newest_end(members, by_id.get(through.id) if through else None) or root

    ending: Ending = "not ended" if progress else "unknown"
    if end.is_candidate:
        ending = "candidate"
    elif home.has_journal and home.journal.archive(search):
        ending = "nothing"
    is_running = bool(progress) and log.is_running(home.journal, search)
    return SearchTree(search, _in_order(root, members, end), ending, progress, is_running)


def _newest_end(members: list[Node], through: Node | None) -> Node | None:
    """A candidate ends its search, so it goes before any step."""
    for node in reversed(members):
        if not through or node is through or through.version.id in node.provenance.steps:
            return node
    return None


def _in_order(root: Node, members: list[Node], end: Node) -> list[Node]:
    """It also sets each node's depth."""
    main_line = set(end.line)
    followers = defaultdict(list)
    for node in members:
        followers[node.follows].append(node)
    ordered, waiting = [], [root]
    while waiting:
        node = waiting.pop()
        ordered.append(node)
        # The main line waits until every side branch is done.
        waiting += sorted(followers[node], key=lambda follower: follower not in main_line)
        is_fork = node in main_line or len(followers[node]) > 1
        for follower in followers[node]:
            if follower not in main_line:
                follower.depth = node.depth + 1 if is_fork else node.depth
    return ordered


def details(home: Home, tree: SearchTree, nodes: list[Node]) -> list[NodeDetail]:
    registry = home.registry
    last_records = {rival.digest: rival for rival in _all_edits(home, tree) if rival.digest}
    found = []
    for node in nodes:
        detail = NodeDetail(node)
        if node.follows:
            detail.diff = diff_of(registry.load(node.follows.version), registry.load(node.version))
        if node.is_candidate:
            detail.edits = _shown(home, tree, _since_last_step(node.provenance.rivals, node))
        elif node.follows:
            detail.failures = step_story(registry, node.version).failures
            rivals = node.provenance.rivals
            if not node.depth:
                rivals = [last_records.get(rival.digest, rival) for rival in rivals]
            if sum(rival.was_chosen for rival in node.provenance.rivals) == 1:  # The step itself shows that one.
                rivals = [rival for rival in rivals if not rival.was_chosen]
            detail.edits = _shown(home, tree, rivals)
        found.append(detail)
    return found


def edits_after_end(home: Home, tree: SearchTree) -> list[ShownEdit]:
    """Of a search with no candidate: those that it tried after the last step that it kept."""
    if tree.end.is_candidate:
        return []
    return _shown(home, tree, _since_last_step(_all_edits(home, tree), tree.end))


def _all_edits(home: Home, tree: SearchTree) -> list[Rival]:
    if tree.end.is_candidate:
        return tree.end.provenance.rivals
    return log.edits_tried(home.journal, tree.id) if tree.progress else []


def _since_last_step(rivals: list[Rival], end: Node) -> list[Rival]:
    on_record: set[tuple[str, str, str]] = set()
    for node in end.line[1:]:
        if node.provenance.is_step:
            on_record.update(map(_identity, node.provenance.rivals))
    return [rival for rival in rivals if _identity(rival) not in on_record]


def _identity(rival: Rival) -> tuple[str, str, str]:
    """One that never ran has no digest, and its outcome never changes."""
    return rival.proposer, rival.summary, rival.digest or rival.outcome


def _shown(home: Home, tree: SearchTree, rivals: list[Rival]) -> list[ShownEdit]:
    """The best first, and those that were never measured last."""
    shown = []
    for rival in sorted(rivals, key=lambda rival: rival.gain.mean if rival.gain else -math.inf, reverse=True):
        diff = log.edit_diff(home.journal, tree.id, rival.digest) if tree.progress and rival.digest else []
        shown.append(ShownEdit(rival, diff))
    return shown
