"""The one walk over a capacity's events: what happened to each version, and which was live when."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TypeVar

from dateutil import parser

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BadInput
from tec_evolve.core.events import CONFIRMED, UNCONFIRMED
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import CLAIMS, Verdict
from tec_evolve.core.wording import count
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.rollouts import is_confirmation_void
from tec_evolve.registry.state import Version


class Act(Record):
    action: str
    at: datetime
    by: str
    reason: str
    verdict: Verdict | None = None
    offline: bool = False


class LivePeriod(Record):
    """One stretch of time in which a version was live."""

    version: str
    claim: str
    since: datetime
    until: datetime | None = None
    how: str
    by: str
    reason: str


class RolloutPeriod(Record):
    """One stretch of time in which a share of the users got a version, and the others its parent."""

    version: str
    claim: str
    share: float
    since: datetime
    until: datetime | None = None
    by: str
    reason: str
    ending: str = ""


Period = TypeVar("Period", LivePeriod, RolloutPeriod)


@dataclass(frozen=True)
class TimeRange:
    start: datetime
    end: datetime


def claim_of(registry: Registry, version: Version) -> str:
    """What the gate showed about a version. Empty until it has passed."""
    if not version.parent:
        return "baseline"
    if not version.goal or not (version.was_live or version.status in ("passed", "rolling out", "rolled back")):
        return ""
    claim, gated = CLAIMS[version.goal], registry.brief_gated(version)
    if gated and gated.verdict.generated and gated.verdict.generated.model_written:
        claim += ", on model-written tasks"
    return "; ".join([claim, *live_findings(registry, version)])


def live_findings(registry: Registry, version: Version) -> list[str]:
    findings = []
    if is_confirmation_void(registry.state, version):
        findings.append(UNCONFIRMED)
    elif version.settled:
        findings.append(CONFIRMED if version.settled == "better" else "worse on live traffic")
    if version.worse_withdrawn:
        findings.append("a finding of worse was withdrawn")
    return findings


def _action_of(event: ev.Event, share_changed: bool = False) -> str:
    if isinstance(event, ev.Approved) and event.share:
        return f"approved for {event.share:.0%} of users"
    if isinstance(event, ev.OutcomesRead):
        result = UNCONFIRMED if share_changed and event.settled == "better" else event.settled
        return f"outcomes of {count(len(event.units), 'unit')} read: {result or 'not settled'}"
    if isinstance(event, ev.OutcomesCounted):
        source = f" from {event.file}" if event.file else ""
        return f"outcomes of {count(event.units, 'unit')} read{source}: {event.settled or 'not settled'}"
    if isinstance(event, ev.OutcomesWithdrawn):
        return f"outcomes from {event.file} withdrawn: {event.settled or 'not settled'}"
    if isinstance(event, ev.Approved) and event.by_policy:
        return "approved by policy"
    if isinstance(event, ev.RolledBack):
        return "restored by a rollback"
    return event.kind


class Timeline:
    """What the events of some versions say. Only those are read, so that a long ledger stays quick."""

    def __init__(self, registry: Registry, versions: Iterable[Version]) -> None:
        self.live: list[LivePeriod] = []
        self.rollouts: list[RolloutPeriod] = []
        self.ablations: list[ev.Ablated] = []
        # These two are by the version's label.
        self.acts: dict[str, list[Act]] = defaultdict(list)
        self.gatings: dict[str, list[ev.Gated]] = defaultdict(list)
        self.invested = Spend()
        self._registry = registry
        events = [(event, version) for version in versions for event in registry.brief_events(version)]
        self._shares = Counter(one.label for event, one in events if isinstance(event, ev.Approved) and event.share)
        self._finished = {event.case.plan.draw for event, _ in events if isinstance(event, ev.Gated) and event.case}
        for event, version in sorted(events, key=lambda pair: pair[0].number):
            self._add_to_version(event, version.label)
            self._add_to_periods(event, version)

    @classmethod
    def of_decided(cls, registry: Registry, name: str) -> "Timeline":
        """Of the versions that users have had, which is enough for every period."""
        versions = registry.versions(name)
        return cls(registry, [version for version in versions if version.is_decided and version.status != "rejected"])

    def _add_to_version(self, event: ev.Event, label: str) -> None:
        if isinstance(event, ev.Proposed):
            if not event.provenance.rebased_from:
                self.invested += event.provenance.spend
        elif isinstance(event, ev.Ablated):
            self.ablations.append(event)
        elif isinstance(event, ev.Gated):
            self.invested += event.verdict.spend
            self.gatings[label].append(event)
            self._add_act(label, event.kind, event, event.verdict)
        elif not self._is_routine(event):
            self._add_act(label, _action_of(event, share_changed=self._shares[label] > 1), event)

    def _is_routine(self, event: ev.Event) -> bool:
        """The start of a try is listed only if the try has no verdict, to show that it was left unfinished."""
        if isinstance(event, ev.TryBegun):
            return event.plan.draw in self._finished
        return isinstance(event, ev.Baseline) or (isinstance(event, ev.Monitored) and not event.reason)

    def _add_act(self, label: str, action: str, event: ev.Event, verdict: Verdict | None = None) -> None:
        act = Act(action=action, at=event.at, by=event.by, reason=event.reason, verdict=verdict, offline=event.offline)
        self.acts[label].append(act)

    def _add_to_periods(self, event: ev.Event, version: Version) -> None:
        if not isinstance(event, ev.Baseline | ev.Approved | ev.RolloutEnded | ev.RolledBack):
            return
        label, claim, how = version.label, claim_of(self._registry, version), _action_of(event)
        if isinstance(event, ev.Approved | ev.RolloutEnded) and self.rollouts and not self.rollouts[-1].until:
            self.rollouts[-1].until, self.rollouts[-1].ending = event.at, how
        if isinstance(event, ev.Approved) and event.share:
            self.rollouts.append(
                RolloutPeriod(
                    version=label, claim=claim, share=event.share, since=event.at, by=event.by, reason=event.reason
                )
            )
        elif isinstance(event, ev.Baseline | ev.Approved | ev.RolledBack):
            if self.live:
                self.live[-1].until = event.at
                ending = "rolled back to" if isinstance(event, ev.RolledBack) else "superseded by"
                self._add_act(self.live[-1].version, f"{ending} {label}", event)
            self.live.append(
                LivePeriod(version=label, claim=claim, since=event.at, how=how, by=event.by, reason=event.reason)
            )


def current_rollout(registry: Registry, name: str) -> RolloutPeriod | None:
    rollout = registry.capacity(name).rollout
    return Timeline(registry, [registry.state.version(name, rollout.version)]).rollouts[-1] if rollout else None


def during(periods: list[Period], when: TimeRange) -> list[Period]:
    """The periods that overlap the range."""
    begun = [period for period in periods if period.since <= when.end]
    return [period for period in begun if not period.until or period.until > when.start]


def parse_time_range(stated: str) -> TimeRange:
    """A moment, or a whole day where no time is given. Without a zone it is local time."""
    midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0)
    named = {"today": midnight.date(), "yesterday": midnight.date() - timedelta(days=1), "now": datetime.now()}
    text = str(named.get(stated.strip().lower(), stated.strip()))
    # Parsing with an early and a late default shows which parts the text leaves out.
    earliest = midnight.replace(month=1, day=1)
    latest = midnight.replace(month=12, day=28, hour=23, minute=59, second=59, microsecond=999_999)
    try:
        start, end = parser.parse(text, default=earliest), parser.parse(text, default=latest)
        day_first = start if text[:4].isdigit() else parser.parse(text, default=start, dayfirst=True)
        if start.date() != end.date():
            raise BadInput(f"{stated!r} does not name a day.", "Write it as YYYY-MM-DD.")
        if day_first != start:
            raise BadInput(
                f"{stated!r} could be {start:%B} {start.day} or {day_first:%B} {day_first.day}.",
                "Write it as YYYY-MM-DD.",
            )
        return TimeRange(start.astimezone(), end.astimezone())
    except (ValueError, OverflowError):
        raise BadInput(f"{stated!r} is not a date.", "Write it as YYYY-MM-DD, with a time if you like.") from None
