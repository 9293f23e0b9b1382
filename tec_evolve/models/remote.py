"""Every model that is not embedded, through LiteLLM."""

import logging
import os
import threading
from functools import cache
from typing import Any

from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput
from tec_evolve.core.settings import Price, Settings, provider_of
from tec_evolve.core.task import Message
from tec_evolve.core.wording import excerpt
from tec_evolve.host.offline import LITELLM_OFFLINE
from tec_evolve.host.secrets import redact
from tec_evolve.models import compatible
from tec_evolve.models.catalogue import listing_of
from tec_evolve.models.faults import never_connected, reply_or_raise, unreachable
from tec_evolve.models.request import ENDINGS, Reply, Request, Transient

_importing = threading.Lock()


@cache
def load_litellm() -> Any:
    with _importing:
        os.environ.update(LITELLM_OFFLINE)
        import litellm

        litellm.suppress_debug_info = True
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
        return litellm


class Remote:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._providers: dict[str, str] = {}

    def price(self, model: str) -> Price | None:
        listed = listing_of(model)
        if listed.get("input_cost_per_token") is None:
            return None
        return Price(input=listed["input_cost_per_token"] * 1e6, output=listed.get("output_cost_per_token", 0) * 1e6)

    def provider(self, model: str) -> str:
        """Refuses, before any call, a name that LiteLLM does not know and a key that is not set."""
        if model not in self._providers:
            litellm = load_litellm()
            try:
                provider = litellm.get_llm_provider(model)[1]
            except litellm.BadRequestError:
                remedy = "Put the provider before the name, as in openai/NAME, anthropic/NAME or ollama_chat/NAME."
                raise BadInput(f"LiteLLM does not know who serves the model {model!r}.", remedy) from None
            missing = [key for key in litellm.validate_environment(model)["missing_keys"] if key.endswith("_API_KEY")]
            if missing:
                remedy = "Export it; a server that checks no key takes any value."
                raise BadInput(f"{model} needs a key, and {missing[0]} is not set.", remedy)
            self._providers[model] = provider
        return self._providers[model]

    def address(self, model: str) -> str | None:
        """The endpoint that the user configured, if any. Needs no import, so a replay stays quick."""
        provider = provider_of(model).upper()
        from_environment = os.environ.get(f"{provider}_BASE_URL") or os.environ.get(f"{provider}_API_BASE")
        return self._settings.endpoint(model) or from_environment

    def complete(self, request: Request, timeout: float) -> Reply:
        address = self.address(request.model)
        if address and compatible.serves(request):
            return compatible.complete(request, address, timeout)
        return self.through_litellm(request, timeout)

    def through_litellm(self, request: Request, timeout: float) -> Reply:
        litellm, model = load_litellm(), request.model
        self.provider(model)
        try:
            response = litellm.completion(
                model=model,
                messages=[dict(message) for message in request.messages],
                api_base=self._settings.endpoint(model),
                timeout=timeout,
                max_retries=0,
                **({"tools": request.tools} if request.tools else {}),
                **request.settings,
            )
        except Exception as error:
            if never_connected(error):
                raise unreachable(model, self.address(model)) from None
            status = getattr(error, "status_code", None)
            if not isinstance(status, int) or status < 400 or "Unable to get json" in str(error):
                raise Transient(f"{model} gave no usable reply: {excerpt(redact(str(error)), 200)}") from None
            said = f"{error} {getattr(error, 'body', None) or ''}"
            return reply_or_raise(model, status, said, getattr(error, "litellm_response_headers", None) or {})
        return self._reply(model, response)

    def _reply(self, model: str, response: Any) -> Reply:
        if not response.choices:
            raise Transient(f"{model} sent a reply with no choices.")
        choice, usage = response.choices[0], getattr(response, "usage", None)
        tokens = (usage.prompt_tokens or 0, usage.completion_tokens or 0) if usage else (0, 0)
        # LiteLLM prices a reply with no usage block at zero; its cost is unknown.
        cost = response._hidden_params.get("response_cost") if any(tokens) else None
        spend = Spend(calls=1, input_tokens=tokens[0], output_tokens=tokens[1], cost=cost)
        ending = ENDINGS.get(choice.finish_reason, "complete")
        return Reply(_message(choice.message), ending, response.model or model, spend)


def _message(given: Any) -> Message:
    message: Message = {"role": "assistant", "content": given.content}
    if given.tool_calls:
        message["tool_calls"] = [call.model_dump(exclude_none=True) for call in given.tool_calls]
        if thinking := getattr(given, "thinking_blocks", None):
            message["thinking_blocks"] = thinking  # Anthropic wants them back with the tools' results.
    return message
