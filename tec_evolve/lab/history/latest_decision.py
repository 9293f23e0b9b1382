"""The last decision in the ledger that bears on a version. The review page's banners say this, and nothing else."""

from datetime import datetime

from tec_evolve.core import events as ev
from tec_evolve.core.record import Record
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version

ACTIONS: dict[type[ev.Event], str] = {
    ev.Baseline: "set the baseline",
    ev.Approved: "approved",
    ev.Rejected: "rejected",
    ev.RolledBack: "rolled back to",
    ev.RolloutEnded: "ended the rollout of",
}


class LatestDecision(Record):
    action: str
    """With its version, such as "rolled back to v2"."""
    at: datetime
    by: str
    reason: str
    live: str


def latest_decision(registry: Registry, version: Version) -> LatestDecision:
    """Of those on the version itself, on the live one, and on the one in a rollout."""
    name = version.capacity
    live, rollout = registry.live(name), registry.capacity(name).rollout
    versions = [version, live]
    if rollout:
        versions.append(registry.state.version(name, rollout.version))
    decisions = [(event, one) for one in versions for event in registry.brief_events(one) if type(event) in ACTIONS]
    event, decided = max(decisions, key=lambda pair: pair[0].number)
    action = f"{ACTIONS[type(event)]} {decided.label}"
    if isinstance(event, ev.Approved) and event.share:
        action += f" for {event.share:.0%} of users"
    return LatestDecision(action=action, at=event.at, by=event.by, reason=event.reason, live=live.label)
