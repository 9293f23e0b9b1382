"""Steps that are code: the vote, and functions of workflow.py, which reach a model only by asking this process."""

import json
import math
import re
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from pydantic import Field, JsonValue, ValidationError

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import PROMPT, WORKFLOW_CODE, Capacity
from tec_evolve.core.record import Record
from tec_evolve.core.task import View, as_text
from tec_evolve.core.workflow import MOST_COPIES, Step
from tec_evolve.host import process, sandbox
from tec_evolve.host.files import scratch_folder
from tec_evolve.runtime.teams.crew import Crew, Halt, Order
from tec_evolve.suites.verifiers.values import NUMBER, numbers

FINAL_MARK = re.compile(r"####| = |\banswer[* ]*(?:is\b[* ]*:?|:)", re.IGNORECASE)
INSIDE = Path(__file__).with_name("inside.py")
MEMORY_MB = 1024


def vote(replies: list[str]) -> str:
    """The first reply with the commonest final answer."""
    finals = list(map(_final, replies))
    votes = Counter(filter(None, finals))
    return max(zip(replies, finals, strict=True), key=lambda pair: votes[pair[1]], default=("", ""))[0]


def _final(reply: str) -> str:
    *working, stated = FINAL_MARK.split(reply)
    paragraph = stated.lstrip("* \n").partition("\n\n")[0] if working else stated
    final = " ".join(paragraph.casefold().split()).strip(" *").rstrip(".*")
    return f"{numbers(final)[0].normalize():f}" if NUMBER.fullmatch(final.lstrip("$€£")) else final


class SandboxMessage(Record):
    """One line from the sandbox. Nothing in it is trusted."""

    ask: list[str] | None = Field(None, max_length=MOST_COPIES)
    prompt: str | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    result: list[JsonValue] | None = Field(None, max_length=MOST_COPIES)
    raised: str | None = None


@dataclass
class CodeRun:
    crew: Crew
    step: Step
    agent: Capacity
    """What `ask` talks to."""
    view: View
    texts: list[str] = field(default_factory=list)
    rounds: list[list[Output]] = field(default_factory=list)
    seconds: float = 0.0
    """In the code itself."""
    fault: str = ""

    def run(self, seen: dict[str, list[str]]) -> None:
        lead, halt = self.crew.lead, Halt(self.crew.halt)
        sandbox.require(lead.gateway.settings.allow_unsandboxed)
        files = {WORKFLOW_CODE: lead.capacity.files[WORKFLOW_CODE], ".inside.py": INSIDE.read_bytes()}
        task = self.view.model_dump(exclude={"input_name"})
        given = json.dumps({"function": self.step.code, "task": task, "seen": seen})
        ours, theirs = socket.socketpair()
        with ours, theirs, scratch_folder(files) as folder, ThreadPoolExecutor(1) as pool:
            words = [sys.executable, "-BsP", ".inside.py", str(theirs.fileno())]
            confined, env = sandbox.confine(words, folder, lead.lab, MEMORY_MB), sandbox.environment(folder)
            env["PYTHONHASHSEED"] = "0"
            running = pool.submit(process.run, confined, folder, math.inf, halt, given, env, [theirs.fileno()])
            running.add_done_callback(lambda _: theirs.shutdown(socket.SHUT_RDWR))
            ours.settimeout(min(lead.gateway.settings.limits.timeout, lead.seconds_left))
            try:
                with suppress(ConnectionError), ours.makefile("rb") as lines:
                    if self._serve(lines, ours):
                        return
                ours.close()
                sandbox.require_started(running.result())
                self.fault = running.result().complaint
            except TimeoutError:
                self.fault = "it passed its limit of time"
            except ValidationError as error:
                fault = error.errors()[0]
                self.fault = f"its {next(iter(fault['loc']), 'message')} is not valid. {fault['msg']}"
            finally:
                halt.set()

    def _serve(self, lines: IO[bytes], channel: socket.socket) -> bool:
        """Returns whether there was a last message."""
        while True:
            started, line = time.monotonic(), lines.readline(process.MAX_OUTPUT)
            self.seconds += time.monotonic() - started
            if not line:
                return False
            message = SandboxMessage.model_validate_json(line)
            if not message.ask:
                self.texts, self.fault = list(map(as_text, message.result or [])), message.raised or ""
                return True
            self.rounds.append(replies := self.crew.run_all(self._orders(message)))
            if any(reply.fault for reply in replies):
                return True
            channel.sendall(json.dumps([reply.text for reply in replies]).encode() + b"\n")

    def _orders(self, message: SandboxMessage) -> list[Order]:
        agent = self.agent if message.prompt is None else self.agent.with_files({PROMPT: message.prompt.encode()})
        if message.temperature is not None:
            agent = agent.with_design(settings=agent.design.settings.but(temperature=message.temperature))
        blank = self.view.but(inputs=dict.fromkeys([*self.view.inputs, *agent.placeholders - {"input"}], ""))
        first = 1 + sum(map(len, self.rounds))
        return [
            Order(f"{self.step.name} {number}", agent, blank.but(input=text, files={}, choices=[]))
            for number, text in enumerate(message.ask or [], first)
        ]
