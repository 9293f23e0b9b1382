"""A mirror of the lab in MLflow. It is written after the ledger, can be rebuilt, and decides nothing."""

import json
import os
import re
import sys
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Observer, Output, Spend
from tec_evolve.core.errors import BadInput, Unfinished
from tec_evolve.core.provenance import Run
from tec_evolve.core.record import Record, digest
from tec_evolve.core.verdict import CLAIMS
from tec_evolve.core.wording import excerpt
from tec_evolve.host.files import folder_lock, write_file
from tec_evolve.host.offline import tracking_client
from tec_evolve.host.secrets import without_credentials
from tec_evolve.lab.history.searches import steps_before
from tec_evolve.lab.history.timeline import claim_of
from tec_evolve.lab.history.versions import story
from tec_evolve.lab.home import MIRROR_FAULT, Home
from tec_evolve.lab.improve.run import Trace, find_run, traces_of
from tec_evolve.registry.state import Version
from tec_evolve.report.pages.version import report_page
from tec_evolve.report.verdicts import judge_lines, origin_of_tasks

SCHEME = "prompts:/"
LONGEST_PROMPT = 100_000
MOST_VERSIONS = 10_000
TRACES_PER_RUN = 3


class MirrorUpdate(Record):
    """What one command adds to the mirror. It holds only names, so that another process can write it."""

    runs: list[str] = Field(default_factory=list)
    versions: list[str] = Field(default_factory=list, description="Each as NAME@vN")
    live: list[str] = Field(default_factory=list, description="Capacities whose live version may have changed")


class Synced(Record):
    uri: str
    written: int


def tracking_uri(lab: Path) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{lab / '.tec' / 'mlflow.db'}"


def fetch_prompt(uri: str, reference: str) -> bytes:
    """The text of `prompts:/NAME@ALIAS` or `prompts:/NAME/NUMBER`."""
    try:
        client, (name, at, alias) = tracking_client(uri), reference.removeprefix(SCHEME).partition("@")
        found = client.get_prompt_version_by_alias(name, alias) if at else client.get_prompt_version(*name.split("/"))
        template = found.template
    except Exception as error:
        raise BadInput(
            f"MLflow did not give {reference} ({type(error).__name__}).", "Check it, and MLFLOW_TRACKING_URI."
        ) from error
    if not isinstance(template, str):
        raise BadInput(f"{reference} is a list of messages, not a text.", "Save its system message as a file.")
    return template.encode()


def update_mirror(lab: Path, update: MirrorUpdate, warn: Callable[[str], object]) -> None:
    """Whatever goes wrong here is one warning."""
    try:
        with _opened(lab) as mirror:
            mirror.update(update)
    except Exception as error:
        warn(f"MLflow was not updated ({_brief(error)}). `tec mlflow sync` catches up later.")


def update_in_background(lab: Path, update: MirrorUpdate) -> None:
    """Leave it to a process that outlives this one. Its fault, if any, waits in a file for the next command."""
    words = [sys.executable, "-Pm", __name__, str(lab), update.model_dump_json()]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # A checkout need not be installed.
    Popen(words, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, env=environment, start_new_session=True)


def sync_mirror(lab: Path) -> Synced:
    with _opened(lab) as mirror:
        return mirror.sync()


@contextmanager
def _opened(lab: Path) -> Iterator["Mirror"]:
    """One writer at a time, each from the newest ledger, so that the alias ends on what is live."""
    (lab / ".tec").mkdir(exist_ok=True)
    with folder_lock(lab / ".tec"), closing(Home(lab, Observer())) as home:
        yield Mirror(home)


