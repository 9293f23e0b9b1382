"""Follow lines through the versions that added, reworded, moved and removed them."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tec_evolve.core.capacity import PROMPT, Capacity
from tec_evolve.core.prose import sentences_in
from tec_evolve.lab.history.searches import predecessor, steps_before
from tec_evolve.lab.home import Home
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.suites.normalise import tokens

REWORDED_ABOVE = 0.6
# Past this many pairs of old and new lines in one version, it is a rewrite, and no line is followed through it.
MOST_PAIRS = 40_000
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
        return [words_of(edit.line.text) for edit in self.edits]

    def writing_of(self, index: int) -> int:
        """The index of the edit that wrote the words which that edit has. A similar line is another's work."""
        words = bare_words(self.edits[index].line.text)
        while index and bare_words(self.edits[index - 1].line.text) == words:
            index -= 1
        return index


def bare_words(text: str) -> list[str]:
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
    """`follow_lines`, by whole lines, along a version's `ancestry`. Later events change none of it."""
    key = tuple((version.label, version.events[0]) for version in lineage)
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


def reading_order(line: NumberedLine) -> tuple[bool, bool, str, int]:
    return line.path != PROMPT, not line.path.startswith("skills/"), line.path, line.number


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
        is_related = old_places[old] == new_places[line] or bare_words(old.text) == bare_words(line.text)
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
        sentences = {Line(edit.line.path, text.strip()) for text in split_sentences(edit.line.text)}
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
        return {*_lines_of(capacity, str.splitlines), *_lines_of(capacity, split_sentences)}


def split_sentences(text: str) -> list[str]:
    return [sentence for line in text.split("\n") for sentence in sentences_in(line)]


def words_of(text: str) -> str:
    return " ".join(tokens(text))
