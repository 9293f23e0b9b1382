"""Who is acting: a git identity, which is a name and not an authentication."""

import getpass
import os
from dataclasses import dataclass
from pathlib import Path

import git


@dataclass(frozen=True)
class Identity:
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>" if self.email else self.name


def identity_in(folder: Path) -> Identity:
    def setting(key: str) -> str:
        variable = os.environ.get(f"GIT_AUTHOR_{key.upper()}")
        return variable or str(git.Git(folder).config("--get", f"user.{key}", with_exceptions=False))

    return Identity(setting("name") or getpass.getuser(), setting("email"))
