"""The options that say how task files are read, scored and split."""

import os
import re
from pathlib import Path
from typing import Any

from tec_evolve.core.environment import EnvironmentSpec
from tec_evolve.core.errors import BadInput
from tec_evolve.core.metrics import Metric
from tec_evolve.core.record import Record, decode, parse_mapping, validate
from tec_evolve.core.task import Split
from tec_evolve.core.verifier import KINDS, VerifierSpec
from tec_evolve.host.files import read_file, read_yaml
from tec_evolve.host.sandbox import venv_at
from tec_evolve.host.user_code import command_words, module_file
from tec_evolve.lab.options import Names, OptionalPath, option
from tec_evolve.suites.reading import ReadOptions
from tec_evolve.suites.suite import Shares

MOST_METRICS = 50
LONGEST_JUDGE_PROMPT = 1_000_000


class TableOptions(Record):
    sheet: str | None = option(None, "The sheet of an Excel file.", "NAME")
    encoding: str | None = option(None, "The encoding of a file that is not UTF-8.", "NAME")


class PreviewOptions(TableOptions):
    """How a task file is read, and how its tasks are scored. None leaves a suite's setting as it is."""

    input: Names = option((), "The input column, or a path such as request.text. Repeat it for named inputs.", "COL")
    expected: str | None = option(None, "The column of expected answers.", "COL")
    verifier: str | None = option(None, "A kind, command:PROGRAM, module:object, or YAML (inline or a file).", "KIND")
    rubric: str | None = option(None, "What a good reply does. With it, tasks need no answers.", "TEXT")
    metrics: OptionalPath = option(None, "YAML: a verifier by each name. The first is the one to improve.", "FILE")
    logged: str | None = option(None, "A column of what an agent said, which is no right answer.", "COL")
    rating: str | None = option(None, "A log's column of thumbs or stars, or the name of a trace's score.", "COL")
    comment: Names = option((), "A log's column of users' comments.", "COL")
    skip_unsupported: bool = option(False, "Leave out the assertions that tec cannot honour.")
    count_from: int | None = option(None, "The number of the first choice.", "0|1", ge=0, le=1)
    keep_personal_data: bool = option(
        False, "Keep a log's e-mail addresses, phone and card numbers, accounts and keys."
    )

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(
            inputs=self.input,
            expected=self.expected,
            sheet=self.sheet,
            encoding=self.encoding,
            skip_unsupported=self.skip_unsupported,
            count_from=self.count_from,
            logged=self.logged,
            rating=self.rating,
            comments=self.comment,
            keep_personal_data=self.keep_personal_data,
        )

    def scoring(self) -> dict[str, Any]:
        """The fields of a SuiteFile that these options set."""
        changes: dict[str, Any] = {}
        verifiers = [verifier_from(self.verifier)]
        if self.rubric:
            is_only_its_kind = verifiers[0] == VerifierSpec(kind="rubric")
            verifiers = [*([] if is_only_its_kind else verifiers), VerifierSpec(kind="rubric", value=self.rubric)]
        if self.metrics:
            first, *others = _metrics(self.metrics)
            changes["metrics"] = [first.but(verifier=None), *others]
            verifiers.append(first.verifier)
        stated = list(filter(None, verifiers))
        if len(stated) > 1:
            raise BadInput(
                "--verifier, --rubric and the first of --metrics all name the score to improve.", "Give one."
            )
        return changes | {"verifier": stated[0]} if stated else changes


