"""A search as its page and the HTML report show it: where it stands, and some of its steps with their grid."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice, product

from tec_evolve.core.wording import count, spent
from tec_evolve.evolve.progress import attempts_key
from tec_evolve.lab.history.log import summarise
from tec_evolve.lab.history.search_grid import Grid, GridRow, search_grid
from tec_evolve.lab.history.search_tree import NodeDetail, SearchTree, ShownEdit, details, edits_after_end, search_tree
from tec_evolve.lab.history.versions import Story, rebased_as
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import Trace, traces_at
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.report.next_steps import caveat
from tec_evolve.report.pages.climb_plot import ClimbPlot, climb_plot
from tec_evolve.report.screen import when
from tec_evolve.report.verdicts import Outline

# As many columns as fit a phone: these, the one that they follow, and the start.
NODES_PER_PAGE = 8
NODES_IN_REPORT = 30
ROWS_OF_A_TREND_IN_REPORT = 12
ATTEMPT_BYTES_IN_REPORT = 1_000_000


@dataclass
class SearchState:
    word: str
    tone: str
    headline: str
    lines: list[str] = field(default_factory=list)


@dataclass
class SearchView:
    """Each part is worked out when a template first asks for it, so the lab must stay open until then."""

    home: Home
    tree: SearchTree
    shown: slice = field(default_factory=lambda: slice(-NODES_IN_REPORT, None))
    """Of the tree's nodes."""

    @cached_property
    def state(self) -> SearchState:
        return _state_of(self.home, self.tree)

    @cached_property
    def plot(self) -> ClimbPlot | None:
        return climb_plot(self.tree)

    @cached_property
    def details(self) -> list[NodeDetail]:
        return details(self.home, self.tree, self.tree.nodes[self.shown])

    @cached_property
    def after_end(self) -> list[ShownEdit]:
        return edits_after_end(self.home, self.tree) if self.tree.end in self.tree.nodes[self.shown] else []

    @cached_property
    def grid(self) -> Grid | None:
        return search_grid(self.home, self.tree, self.tree.nodes[self.shown][-1], NODES_PER_PAGE + 1)

    @property
    def totals(self) -> str:
        tree = self.tree
        kept = sum(node.provenance.is_step for node in tree.end.line[1:])
        made = tree.progress.steps_made if tree.progress else 0
        steps = f"{kept:,} of {count(made, 'step')} kept" if made >= max(kept, 1) else f"{count(kept, 'step')} kept"
        return f"{steps} · {spent(tree.spend)}"

    @property
    def has_suite_changed(self) -> bool:
        return _has_suite_changed(self.home, self.tree)

    @property
    def rows_in_report(self) -> list[GridRow]:
        """Some of every kind, so that those which got better hide none that still fail."""
        rows: list[GridRow] = []
        if not self.grid:
            return rows
        for _, of_one_trend in groupby(self.grid.rows, key=lambda row: row.trend):
            rows += islice(of_one_trend, ROWS_OF_A_TREND_IN_REPORT)
        return rows

    @cached_property
    def attempts_in_report(self) -> dict[tuple[str, str], Trace]:
        """By label and task, the first attempt in each cell, until the file would be too large."""
        attempts: dict[tuple[str, str], Trace] = {}
        if not self.grid:
            return attempts
        size = 0
        for row, node in product(self.rows_in_report, self.grid.columns):
            if traces := traces_at(self.home, attempts_key(self.tree.id, node.version.digest), row.task):
                size += len(traces[0].model_dump_json(exclude_defaults=True))
                if size > ATTEMPT_BYTES_IN_REPORT:
                    break
                attempts[node.version.label, row.task.id] = traces[0]
        return attempts


def view_of_version(home: Home, story: Story) -> SearchView | None:
    """Of the search that made it, or made the version that it is a rebase of."""
    if not story.provenance.search:
        return None
    written = home.registry.find(f"{story.capacity}@{story.written.version}")
    return SearchView(home, search_tree(home, story.capacity, story.provenance.search, through=written))


def _state_of(home: Home, tree: SearchTree) -> SearchState:
    progress, end = tree.progress, tree.end.version
    stopped = [f"Why the search ended: {progress.stopped}"] if progress and progress.stopped else []
    if progress and tree.is_running:
        if tree.ending == "candidate":
            return SearchState("running", "running", f"The gate is testing {end.label} on held-out tasks.", stopped)
        headline = f"Step {progress.steps_made or 1} is running."
        if progress.stopped:
            headline = "The steps are over, and it is measuring their result."
        if progress.calls_allowed:
            headline += f" It has used {progress.spend.calls:,} of up to {progress.calls_allowed:,} calls."
        return SearchState("running", "running", headline, [f"Its last news is from {when(progress.updated)}."])
    fault = [progress.fault] if progress and progress.fault else []
    if tree.ending == "candidate":
        gated = home.registry.brief_gated(end)
        if not gated:
            return SearchState(f"led to {end.label}", "", f"It led to {end.label}, which has no verdict.", fault)
        headline = Outline(gated.verdict).headline
        verdict = f"On held-out tasks, the gate's verdict was {gated.verdict.verdict}: {headline}"
        if stale := caveat(summarise(home, end)):
            verdict += f" That is {stale}."
        since = _what_became_of(home.registry, end)
        return SearchState(f"led to {end.label}", "", f"It led to {end.label}{since}.", [verdict, *stopped])
    if tree.ending == "nothing":
        return SearchState("no candidate", "", f"It found nothing better than {tree.start.label}.", stopped)
    if tree.ending == "not ended":
        return SearchState("stopped", "inconclusive", "It stopped before its end.", [*fault, _way_on(home, tree)])
    reason = "It is running elsewhere, was stopped, or came to nothing: only the machine that ran it knows."
    return SearchState("no candidate", "", "No candidate is on record.", [reason])


def _what_became_of(registry: Registry, candidate: Version) -> str:
    if label := rebased_as(registry, candidate):
        return f", which was rebased as {label}"
    return f", which is now {candidate.status}" if candidate.is_decided else ""


def _way_on(home: Home, tree: SearchTree) -> str:
    if tree.start.status != "live":
        return f"{tree.start.label} is no longer live, so `tec evolve` starts a new search."
    if _has_suite_changed(home, tree):
        return "Its suite has changed since, so `tec evolve` starts a new search."
    if tree.progress and tree.progress.notes != home.registry.state.notes_on_train(tree.progress.suite):
        return "The notes on its tasks have changed since, so `tec evolve` starts a new search."
    return "The same `tec evolve` command carries on, and pays for nothing twice."


def _has_suite_changed(home: Home, tree: SearchTree) -> bool:
    progress = tree.progress
    if not progress:
        return False
    return progress.suite not in home.registry.suite_names or home.seal(progress.suite) != progress.seal
