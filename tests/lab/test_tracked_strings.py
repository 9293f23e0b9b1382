"""One string in a file of Python or YAML is versioned, and the rest of the file stays its owners'."""

import json
import sys

import pytest
import yaml
from driver import MODEL, WRITER, Driver, commit, git, writes
from provider import Says

AGENT = """
import json, os, sys, urllib.request
from prompts import DRAFT
config = json.load(open("config.json"))
system = DRAFT + config["polish"]["prompt"].format(thing="parcel") + config["more"]
turns = [{"role": "system", "content": system}, {"role": "user", "content": sys.stdin.read()}]
body = json.dumps({"model": "parcels", "messages": turns}).encode()
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""
PROMPTS = '''# Ours.
TIMEOUT = 30
SHOP = "Acme"
DRAFT = f"""You work for {SHOP.upper()}, so be polite.
Be brief about it.
"""
UNUSED = "Nobody ever sends this sentence."
'''
CONFIG = '{"polish": {"prompt": "Give the code of the {thing}.", "timeout": 30}, "more": ""}\n'
COMMAND = ("--model", MODEL, "--agent", f"{sys.executable} -S agent.py")
TRACK = ("--track", "prompts.py:DRAFT", "--track", "config.json:polish.prompt")
BETTER = PROMPTS.replace("about it.", "about it. Use skill+70.")


@pytest.fixture
def project(tec):
    for name, text in {"agent.py": AGENT, "prompts.py": PROMPTS, "config.json": CONFIG}.items():
        tec.write(name, text)
    for split, first, size in (("heldout", 0, 14), ("train", 1000, 3), ("select", 2000, 4)):
        tec.add(range(first, first + size), split)
    return tec


@pytest.fixture
def tracked(project):
    assert "config.json:polish.prompt, prompts.py:DRAFT" in project("new", "bot", *COMMAND, *TRACK)
    return project


def test_a_string_goes_through_the_whole_loop_and_the_rest_of_its_file_stays(tracked):
    tracked.write("prompts.py", BETTER)
    assert "prompts.py:DRAFT" in tracked("status", "--check", status=1)
    version = tracked.propose()
    tracked.write("prompts.py", BETTER.replace("30", "60"))
    tracked("restore", "bot@v1")
    tracked("status", "--check")
    assert tracked.gate(version)["checks"]["change"]["figures"]["components"] == ["prompts.py:DRAFT"]
    tracked.write("config.json", CONFIG.replace("30", "5"))
    assert "code" in tracked("approve", version, status=1)
    tracked.write("config.json", CONFIG)
    tracked("approve", version)
    assert tracked.read("prompts.py") == BETTER.replace("30", "60")
    tracked.write("prompts.py", BETTER.replace("30", "90"))
    tracked("status", "--check")
    tracked("rollback", "bot", "-m", "Back")
    assert tracked.read("prompts.py") == PROMPTS.replace("30", "90")


def test_attempts_run_with_the_rest_of_the_file_as_it_is_now(tracked):
    before = tracked.json("run", "bot", "--limit", 1)
    tracked.write("prompts.py", PROMPTS + "raise SystemExit('The new code ran')\n")
    assert before["errors"] == 0
    assert "The new code ran" in tracked("run", "bot", "--limit", 1, status=None)


def test_reflect_edits_a_string_and_never_an_expression(tracked, provider):
    writes(provider, "- Mind {open('x')}.\n- Use skill+70.")
    result = tracked.json("evolve", "bot", "--proposer", "reflect", *WRITER, "--approve", "--steps", 1)
    assert result["approved"]
    assert any("templating" in rival["outcome"] for rival in result["tried"])
    assert "skill+70" in tracked.read("prompts.py") + tracked.read("config.json")
    tracked("status", "--check")


@pytest.mark.parametrize(
    ("broken", "told"),
    [(PROMPTS.replace("DRAFT", "DRAFTS"), "no string named DRAFT"), (PROMPTS + "def (", "cannot be read as Python")],
)
def test_a_string_that_is_gone_is_named_and_nothing_is_lost(tracked, broken, told):
    tracked.write("prompts.py", broken)
    assert told in tracked("status", "--check", status=1)
    assert told in tracked("propose", "bot", "-m", "Edit", status=2)
    assert told in tracked("run", "bot", "--limit", 1, status=2)
    assert told in tracked("restore", "bot@v1", status=None)
    assert tracked.read("prompts.py") == broken


@pytest.mark.parametrize(
    ("entry", "told"),
    [("prompts.py:TIMEOUT", "no string named TIMEOUT"), ("tec.yaml:a", "matches no file"), ("no.py:A", "Cannot read")],
)
def test_new_refuses_what_is_no_string(project, entry, told):
    assert told in project("new", "bot", *COMMAND, "--track", entry, status=2)


BARE = ("--track", "prompts.py", "--track", "config.json")


def tracked_by(tec):
    return yaml.safe_load(tec.read("registry/bot/capacity.yaml"))["files"]["track"]


@pytest.mark.parametrize("suite", [(), ("--no-suite",)])
def test_the_prompts_of_a_file_are_found_in_the_agents_requests(project, suite):
    said = project("new", "bot", *COMMAND, *BARE, *suite)
    assert tracked_by(project) == ["prompts.py:DRAFT", "config.json:polish.prompt"]
    assert "not tracked: prompts.py:UNUSED" in said


def test_an_agent_that_cannot_run_yet_has_its_prose_tracked_and_a_file_can_be_tracked_whole(project):
    project.write("agent.py", "raise SystemExit('No key')")
    assert "No key" in project("new", "bot", *COMMAND, *BARE)
    assert tracked_by(project) == ["prompts.py:DRAFT", "prompts.py:UNUSED", "config.json:polish.prompt"]
    project("rebaseline", "bot", "-m", "All of it", "--track", "prompts.py:*")
    assert tracked_by(project) == ["config.json:polish.prompt", "prompts.py"]
    project("restore", "bot@v1")
    assert project.read("prompts.py") == PROMPTS


def test_the_terms_of_a_sum_and_a_returned_string_are_found_and_a_name_is_not(project):
    source = 'SHOP = "Kettle & Co"\ndef style():\n    return "Be brief about it."\n'
    project.write("prompts.py", source + 'DRAFT = "You work for " + SHOP + style()\n')
    project("new", "bot", *COMMAND, "--track", "prompts.py", "--code", "config.json")
    assert tracked_by(project) == ["prompts.py:style.return", "prompts.py:DRAFT.0"]


def test_a_string_that_moved_is_run_proposed_and_restored_in_its_new_place(tracked):
    moved = BETTER.replace("DRAFT", "REPLY")
    tracked.write("texts.py", moved)
    (tracked.path / "prompts.py").unlink()
    tracked.write("agent.py", AGENT.replace("prompts import DRAFT", "texts import REPLY as DRAFT"))
    assert "Cannot read prompts.py" in tracked("status", "--check", status=1)
    assert "`moved: {" in tracked("diff", "bot", status=2)
    tracked.design(files={"track": ["texts.py:REPLY", "config.json:polish.prompt"]})
    assert "moved: {prompts.py:DRAFT: " in tracked("propose", "bot", "-m", "Moved", "--feedback", "Tidy", status=1)
    tracked.design(files={"track": list(TRACK[1::2]), "moved": {"prompts.py:DRAFT": "texts.py:REPLY"}})
    assert tracked.json("run", "bot")["score"] < tracked.json("run", tracked.propose())["score"]
    tracked("restore", "bot@v1")
    tracked("accept-code", "bot", "-m", "Moved")
    tracked("status", "--check")
    assert tracked.read("texts.py") == PROMPTS.replace("DRAFT", "REPLY")


def ship_by_investigating(tracked, provider):
    """The model calls the string by the name that it has in the evidence."""
    change = {"path": "prompts.py:DRAFT", "old": "about it.", "new": "about it. Use skill+70."}
    steps = {"edit": {"draft": "a", "summary": "know", "changes": [change]}, "submit": {"drafts": ["a"], "notes": ""}}
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for name, arguments in steps.items()
    ]
    writes(provider, Says(tool_calls=calls, finish="tool_calls"))
    tracked("evolve", "bot", *WRITER, "--approve", "--steps", 1)
    assert tracked.read("prompts.py") == BETTER


def test_a_pull_writes_a_string_and_files_that_it_left_behind_are_not_proposed(tracked, provider):
    tracked.configure(remote="origin")
    git(tracked, "init", "-b", "main")
    git(tracked, "init", "--bare", "-b", "main", "../team.git")
    git(tracked, "remote", "add", "origin", tracked.path.parent / "team.git")
    commit(tracked)
    git(tracked, "push", "-u", "origin", "main")
    clones = plain, rebasing, edited = [Driver(tracked.path.parent / name) for name in ("plain", "rebasing", "edited")]
    for clone in clones:
        git(tracked, "clone", "../team.git", clone.path, "-c", f"pull.rebase={clone is rebasing}")
        clone("status")
    ship_by_investigating(tracked, provider)
    tracked("push")
    commit(tracked)
    git(tracked, "push")

    plain("pull")
    assert plain.read("prompts.py") == BETTER
    rebasing("pull")
    for clone in (rebasing, edited):
        clone.write("prompts.py", PROMPTS.replace("polite", "kind"))
        clone("pull")
        assert "would undo it" in clone("propose", "bot", "-m", "Kind", "--feedback", "A user asked", status=1)
    git(rebasing, "pull", "--autostash")
    edited("restore", "bot")
    for clone in (rebasing, edited):
        clone.write("prompts.py", BETTER.replace("polite", "kind"))
        assert clone.propose() == "bot@v3"
