"""The tools of one attempt: reading skills and long results, the capacity's tools.py, and its MCP servers."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from tec_evolve.core.capacity import TOOLS
from tec_evolve.core.errors import BadInput, Crashed
from tec_evolve.core.task import Message, as_text
from tec_evolve.host import user_code
from tec_evolve.host.files import scratch_folder
from tec_evolve.host.secrets import redact
from tec_evolve.runtime.assemble import ActiveContext, with_file_list
from tec_evolve.runtime.episode import Episode
from tec_evolve.runtime.workspace import task_files, written_files

TEXT, WHOLE_NUMBER = {"type": "string"}, {"type": "integer"}
LOAD_SKILL = {
    "name": "load_skill",
    "description": "Read a skill's instructions or, with `file`, one of its files.",
    "parameters": {"type": "object", "properties": {"name": TEXT, "file": TEXT}, "required": ["name"]},
}
READ_PART = {
    "name": "read_part",
    "description": "Read more of a long file or result, from the character at `start`.",
    "parameters": {"type": "object", "properties": {"name": TEXT, "start": WHOLE_NUMBER}, "required": ["name"]},
}

_described: dict[str, list[dict[str, Any]]] = {}


@dataclass(frozen=True)
class Tool:
    schema: dict[str, Any]
    call: Callable[[dict[str, Any]], str]


def name_and_arguments(call: dict[str, Any]) -> tuple[str, dict[str, Any] | None]:
    try:
        given = json.loads(call["function"].get("arguments") or "{}")
    except (ValueError, RecursionError):
        given = None
    return call["function"].get("name", ""), given if isinstance(given, dict) else None


def result_of(call: dict[str, Any], result: str) -> Message:
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


class Toolbox:
    """A tool's failure is told to the model, which may recover. A broken toolbox is an error."""

    def __init__(self, episode: Episode, context: ActiveContext, stack: ExitStack) -> None:
        self._episode, self._working_state = episode, dict(context.unshown_files)
        self._tools: dict[str, Tool] = {}
        self._workspace: Path | None = None
        capacity = episode.capacity
        if any(skill.files or name not in context.preloaded for name, skill in capacity.skills.items()):
            self._add(Tool(LOAD_SKILL, self._load_skill))
        if TOOLS in capacity.files or capacity.design.mcp:
            self._workspace = stack.enter_context(scratch_folder(task_files(episode.view)))
            self._code = stack.enter_context(scratch_folder(capacity.files))
            self._add_python_tools()
            self._add_servers(stack, self._workspace)

    @property
    def schemas(self) -> list[dict[str, Any]]:
        offered = [tool.schema for tool in self._tools.values()] + [READ_PART] * bool(self._working_state)
        return [{"type": "function", "function": schema} for schema in offered]

    def written(self) -> dict[str, str]:
        return written_files(self._workspace, task_files(self._episode.view)) if self._workspace else {}

    def answered(self, messages: list[Message]) -> list[Message]:
        """The conversation, with the results of the tools that its last turn calls."""
        return [
            *messages,
            *(result_of(call, self._call(*name_and_arguments(call))) for call in messages[-1]["tool_calls"]),
        ]

    def _call(self, name: str, given: dict[str, Any] | None) -> str:
        self._episode.check_budget(more_calls=1)
        if given is None:
            return "Error: the arguments are not a JSON object."
        if name == READ_PART["name"]:
            return self._read_part(str(given.get("name")), given.get("start") or 0)
        if name not in self._tools:
            return f"Error: there is no tool {name}. The tools are: {', '.join(self._tools) or 'none'}."
        with self._episode.timing():
            result = redact(self._tools[name].call(given))
        if len(result) <= self._episode.capacity.design.context.result_chars:
            return result
        label = f"result-{len(self._working_state) + 1}"
        self._working_state[label] = result
        return self._read_part(label, 0)

    def _add(self, tool: Tool) -> None:
        if tool.schema["name"] in (*self._tools, READ_PART["name"]):
            raise BadInput(f"Two tools are named {tool.schema['name']}.", "Rename one.")
        self._tools[tool.schema["name"]] = tool

    def _read_part(self, name: str, start: object) -> str:
        if name not in self._working_state or not isinstance(start, int) or start < 0:
            return f"Error: give a whole number as start, and one of these names: {', '.join(self._working_state)}."
        text, end = self._working_state[name], start + self._episode.capacity.design.context.result_chars
        self._episode.used.add("context")
        more = f'\n[{len(text) - end} more characters: read_part(name="{name}", start={end})]'
        return text[start:end] + (more if end < len(text) else "")

    def _load_skill(self, arguments: dict[str, Any]) -> str:
        skills = self._episode.capacity.skills
        skill, file = (
            skills.get(str(arguments.get("name"))),
            str(arguments.get("file") or "SKILL.md").removeprefix("./"),
        )
        if skill is None:
            return f"Error: the skills are: {', '.join(skills)}."
        if file != "SKILL.md" and file not in skill.files:
            return f"Error: the files of this skill are: {', '.join(skill.files) or 'none'}."
        self._episode.used.add(f"skills/{skill.name}/{file}")
        return with_file_list(skill) if file == "SKILL.md" else skill.files[file].decode(errors="replace")

    @property
    def _seconds(self) -> float:
        return min(self._episode.gateway.settings.limits.timeout, self._episode.seconds_left)

    def _add_python_tools(self) -> None:
        capacity = self._episode.capacity
        if TOOLS in capacity.files and capacity.digest not in _described:
            finished, reply = self._in_child({})
            if "result" not in reply:
                raise BadInput(f"{TOOLS} cannot be loaded: {redact(finished.complaint)}", "Mend it and propose again.")
            _described[capacity.digest] = reply["result"]
        for schema in _described.get(capacity.digest, []):
            self._add(Tool(schema, partial(self._call_python, schema["name"])))

    def _call_python(self, name: str, arguments: dict[str, Any]) -> str:
        finished, reply = self._in_child({"function": name, "kwargs": arguments})
        if finished.stopped:
            return f"Error: the tool passed its limit of {finished.stopped}."
        if not reply:
            raise Crashed(f"The tool {name} crashed: {finished.complaint}")
        opened = (Path(path) for path in reply["opened"])
        self._episode.used |= {path.relative_to(self._code).as_posix() for path in opened if self._code in path.parents}
        return f"Error: {reply['raised']}" if "raised" in reply else as_text(reply["result"])

    def _in_child(self, request: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        request = {"path": [str(self._code)], "module": TOOLS.removesuffix(".py"), **request}
        return user_code.call(request, self._workspace or self._code, self._seconds, self._episode.cancelled)

    def _add_servers(self, stack: ExitStack, workspace: Path) -> None:
        from tec_evolve.runtime.mcp_servers import connect

        for name, server in self._episode.capacity.design.mcp.items():
            connection = stack.enter_context(connect(name, server, self._episode, self._code, workspace))
            for schema in connection.schemas:
                self._add(Tool(schema, partial(connection.call, schema["name"])))
