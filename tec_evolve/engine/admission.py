"""Whether there is room for one more attempt: in the pool and, for work on this machine, on the host."""

import time
from collections.abc import Callable
from pathlib import Path

from tec_evolve.core.errors import Unfinished
from tec_evolve.core.progress import Observer
from tec_evolve.core.settings import HostLimits
from tec_evolve.engine.worker import Job
from tec_evolve.host.load import HostState, host_state
from tec_evolve.host.schedule import Room
from tec_evolve.models.meter import Meter

SAMPLE_SECONDS = 0.25


def strain(state: HostState, limits: HostLimits, running: int) -> str | None:
    """What keeps local work from starting. The floor passes the soft threshold, and no other limit."""
    reasons = {
        f"the load is {state.load:.1f} per core": state.load >= limits.hard_load
        or (state.load >= limits.soft_load and running >= limits.floor),
        f"only {state.free_memory_mb:,.0f} MB of memory are free": state.free_memory_mb < limits.min_memory_mb,
        f"only {state.free_disk_mb:,.0f} MB of disk are free": state.free_disk_mb < limits.min_disk_mb,
        f"I/O stalls {state.io_pressure:.0f}% of the time": state.io_pressure > limits.max_io_pressure,
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


class Admission(Room[Job]):
    def __init__(
        self,
        workers: int,
        limits: HostLimits,
        is_local: Callable[[Job], bool],
        lab: Path,
        meter: Meter,
        observer: Observer,
    ) -> None:
        self.workers, self._limits, self._is_local = workers, limits, is_local
        self._lab, self._meter, self._observer = lab, meter, observer
        self._state: HostState | None = None
        self._sampled_at = 0.0
        self._stuck_since: float | None = None

    def check_time(self) -> None:
        self._meter.require_time()

    def admits(self, job: Job, running: int) -> bool:
        if running >= self.workers:
            return False
        reason = strain(self._sample(), self._limits, running) if self._is_local(job) else None
        if not reason or running:
            self._stuck_since = None
        elif self._stuck_since is None:
            self._stuck_since = time.monotonic()
            self._observer.warn(f"Waiting for room on this machine: {reason}.")
        elif time.monotonic() - self._stuck_since > self._limits.patience:
            remedy = "Free some, or change limits.host in tec.yaml; then run the command again. The work is kept."
            raise Unfinished(f"There is no room on this machine: {reason}.", remedy)
        return not reason

    def _sample(self) -> HostState:
        if not self._state or time.monotonic() - self._sampled_at > SAMPLE_SECONDS:
            self._state, self._sampled_at = host_state(self._lab), time.monotonic()
        return self._state
