"""Every model call goes through here: the caps, the one retry layer, and the record of who answered."""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from tec_evolve.core.attempt import Spend, total
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Design
from tec_evolve.core.errors import AttemptError, BadInput, Stopped
from tec_evolve.core.record import canonical
from tec_evolve.core.settings import Price, RateLimit, Settings, provider_of
from tec_evolve.models.embedded.backend import PREFIX, Embedded
from tec_evolve.models.meter import Meter
from tec_evolve.models.remote import Remote
from tec_evolve.models.request import Backend, Reply, Request, Transient, cost_of
from tec_evolve.models.throttle import LONGEST_WAIT, Throttle

# What is reserved for a reply when `max_tokens` is not set, until longer replies have been seen.
USUAL_LONGEST_REPLY = 1024
CHARACTERS_PER_TOKEN = 4

Result = TypeVar("Result")


def is_embedded(model: str) -> bool:
    return model.startswith(PREFIX)


class Gateway:
    def __init__(self, settings: Settings, meter: Meter) -> None:
        self.settings, self.meter = settings, meter
        self.remote = Remote(settings)
        self.cancelled = threading.Event()
        self.answered: dict[str, set[str]] = defaultdict(set)
        self._longest_reply = 0
        self._throttles: dict[str, Throttle] = {}
        self._per_thread = threading.local()

    def waited(self) -> float:
        """Seconds that this thread has spent on rate limits."""
        return float(getattr(self._per_thread, "waited", 0.0))

    def backend(self, model: str) -> Backend:
        return Embedded() if is_embedded(model) else self.remote

    def price(self, model: str) -> Price | None:
        return self.settings.prices.get(model) or self.backend(model).price(model)

    def require_price(self, model: str, why: str) -> None:
        if self.price(model) is None:
            raise BadInput(
                f"{why}, and the price of {model} is not known.",
                f"Add it to tec.yaml, in dollars per million tokens (prices: {{{model}: {{input: 1, output: 4}}}}),"
                " or cap tokens instead.",
            )

    def is_deterministic(self, capacity: Capacity) -> bool:
        """Code may do anything."""
        runs_code = capacity.workflow and capacity.workflow.functions
        return not runs_code and all(map(self.always_answers_alike, capacity.designs))

    def always_answers_alike(self, design: Design) -> bool:
        """Providers vary even at temperature 0, so theirs count only when the user says so."""
        is_steady = (is_embedded(design.model) and not design.agent) or design.model in self.settings.deterministic
        return is_steady and not design.settings.temperature

    def complete(self, request: Request) -> Reply:
        return self.retrying(lambda: self.metered(request, self.backend(request.model).complete))

    def retrying(self, action: Callable[[], Result]) -> Result:
        retry = Retrying(
            retry=retry_if_exception_type(Transient),
            stop=stop_after_attempt(self.settings.limits.retries + 1),
            wait=self._wait,
            sleep=self._sleep,
            reraise=True,
        )
        try:
            return retry(action)
        except Transient as error:
            raise error.fatal or AttemptError(str(error)) from None

    def metered(self, request: Request, send: Callable[[Request, float], Reply], calls: int = 1) -> Reply:
        """One `send`, with no retry, inside the provider's limits and the command's caps. It may make `calls` calls."""
        most, throttle = total([self._most(request)] * calls), self._throttle(request.model)
        guessed = sum(len(str(turn.get("content"))) for turn in request.messages) // CHARACTERS_PER_TOKEN
        with throttle.turn(guessed) as waited, self.meter.reserving(most):
            self._per_thread.waited = self.waited() + waited
            started, left = time.monotonic(), self.meter.seconds_left
            reply = send(request, min(self.settings.limits.timeout, left or self.settings.limits.timeout))
            spend = reply.spend.but(seconds=time.monotonic() - started)
            # Several calls were priced one by one, and may be to several models.
            if calls == 1 and spend.tokens and (price := self.settings.prices.get(request.model)):
                spend.cost = cost_of(price, spend.input_tokens, spend.output_tokens)
            self.meter.charge(spend, most)
        throttle.correct(spend.tokens and spend.tokens - guessed)
        self._longest_reply = max(self._longest_reply, spend.output_tokens)
        if reply.answered_by:
            self.answered[request.model].add(reply.answered_by)
        return replace(reply, spend=spend)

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
        if caps.cost:
            self.require_price(request.model, "There is a cap on cost")
        # No tokenizer makes more tokens than there are bytes.
        sent = len(canonical([request.messages, request.tools]).encode())
        written = request.settings.get("max_tokens") or max(USUAL_LONGEST_REPLY, 2 * self._longest_reply)
        cost = cost_of(self.price(request.model), sent, written)
        return Spend(calls=1, input_tokens=sent, output_tokens=written, cost=cost)

    def _wait(self, state: RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        backoff = self.settings.limits.retry_seconds * 2 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
        asked = error.wait if isinstance(error, Transient) else None
        return float(min(LONGEST_WAIT, backoff if asked is None else asked))

    def _sleep(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise Stopped
