"""Confine code that a model wrote: no network, no keys, no sight of the lab, and writes to its workspace only."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tec_evolve.core.errors import AttemptError, Refused
from tec_evolve.host.process import Finished

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
MAX_FILE_BYTES = 100_000_000
REMEDY = "Install bubblewrap (`apt install bubblewrap`), or accept the risk with `allow_unsandboxed: true` in tec.yaml."


def available() -> bool:
    program = shutil.which("bwrap")
    return program is not None and _works(program)


@cache
def _works(program: str) -> bool:
    trial = subprocess.run([program, "--unshare-all", "--ro-bind", "/", "/", "true"], capture_output=True, check=False)
    return trial.returncode == 0


def require(allow_unsandboxed: bool) -> None:
    if not allow_unsandboxed and not available():
        raise Refused("Code that a model may have written is to be run, and no sandbox works here.", REMEDY)


def require_started(finished: Finished) -> None:
    if finished.status and finished.stderr.startswith("bwrap: "):
        raise AttemptError(f"The sandbox did not start: {finished.complaint}")


def environment(workspace: Path) -> dict[str, str]:
    path = os.pathsep.join([str(Path(sys.executable).parent), "/usr/local/bin", os.defpath])
    return {"PATH": path, "HOME": str(workspace), "LANG": "C.UTF-8"}


def confine(command: Sequence[str], workspace: Path, lab: Path, memory_mb: int) -> list[str]:
    """The command under its limits and, where bubblewrap works, inside it. Call `require` first."""
    limits = f'ulimit -v {memory_mb * 1024}; ulimit -f {MAX_FILE_BYTES // 512}; exec "$@"'
    limited = ["/bin/sh", "-c", limits, "sh", *command]
    if not available():
        return limited
    mounts = [word for path in SYSTEM for word in ("--ro-bind-try", path, path)]
    mounts += ["--proc", "/proc", "--dev", "/dev", "--size", str(MAX_FILE_BYTES), "--tmpfs", "/tmp"]
    if any(lab.is_relative_to(path) for path in SYSTEM):
        mounts += ["--tmpfs", str(lab)]
    mounts += [word for path in sorted({sys.base_prefix, sys.prefix}) for word in ("--ro-bind", path, path)]
    mounts += ["--bind", str(workspace), str(workspace), "--remount-ro", "/dev", "--remount-ro", "/"]
    isolation = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    return [shutil.which("bwrap") or "bwrap", *isolation, *mounts, "--chdir", str(workspace), *limited]


def away_from_lab(command: Sequence[str], folder: Path, lab: Path, extra: Sequence[str]) -> list[str]:
    """For a program of the user's that must not see held-out tasks. It keeps its network and its keys.

    It sees only what is listed, because the user's repository and the imported files hold those tasks too.
    """
    project = next((parent for parent in reversed([lab, *lab.parents]) if (parent / ".git").exists()), lab)
    program = Path(shutil.which(command[0]) or command[0]).resolve()
    shown = [
        *SYSTEM,
        "/etc",
        str(Path("/etc/resolv.conf").resolve()),
        *(str(Path(path).expanduser().resolve()) for path in extra),
    ]
    mounts = ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", str(Path.home())]
    mounts += [word for path in shown for word in ("--ro-bind-try", path, path)]
    mounts += ["--tmpfs", str(project)]
    needed = [path for path in (sys.base_prefix, sys.prefix, str(program)) if not lab.is_relative_to(path)]
    mounts += [word for path in dict.fromkeys(needed) for word in ("--ro-bind-try", path, path)]
    isolation = ["--unshare-all", "--share-net", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    return [shutil.which("bwrap") or "bwrap", *isolation, *mounts, "--bind", str(folder), str(folder), *command]
