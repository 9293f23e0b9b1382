"""How busy this machine is."""

import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MB = 1_000_000


@dataclass(frozen=True)
class HostState:
    load: float
    """Per core, over the last minute."""
    free_memory_mb: float
    free_disk_mb: float
    io_pressure: float
    """The percentage of the last ten seconds in which all work stalled on I/O. Only Linux reports it."""


def host_state(lab: Path) -> HostState:
    import psutil

    pressure = None
    with suppress(OSError):
        pressure = re.search(r"full avg10=([\d.]+)", Path("/proc/pressure/io").read_text())
    return HostState(
        load=psutil.getloadavg()[0] / (psutil.cpu_count() or 1),
        free_memory_mb=psutil.virtual_memory().available / MB,
        free_disk_mb=min(psutil.disk_usage(folder).free for folder in (str(lab), tempfile.gettempdir())) / MB,
        io_pressure=float(pressure[1]) if pressure else 0.0,
    )
