"""Make one attempt: get its output and its score, from the journal where it has them."""

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tec_evolve.core.attempt import Attempt, Output, Score, Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.errors import AttemptError
from tec_evolve.core.record import digest
from tec_evolve.core.task import Budget, Message, Task
from tec_evolve.engine.journal import Journal
from tec_evolve.host.secrets import redact
from tec_evolve.host.user_code import fingerprint
from tec_evolve.models.gateway import Gateway, is_embedded
from tec_evolve.models.request import Request
from tec_evolve.runtime.episode import DEFAULT_BUDGET, RUNTIME_VERSION, Episode
from tec_evolve.runtime.loop import run_loop
from tec_evolve.suites import verifiers
from tec_evolve.suites.suite import Suite

if TYPE_CHECKING:
    from tec_evolve.runtime.outside.recorder import Recorder

JUDGED_ENDINGS = ("complete", "truncated", "refused")


@dataclass(frozen=True)
class Job:
    """A capacity, bound to a task. Without a suite the reply is not scored."""

    capacity: Capacity
    suite: Suite | None
    task: Task
    repeat: int = 0
    draw: str = ""
    """Attempts of different draws are never mistaken for each other."""


@dataclass
class Worker:
    lab: Path
    gateway: Gateway
    journal: Journal
    places: Places
    known_models: dict[str, list[str]]
    """Who answers under each name today. An output from another is not reused."""
    _code: dict[str, str] = field(default_factory=dict)
    _recorder: "Recorder | None" = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def attempt(self, job: Job) -> Attempt:
        attempt = Attempt(task=job.task.id, repeat=job.repeat)
        try:
            attempt.output = self._output(job)
            attempt.score = self.score(job.suite, job.task, attempt.output) if job.suite else None
        except AttemptError as error:
            attempt.error = redact(str(error))
        return attempt

    def stored(self, job: Job) -> Output | None:
        output = self.journal.output(self._key(job))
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

    def _key(self, job: Job) -> str:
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
        if stored := self.stored(job):
            return stored
        key = self._key(job)
        budget, seed = self.budget(job.task), int(key[:8], 16)
        episode = Episode(job.capacity, job.task.view, budget, self.gateway, self.lab, self.places, seed)
        return self.journal.keep_output(key, job.task.id, self._run(episode))

    def _run(self, episode: Episode) -> Output:
        if not (agent := episode.capacity.design.agent):
            return run_loop(episode)
        from tec_evolve.runtime.outside.agent import run_outside
        from tec_evolve.runtime.outside.recorder import Recorder

        with self._lock:
            self._recorder = self._recorder or Recorder()
        return run_outside(episode, agent, self._recorder)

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
