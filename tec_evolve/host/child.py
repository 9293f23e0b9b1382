"""Runs as a script: call one of the user's functions, or describe those of a module. JSON in, JSON out."""

import importlib
import inspect
import json
import os
import sys
from types import ModuleType
from typing import Any


def tools_of(module: ModuleType) -> dict[str, Any]:
    functions = inspect.getmembers(module, inspect.isfunction)
    return {name: tool for name, tool in functions if tool.__module__ == module.__name__ and not name.startswith("_")}


def describe(name: str, tool: Any) -> dict[str, Any]:
    from pydantic import TypeAdapter

    return {"name": name, "description": inspect.getdoc(tool) or "", "parameters": TypeAdapter(tool).json_schema()}


def serve(request: dict[str, Any]) -> dict[str, Any]:
    sys.path[:0] = request["path"]
    module = importlib.import_module(request["module"])
    if "function" not in request:
        return {"result": [describe(name, tool) for name, tool in tools_of(module).items()]}
    function = getattr(module, request["function"])
    try:
        result = function(*request.get("args", []), **request.get("kwargs", {}))
        if inspect.iscoroutine(result):
            import asyncio

            result = asyncio.run(result)
    except Exception as error:
        return {"raised": f"{type(error).__name__}: {error}"}
    return {"result": result}


if __name__ == "__main__":
    # Whatever the user's code prints goes to stderr, so that it cannot spoil the reply.
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as reply:
        os.dup2(2, 1)
        opened: set[str] = set()
        sys.addaudithook(lambda event, arguments: opened.add(str(arguments[0])) if event == "open" else None)
        json.dump(serve(json.load(sys.stdin)) | {"opened": sorted(opened)}, reply, default=str)
