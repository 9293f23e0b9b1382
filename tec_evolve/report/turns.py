"""An attempt as the turns that a person would read: what was sent, what came back, and the calls of tools."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tec_evolve.agent.kernel.children import FIRST_TRY
from tec_evolve.agent.transcript import new_turns
from tec_evolve.core.attempt import Call, ChildResult, Output
from tec_evolve.core.environment import Action
from tec_evolve.core.task import Message, text_in
from tec_evolve.core.wording import common_start, count, duration, excerpt, listing, tokens_spent
from tec_evolve.models.providers.generation import json_in


@dataclass(frozen=True)
class ShownTurn:
    role: str
    text: str
    calls: tuple[str, ...] = ()
    cost: str = field(default="", compare=False)
    call_ids: tuple[str, ...] = field(default=(), compare=False)
    result_of: str = field(default="", compare=False)


def turns_of(output: Output) -> list[ShownTurn]:
    """Those of all who are not in the tree of children."""
    children = {result.name for _, result in flattened(output.children)}
    calls = [(call, added) for call, added in new_messages(output.calls) if maker_of(call) not in children]
    return turns_in(calls) or [turn_of(message) for message in output.dialogue]


def turns_in(calls: Iterable[tuple[Call, list[Message]]]) -> list[ShownTurn]:
    """`calls` are some of `new_messages`."""
    turns: list[ShownTurn] = []
    replies: set[ShownTurn] = set()
    for call, added in calls:
        # A reply is sent back with what follows.
        turns += [turn for turn in map(turn_of, added) if turn not in replies]
        if call.reply:
            turns.append(turn_of(call.reply, _cost(call)))
            replies.add(turns[-1])
        else:
            turns.append(ShownTurn("call", "", cost=_cost(call)))
    return turns


def maker_of(call: Call) -> str:
    """The step or the child. Empty for the main agent."""
    return call.step.removesuffix(FIRST_TRY)


def new_messages(calls: list[Call]) -> Iterator[tuple[Call, list[Message]]]:
    """What each call added to its own step's conversation. Other steps' calls may lie between two of them."""
    sent: list[Message] = []
    by_step: dict[str, list[Message]] = {}
    for call, turns in zip(calls, new_turns(calls), strict=True):
        sent = [*sent[: call.kept], *call.added]
        earlier, by_step[call.step] = by_step.get(call.step, []), sent
        yield call, sent[common_start(earlier, sent) :] if turns is None else turns


def flattened(children: list[ChildResult], depth: int = 0) -> Iterator[tuple[int, ChildResult]]:
    for child in children:
        yield depth, child
        yield from flattened(child.children, depth + 1)


def child_setup(child: ChildResult) -> str:
    """Its view, its capacity, its conditions and its budget."""
    handed = listing(f"{name} ({count(size, 'character')})" for name, size in child.view.items())
    parts = [f"sees {handed or 'only the question'}", f"capacity {child.digest[:8]}"]
    if child.has_kernel:
        parts.append("with a kernel")
    parts += [f"accept {condition.kind} {excerpt(condition.value or '', 40)}" for condition in child.accept]
    if child.budget.calls:
        parts.append(f"lent {count(child.budget.calls, 'call')}")
    return " · ".join(parts)


def call_text(name: str, arguments: object) -> str:
    parsed = json_in(arguments) if isinstance(arguments, str) else arguments
    if not isinstance(parsed, dict):
        return f"{name}({arguments})"
    values = [f"{key}={_value_text(value)}" for key, value in parsed.items()]
    return f"{name}({', '.join(values)})"


def action_text(action: Action) -> str:
    call = call_text(action.name, action.arguments)
    return call if action.result is None else f"{call} → {action.result}"


def _value_text(value: object) -> str:
    """Code and other text of several lines keeps its lines."""
    if isinstance(value, str) and "\n" in value:
        return f"\n{value.rstrip()}\n"
    return json.dumps(value, ensure_ascii=False)


def turn_of(message: Message, cost: str = "") -> ShownTurn:
    calls, ids = [], []
    for call in message.get("tool_calls") or []:
        function = call.get("function") or call.get("custom") or {}
        calls.append(call_text(function.get("name", ""), function.get("arguments", function.get("input"))))
        ids.append(str(call.get("id") or ""))
    result_of = str(message.get("tool_call_id") or "")
    return ShownTurn(message["role"], text_in(message), tuple(calls), cost, tuple(ids), result_of)


def _cost(call: Call) -> str:
    return " · ".join(filter(None, [call.step, call.model, tokens_spent(call.spend), duration(call.spend.seconds)]))
