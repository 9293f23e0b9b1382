"""Make one attempt: get its output and its score, from the journal where it has them."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tec_evolve.core.attempt import Attempt, Output, Score, Spend
from tec_evolve.core.capacity import WORKFLOW_CODE, Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.errors import AttemptError, Crashed
from tec_evolve.core.record import digest
from tec_evolve.core.task import Budget, Message, Task
from tec_evolve.engine.journal import Checkpoints, Journal
from tec_evolve.host.secrets import redact
from tec_evolve.host.user_code import fingerprint
from tec_evolve.models.gateway import Gateway, is_embedded
from tec_evolve.models.request import Request
from tec_evolve.runtime.agents import Agents, starts_processes
from tec_evolve.runtime.episode import DEFAULT_BUDGET, RUNTIME_VERSION, Episode
from tec_evolve.suites import verifiers
from tec_evolve.suites.suite import Suite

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

    @property
    def identity(self) -> Hashable | None:
        if self.suite and self.task.id in self.suite.heights:
            return self.capacity.digest, self.suite.name, self.task.id, self.repeat, self.draw
        return None

    @property
    def height(self) -> int:
        return self.suite.heights.get(self.task.id, 0) if self.suite else 0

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

    def is_embedded(self, job: Job) -> bool:
        """The embedded model serves one call a lane, and reuses prefixes best in the planned order."""
        return all(map(is_embedded, job.capacity.models)) and not job.capacity.design.agent and not self.elsewhere

    def is_local(self, job: Job) -> bool:
        judged_by_code = job.suite and any(
            spec.kind in verifiers.RUN_CODE for spec in job.suite.verifier_of(job.task).leaves()
        )
        runs_code = starts_processes(job.capacity) or WORKFLOW_CODE in job.capacity.files
        return bool(judged_by_code) or (runs_code and not self.elsewhere)

    def attempt_after(self, job: Job, upstream: dict[str, Attempt]) -> Attempt:
        outputs = {name: attempt.output.text for name, attempt in upstream.items() if attempt.output}
        if lacking := [name for name in upstream if name not in outputs]:
            error = f"A task that it depends on ended in an error: {lacking[0]}"
            return Attempt(task=job.task.id, repeat=job.repeat, error=error)
        return self.attempt(replace(job, task=job.task.but(inputs=job.task.inputs | outputs)) if outputs else job)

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
        return self.journal.output(self.key(job), self.is_current)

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
        remote, agent = self.gateway.remote, job.capacity.design.agent
        endpoints = (
            None if is_embedded(model) and not agent else remote.address(model) for model in job.capacity.models
        )
        shaped_by = job.capacity.digest, *endpoints, self.agent_code(job.capacity), RUNTIME_VERSION
        return digest(shaped_by, job.task.view, self.budget(job.task), job.repeat, job.draw)

    def is_current(self, model: str, answered_by: str) -> bool:
        today = self.gateway.answered.get(model) or self.known_models.get(model)
        return not answered_by or not today or answered_by in today

    def _output(self, job: Job) -> Output:
        key, produce = self.key(job), self.elsewhere or self._agents.run
        if stored := self.journal.output(key, self.is_current):
            return stored

        def made() -> Output:
            budget, seed, checkpoints = (
                self.budget(job.task),
                int(key[:8], 16),
                Checkpoints(self.journal, key, self.is_current),
            )
            output = produce(
                Episode(job.capacity, job.task.view, budget, self.gateway, self.lab, self.places, seed, checkpoints)
            )
            return self.journal.keep_output(key, job.task.id, output)

        for _ in range(REPLACEMENTS):
            with suppress(Crashed):
                return made()
        return made()

    def score(self, suite: Suite, task: Task, output: Output) -> Score:
        if output.fault:
            return Score(value=0, feedback=output.fault, answer="")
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
