"""The ways that numbers are put into sentences, so that they read the same everywhere."""

from collections.abc import Iterable

from tec_evolve.core.attempt import Spend


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def points(gain: float) -> str:
    return f"{100 * gain + 0.0:+.1f}"


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.{3 if cost >= 0.01 else 6}f}".rstrip("0")


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{1000 * seconds:.0f} ms"
    if seconds < 10:
        return f"{seconds:.1f} s"
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def spent(spend: Spend) -> str:
    return f"{count(spend.calls, 'call')}, {count(spend.tokens, 'token')}, {money(spend.cost)}"


def listing(names: Iterable[str], most: int = 5) -> str:
    items = list(names)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def excerpt(text: str, most: int = 80) -> str:
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most and len(text) <= most * 4 else line[: most - 1] + "…"
