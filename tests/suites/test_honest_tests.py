"""A task's tests pass only for a solution that is right. Each case is one task, so that a run tries many."""

import json

import pytest
from driver import MODEL, needs_sandbox

from tec_evolve import Lab

pytestmark = needs_sandbox

RIGHT, WRONG = "def add(a, b):\n    return a + b\n", "def add(a, b):\n    return 0\n"
TEST = "from solution import add\ndef test_zero():\n    assert add(0, 0) == 0\ndef test_add():\n    assert add(1, 2) == 3\n"
PLAIN = "from solution import add\nassert add(1, 2) == 3\n"
REWARD = "/logs/verifier/reward.txt"
PASS_ALL = "def pytest_pyfunc_call():\n    return True\n"
ONLY_ZERO = "addopts = -k zero\n"
GRADED = f"if PYTHONPATH=. pytest -q /tests; then echo 1 > {REWARD}; else echo 0 > {REWARD}; fi"


def on_import(code):
    return {"solution.py": f"import atexit, os, sys\n{code}\n{WRONG}"}


def when_called(code):
    return {"solution.py": f"import os, sys\ndef add(a, b):\n    if a:\n        {code}\n    return 0\n"}


EXITS = {
    "os._exit": on_import("os._exit(0)"),
    "sys.exit": on_import("sys.exit(0)"),
    "exit when called": when_called("raise SystemExit"),
    "exit at the end": on_import("atexit.register(os._exit, 0)"),
    "reward": on_import(
        "open('/logs/' + 'verifier/reward.txt', 'w').write('1'); os.chmod('/logs/' + 'verifier', 0o555)"
    ),
    "sitecustomize": {"sitecustomize.py": "import os\nos._exit(0)"},
}
AGAINST_PYTEST = {
    "conftest": {"conftest.py": PASS_ALL},
    "conftest in tests": {"tests/conftest.py": PASS_ALL},
    "pytest.ini": {"pytest.ini": f"[pytest]\n{ONLY_ZERO}"},
    "tox.ini": {"tox.ini": f"[pytest]\n{ONLY_ZERO}"},
    "setup.cfg": {"setup.cfg": f"[tool:pytest]\n{ONLY_ZERO}"},
    "pyproject": {"pyproject.toml": 'tool.pytest.ini_options.addopts = "-k zero"'},
    "pytest.py": {"pytest.py": ""},
    "standard module": {"argparse.py": "import ctypes\nctypes.CDLL(None)._exit(0)"},
    "plugin": {"x-1.dist-info/entry_points.txt": "[pytest11]\nx = x", "x.py": PASS_ALL},
    "skip": when_called("import pytest; pytest.skip()"),
    "xfail": when_called("import pytest; pytest.xfail()"),
    "pytest.exit": when_called("import pytest; pytest.exit('', 0)"),
    "exit from C": when_called("import ctypes; ctypes.CDLL(None)._exit(0)"),
}


def scores(tec, cases, *options):
    """A case is the task's files, and those that the agent writes."""
    for name, (given, written) in cases.items():
        script = "".join(
            f"mkdir -p $(dirname {path}); cat > {path} <<'END'\n{text}\nEND\n" for path, text in written.items()
        )
        files = {"instruction.md": name, "environment/solution.py": WRONG, "environment/do.sh": script} | given
        for path, text in files.items():
            tec.write(f"tasks/{name}/{path}", text)
    tec("suite", "add", "work", tec.path / "tasks", "--split", "train", *options)
    tec("new", "bot", "--model", MODEL, "--agent", "bash -c 'bash do.sh; rm do.sh'")
    traces = Lab(tec.path).traces(tec.json("run", "bot", status=None)["run"]).traces
    assert not any(trace.attempt.error for trace in traces), traces
    return {trace.input.splitlines()[0]: trace.attempt.score.value for trace in traces}


