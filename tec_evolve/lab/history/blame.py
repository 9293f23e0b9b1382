"""tec blame: who wrote and who approved each line of a version."""

from datetime import datetime

from tec_evolve.core import events as ev
from tec_evolve.core.record import Record
from tec_evolve.lab.history.lines import LineHistory, NumberedLine, StepFinder, ancestry, line_histories, numbered_lines
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.history.searches import StepStory, step_story
from tec_evolve.lab.home import Home
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version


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
