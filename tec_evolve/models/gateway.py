"""Every model call goes through here: the caps, the one retry layer, and the record of who answered."""

import copy
import logging
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from tec_evolve.core.attempt import Spend, total
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Design
from tec_evolve.core.errors import AttemptError, BadInput, Stopped
from tec_evolve.core.record import canonical
from tec_evolve.core.settings import Price, RateLimit, Settings, provider_of
from tec_evolve.models.caching import PromptCache
from tec_evolve.models.embedded.backend import PREFIX, Embedded
from tec_evolve.models.limits import LONGEST_WAIT, Meter, Throttle
from tec_evolve.models.providers.faults import BadSetting
from tec_evolve.models.providers.litellm_backend import Remote
from tec_evolve.models.providers.prices import (
    CHARACTERS_PER_TOKEN,
    at_own_price,
    cost_of,
    listed_price,
    listing_of,
    worst_case,
)
from tec_evolve.models.providers.request_size import likely_input_tokens, most_input_tokens
from tec_evolve.models.providers.tool_images import with_images_placed
from tec_evolve.models.request import Backend, CallFailed, Reply, Request, Transient

logger = logging.getLogger(__name__)

Result = TypeVar("Result")


def is_embedded(model: str) -> bool:
    return model.startswith(PREFIX)


def _log_retry(state: RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, Transient):
        logger.info("%s Retry %d in %.1f s.", error.summary, state.attempt_number, state.upcoming_sleep)


