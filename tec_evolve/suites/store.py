"""The suites' folders, each sealed by a digest in the ledger."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tec_evolve.core.errors import Refused
from tec_evolve.core.record import decode, dump_yaml, parse_json, validate
from tec_evolve.core.task import SPLITS, Task
from tec_evolve.host.cache import Cache
from tec_evolve.host.files import read_file, read_folder, read_yaml, write_file
from tec_evolve.suites.suite import Suite, SuiteFile, seal_of

logger = logging.getLogger(__name__)

SPEC, JUDGE_PROMPT = "suite.yaml", "judge.md"
SPLIT_FILES = tuple(f"{split}.jsonl" for split in SPLITS)
NAMES = (SPEC, JUDGE_PROMPT, *SPLIT_FILES)
MAX_SPLIT_BYTES = 2_000_000_000
HEADER = "# Sealed with the tasks: change it with `tec suite amend`.\n"


class SuiteStore:
    def __init__(self, folder: Path, cache: Cache | None = None) -> None:
        self.folder = folder
        self._cache = cache or Cache()

    def seal_on_disk(self, name: str) -> str:
        return seal_of(*self._read(name))

    def open(self, name: str, seal: str) -> Suite:
        folder = self.folder / name
        if self._staging(name, seal).exists():
            self._finish(name, seal)
        if not (folder / SPEC).exists():
            raise Refused(f"{folder / SPEC} is missing.", "Bring the folder back from your own repository or backup.")
        spec, contents = self._read(name)
        if seal_of(spec, contents) != seal:
            raise Refused(
                f"The sealed suite {name} was edited by hand.",
                f"Undo the edit, or put it on record with `tec suite amend {name} --from-disk -m REASON`.",
            )
        logger.debug("The suite %s matches its seal, %.12s", name, seal)
        return self._cache.get("suite", (name, seal), lambda: _parse(name, spec, contents), is_large=True)

    def open_unsealed(self, name: str) -> Suite:
        return _parse(name, *self._read(name))

    def require_free(self, name: str) -> None:
        if taken := [file for file in NAMES if (self.folder / name / file).exists()]:
            raise Refused(
                f"{self.folder / name / taken[0]} exists, and the ledger does not know it.",
                "Move it out of the way, or choose another name.",
            )

    def save(self, suite: Suite, record: Callable[[], object]) -> None:
        """Stage the files, `record` their seal, then move them in. `open` finishes a move that was cut short."""
        staging = self._staging(suite.name, suite.seal)
        stated = suite.spec.model_dump(include={"format", "normaliser"}) | suite.spec.model_dump(exclude_defaults=True)
        stated["verifier"] = {"kind": suite.spec.verifier.kind, **stated.get("verifier", {})}
        if judge_prompt := stated.pop("judge_prompt", None):
            write_file(staging / JUDGE_PROMPT, judge_prompt.encode())
        files = suite.contents | {SPEC: (HEADER + dump_yaml(stated)).encode()}
        for name in (SPEC, *SPLIT_FILES):
            write_file(staging / name, files.get(name, b""))
        record()
        self._finish(suite.name, suite.seal)

    def set_aside(self, name: str, seal: str) -> Path:
        """A removed suite's files are moved, not deleted."""
        aside = self.folder / ".removed" / f"{name}-{seal[:12]}"
        for file in NAMES:
            path = self.folder / name / file
            if path.exists():
                aside.mkdir(parents=True, exist_ok=True)
                path.replace(aside / file)
        if (self.folder / name).exists() and not read_folder(self.folder / name):
            (self.folder / name).rmdir()
        return aside

    def _staging(self, name: str, seal: str) -> Path:
        return self.folder / f".{name}-{seal[:12]}"

    def _finish(self, name: str, seal: str) -> None:
        staging, folder = self._staging(name, seal), self.folder / name
        folder.mkdir(exist_ok=True)
        # Another command may be finishing the same move.
        for file in NAMES:
            with suppress(FileNotFoundError):
                (staging / file).replace(folder / file)
        with suppress(OSError):
            staging.rmdir()

    def _read(self, name: str) -> tuple[SuiteFile, dict[str, bytes]]:
        """The suite's settings, and the content of each split's file that is not empty."""
        contents = {}
        for file in SPLIT_FILES:
            path = self.folder / name / file
            data = read_file(path, MAX_SPLIT_BYTES) if path.exists() else b""
            if data:
                contents[file] = data
        spec, prompt = read_yaml(SuiteFile, self.folder / name / SPEC), self.folder / name / JUDGE_PROMPT
        if prompt.exists():
            spec.judge_prompt = decode(read_file(prompt), prompt).replace("\r\n", "\n")
        return spec, contents


def _parse(name: str, spec: SuiteFile, contents: dict[str, bytes]) -> Suite:
    tasks = []
    for split in SPLITS:
        file = f"{split}.jsonl"
        for number, line in enumerate(decode(contents.get(file, b""), f"{name}/{file}").split("\n"), 1):
            if line.strip():
                where = f"Line {number} of {name}/{file}"
                task = validate(Task, parse_json(line, where), where)
                task.split = split
                tasks.append(task)
    return Suite(name, spec, tasks)
