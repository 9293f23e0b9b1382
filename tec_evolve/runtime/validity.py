"""Whether a capacity can run at all, and on given tasks."""

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.wording import listing
from tec_evolve.runtime.teams.acceptance import require_checkable
from tec_evolve.runtime.teams.views import is_seen, names_in
from tec_evolve.suites.suite import Suite


def require_valid(capacity: Capacity) -> list[str]:
    """Returns the warnings."""
    warnings = capacity.check()
    for step in capacity.steps:
        require_checkable(step.accept, step.name)
    return warnings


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
