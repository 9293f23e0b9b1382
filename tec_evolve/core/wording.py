"""The ways that numbers are put into sentences, so that they read the same everywhere."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from tec_evolve.core.attempt import Spend

# Spaces, controls, format characters, and marks that have no letter to sit on.
INVISIBLE_CATEGORIES = ("Zs", "Zl", "Zp", "Cc", "Cf", "Cs", "Mn", "Me")
# Hangul's fillers, blank symbols, and the code points that Unicode reserves for more invisible characters.
OTHER_INVISIBLE = re.compile("[\u115f\u1160\u3164\uffa0\u2800\U0001d159\u2065\ufff0-\ufffc\U000e0000-\U000e0fff]")


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing of it."""
    return all(unicodedata.category(char) in INVISIBLE_CATEGORIES or OTHER_INVISIBLE.match(char) for char in text)


def command_to_add(suite: str, is_mined: bool, split: str = "", file: str = "FILE") -> str:
    """A mined suite grows from its repository's history, and never from a file."""
    command = f"tec suite mine {suite} --test COMMAND --limit N" if is_mined else f"tec suite add {suite} {file}"
    return f"{command} --split {split}" if split else command


def count(number: int, noun: str, plural: str = "") -> str:
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def points(gain: float) -> str:
    return f"{100 * gain + 0.0:+.1f}"


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    if cost >= 0.1 or not cost:
        return f"${cost:,.2f}"
    decimals = 3 if cost >= 0.01 else 6
    return f"${cost:.{decimals}f}".rstrip("0")


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def tokens_spent(spend: Spend) -> str:
    if spend.total_tokens is not None:
        return count(spend.tokens, "token")
    return f"at least {count(spend.tokens, 'token')}" if spend.tokens else "tokens unknown"


def money_spent(spend: Spend) -> str:
    if spend.cost is None and round(spend.partial_cost, 6) > 0:
        return f"at least {money(spend.partial_cost)}"
    return money(spend.cost)


def spent(spend: Spend) -> str:
    return f"{count(spend.calls, 'call')}, {tokens_spent(spend)}, {money_spent(spend)}"


def listing(names: Iterable[str], most: int = 5) -> str:
    items = list(names)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def excerpt(text: str, most: int = 80) -> str:
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"


def both_ends(text: str, most: int) -> str:
    """About `most` characters of it, with their line breaks: its start, its end, and how much lies between."""
    if len(text) <= most:
        return text
    start, end = text[: most // 2], text[len(text) - most // 2 :]
    return f"{start}\n[… {count(len(text) - len(start) - len(end), 'character')} left out …]\n{end}"


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many characters, tokens or messages they share at their start."""
    for position, (ours, theirs) in enumerate(zip(first, second, strict=False)):
        if ours != theirs:
            return position
    return min(len(first), len(second))


def from_difference(first: str, second: str, most: int) -> tuple[str, str]:
    """Both texts in at most `most` characters. If they differ only further on, their common start is left out."""
    common = common_start(first, second)
    start = 0
    if first != second and common > most // 2 and max(len(first), len(second)) > most:
        start = common - most // 4
    return _part(first, start, most), _part(second, start, most)


def _part(text: str, start: int, most: int) -> str:
    part = f"…{text[start:]}" if start else text
    return part if len(part) <= most else part[: most - 1] + "…"
