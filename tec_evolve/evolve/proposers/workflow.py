"""A meta-agent reads the earlier designs and their scores, and writes a new workflow. Mutations fill in for it."""

from collections.abc import Iterator
from contextlib import suppress

from tec_evolve.core.capacity import WORKFLOW, WORKFLOW_CODE, Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.wording import excerpt
from tec_evolve.core.workflow import Workflow
from tec_evolve.evolve.brief import Brief, Edit, NoEdit, workflow_text
from tec_evolve.evolve.proposers._briefing import evidence, tagged
from tec_evolve.evolve.proposers._mutations import mutations
from tec_evolve.runtime.teams.shapes import shape
from tec_evolve.runtime.validity import require_valid

MOST_WRITTEN = 2
DESIGNS_SHOWN = 8
INSTRUCTION = """\
You design the workflow of an assistant. Its system prompt is:

<prompt>
{prompt}
</prompt>

A workflow is YAML: a list of steps, the last of which gives the answer. A step writes to a store of its own name, and \
may have: `sees` (`task`, and stores of steps above it), `prompt` (replaces the system prompt), `ask` (goes last in \
its message), `copies`, `each` (run once per entry of a store), `settings`, or `code: vote`. For example:

{example}
{code}
It runs this now:

{current}

Earlier designs, and their scores:

{archive}

It failed on these tasks:

{evidence}

Write one new design that would fail less, in at most {calls} model calls. Each call must earn its cost: the design \
has to beat a plain vote of as many samples. Give it a `description`, and put it between <workflow> and </workflow>."""
MAY_WRITE_CODE = """\
A step may also be `code: NAME`, for a Python function `NAME(task, seen, ask)` that you write between <python> and \
</python>. It runs in a sandbox. `task["input"]` is text, `task["files"]` maps names to text, `seen` maps stores to \
lists of text, and `ask(text)` returns the assistant's reply. It returns text, or a list of entries.
"""


def propose(brief: Brief) -> Iterator[Edit]:
    tried = {rival.digest for rival in brief.lost}
    yield from _written(brief)
    for summary, steps in mutations(brief.capacity.workflow):
        if steps == brief.capacity.steps:
            continue
        with suppress(BadInput, ValueError):
            file = Workflow(description=summary, steps=steps).file
            if (capacity := _fit(brief, brief.capacity.with_files({WORKFLOW: file}))).digest not in tried:
                yield Edit(capacity, summary)


def _written(brief: Brief) -> Iterator[Edit]:
    """It stops at the first reply that is no valid design: a model too weak for one is too weak for the next."""
    best_first = sorted((one for one in brief.history if one.workflow), key=lambda one: -(one.select_score or 0))
    archive = {
        one.workflow: f"Scored {one.select_score or 0:.0%} on {one.select_tasks} tasks, and {one.outcome}"
        for one in reversed(best_first[:DESIGNS_SHOWN])
    }
    with suppress(NoEdit):
        for number in range(MOST_WRITTEN):
            instruction = INSTRUCTION.format(
                prompt=brief.capacity.prompt.strip(),
                example=shape("self-refine").decode(),
                code=MAY_WRITE_CODE * brief.may_write_code,
                current=workflow_text(brief.capacity) or "A single call.",
                archive="\n\n".join(f"{result}:\n{design}" for design, result in archive.items()) or "None yet.",
                evidence=evidence(brief, number),
                calls=brief.calls_per_task,
            )
            reply = brief.ask([{"role": "user", "content": instruction}])
            try:
                capacity = _fit(brief, _design_in(brief, reply))
            except BadInput:
                return
            archive[workflow_text(capacity)] = "Proposed just now"
            described = capacity.workflow and capacity.workflow.description
            yield Edit(capacity, f"a new workflow: {excerpt(described or 'it has no description', 70)}")


def _design_in(brief: Brief, reply: str) -> Capacity:
    files = {WORKFLOW: tagged(reply, "workflow")}
    if "<python>" in reply:
        files[WORKFLOW_CODE] = tagged(reply, "python")
    texts = {
        path: "".join(f"{line}\n" for line in text.splitlines() if not line.startswith("```"))
        for path, text in files.items()
    }
    return brief.capacity.with_files({path: text.encode() for path, text in texts.items()})


def _fit(brief: Brief, capacity: Capacity) -> Capacity:
    require_valid(capacity)
    if capacity.usual_calls > brief.calls_per_task:
        raise BadInput("It makes more calls than a task's budget allows.")
    return capacity
