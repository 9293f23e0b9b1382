"""The part of `Lab` that must start quickly. It imports nothing that runs an agent."""

import warnings
from contextlib import AbstractContextManager
from pathlib import Path

from tec_evolve.core.attempt import Observer
from tec_evolve.lab.history.log import Log, log
from tec_evolve.lab.history.status import Status, status
from tec_evolve.lab.home import Home, find_root
from tec_evolve.lab.share.checkout import opened


class LabReader:
    def __init__(self, path: str | Path | None = None, *, _observer: Observer | None = None) -> None:
        self.path = find_root(path)
        self._observer = _observer or _Warnings()

    def _open(self) -> AbstractContextManager[Home]:
        return opened(self.path, self._observer)

    def status(self, name: str | None = None) -> Status:
        """What is live, what is waiting, and what was edited."""
        with self._open() as home:
            return status(home, name)

    def log(self, name: str | None = None) -> Log:
        """List versions, newest first."""
        with self._open() as home:
            return log(home, name)


class _Warnings(Observer):
    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)
