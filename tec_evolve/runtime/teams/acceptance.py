"""Check a result against its conditions, and reopen it for what it lacks. This never scores the task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from tec_evolve.core.attempt import Entry, Output, Spend
from tec_evolve.core.capacity import DESIGN, Capacity, design_file
from tec_evolve.core.design import Design
from tec_evolve.core.errors import AttemptError
from tec_evolve.core.task import Message, Task, View
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.runtime.teams.crew import Crew, Order
from tec_evolve.runtime.teams.views import followed_by
from tec_evolve.suites import verifiers

# Not the lab's pass_score: a version must behave the same wherever it runs.
MET_FROM = 0.8
REOPENED = "It is not accepted yet. Mend only this, and give the whole result again:"


@dataclass
class Piece:
    """One copy of a step, with every call that it took, one after another."""

    order: Order
    outputs: list[Output] = field(default_factory=list)
    result: Output = field(default_factory=Output)
    status: str = ""

    @property
    def entry(self) -> Entry:
        return Entry(step=self.order.name, text=self.result.text, status=self.status)


Gaps = Callable[[Piece], list[str]]


def until_accepted(crew: Crew, order: Order, gaps_in: Gaps | None, reopen: int, ready_at: float | None = None) -> Piece:
    piece, turn = Piece(order), order
    for number in range(1, reopen + 2):
        piece.result = crew.run(turn, ready_at if number == 1 else None)
        piece.outputs.append(piece.result)
        if not gaps_in or piece.result.fault:
            break
        gaps = gaps_in(piece)
        piece.status = "unmet" if gaps else "accepted"
        if not gaps:
            break
        again = [f"Your result:\n{piece.result.text}", "\n- ".join([REOPENED, *gaps])]
        # It gets no new children, or each reopening would renew the cap on launches.
        alone = order.capacity.with_design(delegation=None)
        turn = replace(
            order, name=f"{order.name}, reopened {number}", capacity=alone, view=followed_by(order.view, again)
        )
    return piece


def require_checkable(conditions: Sequence[VerifierSpec], owner: str) -> None:
    for condition in conditions:
        verifiers.check_task(condition, Task(source=f"A condition of {owner}"), "the step's own model", "Mend it.")


def missed(crew: Crew, conditions: Sequence[VerifierSpec], piece: Piece) -> list[str]:
    """A rubric is judged by the step's own model, at the attempt's expense."""
    lead, model, asking = crew.lead, piece.order.capacity.design.model, False

    def ask(model: str, messages: list[Message]) -> tuple[str, Spend]:
        nonlocal asking
        judge, asking = Capacity({DESIGN: design_file(Design(model=model))}), True
        ruling = crew.run(Order(f"{piece.order.name}, check {len(piece.outputs)}", judge, View(input=messages)))
        piece.outputs.append(ruling)
        asking = False
        return ruling.text, ruling.spend

    means, gaps = verifiers.Means(lead.lab, ask, crew.halt), []
    submission = verifiers.Submission(Task(input=piece.order.view.text), piece.result.text, {}, model, means)
    for condition in conditions:
        try:
            score = verifiers.verify(condition, submission)
        except AttemptError as error:
            if asking:  # An outage says nothing about the result.
                raise
            gaps.append(f"It could not be checked. {error}")
        else:
            if score.value < MET_FROM:
                gaps.append(score.feedback or f"It does not meet this: {condition.value}")
    return gaps
