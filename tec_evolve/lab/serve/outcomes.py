"""tec outcomes: scored results from the users of a rollout, and what they settle."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.events import Settled
from tec_evolve.core.record import Record
from tec_evolve.core.wording import is_blank
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import option
from tec_evolve.lab.serve.placing import LogRow, Placement, mark_of, place
from tec_evolve.lab.setup.suite_options import TableOptions
from tec_evolve.registry import rollouts
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.stats.paired import USUAL_GAINS
from tec_evolve.stats.summary import mean
from tec_evolve.suites.reading.rows import ReadOptions, Row
from tec_evolve.suites.reading.scores import decimal_mark, number_in, table_in
from tec_evolve.suites.reading.times import TimeColumn

COLUMNS = ("unit", "version", "score")
ADD_TIMES = "Give each row's time and zone in a `time` column, as in 2026-03-04T15:30:00Z"
Table = list[tuple[Row, dict[str, str]]]
Change = ev.OutcomesCounted | ev.OutcomesWithdrawn


class OutcomeOptions(TableOptions):
    zone: str | None = option(None, "The zone of times that name none: UTC, +02:00 or Europe/Paris.", "ZONE")
    withdraw: str | None = option(None, "Take back this file's reading, which was a mistake.", "REASON")


class ArmOutcomes(Record):
    version: str
    units: int
    score: float | None


class FileFigures(Record):
    new_units: int = 0
    repeated_units: int = Field(0, description="Counted by an earlier reading")
    wrong_version: int = Field(0, description="Units with a row under another version than they should get")
    unscored: int = Field(0, description="Rows with no score")
    before_rollout: int = Field(0, description="Rows from before the service took up the rollout")
    unplaced: int = Field(0, description="Rows that cannot be placed in one period")
    withdrawn_units: int | None = Field(None, description="With `withdraw`: those of the reading that was taken back")


class Outcomes(FileFigures):
    capacity: str
    settled: Settled | None
    share: float
    number: int = Field(description="Of the rollout, since the last version that was proved or confirmed")
    alpha: float
    candidate: ArmOutcomes
    parent: ArmOutcomes
    lopsided: bool
    lopsided_period: tuple[float, float] | None = Field(description="Its share, and the share of its outcomes")
    worse_withdrawn: bool = Field(description="A finding of worse went with a reading that was withdrawn")
    is_running: bool
    more_needed: dict[str, int] = Field(description="By the true gain in points: about how many more units confirm it")


@dataclass
class OutcomeLog:
    file: Path
    times: TimeColumn
    rows: list[LogRow] = field(default_factory=list)
    of_other_versions: set[str] = field(default_factory=set)


def outcomes(home: Home, name: str, file: Path, options: OutcomeOptions) -> Outcomes:
    registry = home.registry
    if options.withdraw is not None:
        return _withdraw(registry, name, file, options)
    rollout = registry.capacity(name).rollout
    if not rollout:
        raise Refused(f"{name} has no rollout under way.", f"Begin one with `tec approve {name}@vN --share 0.5`.")
    version = registry.state.version(name, rollout.version)
    log = _log_in(file, options, version, registry.live(name))
    return _record(registry, version, partial(_reading, registry, log))


def _record(
    registry: Registry, version: Version, prepare: Callable[[Version], tuple[Change | None, FileFigures]]
) -> Outcomes:
    """The lock is held only to write. If the version has had an event meanwhile, the work is done again."""
    while True:
        change, figures = prepare(version)
        result = _summary(registry, version, change, figures)
        with registry.locked():
            now = registry.state.version(version.capacity, version.id)
            if now == version:
                if change:
                    registry.record(change.but(settled=result.settled))
                    version = registry.state.version(version.capacity, version.id)
                return result.but(worse_withdrawn=version.worse_withdrawn)
        version = now


def _reading(registry: Registry, log: OutcomeLog, version: Version) -> tuple[Change | None, FileFigures]:
    if version.status != "rolling out":
        raise Refused(f"The rollout of {version} ended while {log.file.name} was read.", "Nothing was counted.")
    events, seen = registry.events(version), set()
    for earlier in rollouts.readings_in_force(events):
        seen |= earlier.marks
    placement = place(log.rows, rollouts.periods_in(events), version.id, seen)
    _require_placed(placement, log, version)
    reading = ev.OutcomesCounted(
        capacity=version.capacity, version=version.id, file=_name_of(log.file), periods=placement.periods
    )
    figures = FileFigures(
        new_units=reading.units,
        repeated_units=len(placement.repeated),
        wrong_version=len(placement.wrong | log.of_other_versions),
        unscored=sum(row.score is None for row in log.rows),
        before_rollout=placement.rows_before,
        unplaced=placement.rows_unplaced,
    )
    # What an earlier release settled is put on record again if today's rule gives another result.
    if reading.periods or rollouts.result_with(registry.state, reading) != rollouts.settled_of(registry.state, version):
        return reading, figures
    return None, figures


def _require_placed(placement: Placement, log: OutcomeLog, version: Version) -> None:
    """With times and zones, only the rows of the day or the second of a change are in doubt, and the others count."""
    has_times = any(log.times.texts)
    if not placement.is_mixed or (has_times and not log.times.lacks_zone):
        return
    cause = (
        f"Nothing in {log.file.name} was counted: its versions show that it has rows from before the rollout of"
        f" {version}, or from under several shares, or other ids than load() was given."
    )
    if has_times:
        raise BadInput(cause, "Its times name no one zone, so they cannot part them. Name it, as in --zone UTC.")
    raise BadInput(cause, f"{ADD_TIMES}, or make one file for each share, from when your service took it up.")


def _withdraw(registry: Registry, name: str, file: Path, options: OutcomeOptions) -> Outcomes:
    """Of the running rollout or, after it is finished, of the live version's."""
    reason = (options.withdraw or "").strip()
    if is_blank(reason):
        raise BadInput("A withdrawal needs a reason, which goes on record.")
    capacity = registry.capacity(name)
    version = registry.state.version(name, capacity.rollout.version if capacity.rollout else capacity.live)
    marks = set()
    if file.exists():
        marks = {mark_of(_plain_id(cells["unit"]), version.id) for _, cells in _table_in(file, options)}
    return _record(registry, version, partial(_withdrawal, registry, file, marks, reason))


