"""A loopback endpoint for external agents. It meters what may be billed, and passes the rest through."""

import json
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import httpx

from tec_evolve.agent.external.billed import GenerationRelay, MeteredRelay
from tec_evolve.agent.external.contents import as_proxied, messages_in, settings_in
from tec_evolve.agent.external.presets import key_variable
from tec_evolve.agent.external.relay import Relay
from tec_evolve.agent.external.routes import GOOGLE_ADDRESS_VARIABLE, PROVIDERS, Route, with_key_in_header
from tec_evolve.agent.external.server import Incoming, Outgoing, refusal, serving
from tec_evolve.agent.external.session import ProxySession
from tec_evolve.agent.external.tool_calls import TOOLS_ROUTE, note_results, serve_tool
from tec_evolve.agent.external.unseen import UnseenCalls
from tec_evolve.agent.external.web_access import HARMLESS_POST, needs_the_web, without_web_tools
from tec_evolve.agent.running_attempt import OverBudget, RunningAttempt
from tec_evolve.core.errors import AttemptError, TecError
from tec_evolve.core.settings import provider_of
from tec_evolve.models.embedded.backend import SETTINGS
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.providers import connection, openai_chat, reader
from tec_evolve.models.providers.generation import json_in
from tec_evolve.models.request import Request

NO_ATTEMPT = "No attempt is running at this address."
# A coding agent gets this, and the proxy puts the real key in its place, so that no shell command can print that.
STAND_IN_KEY = "held-by-tec"
OFFLINE = "This attempt is offline, so the provider may not search or fetch for it."


class Proxy:
    def __init__(self) -> None:
        self.unseen = UnseenCalls()
        self._sessions: dict[str, ProxySession] = {}
        self._relays: dict[str, list[Relay]] = {}
        self._lock = threading.Lock()
        self._open = ExitStack()
        client = httpx.Client(limits=httpx.Limits(max_connections=None), event_hooks={"request": [connection.follow]})
        self._client = self._open.enter_context(client)
        self._address = self._open.enter_context(serving(self._respond))

    def close(self) -> None:
        self._open.close()

    @contextmanager
    def session_for(self, attempt: RunningAttempt) -> Iterator[ProxySession]:
        """The random path ties each call to its attempt, and keeps other programs out."""
        token = secrets.token_urlsafe(16)
        self._relays[token] = []
        self._sessions[token] = ProxySession(attempt, f"{self._address}/{token}")
        try:
            yield self._sessions[token]
        finally:
            with self._lock:
                del self._sessions[token]
                relays = self._relays.pop(token)
            for relay in relays:
                relay.leave()
            seconds = attempt.spend.seconds
            for relay in relays:  # A request that the agent left behind is on its bill, and not on its clock.
                relay.wait_until_settled()
            attempt.set_seconds(seconds)

    def _respond(self, incoming: Incoming) -> Outgoing:
        location, _, query = incoming.target.partition("?")
        token, _, location = location.lstrip("/").partition("/")
        provider, _, path = location.partition("/")
        session = self._sessions.get(token)
        if session and provider == TOOLS_ROUTE:
            return _serve_tool(session, path, incoming)
        if not session or provider not in PROVIDERS or ".." in unquote(path).split("/"):
            return refusal(404, NO_ATTEMPT)
        if "websocket" in incoming.header("upgrade").lower():
            # Codex falls back to HTTP at once on this status, and only after retries on any other.
            return refusal(426, "The proxy has no WebSockets. Use HTTP.")
        route, incoming = with_key_in_header(Route(provider, path, query), incoming)
        incoming = _with_real_key(session, provider, incoming)
        try:
            return self._answer(token, session, route, incoming)
        except (OverBudget, AttemptError, TecError) as error:
            session.stop(error)
            return refusal(400, str(error))

    def _answer(self, token: str, session: ProxySession, route: Route, incoming: Incoming) -> Outgoing:
        attempt, body = session.attempt, json_in(incoming.body)
        wire_format = reader.format_at(route.path)
        if incoming.method == "POST" and wire_format and isinstance(body, dict):
            if attempt.is_offline:
                if needs_the_web(route.model_in(body), body):
                    return refusal(400, OFFLINE)
                if (allowed := without_web_tools(body, route.provider)) != body:
                    body, incoming = allowed, replace(incoming, body=json.dumps(allowed).encode())
            self.unseen.note_generation(attempt)
            note_results(attempt.environment, body)
            if is_embedded(str(body.get("model"))) and wire_format is openai_chat:
                return _answer_embedded(session, route, body)
            return self._relayed(token, GenerationRelay(self._client, session, route, incoming, body, wire_format))
        if attempt.is_offline and incoming.method == "POST" and not HARMLESS_POST.search(route.path):
            return refusal(400, OFFLINE)
        has_provider = route.configured_address(attempt, body) or _has_key(route.provider)
        if is_embedded(attempt.capacity.design.model) and not has_provider:
            return refusal(404, "The embedded model serves chat completions only.")
        kind = Relay if route.is_free(incoming.method) else MeteredRelay
        return self._relayed(token, kind(self._client, session, route, incoming, body))

    def _relayed(self, token: str, new: Relay) -> Outgoing:
        """By a relay that has this request under way already, or else by the new one."""
        with self._lock:
            if token not in self._relays:
                return refusal(404, NO_ATTEMPT)
            relays = self._relays[token] = [relay for relay in self._relays[token] if not relay.is_finished]
            relay = next((relay for relay in relays if relay.adopts(new.route, new.incoming)), new)
            if relay is new:
                relays.append(new)
        if relay is new:
            new.start()
        return relay.response_for(new.incoming)


