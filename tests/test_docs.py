"""The `sh` and `python` blocks of the docs run as they are written, against a scripted model."""

import csv
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from driver import ROOT, skill
from provider import calling, text_of

from tec_evolve.core.settings import Policy

DOCS = ROOT / "docs"
WORTH = {"Copy the order number": 35, "A receipt is": 35, "YYYY-MM-DD": 70, "Refuse every": -30}


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


SHOP = rows_of(ROOT / "heldout_suites/shop-calls/tasks.csv")
DATES = rows_of(DOCS / "examples/openai-script/tasks.csv")
KNOWN = {text: (answer, n * 37 % 100) for n, (text, answer) in enumerate(SHOP)} | {
    text: (answer, 99) for text, answer in DATES
}


def model(request):
    text, turns = text_of(request), request["messages"]
    asked = [turn["content"] for turn in turns if turn["role"] == "user"][-1]
    skills, results = (
        re.findall(r"^- ([\w-]+): ", turns[0]["content"], re.M),
        [turn for turn in turns if turn["role"] == "tool"],
    )
    if len(results) < len(skills):
        return calling("load_skill", name=skills[len(results)])
    if order := re.search(r"return order (\d+)", asked):
        if len(results) == 1:
            return calling("days_since_delivery", order=int(order[1]))
        return "yes" if int(results[1]["content"]) <= int(re.search(r"for (\d+) days", text)[1]) else "no"
    if start := re.search(r'Start with "(\w+:)"', asked):
        return f"{start[1]} {asked}"
    if "release brief" in asked:
        return "Decision: hold" if re.search(r"1 failed|, open\.", asked) else "Decision: ship"
    if "You grade one reply" in text:
        return '{"score": %d}' % ("Sorry" in asked)  # noqa: UP031
    if asked not in KNOWN:
        return "Sorry." if "Apologise" in text else "Noted."
    ability = 30 + sum(worth for phrase, worth in WORTH.items() if phrase in text) + 5 * text.count("(") // 2
    return KNOWN[asked][0] if KNOWN[asked][1] < ability else "?"


def furnish(folder):
    """The files that the pages tell their reader to bring."""
    wrong = [[text, "typo"] for text, _ in SHOP[:3]]
    for name, rows in {"cases": SHOP, "small": wrong + SHOP[3:80], "corrected": SHOP[:3], "more": SHOP[80:]}.items():
        with (folder / f"{name}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("input", "expected"), *rows])
    (folder / "prompt.md").write_text("Turn the message into a call.\n")
    for name in ("orders", "billing"):
        (folder / ".claude/skills" / name).mkdir(parents=True)
        (folder / ".claude/skills" / name / "SKILL.md").write_text(skill(name, "- Be brief."))


def follow(page, folder):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    assert blocks
    shown = ""
    for language, block in blocks:
        for step in block.splitlines() if language == "sh" else [block]:
            words = ["bash", "-c", step] if language == "sh" else [sys.executable, "-c", step]
            done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == int(step.partition("# exit ")[2] or 0), f"{step}\n{done.stdout}{done.stderr}"
            shown += done.stdout
            if step == "tec init":  # The mirror has its own tests, and takes seconds to import.
                with (folder / "tec.yaml").open("a") as settings:
                    settings.write("mlflow: false\n")
    return shown


@pytest.mark.parametrize(
    ("pages", "told"),
    [
        (["README.md"], "proved better"),
        (["docs/first-project.md", "docs/how-to/audit-a-line.md"], "It was live on today. It is not live now."),
        (["docs/how-to/small-suite.md"], "cheaper, no worse"),
        (["docs/how-to/skills-in-place.md"], "v2 is live"),
    ],
)
def test_pages(provider, tmp_path, pages, told):
    provider.script = model
    (folder := tmp_path / "project").mkdir()
    furnish(folder)
    assert told in "".join(follow(ROOT / page, folder) for page in pages)


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("skill-update", "skill:returns on 100%"),
        ("openai-script", "stopped by uptake"),
        ("rubric", "proved better"),
        ("release-brief", "100%"),
    ],
)
def test_examples(provider, tmp_path, name, told):
    provider.script = model
    folder = shutil.copytree(DOCS / "examples" / name, tmp_path / name)
    assert told in follow(folder / "README.md", folder)


def test_the_command_reference_is_current():
    assert (DOCS / "commands.md").read_text() == runpy.run_path(DOCS / "reference.py")["reference"]()


def test_the_policy_table_has_every_default():
    stated = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+|true|false) \|", (DOCS / "gate.md").read_text(), re.M))
    assert stated == {name: str(field.default).lower() for name, field in Policy.model_fields.items()}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_the_starter_tasks_are_what_their_generator_writes():
    folder = ROOT / "heldout_suites/shop-calls"
    assert subprocess.check_output([sys.executable, folder / "generate.py"]) == (folder / "tasks.csv").read_bytes()