def _withdrawal(
    registry: Registry, file: Path, marks: set[str], reason: str, version: Version
) -> tuple[Change, FileFigures]:
    """The latest reading that the file fits: best by both its units and its name, and by its name if it is gone."""
    readings = [reading for reading in rollouts.readings_in_force(registry.events(version)) if reading.marks]
    named = [reading for reading in readings if reading.file == _name_of(file)]
    held = [reading for reading in readings if reading.marks <= marks]
    fitting = [reading for reading in named if reading.marks <= marks] or named
    fitting = fitting or [reading for reading in held if not reading.file]  # Earlier releases kept no names.
    if not fitting:
        raise BadInput(f"No reading of {file.name} counts for {version}.", f"`tec why {version}` lists the readings.")
    # Two clones may each have read the file.
    read_at = [reading.at for reading in fitting if reading.marks & fitting[-1].marks]
    event = ev.OutcomesWithdrawn(
        capacity=version.capacity, version=version.id, read_at=read_at, file=_name_of(file), reason=reason
    )
    return event, FileFigures(withdrawn_units=fitting[-1].units)


def _summary(registry: Registry, version: Version, change: Change | None, figures: FileFigures) -> Outcomes:
    events, number = registry.events(version), rollouts.rollout_number(registry.state, version)
    test = rollouts.live_test([*events, change] if change else events, number)
    share, lopsided, parent = rollouts.periods_in(events)[-1].share, test.lopsided, registry.parent(version)
    assert parent
    more_needed = {f"{100 * gain:g}": test.outcomes_to_go(gain, share) for gain in USUAL_GAINS}
    return Outcomes(
        **figures.model_dump(),
        capacity=version.capacity,
        settled=test.result,
        share=share,
        number=number,
        alpha=test.alpha,
        candidate=_arm(version, test.scores),
        parent=_arm(parent, test.parent_scores),
        lopsided=lopsided is not None,
        lopsided_period=(lopsided.share, lopsided.candidate_units / lopsided.units) if lopsided else None,
        worse_withdrawn=version.worse_withdrawn,
        is_running=version.status == "rolling out",
        more_needed={} if test.settled else more_needed,
    )


def _table_in(file: Path, options: TableOptions) -> Table:
    remedy = "The columns are unit, version, score and, if you have it, time."
    table = table_in(file, COLUMNS, ReadOptions(sheet=options.sheet, encoding=options.encoding), remedy)
    if not table:
        raise BadInput(f"{file.name} has no rows.", remedy)
    return table


def _log_in(file: Path, options: OutcomeOptions, version: Version, parent: Version) -> OutcomeLog:
    table = _table_in(file, options)
    decimal = decimal_mark(cells["score"] for _, cells in table)
    candidate_names, parent_names = _names_of(version), _names_of(parent)
    log = OutcomeLog(file, TimeColumn(table, options.zone))
    for (row, cells), time in zip(table, log.times.texts, strict=True):
        unit, stated = _plain_id(cells["unit"]), _plain_id(cells["version"]).casefold()
        if not unit or not stated:
            raise BadInput(f"{row} has no {'version' if unit else 'unit'}.", "Fill it in, or remove the row.")
        if re.search(r"[\ud800-\udfff]", unit):
            raise BadInput(f"{row}: the unit {unit!a} is not valid text.", "Mend it, or remove the row.")
        score = number_in(cells["score"], decimal, row) if cells["score"] else None  # No outcome yet is never a zero.
        if score is not None and not 0 <= score <= 1:
            raise BadInput(f"{row}: the score {cells['score']} is not from 0 to 1.")
        if stated in candidate_names or stated in parent_names:
            log.rows.append(LogRow(unit, stated in candidate_names, score, log.times.span_of(time, row)))
        else:
            log.of_other_versions.add(mark_of(unit, version.id))
    return log


def _plain_id(text: str) -> str:
    """A data frame with a gap in a column writes its 17 as 17.0."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", text)


def _name_of(file: Path) -> str:
    return file.name.encode(errors="replace").decode()


def _names_of(version: Version) -> set[str]:
    return {version.label, version.label[1:], str(version).casefold(), version.id, version.digest}


def _arm(version: Version, scores: list[float]) -> ArmOutcomes:
    return ArmOutcomes(version=version.label, units=len(scores), score=mean(scores) if scores else None)