class Gateway:
    def __init__(self, settings: Settings, meter: Meter, warms_cache: bool = True) -> None:
        """With `warms_cache`, calls wait while the first with their prefix has the provider cache it."""
        self.settings, self.meter = settings, meter
        self.remote = Remote(settings)
        self.cancelled = threading.Event()
        self._cache = PromptCache(self.cancelled, warms_cache)
        self.answered: dict[str, set[str]] = defaultdict(set)
        self._fixed_temperature: set[str] = set()
        self._without_schemas: set[str] = set()
        self._throttles: dict[str, Throttle] = {}
        self._per_thread = threading.local()

    def with_meter(self, meter: Meter) -> "Gateway":
        """A gateway that counts on another meter, and shares this one's connections and rate limits."""
        other = copy.copy(self)
        other.meter = meter
        return other

    def waited(self) -> float:
        """Seconds that this thread has spent on rate limits, and waiting for the provider's cache."""
        return float(getattr(self._per_thread, "waited", 0.0))

    def _note_wait(self, seconds: float) -> None:
        self._per_thread.waited = self.waited() + seconds

    def backend(self, model: str) -> Backend:
        return Embedded() if is_embedded(model) else self.remote

    def price(self, model: str, input_tokens: int = 0) -> Price | None:
        if model in self.settings.prices:
            return self.settings.prices[model]
        return Price(input=0, output=0) if is_embedded(model) else listed_price(model, input_tokens)

    def require_price(self, model: str, why: str) -> None:
        if self.price(model) is None:
            raise BadInput(
                f"{why}, and the price of {model} is not known.",
                f"Add it to tec.yaml, in dollars per million tokens (prices: {{{model}: {{input: 1, output: 4}}}}),"
                " or cap tokens instead.",
            )

    def is_deterministic(self, capacity: Capacity, user_models: Sequence[str] = ()) -> bool:
        """Whether the same task always gets the same reply. A workflow that runs code never counts."""
        users = [Design(model=model) for model in user_models]
        return not capacity.has_code_steps and all(map(self.always_answers_alike, [*capacity.designs, *users]))

    def always_answers_alike(self, design: Design) -> bool:
        """Providers vary even at temperature 0, so theirs count only when the user says so."""
        is_steady = (is_embedded(design.model) and not design.agent) or design.model in self.settings.deterministic
        return is_steady and not (design.settings.temperature or design.settings.preferred_temperature)

    def complete(self, request: Request) -> Reply:
        settings = dict(request.settings)
        preferred = settings.pop("preferred_temperature", None)
        if preferred is None:
            return self._complete(request)
        settings.pop("temperature", None)
        if request.model not in self._fixed_temperature:
            try:
                return self._complete_with(request, settings | {"temperature": preferred})
            except BadSetting as refusal:
                if not refusal.about_temperature:
                    raise
                logger.info("%s takes only its default temperature", request.model)
                self._fixed_temperature.add(request.model)
        return self._complete_with(request, settings)

    def _complete_with(self, request: Request, settings: dict[str, Any]) -> Reply:
        return replace(self._complete(replace(request, settings=settings)), sent_settings=settings)

    def complete_as_json(self, request: Request, schema: dict[str, Any]) -> Reply:
        """Holds the model to the schema if it is listed as able to follow one. Otherwise the prompt must do."""
        if request.model not in self._without_schemas and listing_of(request.model).get("supports_response_schema"):
            wanted = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
            try:
                return self.complete(replace(request, settings=request.settings | {"response_format": wanted}))
            except BadSetting:
                logger.info("%s takes no schema at this endpoint", request.model)
                self._without_schemas.add(request.model)
        return self.complete(request)

    def _complete(self, request: Request) -> Reply:
        request = with_images_placed(request, is_text_only=is_embedded(request.model))
        call = partial(self.metered, send=self.backend(request.model).complete)
        return self.retrying(lambda: self._cache.send(request, call, self._note_wait))

    def identify(self, model: str) -> None:
        """One small call, to learn who answers to this name today. A failure teaches nothing, and is let pass."""
        with suppress(AttemptError, BadInput):
            self.complete(Request(model, [{"role": "user", "content": "Reply with OK."}]))

    def retrying(self, action: Callable[[], Result]) -> Result:
        retry = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=self._out_of_retries,
            wait=self._wait,
            sleep=self._sleep,
            before_sleep=_log_retry,
            reraise=True,
        )
        try:
            return retry(action)
        except Transient as error:
            logger.info("%s No retries are left.", error.summary)
            raise error.fatal or AttemptError(str(error)) from None

    def metered(
        self, request: Request, send: Callable[[Request, float], Reply], calls: int = 1, allowance: float = 0.0
    ) -> Reply:
        """One `send`, with no retry, inside the provider's limits and the command's caps.

        It may make `calls` calls. With an `allowance`, it starts none once it has spent that many dollars.
        """
        one_call = self._most(request)
        most = total(repeat(one_call, calls))
        if allowance:
            most.cost = allowance + one_call.known_cost
        throttle = self._throttle(request.model)
        guessed = likely_input_tokens(request)
        with throttle.turn(guessed) as waited, self.meter.reserving(most, allowance):
            if self.cancelled.is_set():
                raise Stopped
            self._note_wait(waited)
            started, left = time.monotonic(), self.meter.seconds_left
            timeout = self.settings.limits.model_timeout
            try:
                reply = send(request, min(timeout, left or timeout))
            except CallFailed as failure:
                if failure.spend:
                    self.meter.write_off(self._charge(request.model, failure.spend, most, started))
                raise
            spend = reply.spend
            if spend.unmetered and calls == 1:
                written = len(canonical(reply.message)) // CHARACTERS_PER_TOKEN
                cost = cost_of(self.price(request.model, guessed), guessed, written)
                spend = spend.but(estimated_tokens=guessed + written, estimated_cost=cost or 0.0)
            spend = self._charge(request.model, spend, most, started)
        logger.info(
            "%s: %d tokens in, %d out, %.2f s, %s",
            request.model,
            spend.input_tokens,
            spend.output_tokens,
            spend.seconds,
            reply.ending,
        )
        if spend.tokens:
            throttle.correct(spend.tokens - guessed)
        if reply.answered_by:
            self.answered[request.model].add(reply.answered_by)
        return replace(reply, spend=spend)

    def _charge(self, model: str, spend: Spend, most: Spend, started: float) -> Spend:
        spend = spend.but(seconds=time.monotonic() - started)
        # Several calls were priced one by one, and may be to several models.
        if model in self.settings.prices and spend.calls <= most.calls == 1:
            spend = at_own_price(model, spend, self.settings.prices[model])
        self.meter.charge(spend, most)
        return spend

    def _throttle(self, model: str) -> Throttle:
        stated = self.settings.limits.providers
        name = model if model in stated else provider_of(model)
        return self._throttles.get(name) or self._throttles.setdefault(
            name, Throttle(stated.get(name, RateLimit()), self.cancelled)
        )

    def _most(self, request: Request) -> Spend:
        caps = self.meter.caps
        if not (caps.tokens or caps.cost):
            return Spend(calls=1)
        if self.meter.is_strict:
            self.require_price(request.model, "There is a cap on cost")
        sent = most_input_tokens(request)
        return worst_case(request.model, request.settings, sent, self.price(request.model, sent))

    def _out_of_retries(self, state: RetryCallState) -> bool:
        """A busy provider gets twice the retries. With the default limits, their waits outlast a per-minute quota."""
        error = state.outcome.exception() if state.outcome else None
        is_busy = isinstance(error, Transient) and error.busy
        retries = self.settings.limits.retries
        return state.attempt_number > (2 * retries if is_busy else retries)

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        backoff = self.settings.limits.retry_seconds * 2 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
        asked = error.wait if isinstance(error, Transient) else None
        return float(min(LONGEST_WAIT, max(backoff, asked or 0)))

    def _sleep(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise Stopped
