"""An attempt as a page lays it out: conversations with each tool call beside its result, steps, files and requests."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from pydantic import JsonValue

from tec_evolve.core.attempt import Call, ChildResult, Output, StepResult
from tec_evolve.core.record import value_at
from tec_evolve.core.task import Message, text_in
from tec_evolve.core.wording import count, listing
from tec_evolve.report.turns import ShownTurn, call_text, flattened, maker_of, new_messages, turn_of, turns_in

# What a task's text ends with, to tell it from the same words in another folder or state.
TASK_MARKS = re.compile(r"\n\[folder \d+\](\n\[image \d+\])?|\n\[state \d+\]")
HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
REOPENING = re.compile(r", (check|reopened) \d+$")
NO_FILE = "/dev/null"

NewMessages = list[tuple[Call, list[Message]]]


@dataclass
class ToolUse:
    call: str
    id: str = ""
    result: str | None = None


@dataclass(frozen=True)
class FoldedTurn:
    role: str
    text: str
    cost: str = ""
    uses: list[ToolUse] = field(default_factory=list)


@dataclass(frozen=True)
class ShownStep:
    name: str
    turns: list[FoldedTurn]
    """What it was given and what it did, up to its last reply."""
    said: str
    status: str = ""
    cost: str = ""


@dataclass(frozen=True)
class ShownChild:
    result: ChildResult
    depth: int
    turns: list[FoldedTurn]


@dataclass(frozen=True)
class ShownWork:
    turns: list[FoldedTurn]
    """Of the main agent."""
    steps: list[ShownStep]
    children: list[ShownChild]
    dialogue: list[FoldedTurn]
    """With a simulated user, where `turns` is not that conversation."""
    other_uses: list[ToolUse]
    """Calls of tools, where no turn holds any."""


def work_of(output: Output) -> ShownWork:
    calls = list(new_messages(output.calls))
    by_maker: dict[str, NewMessages] = defaultdict(list)
    for call, added in calls:
        by_maker[maker_of(call)].append((call, added))
    children = [
        ShownChild(child, depth, folded(turns_in(by_maker[child.name]))) for depth, child in flattened(output.children)
    ]
    names = {child.result.name for child in children}
    of_steps = [(call, added) for call, added in calls if call.step and maker_of(call) not in names]
    chain = _chain(output.calls)
    turns = [] if chain else folded(turns_in(by_maker[""]))
    is_external = any(call.turns is not None for call in output.calls)
    dialogue = folded([turn_of(message) for message in output.dialogue]) if is_external or not turns else []
    other_uses = []
    if not any(call.reply and call.reply.get("tool_calls") for call in output.calls) and not _has_uses(turns):
        other_uses = [ToolUse(call_text(act.name, act.arguments), result=act.result) for act in output.actions or []]
    # What a child gave back to the main agent stands beside the tool call that asked for it.
    results = [] if turns else [result for result in output.transcript if result.step not in names]
    return ShownWork(turns, chain or _steps(of_steps, results), children, dialogue, other_uses)


def _has_uses(turns: list[FoldedTurn]) -> bool:
    return any(turn.uses for turn in turns)


def folded(turns: list[ShownTurn]) -> list[FoldedTurn]:
    """A result joins the call with its id. In a format with no ids, results come in the order of the calls."""
    shown: list[FoldedTurn] = []
    waiting: list[ToolUse] = []
    for turn in turns:
        if turn.role == "tool" and (use := _answered_by(turn, waiting)):
            use.result = turn.text
            continue
        uses = [ToolUse(call, call_id) for call, call_id in zip(turn.calls, turn.call_ids, strict=True)]
        shown.append(FoldedTurn(turn.role, turn.text, turn.cost, uses))
        waiting = [*uses, *(use for use in waiting if use.id and use.result is None)]
    return shown


def _answered_by(turn: ShownTurn, waiting: list[ToolUse]) -> ToolUse | None:
    for use in waiting:
        if use.result is None and (use.id == turn.result_of or not (use.id and turn.result_of)):
            return use
    return None


def _steps(calls: NewMessages, results: list[StepResult]) -> list[ShownStep]:
    """Each result with the calls of its name. A vote makes no call, and a plan or a call from code has no result."""
    steps, left = [], list(results)
    for name, own in groupby(calls, key=lambda pair: REOPENING.sub("", pair[0].step)):
        names = [result.step for result in left]
        starts = [number for number, start in enumerate(names) if name.startswith(f"{start} ")]
        position = names.index(name) if name in names else min(starts, default=0)
        steps += [ShownStep(result.step, [], result.text, result.status) for result in left[:position]]
        left = left[position:]
        steps.append(_step(name, folded(turns_in(own)), left.pop(0) if name in names else None))
    return steps + [ShownStep(result.step, [], result.text, result.status) for result in left]


def _step(name: str, turns: list[FoldedTurn], result: StepResult | None = None) -> ShownStep:
    last = turns[-1]
    step = ShownStep(name, turns, result.text if result else last.text, result.status if result else "")
    if last.uses or last.text not in ("", step.said):
        return step
    return replace(step, turns=turns[:-1], cost=last.cost)


def _chain(calls: list[Call]) -> list[ShownStep]:
    """An external agent's calls as steps, if there are several and none goes on with an earlier one's conversation."""
    steps: list[ShownStep] = []
    sent: list[Message] = []
    replies: set[str] = set()
    for number, call in enumerate(calls, 1):
        if call.turns is None or not call.reply:
            return []
        sent = [*sent[: call.kept_turns], *call.turns]
        if any(turn["role"] == "tool" or (turn["role"] == "assistant" and text_in(turn) in replies) for turn in sent):
            return []
        replies.add(text_in(call.reply))
        steps.append(_step(f"call {number}", folded(turns_in([(call, sent)]))))
    return steps if len(steps) > 1 else []


def task_text(text: str) -> str:
    return TASK_MARKS.sub("", text)


@dataclass
class ChangedFile:
    name: str
    change: str
    lines: list[str] = field(default_factory=list)

    def lines_with(self, sign: str) -> int:
        return sum(line.startswith(sign) for line in self.lines)


def files_in(diff: str) -> tuple[list[ChangedFile], list[str]]:
    """And the lines about files that are not shown. Hunks are counted, since a file's text may look like a header."""
    files: list[ChangedFile] = []
    others = []
    to_come = 0
    for before, line in pairwise(["", *diff.split("\n")]):
        if files and (to_come > 0 or line.startswith("\\")):
            files[-1].lines.append(line)
            to_come -= {" ": 2, "\\": 0}.get(line[:1], 1)
        elif files and (hunk := HUNK.match(line)):
            files[-1].lines.append(line)
            to_come = int(hunk[1] or 1) + int(hunk[2] or 1)
        elif line.startswith("+++ "):
            files.append(_changed_file(before.removeprefix("--- "), line.removeprefix("+++ ")))
        elif not line.startswith("--- "):
            others.append(line)
    return files, others


