"""The evolve loop: search, commit the step's version, gate it, and go on from whatever is live."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Spend
from tec_evolve.core.errors import BudgetSpent
from tec_evolve.core.provenance import Rival
from tec_evolve.core.record import Record
from tec_evolve.core.verdict import Goal, Outcome, Verdict
from tec_evolve.core.wording import count, points
from tec_evolve.engine.runs import Subject
from tec_evolve.evolve.allowance import attempts_for_search, try_ahead
from tec_evolve.evolve.race import chance_of_passing
from tec_evolve.evolve.search import Found, Search
from tec_evolve.gate.gatekeeper import Gatekeeper
from tec_evolve.gate.trial import Trial
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.stats.summary import mean

WORTH_A_TRY = 0.25


class Round(Record):
    version: str | None = None
    verdict: Outcome | None = None
    summary: str
    rivals: list[Rival]
    parent_select_score: float | None = None
    report: Verdict | None = None
    approved: bool = False


class Evolution(Record):
    capacity: str
    steps: list[Round] = Field(default_factory=list)
    stopped: str = "It made all the steps that were asked for."
    out_of_budget: bool = False
    calls: int = 0
    spend: Spend = Field(default_factory=Spend)
    live: str = ""


@dataclass
class Evolver:
    registry: Registry
    search: Search
    name: str
    goal: Goal
    approve: Callable[[Version], object] | None
    announce: Callable[[], None]

    def evolve(self, steps: int, patience: int) -> Evolution:
        result, meter = Evolution(capacity=self.name), self.search.bench.runner.gateway.meter
        try:
            for _ in range(steps):
                result.steps.append(step := self._step())
                if step.verdict == "pass" and not step.approved:
                    result.stopped = f"{step.version} passed, and awaits a person."
                elif step.verdict == "error":
                    result.stopped = "The gate met too many errors."
                elif not step.version and not any(rival.digest for rival in step.rivals):
                    result.stopped = "The proposers have nothing new to offer."
                elif len(result.steps) >= patience and not any(done.approved for done in result.steps[-patience:]):
                    result.stopped = f"It reached a plateau: {count(patience, 'step')} in a row brought nothing."
                else:
                    continue
                break
        except BudgetSpent as spent:
            result.stopped, result.out_of_budget = str(spent), True
        return result.but(calls=meter.spent.calls, spend=meter.spent, live=self.registry.live(self.name).label)

    def _step(self) -> Round:
        registry, runner, suites = self.registry, self.search.bench.runner, self.search.suites
        registry.refresh()
        live = registry.live(self.name)
        subject = Subject(self.name, live.label, registry.load(live))
        history, lost, waiting = self._past(live)
        horizon, alpha = try_ahead(registry, live, suites[0], runner.settings.policy)
        if waiting:
            if waiting.status != "passed":
                runner.observer.warn(f"Carrying on with {waiting}, which an earlier evolve left unsettled.")
            return self._gate(waiting)
        with runner.charging(account := f"evolve {live.id}"):
            found = self.search.step(
                subject, history, lost, attempts_for_search(runner, subject.capacity, suites, horizon)
            )
        provenance = found.provenance.but(spend=runner.journal.settle(account))
        if not found.winner:
            return Round(summary="No proposal was fit to race.", rivals=provenance.rivals)
        summary = found.winner.edit.summary
        version = registry.propose(live, found.winner.edit.capacity, summary[0].upper() + summary[1:], provenance)
        if doubt := self._doubt(found, horizon, alpha):
            registry.record(ev.Rejected(capacity=self.name, version=version.id, reason=doubt))
            return self._told(version).but(summary=doubt)
        return self._gate(version)

    def _doubt(self, found: Found, horizon: int, alpha: float) -> str | None:
        """Tries at the gate are scarce, so a finalist that is unlikely to pass does not get one."""
        null = -self.search.bench.runner.settings.policy.margin if self.goal == "cheaper" else 0.0
        gain = mean(found.differences)
        if gain > null and chance_of_passing(found.differences, horizon, alpha, null) >= WORTH_A_TRY:
            return None
        return f"Not sent to the gate: {points(gain)} points on select is unlikely to pass on {horizon} held-out tasks."

    def _gate(self, version: Version) -> Round:
        runner = self.search.bench.runner
        verdict = Gatekeeper(
            Trial(self.registry, version, self.search.suites, runner.settings.policy, self.goal),
            runner,
            announce=self.announce,
        ).gate()
        if verdict.verdict == "fail":
            self.search.archive.forget(version.digest)
        approved = verdict.verdict == "pass" and self.approve is not None
        if approved and self.approve:
            self.approve(version)
        return self._told(version).but(verdict=verdict.verdict, report=verdict, approved=approved)

    def _told(self, version: Version) -> Round:
        origin = self.registry.origin(version)
        rivals, before = origin.provenance.rivals, origin.provenance.parent_select_score
        return Round(version=version.label, summary=origin.reason, rivals=rivals, parent_select_score=before)

    def _asks_for(self, version: Version, rivals: list[Rival]) -> bool:
        """A try must not go to the leftover of a command with other proposers or another goal."""
        makers = {name for rival in rivals if rival.outcome == "chosen" for name in rival.proposer.split("+")}
        return version.goal in (None, self.goal) and makers <= self.search.proposers.keys()

    def _past(self, live: Version) -> tuple[list[Rival], list[Rival], Version | None]:
        """Every earlier rival; those tried against this version; and a finalist of ours that is not settled yet."""
        history, lost, waiting = list[Rival](), list[Rival](), None
        for version in self.registry.versions(self.name):
            rivals = self.registry.origin(version).provenance.rivals
            history += [rival.but(outcome="did not go live") if not version.was_live else rival for rival in rivals]
            if version.parent == live.id and rivals and version.status in ("candidate", "passed", "error"):
                waiting = version if version.status == "passed" or self._asks_for(version, rivals) else waiting
            elif version.parent == live.id:
                lost += [
                    rival.but(outcome="did not go live") if rival.outcome == "chosen" else rival for rival in rivals
                ]
        return history, lost, waiting
