"""Talk to a capacity's MCP servers through the official SDK. Each attempt gets a connection of its own."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tec_evolve.core.design import McpServer
from tec_evolve.core.errors import BadInput, Crashed
from tec_evolve.core.task import as_text
from tec_evolve.core.wording import excerpt
from tec_evolve.host.user_code import files_named, with_our_python
from tec_evolve.runtime.episode import Episode


class Connection:
    def __init__(self, name: str, portal: Any, client: Any, used: set[str], files: set[str]) -> None:
        self._name, self._portal, self._client, self._used, self._files = name, portal, client, used, files
        self.schemas: list[dict[str, Any]] = []
        cursor = None
        while True:
            page = portal.call(lambda at=cursor: client.list_tools(cursor=at))
            self.schemas += [
                {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema}
                for tool in page.tools
            ]
            if not (cursor := page.next_cursor):
                break

    def call(self, tool: str, arguments: dict[str, Any]) -> str:
        from mcp import MCPError
        from mcp.types import INVALID_PARAMS

        self._used |= {f"mcp:{self._name}", *self._files}
        try:
            result = self._portal.call(self._client.call_tool, tool, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                return f"Error: {error}"
            raise Crashed(f"The MCP server {self._name} failed: {excerpt(str(error), 200)}") from error
        text = "\n".join(getattr(part, "text", f"[{part.type}]") for part in result.content)
        return ("Error: " if result.is_error else "") + (text or as_text(result.structured_content))


@contextmanager
def connect(name: str, server: McpServer, episode: Episode, code: Path, workspace: Path) -> Iterator[Connection]:
    try:
        import mcp
        from anyio.from_thread import start_blocking_portal
    except ImportError:
        raise BadInput("This capacity uses MCP servers.", "Install tec-evolve with its `mcp` extra.") from None

    versioned = files_named(server.command, code)
    scripts = files_named(server.command, episode.lab) | versioned
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("w+"))
        target: Any = server.url
        if server.command:
            program, *arguments = with_our_python([str(scripts.get(word, word)) for word in server.command])
            env = {variable: os.environ[variable] for variable in server.env if variable in os.environ}
            started = mcp.StdioServerParameters(command=program, args=arguments, env=env, cwd=workspace)
            target = mcp.stdio_client(started, errlog=log)
        try:
            portal = stack.enter_context(start_blocking_portal())
            client = mcp.Client(target, read_timeout_seconds=episode.gateway.settings.limits.timeout)
            stack.enter_context(portal.wrap_async_context_manager(client))
            connection = Connection(name, portal, client, episode.used, set(versioned))
        except Exception as error:
            log.seek(0)
            said = (log.read().strip().splitlines() or [str(error)])[-1]
            raise Crashed(f"The MCP server {name} did not start: {excerpt(said, 200)}") from error
        # Close in the ordinary way even on an error, which the SDK would wrap in an exception group.
        closing = stack.pop_all()
    try:
        yield connection
    finally:
        closing.close()
