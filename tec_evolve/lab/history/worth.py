"""What each line is worth: the measurements in the ledger, each placed on the lines that it was a measurement of."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import DESIGN, WORKFLOW, Capacity
from tec_evolve.core.errors import TecError
from tec_evolve.core.figures import EffectLabel, Gain
from tec_evolve.core.verdict import GAIN_GOALS, PartEffect
from tec_evolve.lab.history.lines import (
    LineEdit,
    LineHistory,
    NumberedLine,
    ancestry,
    line_histories,
    numbered_lines,
    reading_order,
)
from tec_evolve.lab.home import Home
from tec_evolve.registry.state import Version
from tec_evolve.study.parts import Part, parts_of

Source = Literal["ablate", "search", "gate"]


@dataclass(frozen=True)
class Occasion:
    """When a measurement was made, of which version, and on which tasks."""

    source: Source
    version: str
    at: datetime
    suite: str
    has_suite_changed: bool
    tasks: int = 0
    """0 where it is not on record."""
    tag: str | None = None
    has_failed: bool = False
    """The gate failed the version, on this check or another."""


@dataclass(eq=False)
class Measure:
    """One effect, of all its lines together."""

    occasion: Occasion
    lines: list[NumberedLine]
    mean: float | None
    gain: Gain | None
    """The same with its interval, if it has one."""
    label: str = ""
    name: str = ""
    """Of an ablation's part, or the summary of an edit."""
    words: str = ""
    """Set where it is of less than its whole lines."""
    is_alone: bool = False
    """Whether the part was added to none of the others, and not left out from among them."""
    removed: int = 0
    """The lines that the same edit replaced or removed."""


@dataclass
class Block:
    """Neighbouring lines that were measured alike."""

    lines: list[NumberedLine]
    is_measured: bool
    measures: list[Measure] = field(default_factory=list)
    """Those whose lines are all here."""
    wider: list[Measure] = field(default_factory=list)
    """Those whose last line is here, and whose first is in an earlier block."""


@dataclass
class Worth:
    capacity: str
    version: str
    files: dict[str, list[Block]]
    unplaced: list[Measure]
    """Parts of this version's latest ablation that are no lines, such as a workflow's steps."""
    measures: list[Measure]

    @property
    def blocks(self) -> list[Block]:
        return [block for blocks in self.files.values() for block in blocks]

    def only(self, blocks: list[Block]) -> "Worth":
        """Some of its blocks. What is on no line goes with the last."""
        files = defaultdict(list)
        for block in blocks:
            files[block.lines[0].path].append(block)
        return replace(self, files=dict(files), unplaced=self.unplaced if blocks[-1:] == self.blocks[-1:] else [])


def worth(home: Home, version: Version) -> Worth:
    """It is all from the ledger."""
    return home.cache.get("worth", (home.registry.head, version.id), lambda: _worth(home, version), is_large=True)


def _worth(home: Home, version: Version) -> Worth:
    finder = MeasureFinder(home, version)
    measures = finder.of_ablations()
    for ancestor in reversed(finder.lineage):
        if ancestor.parent and (written := finder.written_by(ancestor)):
            measures += finder.of_search(ancestor, written)
            measures += finder.of_gate(ancestor, written)
    lines = sorted(finder.lines.values(), key=reading_order)
    return Worth(
        capacity=version.capacity,
        version=version.label,
        files=_blocks(lines, measures),
        unplaced=[measure for measure in measures if not measure.lines],
        measures=measures,
    )


