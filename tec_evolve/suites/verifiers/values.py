"""Verifiers that take a value out of the reply: a number, a choice or JSON."""

import json
import re
import unicodedata
from decimal import Decimal
from functools import cache
from typing import Any

from tec_evolve.core.attempt import Score
from tec_evolve.core.errors import AttemptError
from tec_evolve.core.record import canonical
from tec_evolve.core.replies import json_values
from tec_evolve.core.task import Task
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import excerpt
from tec_evolve.suites.verifiers.submission import Submission, right_or_wrong

NUMBER = re.compile(
    r"(?:(?<![\w)])-[$€£]?)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\w)\.\d+)(?:[eE][-+]?\d{1,3})?"
)
FINAL_MARK = "####"
ENDS_IN_A_SUM = re.compile(r"\d ?[-+*/] ?[\d.]+ ?= ?-?\d+(?:\.\d+)?\s*\Z")
LETTER = re.compile(r"\A\W*([A-Za-z])\W*\Z|\A\W*([A-Z])[).:]|(?i:answer(?: is)?)\W+([A-Z])\b|\(([A-Z])\)")
MISSING = object()


def numbers(text: str) -> list[Decimal]:
    plain = unicodedata.normalize("NFKC", text).replace("−", "-").rpartition(FINAL_MARK)[2]
    return [Decimal(re.sub(r"[,$€£]", "", found)) for found in NUMBER.findall(plain)]


def number(spec: VerifierSpec, submission: Submission) -> Score:
    """The last number in the reply."""
    expected = [numbers(answer)[-1] for answer in submission.expected(spec)]
    given = numbers(submission.reply)[-1:]
    right = any(abs(found - wanted) <= Decimal(str(spec.tolerance)) for found in given for wanted in expected)
    answer = f"{given[0].normalize():f}" if given else ""
    return right_or_wrong(right, " or ".join(map(str, expected)), answer or "no number", answer)


def _letter(text: str, choices: list[str]) -> str:
    """The choice that a text names, by its words or by its letter."""
    bare = text.strip().rstrip(".").casefold()
    for index, option in enumerate(choices):
        if bare == option.rstrip(".").casefold():
            return chr(ord("A") + index)
    named = ["".join(groups).upper() for groups in LETTER.findall(text.strip())]
    return named[-1] if named and (not choices or ord(named[-1]) - ord("A") < len(choices)) else ""


def choice(spec: VerifierSpec, submission: Submission) -> Score:
    choices = submission.task.choices
    expected, given = [_letter(one, choices) for one in submission.expected(spec)], _letter(submission.reply, choices)
    return right_or_wrong(given in expected, " or ".join(expected), given or "no choice", given)


def json_value(spec: VerifierSpec, submission: Submission) -> Score:
    """Zero unless it is JSON that fits the schema; then the share of the expected fields that are right."""
    given = next(json_values(submission.unfenced), MISSING)
    if given is MISSING:
        return Score(value=0, feedback="The reply is not JSON.", answer="")
    answer = canonical(given)
    if fault := _schema_fault(spec.json_schema, given):
        return Score(value=0, feedback=f"The JSON does not fit the schema: {excerpt(fault, 200)}", answer=answer)
    compared = [_compare(json.loads(one), given, spec.fields) for one in submission.expected(spec)]
    value, feedback = max(compared, default=(1.0, ""))
    return Score(value=value, feedback=feedback, answer=answer)


def _schema_fault(schema: dict[str, Any] | None, value: Any) -> str:
    if not schema:
        return ""
    import jsonschema
    import referencing
    from referencing.exceptions import Unresolvable

    # An empty registry: a $ref to a web address is never fetched.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    try:
        fault = jsonschema.exceptions.best_match(validator.iter_errors(value))
    except Unresolvable as error:
        raise AttemptError(f"The schema has a $ref that is not inside it: {error}") from None
    return f"{fault.json_path}: {fault.message}" if fault else ""


def _compare(expected: Any, given: Any, fields: list[str]) -> tuple[float, str]:
    keys = [[key] for key in expected] if isinstance(expected, dict) else []
    paths = [field.split(".") for field in fields] or keys
    wrong = [path for path in paths or [[]] if not _same(_at(given, path), _at(expected, path))]
    faults = (
        f"`{'.'.join(path) or 'the value'}` should be {excerpt(canonical(_at(expected, path)))}." for path in wrong
    )
    return 1 - len(wrong) / max(1, len(paths)), " ".join(faults)


def _same(given: Any, expected: Any) -> bool:
    return bool(given == expected) and isinstance(given, bool) == isinstance(expected, bool)


def _at(value: Any, path: list[str]) -> Any:
    for step in path:
        if isinstance(value, list) and step.isdigit() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step, MISSING) if isinstance(value, dict) else MISSING
    return value


def check(spec: VerifierSpec, expected: list[str], task: Task) -> None:
    for answer in expected:
        if spec.kind == "number" and len(numbers(answer)) != 1 and not ENDS_IN_A_SUM.search(answer):
            raise ValueError(f"the expected answer {excerpt(answer, 40)!r} is not one number such as 1234.5")
        if spec.kind == "choice" and not _letter(answer, task.choices):
            raise ValueError(f"the expected answer {excerpt(answer, 40)!r} is neither a choice nor the letter of one")
        if spec.kind == "json":
            _check_json(answer, spec.fields)
    if spec.json_schema:
        _check_schema(canonical(spec.json_schema))


def _check_json(answer: str, fields: list[str]) -> None:
    try:
        value = json.loads(answer)
    except (ValueError, RecursionError):
        raise ValueError(f"the expected answer {excerpt(answer, 40)!r} is not JSON") from None
    if absent := [field for field in fields if _at(value, field.split(".")) is MISSING]:
        raise ValueError(f"the expected answer has no field `{absent[0]}`")


@cache
def _check_schema(text: str) -> None:
    import jsonschema

    schema = json.loads(text)
    try:
        jsonschema.validators.validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"the JSON Schema is not valid ({error.message})") from None
