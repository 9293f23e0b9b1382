"""The files of a capacity as people edit them: in registry/NAME, or where their agent already reads them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import yaml

from tec_evolve.core.capacity import DESIGN, PROMPT, Capacity, design_file
from tec_evolve.core.design import Design, Places
from tec_evolve.core.errors import BadInput
from tec_evolve.core.parsing import decode, dump_yaml, parse_mapping, validate
from tec_evolve.host.files import read_file, read_folder, read_yaml, write_file

SKILLS = "skills/"


@dataclass
class Refresh:
    left: list[Path] = field(default_factory=list)
    """Edited by hand, and so not brought up to date."""
    set_aside: list[Path] = field(default_factory=list)


class WorkingCopy:
    def __init__(self, lab: Path, name: str, places: Places | None = None) -> None:
        self.lab, self.folder = lab, lab / "registry" / name
        self.places = places or self._stated_places()

    def _stated_places(self) -> Places:
        """The last places seen are remembered, so that a lost or broken capacity.yaml cannot misdirect a rollback."""
        path, memo = self.folder / DESIGN, self.lab / "registry" / ".history" / f"{self.folder.name}.places"
        remembered = read_yaml(Places, memo) if memo.exists() else Places()
        try:
            stated = parse_mapping(decode(read_file(path), path), path)
        except BadInput:
            return remembered
        places = validate(Places, stated.get("files") or {}, f"{path}, files")
        if places != remembered and memo.parent.exists():
            with suppress(OSError):
                write_file(memo, dump_yaml(places.model_dump()).encode())
        return places

    def path(self, name: str) -> Path:
        if name == PROMPT and self.places.prompt:
            return self.lab / self.places.prompt
        if name.startswith(SKILLS) and self.places.skills:
            return self.lab / self.places.skills / name.removeprefix(SKILLS)
        return self.folder / name

    def read(self) -> Capacity:
        files = {name: data for name, data in read_folder(self.folder).items() if self.path(name) == self.folder / name}
        if self.places.prompt and self.path(PROMPT).exists():
            files[PROMPT] = read_file(self.path(PROMPT))
        if self.places.skills:
            files |= {SKILLS + name: data for name, data in read_folder(self.lab / self.places.skills).items()}
        with suppress(KeyError, BadInput):  # A broken one is reported when it is used, and can be restored.
            files[DESIGN] = _without_places(files[DESIGN])
        return Capacity(files)

    def read_whole(self) -> Capacity:
        """For a proposal: a place that is gone is a mistake, not the removal of all that was in it."""
        for path in [self.folder, *(self.lab / place for place in (self.places.prompt, self.places.skills) if place)]:
            if not path.exists():
                raise BadInput(f"{path} is missing.", f"Bring it back with `tec restore {self.folder.name}`.")
        return self.read()

    def differences(self, version: Capacity) -> list[str]:
        return self.read().paths_changed_from(version)

    def refresh(self, target: Capacity, stored: Callable[[bytes], bool], displace: Callable[[str], bool]) -> Refresh:
        """Make the files those of `target`.

        Content that no version has `stored` is a hand edit. It stays, or is moved aside where `displace` says so.
        """
        result, on_disk = Refresh(), self.read().files
        aside = self.folder / ".kept" / datetime.now().strftime("%Y%m%d-%H%M%S-%f")
        # Removals first: a file may give way to a folder of the same name.
        for name in sorted(self.differences(target), key=lambda name: name in target.files):
            if name in on_disk and not stored(on_disk[name]):
                if not displace(name):
                    result.left.append(self.path(name))
                    continue
                write_file(aside / name, on_disk[name])
                result.set_aside.append(aside / name)
            if name in target.files:
                self.write(name, target.files[name])
            else:
                self._remove(name)
        return result

    def write(self, name: str, data: bytes) -> None:
        if name == DESIGN and (places := self.places.model_dump(exclude_none=True)):
            data += dump_yaml({"files": places}).encode()
        write_file(self.path(name), data)

    def _remove(self, name: str) -> None:
        path = self.path(name)
        path.unlink()
        with suppress(OSError):
            for folder in path.parents[: name.count("/") - name.startswith(SKILLS)]:
                folder.rmdir()


def _without_places(data: bytes) -> bytes:
    """capacity.yaml as a version holds it: the `files` block belongs to this checkout, and the rest stays as typed."""
    text = decode(data, DESIGN)
    stated = parse_mapping(text, DESIGN)
    root = yaml.compose(text, yaml.SafeLoader)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        return design_file(validate(Design, stated, DESIGN).but(files=None))
    lines = text.splitlines(keepends=True)
    for key, value in root.value if root else []:
        if key.value == "files":
            last = value.value[-1][1] if isinstance(value, yaml.MappingNode) and not value.flow_style else value
            del lines[key.start_mark.line : last.end_mark.line + 1]
    kept = "".join(lines)
    return (kept if kept.endswith("\n") else kept + "\n").encode()
