"""Read the OpenAI and Anthropic wire formats, whole or streamed."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tec_evolve.core.task import Message
from tec_evolve.models.request import Reply

CONTENT_KEYS = ("system", "instructions", "messages", "input", "prompt", "tools")
INPUT_COUNTS = ("prompt_tokens", "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
OUTPUT_COUNTS = ("completion_tokens", "output_tokens")
LABEL_KEYS = ("role", "type")


def messages_in(body: dict[str, Any]) -> list[Message]:
    """All the text that a request carries, as messages. Tool descriptions count: skills are often listed there."""
    messages = []
    for key in CONTENT_KEYS:
        value = body.get(key) or []
        for item in value if isinstance(value, list) and key in ("messages", "input") else [value]:
            default = "user" if key in ("input", "prompt") else "system"
            role = item.get("role", default) if isinstance(item, dict) else default
            if text := "\n".join(_strings(item)):
                messages.append({"role": role, "content": text})
    return messages


def settings_in(body: dict[str, Any]) -> dict[str, Any]:
    settings = {key: value for key, value in body.items() if key not in (*CONTENT_KEYS, "model", "stream_options")}
    if limit := settings.get("max_completion_tokens") or settings.get("max_output_tokens"):
        settings["max_tokens"] = limit
    return settings


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in LABEL_KEYS]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value


def objects_in(data: bytes) -> list[dict[str, Any]]:
    """A reply's JSON object, or those of its server-sent events."""
    events = [line[5:] for line in data.splitlines() if line.startswith(b"data:")]
    found = []
    for text in events or [data]:
        with suppress(ValueError):
            found.append(json.loads(text))
    return [item for item in found if isinstance(item, dict)]


def usage_in(objects: list[dict[str, Any]]) -> tuple[str, int, int]:
    """Who answered, and the tokens in and out. In a stream, a later count replaces an earlier one."""
    model, counts = "", dict[str, int]()
    for event in objects:
        for part in (event, event.get("message"), event.get("response")):
            if isinstance(part, dict):
                model = part.get("model") or model
                counts |= {key: n for key, n in (part.get("usage") or {}).items() if isinstance(n, int) and n}
    sent = counts.get("prompt_tokens") or sum(counts.get(key, 0) for key in INPUT_COUNTS)
    return model, sent, max(counts.get(key, 0) for key in OUTPUT_COUNTS)


def without_usage_event(data: bytes) -> bytes:
    """We asked for the stream's usage and the agent did not; an event with no choices could trip it."""
    lines = data.splitlines(keepends=True)
    return b"".join(line for line in lines if not any(event.get("choices") == [] for event in objects_in(line)))


def as_chat_completion(reply: Reply, streamed: bool) -> tuple[str, bytes]:
    """The content type and body in which the embedded model answers an OpenAI client."""
    spend = reply.spend
    choice = {"index": 0, "finish_reason": "length" if reply.ending == "truncated" else "stop"}
    body = {
        "id": "embedded",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 0,
        "model": reply.answered_by,
        "choices": [choice | {"delta" if streamed else "message": reply.message}],
        "usage": {
            "prompt_tokens": spend.input_tokens,
            "completion_tokens": spend.output_tokens,
            "total_tokens": spend.tokens,
        },
    }
    if streamed:
        return "text/event-stream", f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n".encode()
    return "application/json", json.dumps(body).encode()
