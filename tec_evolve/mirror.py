"""Mirror runs and verdicts to MLflow. It is written after the ledger, and no decision depends on it."""

import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tec_evolve.core.attempt import Spend
from tec_evolve.core.progress import Observer
from tec_evolve.core.provenance import Run
from tec_evolve.core.verdict import Verdict
from tec_evolve.core.wording import excerpt
from tec_evolve.host.secrets import redact
from tec_evolve.host.tracking import tracking_client


def tracking_uri(lab: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{lab / '.tec' / 'mlflow.db'}"


class Mirror:
    def __init__(self, lab: Path, enabled: bool, observer: Observer) -> None:
        self._lab, self._working, self._observer = lab, enabled, observer

    def run(self, run: Run) -> None:
        metrics = {"score": run.score, "errors": run.errors, **_spend(run.spend)}
        details = {"version": run.version, "digest": run.digest, "suite": run.suite, "split": run.split, "run": run.run}
        self._write(run.capacity, f"run {run.version} on {run.split or 'one input'}", "run", details, metrics)

    def verdict(self, verdict: Verdict) -> None:
        metrics = {f"gain_{name}": value for name, value in verdict.gain or ()} | _spend(verdict.spend)
        details = {
            "version": verdict.version,
            "parent": verdict.parent,
            "goal": verdict.goal,
            "verdict": verdict.verdict,
        }
        checks = {f"check.{name}": check.status for name, check in verdict.checks.items()}
        self._write(
            verdict.capacity, f"gate {verdict.version}", "gate", details | checks, metrics | {"alpha": verdict.alpha}
        )

    def _write(
        self, capacity: str, name: str, kind: str, details: Mapping[str, str], metrics: Mapping[str, Any]
    ) -> None:
        if not self._working:
            return
        try:
            client = tracking_client(tracking_uri(self._lab))
            from mlflow.entities import Metric, Param

            run_id = client.create_run(
                self._experiment(client, capacity), run_name=name, tags={"tec.kind": kind}
            ).info.run_id
            now = int(time.time() * 1000)
            known = [Metric(key, value, now, 0) for key, value in metrics.items() if value is not None]
            client.log_batch(run_id, known, [Param(key, value) for key, value in details.items()])
            client.set_terminated(run_id)
        except Exception as error:
            self._working = False
            self._observer.warn(
                f"MLflow was not updated; the ledger has everything. ({excerpt(redact(str(error)), 160)})"
            )

    def _experiment(self, client: Any, capacity: str) -> str:
        name = f"tec/{capacity}"
        found = client.get_experiment_by_name(name)
        artifacts = None if os.environ.get("MLFLOW_TRACKING_URI") else (self._lab / ".tec" / "artifacts").as_uri()
        return str(found.experiment_id if found else client.create_experiment(name, artifacts))


def _spend(spend: Spend) -> dict[str, float | None]:
    return {"calls": spend.calls, "tokens": spend.tokens, "cost": spend.cost}
