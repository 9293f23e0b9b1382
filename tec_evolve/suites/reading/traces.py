"""MLflow traces as logged runs: the request is the input, and an expectation logged on the trace is its correction."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tec_evolve.core.errors import BadInput, TecError, Unfinished
from tec_evolve.host.tracking import tracking_client
from tec_evolve.suites.reading.rows import Row

SCHEME = "mlflow:"
EXPECTATIONS = ("expected_response", "expected_answer", "expected_output", "correction")


def flatten(record: dict[str, Any]) -> dict[str, Any]:
    """A trace, as `Trace.to_json` writes it, becomes one row. Any other record stays as it is."""
    info, data = record.get("info"), record.get("data")
    if not (isinstance(info, dict) and isinstance(data, dict) and "trace_id" in info):
        return record
    roots = [span for span in data.get("spans") or [] if not span.get("parent_span_id")]
    request = roots[0].get("attributes", {}).get("mlflow.spanInputs") if roots else None
    expectations = [
        found["expectation"].get("value") or _parsed(found["expectation"].get("serialized_value", {}).get("value"))
        for found in info.get("assessments") or []
        if "expectation" in found and found.get("valid", True) and found.get("assessment_name") in EXPECTATIONS
    ]
    inputs = _parsed(request or info.get("request_preview"))
    if isinstance(inputs, dict) and isinstance(inputs.get("messages"), list):
        inputs = inputs["messages"]
    return {"trace_id": info["trace_id"], "inputs": inputs, "correction": expectations[-1] if expectations else None}


def _parsed(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        return json.loads(value)
    return value


def fetch(source: str) -> Iterator[Row]:
    """The traces of the experiment in `mlflow:NAME`."""
    name, uri = source.removeprefix(SCHEME), os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        raise BadInput(f"{source} needs an MLflow server to read from.", "Set MLFLOW_TRACKING_URI.")
    try:
        client = tracking_client(uri)
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            raise BadInput(f"MLflow has no experiment named {name!r}.")
        token = None
        while True:
            page = client.search_traces(locations=[experiment.experiment_id], page_token=token)
            yield from (Row(Path(source), "trace", flatten(trace.to_dict())) for trace in page)
            if not (token := page.token):
                return
    except TecError:
        raise
    except Exception as error:
        raise Unfinished(f"MLflow did not answer ({type(error).__name__}).", "Check MLFLOW_TRACKING_URI.") from error
