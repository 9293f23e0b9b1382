"""What each part of a version contributes. People choose what to keep by it, so it reads open tasks, never heldout."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from typing import Literal

from pydantic import Field

from tec_evolve.core.attempt import Attempt, Ending, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.figures import Gain
from tec_evolve.core.record import FORMAT, Record
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import PartEffect
from tec_evolve.core.wording import count, listing, money
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import Subject
from tec_evolve.engine.scores import ScoreTable, broken_guards, jobs_for, scored_jobs
from tec_evolve.engine.worker import Job
from tec_evolve.stats.betting import PROMISE, wins
from tec_evolve.stats.factorial import Signs, rounds, unanimous
from tec_evolve.stats.summary import gain_of
from tec_evolve.study.pairs import HELPS, TOO_FEW, AttemptPair, contrasts, effects_of, score_of, tables, unmeasured
from tec_evolve.study.parts import Part, each_way_without, fewer, parts_of, without
from tec_evolve.suites.suite import Suite, count_groups, sample

Mode = Literal["leave-one-out", "add-one-in"]

PASSES = 8
TASKS_PROBED = 3
# Taking a part for vital by mistake costs the other parts two passes.
VITAL_ALPHA = 0.02
CAN_GO, NEEDED, STOOD_IN_FOR = "can go", "the agent needs it to run", "another part may stand in for it"


class AblationPlan(Record):
    format: int = FORMAT
    description: str = ""
    parts: list[str] = Field(default=["*"], description="Patterns of components, such as prompt or skill:*")
    modes: list[Mode] = Field(default=[], description="To measure one part at a time, and not many at once")
    tasks: int | None = Field(None, ge=1, description="The most open tasks")
    repeats: int = Field(1, ge=1, le=50)


class Ablation(Record):
    capacity: str
    version: str
    suite: str
    is_mined: bool = False
    plan: str | None = None
    tasks: int
    score: float
    parts: list[PartEffect]
    whole: PartEffect | None = Field(None, description="The version over the one with no part, or no file at all")
    spare: PartEffect | None = Field(None, description="The version over the one without the parts that can go")
    passes: int | None = Field(None, description="None if each part was measured by itself")
    spend: Spend


def ablate(runner: Runner, subject: Subject, suite: Suite, plan: AblationPlan, passes: int) -> Ablation:
    ablator = Ablator(runner, suite, subject.capacity, plan, passes)
    if not ablator.tasks:
        remedy = f"Add some with `{suite.command_to_add('select')}`."
        raise BadInput(f"{suite.name} has no train or select tasks.", remedy)
    if not ablator.parts():
        components = dict.fromkeys(part.component for part in parts_of(subject.capacity))
        remedy = f"Its parts: {listing(components, 10) or 'none'}."
        raise BadInput(f"No part of {subject.name}@{subject.label} matches {listing(plan.parts)}.", remedy)
    effects = ablator.measure()
    scores = ablator.scores(subject.capacity)
    return Ablation(
        is_mined=suite.is_mined,
        capacity=subject.name,
        version=subject.label,
        suite=suite.name,
        tasks=len(scores.by_task),
        score=scores.score,
        parts=list(effects.values()),
        whole=ablator.of_whole,
        spare=ablator.of_spare,
        passes=passes if ablator.mixed(list(effects)) else None,
        spend=runner.meter.spent,
    )


@dataclass
class Ablator:
    runner: Runner
    suite: Suite
    whole: Capacity
    plan: AblationPlan
    passes: int = PASSES
    is_evolving: bool = False
    of_whole: PartEffect | None = None
    of_spare: PartEffect | None = None
    made: dict[tuple[str, str, int], Attempt] = field(default_factory=dict)
    """By the variant's digest, the task's id and the repeat. An attempt that ended in an error is not here."""

    def __post_init__(self) -> None:
        self.tasks = sample(self.suite.split(*OPEN_SPLITS), self.plan.tasks)
        self._begun: set[tuple[str, str, int]] = set()

    def parts(self, needed: Sequence[str] = ()) -> list[Part]:
        parts = []
        for part in parts_of(self.whole, needed):
            if any(fnmatch(part.component, pattern) for pattern in self.plan.parts):
                parts.append(part)
        return parts if self.plan.modes else fewer(parts)

    def mixed(self, parts: list[Part]) -> list[Part]:
        """Those that are measured many at once. Removing a step rewires the others, so steps go one at a time."""
        return [] if self.plan.modes else [part for part in parts if not part.step]

    def measure(self) -> dict[Part, PartEffect]:
        parts = self.parts()
        if not parts:
            return {}
        jobs = self._planned(parts)
        self._tell_price(parts, len(jobs))
        self.runner.forecaster.require_room_for(jobs)
        self._run("Running the whole version", self._jobs(self.whole))
        self.runner.forecaster.require_room_for(jobs)  # Now there is a measurement.

        parts, needed = self._find_needed(parts)
        effects = {part: unmeasured(part, NEEDED) for part in needed}
        free = [part for part in parts if part not in needed]
        if mixed := self.mixed(free):
            effects |= self._many_at_once(mixed, len(free))
        for part in free:
            if part not in effects:
                effects[part] = self._by_itself(part, free)
        effects |= self._find_spare(effects)
        return {part: effects[part] for part in parts}

    def scores(self, capacity: Capacity) -> ScoreTable:
        made = self._run("Running a variant", self._jobs(capacity))
        return ScoreTable.of((job.task, attempt) for job, attempt in made)

    def _planned(self, parts: list[Part]) -> list[Job]:
        jobs, mixed = self._jobs(self.whole), self.mixed(parts)
        if mixed:
            for pairs in self._rounds(mixed, self.passes):
                for _, first, second in pairs:
                    jobs += [first, second]
        for part in parts:
            if part not in mixed:
                for capacity in [*self._ways_without(part), *self._alone_and_bare(part, parts)]:
                    jobs += self._jobs(capacity)
        return list({_key(job): job for job in jobs}.values())

    def _tell_price(self, parts: list[Part], attempts: int) -> None:
        cost = self.runner.forecaster.per_attempt(self.whole, self.suite).times(attempts).cost
        what = f"{count(len(parts), 'part')} on {count(len(self.tasks), 'open task')}"
        price = f"{count(attempts, 'attempt')}, or {count(round(attempts / len(self.tasks)), 'pass', 'passes')}"
        dollars = f", for {money(cost)}" if cost else ""
        self.runner.observer.tell(f"Measuring {what} takes about {price}{dollars}.")

    def _find_needed(self, parts: list[Part]) -> tuple[list[Part], list[Part]]:
        """The parts, and those that an external agent crashes without. A file that it needs is cut up instead."""
        if not (self.whole.design.agent and self._crashes_without(parts)):
            return parts, []
        needed_files = []
        for component in dict.fromkeys(part.component for part in parts):
            if self._crashes_without([part for part in parts if part.component == component]):
                needed_files.append(component)
        parts = self.parts(needed_files)
        if not self._crashes_without(parts):
            return parts, []
        return parts, [part for part in parts if self._crashes_without([part])]

    def _crashes_without(self, parts: list[Part]) -> bool:
        """On each of a few tasks that the whole version gets through."""
        variant, has_crashed = without(self.whole, parts), False
        sound = [job for job in self._jobs(self.whole) if not _is_crash(self.made.get(_key(job)))]
        for job in sound[:TASKS_PROBED]:
            [attempt] = self.runner.attempts("Checking what the agent needs", [replace(job, capacity=variant)])
            if not _is_crash(attempt):
                return False
            has_crashed = True
        return has_crashed

    def _many_at_once(self, parts: list[Part], among: int) -> dict[Part, PartEffect]:
        planned = self._rounds(parts, self.passes)
        pairs = self._pairs("Leaving out half of the parts", planned[:2])
        vital = _vital(parts, pairs)
        effects = {}
        if vital:  # They would ruin half of the attempts, and so halve what the others seem to be worth.
            for part in vital:
                own = [pair.for_part(parts.index(part)) for pair in pairs]
                [effects[part]] = effects_of([part], own, self.suite, among)
        else:
            pairs = self._pairs("Leaving out half of the parts", planned)
        ends = [pair.for_part(0) for pair in pairs if min(pair.signs) > 0]
        is_no_file = all(part.is_optional_file for part in parts)
        [self.of_whole] = effects_of(
            [_all_of(parts, "no file at all" if is_no_file else "none of the parts")], ends, self.suite
        )

        rest = [part for part in parts if part not in vital]
        if vital and rest:
            pairs = self._pairs("Leaving out half of the rest", self._rounds(rest, max(4, self.passes - 2)))
        if rest:
            effects |= zip(rest, effects_of(rest, pairs, self.suite, among), strict=True)
        return effects

    def _rounds(self, parts: list[Part], passes: int) -> list[list[tuple[Signs, Job, Job]]]:
        variants: dict[Signs, list[Capacity]] = {}
        times_run: Counter[tuple[str, Signs]] = Counter()
        is_steady = self.runner.gateway.is_deterministic(self.whole)
        planned = []
        for rows in rounds(len(parts), len(self.tasks), passes * self.plan.repeats):
            pairs = []
            for task, signs in zip(self.tasks, rows, strict=True):
                if signs not in variants:
                    sides = [[part for part, sign in zip(parts, signs, strict=True) if sign == out] for out in (-1, 1)]
                    variants[signs] = [without(self.whole, side) for side in sides]
                repeat = times_run[task.id, signs]
                times_run[task.id, signs] += 1
                if not (repeat and is_steady):
                    first, second = (Job(variant, self.suite, task, repeat) for variant in variants[signs])
                    pairs.append((signs, first, second))
            planned.append(pairs)
        return planned

    def _by_itself(self, part: Part, parts: list[Part]) -> PartEffect:
        """A step can be removed in several ways, and is credited only with its gain over the best of them."""
        left_out = added = None
        if ways := self._ways_without(part):
            left_out = self._effect(part, self.whole, max(ways, key=self._merit), len(parts))
        if alone_and_bare := self._alone_and_bare(part, parts):
            added = self._effect(part, alone_and_bare[0], alone_and_bare[1], len(parts))
        if not added:
            assert left_out
            return left_out
        effect = (left_out or added.but(left_out=None)).but(added_alone=added.left_out)
        if added.label == HELPS and not left_out:
            return effect.but(label="helps alone")
        if added.label == HELPS and effect.label == TOO_FEW:
            return effect.but(label="helps alone; another part stands in for it")
        return effect

    def _merit(self, capacity: Capacity) -> tuple[bool, float]:
        scores = self.scores(capacity)
        return not broken_guards(self.suite, scores, self.scores(self.whole)), scores.score

    def _ways_without(self, part: Part) -> list[Capacity]:
        return each_way_without(self.whole, part) if part.step or "leave-one-out" in self.plan.modes else []

    def _alone_and_bare(self, part: Part, parts: list[Part]) -> list[Capacity]:
        """With this part alone, and with none. Steps stay in both: one step alone, such as a vote, means nothing."""
        if part.step or "add-one-in" not in self.plan.modes:
            return []
        removable = [other for other in parts if not other.step]
        others = [other for other in removable if other != part]
        return [without(self.whole, others), without(self.whole, removable)]

    def _find_spare(self, effects: dict[Part, PartEffect]) -> dict[Part, PartEffect]:
        """Parts can go only if a version without all of them is no worse, since one may stand in for another.

        It tries all that are undecided, and then those whose own interval rules out a loss.
        """
        margin = self.runner.settings.policy.margin
        groups = count_groups(self.tasks)
        if not wins([0.0] * groups, groups, PROMISE, -margin):  # Even a tie on every task would not show it.
            return {}
        undecided = {part: effect for part, effect in effects.items() if effect.label == TOO_FEW}
        slight = [part for part, effect in undecided.items() if effect.left_out and effect.left_out.high < margin]
        for group in filter(None, (list(undecided), slight)):
            pairs = self._pairs_of("Leaving out the undecided parts", self.whole, without(self.whole, group))
            whole, lean = tables(pairs)
            change = gain_of(lean.differences(whole), PROMISE, null=-margin)
            if change.low > -margin and not broken_guards(self.suite, lean, whole):
                [spare] = effects_of([_all_of(group, "the parts that can go")], pairs, self.suite)
                gain = Gain(mean=-change.mean, low=-change.high, high=-change.low)
                self.of_spare = spare.but(left_out=gain, label=CAN_GO)
                return {part: effects[part].but(label=CAN_GO) for part in group}
        return {part: effects[part].but(label=STOOD_IN_FOR) for part in slight if len(slight) > 1}

    def _effect(self, part: Part, with_it: Capacity, without_it: Capacity, among: int) -> PartEffect:
        return effects_of([part], self._pairs_of(f"Measuring {part.name}", with_it, without_it), self.suite, among)[0]

    def _pairs_of(self, title: str, first: Capacity, second: Capacity) -> list[AttemptPair]:
        return self._pairs(title, [[((1,), job, replace(job, capacity=second)) for job in self._jobs(first)]])

    def _pairs(self, title: str, planned: list[list[tuple[Signs, Job, Job]]]) -> list[AttemptPair]:
        """Those in which both attempts got a score."""
        wanted = [pair for pairs in planned for pair in pairs]
        self._run(title, [job for _, *jobs in wanted for job in jobs])
        pairs = []
        for signs, first, second in wanted:
            if _key(first) in self.made and _key(second) in self.made:
                pairs.append(AttemptPair(first.task, signs, self.made[_key(first)], self.made[_key(second)]))
        return pairs

    def _jobs(self, capacity: Capacity) -> list[Job]:
        return jobs_for(capacity, self.suite, self.tasks, self.plan.repeats)

    def _run(self, title: str, jobs: list[Job]) -> list[tuple[Job, Attempt]]:
        new = {_key(job): replace(job, is_evolving=self.is_evolving) for job in jobs if _key(job) not in self._begun}
        self._begun.update(new)
        by_variant = sorted(new.values(), key=lambda job: job.capacity.digest)  # For the provider's prefix cache.
        self.made |= {_key(job): attempt for job, attempt in scored_jobs(self.runner, title, by_variant)}
        return [(job, self.made[_key(job)]) for job in jobs if _key(job) in self.made]


def _key(job: Job) -> tuple[str, str, int]:
    return job.capacity.digest, job.task.id, job.repeat


def _is_crash(attempt: Attempt | None) -> bool:
    return not (attempt and attempt.output) or attempt.output.ending == Ending.FAILED


def _all_of(parts: list[Part], name: str) -> Part:
    return Part(name, "", size=sum(part.size for part in parts))


def _vital(parts: list[Part], pairs: list[AttemptPair]) -> list[Part]:
    """Those without which no attempt scored, such as the one that states the form of the answer."""
    mixed = [pair for pair in pairs if min(pair.signs) < 0]
    vital = []
    for column, part in enumerate(parts):
        own = [pair.for_part(column) for pair in mixed]
        differences = [contrast.difference for contrast in contrasts(own, score_of)]
        if unanimous(differences, len(parts), VITAL_ALPHA) and not any(score_of(pair.second) for pair in own):
            vital.append(part)
    return vital
