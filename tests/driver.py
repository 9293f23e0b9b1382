"""Drive a lab through the command line."""

import csv
import html
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cores
import httpx
import psutil
import pytest
import yaml
from click.testing import CliRunner
from templates import build_or_copy

from tec_evolve import Lab
from tec_evolve.cli import tec
from tec_evolve.host import sandbox

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public data sets are not here")
needs_sandbox = pytest.mark.skipif(not sandbox.available(), reason="bubblewrap does not work here")
MODEL = "openai/parcels"
PROMPT = "Give the code of the parcel.\n"
WRITER = ("--proposer-model", "openai/strong")


def parcels(numbers, **columns):
    """Each further column is a function of the parcel's number."""
    return [
        {"input": f"What is the code of parcel {n}?", "expected": f"code-{n}"}
        | {name: value(n) for name, value in columns.items()}
        for n in numbers
    ]


def skill(name, body, description="Use it for parcels."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def transcript(attempt):
    return [(entry.step, entry.text) for entry in attempt.output.transcript]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def sleeper_under(command):
    """Waits for a `sleep 600` among the command's descendants. In a sandbox it has another id and can leave no note."""

    def find():
        assert command.poll() is None, command.stdout.read()
        for process in psutil.Process(command.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if process.cmdline() == ["sleep", "600"]:
                    return process
        return None

    return eventually(find)


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def tamper(lab, tmp_path, edit):
    """Edit the ledger's files with plain git, as someone with access to the disk could."""
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", lab.path / "registry/.history/.git", clone], check=True)
    edit(clone)
    identity = ["-c", "user.name=Editor", "-c", "user.email=editor@example.com"]
    for words in (["add", "-A"], [*identity, "commit", "-qm", "Tidy"], ["push", "-q"]):
        subprocess.run(["git", "-C", clone, *words], check=True)


def git(lab, *words):
    identity = ["-c", "user.name=Team", "-c", "user.email=team@example.com"]
    done = subprocess.run(["git", "-C", lab.path, *identity, *words], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit(*labs):
    for lab in labs:
        git(lab, "add", "-A")
        git(lab, "commit", "--allow-empty", "-m", "Work")


def writes(provider, *replies):
    """The proposer model gives these replies in turn, and then the last one again.

    A step's questions are asked side by side, so any of them may get the first reply.
    """
    queue = list(replies)
    provider.script = lambda request: (
        (queue.pop(0) if len(queue) > 1 else queue[0]) if request["model"] == "strong" else None
    )


def passed(lab, line="skill+70", prompt=PROMPT):
    """A candidate that adds the line to the prompt, and has passed."""
    lab.write("registry/bot/prompt.md", prompt)
    assert lab.gate(version := lab.propose(line))["verdict"] == "pass"
    return version


def prompt_with(line):
    return f"Here you are.\n<prompt>\n{PROMPT}{line}\n</prompt>"


def as_in_a_terminal():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A suite started in the background is deaf to Ctrl-C.
    cores.use_all()


class Driver:
    def __init__(self, path):
        self.path = Path(path)

    def __call__(self, *arguments, status=0):
        """Returns all that was printed, with its lines joined."""
        return " ".join(self.invoke(*arguments, status=status).output.split())

    def invoke(self, *arguments, status=0):
        words = ["--lab", str(self.path), *map(str, arguments)]
        result = CliRunner().invoke(tec, words, catch_exceptions=False)
        assert status is None or result.exit_code == status, result.output
        return result

    def json(self, *arguments, status=0):
        return json.loads(self.invoke(*arguments, "--json", status=status).stdout)

    def spawn(self, *arguments, **options):
        words = [sys.executable, str(ROOT / "cli.py"), "--lab", str(self.path), *map(str, arguments)]
        options.setdefault("preexec_fn", as_in_a_terminal)
        return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def table(self, name, rows):
        with (self.path / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
        return self.path / name

    def configure(self, file="tec.yaml", **changes):
        settings = yaml.safe_load(self.read(file))
        for key, value in changes.items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        self.write(file, yaml.safe_dump(settings))

    def design(self, **changes):
        self.configure("registry/bot/capacity.yaml", **changes)

    def steps(self, *steps):
        self.write("registry/bot/workflow.yaml", yaml.safe_dump({"steps": steps}))

    def shape(self, name):
        self.write("registry/bot/workflow.yaml", self.invoke("workflow", name).stdout)

    def attempt(self):
        """Runs the working copy on one train task."""
        run = self.json("run", "bot", "--working-copy", "--limit", 1)
        return Lab(self.path).traces(run["run"]).traces[0].attempt

    def forget(self):
        shutil.rmtree(self.path / ".tec")

    def start(self, heldout=60, train=20, select=20, prompt=PROMPT, new=(), **columns):
        """The suite `parcels` and the capacity `bot`. Held-out parcels are numbered from 0, train from 1000."""
        splits = {"heldout": range(heldout), "train": range(1000, 1000 + train), "select": range(2000, 2000 + select)}
        create = ("new", "bot", "--model", MODEL, "--prompt", self.write("prompt.txt", prompt), "--suite", "parcels")

        def build():
            for split, numbers in splits.items():
                if numbers:
                    self.add(numbers, split, **columns)
            if not new:
                self(*create)

        rows = [parcels(numbers, **columns) for numbers in splits.values()]
        build_or_copy(self.path, (rows, prompt, bool(new), os.environ.get("GIT_AUTHOR_NAME")), build)
        if new:  # These options may name files, which a template knows nothing of.
            self(*create, *new)
        return self

    def add(self, numbers, split, suite="parcels", **columns):
        return self.json("suite", "add", suite, self.table("tasks.csv", parcels(numbers, **columns)), "--split", split)

    def propose(self, line="", *options, reason="A change"):
        """Adds the line to the prompt, and proposes the working copy."""
        if line:
            self.write("registry/bot/prompt.md", self.read("registry/bot/prompt.md") + line + "\n")
        return "bot@" + self.json("propose", "bot", "-m", reason, "--feedback", "A user asked", *options)["version"]

    def gate(self, version, *options):
        result = self.invoke("gate", version, *options, "--json", status=None)
        verdict = json.loads(result.stdout)
        assert result.exit_code == {"pass": 0, "fail": 1, "inconclusive": 3, "error": 4}.get(verdict.get("verdict")), (
            result.output
        )
        return verdict

    def ship(self, line="skill+40", *options, reason="A change"):
        version = self.propose(line, reason=reason)
        assert (verdict := self.gate(version, *options))["verdict"] == "pass", verdict["checks"]
        self("approve", version)
        return version

    def stopped(self, version, check, *options):
        """The named check stops the version, and approve refuses it. Returns the verdict."""
        verdict = self.gate(version, *options)
        assert verdict["verdict"] != "pass"
        assert verdict["checks"][check]["status"] == verdict["verdict"], verdict["checks"]
        assert "did not pass" in self("approve", version, status=1)
        return verdict

    def git(self, *arguments, **options):
        words = ["git", "--git-dir", self.path / "registry/.history/.git", *arguments]
        return subprocess.run(words, capture_output=True, text=True, check=True, **options).stdout.strip()

    @property
    def head(self):
        return self.git("rev-parse", "ledger")

    def tasks(self, split, suite="parcels"):
        return [json.loads(line) for line in self.read(f"heldout_suites/{suite}/{split}.jsonl").splitlines()]


def text_at(address, status=200):
    """What a page says, with its lines joined."""
    response = httpx.get(address, timeout=60)
    assert response.status_code == status, response.text
    body = response.text.partition("<main>")[2]
    body = re.sub(r"</?(b|a|mark|code|time)\b[^>]*>", "", body)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())
