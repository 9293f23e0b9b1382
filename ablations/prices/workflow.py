"""Steps that the plans share. They take a price task apart and add results up; a model works out each part."""

import re
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

Task = dict[str, Any]
Seen = dict[str, list[str]]
Ask = Callable[..., Any]

QUESTION = "What is paid in all?"
WORKERS = 2


def posed(table: list[str], trades: list[str]) -> str:
    return "\n".join(["File prices.txt:", *table, "", *trades, QUESTION])


def rows(task: Task) -> list[str]:
    return [row for text in task["files"].values() for row in text.splitlines()]


def investors(task: Task) -> list[str]:
    return task["input"].splitlines()[:-1]


def last_number(text: str) -> int:
    return int(["0", *re.findall(r"\d+", text)][-1])


# Three views, each with all the facts.


def as_given(task: Task, seen: Seen, ask: Ask) -> str:
    return posed(rows(task), investors(task))


def reversed_rows(task: Task, seen: Seen, ask: Ask) -> str:
    return posed(rows(task)[::-1], investors(task))


def rotated_rows(task: Task, seen: Seen, ask: Ask) -> str:
    half = len(table := rows(task)) // 2
    return posed(table[half:] + table[:half], investors(task))


# The two ends of the hand-built pipeline.


def split(task: Task, seen: Seen, ask: Ask) -> list[str]:
    return [posed(rows(task), [investor]) for investor in investors(task)]


def add(task: Task, seen: Seen, ask: Ask) -> str:
    return str(sum(last_number(result) for results in seen.values() for result in results))


# Who hands out the work. Both start from one item for each investor.


def trades_in(item: str) -> list[tuple[int, str]]:
    """Shares and stock. Each size after the first is stated as an increase."""
    shares = 0
    return [(shares := shares + int(more), stock) for more, stock in re.findall(r"(\d+) [a-z ]*([A-Z]{4})", item)]


def worked_out(task: Task, ask: Ask, items: list[str]) -> list[int]:
    return [last_number(reply) for reply in ask([posed(rows(task), [item]) for item in items])]


def verified(task: Task, ask: Ask, cost: int, results: list[tuple[str, int]]) -> list[bool]:
    """At no cost, code says right or wrong. Otherwise one of `cost` further samples must agree."""
    if not cost:
        prices = {row.split()[0]: last_number(row) for row in rows(task)}
        return [result == sum(shares * prices[stock] for shares, stock in trades_in(item)) for item, result in results]
    again = worked_out(task, ask, [item for item, _ in results for _ in range(cost)])
    return [result in again[at * cost : (at + 1) * cost] for at, (_, result) in enumerate(results)]


def planner(task: Task, seen: Seen, ask: Ask, cost: int) -> str:
    """The plan is fixed. The planner checks results one at a time, and hands a rejected item out once more."""
    items = investors(task)
    results = list(zip(items, worked_out(task, ask, items), strict=True))
    rejected = [one for one in results if not verified(task, ask, cost, [one])[0]]
    kept = [result for item, result in results if (item, result) not in rejected]
    return str(sum([*kept, *worked_out(task, ask, [item for item, _ in rejected])]))


def claiming(task: Task, seen: Seen, ask: Ask, cost: int) -> str:
    """Workers claim and check items. A rejected one goes back as single trades, and a single trade once more."""
    shared, total = deque((item, True) for item in investors(task)), 0
    while shared:
        claimed = [shared.popleft() for _ in range(min(WORKERS, len(shared)))]
        items = [item for item, _ in claimed]
        results = dict(zip(items, worked_out(task, ask, items), strict=True))
        checked = [(item, results[item]) for item, is_checked in claimed if is_checked]
        verdicts = verified(task, ask, cost, checked)
        for (item, _), is_right in zip(checked, verdicts, strict=True):
            if not is_right:
                del results[item]
                name, trades = item.split()[0], trades_in(item)
                shared += [(f"{name} buys {shares} {stock}.", len(trades) > 1) for shares, stock in trades]
        total += sum(results.values())
    return str(total)


planner_0, planner_1, planner_2 = (partial(planner, cost=cost) for cost in range(3))
claiming_0, claiming_1, claiming_2 = (partial(claiming, cost=cost) for cost in range(3))
