"""The primary agent's tools `delegate` and `note`. Every limit is enforced here, whatever a model asks for."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from tec_evolve.core.attempt import Entry, Output, Spend, total
from tec_evolve.core.design import Delegation
from tec_evolve.core.errors import BadInput
from tec_evolve.core.parsing import validate
from tec_evolve.core.record import Record
from tec_evolve.core.task import Budget, Message
from tec_evolve.core.wording import listing
from tec_evolve.runtime.assemble import ActiveContext
from tec_evolve.runtime.episode import Episode
from tec_evolve.runtime.loop import run_loop
from tec_evolve.runtime.teams.children import Assignment, Report, order_for, report_of
from tec_evolve.runtime.teams.crew import Crew, Member
from tec_evolve.runtime.teams.notebook import Note, Notebook
from tec_evolve.runtime.tools import READ_PART, Tool, Toolbox, name_and_arguments

DELEGATE, NOTE = "delegate", "note"
LENT = ("calls", "tokens", "cost")


def run_agent(episode: Episode) -> Output:
    return run_loop(episode, Primary if episode.capacity.design.delegation else Toolbox)


@dataclass
class Child:
    asked: Assignment
    lent: Budget
    tries: list[Output] = field(default_factory=list)

    @property
    def left(self) -> Budget | None:
        return _less(self.lent, total(output.spend for output in self.tries))


class Primary(Toolbox):
    def __init__(self, episode: Episode, context: ActiveContext, stack: ExitStack) -> None:
        super().__init__(episode, context, stack)
        self._limits = episode.capacity.design.delegation or Delegation()
        self._own_tools, self._launches = [*self._tools, str(READ_PART["name"])], 0
        self._crew, self._notebook = Crew(episode, self._limits.max_concurrent), Notebook(context.messages)
        self._reports: list[Report] = []
        self._add(Tool(_schema(DELEGATE, Assignment), lambda _: self._reports.pop(0).model_dump_json()))
        self._add(Tool(_schema(NOTE, Note), self._note))

    def answered(self, messages: list[Message]) -> list[Message]:
        """The children that one turn asks for run side by side, before its other tools."""
        self._episode.check_budget(more_calls=1)
        calls = map(name_and_arguments, messages[-1]["tool_calls"])
        with self._episode.timing():
            self._reports = self._delegate([given for name, given in calls if name == DELEGATE and given is not None])
        return self._notebook.compacted(super().answered(messages), self._limits.compact_chars)

    def _note(self, given: dict[str, Any]) -> str:
        try:
            self._notebook.note(validate(Note, given, "The note"))
        except BadInput as error:
            return f"Error: {error}"
        return "Noted."

    def _delegate(self, requests: list[dict[str, Any]]) -> list[Report]:
        """Budgets are lent in the order asked. What a child does not spend is free again once it has reported."""
        outcomes: list[Child | Report] = []
        for given in requests:
            children = [one for one in outcomes if isinstance(one, Child)]
            try:
                outcomes.append(self._admit(validate(Assignment, given, "The request"), children, len(requests)))
            except BadInput as refusal:
                outcomes.append(Report(status="refused", uncertainty=f"{refusal} Carry on without it."))
        waiting = [one for one in outcomes if isinstance(one, Child)]
        while waiting := waiting[: self._limits.max_launches - self._launches]:
            self._launch(waiting)
            waiting = [child for child in waiting if child.tries[-1].ending == "failed" and child.left]
        reports = [report_of(one.tries) if isinstance(one, Child) else one for one in outcomes]
        for given, report in zip(requests, reports, strict=True):
            self._notebook.file(question := str(given.get("question", "")), report)
            text = report.model_dump_json(exclude={"status"}, exclude_defaults=True)
            self._episode.transcript.append(Entry(step=f"{DELEGATE}: {question}", text=text, status=report.status))
        return reports

    def _admit(self, asked: Assignment, admitted: list[Child], requests: int) -> Child:
        limits = self._limits
        if self._launches + len(admitted) >= limits.max_launches:
            raise BadInput(f"All {limits.max_launches} launches are used.")
        for kind, wanted, own in (
            ("tool", asked.tools, self._own_tools),
            ("file", asked.files, list(self._episode.view.files)),
        ):
            if lacking := [name for name in wanted if name not in own]:
                raise BadInput(
                    f"A child cannot have the {kind} {lacking[0]}; you can grant: {listing(own, 20) or 'none'}."
                )
        if (asked.max_calls or 0) > limits.max_calls:
            raise BadInput(f"A child gets at most {limits.max_calls} calls.")
        free, wanted_amounts = self._free(admitted), {"calls": asked.max_calls, "tokens": asked.max_tokens}
        # The primary keeps a share like each child's, to read the reports with.
        sharers, lent = requests - len(admitted) + 1, dict[str, Any](calls=asked.max_calls or limits.max_calls)
        for name, amount in free.items():
            share = amount / sharers if name == "cost" else max(1, int(amount // sharers))
            lent[name] = wanted_amounts.get(name) or min(share, lent.get(name, share))
            if not 0 < lent[name] < amount:
                raise BadInput(f"Your own budget of {name} cannot spare that much.")
        return Child(asked, Budget(**{"tokens": asked.max_tokens, **lent}))

    def _free(self, admitted: list[Child]) -> dict[str, float]:
        """Of each capped amount, what is neither spent nor lent."""
        whole = self._episode.crew.lead if isinstance(self._episode, Member) else self._episode
        return {
            name: cap - (getattr(whole.spend, name) or 0) - sum(getattr(child.lent, name) for child in admitted)
            for name in LENT
            if (cap := getattr(whole.budget, name))
        }

    def _launch(self, children: list[Child]) -> None:
        episode, seconds = self._episode, Budget().but(seconds=self._episode.seconds_left)
        orders = [
            order_for(
                f"child {number}", child.asked, episode, self._limits.prompt, seconds.over(child.left or child.lent)
            )
            for number, child in enumerate(children, self._launches + 1)
        ]
        self._launches += len(children)
        episode.used.add("delegation")
        for child, output in zip(children, self._crew.run_all(orders), strict=True):
            child.tries.append(output)
            episode.adopt(output)


def _less(budget: Budget, spend: Spend) -> Budget | None:
    left = {name: cap - (getattr(spend, name) or 0) for name in LENT if (cap := getattr(budget, name))}
    return Budget(**left) if all(amount > 0 for amount in left.values()) else None


def _schema(name: str, arguments: type[Record]) -> dict[str, Any]:
    parameters = arguments.model_json_schema()
    return {"name": name, "description": parameters.pop("description"), "parameters": parameters}
