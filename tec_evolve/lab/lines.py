"""Follow lines and sentences through a capacity's versions: where each came in, was reworded, and went."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import PartEffect
from tec_evolve.lab.history import Entry, Story, entry, story
from tec_evolve.lab.home import Home
from tec_evolve.lab.trail import Spell, during, period_of, spells
from tec_evolve.registry.state import Version
from tec_evolve.suites.normalise import tokens

REWORDED_ABOVE = 0.6
SOUGHT_ABOVE = 0.75
# Past this many pairs of old and new lines in one version, it is a rewrite, and no line is followed through it.
MOST_PAIRS = 40_000
MOST_MATCHES = 5

Unit = tuple[str, str]
"""A file's path, and a line or a sentence of it."""


class Turn(Record):
    action: str
    path: str
    text: str
    version: Entry


class LineStory(Record):
    text: str
    turns: list[Turn]
    origin: Story
    """The version in which it came in."""
    live_now: bool
    live_spells: list[Spell]
    live_then: bool | None = None
    effect: PartEffect | None = None
    """Set only where an ablation measured this very line."""


class LineSearch(Record):
    capacity: str
    at: str | None
    matches: list[LineStory]


class BlamedLine(Record):
    path: str
    number: int
    text: str
    version: str
    introduced: str


class Blame(Record):
    capacity: str
    version: str
    lines: list[BlamedLine]
    versions: dict[str, Entry]


@dataclass(eq=False)
class Thread:
    turns: list[tuple[str, Unit, Version]] = field(default_factory=list)
    present_in: set[str] = field(default_factory=set)


def blame(home: Home, reference: str) -> Blame:
    version = home.registry.find(reference)
    lineage = list(home.registry.lineage(version))[::-1]
    threads, lines = _follow(home, lineage, lambda text: text.splitlines())[version.id], []
    for path, text in _texts(home.registry.load(version)):
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip():
                turns = threads[path, line.strip()].turns
                lines.append(
                    BlamedLine(
                        path=path, number=number, text=line, version=turns[-1][2].label, introduced=turns[0][2].label
                    )
                )
    named = {line.version for line in lines}
    versions = {one.label: entry(home, one) for one in lineage if one.label in named}
    return Blame(capacity=version.capacity, version=version.label, lines=lines, versions=versions)


def why_line(home: Home, name: str, text: str, at: str | None) -> LineSearch:
    name = name.partition("@")[0]
    versions, period = home.registry.versions(name), period_of(at) if at else None
    threads = _matching(home, [version for version in versions if version.was_live], text) or _matching(
        home, versions, text
    )
    if not threads:
        raise BadInput(f"No version of {name} has a line like that.", f"Try fewer words, or see `tec blame {name}`.")
    trail, matches = spells(home.registry, name), []
    for thread in threads[:MOST_MATCHES]:
        live = [spell for spell in trail if spell.version in thread.present_in]
        matches.append(
            LineStory(
                text=thread.turns[-1][1][1],
                turns=[
                    Turn(action=action, path=unit[0], text=unit[1], version=entry(home, one))
                    for action, unit, one in thread.turns
                ],
                origin=story(home, thread.turns[0][2]),
                live_now=trail[-1] in live,
                live_spells=live,
                live_then=bool(during(live, period)) if period else None,
                effect=_measured(home, versions, thread),
            )
        )
    return LineSearch(capacity=name, at=at, matches=matches)


def _matching(home: Home, versions: list[Version], text: str) -> list[Thread]:
    threads = dict.fromkeys(
        thread for units in _follow(home, versions, _sentences).values() for thread in units.values()
    )
    wordings = {thread: [_plain(unit[1]) for _, unit, _ in thread.turns] for thread in threads}
    sought = _plain(text)

    def holds(wording: str) -> bool:
        return f" {sought} " in f" {wording} " or (wording.count(" ") >= 2 and f" {wording} " in f" {sought} ")

    exact = [thread for thread in threads if sought and any(map(holds, wordings[thread]))]
    return exact or [
        thread for thread in threads if difflib.get_close_matches(sought, wordings[thread], 1, SOUGHT_ABOVE)
    ]


def _follow(home: Home, versions: list[Version], cut: Callable[[str], Iterable[str]]) -> dict[str, dict[Unit, Thread]]:
    """By version id, the thread that each unit belongs to. Parents come before their children."""
    followed: dict[str, dict[Unit, Thread]] = {}
    for version in versions:
        texts = _texts(home.registry.load(version))
        units = dict.fromkeys((path, piece.strip()) for path, text in texts for piece in cut(text) if piece.strip())
        followed[version.id] = _carry(followed.get(version.parent or "", {}), list(units), version)
        for thread in followed[version.id].values():
            thread.present_in.add(version.label)
    return followed


def _carry(before: dict[Unit, Thread], units: list[Unit], version: Version) -> dict[Unit, Thread]:
    after = {unit: before[unit] for unit in units if unit in before}
    vanished = {unit[1]: unit for unit in before if unit not in after}
    arrived = [unit for unit in units if unit not in after]
    comparable = len(vanished) * len(arrived) <= MOST_PAIRS
    pairs = (
        (difflib.SequenceMatcher(None, old, unit[1]).ratio(), unit, old)
        for unit in (arrived if comparable else ())
        for old in difflib.get_close_matches(unit[1], vanished, 3, REWORDED_ABOVE)
    )
    for _, unit, old in sorted(pairs, reverse=True):
        if unit not in after and old in vanished:
            after[unit] = before[vanished.pop(old)]
            after[unit].turns.append(("moved" if old == unit[1] else "reworded", unit, version))
    for unit in vanished.values():
        before[unit].turns.append(("removed", unit, version))
    return after | {unit: Thread([("added", unit, version)]) for unit in arrived if unit not in after}


def _measured(home: Home, versions: list[Version], thread: Thread) -> PartEffect | None:
    wordings = {_plain(unit[1]) for _, unit, _ in thread.turns}
    events = [
        event for version in versions if version.label in thread.present_in for event in home.registry.events(version)
    ]
    parts = [part for event in events if isinstance(event, ev.Ablated) for part in event.parts]
    return next((part for part in reversed(parts) if _plain(part.text) in wordings), None)


def _texts(capacity: Capacity) -> list[tuple[str, str]]:
    return [(path, data.decode("utf-8-sig", "replace")) for path, data in capacity.files.items() if b"\0" not in data]


def _sentences(text: str) -> list[str]:
    return re.split(r"\n|(?<=[^\d\s][.!?]) +(?=[^a-z])|(?<=。)", text)


def _plain(text: str) -> str:
    return " ".join(tokens(text))
