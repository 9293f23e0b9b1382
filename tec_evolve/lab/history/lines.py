"""tec blame and tec why --line: follow lines through the versions that added, reworded, moved and removed them."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.prose import sentences_in
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import PartEffect
from tec_evolve.lab.history.before_lab import BeforeLab, before_lab
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.searches import StepStory, predecessor, step_story, steps_before
from tec_evolve.lab.history.timeline import LivePeriod, Timeline, TimeRange, during, parse_time_range
from tec_evolve.lab.history.versions import Story, story
from tec_evolve.lab.home import Home
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.suites.normalise import tokens

REWORDED_ABOVE = 0.6
# Past this many pairs of old and new lines in one version, it is a rewrite, and no line is followed through it.
MOST_PAIRS = 40_000
SIMILAR_ABOVE = 0.75
MOST_MATCHES = 5
STOPS = re.compile(r"[.,;:!?]+(?!\S)")

EditKind = Literal["added", "reworded", "moved", "removed"]


class Line(NamedTuple):
    """A line or a sentence, and the file that it is in."""

    path: str
    text: str
    repeat: int = 0
    """How often the file has the same text before it."""


class NumberedLine(NamedTuple):
    path: str
    number: int
    text: str
    position: int
    """Among the version's lines that are not blank."""


@dataclass(frozen=True)
class LineEdit:
    kind: EditKind
    line: Line
    version: Version


@dataclass(eq=False)
class LineHistory:
    """One line through all its wordings. Every version that has the line shares this object."""

    edits: list[LineEdit]
    present_in: dict[str, str] = field(default_factory=dict)
    """Its text in each version that has it, by the version's label."""

    @property
    def wordings(self) -> list[str]:
        return [_words_of(edit.line.text) for edit in self.edits]

    def writing_of(self, index: int) -> int:
        """The index of the edit that wrote the words which that edit has. A similar line is another's work."""
        words = _plain(self.edits[index].line.text)
        while index and _plain(self.edits[index - 1].line.text) == words:
            index -= 1
        return index


def _plain(text: str) -> list[str]:
    """Case, spacing and stops aside. A sign such as < or - is part of what a line says."""
    return STOPS.sub("", text).casefold().split()


Histories = dict[Line, LineHistory]
"""In the order of the files and their lines."""


def follow_lines(home: Home, versions: list[Version], split: Callable[[str], Iterable[str]]) -> dict[str, Histories]:
    """The history of each line in each version, by the version's id. Parents must come before their children."""
    by_version: dict[str, Histories] = {}
    for version in versions:
        lines = _lines_of(home.registry.load(version), split)
        before = predecessor(home.registry, version)
        inherited = by_version.get(before.id, {}) if before else {}
        by_version[version.id] = _advance(inherited, lines, version)
        for line, history in by_version[version.id].items():
            history.present_in[version.label] = line.text
    return by_version


def line_histories(home: Home, lineage: list[Version]) -> dict[str, Histories]:
    """`follow_lines`, by whole lines, along a version's `ancestry`."""
    key = home.registry.head, lineage[-1].id
    return home.cache.get("line histories", key, lambda: follow_lines(home, lineage, str.splitlines), is_large=True)


def ancestry(registry: Registry, version: Version) -> list[Version]:
    """From the baseline to the version. For a step, that is by way of the steps before it."""
    lineage = list(registry.lineage(version))[::-1]
    if version.status == "step":
        lineage[-1:-1] = steps_before(registry, version)
    return lineage


def numbered_lines(capacity: Capacity) -> list[NumberedLine]:
    """Those that `follow_lines` follows, in its order."""
    lines: list[NumberedLine] = []
    for path, text in text_files(capacity).items():
        for number, line in enumerate(text.splitlines(), 1):
            if line.strip():
                lines.append(NumberedLine(path, number, line, len(lines)))
    return lines


def text_files(capacity: Capacity) -> dict[str, str]:
    return {path: data.decode("utf-8-sig", "replace") for path, data in capacity.files.items() if b"\0" not in data}


def _lines_of(capacity: Capacity, split: Callable[[str], Iterable[str]]) -> list[Line]:
    """In order, without the blank ones."""
    lines = []
    for path, text in text_files(capacity).items():
        seen: Counter[str] = Counter()
        for piece in filter(None, map(str.strip, split(text))):
            lines.append(Line(path, piece, seen[piece]))
            seen[piece] += 1
    return lines


