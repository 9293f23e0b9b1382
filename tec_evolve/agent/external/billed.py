"""The requests that a provider charges for. Generations are retried, shared and recorded; the rest are only metered."""

import json
import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import httpx

from tec_evolve.agent.external.audience import Answer, Audience
from tec_evolve.agent.external.contents import as_proxied, messages_in, settings_in
from tec_evolve.agent.external.relay import Dropped, Relay
from tec_evolve.agent.external.routes import GOOGLE_KEY_HEADER, Route, returned_headers
from tec_evolve.agent.external.server import Incoming, Outgoing, refusal
from tec_evolve.agent.external.session import ProxySession
from tec_evolve.core.attempt import Ending, Spend
from tec_evolve.core.errors import AttemptError, BadInput
from tec_evolve.core.record import hash_bytes
from tec_evolve.models.providers import faults, gemini_content, openai_chat, reader
from tec_evolve.models.providers.generation import Format, Generation, json_in
from tec_evolve.models.providers.prices import spend_of, unmetered_call
from tec_evolve.models.providers.request_size import with_images_apart
from tec_evolve.models.request import CallFailed, Reply, Request, Transient

# The official SDKs obey it. Without it, their retries would multiply ours.
NO_MORE_RETRIES = ("x-should-retry", "false")
# From here on a stream is held until it is on record, because the agent acts on it at once.
END_OF_STREAM = re.compile(
    rb'"(finish_reason|finishReason|stop_reason)": *"\w|"error": *[{"]'
    rb"|^event: *(error|response\.failed)|^data: *\[DONE\]"
    rb'|"type": *"(error|message_stop|response\.(completed|incomplete|failed))"',
    re.MULTILINE,
)


class Unread(Exception):
    """The agent left before the reply's end. What came of it counts, and is no reply for another attempt."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class GenerationRelay(Relay):
    """A failure is retried only while the agent has seen none of the response."""

    def __init__(
        self,
        client: httpx.Client,
        session: ProxySession,
        route: Route,
        incoming: Incoming,
        body: Any,
        wire_format: Format,
    ) -> None:
        super().__init__(client, session, route, incoming, body)
        self._format = wire_format
        self._audience = Audience()
        self._last_response: Outgoing | None = None
        self._is_outage = self._is_unread = False

    def exchange(self) -> Outgoing | None:
        """The provider's last response, whatever it was. Raises what must end the attempt."""
        session = self.session
        request = Request(self.route.model_in(self.body), messages_in(self.body), settings_in(self.body))
        try:
            with session.calling():
                reply = self._reply_to(request)
                session.attempt.record(request, reply, as_proxied(self.body))
            if self.has_begun or not self._is_unread:
                session.note_reply(request, self.route.path, reply)
        except Dropped as error:
            return self.no_reply(error)
        except (AttemptError, BadInput) as error:
            response = self._last_response
            if self._is_outage:
                response = response or refusal(502, str(error))
                return replace(response, headers=[*response.headers, NO_MORE_RETRIES])
            if not response or response.status == 401:
                raise
            session.note_rejection(request, self.route.path, error)
        return self._last_response or refusal(502, "No reply.")

    def _reply_to(self, request: Request) -> Reply:
        self._audience = self.session.attempt.sharing.once(self._as_sent, Audience)
        try:
            reply, self._last_response = self._audience.answer_for(self, lambda: self._call(request))
        except Unread as unread:
            return unread.reply
        if self._last_response and isinstance(whole := self._last_response.body, bytes):
            self.is_broken = not whole.startswith(self.passed_on)
            self.last_piece = b"" if self.is_broken else whole.removeprefix(self.passed_on)
        return reply

    def leave(self) -> None:
        self.has_left = True
        self._audience.drop_if_all_left()

    @property
    def _as_sent(self) -> object:
        """Of the headers, only the provider's own can change the reply."""
        own = [header for header in self.incoming.headers if header[0].lower().startswith(self.route.provider)]
        return self.route.url(self.address), own, hash_bytes(self.incoming.body)

    def _call(self, request: Request) -> Answer:
        if self.has_begun:  # With a stream that another attempt asked for, and that did not reach its end.
            if self.has_left:
                raise Unread(self._unread_reply())
            error = AttemptError(f"{request.model} broke off its stream.")
            self.session.note_outage(request, error)
            self._is_outage = self.is_broken = True
            raise error
        gateway = self.session.attempt.gateway
        sized = with_images_apart(request, self.body)
        reply = gateway.retrying(lambda: gateway.metered(sized, lambda _, timeout: self._try(request, timeout)))
        if self._is_unread:
            raise Unread(reply)
        return reply, self._last_response

    def _try(self, request: Request, timeout: float) -> Reply:
        self._last_response, self._is_outage, self.last_piece = None, False, b""
        self.is_sending = True
        if self.has_left:
            raise Dropped
        try:
            return self._read(request, timeout)
        except CallFailed as error:
            is_transient = isinstance(error, Transient)
            if is_transient or not self._last_response:
                # Noted at once: the agent may give up, or run out of time, before the retries do.
                self.session.note_outage(request, error)
                self._is_outage = True
            if is_transient and self.has_begun:
                raise CallFailed(str(error), error.spend or unmetered_call()) from None
            self.is_sending = not is_transient
            raise

    def _read(self, request: Request, timeout: float) -> Reply:
        try:
            answer, body = self._ask(timeout)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self.is_broken = self.has_begun
            raise faults.no_response(request.model, self.address, error) from None
        except Dropped:
            return self._unread_reply()
        if not answer.is_success and (key := self.incoming.header(GOOGLE_KEY_HEADER)):
            body = body.replace(key.encode(), b"[key]")  # An error may quote it.
        received = faults.Received(answer.status_code, body, answer.headers, self.address)
        return reader.read(request, received, self._format)

    def _unread_reply(self) -> Reply:
        self._is_unread = self.is_broken = True
        so_far = reader.parsed(self.passed_on, self._format) or Generation()
        return Reply({"role": "assistant", "content": so_far.text}, Ending.COMPLETE, so_far.model, unmetered_call())

    def _ask(self, timeout: float) -> tuple[httpx.Response, bytes]:
        """A streamed chat tells its usage only when asked. The agent sees neither the question nor the answer."""
        if self._format is openai_chat and (asking := openai_chat.asking_for_usage(self.body)):
            answer = self.send(replace(self.incoming, body=json.dumps(asking).encode()), timeout)
            body = self._receive(answer, hides_usage=True)
            if not (answer.is_client_error and b"stream_options" in body):
                return answer, body
            self._last_response = None
        answer = self.send(self.incoming, timeout)
        return answer, self._receive(answer, hides_usage=False)

    def _receive(self, answer: httpx.Response, hides_usage: bool) -> bytes:
        def shown(data: bytes) -> bytes:
            return openai_chat.without_usage_event(data) if hides_usage else data

        body, held = bytearray(), bytearray()
        is_live = answer.is_success and self._is_streamed
        for piece in self.arriving():
            body += piece
            held += piece
            if not is_live:
                continue
            ready = held.rfind(b"\n") + 1 if self._is_in_lines else len(held)
            if ending := END_OF_STREAM.search(held):
                ready, is_live = held.rfind(b"\n", 0, ending.start()) + 1, False
            if ready:
                self._audience.pass_on(answer, shown(bytes(held[:ready])))
                del held[:ready]
        self.last_piece = shown(bytes(held))
        self._last_response = Outgoing(answer.status_code, returned_headers(answer), shown(bytes(body)))
        return bytes(body)

    @property
    def _is_streamed(self) -> bool:
        return bool(self.body.get("stream")) or self.route.path.endswith(":streamGenerateContent")

    @cached_property
    def _is_in_lines(self) -> bool:
        """Unless it is asked for events, Google streams one JSON array."""
        return self._format is not gemini_content or "alt=sse" in self.route.query


