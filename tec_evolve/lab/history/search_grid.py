"""How each step of a search did on each open task. Only the machine that ran the search knows."""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from tec_evolve.core.task import OPEN_SPLITS, Task
from tec_evolve.evolve.progress import TaskResult, task_results
from tec_evolve.lab.history.search_tree import Node, SearchTree
from tec_evolve.lab.home import Home


class Trend(StrEnum):
    """From the first column that ran a task to the last. They stand in the order in which they are shown."""

    WORSE = "got worse"
    BETTER = "got better"
    FAILING = "failed when last run"
    PASSING = "passed when last run"


@dataclass
class GridRow:
    task: Task
    trend: Trend
    cells: list[TaskResult | None]


@dataclass
class Grid:
    columns: list[Node]
    rows: list[GridRow]
    """Of the tasks that some column ran."""
    open_tasks: int

    @property
    def counts(self) -> Counter[Trend]:
        return Counter(row.trend for row in self.rows)

    def first_row(self, trend: Trend) -> int:
        return [row.trend for row in self.rows].index(trend)


def search_grid(home: Home, tree: SearchTree, last: Node, most_steps: int) -> Grid | None:
    """Its columns are the start, and the last steps up to `last`. A candidate with its last step's files has none."""
    progress = tree.progress
    if not progress or progress.suite not in home.registry.suite_names:
        return None
    line = [node for node in last.line if not node.follows or node.version.digest != node.follows.version.digest]
    columns = [line[0], *line[1:][-most_steps:]]
    results = [task_results(home.journal, tree.id, node.version.digest).by_task for node in columns]
    tasks = home.suite(progress.suite).split(*OPEN_SPLITS)
    by_trend: dict[Trend, list[GridRow]] = {trend: [] for trend in Trend}
    for task in tasks:
        cells = [by_task.get(task.id) for by_task in results]
        if known := list(filter(None, cells)):
            trend = _trend(known[0], known[-1])
            by_trend[trend].append(GridRow(task, trend, cells))
    rows = [row for rows in by_trend.values() for row in rows]
    return Grid(columns, rows, len(tasks))


def _trend(first: TaskResult, last: TaskResult) -> Trend:
    """By the share of attempts that passed, and then by the score."""
    before, after = ((passed / attempts, score) for passed, attempts, score in (first, last))
    if after != before:
        return Trend.BETTER if after > before else Trend.WORSE
    return Trend.PASSING if after[0] == 1 else Trend.FAILING
