"""One open task and the attempts at it, for task.html and the templates that extend it."""

from typing import Any

from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import open_task, traces_at


def task_values(home: Home, suite: str, task_id: str, key: str) -> dict[str, Any]:
    """`key` is what the journal keeps the attempts under. The page also needs `root`, `name` and `page_values()`."""
    task = open_task(home, suite, task_id)
    return {"suite": suite, "task": task, "traces": traces_at(home, key, task)}
