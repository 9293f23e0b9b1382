"""A long list, a page at a time."""

import math
from dataclasses import dataclass
from typing import TypeVar

from flask import request

Item = TypeVar("Item")

TASKS_PER_PAGE = 50


@dataclass(frozen=True)
class Paging:
    number: int
    last: int
    size: int
    key: str

    @classmethod
    def asked(cls, items: int, size: int = TASKS_PER_PAGE, key: str = "page", holding: int = 0) -> "Paging":
        """If the address names no page under `key`, the one that holds the item at this position."""
        last = max(1, math.ceil(items / size))
        number = request.args.get(key, holding // size + 1, type=int)
        return cls(min(max(1, number), last), last, size, key)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def end(self) -> int:
        return self.number * self.size

    def of(self, items: list[Item]) -> list[Item]:
        return items[self.start : self.end]

    def of_latest(self, items: list[Item]) -> list[Item]:
        """For a list that ends with the latest: the first page is its end, in the same order."""
        return self.of(items[::-1])[::-1]
