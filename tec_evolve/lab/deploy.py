"""Use a version in a program: straight from a lab, or from an exported folder."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.errors import AttemptError, BadInput, Refused, Unfinished
from tec_evolve.core.parsing import decode, parse_json, validate
from tec_evolve.core.progress import Observer
from tec_evolve.core.record import FORMAT, Record
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import Message, View
from tec_evolve.host.files import checked_path, read_folder, write_file
from tec_evolve.host.secrets import redact
from tec_evolve.lab.home import Home, find_root
from tec_evolve.models.meter import Meter
from tec_evolve.runtime.assemble import assemble

MANIFEST = "tec-export.json"


class Manifest(Record):
    format: int = FORMAT
    capacity: str
    version: str
    digest: str
    input_name: str


class Loaded:
    """One version of a capacity, as it was when it was loaded."""

    def __init__(self, manifest: Manifest, capacity: Capacity, root: Path, lab_settings: Settings) -> None:
        self._manifest, self._capacity, self._root, self._lab_settings = manifest, capacity, root, lab_settings
        self.name, self.version, self.digest = manifest.capacity, manifest.version, manifest.digest
        self.prompt = decode(capacity.files.get("prompt.md", b""), "prompt.md")
        self.model = capacity.design.model
        self.settings: dict[str, Any] = capacity.design.settings.model_dump(exclude_none=True)

    def __repr__(self) -> str:
        return f"<{self.name}@{self.version}>"

    def messages(self, input: str | list[Message] = "", *, choices: Sequence[str] = (), **inputs: str) -> list[Message]:
        """The messages that the gate sent for such a task. Keyword arguments are its named inputs."""
        if self._capacity.workflow:
            raise Refused(f"{self.name} is a workflow, and no one call stands for it.", "Run it with `answer`.")
        return assemble(self._capacity, self._view(input, choices, {}, inputs)).messages

    def answer(
        self,
        input: str | list[Message] = "",
        *,
        choices: Sequence[str] = (),
        files: Mapping[str, str] | None = None,
        **inputs: str,
    ) -> str:
        """Run it as the gate did, with its tools, workflow and children, under the budget of one task."""
        from tec_evolve.models.gateway import Gateway
        from tec_evolve.runtime.agents import Agents
        from tec_evolve.runtime.episode import DEFAULT_BUDGET, Episode

        if self._capacity.design.agent:
            raise Refused(f"{self.name} is an outside agent.", "Run its own program.")
        view, budget = (
            self._view(input, choices, files or {}, inputs),
            self._lab_settings.limits.task.over(DEFAULT_BUDGET),
        )
        gateway, seed = Gateway(self._lab_settings, Meter()), secrets.randbits(32)
        try:
            output = Agents().run(Episode(self._capacity, view, budget, gateway, self._root, Places(), seed))
        except AttemptError as error:
            raise Unfinished(redact(str(error))) from None
        if output.fault:
            raise Unfinished(output.fault)
        return output.text

    def _view(
        self, input: str | list[Message], choices: Sequence[str], files: Mapping[str, str], inputs: dict[str, str]
    ) -> View:
        name = self._manifest.input_name
        stated = {"input": input or inputs.pop(name, ""), "input_name": name, "inputs": inputs}
        paths = {checked_path(path): text for path, text in files.items()}
        return validate(View, stated | {"choices": list(choices), "files": paths}, "The task")


def load(name: str | Path, lab: str | Path | None = None) -> Loaded:
    """The live version of a capacity, or `NAME@vN`, or an exported folder. It calls no model."""
    if lab is None and (Path(name) / MANIFEST).is_file():
        return Loaded(*_exported(Path(name)), Path.cwd(), Settings(id=""))
    if isinstance(name, Path) or "/" in name:
        raise BadInput(f"{name} is not an exported capacity: it has no {MANIFEST}.", "Make one with `tec export`.")
    with closing(Home(find_root(lab), Observer())) as home:
        return Loaded(*_stored(home, name), home.root, home.settings)


def export(home: Home, reference: str, folder: Path) -> Manifest:
    """An earlier export is replaced, unless it was edited. Only a version that has been live may be deployed."""
    if not (version := home.registry.find(reference)).was_live:
        raise Refused(f"{version} has never been live.", f"Gate and approve it first: `tec gate {version}`.")
    manifest, capacity = _stored(home, reference)
    old = _exported(folder)[1].files if (folder / MANIFEST).is_file() else {}
    if not old and folder.exists() and any(folder.iterdir()):
        raise Refused(f"{folder} is not empty, and is no earlier export.", "Name another folder.")
    for name in old.keys() - capacity.files.keys():
        (folder / name).unlink()
        with suppress(OSError):
            for emptied in (folder / name).parents[: name.count("/")]:
                emptied.rmdir()
    for name, data in {**capacity.files, MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n"}.items():
        write_file(folder / name, data)
    return manifest


def _stored(home: Home, reference: str) -> tuple[Manifest, Capacity]:
    version = home.registry.find(reference)
    input_name = home.registry.capacity(version.capacity).input_name
    manifest = Manifest(capacity=version.capacity, version=version.label, digest=version.digest, input_name=input_name)
    return manifest, home.registry.load(version)


def _exported(folder: Path) -> tuple[Manifest, Capacity]:
    files, where = read_folder(folder), folder / MANIFEST
    manifest = validate(Manifest, parse_json(decode(files.pop(MANIFEST), where), where), where)
    if Capacity(files).digest != manifest.digest:
        raise Refused(
            f"{folder} was edited after {manifest.capacity}@{manifest.version} was exported.",
            "Export it to a new folder.",
        )
    return manifest, Capacity(files)