class MeteredRelay(Relay):
    """Embeddings, images, batches and the like. They count towards caps and costs, and use none of a task's calls."""

    _failure: Outgoing | None = None

    def exchange(self) -> Outgoing | None:
        attempt, body = self.session.attempt, self.body if isinstance(self.body, dict) else {}
        if attempt.gateway.meter.is_strict and not (self._is_embedding or self._is_compaction):
            raise BadInput(
                f"There is a cap on cost, and tec cannot tell what the agent's request to {self.route.path} costs.",
                "Leave out --max-cost and limits.max_cost.",
            )
        settings = {"max_tokens": 1} if self._is_embedding else {}
        request = Request(self.route.model_in(body), messages_in(body), settings)
        attempt.add_spend(attempt.gateway.metered(request, self._try).spend)
        return self._failure

    @property
    def _is_embedding(self) -> bool:
        return self.route.path.endswith(("embeddings", ":embedContent", ":batchEmbedContents"))

    @property
    def _is_compaction(self) -> bool:
        return self.route.path == "responses/compact"

    def _try(self, request: Request, timeout: float) -> Reply:
        self.is_sending = True
        spend = Spend() if self.is_dropped else self._spend_on(request.model, timeout)
        return Reply({}, Ending.COMPLETE, "", spend.but(calls=0))

    def _spend_on(self, model: str, timeout: float) -> Spend:
        try:
            answer = self.send(self.incoming, timeout)
            self.pass_on_all(answer)
        except (httpx.HTTPError, httpx.InvalidURL, Dropped) as error:
            self._failure = self.no_reply(error)
            return Spend() if faults.never_connected(error) else unmetered_call()
        if answer.is_client_error or answer.status_code in faults.TURNED_AWAY_STATUSES:
            return Spend()
        return spend_of(model, self._usage_in(json_in(self.passed_on)))

    def _usage_in(self, reply: Any) -> Any:
        """Only where every token has the price of text. Those of images and sound do not."""
        usage = reply.get("usage") if isinstance(reply, dict) else None
        if self._is_embedding and isinstance(usage, dict):
            return {"completion_tokens": 0} | usage
        return usage if self._is_compaction else None