class MeasureFinder:
    """A measurement holds only while the version still has each of its lines, as it was."""

    def __init__(self, home: Home, version: Version) -> None:
        self._home, self._version = home, version
        self.lineage = ancestry(home.registry, version)
        self._histories = line_histories(home, self.lineage)
        self._capacity = home.registry.load(version)
        self.lines = self._lines_of(version, self._capacity)
        self._edits: dict[str, list[tuple[LineEdit, LineHistory]]] = defaultdict(list)
        for history in {history: None for of_one in self._histories.values() for history in of_one.values()}:
            for edit in history.edits:
                self._edits[edit.version.id].append((edit, history))

    def _lines_of(self, version: Version, capacity: Capacity) -> dict[LineHistory, NumberedLine]:
        return dict(zip(self._histories[version.id].values(), numbered_lines(capacity), strict=True))

    def of_ablations(self) -> list[Measure]:
        """For each line, the latest ablation of the nearest version."""
        measures: list[Measure] = []
        for ancestor in reversed(self.lineage):
            events = [event for event in self._home.registry.brief_events(ancestor) if isinstance(event, ev.Ablated)]
            for event in reversed(events):
                taken = {line for measure in measures for line in measure.lines}
                is_latest = ancestor.id == self._version.id and event is events[-1]
                for measure in self._of_ablation(ancestor, event):
                    if is_latest or (measure.lines and taken.isdisjoint(measure.lines)):
                        measures.append(measure)
        return measures

    def _of_ablation(self, version: Version, event: ev.Ablated) -> Iterator[Measure]:
        capacity = self._home.registry.load(version)
        then, cuts = self._lines_of(version, capacity), _ways_to_cut(capacity)
        suite = event.suite or self._home.registry.capacity(version.capacity).suites[0]
        has_changed = self._has_changed(suite, event.seal, event.at)
        occasion = Occasion("ablate", version.label, event.at, suite, has_changed, event.tasks)
        for effect in event.parts:
            places = {place for part in _parts_behind(effect, cuts) for place in _places(capacity, part)}
            measured = {history: line for history, line in then.items() if (line.path, line.number) in places}
            is_intact = all(_is_same(line, self.lines.get(history)) for history, line in measured.items())
            text = "".join(line.text for line in measured.values())
            is_whole = _without_spaces(effect.text) in ("", _without_spaces(text))
            gain = effect.left_out or effect.added_alone
            yield Measure(
                occasion,
                lines=[self.lines[history] for history in measured] if is_intact else [],
                mean=gain.mean if gain else None,
                gain=gain,
                label=effect.label,
                name=effect.name,
                words="" if is_whole else effect.text,
                is_alone=not effect.left_out and bool(effect.added_alone),
            )

    def written_by(self, version: Version) -> list[NumberedLine]:
        """The lines that are still as it wrote them."""
        edits = self._edits[version.id]
        return [self.lines[history] for edit, history in edits if history in self.lines and history.edits[-1] is edit]

    def of_search(self, version: Version, written: list[NumberedLine]) -> Iterator[Measure]:
        registry = self._home.registry
        while source := registry.origin(version).provenance.rebased_from:
            version = registry.state.version(version.capacity, source)
        origin = registry.origin(version)
        by_text = defaultdict(list)
        for line in written:
            by_text[line.path, line.text.strip()].append(line)
        for rival in origin.provenance.rivals:
            wrote = Counter((path, text) for path, texts in rival.wrote.items() for text in texts)
            lines = [line for text in wrote for line in by_text[text]]
            if rival.gain and lines and wrote == Counter((line.path, line.text.strip()) for line in lines):
                run = origin.provenance.runs[0]
                has_changed = self._has_changed(run.suite, run.seal, origin.at)
                occasion = Occasion("search", version.label, origin.at, run.suite, has_changed)
                yield Measure(occasion, lines, rival.gain.mean, rival.gain, name=rival.summary, removed=rival.removed)

    def of_gate(self, version: Version, written: list[NumberedLine]) -> Iterator[Measure]:
        """The gate measures a version's whole change to a component. Only a sole change has an interval."""
        gated = self._home.registry.brief_gated(version)
        if not gated or not gated.case or gated.verdict.doubt:
            return
        verdict, plan = gated.verdict, gated.case.plan
        has_changed = self._has_changed(plan.suite, verdict.bound.suites.get(plan.suite, ""), gated.at)
        occasion = Occasion("gate", version.label, gated.at, plan.suite, has_changed, tag=plan.target)
        occasion = replace(occasion, has_failed=verdict.verdict == "fail")
        for component in gated.case.components:
            lines = [line for line in written if self._capacity.component_of(line.path) == component]
            kinds = Counter(edit.kind for edit in self._edits_to(version, component))
            if not lines or len(lines) != kinds.total() - kinds["removed"]:
                continue
            removed, effect = kinds["removed"] + kinds["reworded"], verdict.ablation.effects.get(component)
            if len(gated.case.components) > 1:
                if effect and effect.label != EffectLabel.UNTESTED:
                    yield Measure(occasion, lines, effect.gain, None, effect.label, removed=removed)
            elif verdict.gain and verdict.goal in GAIN_GOALS:
                occasion, result = replace(occasion, tasks=verdict.heldout.tasks), verdict.heldout.rung or ""
                yield Measure(occasion, lines, verdict.gain.mean, verdict.gain, result, removed=removed)

    def _edits_to(self, version: Version, component: str) -> list[LineEdit]:
        capacity = self._home.registry.load(version)
        return [edit for edit, _ in self._edits[version.id] if capacity.component_of(edit.line.path) == component]

    def _has_changed(self, suite: str, seal: str, since: datetime) -> bool:
        """By the time, for a measurement that has no seal on record."""
        if suite not in self._home.registry.suite_names:
            return True
        if seal:
            return seal != self._home.seal(suite)
        return any(change.at > since for change in self._home.registry.state.changes_to(suite))


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _is_same(then: NumberedLine, now: NumberedLine | None) -> bool:
    return now is not None and (then.path, then.text.strip()) == (now.path, now.text.strip())


