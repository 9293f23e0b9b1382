"""The terminal, and progress on it. All passes through `plain`, so that text from users and models stays text."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from tec_evolve.core.attempt import Observer, Spend
from tec_evolve.core.figures import Gain
from tec_evolve.core.wording import count, excerpt, money_spent, points
from tec_evolve.host.secrets import redact

Piece = str | tuple[str, str]
"""Text, or text and its style."""

# Control characters, and those that turn the direction of the text round.
UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
IN_ASCII = str.maketrans({"✓": "+", "✗": "x", "·": "-", "×": "x", "…": "...", "α": "alpha", "→": "->", "±": "+-"})
COLOURS = {
    **dict.fromkeys(("pass", "passed", "live", "ok", "fixed"), "green"),
    **dict.fromkeys(("fail", "failed", "error", "problem", "broken"), "red"),
    **dict.fromkeys(("inconclusive", "warning", "stale", "rolled back", "errored"), "yellow"),
    "candidate": "cyan",
    "rolling out": "cyan",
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
COLUMN_GAP = 2
LOG_SECONDS = 30


def plain(text: str) -> str:
    """The text with keys struck out and control characters written as escapes, such as `\\x1b`."""
    text = redact(text).replace("\r\n", "\n")
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def coloured(status: str, text: str | None = None) -> tuple[str, str]:
    """The text, or else the status itself, in the colour of the status."""
    return (status if text is None else text), COLOURS.get(status, "dim")


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def person(identity: str) -> str:
    """The name in `Name <address>`."""
    return identity.partition(" <")[0]


def interval(gain: Gain | None) -> str:
    return f"{points(gain.mean)} ({points(gain.low)} to {points(gain.high)})" if gain else ""


class Screen:
    """Prints on stdout or stderr. A terminal gets wrapped lines; a pipe gets whole ones, which can be searched."""

    def __init__(self, stderr: bool = False, hints: bool = True) -> None:
        self._hints = hints
        self.console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
        self._ascii_only = self.console.options.ascii_only

    def text(self, *pieces: Piece) -> Text:
        text = Text()
        for piece in pieces:
            content, style = piece if isinstance(piece, tuple) else (piece, "")
            content = plain(content)
            if self._ascii_only:
                content = content.translate(IN_ASCII)
            text.append(content, style)
        return text

    def say(self, *pieces: Piece, indent: int = 0) -> None:
        text = self.text(*pieces)
        room = self._room_after(indent)
        lines = text.wrap(self.console, room, overflow="fold") if room else text.split("\n", allow_blank=True)
        for line in lines:
            line.pad_left(indent)
            self._print(line)

    def _room_after(self, taken: int) -> int | None:
        """The width at which to wrap text that starts `taken` columns in. None means that it is not wrapped."""
        room = self.console.width - taken
        return room if self.console.is_terminal and room >= NARROWEST_COLUMN else None

    def _print(self, line: Text) -> None:
        line.rstrip()
        self.console.print(line, soft_wrap=True)

    def heading(self, title: str) -> None:
        self.say()
        self.say((title, "bold"))

    def note(self, note: str) -> None:
        self.say(("Note: ", "yellow"), note)

    def notes(self, notes: Iterable[str]) -> None:
        for note in notes:
            self.note(note)

    def next(self, command: str, why: str = "") -> None:
        """Suggest the command to run next. It is never wrapped, so that it can be copied."""
        if not self._hints:
            return
        self.say()
        if why:
            self.say(why)
        self.console.print(self.text(("Next: ", "dim"), (command, "bold cyan")), soft_wrap=True)

    def fields(self, values: Mapping[str, str]) -> None:
        """A table of names and values, without the values that are empty."""
        self.table([(name, "dim"), value] for name, value in values.items() if value)

    def table(self, rows: Iterable[Sequence[Piece]], header: Sequence[str] = ()) -> None:
        """Columns that are empty in every row are left out. Only the last column wraps."""
        columns = self._columns(rows, header)
        if not columns:
            return
        widths = [_widest(column) for column in columns]
        taken = sum(widths[:-1]) + COLUMN_GAP * len(columns)
        widths[-1] = self._room_after(taken) or widths[-1]
        table = Table(box=None, show_header=False, padding=(0, 0, 0, COLUMN_GAP))
        for width in widths:
            table.add_column(width=width, overflow="fold")
        for row in zip(*columns, strict=True):
            table.add_row(*row)
        # Line by line, because rich would cut a wide table to the console's width, and pad each line with spaces.
        options = self.console.options.update_width(taken + widths[-1])
        for segments in self.console.render_lines(table, options, pad=False):
            line = Text()
            for segment in segments:
                line.append(segment.text, segment.style)
            self._print(line)

    def _columns(self, rows: Iterable[Sequence[Piece]], header: Sequence[str]) -> list[list[Text]]:
        """The cells of each column that holds anything, under its heading."""
        columns = []
        for number, pieces in enumerate(zip(*rows, strict=True)):
            cells = [self.text(piece) for piece in pieces]
            if not any(cell.plain for cell in cells):
                continue
            if header:
                cells.insert(0, self.text((header[number], "dim")))
            for cell in cells:
                cell.expand_tabs()
            columns.append(cells)
        return columns


def _widest(cells: Iterable[Text]) -> int:
    widest = 1
    for cell in cells:
        for line in cell.plain.split("\n"):
            widest = max(widest, cell_len(line))
    return widest


class BarWithStatus(Progress):
    status = Text()

    def get_renderables(self) -> Iterable[RenderableType]:
        if self.status:
            yield self.status
        yield from super().get_renderables()


class ProgressBar(Observer):
    """What is printed on its `screen` appears above the bar."""

    def __init__(self) -> None:
        self.screen = Screen(stderr=True)
        self._bar = BarWithStatus(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            MofNCompleteColumn(),
            TextColumn("{task.fields[spent]}", markup=False, style="dim"),
            TimeRemainingColumn(compact=True),
            console=self.screen.console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task: TaskID | None = None
        self._title = ""
        self._spent = ""
        self._logged = time.monotonic()

    def stage(self, title: str, attempts: int) -> None:
        if self._task is not None:
            self._bar.remove_task(self._task)
        self._title = self.screen.text(title).plain
        self._task = self._bar.add_task(excerpt(self._title, 34), total=attempts, spent=self._spent)
        if self.screen.console.is_terminal:
            self._bar.start()

    def advance(self, spent: Spend) -> None:
        self._spent = f"{count(spent.calls, 'call')}, {money_spent(spent)}"
        if self._task is not None:
            self._bar.update(self._task, advance=1, spent=self._spent)
        if not self.screen.console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            task = self._bar.tasks[-1]
            self.screen.say(f"{self._title}: {task.completed:.0f} of up to {task.total:.0f}; {self._spent} so far")

    def tell(self, message: str) -> None:
        self.screen.say((message, "dim"))

    def status(self, line: str) -> None:
        self._bar.status = self.screen.text((line, "bold"))

    def warn(self, message: str) -> None:
        self.screen.say(("Warning: ", "yellow"), message)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()


def gain_text(gain: Gain | None) -> str:
    return points(gain.mean) if gain else ""
