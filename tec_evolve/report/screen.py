"""The terminal. Everything passes through `plain`, so that text from users and models stays text."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console
from rich.text import Text

from tec_evolve.core.verdict import Gain
from tec_evolve.core.wording import points
from tec_evolve.host.secrets import redact

Piece = str | tuple[str, str]
"""Text, or text and its style."""

# Control characters, and those that turn the direction of the text round.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
IN_ASCII = str.maketrans({"✓": "+", "✗": "x", "·": "-", "×": "x", "…": "...", "α": "alpha", "→": "->"})
COLOURS = {
    **dict.fromkeys(("pass", "passed", "live", "ok"), "green"),
    **dict.fromkeys(("fail", "failed", "error", "problem"), "red"),
    **dict.fromkeys(("inconclusive", "warning", "rolled back"), "yellow"),
    "candidate": "cyan",
}
MARKS = {
    "pass": "✓",
    "ok": "✓",
    "fail": "✗",
    "problem": "✗",
    "error": "!",
    "warning": "!",
    "inconclusive": "?",
    "skipped": "·",
}
NARROWEST_COLUMN = 24


def plain(text: str) -> str:
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), redact(text).replace("\r\n", "\n"))


def coloured(status: str, text: str | None = None) -> tuple[str, str]:
    return status if text is None else text, COLOURS.get(status, "dim")


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def person(identity: str) -> str:
    return identity.partition(" <")[0]


def interval(gain: Gain | None) -> str:
    return f"{points(gain.mean)} ({points(gain.low)} to {points(gain.high)})" if gain else ""


class Screen:
    def __init__(self, stderr: bool = False, hints: bool = True) -> None:
        self._hints = hints
        self.console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)

    def text(self, *pieces: Piece) -> Text:
        text = Text()
        for content, style in (piece if isinstance(piece, tuple) else (piece, "") for piece in pieces):
            shown = plain(content)
            text.append(shown if self.console.encoding.startswith("utf") else shown.translate(IN_ASCII), style)
        return text

    def say(self, *pieces: Piece, indent: int = 0) -> None:
        self._hanging(Text(" " * indent), self.text(*pieces))

    def _hanging(self, start: Text, text: Text) -> None:
        """The text wraps beside its start. A pipe gets whole lines, so that they can be searched."""
        room = self.console.width - start.cell_len
        wraps = self.console.is_terminal and room >= NARROWEST_COLUMN
        lines = text.wrap(self.console, room, overflow="fold") if wraps else text.split("\n", allow_blank=True)
        for number, line in enumerate(lines):
            whole = (Text(" " * start.cell_len) if number else start) + line
            whole.rstrip()
            self.console.print(whole, soft_wrap=True)

    def heading(self, title: str) -> None:
        self.say()
        self.say((title, "bold"))

    def notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.say(("Note: ", "yellow"), note)

    def next(self, command: str, why: str = "") -> None:
        if not self._hints:
            return
        self.say()
        if why:
            self.say(why)
        self.console.print(self.text(("Next: ", "dim"), (command, "bold cyan")), soft_wrap=True)

    def table(self, rows: Iterable[Sequence[Piece]], header: Sequence[str] = ()) -> None:
        """Only the last column wraps."""
        cells = [
            [self.text(cell) for cell in row]
            for row in ([[(name, "dim") for name in header]] if header else []) + list(rows)
        ]
        columns = [column for column in zip(*cells, strict=True) if any(cell.plain for cell in column[bool(header) :])]
        widths = [max(cell.cell_len for cell in column) for column in columns[:-1]]
        for *first, last in zip(*columns, strict=True):
            padded = (cell + " " * (2 + width - cell.cell_len) for cell, width in zip(first, widths, strict=True))
            self._hanging(Text.assemble("  ", *padded), last)