def _advance(before: Histories, lines: list[Line], version: Version) -> Histories:
    """Match a version's lines to its parent's, and note each edit in the line's history."""
    sources = _unchanged(list(before), lines)
    kept = set(sources.values())
    removed = dict.fromkeys(line for line in before if line not in kept)
    old_places, new_places = _places(before, {old: old for old in kept}), _places(lines, sources)
    for _, line, old in _similar_pairs([line for line in lines if line not in sources], list(removed)):
        is_related = old_places[old] == new_places[line] or _plain(old.text) == _plain(line.text)
        if is_related and line not in sources and old in removed:
            sources[line] = old
            del removed[old]
            before[old].edits.append(LineEdit("moved" if old.text == line.text else "reworded", line, version))
    for line in removed:
        before[line].edits.append(LineEdit("removed", line, version))
    added = {line: LineHistory([LineEdit("added", line, version)]) for line in lines if line not in sources}
    return {line: added[line] if line in added else before[sources[line]] for line in lines}


def _places(lines: Iterable[Line], sources: dict[Line, Line]) -> dict[Line, Line]:
    """For each line, the last unchanged one above it in its file. A similar line in another place is no rewording."""
    above: dict[str, Line] = {}
    places = {}
    for line in lines:
        places[line] = above.get(line.path, Line(line.path, ""))
        if line in sources:
            above[line.path] = sources[line]
    return places


def _unchanged(old: list[Line], new: list[Line]) -> dict[Line, Line]:
    """The parent's line for each new one that it has too. Neighbours tell the copies of a repeated line apart."""
    sources: dict[Line, Line] = {}
    if old != new and any(line.repeat for line in (*old, *new)):
        matcher = difflib.SequenceMatcher(None, [line[:2] for line in old], [line[:2] for line in new])
        for first_old, first_new, size in matcher.get_matching_blocks():
            sources.update(zip(new[first_new : first_new + size], old[first_old : first_old + size], strict=True))
    taken = set(sources.values())
    free: dict[tuple[str, str], list[Line]] = {}
    for line in reversed(old):
        if line not in taken:
            free.setdefault((line.path, line.text), []).append(line)
    for line in new:
        if line not in sources and (copies := free.get((line.path, line.text))):
            sources[line] = copies.pop()
    return sources


def _similar_pairs(added: list[Line], removed: list[Line]) -> list[tuple[float, Line, Line]]:
    """Each pair of an added and a removed line that look alike, after its similarity. The closest come first."""
    if len(added) * len(removed) > MOST_PAIRS:
        return []
    words = {line: [token for token in tokens(line.text) if token.isalnum()] for line in (*added, *removed)}
    texts = list(dict.fromkeys(old.text for old in removed))
    pairs = []
    for line in added:
        close = difflib.get_close_matches(line.text, texts, 3, REWORDED_ABOVE)
        for old in removed:
            if old.text in close or (words[line] and words[line] == words[old]):
                pairs.append((difflib.SequenceMatcher(None, old.text, line.text).ratio(), line, old))
    return sorted(pairs, reverse=True)


class StepFinder:
    """Tells which step of a version's search made an edit."""

    def __init__(self, home: Home) -> None:
        self._registry, self._cache = home.registry, home.cache

    def step_of(self, edit: LineEdit) -> Version | None:
        version = edit.version
        if version.status == "step":
            return None
        steps = self._registry.origin(version).provenance.steps
        if not steps:
            return None
        added, removed = self._cache.get("last changes", version.events[0], lambda: self._last_changes(version))
        changed_by = removed if edit.kind == "removed" else added
        # Pruning can leave a line that no step had whole. Then its sentences tell.
        sentences = {Line(edit.line.path, text.strip()) for text in _sentences(edit.line.text)}
        for pieces in ({edit.line}, sentences):
            if positions := [changed_by[piece] for piece in pieces if piece in changed_by]:
                return self._registry.state.version(version.capacity, steps[max(positions)])
        return None

    def _last_changes(self, version: Version) -> tuple[dict[Line, int], dict[Line, int]]:
        """For each line and sentence, the position of the last step that added it, and of the last that removed it."""
        added: dict[Line, int] = {}
        removed: dict[Line, int] = {}
        steps = steps_before(self._registry, version)
        before = self._pieces_of(predecessor(self._registry, steps[0]) or steps[0])
        for position, step in enumerate(steps):
            after = self._pieces_of(step)
            added |= dict.fromkeys(after - before, position)
            removed |= dict.fromkeys(before - after, position)
            before = after
        return added, removed

    def _pieces_of(self, version: Version) -> set[Line]:
        capacity = self._registry.load(version)
        return {*_lines_of(capacity, str.splitlines), *_lines_of(capacity, _sentences)}


class Approval(Record):
    by: str
    at: datetime
    by_policy: bool
    share: float | None
    """Of the users, if it went no further than a rollout."""


