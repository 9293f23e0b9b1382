"""A loopback endpoint that passes an outside agent's model calls on, and meters and records them."""

import json
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import AttemptError, TecError
from tec_evolve.models.embedded.backend import SETTINGS
from tec_evolve.models.faults import never_connected, reply_or_raise, unreachable
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.request import Reply, Request, Transient, cost_of
from tec_evolve.runtime.episode import Episode, OverBudget
from tec_evolve.runtime.outside import wire

# Where each SDK would have gone by itself.
PROVIDERS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
NOT_FORWARDED = {"host", "content-length", "connection", "accept-encoding", "transfer-encoding"}
MAX_REQUEST_BYTES = 50_000_000

Response = tuple[int, str, bytes]


@dataclass
class Tap:
    """One attempt's way through the recorder."""

    episode: Episode
    address: str
    stopped_by: Exception | None = None
    started_calls: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Recorder:
    def __init__(self) -> None:
        self.taps: dict[str, Tap] = {}
        self._client = httpx.Client()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.recorder = self
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
        self._client.close()

    @contextmanager
    def tap(self, episode: Episode) -> Iterator[Tap]:
        """The random path ties each call to its attempt, and keeps other programs out."""
        token = secrets.token_urlsafe(16)
        self.taps[token] = Tap(episode, f"http://127.0.0.1:{self._server.server_port}/{token}")
        try:
            yield self.taps[token]
        finally:
            del self.taps[token]

    def relay(self, tap: Tap, provider: str, path: str, headers: Mapping[str, str], body: dict[str, Any]) -> Response:
        episode, name = tap.episode, str(body.get("model", ""))
        try:
            with tap.lock:
                episode.check_budget(more_calls=1 + tap.started_calls - episode.spend.calls)
                tap.started_calls += 1
            if is_embedded(name) and provider == "openai":
                return _answer_embedded(episode, body)
            request = Request(f"{provider}/{name}", wire.messages_in(body), wire.settings_in(body))
            exchange = _Exchange(self._client, episode, provider, path, headers, body)
            episode.record(request, episode.gateway.retrying(lambda: episode.gateway.metered(request, exchange.send)))
            return exchange.response
        except (OverBudget, AttemptError, TecError) as error:
            tap.stopped_by = tap.stopped_by or error
            return _refusal(400, str(error))


class _Exchange:
    """One request to the provider. A stream is read to its end first, so that a broken one can be retried."""

    def __init__(
        self, client: httpx.Client, episode: Episode, provider: str, path: str, headers: Mapping[str, str], body: Any
    ) -> None:
        self._client, self._gateway, self._provider, self._path = client, episode.gateway, provider, path
        self._headers = {name: value for name, value in headers.items() if name.lower() not in NOT_FORWARDED}
        streamed_chat = body.get("stream") and path.endswith("chat/completions")
        self._adds_usage = streamed_chat and not (body.get("stream_options") or {}).get("include_usage")
        self._body = body | {"stream_options": {"include_usage": True}} if self._adds_usage else body
        self.response: Response = _refusal(502, "No reply.")

    def send(self, request: Request, timeout: float) -> Reply:
        base = self._gateway.remote.address(request.model) or PROVIDERS[self._provider]
        try:
            answer = self._client.post(
                f"{base.rstrip('/')}/{self._path}", json=self._body, headers=self._headers, timeout=timeout
            )
        except httpx.HTTPError as error:
            broken = Transient(f"{request.model} gave no reply ({type(error).__name__}).")
            raise unreachable(request.model, base) if never_connected(error) else broken from None
        data = wire.without_usage_event(answer.content) if self._adds_usage else answer.content
        self.response = answer.status_code, answer.headers.get("content-type", "application/json"), data
        if not answer.is_success:
            return reply_or_raise(request.model, answer.status_code, answer.text, answer.headers)
        if not (objects := wire.objects_in(answer.content)):
            raise Transient(f"{request.model} sent a reply that is not JSON.")
        model, sent, written = wire.usage_in(objects)
        cost = cost_of(self._gateway.price(request.model), sent, written) if sent or written else None
        spend = Spend(calls=1, input_tokens=sent, output_tokens=written, cost=cost)
        return Reply({}, "complete", model or request.model, spend)


def _answer_embedded(episode: Episode, body: dict[str, Any]) -> Response:
    settings = {key: value for key, value in wire.settings_in(body).items() if key in SETTINGS and value is not None}
    if isinstance(settings.get("stop"), str):
        settings["stop"] = [settings["stop"]]
    request = Request(body["model"], wire.messages_in(body), settings, seed=episode.seed)
    reply = episode.gateway.complete(request)
    episode.record(request, reply)
    return 200, *wire.as_chat_completion(reply, bool(body.get("stream")))


def _refusal(status: int, message: str) -> Response:
    return status, "application/json", json.dumps({"error": {"type": "tec", "message": message}}).encode()


def environment(tap: Tap) -> dict[str, str]:
    """The variables by which the usual SDKs find their endpoint."""
    variables = {
        f"{provider.upper()}_{suffix}": f"{tap.address}/{provider}"
        for provider in PROVIDERS
        for suffix in ("BASE_URL", "API_BASE")
    }
    if is_embedded(tap.episode.capacity.design.model) and "OPENAI_API_KEY" not in os.environ:
        variables["OPENAI_API_KEY"] = "unused"  # The SDK will not start without one.
    return variables | {"no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))}


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    recorder: Recorder


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        status, content_type, data = self._respond()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    def _respond(self) -> Response:
        token, provider, path = [*self.path.lstrip("/").split("/", 2), "", ""][:3]
        length, recorder = self.headers.get("Content-Length", ""), self.server.recorder
        if not length.isdigit() or int(length) > MAX_REQUEST_BYTES:
            return _refusal(413, f"A request needs a Content-Length of at most {MAX_REQUEST_BYTES} bytes.")
        body = None
        with suppress(ValueError, RecursionError):
            body = json.loads(self.rfile.read(int(length)))
        if token not in recorder.taps or provider not in PROVIDERS or ".." in path:
            return _refusal(404, "No attempt is running at this address.")
        if not isinstance(body, dict):
            return _refusal(400, "The request must be a JSON object.")
        return recorder.relay(recorder.taps[token], provider, path, dict(self.headers), body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Silent: the progress bar owns the terminal."""