class Mirror:
    def __init__(self, home: Home) -> None:
        self._home, self._uri, self._written = home, tracking_uri(home.root), 0

    def update(self, update: MirrorUpdate) -> None:
        registry = self._home.registry
        for run_id in update.runs:
            self._run(find_run(self._home, run_id))
        for reference in update.versions:
            self._version(registry.find(reference))
        for name in update.live:
            self._prompt(registry.live(name))

    def sync(self) -> Synced:
        registry = self._home.registry
        try:
            for name in registry.capacity_names:
                for run in reversed(self._home.journal.runs(name)):
                    self._run(run)
                for version in registry.versions_and_steps(name):
                    self._version(version)
        except Exception as error:
            raise Unfinished(f"MLflow was not updated ({_brief(error)}).", "Check MLFLOW_TRACKING_URI.") from error
        return Synced(uri=without_credentials(self._uri), written=self._written)

    def _prompt(self, version: Version) -> None:
        """MLflow makes a version even of identical text, so ours are found by their commit."""
        client, registry, name = self._client, self._home.registry, version.capacity
        prompt = registry.load(version).files.get("prompt.md", b"").decode("utf-8-sig")
        known = client.search_prompt_versions(name, MOST_VERSIONS) if client.get_prompt(name) else []
        found = next((one for one in known if one.tags.get("tec.commit") == version.id), None)
        if not found and 0 < len(prompt) <= LONGEST_PROMPT:
            tags = {"tec.commit": version.id, "tec.version": version.label, "tec.claim": claim_of(registry, version)}
            found = client.register_prompt(name, prompt, registry.origin(version).reason[:1000], tags)
            self._written += 1
        if version.status == "live" and found:
            client.set_prompt_alias(name, "live", found.version)
        elif version.status == "live" and known:
            client.delete_prompt_alias(name, "live")  # Better no alias than one on a prompt that is not live.

    def _run(self, run: Run) -> None:
        def log_traces(run_id: str) -> None:
            if not self._home.journal.run(run.run):
                return
            for trace in traces_of(self._home, run.run, TRACES_PER_RUN).traces:
                _log_trace(self._uri, self._experiment(run.capacity), run_id, trace)

        metrics = {"score": run.score, "errors": run.errors, **_spend(run.spend)}
        metrics |= {_metric_key(name): score for name, score in run.metrics.items()}
        details = {"version": run.version, "digest": run.digest, "suite": run.suite, "split": run.split, "run": run.run}
        self._write(
            run.capacity, run.run, f"run {run.version} on {run.split or 'one input'}", details, metrics, then=log_traces
        )

    def _version(self, version: Version, parent: str | None = None) -> None:
        """The proposal, with its steps, rivals and gates nested in it. Also its cited runs and its prompt."""
        registry, name = self._home.registry, version.capacity
        origin = registry.origin(version)
        provenance = origin.provenance
        for run in provenance.runs:
            self._run(run)
        details = {"version": version.label, "commit": version.id, "reason": excerpt(origin.reason, 500)}
        metrics = {"parent_select_score": provenance.parent_select_score, **_spend(provenance.spend)}
        metrics["open_gain"] = provenance.gain.mean if provenance.gain else None
        kind = "evolve step" if provenance.is_step else "evolve" if provenance.rivals else origin.kind
        details["proposer"] = provenance.proposer
        proposal = self._write(name, version.id, f"{kind} {version.label}", details, metrics, parent)
        if provenance.is_step:
            return  # Its rivals are among those of its candidate.
        for step in steps_before(registry, version):
            self._version(step, proposal)
        for number, rival in enumerate(provenance.rivals):
            told = {"summary": excerpt(rival.summary, 500), "outcome": excerpt(rival.outcome, 500)}
            title, score = f"race {excerpt(rival.proposer, 40)}", {"select_score": rival.select_score}
            self._write(name, digest(version.id, number), title, told, score, proposal)
        for event in registry.events(version):
            if isinstance(event, ev.Gated):
                self._gate(version, event, proposal)
        if version.was_live:
            self._prompt(version)

    def _gate(self, version: Version, event: ev.Gated, proposal: str) -> None:
        def log_report(run_id: str) -> None:
            report = report_page(self._home, story(self._home, version, as_of=event.number))
            self._client.log_text(run_id, report, "report.html")

        verdict = event.verdict
        metrics = {"alpha": verdict.alpha, **_spend(verdict.spend)}
        metrics |= {f"gain_{name}": value for name, value in verdict.gain or ()}
        details = {
            "version": verdict.version,
            "parent": verdict.parent,
            "goal": verdict.goal,
            "verdict": verdict.verdict,
        }
        for result in verdict.metrics:
            metrics |= {_metric_key(result.name): result.candidate, f"parent_{_metric_key(result.name)}": result.parent}
        if verdict.generated:
            details["generated"] = origin_of_tasks(verdict.generated)
        if verdict.judges:
            details["judges"] = excerpt(" ".join(judge_lines(verdict)), 500)
        if verdict.verdict == "pass":
            details["claim"] = CLAIMS[verdict.goal_met]
        if verdict.heldout.rung:
            details["rung"] = verdict.heldout.rung.value
        details |= {f"check.{name}": check.status for name, check in verdict.checks.items()}
        key = digest(version.id, event.at, verdict.alpha)
        self._write(verdict.capacity, key, f"gate {verdict.version}", details, metrics, proposal, log_report)

    def _write(
        self,
        capacity: str,
        key: str,
        name: str,
        details: Mapping[str, str],
        metrics: Mapping[str, float | None],
        parent: str | None = None,
        then: Callable[[str], None] | None = None,
    ) -> str:
        client, experiment = self._client, self._experiment(capacity)
        from mlflow.entities import Metric, Param

        found = client.search_runs([experiment], f"tags.`tec.key` = '{key}'", max_results=1)
        if found and found[0].info.status == "FINISHED":
            return str(found[0].info.run_id)
        tags = {"tec.key": key} | ({"mlflow.parentRunId": parent} if parent else {})
        run_id = str((found[0] if found else client.create_run(experiment, run_name=name, tags=tags)).info.run_id)
        now = int(time.time() * 1000)
        known = [Metric(label, value, now, 0) for label, value in metrics.items() if value is not None]
        client.log_batch(run_id, known, [Param(label, value) for label, value in details.items()])
        if then:
            then(run_id)
        client.set_terminated(run_id)
        self._written += 1
        return run_id

    @cached_property
    def _client(self) -> Any:
        return tracking_client(self._uri)

    def _experiment(self, capacity: str) -> str:
        name = f"tec/{capacity}"
        found = self._client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            restore = f"mlflow experiments restore -x {found.experiment_id}"
            raise Unfinished(f"the experiment {name} was deleted; `{restore}` brings it back")
        artifacts = None if self._uri.startswith("http") else (self._home.root / ".tec" / "artifacts").as_uri()
        return str(found.experiment_id if found else self._client.create_experiment(name, artifacts))


