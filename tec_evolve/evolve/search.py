"""One `tec evolve`: climb on the open tasks, commit each step that is kept, prune, and gate the result once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from tec_evolve.core.attempt import Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BudgetSpent
from tec_evolve.core.provenance import Provenance, Rival, joint_proposer
from tec_evolve.core.record import Record, digest
from tec_evolve.core.verdict import Goal
from tec_evolve.core.wording import count, excerpt, money, money_spent, points
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject
from tec_evolve.evolve import complaints
from tec_evolve.evolve.brief import Edit, Proposer
from tec_evolve.evolve.budget import LEAST_SHARE, SearchBudget, attempts_for_gate, default_calls
from tec_evolve.evolve.climb import OUT_OF_BUDGET, Climb, KeptStep
from tec_evolve.evolve.diagnosis import diagnose
from tec_evolve.evolve.offers import Proposers
from tec_evolve.evolve.progress import ProgressLog
from tec_evolve.evolve.pruning import pruned
from tec_evolve.evolve.race import FIRST_ROUND_TASKS
from tec_evolve.evolve.results import Evolution, advice, step_of
from tec_evolve.evolve.trials import Trials
from tec_evolve.evolve.weave import Variant, in_order
from tec_evolve.gate import gatekeeper
from tec_evolve.gate.context import GateContext
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.suites.suite import Suite

UNSETTLED = ("candidate", "passed", "error")
CARRIED_OVER = "an earlier search"


class Fruitless(Record):
    """A search that ended with no candidate. Only the journal knows of it."""

    tried: list[Rival] = Field(default_factory=list)


@dataclass
class Search:
    registry: Registry
    live: Version
    suites: list[Suite]
    runner: Runner
    goal: Goal
    proposers: dict[str, Proposer]
    proposer_model: str

    def __post_init__(self) -> None:
        self._live_capacity = self.registry.load(self.live)
        self._earlier: list[Rival] = []
        self._steps: list[Version] = []
        self._notes = self.registry.state.notes_on_train(self.suites[0].name)
        self.id, self._number = self._first_unfinished()
        self._log = ProgressLog(self.runner.journal, self.id, self.live, self.suites[0], self._notes)

    def run(self, steps: int | None, patience: int | None, announce: Callable[[], None]) -> Evolution:
        """`announce` is called once the try is on record."""
        result = Evolution(capacity=self.live.capacity, live=self.live.label)
        try:
            with self._log.running():
                candidate = self._candidate_of(self.id) or self._climb(steps, patience, result)
                if candidate:
                    self._gate(candidate, announce, result)
        except BudgetSpent as error:
            result.stopped, result.out_of_budget = str(error), True
        result.steps = result.steps or [step_of(self.registry, step) for step in self._steps]
        return result.but(spend=self.runner.meter.spent, advice=advice(result, self.suites[0]))

    def _gate(self, candidate: Version, announce: Callable[[], None], result: Evolution) -> None:
        result.describe(self.registry, candidate)
        self.runner.observer.status(f"Gating {candidate} on the held-out tasks")
        context = GateContext(self.registry, candidate, self.suites, self.runner, self.goal)
        result.report = gatekeeper.gate(context, announce)
        result.verdict, result.claim = result.report.verdict, result.report.claim

    def _first_unfinished(self) -> tuple[str, int]:
        """The same command takes up the search that it left. After one has ended, it starts the next."""
        command = digest(self.live.id, self.suites[0].seal, self.goal, list(self.proposers), self.proposer_model)
        if self._notes:  # A search that is taken up replays its proposals, which were written without a new note.
            command = digest(command, self._notes)
        number = 0
        while True:
            search = digest(command, number)[:16]
            candidate = self._candidate_of(search)
            if fruitless := self.runner.journal.archive(search):
                self._earlier += Fruitless.model_validate_json(fruitless).tried
            elif not candidate or self._is_unsettled(candidate):
                return search, number
            number += 1

    def _is_unsettled(self, candidate: Version) -> bool:
        gated = self.registry.gated(candidate) if candidate.status == "inconclusive" else None
        return candidate.status in UNSETTLED or bool(gated and gated.verdict.heldout.awaits_judge)

    def _candidate_of(self, search: str) -> Version | None:
        for version in self.registry.versions(self.live.capacity):
            if version.parent == self.live.id and self.registry.origin(version).provenance.search == search:
                return version
        return None

    def _climb(self, steps: int | None, patience: int | None, result: Evolution) -> Version | None:
        runner, account = self.runner, f"evolve {self.id}"
        self.climb = climb = self._new_climb()
        self._require_room()
        self._announce_budget()
        if self._notes and self.proposers.keys() <= complaints.BLIND_TO_COMPLAINTS:
            runner.observer.warn("No proposer of this search reads reviewers' notes. `reflect` and `investigate` do.")
        if runner.journal.has_account(account):
            runner.observer.tell("It takes up the interrupted search, and pays for nothing twice.")
        with runner.charging(account):
            try:
                result.stopped = climb.run(steps, patience)
            except BudgetSpent:
                self._require_room()  # The cap to name is the one that pays for the gate too.
                raise
            self._log.end_steps(result.stopped)
            result.steps_made = climb.steps
            was_cut_short = result.stopped == OUT_OF_BUDGET or climb.steps == steps
            result.was_still_gaining = was_cut_short and climb.lull.steps < 2 and bool(climb.best)
            capacity = pruned(climb)
            is_ahead = bool(climb.best) and self._measure(capacity)
        spend = runner.journal.settle(account)
        result.tried = climb.tried
        self._log.update(climb, capacity)
        if not is_ahead:
            runner.journal.keep_archive(self.id, Fruitless(tried=result.tried))
            return None
        return self._commit_candidate(capacity, result.tried, spend)

    def _new_climb(self) -> Climb:
        runner, live = self.runner, self._live_capacity
        gate_attempts = attempts_for_gate(self.suites, runner.settings.policy, runner.gateway.is_deterministic(live))
        budget = SearchBudget(runner.meter.caps, default_calls(self.suites[0]), gate_attempts, live.usual_calls)
        trials = Trials(runner, self.suites[0], budget, after_batch=self._log_progress, notes=self._notes)
        proposers = Proposers(self.proposers, self.proposer_model, trials, self.suites, self.id)
        for version in self.registry.versions(self.live.capacity):
            if version.parent != self.live.id:
                proposers.past += self.registry.origin(version).provenance.rivals
        siblings = [version for version in self.registry.versions(self.live.capacity) if version.parent == self.live.id]
        for version in siblings:
            self._earlier += [
                rival for rival in self.registry.origin(version).provenance.rivals if not rival.was_chosen
            ]
        seed = digest(live.digest, self._number)  # Not from the search's id, which differs from lab to lab.
        climb = Climb(live, self.goal, trials, proposers, seed, self._earlier, self._after_step)
        # A gain too small to prove by itself may be proved with the next.
        for version in reversed(siblings):
            origin = self.registry.origin(version)
            if version.status == "inconclusive" and origin.provenance.search:
                edit = Edit(self.registry.load(version), f"take up {version.label}", origin.provenance.unsealed)
                if change := climb.enter(CARRIED_OVER, edit):
                    change.races_alone = True
                break
        return climb

    def _log_progress(self) -> None:
        self._log.update(self.climb, self.climb.capacity)

    def _require_room(self) -> None:
        """The search shrinks to fit a cap, but is of no use if its gate cannot be paid for afterwards."""
        budget, forecaster = self.climb.trials.budget, self.runner.forecaster
        attempt = forecaster.per_attempt(self._live_capacity, self.suites[0])
        gate = attempt.times(budget.gate_attempts)
        if gate.dollars > (1 - LEAST_SHARE) * (budget.caps.cost or math.inf):
            forecaster.require_room(gate.times(1 / (1 - LEAST_SHARE)))

    def _announce_budget(self) -> None:
        budget, caps = self.climb.trials.budget, self.runner.meter.caps
        capped = f", or what the cap of {money(caps.cost)} leaves" if caps.cost else ""
        if caps.tokens or caps.seconds:
            capped = ", or what your caps leave"
        self.runner.observer.tell(
            f"Searching from {self.live} with up to {budget.calls:,} calls{capped}, then about {budget.gate_calls:,}"
            " for one gate. It stops early if it stops gaining; --max-calls sets another budget."
            " `tec ui` follows it."
        )

    def _after_step(self, kept: KeptStep | None) -> None:
        climb, observer = self.climb, self.runner.observer
        budget, scores = climb.trials.budget, climb.trials.scores(climb.capacity)
        news = "nothing kept"
        if kept:
            step = self._commit_step(kept)
            self._steps.append(step)
            news = f"{step.label}, {points(kept.gain.mean)} points: {excerpt(self.registry.origin(step).reason, 70)}"
            news += f" · best {scores.score:.0%}"
        self._log_progress()
        spent = f"{budget.spent.calls:,} of {budget.calls:,} calls, {money_spent(budget.spent)}"
        # A pipe shows no status line, so the news has the score and the spend too.
        observer.tell(f"Step {climb.steps}: {news} · {budget.spent.calls:,} calls")
        observer.status(f"Best so far: {scores.score:.0%} on {count(len(scores.by_task), 'open task')} · {spent}")
        if climb.steps == 1:  # Now there is a measurement.
            self._require_room()

    def _commit_step(self, kept: KeptStep) -> Version:
        climb, name = self.climb, self.live.capacity
        earlier_steps = [step.id for step in self._steps]
        for step in self.registry.steps(name):
            provenance = self.registry.origin(step).provenance
            if (provenance.search, provenance.steps, step.digest) == (self.id, earlier_steps, climb.capacity.digest):
                return step

        added = in_order(kept.after - kept.before)
        # Its failures are those that the first of its edits was written from.
        written_from = climb.weave.capacity(added[0].made_on)
        clusters = diagnose(written_from, climb.trials.first_outcomes(written_from, "train"))
        provenance = self._provenance(kept.after - kept.before, written_from).but(
            is_step=True,
            cluster=clusters[0] if clusters else None,
            rivals=kept.rivals,
            gain=kept.gain.interval,
            open_scores=climb.trials.open_scores(climb.weave.capacity(kept.before), climb.capacity),
            spend=climb.trials.budget.spent,
        )
        return self.registry.propose(self.live, climb.capacity, _summary(kept.after - kept.before), provenance)

    def _measure(self, capacity: Capacity) -> bool:
        """Run the result and the live version on the same select tasks. Returns whether it is worth a try."""
        trials, live = self.climb.trials, self._live_capacity
        tasks = trials.select[: max(FIRST_ROUND_TASKS, self.climb.racing_tasks)]
        trials.ensure("Measuring the result", [live, capacity], tasks)
        allowed_loss = self.runner.settings.policy.margin if self.goal == "cheaper" else 0
        return trials.lead(capacity, live).mean > -allowed_loss

    def _commit_candidate(self, capacity: Capacity, tried: list[Rival], spend: Spend) -> Version:
        climb, live = self.climb, self._live_capacity
        provenance = self._provenance(climb.best, live).but(
            rivals=tried,
            gain=climb.trials.lead(capacity, live).interval,
            open_scores=climb.trials.open_scores(live, *map(self.registry.load, self._steps[-1:]), capacity),
            parent_select_score=climb.trials.scores(live, "select").score,
            boundary=diagnose(capacity, climb.trials.first_outcomes(capacity, "select")),
            spend=spend,
        )
        return self.registry.propose(self.live, capacity, _summary(climb.best), provenance)

    def _provenance(self, changes: Variant, written_from: Capacity) -> Provenance:
        labels = {version.digest: version.label for version in (*self._steps, self.live)}
        subject = Subject(self.live.capacity, labels[written_from.digest], written_from, is_evolving=True)
        readers = {change.proposer for change in changes} - complaints.BLIND_TO_COMPLAINTS
        return Provenance(
            remarks=complaints.cited(self.climb.trials.train, written_from, self.climb.capacity) if readers else [],
            proposer=joint_proposer(*(change.proposer for change in in_order(changes))),
            runs=[self.climb.trials.record_run(subject)],
            unsealed=any(change.edit.unsealed for change in self.climb.weave.changes),
            search=self.id,
            steps=[step.id for step in self._steps],
        )


def _summary(changes: Variant) -> str:
    """Led by the change that is worth most."""
    first, *others = sorted(in_order(changes), key=lambda change: -change.effect.mean)
    summary = first.edit.summary[0].upper() + first.edit.summary[1:]
    return f"{summary}; and {count(len(others), 'more edit')}" if others else summary
