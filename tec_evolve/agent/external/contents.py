"""The text, the settings and the turns in an external agent's request, in any wire format."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_snake

from tec_evolve.core.task import Message, as_text, assistant_turn, tool_call
from tec_evolve.host.secrets import without_credentials
from tec_evolve.models.request import ProxiedRequest

SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
CONVERSATION_KEYS = ("messages", "input", "contents")
CONTENT_KEYS = (*SYSTEM_KEYS, *CONVERSATION_KEYS, "prompt", "tools")
LABEL_KEYS = ("role", "type", "thoughtSignature", "thought_signature")
ROLES = dict.fromkeys(SYSTEM_KEYS, "system") | dict.fromkeys((*CONVERSATION_KEYS, "prompt"), "user")
CALLS = ("tool_use", "function_call", "custom_tool_call")
RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
REASONING = ("thinking", "redacted_thinking", "reasoning")
# A request may carry the key of a server whose tools the provider is to call. No variable of ours need hold it.
CREDENTIAL = re.compile(r"(authorization|api[-_]?key|(^|[-_]|auth|access)token|secret|password)$", re.IGNORECASE)
LEFT_OUT = "[left out]"


def as_proxied(body: dict[str, Any]) -> ProxiedRequest:
    settings = {key: value for key, value in body.items() if key not in (*CONTENT_KEYS, "model")}
    tools = body.get("tools") or []
    listed = tools if isinstance(tools, list) else [tools]
    return ProxiedRequest(_turns_in(body), _without_keys(settings), _without_keys(listed))


def _without_keys(value: Any, name: str = "", is_header: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_keys(item) for item in value]
    if isinstance(value, dict):
        are_headers = name.lower() == "headers" and "type" not in value  # With a type, it is a parameter's schema.
        return {key: _without_keys(item, key, are_headers) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if is_header or CREDENTIAL.search(name):
        return LEFT_OUT
    return without_credentials(value) if name.lower().endswith("url") else value


def messages_in(body: dict[str, Any]) -> list[Message]:
    """All the text that a request carries, as messages. Tool descriptions count: skills are often listed there."""
    messages = []
    for key in CONTENT_KEYS:
        value = body.get(key) or []
        is_conversation = isinstance(value, list) and key in CONVERSATION_KEYS
        items = value if is_conversation else [value]
        default = "user" if key in ("input", "prompt", "contents") else "system"
        for item in items:
            role = _role_of(item, default) if is_conversation else default
            if text := "\n".join(_strings(item)):
                messages.append({"role": role, "content": text})
    return messages


def _role_of(item: Any, default: str) -> str:
    role = str(item.get("role") or default) if isinstance(item, dict) else default
    return "assistant" if role == "model" else role


def google_field(value: Any, name: str) -> Any:
    """Google takes each name in camel case and in snake case."""
    return value.get(name, value.get(to_snake(name))) if isinstance(value, dict) else None


def settings_in(body: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in body.items() if key not in (*CONTENT_KEYS, "model", "stream_options")}
    googles_limit = google_field(google_field(body, "generationConfig"), "maxOutputTokens")
    if limit := settings.get("max_completion_tokens") or settings.get("max_output_tokens") or googles_limit:
        settings["max_tokens"] = limit
    return dict(_without_keys(settings))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in LABEL_KEYS]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def _turns_in(body: dict[str, Any]) -> list[Message]:
    turns: list[Message] = []
    for key, role in ROLES.items():
        for turn in _turns_of(body.get(key), role):
            if turns and turn.get("tool_calls") and turns[-1]["role"] == "assistant":
                said = turns.pop()  # A reply's text and its calls come as separate parts, and are one turn.
                turn = assistant_turn(said["content"], [*said.get("tool_calls", []), *turn["tool_calls"]])
            turns.append(turn)
    return turns


def _turns_of(item: Any, role: str) -> list[Message]:
    """An item is a text, a message, a part of a message, or a list of these."""
    if not item:
        return []
    if isinstance(item, list):
        return [turn for part in item for turn in _turns_of(part, role)]
    if not isinstance(item, dict):
        return [{"role": role, "content": as_text(item)}]
    kind = item.get("type")
    if kind in CALLS:
        call = tool_call(item.get("id"), item.get("name"), item.get("input") or item.get("arguments"))
        return [assistant_turn("", [call])]
    if isinstance(item.get("function"), dict):
        return _turns_of(item["function"] | {"type": "function_call"}, role)
    if kind in RESULTS:
        return [_result(item.get("content") or item.get("output"), item.get("tool_use_id") or item.get("call_id"))]
    if item.get("role") == "tool":
        return [_result(item.get("content"), item.get("tool_call_id"))]
    if "parts" in item:  # Google's SDK gives the system instruction the role of a user.
        return _turns_of(item["parts"], role if role == "system" else _role_of(item, role))
    if isinstance(called := google_field(item, "functionCall"), dict):
        return [assistant_turn("", [tool_call(called.get("id"), called.get("name"), called.get("args"))])]
    if isinstance(result := google_field(item, "functionResponse"), dict):
        return [_result(as_text(result.get("response")), result.get("id"))]
    if "role" in item:
        return _turns_of([item.get("content"), item.get("tool_calls")], str(item["role"]))
    if kind in REASONING or item.get("thought"):
        return []
    return _turns_of(item.get("text", f"[{kind or 'file'}]"), role)


def _result(content: Any, call_id: Any) -> Message:
    """One turn for each call, however many parts its result has."""
    turn = {"role": "tool", "content": "\n".join(part["content"] for part in _turns_of(content, "tool"))}
    return turn | {"tool_call_id": str(call_id)} if call_id else turn
