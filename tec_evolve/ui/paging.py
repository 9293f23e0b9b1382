"""A long list, a page at a time."""

import math
from dataclasses import dataclass

from flask import request

TASKS_PER_PAGE = 50


@dataclass(frozen=True)
class Paging:
    number: int
    last: int

    @classmethod
    def asked(cls, tasks: int) -> "Paging":
        last = max(1, math.ceil(tasks / TASKS_PER_PAGE))
        return cls(min(max(1, request.args.get("page", 1, type=int)), last), last)

    @property
    def start(self) -> int:
        return (self.number - 1) * TASKS_PER_PAGE

    @property
    def end(self) -> int:
        return self.number * TASKS_PER_PAGE
