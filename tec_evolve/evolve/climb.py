"""The climb: propose, test, keep what helps, and go on from there. It reads open tasks only."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from tec_evolve.core.capacity import WORKFLOW, Capacity
from tec_evolve.core.provenance import Rival, RivalOutcome
from tec_evolve.core.verdict import Goal
from tec_evolve.core.wording import count
from tec_evolve.evolve.brief import Edit, Tried, workflow_text
from tec_evolve.evolve.mixing import TO_ENTER, TO_SHIP, Mixer
from tec_evolve.evolve.offers import Knowledge, Proposers
from tec_evolve.evolve.race import Entrant, Race
from tec_evolve.evolve.trials import Trials
from tec_evolve.evolve.weave import Change, Variant, Weave, fitting, in_order
from tec_evolve.stats.effects import Estimate, sum_of

# Shares of the budget. No step begins after the first, so that the rest can settle close calls and prune.
LAST_STEP = 0.65
LAST_STEP_IF_CLEAR = 0.85
SETTLED = 0.97
FOR_SETTLING = 0.4
FOR_FAILURES = 1 / 8
PER_RACER = 1 / 10
PER_SMALL_CHANGE = 1 / 90
PER_STEP_OF_MIXING = 1 / 6
FEWEST_PER_SMALL_CHANGE = 16
# Each step mixes as long as this many new changes would need, for the sake of those still in doubt.
FEWEST_MIXED = 3
FAILURES_WANTED = 12
TRAIN_BATCH = 20
# Unless the user names a patience, it stops after this many vain steps, once they took this many edits or this share.
VAIN_STEPS, VAIN_EDITS, VAIN_SHARE = 3, 28, 1 / 3
OUT_OF_BUDGET = "It used its budget."


@dataclass
class KeptStep:
    before: Variant
    after: Variant
    gain: Estimate
    rivals: list[Rival]
    """What was decided since the step before."""


@dataclass
class Lull:
    """What has gone by since the last gain."""

    share_at_start: float = 0.0
    steps: int = 0
    edits: int = 0
    empty_steps: int = 0


@dataclass
class Climb:
    live: Capacity
    goal: Goal
    trials: Trials
    proposers: Proposers
    seed: str
    earlier: list[Rival]
    on_step: Callable[[KeptStep | None], None]
    """Called after each step, with what it kept."""
    best: Variant = frozenset()
    steps: int = 0
    lull: Lull = field(default_factory=Lull)
    dropped: list[Rival] = field(default_factory=list)
    """Edits that were refused or not made."""

    def __post_init__(self) -> None:
        self.weave = Weave(self.live)
        self.mixer = Mixer(self.weave, self.trials, self.seed)
        self.race = Race(self.trials, self.live, self.goal)
        self._on_record: set[Change] = set()
        self._dropped_on_record = 0

    def run(self, most_steps: int | None, patience: int | None) -> str:
        """Returns why it stopped."""
        while not (reason := self._reason_to_stop(most_steps, patience)):
            self.steps += 1
            self._find_failures()
            new = self._ask_for_edits()
            self.mixer.mix(self.best, self._attempts_to_mix(new))
            if self.steps == most_steps:
                self._settle_close_calls()
            self.on_step(self._keep_the_winner(TO_SHIP if self.steps == most_steps else TO_ENTER))
        if self.steps != most_steps:
            self._settle_close_calls()
            if kept := self._keep_the_winner(TO_SHIP):
                self.on_step(kept)
        return reason

    @property
    def capacity(self) -> Capacity:
        return self.weave.capacity(self.best)

    @property
    def tried(self) -> list[Rival]:
        """Every edit so far, with what has become of it."""
        return [self.record_of(change) for change in self.weave.changes] + self.dropped

    @property
    def racing_tasks(self) -> int:
        return self.trials.budget.attempts(PER_RACER)

    @property
    def is_out_of_budget(self) -> bool:
        """With no close call to settle, it goes on for longer."""
        return self.trials.budget.share_spent >= (LAST_STEP if self.mixer.is_close(self.best) else LAST_STEP_IF_CLEAR)

    def _reason_to_stop(self, most_steps: int | None, patience: int | None) -> str | None:
        lull = self.lull
        if self.steps == most_steps:
            return f"It made the {count(self.steps, 'step')} that you asked for."
        if self.is_out_of_budget:
            return OUT_OF_BUDGET
        if lull.empty_steps >= (patience or VAIN_STEPS):
            return "The proposers have nothing new to offer."
        is_long = lull.edits >= VAIN_EDITS or self.trials.budget.share_spent - lull.share_at_start >= VAIN_SHARE
        if lull.steps >= (patience or VAIN_STEPS) and (patience or is_long):
            return f"It stopped gaining: {count(lull.steps, 'step')} in a row brought nothing."
        return None

    def _find_failures(self) -> None:
        """Run the best on training tasks until it has failed enough of them. Each step starts at other tasks."""
        trials, workers = self.trials, self.trials.runner.settings.limits.concurrency
        batch = max(TRAIN_BATCH, workers)
        start = (self.steps - 1) * batch % len(trials.train)
        tasks = trials.train[start:] + trials.train[:start]
        for size in range(batch, max(batch, trials.budget.attempts(FOR_FAILURES)) + 1, batch):
            trials.ensure("Looking for failures", [self.capacity], tasks[:size])
            failures = [outcome for outcome in trials.first_outcomes(self.capacity, "train") if not outcome.passed]
            if len(failures) >= FAILURES_WANTED:
                return

    def _ask_for_edits(self) -> list[Change]:
        tried = [self._as_tried(change) for change in self.weave.changes]
        edits, dropped = self.proposers.edits(Knowledge(self.capacity, self.steps, self.earlier + self.dropped, tried))
        self.dropped += [rival for rival in dropped if rival not in self.dropped]
        new = [change for proposer, edit in edits if (change := self.enter(proposer, edit))]
        self.lull.steps += 1
        self.lull.edits += len(new)
        self.lull.empty_steps = 0 if new else self.lull.empty_steps + 1
        return new

    def enter(self, proposer: str, edit: Edit) -> Change | None:
        """None if the search has it already. An edit that helped may be made again, to help some more."""
        known = [change.content for change in self.weave.changes if change not in self.best]
        change = self.weave.add(proposer, edit, self.best)
        if change.content in known:
            self.weave.forget(change)
            return None
        change.races_alone |= self.goal == "cheaper"
        return change

    def _attempts_to_mix(self, new: list[Change]) -> int:
        small = max(FEWEST_MIXED, sum(not change.races_alone for change in new))
        budget = self.trials.budget
        return max(FEWEST_PER_SMALL_CHANGE * small, budget.attempts(min(PER_SMALL_CHANGE * small, PER_STEP_OF_MIXING)))

    def _settle_close_calls(self) -> None:
        budget = self.trials.budget
        until = min(SETTLED, budget.share_spent + FOR_SETTLING)
        while budget.share_spent < until and self.mixer.is_close(self.best):
            made_before = budget.attempts_made
            self.mixer.mix(self.best, budget.attempts(min(PER_STEP_OF_MIXING / 2, until - budget.share_spent)))
            if budget.attempts_made == made_before:
                return

    def _keep_the_winner(self, to_enter: float) -> KeptStep | None:
        """Each large change races by itself, and the small ones that seem to help race as one."""
        entrants = self._entrants(to_enter)
        winner = self.race.winner(self.capacity, entrants, self.racing_tasks)
        for entrant in entrants:
            self._note_result(entrant, winner)
        if not winner:
            # One change may have ruled out the others with it, and there may be no next step to clear them.
            was_split = any(entrant.fault and len(entrant.variant - self.best) > 1 for entrant in entrants)
            return self._keep_the_winner(to_enter) if was_split else None
        before, self.best = self.best, winner.variant
        for change in before - self.best:
            change.lost = RivalOutcome.PRUNED
        if any(change.is_large for change in self.best - before):
            self.mixer.start_afresh(self.best)
        for change in self.weave.changes:
            if not change.lost and change not in fitting([*self.best, change]):
                change.lost = RivalOutcome.LOST_RACE
        self.lull = Lull(self.trials.budget.share_spent)
        return KeptStep(before, self.best, winner.lead, self._new_records())

    def _entrants(self, to_enter: float) -> list[Entrant]:
        entrants = []
        for change in self.weave.changes:
            if change.races_alone and not change.lost and change not in self.best:
                variant = self.best | {change}
                entrants.append(Entrant(variant, self.weave.capacity(variant)))
        chosen = self.mixer.chosen(self.best, to_enter=to_enter)
        if added := in_order(chosen - self.best):
            removed = [Estimate(-change.effect.mean, change.effect.error) for change in in_order(self.best - chosen)]
            expected = sum_of([*(change.effect for change in added), *removed])
            entrants.append(Entrant(chosen, self.weave.capacity(chosen), expected))
        for entrant in entrants:
            entrant.fault = self.proposers.refusal(self.live, entrant.capacity) or ""
        return entrants

    def _note_result(self, entrant: Entrant, winner: Entrant | None) -> None:
        """A runner-up races again on top of the winner. Small changes that fail together race alone next time."""
        has_failed = bool(entrant.fault) or not self.race.beats_best(entrant)
        added = entrant.variant - self.best
        for change in added:
            if change.races_alone:
                change.effect = entrant.lead
            if not has_failed:
                continue
            if len(added) > 1:
                change.races_alone = True
            elif entrant.fault or change.races_alone:
                change.lost = entrant.fault or (RivalOutcome.LOST_RACE if winner else RivalOutcome.NO_HELP)

    def _new_records(self) -> list[Rival]:
        """Of the changes that were kept or lost since this was last asked, and of the edits that never ran."""
        changes = []
        for change in self.weave.changes:
            if change not in self._on_record and (change.lost or change in self.best):
                changes.append(change)
        self._on_record.update(changes)
        dropped, self._dropped_on_record = self.dropped[self._dropped_on_record :], len(self.dropped)
        return [self.record_of(change) for change in changes] + dropped

    def record_of(self, change: Change) -> Rival:
        capacity, made_on = change.edit.capacity, self.weave.capacity(change.made_on)
        select = self.trials.scores(capacity, "select")
        outcome = change.lost or (RivalOutcome.CHOSEN if change in self.best else RivalOutcome.IN_DOUBT)
        wrote, removed = {}, {}
        if outcome == RivalOutcome.CHOSEN:
            wrote, removed = _lines_only_in(capacity, made_on), _lines_only_in(made_on, capacity)
        return Rival(
            proposer=change.proposer,
            summary=change.edit.summary,
            digest=capacity.digest,
            select_score=select.score if select.by_task and change.races_alone else None,
            select_tasks=len(select.by_task) if change.races_alone else 0,
            gain=None if change.effect == Estimate() else change.effect.interval,
            workflow=workflow_text(capacity) if WORKFLOW in capacity.paths_changed_from(made_on) else "",
            wrote=wrote,
            removed=sum(map(len, removed.values())),
            outcome=str(outcome),
        )

    def _as_tried(self, change: Change) -> Tried:
        after = change.edit.capacity
        outcomes = self.trials.known_on_train(after)
        return Tried(self.weave.capacity(change.made_on), after, self.record_of(change), outcomes)


def _lines_only_in(capacity: Capacity, other: Capacity) -> dict[str, list[str]]:
    """By file, stripped, and without the blank ones."""
    found = {}
    for path in capacity.paths_changed_from(other):
        ours, theirs = (one.files.get(path, b"").decode("utf-8-sig", "replace") for one in (capacity, other))
        extra = Counter(map(str.strip, ours.splitlines())) - Counter(map(str.strip, theirs.splitlines()))
        if lines := list(filter(None, extra.elements())):
            found[path] = lines
    return found