def _with_real_key(session: ProxySession, provider: str, incoming: Incoming) -> Incoming:
    design = session.attempt.capacity.design
    key = os.environ.get(key_variable(design.model), "").strip()
    if not (design.coding and key and provider == provider_of(design.model)):
        return incoming
    return replace(incoming, headers=[(name, value.replace(STAND_IN_KEY, key)) for name, value in incoming.headers])


def _has_key(provider: str) -> bool:
    names = ("GEMINI", "GOOGLE") if provider == "gemini" else (provider.upper(),)
    return any(f"{name}_API_KEY" in os.environ for name in names)


def _serve_tool(session: ProxySession, path: str, incoming: Incoming) -> Outgoing:
    try:
        return serve_tool(session.attempt.environment, path, incoming)
    except (AttemptError, TecError) as error:  # The environment is broken, whatever the agent makes of that.
        session.stop(error)
        return refusal(500, str(error))


def _answer_embedded(session: ProxySession, route: Route, body: dict[str, Any]) -> Outgoing:
    attempt = session.attempt
    settings = {key: value for key, value in settings_in(body).items() if key in SETTINGS and value is not None}
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    request = Request(body["model"], messages_in(body), settings, seed=attempt.seed)
    with session.calling():
        reply = attempt.complete(request)
        attempt.record(request, reply, as_proxied(body))
    session.note_reply(request, route.path, reply)
    content_type, data = openai_chat.written(reply, bool(body.get("stream")))
    return Outgoing(200, [("Content-Type", content_type)], data)


def sdk_variables(session: ProxySession) -> dict[str, str]:
    """The variables by which the usual SDKs find their endpoint."""
    variables = {}
    for provider in PROVIDERS:
        for suffix in ("BASE_URL", "API_BASE"):
            variables[f"{provider.upper()}_{suffix}"] = f"{session.address}/{provider}"
    variables[GOOGLE_ADDRESS_VARIABLE] = f"{session.address}/gemini"
    if is_embedded(session.attempt.capacity.design.model) and not _has_key("openai"):
        variables["OPENAI_API_KEY"] = "unused"  # The SDK will not start without one.
    variables["no_proxy"] = variables["NO_PROXY"] = _not_proxied()
    return variables


def _not_proxied() -> str:
    """Ours, and every host that the user keeps from their own HTTP proxy. Clients differ on which spelling wins."""
    hosts = ["127.0.0.1"]
    for name in ("no_proxy", "NO_PROXY"):
        for host in map(str.strip, os.environ.get(name, "").split(",")):
            if host and host not in hosts:
                hosts.append(host)
    return "*" if "*" in hosts else ",".join(hosts)
