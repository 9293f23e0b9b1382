"""Which version was live when."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from dateutil import parser

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import CLAIMS
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version


class Spell(Record):
    """One stretch of time in which a version was live."""

    version: str
    claim: str
    since: datetime
    until: datetime | None = None
    how: str
    by: str
    reason: str


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime


def claim_of(version: Version) -> str:
    """What may be said of a version. Nothing is, until it has passed."""
    if not version.parent:
        return "baseline"
    return CLAIMS[version.goal] if version.goal and (version.was_live or version.status == "passed") else ""


def action_of(event: ev.Event) -> str:
    if isinstance(event, ev.Approved) and event.by_policy:
        return "approved by policy"
    return "restored by a rollback" if isinstance(event, ev.RolledBack) else event.kind


def spells(registry: Registry, name: str) -> list[Spell]:
    starts = [
        (event, version)
        for version in registry.versions(name)
        for event in (registry.events(version) if version.was_live else ())
        if isinstance(event, ev.Baseline | ev.Approved | ev.RolledBack)
    ]
    starts.sort(key=lambda start: start[0].number)
    ends = [*(event.at for event, _ in starts[1:]), None]
    return [
        Spell(
            version=version.label,
            claim=claim_of(version),
            since=event.at,
            until=until,
            how=action_of(event),
            by=event.by,
            reason=event.reason,
        )
        for (event, version), until in zip(starts, ends, strict=True)
    ]


def during(trail: list[Spell], period: Period) -> list[Spell]:
    return [spell for spell in trail if spell.since <= period.end and (not spell.until or spell.until > period.start)]


def period_of(stated: str) -> Period:
    """A moment, or a whole day where no time is given. Without a zone it is local time."""
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    named = {"today": midnight.date(), "yesterday": midnight.date() - timedelta(days=1), "now": datetime.now()}
    text = str(named.get(stated.strip().lower(), stated.strip()))
    try:
        start = parser.parse(text, default=midnight.replace(month=1, day=1))
        end = parser.parse(
            text, default=midnight.replace(month=12, day=28, hour=23, minute=59, second=59, microsecond=999_999)
        )
        day_first = start if text[:4].isdigit() else parser.parse(text, default=start, dayfirst=True)
        if start.date() != end.date():
            raise BadInput(f"{stated!r} does not name a day.", "Write it as YYYY-MM-DD.")
        if day_first != start:
            raise BadInput(
                f"{stated!r} could be {start:%B} {start.day} or {day_first:%B} {day_first.day}.",
                "Write it as YYYY-MM-DD.",
            )
        return Period(start.astimezone(), end.astimezone())
    except (ValueError, OverflowError):
        raise BadInput(f"{stated!r} is not a date.", "Write it as YYYY-MM-DD, with a time if you like.") from None
