"""LiteLLM's list of models and prices, read from its package: importing it takes seconds."""

import json
import threading
from functools import cache
from importlib.metadata import distribution
from typing import Any

_reading = threading.Lock()


def listing_of(model: str) -> dict[str, Any]:
    """Empty for a model that LiteLLM does not know."""
    with _reading:  # Or every worker would parse it at once.
        known = _catalogue()
    return known.get(model) or known.get(model.partition("/")[2]) or {}


@cache
def _catalogue() -> dict[str, dict[str, Any]]:
    path = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    return dict(json.loads(path.read_bytes()))  # type: ignore[attr-defined]
