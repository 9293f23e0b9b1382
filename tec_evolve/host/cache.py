"""What was parsed or worked out lately, kept in memory."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

MOST_SMALL = 2048
MOST_LARGE = 8


class Cache:
    """Nothing in it expires, so a key must name all that its value depends on: a hash, a seal, the ledger's head.

    Threads may share it, and then they share its values. Never change one.
    """

    def __init__(self) -> None:
        self._kinds: dict[str, OrderedDict[Hashable, Any]] = defaultdict(OrderedDict)
        self._lock = threading.Lock()

    def get(self, kind: str, key: Hashable, make: Callable[[], Value], is_large: bool = False) -> Value:
        """Of each kind, those that were used last are kept."""
        with self._lock:
            kept: OrderedDict[Hashable, Value] = self._kinds[kind]
            if key in kept:
                kept.move_to_end(key)
                return kept[key]
        value = make()
        with self._lock:
            kept[key] = value
            if len(kept) > (MOST_LARGE if is_large else MOST_SMALL):
                kept.popitem(last=False)
        return value
