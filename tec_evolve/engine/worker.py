"""Make one attempt: get its output and its score, from the journal where it has them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tec_evolve.core.attempt import Attempt, Output, Score, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.errors import AttemptError, Crashed
from tec_evolve.core.record import digest
from tec_evolve.core.task import Budget, Message, Task
from tec_evolve.engine.journal import Journal, Steps
from tec_evolve.host.secrets import redact
from tec_evolve.host.user_code import fingerprint
from tec_evolve.models.gateway import Gateway, is_embedded
from tec_evolve.models.request import Request
from tec_evolve.runtime.agents import Agents, starts_processes
from tec_evolve.runtime.episode import DEFAULT_BUDGET, RUNTIME_VERSION, Episode
from tec_evolve.suites import verifiers
from tec_evolve.suites.suite import Suite

JUDGED_ENDINGS = ("complete", "truncated", "refused")
REPLACEMENTS = 2

Produce = Callable[[Episode], Output]


@dataclass(frozen=True)
class Job:
    """A capacity, bound to a task. Without a suite the reply is not scored."""

    capacity: Capacity
    suite: Suite | None
    task: Task
    repeat: int = 0
    draw: str = ""
    """Attempts of different draws are never mistaken for each other."""
    scored: bool = True

    def upstream(self) -> dict[str, "Job"]:
        tasks = self.suite.by_id if self.suite else {}
        return {name: replace(self, task=tasks[id_]) for name, id_ in self.task.depends_on.items()}


@dataclass
class Worker:
    lab: Path
    gateway: Gateway
    journal: Journal
    places: Places
    known_models: dict[str, list[str]]
    """Who answers under each name today. An output from another is not reused."""
    elsewhere: Produce | None = None
    """Makes the outputs, when this machine does not."""
    _code: dict[str, str] = field(default_factory=dict)
    _agents: Agents = field(default_factory=Agents)

    def close(self) -> None:
        self._agents.close()

    def runs_singly(self, job: Job) -> bool:
        """The embedded model serves one call at a time, and reuses prefixes best in the planned order."""
        design = job.capacity.design
        return is_embedded(design.model) and not design.agent and not self.elsewhere

    def is_local(self, job: Job) -> bool:
        judged_by_code = job.suite and any(
            spec.kind in verifiers.RUN_CODE for spec in job.suite.verifier_of(job.task).leaves()
        )
        return bool(judged_by_code) or (starts_processes(job.capacity) and not self.elsewhere)

    def attempt(self, job: Job) -> Attempt:
        attempt = Attempt(task=job.task.id, repeat=job.repeat)
        waited = self.gateway.waited()
        try:
            attempt.output = self._output(job)
            attempt.score = self.score(job.suite, job.task, attempt.output) if job.suite and job.scored else None
        except AttemptError as error:
            attempt.error = redact(str(error))
        attempt.waits.admission = self.gateway.waited() - waited
        return attempt

    def stored(self, job: Job) -> Output | None:
        return self._stored(self.key(job))

    def _stored(self, key: str) -> Output | None:
        output = self.journal.output(key)
        return output if output and self._is_current(output) else None

    def budget(self, task: Task) -> Budget:
        return (task.budget or Budget()).over(self.gateway.settings.limits.task.over(DEFAULT_BUDGET))

    def agent_code(self, capacity: Capacity) -> str:
        if capacity.digest not in self._code and (capacity.design.agent or capacity.design.mcp):
            from tec_evolve.runtime.outside.agent import code_files

            self._code[capacity.digest] = fingerprint(code_files(capacity, self.lab))
        return self._code.get(capacity.digest, "")

    def verifier_code(self, suite: Suite) -> str:
        if suite.name not in self._code:
            self._code[suite.name] = fingerprint(verifiers.code_files(suite.verifiers, self.lab))
        return self._code[suite.name]

    def key(self, job: Job) -> str:
        model = job.capacity.design.model
        endpoint = None if is_embedded(model) and not job.capacity.design.agent else self.gateway.remote.address(model)
        shaped_by = job.capacity.digest, endpoint, self.agent_code(job.capacity), RUNTIME_VERSION
        return digest(shaped_by, job.task.view, self.budget(job.task), job.repeat, job.draw)

    def _is_current(self, output: Output) -> bool:
        for call in output.calls:
            today = self.gateway.answered.get(call.model) or self.known_models.get(call.model)
            if call.answered_by and today and call.answered_by not in today:
                return False
        return True

    def _output(self, job: Job) -> Output:
        key, produce = self.key(job), self.elsewhere or self._agents.run
        if stored := self._stored(key):
            return stored

        def made() -> Output:
            budget, seed, steps = self.budget(job.task), int(key[:8], 16), Steps(self.journal, key)
            output = produce(
                Episode(job.capacity, job.task.view, budget, self.gateway, self.lab, self.places, seed, steps)
            )
            return self.journal.keep_output(key, job.task.id, output)

        for _ in range(REPLACEMENTS):
            with suppress(Crashed):
                return made()
        return made()

    def score(self, suite: Suite, task: Task, output: Output) -> Score:
        if output.ending not in JUDGED_ENDINGS:
            return Score(value=0, feedback=f"The attempt ran out of its {output.ending}.", answer="")
        spec, judge = suite.verifier_of(task), suite.spec.judge
        judged_by = spec, judge, self.verifier_code(suite)
        key = digest(output.text, output.files, task.view, task.answers, task.metadata, judged_by)
        if (score := self.journal.score(key)) is None:
            means = verifiers.Means(
                self.lab, self._ask, self.gateway.cancelled, self.gateway.settings.allow_unsandboxed
            )
            score = verifiers.verify(spec, verifiers.Submission(task, output.text, output.files, judge, means))
            self.journal.keep_score(key, score)
        if output.ending != "complete" and score.value < 1:
            return score.but(feedback=f"The reply was {output.ending}. {score.feedback}")
        return score

    def _ask(self, model: str, messages: list[Message]) -> tuple[str, Spend]:
        reply = self.gateway.complete(Request(model, messages))
        return reply.text, reply.spend
