"""tec why --line: find a line by its words, and tell where it came from and when it was live."""

import difflib

from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import PartEffect
from tec_evolve.lab.history.before_lab import BeforeLab, before_lab
from tec_evolve.lab.history.blame import Approval, approval_of
from tec_evolve.lab.history.lines import (
    EditKind,
    LineHistory,
    StepFinder,
    bare_words,
    follow_lines,
    split_sentences,
    words_of,
)
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.searches import StepStory, step_story
from tec_evolve.lab.history.timeline import LivePeriod, Timeline, TimeRange, during, parse_time_range
from tec_evolve.lab.history.versions import Story, story
from tec_evolve.lab.home import Home
from tec_evolve.registry.state import Version

SIMILAR_ABOVE = 0.75
MOST_MATCHES = 5


class LineChange(Record):
    """One edit of the line, as it is reported."""

    action: EditKind
    path: str
    text: str
    version: VersionSummary
    step: StepStory | None
    """The step of that version's search that made the edit."""


class LineStory(Record):
    """Of the wording that was asked for. `turns` has the similar lines before and after it too."""

    text: str
    turns: list[LineChange]
    origin: Story
    """The version that wrote it."""
    approval: Approval | None
    """Of that version."""
    before_lab: BeforeLab | None = None
    """Set where that version is a baseline."""
    live_now: bool
    live_spells: list[LivePeriod]
    live_then: bool | None = None
    effect: PartEffect | None = None
    """Set only where an ablation measured this very line."""


class LineSearch(Record):
    capacity: str
    at: str | None
    matches: list[LineStory]


def why_line(home: Home, name: str, text: str, at: str | None) -> LineSearch:
    """Versions that were live are searched first, then the other candidates, then the steps of searches."""
    name = name.partition("@")[0]
    versions = home.registry.versions(name)
    when = parse_time_range(at) if at else None
    once_live = [version for version in versions if version.was_live]
    histories = _search(home, once_live, text) or _search(home, versions, text)
    histories = histories or _search(home, home.registry.versions_and_steps(name), text)
    if not histories:
        raise BadInput(f"No version of {name} has a line like that.", f"Try fewer words, or see `tec blame {name}`.")
    matches = [_line_story(home, history, text, versions, when) for history in histories[:MOST_MATCHES]]
    return LineSearch(capacity=name, at=at, matches=matches)


def _line_story(
    home: Home, history: LineHistory, query: str, versions: list[Version], when: TimeRange | None
) -> LineStory:
    first = history.edits[history.writing_of(_edit_meant(history, query))]
    labels = {label for label, text in history.present_in.items() if bare_words(text) == bare_words(first.line.text)}
    periods = Timeline.of_decided(home.registry, versions[0].capacity).live
    live = [period for period in periods if period.version in labels]
    changes, finder = [], StepFinder(home)
    for edit in history.edits:
        version, step = summarise(home, edit.version), finder.step_of(edit)
        told = step_story(home.registry, step) if step else None
        changes.append(
            LineChange(action=edit.kind, path=edit.line.path, text=edit.line.text, version=version, step=told)
        )
    having_it = Timeline(home.registry, [version for version in versions if version.label in labels])
    return LineStory(
        text=first.line.text,
        turns=changes,
        origin=story(home, first.version),
        approval=approval_of(home.registry, first.version),
        before_lab=None if first.version.parent else before_lab(home, first.version, first.line.path, first.line.text),
        live_now=periods[-1] in live,
        live_spells=live,
        live_then=bool(during(live, when)) if when else None,
        effect=_latest_effect(having_it, first.line.text),
    )


def _edit_meant(history: LineHistory, text: str) -> int:
    """The index of the edit whose wording fits best. Of those that fit alike, a live one, and then the latest."""
    query = words_of(text)

    def fit(index: int) -> tuple[bool, bool, float, bool, bool, int]:
        edit = history.edits[index]
        wording = words_of(edit.line.text)
        holds_it = f" {query} " in f" {wording} "
        likeness = 1 if holds_it else difflib.SequenceMatcher(None, query, wording).ratio()
        is_it = bare_words(text) == bare_words(edit.line.text)
        return is_it, holds_it, likeness, edit.version.status == "live", edit.version.was_live, index

    return max((index for index, edit in enumerate(history.edits) if edit.kind != "removed"), key=fit)


def _latest_effect(timeline: Timeline, text: str) -> PartEffect | None:
    for event in reversed(timeline.ablations):
        for part in reversed(event.parts):
            if bare_words(part.text) == bare_words(text):
                return part
    return None


def _search(home: Home, versions: list[Version], text: str) -> list[LineHistory]:
    """The sentences that match the text word for word or, if there are none, those that resemble it."""
    histories: dict[LineHistory, None] = {}
    for of_version in follow_lines(home, versions, split_sentences).values():
        histories |= dict.fromkeys(of_version.values())
    query = words_of(text)
    exact = [history for history in histories if _matches(query, history.wordings)]
    return exact or [
        history for history in histories if difflib.get_close_matches(query, history.wordings, 1, SIMILAR_ABOVE)
    ]


def _matches(query: str, wordings: list[str]) -> bool:
    """Whether a wording contains the query, or the query contains a wording of three words or more."""
    if not query:
        return False
    for wording in wordings:
        if f" {query} " in f" {wording} ":
            return True
        if wording.count(" ") >= 2 and f" {wording} " in f" {query} ":
            return True
    return False
