"""A bare git repository, shielded from the user's git settings and from a hook's environment."""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import git

from tec_evolve.core.errors import BadInput, Damaged, Unfinished
from tec_evolve.host.files import checked_path, scratch_folder
from tec_evolve.registry.identity import Identity

FOLDER_MODE = 0o040000
FILE_MODE = 0o100644
TREE_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
OBJECTS_KEPT = 64
STALE_LOCK_SECONDS = 2
OLDEST_GIT = (2, 36)
SETTINGS = {"core.fsync": "committed", "core.hooksPath": os.devnull, "gc.auto": "0"}

Entries = dict[str, tuple[int, str]]


class ShieldedGit(git.Git):
    """GitPython can set variables for git but not unset them, and some do harm even when empty."""

    def execute(self, command: Any, *args: Any, **options: Any) -> Any:
        inherited = [name for name in os.environ if name.startswith("GIT_") and name != "GIT_EXEC_PATH"]
        ours = {**self.environment(), **(options.get("env") or {})}
        unset = [word for name in inherited if name not in ours for word in ("-u", name)]
        return super().execute(["env", *unset, *command] if unset else command, *args, **options)


def git_version() -> str:
    version = shielded_git().version_info
    if version < OLDEST_GIT:
        raise BadInput("This git is too old to write safely.", f"Install git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later.")
    return ".".join(map(str, version))


