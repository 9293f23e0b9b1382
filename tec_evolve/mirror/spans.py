"""One attempt as an MLflow trace. It is built by hand, because MLflow's tracer writes to a global destination."""

import json
import os
import time
from base64 import b64encode
from typing import Any

from tec_evolve.core.attempt import Output
from tec_evolve.lab.traces import Trace


def log_trace(uri: str, experiment: str, run_id: str, trace: Trace) -> None:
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
