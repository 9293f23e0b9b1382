"""Find the code or the JSON in a model's reply, which may wrap it in a fence or in prose."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

FENCE = re.compile(r"^[ \t]*```[\w+-]*[ \t]*\n(.*?)(?:^[ \t]*```|\Z)", re.DOTALL | re.MULTILINE)
STARTS_TRIED = 50


def unfenced(reply: str) -> str:
    """The longest fenced block, or all of it."""
    return max(FENCE.findall(reply), key=len, default=reply)


def json_values(text: str) -> Iterator[Any]:
    """The whole text, if it is JSON; then each object or list in it."""
    with suppress(ValueError, RecursionError):
        yield json.loads(text)
    for start in islice(re.finditer(r"[{\[]", text), STARTS_TRIED):
        with suppress(ValueError, RecursionError):
            yield json.JSONDecoder().raw_decode(text, start.start())[0]


def object_with(key: str, reply: str) -> dict[str, Any] | None:
    return next((value for value in json_values(reply) if isinstance(value, dict) and key in value), None)
