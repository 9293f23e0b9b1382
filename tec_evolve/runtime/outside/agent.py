"""Hand a version's files and a task to an outside agent, and take its answer."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import PROMPT, Capacity
from tec_evolve.core.design import OutsideAgent
from tec_evolve.core.errors import Crashed
from tec_evolve.core.task import as_text
from tec_evolve.host import process, user_code
from tec_evolve.host.files import read_file, scratch_folder
from tec_evolve.models.faults import never_connected, unreachable
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.request import Transient
from tec_evolve.runtime.episode import Episode, OverBudget
from tec_evolve.runtime.outside.recorder import Recorder, Tap, environment
from tec_evolve.runtime.workspace import task_files, written_files

INPUT_WORD = "{{input}}"
TASK_FILE, REPORT_FILE = ".tec/task.json", ".tec/report.json"


def run_outside(episode: Episode, agent: OutsideAgent, recorder: Recorder) -> Output:
    files = _workspace(episode)
    with scratch_folder(files) as folder, recorder.tap(episode) as tap:
        started = time.monotonic()
        try:
            try:
                answer = (_post if agent.url else _call if agent.python else _run)(agent, tap, folder)
            finally:
                episode.spend = episode.spend.but(seconds=time.monotonic() - started)
                # The agent may have caught what stopped it and answered anyway; that is not its real answer.
                if tap.stopped_by:
                    raise tap.stopped_by
            episode.check_budget()
        except OverBudget as spent:
            return episode.output("", str(spent), {})
        report = answer if isinstance(answer, dict) and "output" in answer else {"output": answer}
        output = episode.output(as_text(report["output"] or ""), "complete", written_files(folder, files))
    return output.but(claimed=list(map(str, report["used"]))) if isinstance(report.get("used"), list) else output


def _workspace(episode: Episode) -> dict[str, bytes]:
    """A small copy of the user's project, with this version's files wherever the agent is used to finding them."""
    lab, places, version = episode.lab, episode.places, episode.capacity.files
    inside = (path for path in code_files(episode.capacity, lab) if lab in path.parents and ".." not in path.parts)
    files = {path.relative_to(lab).as_posix(): read_file(path) for path in inside} | dict(version)
    moved = {places.prompt: version[PROMPT]} if places.prompt and PROMPT in version else {}
    for name, data in version.items():
        if places.skills and name.startswith("skills/"):
            moved[f"{places.skills}/{name.removeprefix('skills/')}"] = data
    files |= {Path(name).as_posix(): data for name, data in moved.items() if not name.startswith(("..", "/"))}
    return files | task_files(episode.view) | {TASK_FILE: episode.view.model_dump_json().encode()}


def code_files(capacity: Capacity, lab: Path) -> list[Path]:
    """The code that a capacity runs and does not hold itself."""
    agent = capacity.design.agent
    commands = [server.command for server in capacity.design.mcp.values()] + [agent.command if agent else []]
    named = (user_code.files_named(words, lab) for words in commands)
    paths = [path for files in named for word, path in files.items() if word not in capacity.files]
    if agent:
        paths += user_code.module_file(agent.python, lab) if agent.python else []
        paths += [path for pattern in agent.code for path in lab.glob(pattern) if path.is_file()]
    return paths


def _model_name(episode: Episode) -> str:
    model = episode.capacity.design.model
    return model if is_embedded(model) else model.split("/", 1)[-1]


def _environment(tap: Tap, folder: Path, scripts: list[Path]) -> dict[str, str]:
    # The script runs as a copy, so the modules beside the original must stay importable.
    beside = [*(str(script.parent) for script in scripts), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        **os.environ,
        **environment(tap),
        "PYTHONPATH": os.pathsep.join(beside),
        "TEC_CAPACITY": str(folder),
        "TEC_MODEL": _model_name(tap.episode),
        "TEC_TASK": str(folder / TASK_FILE),
        "TEC_REPORT": str(folder / REPORT_FILE),
    }


def _run(agent: OutsideAgent, tap: Tap, folder: Path) -> Any:
    episode = tap.episode
    text, scripts = episode.view.question or episode.view.text, user_code.files_named(agent.command, episode.lab)
    words = [str(scripts[word]) if word in scripts and word.startswith("..") else word for word in agent.command]
    # Only a whole argument is replaced, so the input can never become part of a shell line.
    words = user_code.with_our_python([text.replace("\0", "") if word == INPUT_WORD else word for word in words])
    env = _environment(tap, folder, list(scripts.values()))
    finished = process.run(words, folder, episode.seconds_left, episode.gateway.cancelled, text, env)
    _require_success(finished, finished.status == 0, finished.complaint)
    with suppress(OSError, ValueError, TypeError):
        return {"output": finished.stdout.strip(), **json.loads((folder / REPORT_FILE).read_bytes())}
    return finished.stdout.strip()


def _call(agent: OutsideAgent, tap: Tap, folder: Path) -> Any:
    episode, (module, _, function) = tap.episode, (agent.python or "").partition(":")
    arguments = [episode.view.model_dump(), str(folder)]
    request = {"path": [str(folder), str(episode.lab)], "module": module, "function": function, "args": arguments}
    env = _environment(tap, folder, [])
    finished, reply = user_code.call(request, folder, episode.seconds_left, episode.gateway.cancelled, env)
    _require_success(finished, "result" in reply, reply.get("raised") or finished.complaint)
    return reply["result"]


def _require_success(finished: process.Finished, succeeded: bool, complaint: str) -> None:
    if finished.stopped:
        raise OverBudget("budget of seconds" if finished.stopped == "time" else "budget of output")
    if not succeeded:
        raise Crashed(f"The agent failed: {complaint}")


def _post(agent: OutsideAgent, tap: Tap, folder: Path) -> Any:
    import httpx

    episode = tap.episode
    body = {
        "task": episode.view.model_dump(),
        "files": {name: data.decode(errors="replace") for name, data in episode.capacity.files.items()},
        "model": _model_name(episode),
        "openai_base_url": f"{tap.address}/openai",
        "anthropic_base_url": f"{tap.address}/anthropic",
    }

    def send() -> Any:
        try:
            return httpx.post(agent.url or "", json=body, timeout=episode.seconds_left).raise_for_status().json()
        except httpx.ReadTimeout:
            raise OverBudget("budget of seconds") from None
        except (httpx.HTTPError, ValueError) as error:
            failed = Transient(f"The agent failed: {str(error).splitlines()[0]}")
            raise tap.stopped_by or (
                unreachable("the agent", agent.url) if never_connected(error) else failed
            ) from None

    return episode.gateway.retrying(send)
