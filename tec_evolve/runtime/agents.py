"""Run an episode with whatever its capacity names: the built-in loop, a workflow, or an outside agent."""

import threading
from typing import TYPE_CHECKING

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import TOOLS, Capacity
from tec_evolve.runtime.episode import Episode
from tec_evolve.runtime.loop import run_loop
from tec_evolve.runtime.teams.delegation import run_agent
from tec_evolve.runtime.teams.workflow import run_workflow

if TYPE_CHECKING:
    from tec_evolve.runtime.outside.recorder import Recorder


def starts_processes(capacity: Capacity) -> bool:
    design = capacity.design
    return TOOLS in capacity.files or bool(design.mcp) or bool(design.agent and not design.agent.url)


def most_calls(episode: Episode) -> int:
    capacity = episode.capacity
    is_team = capacity.workflow or capacity.design.delegation
    may_go_on = starts_processes(capacity) or capacity.design.agent or is_team or capacity.skills or episode.view.files
    return (episode.budget.calls or 1) if may_go_on else 1


class Agents:
    def __init__(self) -> None:
        self._recorder: Recorder | None = None
        self._lock = threading.Lock()

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()

    def run(self, episode: Episode) -> Output:
        if workflow := episode.capacity.workflow:
            return run_workflow(episode, workflow)
        if episode.capacity.design.delegation:
            return run_agent(episode)
        if not (agent := episode.capacity.design.agent):
            return run_loop(episode)
        from tec_evolve.runtime.outside.agent import run_outside
        from tec_evolve.runtime.outside.recorder import Recorder

        with self._lock:
            self._recorder = self._recorder or Recorder()
        return run_outside(episode, agent, self._recorder)
