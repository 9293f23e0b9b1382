"""Check 1: the change is recorded by component, is not empty, and is valid and within the size caps."""

from tec_evolve.core.capacity import PROMPT, Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.settings import Policy
from tec_evolve.core.verdict import Check
from tec_evolve.core.wording import listing
from tec_evolve.gate.trial import Trial
from tec_evolve.runtime.teams.acceptance import require_checkable
from tec_evolve.runtime.teams.views import is_seen, names_in
from tec_evolve.suites.suite import Suite


def check(trial: Trial) -> Check:
    candidate, parent = trial.candidate, trial.parent
    if found := fault(candidate, parent, trial.suites) or oversize(candidate, trial.policy):
        return Check(status="fail", summary=found)
    growth = candidate.size - parent.size
    return Check(
        status="pass",
        summary=f"Changes {listing(trial.components)} ({growth:+,} bytes, to {candidate.size:,}).",
        notes=candidate.check(),
        figures={"components": list(trial.components), "bytes": candidate.size, "growth": growth},
    )


def require_valid(capacity: Capacity) -> list[str]:
    """Returns the warnings."""
    warnings = capacity.check()
    for step in capacity.workflow.steps if capacity.workflow else ():
        require_checkable(step.accept, step.name)
    return warnings


def fault(candidate: Capacity, parent: Capacity, suites: list[Suite]) -> str | None:
    try:
        require_valid(candidate)
    except BadInput as error:
        return str(error)
    if candidate.design.files:
        return "It sets `files`, which belongs to a checkout and never to a version."
    if not candidate.changed_from(parent):
        return "It is the same as its parent."
    if dropped := sorted(parent.placeholders - candidate.placeholders):
        return f"The prompt drops the placeholder {{{{{dropped[0]}}}}}."
    return unfilled(candidate, suites)


def unfilled(capacity: Capacity, suites: list[Suite]) -> str | None:
    """What the capacity asks of its tasks, and they do not have."""
    for step in capacity.workflow.steps if capacity.workflow else ():
        for wanted in (name for name in step.view if name not in step.stores_seen):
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


def oversize(capacity: Capacity, policy: Policy) -> str | None:
    if capacity.size > policy.max_size:
        return f"Its files hold {capacity.size:,} bytes, and policy.max_size is {policy.max_size:,}."
    for path, data in capacity.files.items():
        if (path == PROMPT or path.endswith("/SKILL.md")) and len(data) > policy.max_text_size:
            return f"{path} holds {len(data):,} bytes, and policy.max_text_size is {policy.max_text_size:,}."
    return None
