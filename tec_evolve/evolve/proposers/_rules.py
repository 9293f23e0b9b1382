"""Read the rules that a proposer model adds and removes, each as it wrote it, and put them into a text."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches

from tec_evolve.core.task import Task
from tec_evolve.suites.leaks import quoted

BULLET = r"(?:[-*+•]|\d+[.)])[ \t]+"
# Asked for lines that start with "- ", a small model may put that after a bullet of its own.
LISTED = re.compile(rf"(?P<indent>[ \t]*){BULLET}(?:- )?(?P<text>.*)")
MARKED = re.compile(
    rf"(?P<indent>[ \t>]*)(?P<bullet>{BULLET})?(?P<emphasis>[*_`]*)(?P<mark>ADD|REMOVE)"
    r"(?:(?P=emphasis):|:(?P=emphasis))[ \t]*(?P<text>.*)",
    re.IGNORECASE,
)
FENCE = "```"
# Lines that end a rule, though no blank line comes between: a heading, a tag, a divider, the lead-in to a list.
NO_PART_OF_A_RULE = re.compile(r"#+ .*|</?\w+>|[-*_=]{3,}|```.*|[*_]*[A-Z]\w*(?: \w+){0,2}[*_]*:[*_]*")
HEADING_ITEM = re.compile(r"[*_]*\w+(?: \w+)?[*_]*:[*_]*")
# An item of a list with the lines that it wraps onto, or else one line.
ITEM_OR_LINE = re.compile(
    rf"^(?P<indent>[ \t]*)(?P<bullet>{BULLET})?(?P<text>\S.*(?(bullet)(?:\n[ \t]+(?!{BULLET})\S.*)*))\n?", re.MULTILINE
)
# How like a line a model's quotation of it must be.
SAME_LINE = 0.9


@dataclass
class Rules:
    added: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


def rules_in(reply: str) -> Rules:
    """Lines marked ADD or REMOVE, and the items of a list. Talk around them, and headings, are left out."""
    rules, heading = Rules(), "ADD"
    lines = reply.replace("\r\n", "\n").split("\n")
    while lines:
        start = _start_of_rule(lines.pop(0))
        if not start:
            continue
        mark = start.groupdict().get("mark", "").upper()
        if mark:
            heading = "ADD" if start["text"] else mark  # A mark on its own heads the list below it.
        if not start["text"]:
            continue
        length = _length_of_rest(start, lines)
        text = "\n".join([start["text"], *lines[:length]]).strip()
        del lines[:length]
        if not HEADING_ITEM.fullmatch(text):
            (rules.removed if (mark or heading) == "REMOVE" else rules.added).append(text)
    return rules


def _start_of_rule(line: str) -> re.Match[str] | None:
    marked = MARKED.fullmatch(line)
    # "- Remove: the signature" is a rule, and not a mark.
    if marked and (marked["mark"].isupper() or not (marked["bullet"] and marked["text"])):
        return marked
    return LISTED.fullmatch(line)


def _length_of_rest(start: re.Match[str], lines: list[str]) -> int:
    """How many of the next lines belong to the rule: those that it wraps onto, its own list, its block of code."""
    length, last, is_in_code = 0, start["text"], False
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        is_indented = len(line) - len(line.lstrip()) > len(start["indent"])
        is_fence = line.lstrip().startswith(FENCE)
        opens_code = is_fence and last.rstrip().endswith(":") and any(FENCE in later for later in lines[number + 1 :])
        is_wrapped = number == length and not (_start_of_rule(line) or NO_PART_OF_A_RULE.fullmatch(line.strip()))
        if not (is_in_code or is_indented or opens_code or is_wrapped):
            break
        if is_fence:
            is_in_code = not is_in_code
        length, last = number + 1, line
    return length


def new_rules(rules: list[str], known: str, train: list[Task]) -> list[str]:
    """One rule that copies a task would have the whole edit refused, so it alone is dropped."""
    return [rule for rule in dict.fromkeys(rules) if rule not in known and not quoted(rule, train)]


def as_list(rules: list[str]) -> str:
    return "\n".join(f"- {rule}" for rule in rules)


def with_rules(text: str, rules: list[str]) -> str:
    """They go below its last line, and it ends as it did."""
    if not rules:
        return text
    body = text.rstrip("\n")
    return f"{body}\n{as_list(rules)}{text[len(body) :]}" if body else f"{as_list(rules)}\n"


def without_rules(text: str, removed: list[str]) -> str:
    """Each may be a whole item or line, or a sentence of one."""
    for wanted in map(plain, removed):
        items = {plain(item["text"]): item for item in ITEM_OR_LINE.finditer(text)}
        if wanted not in items and wanted.endswith(".") and text.count(wanted) == 1:
            text = re.sub(rf" +{re.escape(wanted)}|{re.escape(wanted)} *", "", text)
        elif close := get_close_matches(wanted, items, 1, SAME_LINE):
            item = items[close[0]]
            text = text[: item.start()] + text[item.end() :]
    return text


def plain(quotation: str) -> str:
    """Only for finding a line that a model quotes: without its bullet, emphasis, quotation marks and line breaks."""
    text = re.sub(rf"^{BULLET}", "", " ".join(quotation.split())).replace("**", "")
    return text[1:-1] if re.fullmatch(r'"[^"]*"|`[^`]*`', text) else text
