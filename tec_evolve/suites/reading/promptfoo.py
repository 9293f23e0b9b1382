"""promptfoo's tests and assertions, as tasks and verifiers."""

import json
import re
from pathlib import Path
from typing import Any

from tec_evolve.core.errors import BadInput
from tec_evolve.core.task import as_text
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.suites.reading.columns import KNOWN, plain

PLAIN_KINDS = {"equals": "exact", "contains": "contains", "icontains": "contains", "regex": "regex"}
RUBRICS = ("grade", "llm-rubric")
LISTS = re.compile(r"(i?contains)-(any|all)")
# In a table, a prefix that is not one of promptfoo's types is part of the expected text.
TYPES = re.compile(
    r"(not-)?(equals|i?contains(-\w+)?|regex|starts-with|is-(json|sql|xml|html|refusal|valid-[\w-]+)|grade|llm-rubric"
    r"|javascript|fn|eval|python|ruby|file|webhook|similar|levenshtein|rouge-n|bleu|gleu|meteor|latency|cost"
    r"|perplexity(-score)?|factuality|model-graded-[\w-]+|answer-relevance|context-[\w-]+|classifier|moderation"
    r"|g-eval|select-best|finish-reason|word-count)(\([\d.]+\))?"
)
OPTIONS_THAT_ALTER_A_TEST = ("transform", "transformVars", "postprocess", "prefix", "suffix", "rubricPrompt")


def is_task(record: dict[Any, Any]) -> bool:
    return any(plain(str(key)) in KNOWN or key in ("assert", "info") for key in record)


def is_config(record: dict[Any, Any]) -> bool:
    return "tests" in record and bool({"prompts", "providers", "defaultTest", "assertionTemplates"} & record.keys())


def tests_of(config: dict[str, Any], path: Path) -> list[Any]:
    tests, default = config["tests"], config.get("defaultTest") or {}
    if not isinstance(tests, list) or not all(isinstance(test, dict) for test in (*tests, default)):
        raise BadInput(f"{path} points at tests in other files.", "Give those files to `tec suite add`.")
    try:
        return [
            test
            | {key: {**default.get(key, {}), **test.get(key, {})} for key in ("vars", "options")}
            | {"assert": [_follow(item, config) for item in (*default.get("assert", []), *test.get("assert", []))]}
            for test in tests
        ]
    except (TypeError, KeyError) as error:
        raise BadInput(f"{path} has a test or a $ref that cannot be read ({error}).") from None


def _follow(assertion: Any, config: dict[str, Any]) -> Any:
    if not (isinstance(assertion, dict) and str(assertion.get("$ref", "")).startswith("#/")):
        return assertion
    target: Any = config
    for step in assertion["$ref"][2:].split("/"):
        target = target[step]
    return target


def from_cell(cell: str) -> dict[str, Any]:
    kind, colon, value = cell.partition(":")
    if not TYPES.fullmatch(kind.strip()) or not (colon or re.match(r"(not-)?(is|contains)-", kind)):
        return {"type": "equals", "value": cell}
    listed = LISTS.search(kind)
    return {"type": kind.strip(), "value": [part.strip() for part in value.split(",")] if listed else value.strip()}


def alterations(cells: dict[str, Any]) -> list[str]:
    """What a test asks for, beside its assertions, that would change how it is judged."""
    options = cells["options"] if isinstance(cells.get("options"), dict) else {}
    named = [name for name in OPTIONS_THAT_ALTER_A_TEST if options.get(name) or cells.get(f"__{name}")]
    return named + [name for name in ("threshold", "__threshold", "assertScoringFunction") if cells.get(name)]


def verifier_for(assertion: Any, variables: dict[str, str]) -> VerifierSpec | str:
    """The verifier, or the name of what cannot be honoured."""
    if not isinstance(assertion, dict) or "type" not in assertion:
        return "an assertion with no type"
    name, value = str(assertion["type"]), assertion.get("value")
    if assertion.get("transform") or "file://" in as_text(value):
        return f"{name} with {'a transform' if assertion.get('transform') else 'a file'}"
    spec = _translate(name.removeprefix("not-"), value, variables)
    return spec.but(negate=name.startswith("not-")) if spec else name


def _translate(kind: str, value: Any, variables: dict[str, str]) -> VerifierSpec | None:
    if kind in ("is-json", "contains-json"):
        return _json_verifier(value)
    if listed := LISTS.fullmatch(kind):
        parts = [_translate(listed[1], item, variables) for item in value] if isinstance(value, list) else []
        return VerifierSpec(kind=listed[2], of=parts) if parts and all(parts) else None
    if value is None:
        return None
    text = re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda match: variables.get(match[1], match[0]), as_text(value))
    if kind == "equals" and isinstance(value, dict | list):
        return VerifierSpec(kind="json", value=text)
    if kind in PLAIN_KINDS:
        return VerifierSpec(kind=PLAIN_KINDS[kind], value=text, case_sensitive=kind != "icontains")
    if kind == "starts-with":
        return VerifierSpec(kind="regex", value=rf"\A{re.escape(text)}", case_sensitive=True)
    return VerifierSpec(kind="rubric", value=text) if kind in RUBRICS else None


def _json_verifier(value: Any) -> VerifierSpec | None:
    try:
        schema = json.loads(value) if value and isinstance(value, str) else value or {}
    except ValueError:
        return None
    return VerifierSpec(kind="json", json_schema=schema) if isinstance(schema, dict) else None
