"""The scores of a try. Checks 4, 5 and 7 read nothing else, so a gate, its replay and `verify` share their code."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass

from tec_evolve.core.errors import Damaged
from tec_evolve.core.settings import Policy
from tec_evolve.core.verdict import Case, Check, Sample, Samples, TaskRef
from tec_evolve.core.wording import count
from tec_evolve.stats.summary import mean

CANDIDATE, PARENT, ANCHOR = "candidate", "parent", "anchor"

Group = list[TaskRef]


@dataclass(frozen=True)
class Slot:
    arm: str
    task: TaskRef
    repeat: int


Source = Callable[[str, list[Slot]], Generator[Sample, None, None]]
"""Given a title and slots, yields their samples in that order."""


def vote_arm(size: int) -> str:
    return f"vote:{size}"


def reverted_arm(components: Iterable[str]) -> str:
    return "without:" + "\n".join(sorted(components))


def groups_of(tasks: Iterable[TaskRef]) -> list[Group]:
    groups: dict[tuple[str, str], Group] = defaultdict(list)
    for task in tasks:
        groups[task.suite, task.group].append(task)
    return list(groups.values())


def stored_only(title: str, slots: list[Slot]) -> Generator[Sample, None, None]:
    yield from ()


class Scoreboard:
    def __init__(self, case: Case, policy: Policy, samples: Samples, source: Source = stored_only) -> None:
        self.case, self.plan, self.policy, self.samples, self._source = case, case.plan, policy, samples, source
        self.repeats = range(case.plan.repeats)

    def measure(
        self, title: str, arms: Sequence[str], groups: Sequence[Group], repeats: range | None = None
    ) -> Generator[Group, None, None]:
        """Yield each group, in order, once it has its samples. The arms run interleaved. Close it to stop early."""
        running = [arm for arm in arms if arm not in self.case.old_arms]
        slots = [
            [Slot(arm, task, n) for task in group for n in repeats or self.repeats for arm in running]
            for group in groups
        ]
        missing = [[slot for slot in wanted if self._get(slot) is None] for wanted in slots]
        with closing(self._source(title, [slot for wanted in missing for slot in wanted])) as fresh:
            for group, wanted in zip(groups, missing, strict=True):
                for slot in wanted:
                    self._put(slot, next(fresh, None))
                yield group

    def fill(self, title: str, arms: Sequence[str], tasks: Iterable[TaskRef], repeats: range | None = None) -> None:
        list(self.measure(title, arms, [list(tasks)], repeats))

    def of(self, arm: str, task: TaskRef, repeats: range | None = None) -> list[Sample]:
        return list(filter(None, (self._get(Slot(arm, task, n)) for n in repeats or self.repeats)))

    def all_of(self, arm: str, tasks: Iterable[TaskRef]) -> list[Sample]:
        return [sample for task in tasks for sample in self.of(arm, task)]

    def scores(self, arm: str, task: TaskRef, repeats: range | None = None) -> list[float]:
        return [sample.score for sample in self.of(arm, task, repeats) if sample.score is not None]

    def score(self, arm: str, groups: Iterable[Group]) -> float:
        by_group = ([mean(scores) for task in group if (scores := self.scores(arm, task))] for group in groups)
        return mean(mean(scores) for scores in by_group if scores)

    def differences(self, arm: str, other: str, groups: Iterable[Group]) -> Generator[float, None, None]:
        """Errors are left out, and with them a group that has nothing else."""
        for group in groups:
            pairs = [(self.scores(arm, task), self.scores(other, task)) for task in group]
            if found := [mean(ours) - mean(theirs) for ours, theirs in pairs if ours and theirs]:
                yield mean(found)

    def tested_differences(self, other: str, groups: Iterable[Group]) -> Generator[float, None, None]:
        """The candidate's lead, with every error counted against it."""
        for group in groups:
            pairs = [(self.of(CANDIDATE, task), self.of(other, task)) for task in group]
            if found := [_mean_with(ours, 0) - _mean_with(theirs, 1) for ours, theirs in pairs if ours and theirs]:
                yield mean(found)

    def too_many_errors(self, arms: Iterable[str], tasks: Sequence[TaskRef]) -> Check | None:
        for arm in arms:
            samples = self.all_of(arm, tasks)
            errors = sum(sample.score is None for sample in samples)
            if errors > self.policy.max_errors * len(samples):
                whose = f"the {arm}" if ":" not in arm else "a control arm"
                return Check(
                    status="error", summary=f"{errors} of {count(len(samples), 'attempt')} by {whose} were errors."
                )
        return None

    def _get(self, slot: Slot) -> Sample | None:
        stored = self.samples.get(slot.arm, {}).get(slot.task.slot, [])
        return stored[slot.repeat] if slot.repeat < len(stored) else None

    def _put(self, slot: Slot, sample: Sample | None) -> None:
        if sample is None:
            raise Damaged("The verdict lacks scores that its checks need.")
        stored = self.samples.setdefault(slot.arm, {}).setdefault(slot.task.slot, [])
        stored += [None] * (slot.repeat + 1 - len(stored))
        stored[slot.repeat] = sample


def _mean_with(samples: list[Sample], for_error: float) -> float:
    return mean(for_error if sample.score is None else sample.score for sample in samples)
