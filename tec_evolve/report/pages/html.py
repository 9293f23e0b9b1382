"""The templates, which escape everything. The pages hold no script and load nothing."""

import json
import re
from functools import cache, partial
from typing import Any

from markupsafe import Markup, escape

from tec_evolve.core import wording
from tec_evolve.core.capacity import shown_path
from tec_evolve.core.verdict import GAIN_GOALS
from tec_evolve.report import (
    history,
    improve,
    next_steps,
    overview,
    queue,
    screen,
    searches,
    turns,
    verdicts,
)
from tec_evolve.report.pages import attempts, direction, plots, worth

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; base-uri 'none'"


def page(template: str, **values: Any) -> str:
    return direction.with_isolates(screen.plain(_page_templates().get_template(f"{template}.html").render(values)))


def around_difference(text: str, other: str) -> tuple[str, str, str]:
    """The start that it shares with the other, the part that differs, and the end that they share."""
    start = wording.common_start(text, other)
    end = len(text) - wording.common_start(text[start:][::-1], other[start:][::-1])
    return text[:start], text[start:end], text[end:]


def _whole_dates(text: str) -> Markup:
    """A browser would break a date at its hyphens."""
    return Markup(re.sub(r"\d{4}-\d\d-\d\d", r"<time>\g<0></time>", str(escape(direction.with_marks(text)))))


@cache
def _page_templates() -> Any:
    return templates().overlay(finalize=direction.with_marks, cache_size=-1)


def _with_code(text: str) -> Markup:
    """Messages put commands between backticks, as the terminal shows them."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(direction.with_marks(text)))))


@cache
def templates() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("tec_evolve.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {
        "plots": plots,
        "effects": worth,
        "shown_path": shown_path,
        "Outline": verdicts.Outline,
        "next_steps": next_steps,
        "queue": queue,
        "improve": improve,
        "history": history,
        "searches": searches,
        "turns": turns,
        "attempts": attempts,
        "rollout_text": overview.rollout_text,
        "gain_text": screen.gain_text,
        "from_difference": wording.from_difference,
        "around_difference": around_difference,
        "gain_goals": GAIN_GOALS,
        "marks": screen.MARKS,
        "count": wording.count,
        "policy": POLICY,
    }
    environment.filters |= {
        name: getattr(wording, name) for name in ("points", "spent", "tokens_spent", "excerpt", "duration")
    }
    environment.filters |= {
        "when": lambda moment: _whole_dates(screen.when(moment)),
        "whole_dates": _whole_dates,
        "diff_line": direction.diff_line,
        "with_code": _with_code,
        "person": screen.person,
        "interval": screen.interval,
        "json": partial(json.dumps, indent=1, ensure_ascii=False),
        "percent": screen.percent,
    }
    return environment
