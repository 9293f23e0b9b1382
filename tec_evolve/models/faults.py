"""Sort a provider's failure: worth retrying, fatal to the command, an error of one attempt, or really an answer."""

import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from tec_evolve.core.errors import AttemptError, BadInput, ModelGone, Unfinished
from tec_evolve.core.wording import excerpt
from tec_evolve.host.secrets import redact
from tec_evolve.models.request import Reply, Transient, unanswered

WINDOW_FULL = re.compile(r"context.(window|length)|prompt is too long|maximum context|too many tokens", re.IGNORECASE)
DECLINED = re.compile(r"content.?(policy|filter|management)", re.IGNORECASE)
BAD_SETTING = re.compile(r"unsupported.?(param|value)|does not support", re.IGNORECASE)
NO_CONNECTION = re.compile(r"Connection refused|Name or service not known|All connection attempts failed")


def reply_or_raise(model: str, status: int, said: str, headers: Mapping[str, str]) -> Reply:
    cause = f"{model} answered {status}: {excerpt(redact(said), 200)}"
    if status in (401, 403) and not DECLINED.search(said):
        raise BadInput(f"The provider refused the key for {model} ({status}).", "Check the key in your environment.")
    if status in (404, 410):
        remedy = "Check its name and endpoint. If it is retired, propose another and gate it with --goal required."
        raise ModelGone(f"The provider does not know the model {model} ({status}).", remedy, model)
    if status == 402 or "insufficient_quota" in said:
        raise Unfinished(f"The quota for {model} is spent.", "Raise it and run the command again; the work is kept.")
    if status in (408, 409, 425, 429) or status >= 500:
        raise Transient(cause, retry_after(headers), busy=status in (429, 529))
    if WINDOW_FULL.search(said):
        return unanswered("context window")
    if DECLINED.search(said):
        return unanswered("refused")
    if BAD_SETTING.search(said):
        raise BadInput(f"{cause}.", "Change `settings` in capacity.yaml.")
    raise AttemptError(cause)


def never_connected(error: BaseException | None) -> bool:
    """Libraries wrap a refused connection in errors of their own, so look down the chain."""
    for _ in range(20):
        if error is None:
            break
        if isinstance(error, ConnectionRefusedError | socket.gaierror) or NO_CONNECTION.search(str(error)):
            return True
        if type(error).__name__ in ("ConnectError", "ConnectTimeout"):
            return True
        error = error.__cause__ or error.__context__
    return False


def unreachable(what: str, address: str | None) -> Transient:
    cause = f"Cannot reach {what}{f' at {redact(address)}' if address else ''}."
    remedy = "Check that the endpoint is up and its address right, then run the command again; the work is kept."
    return Transient(cause, fatal=Unfinished(cause, remedy))


def retry_after(headers: Mapping[str, str]) -> float | None:
    stated = {name.lower(): value for name, value in headers.items()}.get("retry-after", "")
    if re.fullmatch(r"\d+(\.\d+)?", stated):
        return float(stated)
    with suppress(ValueError, TypeError):
        return max(0.0, (parsedate_to_datetime(stated) - datetime.now(UTC)).total_seconds())
    return None
