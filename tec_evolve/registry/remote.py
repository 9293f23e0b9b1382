"""Share the ledger through any git remote, under a ref of its own, so that no branch there is touched."""

import os
import re
from pathlib import Path

import git

from tec_evolve.core.errors import BadInput, Refused, Unfinished
from tec_evolve.core.wording import excerpt
from tec_evolve.host.secrets import redact
from tec_evolve.registry.store import SETTINGS, Store

SHARED = "refs/tec/shared"
"""The ledger as the remote last had it, verified."""
INCOMING = "refs/tec/incoming"
SECONDS = 120
# A hook's variables would aim git at the user's repository. Those for logging in are kept.
AIMING = (
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_WORK_TREE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_QUARANTINE_PATH",
)


class Remote:
    def __init__(self, store: Store, stated: str, lab: Path, lab_id: str) -> None:
        """`stated` is an address, a path from the lab's folder, or the name of a remote of the user's repository."""
        if stated.startswith("-") or "::" in stated or not re.fullmatch(r"[\w-]+", lab_id):
            raise BadInput(f"{stated!r} is not the address of a git remote for the lab {lab_id!r}.")
        self._store, self._lab, self._ref = store, lab, f"refs/tec/{lab_id}/ledger"
        self._address = git.Git(lab).remote("get-url", "--", stated, with_exceptions=False) or stated
        self.name = _without_password(stated)

    def fetch(self) -> str | None:
        """Into INCOMING. None when the remote has no history of this lab."""
        status, said = self._run(
            "fetch", "--no-tags", "--no-write-fetch-head", "--", self._address, f"+{self._ref}:{INCOMING}"
        )
        if status and "couldn't find remote ref" not in said:
            raise self._unreachable(said)
        self._store.close()
        return None if status else self._store.resolve(INCOMING)

    def push(self, head: str) -> None:
        status, said = self._run("push", "--no-follow-tags", "--no-signed", "--", self._address, f"{head}:{self._ref}")
        if status and re.search(r"non-fast-forward|fetch first|cannot lock ref", said):
            raise Refused(f"{self.name} has events that you lack.", "Run `tec pull`, then push again.")
        if status:
            raise self._unreachable(said)

    def _run(self, *arguments: str) -> tuple[int, str]:
        """With the user's own settings, for their credentials, but never their hooks."""
        settings = SETTINGS | {"transfer.fsckObjects": "true", "maintenance.auto": "false"}
        words = ["env", *(word for name in AIMING if name in os.environ for word in ("-u", name)), "git"]
        words += [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        env = {"GIT_DIR": str(self._store.path), "GIT_OBJECT_DIRECTORY": str(self._store.path / "objects")}
        options = {"with_extended_output": True, "with_exceptions": False, "kill_after_timeout": SECONDS}
        status, _, said = git.Git(self._lab).execute([*words, *arguments], env=env, **options)  # type: ignore[call-overload]
        return status, said

    def _unreachable(self, said: str) -> Unfinished:
        cause = f"Cannot exchange the ledger with {self.name}: {excerpt(_without_password(said), 200)}"
        return Unfinished(cause, "Check the address and your git credentials.")


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/@\s]*@", "", redact(text))


def unpushed(store: Store, head: str) -> int:
    shared = store.resolve(SHARED)
    return int(store.run("rev-list", "--count", "--first-parent", head, *([f"^{shared}"] if shared else [])))
