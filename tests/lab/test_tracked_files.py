"""An outside agent's own files, versioned where they are; and a baseline that was set up wrongly."""

import sys

import pytest
from driver import MODEL, WRITER, skill, writes

import tec_evolve

AGENT = """
import json, os, sys, urllib.request
from lib.texts import system
turns = [{"role": "system", "content": system()}, {"role": "user", "content": sys.stdin.read()}]
body = json.dumps({"model": "parcels", "messages": turns}).encode()
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
TEXTS = """
from pathlib import Path
from constants import TONE
ROOT = Path(__file__).parent.parent

def system():
    first = (ROOT / "prompts/first.md").read_text().format(thing="parcel")
    return first + TONE + (ROOT / ".claude/skills/codes/SKILL.md").read_text()
"""
FIRST = "Give the code of the {thing}.\nBe brief about it.\n"
TRACK = ("--track", "prompts", "--track", "constants.py", "--track", ".claude/skills/**/*.md")
COMMAND = ("--model", MODEL, "--agent", f"{sys.executable} -S agent.py")


@pytest.fixture
def project(tec):
    files = {
        "agent.py": AGENT,
        "lib/texts.py": TEXTS,
        "constants.py": 'TONE = "Always be very polite."\n',
        "prompts/first.md": FIRST,
        "prompts/unused.j2": "Hello {{ name }}, and {% if x %}welcome{% endif %}.\n",
        "prompts/.env": "KEY=secret",
        ".claude/skills/codes/SKILL.md": skill("codes", "- Look the code up."),
    }
    for name, text in files.items():
        tec.write(name, text)
    for split, first, size in (("heldout", 0, 14), ("train", 1000, 3), ("select", 2000, 4)):
        tec.add(range(first, first + size), split)
    return tec


@pytest.fixture
def tracked(project):
    assert "Next: tec run bot --limit 1" in project("new", "bot", *COMMAND, *TRACK)
    return project


def test_a_tracked_file_goes_through_the_whole_loop(tracked, tmp_path):
    assert not any(".env" in path for path in tracked.json("show", "bot")["files"])
    tracked("status", "--check")
    tracked.write("prompts/first.md", FIRST + "For each {thing}, use skill+70.\n")
    assert "prompts/first.md" in tracked("status", "--check", status=1)
    assert "+For each {thing}" in tracked("diff", "bot")
    version = tracked.propose()
    tracked("restore", "bot@v1")
    verdict = tracked.gate(version)
    assert (verdict["verdict"], verdict["checks"]["change"]["figures"]["components"]) == (
        "pass",
        ["file:prompts/first.md"],
    )
    tracked("approve", version)
    assert "skill+70" in tracked.read("prompts/first.md")
    assert [line["version"] for line in tracked.json("blame", "bot")["lines"] if "skill+70" in line["text"]] == ["v2"]
    tracked("export", "bot", tmp_path / "out")
    assert tec_evolve.load(tmp_path / "out").version == "v2"
    tracked("rollback", "bot", "-m", "Back")
    assert tracked.read("prompts/first.md") == FIRST
    tracked("status", "--check")
    assert tracked.json("verify")["ok"]


def test_a_python_constant_is_a_component_and_an_unused_file_is_caught(tracked):
    tracked.write("constants.py", 'TONE = "Always be very polite. skill+70"\n')
    tracked.write("prompts/unused.j2", "Good day {{ name }}.\n")
    stopped = tracked.stopped(tracked.propose(), "uptake")
    assert stopped["checks"]["uptake"]["figures"]["unused"] == ["file:prompts/unused.j2"]
    tracked("restore", "bot@v1")
    tracked.write("constants.py", 'TONE = "Always be very polite. skill+70"\n')
    assert tracked.gate(version := tracked.propose())["verdict"] == "pass"
    tracked("restore", "bot@v1")
    tracked("approve", version)


def test_ablate_leaves_out_sentences_and_never_templating(tracked):
    tracked.write("ablations/one.yaml", "tasks: 1")
    names = [part["name"] for part in tracked.json("ablate", "bot", "--plan", "one", "--passes", 4)["parts"]]
    for sentence in ("Be brief about it.", "Always be very polite.", "Look the code up."):
        assert any(sentence in name for name in names), names
    assert any(name.startswith("skill:codes") for name in names)
    assert not any("{" in name for name in names)


def test_reflect_edits_a_tracked_prompt_and_leaves_its_templating(tracked, provider):
    writes(provider, "- Mind the {secret}.\n- Use skill+70.")
    result = tracked.json("evolve", "bot", "--proposer", "reflect", *WRITER, "--approve", "--steps", 1)
    assert result["approved"]
    assert any("templating" in rival["outcome"] for rival in result["tried"])
    assert "skill+70" in "".join(
        map(tracked.read, ("prompts/first.md", "constants.py", ".claude/skills/codes/SKILL.md"))
    )
    assert "{secret}" not in tracked.read("prompts/first.md")


def test_status_notices_an_edit_to_the_code(project):
    project.write("data/table.txt", "a")
    project("new", "bot", *COMMAND, *TRACK, "--code", "data")
    project.write("lib/texts.py", TEXTS + "# More.\n")
    project.write("data/table.txt", "b")
    assert "data/table.txt, lib/texts.py" in project("status", "--check", status=1)
    project("accept-code", "bot", "-m", "A comment")
    project("status", "--check")
    assert "code accepted" in project("why", "bot")
    assert project.json("verify")["ok"]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ((*COMMAND, "--track", "nothing/*"), "matches no file"),
        ((*COMMAND, "--track", "prompts/.env"), "matches no file"),
        ((*COMMAND, "--track", "../*"), "not inside"),
        (("--track", "prompts"), "--agent"),
        (("--prompt", "a.md", "--prompt", "b.md"), "more than once"),
    ],
)
def test_new_refuses(project, options, told):
    assert told in project("new", "bot", *options, status=2)
    assert project.json("status")["capacities"] == []


def test_a_baseline_that_cannot_run_spends_no_try_and_can_be_replaced(project):
    project("new", "bot", *COMMAND, "--track", "prompts")
    assert "--track or --code" in project("run", "bot", "--limit", 1, status=None)
    project.write("prompts/first.md", FIRST + "skill+70\n")
    project.design(agent={"code": [".claude"]})
    assert "cannot run, so no try was spent" in project("gate", project.propose(), status=4)
    assert project.json("suite", "show", "parcels")["wear"]["most"] == 0
    project("restore", "bot@v1")
    assert "already" in project("rebaseline", "bot", "-m", "Nothing", status=1)
    assert project.json("rebaseline", "bot", "-m", "It lacked its skill", "--track", ".claude")["version"] == "v3"
    assert project.json("run", "bot", "--limit", 1)["errors"] == 0
    assert "It lacked its skill" in project("audit", "bot")
    assert "was replaced" in project("rollback", "bot", "--to", "v1", status=1)
    assert project.json("verify")["ok"]


def test_rebaseline_is_no_way_round_the_gate(lab):
    lab.gate(lab.propose("Be kind."))
    lab("rebaseline", "bot", "-m", "Kind from the start")
    version = lab.propose("skill+40")
    assert lab.gate(version)["try_number"] == 2
    lab("approve", version)
    for _ in range(2):
        lab.write("registry/bot/prompt.md", "Anything.")
        assert "can no longer be replaced" in lab("rebaseline", "bot", "-m", "Again", status=1)
        lab("rollback", "bot", status=None)
    assert lab.json("verify")["ok"]
