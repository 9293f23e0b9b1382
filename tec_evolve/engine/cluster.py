"""Run attempts on a Dask cluster. The journal, the ledger and the verifiers stay on this machine.

So a worker is sent a task's view and never its answer, and it uses the keys in its own environment.
"""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import Capacity, Files
from tec_evolve.core.design import Places
from tec_evolve.core.errors import BadInput, Crashed, Stopped, Unfinished
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import Budget, View
from tec_evolve.engine.worker import Produce
from tec_evolve.models.gateway import Gateway
from tec_evolve.models.meter import Meter
from tec_evolve.models.request import Reply, Request
from tec_evolve.runtime.agents import Agents, most_calls
from tec_evolve.runtime.assemble import assemble
from tec_evolve.runtime.episode import Episode

LOCAL_WORKERS = 2
CONNECT_SECONDS = 10
POLL_SECONDS = 0.25
# On Python 3.11, Dask's profiler can deadlock the process that it samples (python/cpython#106883).
NO_PROFILER = {"distributed.worker.profile.enabled": False}


@dataclass(frozen=True)
class Parcel:
    settings: str
    files: Files
    view: View
    budget: Budget
    lab: Path
    places: Places
    seed: int


@contextmanager
def connected(address: str | None, concurrency: int) -> Iterator[Produce]:
    try:
        from dask import config
        from distributed import Client, LocalCluster
    except ImportError:
        raise BadInput("--engine dask needs Dask.", "Install tec-evolve with its `dask` extra.") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with config.set(NO_PROFILER), ExitStack() as stack:
        threads = math.ceil(concurrency / LOCAL_WORKERS)
        on_loopback = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
        cluster = address or stack.enter_context(
            LocalCluster(n_workers=LOCAL_WORKERS, threads_per_worker=threads, **on_loopback)
        )
        try:
            client = stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
            client.wait_for_workers(1, CONNECT_SECONDS)
        except (OSError, ValueError):
            raise Unfinished(f"No Dask worker answers at {address}.", "Start the scheduler and a worker.") from None
        yield partial(_produce, client)


def _produce(client: Any, episode: Episode) -> Output:
    """To the caps and the rate limits, an attempt is one large call."""
    gateway, design, outputs = episode.gateway, episode.capacity.design, []
    unlimited = gateway.settings.but(limits=gateway.settings.limits.but(providers={}))
    files, lab = episode.capacity.files, episode.lab
    parcel = Parcel(unlimited.model_dump_json(), files, episode.view, episode.budget, lab, episode.places, episode.seed)

    def send(request: Request, timeout: float) -> Reply:
        outputs.append(_result(client.submit(fulfil, parcel, pure=False), gateway.cancelled))
        return Reply({}, "complete", "", outputs[0].spend)

    opening = Request(
        design.model, assemble(episode.capacity, episode.view).messages, design.settings.model_dump(exclude_none=True)
    )
    gateway.metered(opening, send, calls=most_calls(episode))
    for call in (call for call in outputs[0].calls if call.answered_by):
        gateway.answered[call.model].add(call.answered_by)
    return outputs[0]


def _result(future: Any, cancelled: threading.Event) -> Output:
    from distributed import CancelledError, KilledWorker

    done = threading.Event()
    future.add_done_callback(lambda _: done.set())
    while not done.wait(POLL_SECONDS):
        if cancelled.is_set():
            future.cancel()
            raise Stopped
    try:
        output: Output = future.result()
    except KilledWorker:
        raise Crashed("The attempt killed the workers that it ran on.") from None
    except CancelledError:
        raise Unfinished("The Dask cluster is gone.", "Run the command again; the work is kept.") from None
    return output


def fulfil(parcel: Parcel) -> Output:
    """Runs on a worker."""
    gateway, agents = _means(parcel.settings)
    return agents.run(
        Episode(Capacity(parcel.files), parcel.view, parcel.budget, gateway, parcel.lab, parcel.places, parcel.seed)
    )


@cache
def _means(settings: str) -> tuple[Gateway, Agents]:
    return Gateway(Settings.model_validate_json(settings), Meter()), Agents()
