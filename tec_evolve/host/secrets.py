"""Keep the keys in the environment out of everything that is stored or shown."""

import os
import re

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Stand-ins such as "anything" are ordinary words, and must not be struck from prompts and replies.
LOOKS_SECRET = re.compile(r"sk-.{4,}|(?=.*\d)(?=.*[A-Za-z])\S{8,}|\S{20,}")


def secrets() -> dict[str, str]:
    named = ((name, os.environ[name].strip()) for name in os.environ if SECRET_NAME.search(name))
    return {name: value for name, value in named if LOOKS_SECRET.fullmatch(value)}


def redact(text: str, known: dict[str, str] | None = None) -> str:
    for name, value in (secrets() if known is None else known).items():
        text = text.replace(value, f"[{name}]")
    return text