def _ways_to_cut(capacity: Capacity) -> list[list[Part]]:
    """An ablation cuts a file finer if the agent cannot run without it."""
    cuts = []
    with suppress(TecError):  # A file that cannot be read was not cut.
        cuts.append(parts_of(capacity))
        cuts.append(parts_of(capacity, needed=list(capacity.components)))
    return cuts


def _parts_behind(effect: PartEffect, cuts: list[list[Part]]) -> list[Part]:
    """The part with its name and its text or, where neighbours were joined, all of those."""
    for parts in cuts:
        for start, first in enumerate(parts):
            if effect.name not in (first.name, first.name.replace(": ", "+: ", 1)):
                continue
            text = ""
            for end in range(start, len(parts)):
                text += parts[end].text
                if text == effect.text:
                    return parts[start : end + 1]
    return []


def _places(capacity: Capacity, part: Part) -> Iterator[tuple[str, int]]:
    """The path and the number of each line that the part touches."""
    if not part.path and not part.step:
        for line in numbered_lines(capacity):
            if line.path != DESIGN and capacity.component_of(line.path) == part.component:
                yield line.path, line.number
    for start, end in part.spans:
        text = capacity.text(part.path)
        first = len(text[: start + 1].splitlines())
        for number in range(first, first + len(text[start:end].splitlines())):
            yield part.path, number


def _blocks(lines: list[NumberedLine], measures: list[Measure]) -> dict[str, list[Block]]:
    """Lines are grouped by their narrowest measure, so a figure stands beside its own lines only, and once."""
    of_line: dict[NumberedLine, list[Measure]] = defaultdict(list)
    for measure in sorted(measures, key=lambda measure: len(measure.lines)):
        measure.lines.sort(key=reading_order)
        for line in measure.lines:
            of_line[line].append(measure)
    files: dict[str, list[Block]] = defaultdict(list)
    for line in lines:
        if line.path in (DESIGN, WORKFLOW) and line not in of_line:  # An ablation gives their parts by name.
            continue
        blocks, own = files[line.path], of_line.get(line, [])
        if not blocks or own[:1] != of_line.get(blocks[-1].lines[-1], [])[:1]:
            blocks.append(Block([], is_measured=bool(own)))
        block = blocks[-1]
        block.lines.append(line)
        for measure in own:
            if measure.lines[-1] == line:
                (block.measures if measure.lines[0] in block.lines else block.wider).append(measure)
    return dict(files)
