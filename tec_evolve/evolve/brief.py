"""All that a proposer is given, and what it gives back."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tec_evolve.agent.external.session import ProxySession
from tec_evolve.core.attempt import Attempt
from tec_evolve.core.capacity import WORKFLOW, WORKFLOW_CODE, Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.provenance import Cluster, Rival
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import Message, Task
from tec_evolve.core.verdict import PartEffect
from tec_evolve.models.request import Reply
from tec_evolve.study.parts import Part
from tec_evolve.suites.suite import SuiteFile


@dataclass(frozen=True)
class Outcome:
    """An open task, and a scored attempt at it."""

    task: Task
    attempt: Attempt
    passed: bool

    @property
    def reply(self) -> str:
        return self.attempt.output.text if self.attempt.output else ""

    @property
    def feedback(self) -> str:
        return self.attempt.score.feedback if self.attempt.score else ""

    @property
    def log(self) -> str:
        return self.attempt.score.log if self.attempt.score else ""

    @property
    def score(self) -> float:
        return self.attempt.score.value if self.attempt.score else 0.0


@dataclass(frozen=True)
class Edit:
    """A changed copy of the capacity, and one line that says what changed."""

    capacity: Capacity
    summary: str
    unsealed: bool = False
    """Whether its proposer ran where it could have read held-out tasks."""


def workflow_text(capacity: Capacity) -> str:
    return "\n".join(capacity.text(path) for path in (WORKFLOW, WORKFLOW_CODE)).strip()


class NoEdit(Exception):
    """The proposer has nothing to offer this time. The message says why, and is kept on record."""


class CutOff(NoEdit):
    """The proposer model ran out of tokens."""

    def __init__(self, text: str) -> None:
        super().__init__("the proposer model's reply was truncated")
        self.text = text


@dataclass(frozen=True)
class Tried:
    """An edit that this search has had already."""

    before: Capacity
    after: Capacity
    record: Rival
    """Its summary, its measured gain, and what became of it."""
    outcomes: list[Outcome]
    """Of `after`, on the training tasks that it ran. A small edit mostly runs together with others, and has few."""


@dataclass(frozen=True)
class Brief:
    """What a proposer works from: training tasks, mean scores on `select`, and nothing of the held-out tasks."""

    capacity: Capacity
    """The best version so far."""
    step: int
    train: list[Task]
    """Every training task, with the verifier that judges it, and complaints and reviewers' notes as `remarks`."""
    outcomes: list[Outcome]
    cluster: Cluster | None
    """The failures to aim at."""
    lost: list[Rival]
    """What was tried since the live version, and is not in the best one."""
    history: list[Rival]
    """What was tried against any version of the capacity."""
    tried: list[Tried]
    notes: list[str]
    """What this proposer left in the earlier steps of this search."""
    leave_note: Callable[[str], None]
    suite: SuiteFile
    """How tasks are scored. It holds none of them."""
    model: str
    """The proposer model."""
    ask: Callable[[list[Message]], str]
    """One call to that model, without its reasoning. It raises NoEdit on a reply that is empty or cut off."""
    complete: Callable[[list[Message], list[dict[str, Any]]], Reply]
    """One call to that model with these tools, and its reply as it came. It raises NoEdit if tools are refused."""
    context_tokens: int
    """How long a conversation with that model may grow, by its context window and the caps."""
    proxy: Callable[[], AbstractContextManager[ProxySession]]
    """An endpoint for a program's own model calls, which then count as the proposer's."""
    at_once: int
    """How many calls to that model may run side by side."""
    refusal: Callable[[Capacity], str | None]
    """Why the search would refuse this capacity, if it would."""
    run: Callable[[Capacity, Sequence[Task]], list[Outcome]]
    """Try a capacity on training tasks."""
    select_score: Callable[[Capacity], float]
    """A capacity's mean score on select."""
    ablate: Callable[[Capacity], dict[Part, PartEffect]]
    """What each part of a capacity is worth on the open tasks, as `tec ablate` measures it."""
    calls_allowed: int
    """About how many attempts the proposer may spend on trials of its own."""
    calls_per_task: int
    """The most model calls that one attempt may make."""
    may_write_code: bool
    """Whether it may change workflow.py."""
    lab: Path
    settings: Settings
    places: Places
    mounts: list[str]
    """What a sandboxed program may see besides its own folder."""

    @property
    def has_complaints(self) -> bool:
        return any(task.remarks for task in self.train)

    @property
    def failures(self) -> list[Outcome]:
        """The outcomes that did not pass, with those of the cluster first."""
        in_cluster = set(self.cluster.tasks) if self.cluster else set()
        failed = [outcome for outcome in self.outcomes if not outcome.passed]
        return sorted(failed, key=lambda outcome: outcome.task.id not in in_cluster)


class Proposer(Protocol):
    """Yields changed capacities, most promising first. It is asked only for as many as the budget can test.

    Each is an edit of `brief.capacity`. A proposer never commits or judges: the search tests what it yields.
    """

    def __call__(self, brief: Brief) -> Iterable[Edit]: ...