def _changed_file(old: str, new: str) -> ChangedFile:
    if new == NO_FILE:
        return ChangedFile(old.removeprefix("a/"), "deleted")
    return ChangedFile(new.removeprefix("b/"), "added" if old == NO_FILE else "changed")


@dataclass(frozen=True)
class RequestSetup:
    """What some calls sent besides their messages."""

    model: str
    settings: dict[str, object]
    tools: list[JsonValue] | None
    """None if the attempt was stored without their definitions."""
    tool_names: list[str]
    numbers: list[int] = field(default_factory=list, compare=False)
    makers: list[str] = field(default_factory=list, compare=False)

    @property
    def calls(self) -> str:
        numbers = listing(map(str, self.numbers), 8)
        makers = listing(dict.fromkeys(filter(None, self.makers)))
        return f"Call{'s' if len(self.numbers) > 1 else ''} {numbers}" + (f" ({makers})" if makers else "")


def setups_of(calls: list[Call]) -> list[RequestSetup]:
    setups: list[RequestSetup] = []
    tools = None
    for number, call in enumerate(calls, 1):
        tools = tools if call.tool_definitions is None else call.tool_definitions
        settings = call.settings if call.sent_settings is None else call.sent_settings
        setup = RequestSetup(call.model, settings, tools, call.tools)
        if setup not in setups:
            setups.append(setup)
        setup = setups[setups.index(setup)]
        setup.numbers.append(number)
        setup.makers.append(call.step)
    return setups


def setups_in_short(setups: list[RequestSetup]) -> str:
    most_tools = max(len(setup.tools or setup.tool_names) for setup in setups)
    models = listing(dict.fromkeys(setup.model for setup in setups))
    return f"{models}, {count(most_tools, 'tool definition')}" if most_tools else models


def tool_name(definition: JsonValue) -> str:
    """In any wire format. Google's lists many functions in one definition."""
    for key in ("functionDeclarations", "function_declarations"):
        if isinstance(functions := value_at(definition, [key]), list):
            return ", ".join(map(tool_name, functions))
    names = (value_at(definition, path) for path in (["function", "name"], ["custom", "name"], ["name"], ["type"]))
    return str(next(filter(None, names), "a tool"))
