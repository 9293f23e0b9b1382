"""Small changes to a workflow that need no model."""

from collections.abc import Iterator

from tec_evolve.core.design import ModelSettings
from tec_evolve.core.workflow import TASK, VOTE, Step, Workflow, read_workflow
from tec_evolve.experiments.step_removal import without_step
from tec_evolve.runtime.teams.shapes import shape

SAMPLED = ModelSettings(temperature=0.7)
READY_MADE = ("pipeline", "self-refine", "debate")


def mutations(workflow: Workflow | None) -> Iterator[tuple[str, list[Step]]]:
    """Each with a summary. Some may be invalid, and the caller drops those."""
    steps = workflow.steps if workflow else [Step(name="answer")]
    *earlier, last = steps
    suffix = len(steps)
    if not last.code:
        settings = last.settings.but(temperature=last.settings.temperature or SAMPLED.temperature)
        counted = Step(name=f"verdict-{suffix}", code=VOTE, sees=[last.store])
        yield f"vote over three samples of {last.name}", [*earlier, last.but(copies=3, settings=settings), counted]
    again = "Check that answer against the task, and give the final answer in the same form."
    yield (
        "add a step that checks the answer",
        [*steps, Step(name=f"check-{suffix}", sees=[TASK, last.store], ask=again)],
    )
    for step in steps:
        for copies in (step.copies + 2, step.copies - 2) if step.copies > 1 else ():
            resized = [one.but(copies=copies) if one is step else one for one in steps]
            yield f"run {copies} copies of {step.name}", resized
        if workflow and (rest := without_step(workflow, step.name)):
            yield f"remove the step {step.name}", rest.steps
    for name in READY_MADE:
        yield f"use the {name} workflow", read_workflow(shape(name).decode(), name).steps
