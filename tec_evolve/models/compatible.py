"""The short way to an OpenAI-compatible endpoint, for requests that LiteLLM would pass on unchanged.

LiteLLM takes seconds to import and about 10 ms of CPU a call, which caps a process near 100 calls a second.
A test holds the two ways to the same requests, replies and costs.
"""

import os
import re
import threading
from functools import cache
from typing import Any

from tec_evolve.core.attempt import Spend
from tec_evolve.core.task import Message
from tec_evolve.models.catalogue import listing_of
from tec_evolve.models.faults import never_connected, reply_or_raise, unreachable
from tec_evolve.models.request import ENDINGS, Reply, Request, Transient

PREFIX = "openai/"
# LiteLLM rewrites the settings of reasoning models, and knows variables that change the connection.
REWRITTEN = re.compile(r"gpt-[5-9]|(^|/)o\d|audio|responses/")
CONNECTION_VARIABLES = ("OPENAI_ORGANIZATION", "SSL_VERIFY", "SSL_CERTIFICATE")

_per_thread, _loading = threading.local(), threading.Lock()


def serves(request: Request) -> bool:
    if not request.model.startswith(PREFIX) or REWRITTEN.search(request.model) or not _key():
        return False
    listed = listing_of(request.model)
    plain = not listed or (listed.get("litellm_provider"), listed.get("mode")) == ("openai", "chat")
    special = {"thinking", "reasoning_effort"} & request.settings.keys() or any(
        map(os.environ.get, CONNECTION_VARIABLES)
    )
    return plain and not special and not listed.get("supports_reasoning")


def complete(request: Request, address: str, timeout: float) -> Reply:
    import httpx

    model = request.model
    body = {"model": model.removeprefix(PREFIX), "messages": request.messages, **request.settings}
    try:
        answer = _client().post(
            f"{address.rstrip('/')}/chat/completions",
            json=body | ({"tools": request.tools} if request.tools else {}),
            headers={"Authorization": f"Bearer {_key()}".encode()},
            timeout=timeout,
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if never_connected(error) or isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL):
            raise unreachable(model, address) from None
        raise Transient(f"{model} gave no reply ({type(error).__name__}).") from None
    if not answer.is_success:
        return reply_or_raise(model, answer.status_code, answer.text, answer.headers)
    try:
        return _reply(model, answer.json())
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Transient(f"{model} gave no usable reply.") from None


def _key() -> str:
    return os.environ.get("OPENAI_API_KEY", "").strip()


def _client() -> Any:
    """One for each thread: a shared pool spends its time searching its own connections."""
    import httpx

    if not hasattr(_per_thread, "client"):
        _per_thread.client = httpx.Client(verify=_certificates())
    return _per_thread.client


def _certificates() -> Any:
    with _loading:
        return _loaded_certificates()


@cache
def _loaded_certificates() -> Any:
    import httpx

    return httpx.create_ssl_context()


def _reply(model: str, response: dict[str, Any]) -> Reply:
    choice, usage = response["choices"][0], response.get("usage") or {}
    content = choice["message"].get("content")
    # Half of a character, as a cut-off reply may end with, cannot be stored.
    message: Message = {"role": "assistant", "content": content and content.encode(errors="replace").decode()}
    if calls := choice["message"].get("tool_calls"):
        message["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": dict(call["function"])} for call in calls
        ]
    sent, written = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    spend = Spend(calls=1, input_tokens=sent, output_tokens=written, cost=_cost(model, sent, cached, written))
    return Reply(message, ENDINGS.get(choice.get("finish_reason"), "complete"), response.get("model") or model, spend)


def _cost(model: str, sent: int, cached: int, written: int) -> float | None:
    listed = listing_of(model)
    if (rate := listed.get("input_cost_per_token")) is None or not (sent or written):
        return None
    reading = (sent - cached) * rate + cached * listed.get("cache_read_input_token_cost", rate)
    return float(reading + written * listed.get("output_cost_per_token", 0))
