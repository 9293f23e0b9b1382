"""Score capacities on a suite's open tasks. There is no way from here to a sealed one."""

from collections.abc import Sequence
from functools import partial

from tec_evolve.core.attempt import Output, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import AttemptError, Refused
from tec_evolve.core.provenance import Rival
from tec_evolve.core.record import digest
from tec_evolve.core.task import Message, Task
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.runs import scored_attempts, task_scores
from tec_evolve.engine.worker import Job
from tec_evolve.evolve.brief import Brief, NoEdit, Outcome
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.request import Request
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import Suite, sample

MOST_SELECT_TASKS = 100
EMBEDDED_PROPOSAL_TOKENS = 400


class Bench:
    def __init__(self, runner: Runner, suite: Suite) -> None:
        self.runner, self._suite = runner, suite
        self.train = [task.but(verifier=suite.verifier_of(task)) for task in sample(suite.split("train"), None)]
        self.select = [
            task.but(verifier=suite.verifier_of(task)) for task in sample(suite.split("select"), MOST_SELECT_TASKS)
        ]
        self.proposing: list[Spend] = []
        self._train_ids = {task.id for task in self.train}

    def brief(
        self,
        capacity: Capacity,
        outcomes: list[Outcome],
        model: str,
        scored_on: Sequence[Task],
        history: list[Rival],
        lost: list[Rival],
    ) -> Brief:
        return Brief(
            capacity=capacity,
            train=self.train,
            outcomes=outcomes,
            cluster=None,
            lost=lost,
            history=history,
            ask=partial(self.ask, model),
            run=self.on_train,
            select_score=lambda other: mean(self.scores(other, scored_on, "Scoring on select").values()),
            calls_allowed=0,
            calls_per_task=min(self.runner.worker.budget(task).calls or 1 for task in self.train),
            may_write_code=self.runner.settings.allow_workflow_code,
            lab=self.runner.worker.lab,
            mounts=self.runner.settings.proposer_mounts,
        )

    def outcomes(self, capacity: Capacity, tasks: Sequence[Task], title: str) -> list[Outcome]:
        """Attempts that ended in an error are left out. With no title, no progress is shown."""
        runner = self.runner if title else self.runner.quietly()
        scored = scored_attempts(runner, title, [Job(capacity, self._suite, task) for task in tasks])
        bar = runner.settings.policy.pass_score
        return [Outcome(task, attempt, attempt.score.value >= bar) for task, attempt in scored if attempt.score]

    def scores(self, capacity: Capacity, tasks: Sequence[Task], title: str) -> dict[str, float]:
        return task_scores(self.runner, title, capacity, self._suite, tasks)

    def on_train(self, capacity: Capacity, tasks: Sequence[Task]) -> list[Outcome]:
        if any(task.id not in self._train_ids for task in tasks):
            raise Refused("A proposer may run training tasks only.")
        return self.outcomes(capacity, tasks, "A proposer's own trial")

    def ask(self, model: str, messages: list[Message]) -> str:
        """Journalled, so that a resumed step proposes the same and pays once."""
        journal, key = self.runner.journal, digest("proposal", model, messages)
        if not (output := journal.output(key, self.runner.worker.is_current)):
            settings = {"max_tokens": EMBEDDED_PROPOSAL_TOKENS} if is_embedded(model) else {}
            self.runner.observer.stage("Writing a proposal", 1)
            try:
                reply = self.runner.gateway.complete(Request(model, messages, settings))
            except AttemptError as error:
                raise NoEdit(f"the proposing model is down: {error}") from None
            self.runner.observer.advance(self.runner.gateway.meter.spent)
            output = Output(text=reply.text, ending=reply.ending, spend=reply.spend)
            # A provider may do better next time; the embedded model would say the same.
            if is_embedded(model) or (reply.ending == "complete" and reply.text.strip()):
                output = journal.keep_output(key, "", output)
        self.proposing.append(output.spend)
        if output.ending != "complete" or not output.text.strip():
            raise NoEdit(f"the proposing model's reply was {'empty' if output.ending == 'complete' else output.ending}")
        return output.text
