"""What `tec push` and `tec pull` print, and what `tec report` writes as Markdown and as JUnit XML."""

import re

from markupsafe import Markup

from tec_evolve.core.errors import Refused
from tec_evolve.core.wording import count, excerpt, from_difference
from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.share.push_pull import Exchange
from tec_evolve.report.pages.html import templates
from tec_evolve.report.screen import Screen, plain

DIFF_LINES = 40
MARKUP = re.compile(r"[\\`*_\[\]<>|~$&!#]|^[-+=]|(?<=^\d)[.)]")
# GitHub links @name, https://, www. and #12 even when they are escaped. An invisible character inside them stops it.
LINK_OR_MENTION = re.compile(r"(?<!\w)@|:(?=//)|(?<=www)\.|(?<=\\#)(?=\d)")
WORD_JOINER = "\u2060"


def exchange(screen: Screen, exchange: Exchange) -> None:
    if exchange.sent:
        screen.say(f"Sent {count(exchange.sent, 'event')} to {exchange.remote}.")
    elif exchange.received:
        screen.say(f"Received {count(exchange.received, 'event')} from {exchange.remote}.")
    else:
        screen.say(f"Nothing is new at {exchange.remote}.")
    screen.table([name, (f"{label} is live", "green")] for name, label in exchange.live.items())
    screen.notes(exchange.notes)
    if exchange.unpushed:
        screen.next("tec push", f"{count(exchange.unpushed, 'event')} not pushed.")


def markdown(story: Story) -> str:
    flip_rows = []
    for flip in story.flips:
        flip_rows.append([flip.change, excerpt(flip.input, 120), *from_difference(flip.before, flip.after, 120)])
    template = templates().overlay(autoescape=False, finalize=_markdown_text).get_template("report.md")
    text: str = template.render(story=story, flip_rows=flip_rows, fenced_diff=_fenced_diff)
    return text.removesuffix("\n")


def _markdown_text(value: object) -> str:
    """One line in which nothing is markup, a link or a mention."""
    if isinstance(value, Markup):
        return value
    line = " ".join(plain(str(value)).split())
    line = MARKUP.sub(r"\\\g<0>", line)
    return LINK_OR_MENTION.sub(rf"\g<0>{WORD_JOINER}", line)


def _fenced_diff(lines: list[str]) -> str:
    """The fence is longer than any run of backticks inside it."""
    shown = [line[:160] for line in lines[:DIFF_LINES]]
    if len(lines) > DIFF_LINES:
        shown.append(f"@@ and {len(lines) - DIFF_LINES} more lines @@")
    body = plain("\n".join(shown))
    longest_run = max(map(len, re.findall("`+", body)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}diff\n{body}\n{fence}"


def junit(story: Story) -> str:
    if not story.verdict:
        raise Refused(f"{story.reference} has no verdict.", f"Run `tec gate {story.reference}`.")
    text = templates().overlay(finalize=_xml_text).get_template("junit.xml").render(story=story)
    return f"{text}\n"


def _xml_text(value: object) -> str:
    """Without the characters that XML forbids."""
    return re.sub("[\ufffe\uffff]", "?", plain(str(value)))
