"""The embedded model behind the same face as every other."""

import json
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from queue import LifoQueue
from typing import TYPE_CHECKING, Any

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput
from tec_evolve.core.settings import Price
from tec_evolve.core.task import Message
from tec_evolve.models.request import Reply, Request, unanswered

if TYPE_CHECKING:
    from tec_evolve.models.embedded.generator import Generator

PREFIX = "embedded/"
SETTINGS = ("temperature", "max_tokens", "stop", "seed")
DEFAULT_MAX_TOKENS = 64
MOST_LANES = 64
TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
TOOL_INSTRUCTIONS = """\
You have access to the following tools:
<tools>{tools}</tools>
To use them, answer in this format and with no other text:
<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""

_preparing = threading.Lock()


def lanes() -> int:
    """How many copies of the model serve calls side by side."""
    stated = os.environ.get("TEC_LANES") or "1"
    if not stated.isdecimal() or not 1 <= int(stated) <= MOST_LANES:
        raise BadInput(f"TEC_LANES is {stated!r}.", f"Give a whole number from 1 to {MOST_LANES}.")
    return int(stated)


@cache
def _free_lanes(count: int) -> "LifoQueue[int]":
    """The one used last comes first, because it holds the latest prefixes."""
    free: LifoQueue[int] = LifoQueue()
    for lane in reversed(range(count)):
        free.put(lane)
    return free


@contextmanager
def _a_generator(model: str) -> Iterator["Generator"]:
    free = _free_lanes(lanes())
    lane = free.get()
    try:
        with _preparing:
            generator = generator_for(model, lane)
        yield generator
    finally:
        free.put(lane)


@cache
def generator_for(model: str, lane: int) -> "Generator":
    from tec_evolve.models.embedded.generator import Generator
    from tec_evolve.models.embedded.weights import prepared

    return Generator(prepared(model.removeprefix(PREFIX)))


class Embedded:
    def price(self, model: str) -> Price:
        return Price(input=0, output=0)

    def complete(self, request: Request, timeout: float) -> Reply:
        if unknown := [name for name in request.settings if name not in SETTINGS]:
            raise BadInput(f"The embedded model has no setting `{unknown[0]}`.", f"It has: {', '.join(SETTINGS)}.")
        with _a_generator(request.model) as generator:
            prompt = generator.encode(_turns(request))
            if len(prompt) >= generator.window:
                return unanswered("context window")
            text, length, ending = _write(generator, prompt, request)
        answered_by = f"{request.model}@{generator.config['weights_sha256'][:16]}"
        spend = Spend(calls=1, input_tokens=len(prompt), output_tokens=length)
        return Reply(_message(text, bool(request.tools)), ending, answered_by, spend)


def _write(generator: "Generator", prompt: list[int], request: Request) -> tuple[str, int, str]:
    settings, tokens = request.settings, list[int]()
    limit = min(settings.get("max_tokens", DEFAULT_MAX_TOKENS), generator.window - len(prompt))
    text = ""
    for token in generator.generate(
        prompt, settings.get("temperature", 0), request.seed + abs(settings.get("seed", 0))
    ):
        tokens.append(token)
        text = generator.tokenizer.decode(tokens)
        if stops := [text.index(stop) for stop in settings.get("stop", []) if stop in text]:
            return text[: min(stops)], len(tokens), "complete"
        if len(tokens) == limit:
            return text, len(tokens), "truncated"
    return text, len(tokens), "complete"


def _turns(request: Request) -> list[tuple[str, str]]:
    turns = [("user" if turn["role"] == "tool" else turn["role"], _content(turn)) for turn in request.messages]
    if request.tools:
        listed = TOOL_INSTRUCTIONS.format(tools=json.dumps(request.tools))
        system = turns.pop(0)[1] + "\n\n" if turns[0][0] == "system" else ""
        turns.insert(0, ("system", system + listed))
    return turns


def _content(turn: Message) -> str:
    if calls := [call["function"] for call in turn.get("tool_calls", [])]:
        listed = [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in calls]
        return f"<tool_call>{json.dumps(listed)}</tool_call>"
    return str(turn.get("content") or "")


def _message(text: str, may_call_tools: bool) -> Message:
    if may_call_tools and (found := TOOL_CALL.search(text)):
        with suppress(ValueError, KeyError, TypeError):
            if calls := [_tool_call(index, call) for index, call in enumerate(json.loads(found[1]))]:
                return {"role": "assistant", "content": None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def _tool_call(index: int, call: dict[str, Any]) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
    return {"id": f"call_{index}", "type": "function", "function": function}