def approval_of(registry: Registry, version: Version) -> Approval | None:
    for event in reversed(registry.brief_events(version)):
        if isinstance(event, ev.Approved):
            return Approval(by=event.by, at=event.at, by_policy=event.by_policy, share=event.share)
    return None


class EarlierLine(Record):
    version: str
    text: str


class BlamedLine(Record):
    path: str
    number: int
    text: str
    version: str
    written: str
    """The version that wrote these words."""
    introduced: str
    """The version that wrote the first of the similar lines which stood in its place."""
    changed_in: list[str]
    replaces: EarlierLine | None
    """A similar line, which was removed when this one was written."""
    steps: dict[str, str]
    """For each of those versions that a search made, the step that wrote this line."""

    @property
    def credits(self) -> list[str]:
        """The version that wrote it, and those that moved it since or changed its case, spacing or stops."""
        labels = [self.introduced, *self.changed_in]
        return labels[labels.index(self.written) :]


class Blame(Record):
    capacity: str
    version: str
    lines: list[BlamedLine]
    versions: dict[str, VersionSummary]
    approvals: dict[str, Approval]
    steps: dict[str, StepStory]


def blame(home: Home, reference: str) -> Blame:
    version = home.registry.find(reference)
    return blame_lines(home, version, numbered_lines(home.registry.load(version)))


def blame_lines(home: Home, version: Version, wanted: list[NumberedLine]) -> Blame:
    registry, finder = home.registry, StepFinder(home)
    lineage = ancestry(registry, version)
    histories = list(line_histories(home, lineage)[version.id].values())
    lines = [_blamed_line(line, histories[line.position], finder) for line in wanted]
    blamed = {label for line in lines for label in (line.introduced, *line.changed_in, *line.steps.values())}
    writers = [ancestor for ancestor in lineage if ancestor.label in blamed]
    labels = sorted((label for label in blamed if label.startswith("s")), key=lambda label: int(label[1:]))
    steps = {label: step_story(registry, registry.find(f"{version.capacity}@{label}")) for label in labels}
    return Blame(
        capacity=version.capacity,
        version=version.label,
        lines=lines,
        versions={writer.label: summarise(home, writer) for writer in writers},
        approvals={writer.label: approval for writer in writers if (approval := approval_of(registry, writer))},
        steps=steps,
    )


def _blamed_line(line: NumberedLine, history: LineHistory, finder: StepFinder) -> BlamedLine:
    writing = history.writing_of(len(history.edits) - 1)
    labels, steps = [], {}
    for edit in history.edits:
        labels.append(edit.version.label)
        if step := finder.step_of(edit):
            steps[edit.version.label] = step.label
    replaces = None
    if writing:
        writer = history.edits[history.writing_of(writing - 1)].version
        replaces = EarlierLine(version=writer.label, text=history.edits[writing - 1].line.text)
    return BlamedLine(
        path=line.path,
        number=line.number,
        text=line.text,
        version=labels[-1],
        written=labels[writing],
        introduced=labels[0],
        changed_in=labels[1:],
        replaces=replaces,
        steps=steps,
    )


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
    labels = {label for label, text in history.present_in.items() if _plain(text) == _plain(first.line.text)}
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
    query = _words_of(text)

    def fit(index: int) -> tuple[bool, bool, float, bool, bool, int]:
        edit = history.edits[index]
        wording = _words_of(edit.line.text)
        holds_it = f" {query} " in f" {wording} "
        likeness = 1 if holds_it else difflib.SequenceMatcher(None, query, wording).ratio()
        is_it = _plain(text) == _plain(edit.line.text)
        return is_it, holds_it, likeness, edit.version.status == "live", edit.version.was_live, index

    return max((index for index, edit in enumerate(history.edits) if edit.kind != "removed"), key=fit)


def _latest_effect(timeline: Timeline, text: str) -> PartEffect | None:
    for event in reversed(timeline.ablations):
        for part in reversed(event.parts):
            if _plain(part.text) == _plain(text):
                return part
    return None


def _search(home: Home, versions: list[Version], text: str) -> list[LineHistory]:
    """The sentences that match the text word for word or, if there are none, those that resemble it."""
    histories: dict[LineHistory, None] = {}
    for of_version in follow_lines(home, versions, _sentences).values():
        histories |= dict.fromkeys(of_version.values())
    query = _words_of(text)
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


def _sentences(text: str) -> list[str]:
    return [sentence for line in text.split("\n") for sentence in sentences_in(line)]


def _words_of(text: str) -> str:
    return " ".join(tokens(text))
