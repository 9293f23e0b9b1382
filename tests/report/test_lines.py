"""A version line by line: what each line is worth, who wrote it, and who approved it."""

import re

import httpx
from driver import PROMPT, skill, text_at

from tec_evolve.study.parts import MOST_PARTS

REQUIRED = ("--goal", "required", "-m", "Needed")
OFFERS = """
from tec_evolve.proposing import Edit

def propose(brief):
    for lines in ("Look twice: skill+25\\n", "Read the label.\\nThen read it again: skill+30\\n"):
        yield Edit(brief.capacity.with_files({"prompt.md": (brief.capacity.prompt + lines).encode()}), "add a rule")
"""


def blocks(tab, path):
    """What stands beside each group of lines, by their text."""
    tab.goto(path)
    found = {}
    for row in tab.locator(".worth .row:not(.head)").all():
        lines = " | ".join(row.locator("pre, :scope > b").all_text_contents())
        found[lines] = " ".join(row.locator("> div").last.inner_text().split())
    return found


def test_an_ablation_stands_beside_its_own_lines_wherever_they_move(tec, tab):
    tec.start(20, 12, 0, prompt="Smile.\n\nLook.\nskill+50\n\nWave.\n\nSmile.\n")
    assert list(blocks(tab, "bot/v1/worth").values()) == ["not measured"]
    assert "tec ablate bot@v1" in tab.inner_text(".worth")
    parts = tec.json("ablate", "bot")["parts"]
    found = blocks(tab, "bot/v1/worth")
    gain = "{mean:+.1f} ({low:+.1f} to {high:+.1f})".format(**{k: 100 * v for k, v in parts[1]["left_out"].items()})
    assert found["Look. | skill+50"].startswith(gain)
    assert "Lines 3-4 together. Ablation of v1, 12 open tasks of parcels" in found["Look. | skill+50"]
    assert "undecided: it may help or harm" in found["Wave."]
    assert "has changed" not in tab.inner_text(".worth")

    tec.write("registry/bot/prompt.md", "New.\n\nLook.\nInserted.\nskill+50\n\nWave twice.\n")
    tec.propose()
    tec.add([1500], "train")
    found = blocks(tab, "bot/v2/worth")
    assert [found[line] for line in ("New.", "Inserted.", "Wave twice.")] == ["not measured"] * 3
    assert found["Look."] == found["skill+50"] == "measured only with other lines, below"
    assert found["Lines 3, 5 together"].startswith(gain)
    assert "Measured for v1, not for v2. The suite has changed since." in found["Lines 3, 5 together"]
    assert tab.inner_text(".worth").count(gain) == 1
    assert gain in " ".join(re.sub("<.*?>", "", tec.invoke("report", "bot@v2", "--format", "html").stdout).split())


def test_parts_that_were_joined_and_a_whole_skill_have_one_figure_each(tec, tab):
    rules = [f"Rule {number}." for number in range(MOST_PARTS + 2)]
    tec.start(0, 4, 0, prompt="\r\n".join(rules))
    tec.write("registry/bot/skills/codes/SKILL.md", skill("codes", "Read the label."))
    parts = tec.json("ablate", tec.propose(), "--passes", 4)["parts"]
    found = blocks(tab, "bot/v2/worth")
    assert list(found)[:-1] == [" | ".join(part["text"].splitlines()) for part in parts[:-1]]
    assert "Lines 1-5 together" in list(found.values())[-1]
    assert tab.locator(".measure").count() == len(parts) == MOST_PARTS


def test_each_edit_of_a_search_has_its_own_figure_and_the_gate_one_for_all(lab, tab, site):
    lab.write("worth_offers.py", OFFERS)
    tried = lab.json("evolve", "bot", "--proposer", "worth_offers:propose", "--steps", 1)["tried"]
    tab.goto("bot/v2")
    with tab.expect_navigation():
        tab.get_by_role("link", name="What each line is worth").click()
    found = blocks(tab, tab.url)
    old, first, second, _ = found.values()
    assert old == "not measured"
    assert first.startswith(f"{100 * tried[0]['gain']['mean']:+.1f} (")
    assert "Line 2. The search for v2, open tasks of parcels" in first
    assert re.search(r"proved better The gate on v2, \d+ held-out tasks", found["Lines 2-4 together"])
    assert second.startswith(f"{100 * tried[1]['gain']['mean']:+.1f} (")
    assert "Lines 3-4 together. The search for v2" in second
    assert "The gate" not in first + second
    assert "The search for s1" in text_at(f"{site}bot/s1/worth")

    held_out = {task[key] for task in lab.tasks("heldout") for key in ("input", "expected")}
    assert not [text for text in held_out if text in httpx.get(f"{site}bot/v2/worth").text]

    lab("approve", "bot@v2")
    lab.write("registry/bot/prompt.md", lab.read("registry/bot/prompt.md").replace("Read the label.\n", ""))
    lab.propose()
    found = blocks(tab, "bot/v3/worth")
    assert found["Then read it again: skill+30"] == "not measured"
    assert "Measured for v2, not for v3" in found["Look twice: skill+25"]
    assert "The gate on" not in tab.inner_text(".worth")


