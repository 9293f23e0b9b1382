"""Runs as a script in the sandbox: call one function of workflow.py, and pass its questions out."""

import importlib
import inspect
import json
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any


def main(channel: socket.socket, given: dict[str, Any]) -> None:
    lines, turn = channel.makefile("rb"), threading.Lock()

    def say(**word: Any) -> None:
        channel.sendall(json.dumps(word, default=str).encode() + b"\n")

    def ask(text: Any, prompt: str | None = None, temperature: float | None = None) -> Any:
        texts = [text] if isinstance(text, str) else list(text)
        if not texts:
            return []
        with turn:
            say(ask=texts, prompt=prompt, temperature=temperature)
            replies = json.loads(lines.readline())
        return replies[0] if isinstance(text, str) else replies

    sys.path.insert(0, "")
    try:
        result = getattr(importlib.import_module("workflow"), given["function"])(given["task"], given["seen"], ask)
        if inspect.iscoroutine(result):
            import asyncio  # Slow to import, and seldom needed.

            result = asyncio.run(result)
        say(result=[] if result is None else list(result) if isinstance(result, list | tuple | Iterator) else [result])
    except Exception as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith("workflow.py")]
        say(raised=f"{type(error).__name__}{f' at line {ours[-1].lineno}' if ours else ''}: {error}")


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), json.load(sys.stdin))
