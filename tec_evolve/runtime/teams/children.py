"""A child of the primary agent: what it is asked, how it runs, and what it reports."""

from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

from pydantic import Field, field_validator

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import DESIGN, PROMPT, Capacity, component_of, design_file
from tec_evolve.core.errors import Crashed
from tec_evolve.core.record import Record
from tec_evolve.core.replies import object_with
from tec_evolve.core.task import Budget, View, as_text
from tec_evolve.core.wording import excerpt
from tec_evolve.runtime.assemble import ActiveContext
from tec_evolve.runtime.episode import Episode
from tec_evolve.runtime.loop import run_loop
from tec_evolve.runtime.teams.crew import Member, Order
from tec_evolve.runtime.tools import LOAD_SKILL, Toolbox

ASKS_FOR_A_REPORT = """\
Another agent has handed you one question. Answer it from the evidence, files and tools that you are given. Finish \
with JSON alone: {"findings": "...", "evidence": ["..."], "counter_evidence": ["..."], "uncertainty": "..."}"""
PARTIAL_CHARS = 2000


class Assignment(Record):
    """Hand one question to a child agent, which knows only what you give it, and get its report."""

    question: str = Field(min_length=1)
    evidence: list[str] = Field(default_factory=list, description="What it needs to know")
    tools: list[str] = Field(default_factory=list, description="Those of your tools that it may use")
    files: list[str] = Field(default_factory=list, description="Those of the task's files that it may read")
    max_calls: int | None = Field(None, ge=1)
    max_tokens: int | None = Field(None, ge=1)

    @field_validator("evidence", "tools", "files", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return _texts(given)


class Report(Record):
    status: Literal["complete", "incomplete", "refused"]
    findings: str = ""
    evidence: list[str] = Field(default_factory=list)
    counter_evidence: list[str] = Field(default_factory=list)
    uncertainty: str = ""


class Granted(Toolbox):
    def __init__(self, names: list[str], episode: Episode, context: ActiveContext, stack: ExitStack) -> None:
        super().__init__(episode, context, stack)
        self._tools = {name: tool for name, tool in self._tools.items() if name in names}


def order_for(name: str, asked: Assignment, parent: Episode, prompt: str | None, budget: Budget) -> Order:
    """It gets no memory and no `delegation`, and so can have no children."""
    needed = {"tools": bool(asked.tools), "file": bool(asked.tools), "skill": LOAD_SKILL["name"] in asked.tools}
    design = parent.capacity.design
    design = design.but(delegation=None, mcp=design.mcp if asked.tools else {})
    files = {path: data for path, data in parent.capacity.files.items() if needed.get(component_of(path).split(":")[0])}
    capacity = Capacity(files | {DESIGN: design_file(design), PROMPT: (prompt or ASKS_FOR_A_REPORT).encode()})
    view = View(
        input="\n\n".join([*asked.evidence, asked.question]),
        inputs=dict.fromkeys(capacity.placeholders - {"input"}, ""),
        files={name: parent.view.files[name] for name in asked.files},
    )
    return Order(name, capacity, view, partial(_run, asked.tools), budget)


def _run(tools: list[str], child: Member) -> Output:
    try:
        output = run_loop(child, partial(Granted, tools))
    except Crashed as crash:
        return child.output(str(crash), "failed", {})
    return output.but(text=output.text or child.last_said, files={})


def report_of(tries: list[Output]) -> Report:
    """From a child and its retries. The status is the runtime's to give, never the child's."""
    last = tries[-1]
    if last.ending == "complete":
        return _stated(last.text)
    seen = (turn for output in tries for call in output.calls for turn in call.added if turn["role"] == "tool")
    return Report(
        status="incomplete",
        findings="" if last.ending == "failed" else last.text,
        evidence=list(dict.fromkeys(excerpt(turn["content"], PARTIAL_CHARS) for turn in seen)),
        uncertainty=last.fault or f"Its reply was {last.ending}.",
    )


def _stated(reply: str) -> Report:
    said = object_with("findings", reply) or {"findings": reply}
    return Report(
        status="complete",
        findings=as_text(said["findings"]),
        evidence=_texts(said.get("evidence")),
        counter_evidence=_texts(said.get("counter_evidence")),
        uncertainty=as_text(said.get("uncertainty") or "not stated"),
    )


def _texts(said: Any) -> list[str]:
    return list(map(as_text, said if isinstance(said, list) else [said] if said else []))
