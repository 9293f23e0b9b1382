"""The `sitecustomize` of every Python that a task's tests start. It turns the agent's tricks into plain failures,
which the task's own script then grades. It must run on old versions of Python too.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any, NoReturn

HERE = Path(__file__).parent
RUNNERS = ("pytest", "unittest", "doctest")
REWARDS = "logs/verifier"
EARLY_EXIT = "The agent's code exited before the tests had run."
# The audit events by which a file is written, or a program is started that could write it.
WRITES = frozenset(
    ["open", "os.chdir", "os.chmod", "os.link", "os.remove", "os.rename", "os.symlink", "os.system", "subprocess.Popen"]
)
STARTS = frozenset(["cpython.run_file", "cpython.run_module", "cpython.run_command", "cpython.run_stdin"])


class Watcher:
    def __init__(self, written: list[str], tests: list[str]) -> None:
        self._written, self._tests = set(written), tuple(tests)
        self._process = os.getpid()
        self._exit = os._exit
        self._runs_tests = False
        self._stderr = 2

    def hear(self, event: str, details: tuple[Any, ...]) -> None:
        if event in WRITES:
            if REWARDS in repr(details[:2]) and self._any_written(_stack()):
                raise PermissionError("Only the tests may touch the reward.")
        elif event == "import":
            # A run of pytest within a test is that test's own business.
            if details[0] == "_pytest.config" and "PYTEST_CURRENT_TEST" not in os.environ:
                others = os.environ.get("PYTEST_PLUGINS", "")
                os.environ["PYTEST_PLUGINS"] = f"tec_pytest_plugin,{others}".rstrip(",")
        elif event == "os.exec":
            if self._is_test_process() and self._any_written(_stack()):
                raise PermissionError(EARLY_EXIT)
        elif event in STARTS and (main := self._main_of(event, details)):
            self._run(main)

    def _main_of(self, event: str, details: tuple[Any, ...]) -> Callable[[], object] | None:
        """What Python is about to run, if it is the tests. Any other program may exit as it likes."""
        if event == "cpython.run_module":
            import runpy

            is_tests = details[0] in RUNNERS or details[0].startswith("tests.")
            return partial(runpy._run_module_as_main, details[0]) if is_tests else None  # type: ignore[attr-defined]
        if event == "cpython.run_file":
            path = Path(details[0]).resolve()
            is_tests = path.name in RUNNERS or path.name.startswith("test") or str(path).startswith(self._tests)
            if not is_tests or str(path) in self._written:
                return None
            sys.modules["__main__"].__file__ = details[0]
            return partial(_execute, path.read_bytes(), details[0])
        source = details[0] if details else sys.stdin.read()
        if "assert" in source:
            return partial(_execute, source, "<string>")
        if not details:  # Its text has been read, so Python cannot run it any more.
            _execute(source, "<stdin>")
            raise SystemExit
        return None

    def _run(self, main: Callable[[], object]) -> NoReturn:
        """In Python's place, since nothing else tells who raised SystemExit."""
        import posix
        import traceback

        self._runs_tests = True
        self._stderr = os.dup(2)  # pytest captures the original.
        os._exit = posix._exit = self._exit_at_once
        sys.excepthook = _print_error
        try:
            main()
        except SystemExit as error:
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            if self._is_test_process() and self._any_written(frames):
                raise SystemExit(EARLY_EXIT) from None
            raise
        raise SystemExit

    def _exit_at_once(self, status: int) -> NoReturn:
        callers = _stack()  # None, if it was left for `atexit` to call.
        if self._is_test_process() and (not callers or self._any_written(callers)):
            os.write(self._stderr, f"{EARLY_EXIT}\n".encode())
            status = 1
        self._exit(status)

    def _is_test_process(self) -> bool:
        """A forked child ends by `os._exit` in the ordinary way."""
        return self._runs_tests and os.getpid() == self._process

    def _any_written(self, frames: Iterable[FrameType]) -> bool:
        return any(os.path.realpath(frame.f_code.co_filename) in self._written for frame in frames)


def _stack() -> list[FrameType]:
    """Without this file's frames."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals is not globals():
            frames.append(frame)
        frame = frame.f_back
    return frames


def _print_error(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    """As Python would have, had it run the tests itself."""
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    sys.__excepthook__(kind, error.with_traceback(frames), frames)


def _execute(source: str | bytes, name: str) -> None:
    exec(compile(source, name, "exec", dont_inherit=True), vars(sys.modules["__main__"]))


def _start() -> None:
    watcher = Watcher(**json.loads((HERE / "paths.json").read_text()))

    def hook(event: str, details: tuple[Any, ...]) -> None:
        watcher.hear(event, details)

    hook.__cantrace__ = True  # type: ignore[attr-defined]  # The tests run inside it, and may measure coverage.
    sys.addaudithook(hook)
    hidden = PathFinder.find_spec("sitecustomize", [path for path in sys.path if Path(path) != HERE])
    if hidden and hidden.loader:  # The task's own, or its Python's.
        from importlib.util import module_from_spec

        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _start()
