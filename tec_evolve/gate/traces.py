"""The trace that a changed component leaves in the record of an attempt, for the uptake check."""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import PLACEHOLDER, TOOLS, WORKFLOW_CODE, Capacity
from tec_evolve.core.task import Task, as_text
from tec_evolve.core.workflow import VOTE, Step
from tec_evolve.gate.trial import Trial
from tec_evolve.runtime.assemble import assemble, request_digest
from tec_evolve.runtime.teams.views import share_of


@dataclass(frozen=True)
class Trace:
    shows: Callable[[Task, Output], bool]
    expected_on: list[Task] | None = None
    """The tasks whose first request it alters. None where only running the agent can tell."""


def trace_of(trial: Trial, component: str, tasks: list[Task]) -> Trace:
    candidate, reverted = trial.candidate, trial.without(component)
    paths = set(candidate.paths_changed_from(reverted))
    if component == "agent":
        return Trace(lambda task, output: True)
    if candidate.design.agent:
        return _in_outside_agent(candidate, reverted, component, paths)
    if component in ("workflow", "delegation"):
        return _in_shape(candidate, reverted, component)
    if component == "mcp" or (component == "tools" and _offered(candidate) != _offered(reverted)):
        return Trace(lambda task, output: bool(output.calls))
    if _needs_reading(candidate, reverted, component):
        return Trace(lambda task, output: bool(paths.intersection(output.used)))
    if candidate.workflow:
        return _in_steps(candidate, reverted, candidate.workflow.steps, component)
    altered = [task for task in tasks if request_digest(candidate, task.view) != request_digest(reverted, task.view)]
    # A new memory also shifts the ranking of the old ones, which is no proof that it is ever shown.
    if new := [memory.text for memory in set(candidate.memories) - set(reverted.memories)]:
        altered = [task for task in altered if any(map(_opening(candidate, task).__contains__, new))]
    if component == "context" and not altered:
        return Trace(lambda task, output: "context" in output.used)
    ids = {task.id for task in altered}
    return Trace(lambda task, output: task.id in ids and _opened_as_assembled(candidate, task, output), altered)


def _in_shape(candidate: Capacity, reverted: Capacity, component: str) -> Trace:
    """A new or changed step must have run, and a primary that may now delegate must have done so."""
    if component == "delegation":
        return Trace(lambda task, output: "delegation" in output.used or not candidate.design.delegation)
    new, old = candidate.steps, reverted.steps
    other_code = candidate.files.get(WORKFLOW_CODE) != reverted.files.get(WORKFLOW_CODE)
    changed = {step.name for step in new if step not in old or (other_code and step.code not in (None, VOTE))}
    if not changed:
        return Trace(lambda task, output: new != old)

    def shows(task: Task, output: Output) -> bool:
        ran = [*(entry.step for entry in output.transcript), *(call.step for call in output.calls)]
        return bool(changed.intersection(map(_step_of, ran)))

    return Trace(shows)


def _in_steps(candidate: Capacity, reverted: Capacity, steps: list[Step], component: str) -> Trace:
    """A step that the change reaches must have called the model. A step's own prompt hides prompt.md, for instance."""
    pairs = list(zip(steps, candidate.step_agents, reverted.step_agents, strict=True))
    new = [memory.text for memory in set(candidate.memories) - set(reverted.memories)]

    def shows(task: Task, output: Output) -> bool:
        views = ((step.name, share_of(task.view, step.visible), ours, theirs) for step, ours, theirs in pairs)
        altered = {
            name for name, view, ours, theirs in views if request_digest(ours, view) != request_digest(theirs, view)
        }
        calls = [call for call in output.calls if _step_of(call.step) in altered]
        sent = "\n".join(_texts(turn.get("content")) for call in calls for turn in call.added)
        return any(text in sent for text in new) if new else bool(calls) or component in output.used

    return Trace(shows)


def _step_of(part: str) -> str:
    return part.partition(" ")[0].rstrip(",")


def _opened_as_assembled(capacity: Capacity, task: Task, output: Output) -> bool:
    return bool(output.calls) and output.calls[0].added == assemble(capacity, task.view).messages


def _opening(capacity: Capacity, task: Task) -> str:
    return "\n".join(turn["content"] for turn in assemble(capacity, task.view).messages)


def _needs_reading(candidate: Capacity, reverted: Capacity, component: str) -> bool:
    """A skill's line in the index is no proof that its body was ever seen."""
    kind, _, name = component.partition(":")
    if kind != "skill":
        return kind in ("tools", "file")
    new, old = candidate.skills.get(name), reverted.skills.get(name)
    return new is not None and (old is None or (new.body, new.files) != (old.body, old.files))


def _offered(capacity: Capacity) -> list[tuple[str, str, str | None]]:
    """What the model is told of the tools."""
    nodes = ast.parse(capacity.files.get(TOOLS, b"")).body
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    return [(tool.name, ast.dump(tool.args), ast.get_docstring(tool)) for tool in functions if tool.name[0] != "_"]


def _in_outside_agent(candidate: Capacity, reverted: Capacity, component: str, paths: set[str]) -> Trace:
    """An agent builds its own requests, so the changed text is looked for in them."""
    if component == "model":
        return Trace(lambda task, output: any(call.model == candidate.design.model for call in output.calls))
    if component == "settings":
        stated = candidate.design.settings.model_dump(exclude_none=True).items()
        return Trace(lambda task, output: any(stated <= call.settings.items() for call in output.calls))
    new, old = _phrases(candidate, paths), _phrases(reverted, paths)
    added = [phrase for phrase in new if not any(phrase in before for before in old)]
    removed = [phrase for phrase in old if not any(phrase in after for after in new)]

    def shows(task: Task, output: Output) -> bool:
        if not output.calls:
            return bool(paths.intersection(output.claimed or ()))
        sent = " ".join(" ".join(_texts(turn.get("content")) for call in output.calls for turn in call.added).split())
        if added:
            return any(phrase in sent for phrase in added)
        return not any(phrase in sent for phrase in removed) and (not new or any(phrase in sent for phrase in new))

    return Trace(shows)


def _phrases(capacity: Capacity, paths: set[str]) -> set[str]:
    examples = [memory for memory in capacity.memories if memory.path in paths and memory.reply is not None]
    texts = [
        capacity.files.get(path, b"").decode("utf-8-sig", "replace") for path in paths if not path.endswith(".jsonl")
    ]
    lines = "\n".join([*texts, *(example.text for example in examples)]).splitlines()
    pieces = (piece for line in lines for piece in PLACEHOLDER.split(line.removeprefix("description:"))[::2])
    return {" ".join(piece.split()) for piece in pieces if any(map(str.isalnum, piece))}


def _texts(content: object) -> str:
    if isinstance(content, list):
        return " ".join(map(_texts, content))
    if isinstance(content, dict):
        return _texts(content.get("text") or content.get("content"))
    return as_text(content or "")
