"""Whether a capacity can run at all, and on given tasks."""

import re
from collections.abc import Iterator

from tec_evolve.core.capacity import PLACEHOLDER, WORKFLOW, WORKFLOW_CODE, Capacity, is_named
from tec_evolve.core.errors import BadInput
from tec_evolve.core.task import Budget
from tec_evolve.core.wording import listing
from tec_evolve.core.workflow import VOTE, Step
from tec_evolve.runtime.episode import DEFAULT_BUDGET
from tec_evolve.runtime.teams.acceptance import require_checkable
from tec_evolve.runtime.teams.views import is_seen, names_in
from tec_evolve.suites.suite import Suite

MISNAMED = re.compile(r"workflows?\.ya?ml", re.IGNORECASE)


def require_valid(capacity: Capacity) -> list[str]:
    """Returns the warnings."""
    warnings = capacity.check()
    if misnamed := [path for path in capacity.files if path != WORKFLOW and MISNAMED.fullmatch(path)]:
        raise BadInput(f"{misnamed[0]} would be ignored.", f"Name it {WORKFLOW}.")
    for step in capacity.steps:
        require_checkable(step.accept, step.name)
        if step.code and step.code != VOTE and not re.search(rf"\b{step.code}\b", capacity.text(WORKFLOW_CODE)):
            raise BadInput(f"{WORKFLOW} runs `{step.code}`, and {WORKFLOW_CODE} has no such function.")
        warnings += [f"The step {step.name} {doubt}." for doubt in _doubts(capacity, step)]
    return warnings


def _doubts(capacity: Capacity, step: Step) -> Iterator[str]:
    for pattern in step.uses:
        if not any(is_named(name, [pattern]) for name in (*capacity.components, *capacity.files)):
            yield f"uses {pattern}, and there is no such skill, memory or tool"
    for name in set(PLACEHOLDER.findall(step.ask)) - {"copy"}:
        yield f"is sent {{{{{name}}}}} unfilled: `ask` fills only {{{{copy}}}}, and `sees` shows a store"
    if step.prompt and re.fullmatch(r"\S+\.(?:md|txt)", step.prompt):
        yield f"has the very words {step.prompt} as its prompt: `prompt` holds text, and reads no file"
    if step.code and step is capacity.steps[-1] and capacity.design.delegation:
        yield "is code and cannot delegate, and only the last step may"


def unaffordable(capacity: Capacity, suites: list[Suite], usual: Budget) -> str | None:
    """Every attempt would run out of calls and score zero."""
    needed = sum(step.copies for step in capacity.steps if not (step.code or step.each or step.when))
    usual = usual.over(DEFAULT_BUDGET)
    allowed = (((task.budget or usual).calls or usual.calls or 0) for suite in suites for task in suite.tasks)
    if needed < 2 or needed <= (most := max(allowed, default=needed)):
        return None
    return f"Its steps make {needed} calls, and a task may make {most}; raise limits.task.calls, or the tasks' budgets."


def unfilled(capacity: Capacity, suites: list[Suite]) -> str | None:
    """What the capacity asks of its tasks, and they do not have."""
    for step in capacity.steps:
        for wanted in (name for name in step.visible if name not in step.stores_seen):
            if not any(
                is_seen(name, [wanted]) for suite in suites for task in suite.tasks for name in names_in(task.view)
            ):
                known = listing(names_in(suites[0].tasks[0].view), 10)
                return f"The step {step.name} sees {wanted}, and no task has that. The first has: {known}."
    for suite in suites if capacity.placeholders else ():
        for task in suite.tasks:
            if unknown := sorted(capacity.placeholders - task.view.values.keys()):
                known = listing(f"{{{{{name}}}}}" for name in task.values)
                return f"The prompt has the placeholder {{{{{unknown[0]}}}}}, and {suite.name} fills only {known}."
    return None