def shielded_git(path: Path | None = None) -> ShieldedGit:
    if not shutil.which("git"):
        raise BadInput("git is not installed, and the registry is a git repository.", "Install git.")
    program = ShieldedGit()
    program.update_environment(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", GIT_NO_REPLACE_OBJECTS="1")
    if path:
        program.update_environment(GIT_DIR=str(path), GIT_OBJECT_DIRECTORY=str(path / "objects"))
    program.set_persistent_git_options(c=[f"{key}={value}" for key, value in SETTINGS.items()])
    return program


class Store:
    """For one thread. Close it: reading keeps a child process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._git = shielded_git(path)
        self._recent: dict[str, bytes] = {}

    def close(self) -> None:
        self._git.clear_cache()

    def run(self, command: str, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        with tempfile.TemporaryFile() as given:
            given.write(stdin.encode())
            given.seek(0)
            try:
                return str(getattr(self._git, command)(*arguments, istream=given, env=env))
            except git.GitCommandError as error:
                said = " ".join(str(error.stderr).split()).removeprefix("stderr: ")
                raise Unfinished(f"git {command} failed in the registry: {said}.", "Nothing was recorded.") from None

    def create(self, branch: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.run("init", "--bare", "--template=", "--object-format=sha1", f"--initial-branch={branch}")

    def resolve(self, name: str) -> str | None:
        try:
            found = self._git.get_object_data(name)[0]
        except ValueError:
            return None
        return found.decode() if isinstance(found, bytes) else found

    def read(self, object_id: str) -> bytes:
        if object_id not in self._recent:
            if len(self._recent) == OBJECTS_KEPT:
                self._recent.clear()
            self._recent[object_id] = self._read(object_id)
        return self._recent[object_id]

    def _read(self, object_id: str) -> bytes:
        try:
            _, _, size, data = self._git.get_object_data(object_id)
        except (ValueError, OSError):
            size, data = -1, b""
        if len(data) != size:
            self.close()
            raise Damaged(f"The registry's object {object_id[:10]} is missing or damaged.", "Run `tec verify`.")
        return data

    def commit_header(self, commit: str) -> tuple[str, list[str]]:
        """Its tree and its parents."""
        lines = [line.split() for line in self.read(commit).split(b"\n\n")[0].decode(errors="replace").splitlines()]
        return lines[0][1], [line[1] for line in lines if line[:1] == ["parent"]]

    def entries(self, tree: str | None) -> Entries:
        found = TREE_ENTRY.findall(self.read(tree)) if tree else []
        return {name.decode(errors="replace"): (int(mode, 8), id_.hex()) for mode, name, id_ in found}

    def find(self, tree: str | None, path: str) -> str | None:
        """A search of each tree's bytes, so that a folder of thousands costs no more than one of ten."""
        for name in path.split("/"):
            data, wanted = self.read(tree) if tree else b"", b" %b\0" % name.encode()
            found = (data.partition(b"%o%b" % (mode, wanted))[2][:20] for mode in (FILE_MODE, FOLDER_MODE))
            tree = next(filter(None, found), b"").hex() or None
        return tree

    def files(self, tree: str, prefix: str = "") -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for name, (mode, object_id) in self.entries(tree).items():
            path = checked_path(prefix + name)
            found |= self.files(object_id, f"{path}/") if mode == FOLDER_MODE else {path: self.read(object_id)}
        return found

    def write_tree(self, files: Mapping[str, bytes], base: str | None = None) -> str:
        """`base` with these files written into it. Only the folders on their paths are touched."""
        with scratch_folder({str(index): data for index, data in enumerate(files.values())}) as folder:
            paths = "".join(f"{folder / str(index)}\n" for index in range(len(files)))
            blobs = self.run("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=paths).split()
        return self._graft(base, dict(zip(map(checked_path, files), blobs, strict=True)))

    def _graft(self, tree: str | None, blobs: Mapping[str, str]) -> str:
        entries = dict(self.entries(tree))
        inner: dict[str, dict[str, str]] = defaultdict(dict)
        for path, blob in blobs.items():
            name, _, rest = path.partition("/")
            if rest:
                inner[name][rest] = blob
            else:
                entries[name] = FILE_MODE, blob
        for name, below in inner.items():
            entries[name] = FOLDER_MODE, self._graft(self.find(tree, name), below)
        kinds = {FOLDER_MODE: "tree", FILE_MODE: "blob"}
        listing = "".join(f"{mode:o} {kinds[mode]} {id_}\t{name}\0" for name, (mode, id_) in entries.items())
        return self.run("mktree", "-z", "--missing", stdin=listing)

    def write_commit(self, tree: str, parents: Sequence[str], message: str, author: Identity) -> str:
        who = {"NAME": author.name, "EMAIL": author.email}
        env = {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in who.items()}
        flags = [word for parent in parents for word in ("-p", parent)]
        return self.run("commit-tree", tree, *flags, stdin=message.replace("\0", ""), env=env)

    def move(self, ref: str, new: str, old: str | None = None) -> None:
        """With `old` ("" for no ref yet), a compare-and-swap. The caller holds the registry's own lock."""
        self._clear_stale_lock(self.path / f"{ref}.lock")
        self._clear_stale_lock(self.path / "HEAD.lock")
        self.run("update-ref", ref, new, *([] if old is None else [old]))

    @staticmethod
    def _clear_stale_lock(lock: Path) -> None:
        # A git that outlived its killed parent needs milliseconds; a lock older than that has no owner.
        with suppress(FileNotFoundError):
            time.sleep(min(STALE_LOCK_SECONDS, max(0, lock.stat().st_mtime + STALE_LOCK_SECONDS - time.time())))
            lock.unlink()

    def holds(self, data: bytes) -> bool:
        return self.resolve(hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()) is not None

    def merge_text(self, ours: bytes, base: bytes, theirs: bytes, labels: Sequence[str]) -> tuple[bytes, bool]:
        """A three-way merge of lines, and whether it is clean. A conflict is shown between git's markers."""
        with scratch_folder({"ours": ours, "base": base, "theirs": theirs}) as folder:
            arguments = [word for label in labels for word in ("-L", label)]
            arguments += [str(folder / name) for name in ("ours", "base", "theirs")]
            status, _, _ = self._git.merge_file("--diff3", *arguments, with_extended_output=True, with_exceptions=False)
            return (folder / "ours").read_bytes(), status == 0