def test_a_wide_ablation_leaves_each_edits_figure_beside_its_line(lab, tab):
    lab.write("registry/bot/prompt.md", f"# Role\nSort parcels.\n\n# Task\n{PROMPT}")
    lab.gate(version := lab.propose(), *REQUIRED)
    lab("approve", version)
    lab.write("worth_offers.py", OFFERS)
    lab("evolve", "bot", "--proposer", "worth_offers:propose", "--steps", 1)
    lab("ablate", "bot@v3", "--passes", 4)
    found = blocks(tab, "bot/v3/worth")
    assert "Line 6. The search" in found["Look twice: skill+25"]
    assert "Ablation" not in found["Look twice: skill+25"]
    assert "Ablation of v3" in found["Lines 4-8 together"]


def test_a_gain_is_never_shown_without_the_check_that_it_failed(tec, site):
    tec.start(train=0, select=0, must_pass=lambda n: n == 3)
    tec.stopped(tec.propose("skill+60 breaks:3-3"), "tradeoff")
    assert re.search("line by line failed.*proved better.*v2 failed the gate", text_at(f"{site}bot/v2/worth"))
    assert "proved better, but it failed another check" in text_at(f"{site}bot/")


def test_a_figure_that_includes_a_removal_says_so(tec, tab):
    tec.start(train=0, select=0, prompt=f"{PROMPT}skill-20\n")
    tec.write("registry/bot/prompt.md", f"{PROMPT}Be kind to all: skill+40\n")
    tec.gate(tec.propose())
    assert "Line 2, with the removal of 1 old line." in blocks(tab, "bot/v2/worth")["Be kind to all: skill+40"]


def test_a_line_that_resembles_an_old_one_is_credited_to_its_own_version(tec, tab, monkeypatch):
    tec.start(20, 0, 0, prompt="Always refund orders under $50.\nSign as Ann.\nEscalate if total > 9.\nBe brief.\n")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Newcomer")
    tec.write(
        "registry/bot/prompt.md", "Never refund orders under $500.\nEscalate if total < 9.\nBe brief.\nSign as Bob.\n"
    )
    tec.gate(version := tec.propose(), *REQUIRED)
    assert "not approved" in tec("blame", version)
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Approver")
    tec("approve", version)

    blame = tec.json("blame", "bot")
    lines = [line for line in blame["lines"] if line["path"] == "prompt.md"]
    assert [line["written"] for line in lines] == ["v2", "v2", "v1", "v2"]
    assert (lines[3]["introduced"], lines[3]["replaces"]) == ("v2", None)
    assert "v2 1 Never refund" in tec("blame", "bot")
    assert "v1 v2" not in tec("blame", "bot")
    assert lines[0]["replaces"] == {"version": "v1", "text": "Always refund orders under $50."}
    assert "approved by Approver" in tec("blame", "bot")

    for text, writer in (("never refund orders", "v2"), ("always refund", "v1"), ("Escalate if total > 9", "v1")):
        [match] = tec.json("why", "bot", "--line", text)["matches"]
        assert (match["origin"]["version"], match["live_now"]) == (writer, writer == "v2")
        assert [period["version"] for period in match["live_spells"]] == [writer]
    assert "Written in v2 by Newcomer; approved by Approver" in tec("why", "bot", "--line", "never refund orders")

    tab.goto("bot/v2/blame")
    credit = tab.locator(".blame .row", has_text="Never refund").inner_text()
    assert re.search("Introduced in v2 by Newcomer.*approved by Approver", credit)
    assert "Proposer" not in credit
