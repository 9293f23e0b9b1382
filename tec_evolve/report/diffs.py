"""Differences between versions: whole for `tec diff`, and shortened for other commands."""

from collections.abc import Sequence

from tec_evolve.core.wording import count, excerpt
from tec_evolve.lab.history.diff import Diff
from tec_evolve.registry.file_diffs import FileDiff
from tec_evolve.report.screen import Screen

LINE_STYLES = {"+": "green", "-": "red", "@": "dim cyan"}
BRIEF_FILES = 8
BRIEF_LINES = 12
BRIEF_LINE_LENGTH = 300


def diff(screen: Screen, diff: Diff) -> None:
    title = f"From {diff.old} to {diff.new}"
    if not diff.files:
        title += ": no difference."
    screen.say((title, "dim"))
    for file in diff.files:
        _file(screen, file, file.lines, indent=0)


def brief(screen: Screen, files: Sequence[FileDiff], command: str) -> None:
    """The first lines of the first files. `command` is the one that shows the rest."""
    for file in files[:BRIEF_FILES]:
        lines = [_shortened(line) for line in file.lines if not line.startswith("@@ -")]
        _file(screen, file, lines[:BRIEF_LINES], indent=2)
        if len(lines) > BRIEF_LINES:
            screen.say((f"… and {count(len(lines) - BRIEF_LINES, 'more line')}: {command}", "dim"), indent=2)
    if len(files) > BRIEF_FILES:
        screen.say((f"… and {count(len(files) - BRIEF_FILES, 'more file')}: {command}", "dim"), indent=2)


def of_attempt(screen: Screen, diff: str, indent: int, most_lines: int | None = None) -> None:
    """With `most_lines`, only the files' names and the first changed lines."""
    lines = diff.splitlines() or ["It changed no file."]
    if most_lines:
        lines = [_shortened(line) for line in lines if not line.startswith((" ", "@@ -", "--- /dev/null", "\\"))]
    for line in lines[:most_lines]:
        style = "bold" if line.startswith(("--- ", "+++ ")) else LINE_STYLES.get(line[:1], "")
        screen.say((line, style), indent=indent)
    if most_lines and len(lines) > most_lines:
        screen.say((f"… and {count(len(lines) - most_lines, 'more line')}", "dim"), indent=indent)


def _file(screen: Screen, file: FileDiff, lines: Sequence[str], indent: int) -> None:
    screen.say((file.title, "bold"), (f" ({file.change})", "dim"), indent=indent)
    for line in lines:
        screen.say((line, LINE_STYLES.get(line[:1], "")), indent=indent)


def _shortened(line: str) -> str:
    if len(line) <= BRIEF_LINE_LENGTH:
        return line
    sign, text = line[0], line[1:]
    return sign + excerpt(text, BRIEF_LINE_LENGTH)
