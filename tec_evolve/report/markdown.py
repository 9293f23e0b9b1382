"""A version's story as Markdown, for a pull request."""

import re

from tec_evolve.core.verdict import Verdict
from tec_evolve.core.wording import excerpt, spent
from tec_evolve.lab.history import Story
from tec_evolve.report import verdicts
from tec_evolve.report.screen import MARKS, person, plain

# GitHub takes 65,536 characters in a comment.
DIFF_LINES, FILES_SHOWN = 40, 8


def markdown(story: Story) -> str:
    verdict = story.verdict
    lines = [f"### {_text(f'{story.capacity}@{story.version}')}: {verdict.verdict if verdict else story.status}", ""]
    lines += [f"{_text(story.reason)} ({_text(person(story.by))})", ""]
    lines += _verdict(verdict) if verdict else ["It has no verdict.", ""]
    for file in story.diff[:FILES_SHOWN]:
        cut = [f"@@ and {len(file.lines) - DIFF_LINES} more lines @@"] * (len(file.lines) > DIFF_LINES)
        lines += [
            f"**{_text(file.path)}** ({file.change})",
            "",
            _block([*(line[:160] for line in file.lines[:DIFF_LINES]), *cut]),
            "",
        ]
    lines += [f"And {len(story.diff) - FILES_SHOWN} more files.", ""] * (len(story.diff) > FILES_SHOWN)
    rows = [
        ["fixed" if flip.fixed else "broke", *(excerpt(text, 120) for text in (flip.input, flip.before, flip.after))]
        for flip in story.flips
    ]
    return "\n".join([*lines, *_table(["Open task", "Input", story.parent or "", story.version], rows)])


def _verdict(verdict: Verdict) -> list[str]:
    rows = [
        [f"{MARKS[check.status]} {name}", " ".join([check.summary, *check.notes])]
        for name, check in verdict.checks.items()
    ]
    headline, terms = verdicts.headline(verdict), f"Against {verdict.parent} · {verdicts.terms(verdict)}."
    lines = [f"**{_text(headline[0].upper() + headline[1:])}** {_text(terms)}", ""]
    lines += [f"> **Flag:** {_text(flag)}\n" for flag in verdict.flags]
    usage = _table(["Median / 95th", "Cost", "Tokens", "Time", "Reliability"], verdicts.usage_rows(verdict))
    return [*lines, *_table(["Check", "Result"], rows), *usage, _text(f"Judging took {spent(verdict.spend)}."), ""]


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (header, *rows)]
    return [lines[0], "|" + "---|" * len(header), *lines[1:], ""] if rows else []


def _text(text: str) -> str:
    """One line in which nothing is markup, a link or a mention."""
    line = re.sub(r"[\\`*_\[\]<>|~$&!#]|^[-+=]|(?<=^\d)[.)]", r"\\\g<0>", " ".join(plain(text).split()))
    return re.sub(r"(?<!\w)@|:(?=//)|(?<=www)\.|(?<=\\#)(?=\d)", "\\g<0>\u2060", line)


def _block(lines: list[str]) -> str:
    body = plain("\n".join(lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{fence}diff\n{body}\n{fence}"
