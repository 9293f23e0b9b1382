"""What a verifier is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tec_evolve.core.attempt import Score, Spend
from tec_evolve.core.replies import unfenced
from tec_evolve.core.task import Message, Task
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import excerpt


@dataclass(frozen=True)
class Means:
    lab: Path
    ask: Callable[[str, list[Message]], tuple[str, Spend]]
    cancelled: threading.Event
    allow_unsandboxed: bool = False


@dataclass(frozen=True)
class Submission:
    task: Task
    reply: str
    files: dict[str, str]
    judge: str | None
    means: Means

    def expected(self, spec: VerifierSpec) -> list[str]:
        return self.task.answers if spec.value is None else [spec.value]

    @property
    def unfenced(self) -> str:
        return unfenced(self.reply)


def right_or_wrong(right: bool, expected: str, got: str, answer: str | None) -> Score:
    feedback = "" if right else f"Expected {excerpt(expected, 200)}, and got {excerpt(got, 200) or 'nothing'}."
    return Score(value=float(right), feedback=feedback, answer=answer)
