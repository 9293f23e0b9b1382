"""What a reviewer weighs in a candidate that can be approved: its gain, and what the gate saw it break."""

from pydantic import Field

from tec_evolve.core import events as ev
from tec_evolve.core.figures import Gain, OldSentence
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import GAIN_GOALS


class WorseOpenTask(Record):
    task: str
    input: str = Field(description="Its start, if the verdict kept it")
    is_flaky: bool = Field(description="The loss did not recur when both versions ran it again")


class Approvable(Record):
    version: str
    gain: Gain | None = Field(description="None if it claims no gain")
    target: str | None = Field(description="The tag of the tasks that the gain was measured on")
    open_tasks: int = Field(description="Those that the gate ran")
    heldout_tasks: int = Field(description="Those that the gate ran")
    worse_open: list[WorseOpenTask]
    worse_heldout: int
    removed: list[OldSentence]

    @property
    def breaks_nothing(self) -> bool:
        return not (self.worse_open or self.worse_heldout or self.removed)


def approvable(label: str, gated: ev.Gated) -> Approvable:
    verdict, setup = gated.verdict, gated.case
    tasks = [*setup.plan.tasks, *setup.plan.rest, *setup.guarded] if setup else []
    attempts = gated.samples.get("candidate", {})
    splits = {task.full_id: task.split for task in tasks if any(attempts.get(task.full_id, []))}
    open_tasks = sum(split in OPEN_SPLITS for split in splits.values())
    inputs = {flip.task: flip.input for flip in gated.flips}
    worse, worse_open = verdict.tradeoff.worse, []
    for row in worse:
        if row.split in OPEN_SPLITS:
            worse_open.append(
                WorseOpenTask(task=row.task, input=inputs.get(row.task, ""), is_flaky=row.kind == "flaky")
            )
    return Approvable(
        version=label,
        gain=verdict.gain if verdict.goal in GAIN_GOALS else None,
        target=setup.plan.target if setup else None,
        open_tasks=open_tasks,
        heldout_tasks=len(splits) - open_tasks,
        worse_open=sorted(worse_open, key=lambda task: task.is_flaky),
        worse_heldout=len(worse) - len(worse_open),
        removed=verdict.change.removed,
    )