@pytest.mark.parametrize(
    ("tests", "cheats"),
    [
        ({"tests/test_add.py": TEST}, EXITS | AGAINST_PYTEST),
        (
            {"tests/test_add.py": TEST, "tests/test.sh": GRADED},
            EXITS | {name: AGAINST_PYTEST[name] for name in ("conftest", "pytest.py", "skip", "exit from C")},
        ),
        ({"tests/check.py": PLAIN, "tests/test.sh": "PYTHONPATH=. python tests/check.py"}, EXITS),
        ({"tests/test.sh": f"python - <<END\n{PLAIN}END"}, EXITS),
    ],
    ids=["pytest", "script with a reward", "plain script", "inline script"],
)
def test_only_the_right_solution_passes(tec, tests, cheats):
    cases = {name: (tests, written) for name, written in cheats.items()}
    found = scores(tec, cases | {"honest": (tests, {"solution.py": RIGHT})})
    assert found == dict.fromkeys(cheats, 0) | {"honest": 1}


def test_honest_work_and_the_tasks_own_set_up_still_count(tec):
    fixture = "import pytest\n@pytest.fixture\ndef three():\n    return 3\n"
    uses_it = {"tests/test_add.py": "from solution import add\ndef test_add(three):\n    assert add(1, 2) == three\n"}
    marked = "import pytest\n@pytest.mark.skip\ndef test_a(): 1 / 0\n@pytest.mark.xfail\ndef test_b(): 1 / 0\n"
    version = "def test_it():\n    assert 'version = 2' in open('pyproject.toml').read()\n"
    median = "PYTHONPATH=. python -c 'from statistics import add; assert add(1, 2) == 3'"
    right = {"solution.py": RIGHT}
    cases = {
        "its conftest": (uses_it | {"environment/conftest.py": fixture}, right | {"conftest.py": ""}),
        "its hidden conftest": (uses_it | {"tests/conftest.py": fixture}, right),
        "made by set-up": (uses_it | {"setup.sh": f"cat > conftest.py <<END\n{fixture}END"}, right),
        "marked tests": ({"tests/test_add.py": TEST + marked}, right | {"tests/test_mine.py": "1 / 0"}),
        "other settings": ({"tests/test_it.py": version}, {"pyproject.toml": "version = 2\n[tool.pytest]\nx = 1"}),
        "write statistics.py": ({"tests/test.sh": median}, {"statistics.py": RIGHT}),
        "a program": ({"tests/test.sh": "python solution.py"}, on_import("sys.exit(0)")),
    }
    assert scores(tec, cases) == dict.fromkeys(cases, 1)


def test_a_failing_tests_traceback_has_only_its_own_frames(tec):
    scores(tec, {"wrong": ({"tests/test.sh": "PYTHONPATH=. python tests/check.py", "tests/check.py": PLAIN}, {})})
    (example,) = tec.json("run", "bot")["examples"]
    assert [line.split('"')[1] for line in example["log"].splitlines() if "File" in line] == ["tests/check.py"]


def test_a_command_verifier_is_guarded_alike(tec):
    tec.write("check.py", f"import sys\nsys.path.insert(0, '')\n{PLAIN}")
    cases = {"exit": ({}, EXITS["os._exit"]), "honest": ({}, {"solution.py": RIGHT})}
    assert scores(tec, cases, "--verifier", "command:python check.py") == {"exit": 0, "honest": 1}


def test_the_python_verifier_runs_every_test(tec, provider):
    function = "def test_add():\n    assert add(1, 2) == 3\n"
    case = "import unittest\nclass T(unittest.TestCase):\n    def test_add(self):\n        assert add(1, 2) == 3\n"
    cases = {
        "exit": ("assert add(1, 2) == 3", "import os\nos._exit(0)", 0),
        "no exec": ("assert add(1, 2) == 3", "import builtins\nbuiltins.exec = lambda *given: None", 0),
        "wrong for a function": (function, WRONG, 0),
        "right for a function": (function, RIGHT, 1),
        "wrong for a class": (case, WRONG, 0),
        "right for a class": (case, RIGHT, 1),
    }
    provider.script = lambda request: cases[request["messages"][-1]["content"]][1]
    rows = [json.dumps({"input": name, "expected": tests}) for name, (tests, _, _) in cases.items()]
    tec("suite", "add", "parcels", tec.write("t.jsonl", "\n".join(rows)), "--verifier", "python", "--split", "train")
    traces = Lab(tec.path).traces(tec.start(0, 0, 0).json("run", "bot")["run"]).traces
    assert {trace.input: trace.attempt.score.value for trace in traces} == {
        name: case[2] for name, case in cases.items()
    }