def _log_trace(uri: str, experiment: str, run_id: str, trace: Trace) -> None:
    from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
    from mlflow.tracing.client import TracingClient

    output, trace_id, root = trace.attempt.output or Output(), os.urandom(16), os.urandom(8)
    name, start = f"tr-{trace_id.hex()}", time.time_ns()

    def span(title: str, kind: str, inputs: Any, outputs: Any, begin: int, seconds: float) -> Any:
        attributes = {"traceRequestId": name, "spanType": kind, "spanInputs": inputs, "spanOutputs": outputs}
        return Span.from_dict(
            {
                "trace_id": b64encode(trace_id).decode(),
                "span_id": b64encode(root if kind == "AGENT" else os.urandom(8)).decode(),
                "parent_span_id": None if kind == "AGENT" else b64encode(root).decode(),
                "name": title,
                "start_time_unix_nano": begin,
                "end_time_unix_nano": begin + int(seconds * 1e9),
                "events": [],
                "status": {"code": "STATUS_CODE_OK", "message": ""},
                "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in attributes.items()},
            }
        )

    spans, begin = [span("attempt", "AGENT", {"input": trace.input}, output.text, start, output.spend.seconds)], start
    for call in output.calls:
        title, sent = f"{call.step}: {call.model}" if call.step else call.model, {"messages": call.added}
        spans.append(span(title, "LLM", sent, call.spend.model_dump(), begin, call.spend.seconds))
        begin += int(call.spend.seconds * 1e9)
    info = TraceInfo(
        name,
        TraceLocation.from_experiment_id(experiment),
        start // 1_000_000,
        TraceState.OK,
        request_preview=trace.input[:900],
        response_preview=output.text[:900],
        execution_duration=int(output.spend.seconds * 1000),
        trace_metadata={"mlflow.sourceRun": run_id},
        tags={"tec.task": trace.attempt.task, "tec.score": str(trace.attempt.score and trace.attempt.score.value)},
    )
    client = TracingClient(uri)
    client.start_trace(info)
    client.log_spans(experiment, spans)


def _spend(spend: Spend) -> dict[str, float | None]:
    return {"calls": spend.calls, "tokens": spend.total_tokens, "cost": spend.cost}


def _brief(error: Exception) -> str:
    """Its text may hold the server's address, with a password in it."""
    return excerpt(without_credentials(str(error)), 200)


def _metric_key(name: str) -> str:
    """MLflow takes few signs in a name."""
    return "metric." + re.sub(r"[^\w -]", "_", name)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    update_mirror(
        root,
        MirrorUpdate.model_validate_json(sys.argv[2]),
        lambda fault: write_file(root / MIRROR_FAULT, fault.encode()),
    )