class SuiteOptions(PreviewOptions):
    """All that can be said of a suite, both at its import and later."""

    judge: str | None = option(None, "The model that judges rubrics.", "MODEL")
    judge_prompt: OptionalPath = option(None, "Its instructions. They become the suite's judge.md.", "FILE")
    environment: str | None = option(None, "Your own environment: its tools and hidden state.", "MODULE:CLASS")
    user_model: str | None = option(None, "The model that plays each task's `simulated_user`.", "MODEL")
    max_turns: int | None = option(None, "The most replies in one conversation. Default: 10.")
    image: str | None = option(None, "A container image for the tasks that have none of their own.", "NAME")
    venv: OptionalPath = option(None, "A virtual environment that the tasks' tests run in.", "DIR")

    def scoring(self) -> dict[str, Any]:
        changes = super().scoring()
        if self.judge:
            changes["judge"] = self.judge
        if self.judge_prompt:
            changes["judge_prompt"] = _judge_prompt(self.judge_prompt)
        return changes

    def laid_over(self, old: EnvironmentSpec, lab: Path) -> EnvironmentSpec:
        changes = self.model_dump(include={"image", "user_model", "max_turns"}, exclude_none=True)
        if self.image and old.project:
            raise BadInput(
                "A mined suite cannot have an --image: its tests were checked with this machine's tools.",
                "Give it what it needs with --venv, or mine it with --setup and --mount.",
            )
        if self.venv:
            changes["venv"] = os.path.relpath(self.venv.absolute(), lab)
            venv_at(lab, changes["venv"])
        if self.environment is not None:
            if not module_file(self.environment, lab):
                raise BadInput(
                    f"There is no module for {self.environment} in {lab}.", "Put its file in the lab's folder."
                )
            changes["python"] = self.environment
        return validate(EnvironmentSpec, dict(old) | changes, "The environment")


class ShareOptions(Record):
    shares: str | None = option(
        None, "Per cent for train, select and heldout. The suite keeps them. Default: 30/20/50.", "T/S/H"
    )

    @property
    def stated_shares(self) -> Shares | None:
        if self.shares is None:
            return None
        numbers = re.fullmatch(r"(\d{1,3})[/,:](\d{1,3})[/,:](\d{1,3})", re.sub(r"[\s%]", "", self.shares))
        if not numbers:
            raise BadInput(
                f"--shares cannot be {self.shares!r}.", "Give per cent for train, select and heldout, as in 40/20/40."
            )
        return validate(Shares, dict(zip(Shares.model_fields, map(int, numbers.groups()), strict=True)), "--shares")


class AddOptions(SuiteOptions, ShareOptions):
    split: Split | None = option(None, "Put every task in this split.")


def verifier_from(stated: str | None) -> VerifierSpec | None:
    """A kind, `command:PROGRAM ARGUMENTS`, `module:object`, a YAML mapping, or a YAML file that holds one."""
    if stated is None:
        return None
    kind, colon, rest = stated.strip().partition(":")
    if stated.endswith((".yaml", ".yml")) and kind != "command":
        return read_yaml(VerifierSpec, Path(stated))
    fields: dict[str, Any] = {"kind": kind.lower()}
    if kind.startswith("{"):
        fields = parse_mapping(stated, "--verifier")
    elif colon and kind == "command":
        fields = {"kind": "command", "run": command_words(rest)}
    elif colon:
        fields = {"kind": "custom", "function": stated}
    elif kind.lower() not in KINDS:
        kinds = ", ".join(kind for kind in KINDS if kind != "custom")
        raise BadInput(f"There is no verifier {stated!r}.", f"Choose from: {kinds}; or module:object.")
    return validate(VerifierSpec, fields, "--verifier")


def _judge_prompt(path: Path) -> str:
    text = decode(read_file(path, LONGEST_JUDGE_PROMPT), path).replace("\r\n", "\n")
    if not text.strip():
        raise BadInput(f"{path} is empty.", "Write the judge's instructions there.")
    return text


def _metrics(path: Path) -> list[Metric]:
    stated = parse_mapping(decode(read_file(path), path), path)
    if not 0 < len(stated) <= MOST_METRICS:
        raise BadInput(f"{path} must name from 1 to {MOST_METRICS} metrics.", "Write one `name: verifier` for each.")
    return [_metric(str(name), value, f"{path}, {name}") for name, value in stated.items()]


def _metric(name: str, stated: Any, where: str) -> Metric:
    fields = dict(stated) if isinstance(stated, dict) else {"verifier": stated}
    guard = fields.pop("guard", None)
    if isinstance(guard, str):
        guard = guard.strip().lower().replace("-", "_").replace(" ", "_")
    if guard not in (None, "no_worse") and not (isinstance(guard, dict) and set(guard) == {"at_least"}):
        raise BadInput(f"{where}: the guard is {guard!r}.", "Write `guard: no_worse`, or `guard: {at_least: 0.98}`.")
    verifier = fields["verifier"] if set(fields) == {"verifier"} else fields or None
    if isinstance(verifier, str):
        verifier = verifier_from(verifier)
    return validate(Metric, {"name": name, "verifier": verifier, "guard": guard}, where)
