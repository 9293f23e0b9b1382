"""Three journeys of the manual, and the everyday changes around them."""

import subprocess
from datetime import date, timedelta

import pytest
from driver import MODEL, PROMPT, Driver, parcels, skill
from provider import calling, retired

NOTICE = "Calls may be recorded for training."
REQUIRED = ("--goal", "required", "-m", "Legal asked for it")


def claims(tec):
    return {entry["version"]: entry["claim"] for entry in tec.json("log", "bot")["versions"]}


def test_a_small_suite_and_changes_that_must_be_made(tec, provider):
    rows = parcels(range(80))
    mislabelled = [row | {"expected": "typo"} for row in rows[:3]]
    cases = tec.table("cases.csv", mislabelled + rows[3:])
    assert "--split heldout" in tec("suite", "add", "trial", cases)
    tec("suite", "remove", "trial")
    assert "a gain of 17 points or more" in tec("suite", "add", "parcels", cases, "--split", "heldout")
    tec.start(0, 0, 0, new=("-m", "As in production"))

    notice = tec.propose(NOTICE)
    advice = tec("gate", notice, status=3)
    assert "more tasks are a poor bet" in advice
    assert f"tec gate {notice} --goal required" in advice
    assert "needs a reason" in tec("gate", notice, "--goal", "required", status=2)
    assert "is not ruled out" in tec("gate", notice, *REQUIRED)
    tec("approve", notice)

    assert "It does harm" in str(tec.stopped(tec.propose("skill-30"), "heldout", *REQUIRED))
    tec("reject", "bot@v3")

    provider.script = lambda request: retired("parcels") if request["model"] == "parcels" else None
    tec.configure(prices={"openai/successor": {"input": 2, "output": 8}, "openai/mini": {"input": 1, "output": 1}})
    tec.design(model="openai/successor")
    moved = tec.propose()
    assert "--goal required" in tec("gate", moved, status=2)
    assert "old scores stand in" in tec("gate", moved, *REQUIRED)
    tec("approve", moved)

    calls = len(provider.requests)
    amended = tec.json("suite", "amend", "parcels", tec.table("fixed.csv", rows[:3]), "-m", "Three typos")
    assert (len(amended["tasks"]), amended["suite"]["tasks"], len(provider.requests)) == (3, 80, calls)
    assert amended["rescored"] >= 3

    tec.ship("skill+40")

    tec.design(model="openai/mini")
    cheaper = tec.propose()
    assert "about 29 more held-out tasks" in tec("gate", cheaper, "--goal", "cheaper", status=3)
    tec.add(range(80, 109), "heldout")
    assert "cheaper in money, and a loss of 5 points is ruled out" in tec("gate", cheaper, "--goal", "cheaper")
    tec("approve", cheaper)

    required = "required, no gain claimed"
    assert claims(tec) == {
        "v1": "baseline",
        "v2": required,
        "v3": "",
        "v4": required,
        "v5": "proved better",
        "v6": "cheaper, no worse",
    }
    for words in (["log"], ["audit", "bot"]):
        assert all(claim in tec(*words) for claim in (required, "proved better", "cheaper, no worse"))
    assert "known to be retired" in tec("rollback", "bot", "--to", "v2")
    assert tec.json("verify")["ok"]


def test_two_people_and_skills_in_place(tec, provider):
    def reads_both_skills(request):
        done = sum(turn["role"] == "tool" for turn in request["messages"])
        return calling("load_skill", name=("codes", "tone")[done]) if done < 2 else None

    provider.script = reads_both_skills
    codes, tone = ".claude/skills/codes/SKILL.md", ".claude/skills/tone/SKILL.md"
    before = {codes: skill("codes", "skill-25"), tone: skill("tone", "Be brief.")}
    for path, text in before.items():
        tec.write(path, text)
    tec.start(40, 0, 0, new=("--skill", tec.path / ".claude/skills", "--in-place"))
    tec("status", "--check")
    assert not (tec.path / "registry/bot/skills").exists()

    tec.write(codes, skill("codes", "skill+20"))
    assert codes in tec("status", "--check", status=1)
    first = tec.propose(reason="Know the codes")
    tec("restore", "bot")
    tec.write(tone, skill("tone", "Be brief. skill+45"))
    second = tec.propose("", "--ref", "https://example.com/7", reason="Ask less")

    tec("gate", first)
    tec("approve", first)
    assert "tec rebase" in tec("gate", second, status=1)
    rebased = "bot@" + tec.json("rebase", second)["version"]
    assert "no verdict" in tec("approve", rebased, status=1)
    tec("gate", rebased)
    tec("approve", rebased)
    assert ("skill+20" in tec.read(codes), "skill+45" in tec.read(tone)) == (True, True)
    assert all(told in tec("why", "bot") for told in ("A user asked", "https://example.com/7", "rebased from v3"))

    tec("rollback", "bot", "--to", "v1")
    assert {path: tec.read(path) for path in before} == before
    tec("status", "--check")


def test_a_sentence_and_a_date_from_the_registry_alone(lab, tmp_path, monkeypatch):
    run = lab.json("run", "bot")["run"]
    lab.write(
        "registry/bot/prompt.md", "Give the code of the parcel. Never promise a refund within 30 days.\nskill+40\n"
    )
    lab("propose", "bot", "-m", "Stop false promises", "--run", run, "--ref", "https://example.com/42")
    lab("gate", "bot@v2")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Approver")
    lab("approve", "bot@v2")
    lab.write("registry/bot/prompt.md", PROMPT + "Do not promise any refund within 30 days.\nskill+40\n")
    lab.ship("", *REQUIRED, reason="Reword")
    lab.write("registry/bot/prompt.md", PROMPT + "skill+40\n")
    lab.ship("", *REQUIRED, reason="Policy changed")

    subprocess.run(
        ["git", "clone", "-q", "--bare", lab.path / "registry/.history/.git", tmp_path / "clone"], check=True
    )
    clone, today = Driver(tmp_path / "clone"), date.today()
    [line] = clone.json("why", "bot", "--line", "do not promise any refund", "--at", today)["matches"]
    assert [(turn["action"], turn["version"]["version"]) for turn in line["turns"]] == [
        ("added", "v2"),
        ("reworded", "v3"),
        ("removed", "v4"),
    ]
    assert (line["live_then"], line["live_now"]) == (True, False)
    told = clone("why", "bot", "--line", "Never promise a refund within 30 days.", "--at", today + timedelta(days=1))
    for fact in (
        "by Proposer",
        run,
        "example.com/42",
        "Proved better:",
        "approved, Approver",
        "was not live on",
        "not this line",
    ):
        assert fact in told
    assert clone.json("show", "bot", "--at", f"{today:%d %B %Y}")["live_that_day"] == ["v1", "v2", "v3", "v4"]
    assert "No version" in clone("show", "bot", "--at", "2001-01-31", status=2)


def test_cheaper_says_how_many_more_tasks_it_needs(tec):
    tec.start(40, 0, 0, prompt=PROMPT + "padding " * 40).write("registry/bot/prompt.md", PROMPT)
    verdict = tec.stopped(tec.propose(), "heldout", "--goal", "cheaper")
    assert verdict["verdict"] == "inconclusive"
    needed = verdict["checks"]["heldout"]["figures"]["tasks_needed"]
    tec.add(range(40, needed), "heldout")
    assert tec.gate("bot@v2", "--goal", "cheaper")["verdict"] == "pass"


def test_cheaper_must_be_cheaper_and_its_losses_cannot_add_up(tec):
    tec.configure(policy={"margin": 0.1})
    tec.start(300, 0, 0, prompt="skill+40 " + "padding " * 40)
    assert "not cheaper" in str(tec.stopped(tec.propose("More words."), "heldout", "--goal", "cheaper"))
    tec.write("registry/bot/prompt.md", "skill+36 " + "padding " * 20)
    tec.ship("", "--goal", "cheaper")
    tec.write("registry/bot/prompt.md", "skill+32 ")
    assert "against v1" in str(tec.stopped(tec.propose(), "heldout", "--goal", "cheaper"))


def test_policy_can_forbid_required(lab):
    lab.configure(policy={"allow_required": False})
    assert "forbids" in lab("gate", lab.propose(NOTICE), *REQUIRED, status=1)


def test_a_retired_baseline_with_no_stored_scores_says_so(lab, provider):
    provider.script = lambda request: retired("parcels") if request["model"] == "parcels" else None
    lab.design(model="openai/strong")
    verdict = lab.gate(lab.propose(), *REQUIRED)
    assert (verdict["verdict"], verdict["gain"], verdict["retired_models"]) == ("pass", None, [MODEL])
    assert "no loss is ruled out" in verdict["checks"]["heldout"]["summary"]
    assert lab.json("verify")["ok"]


@pytest.mark.parametrize(("line", "outcome"), [("skill+70", "pass"), ("skill+70 breaks:20-99", "fail")])
def test_a_target_tag_is_tested_for_gain_and_the_rest_for_harm(tec, line, outcome):
    tec.start(100, tags=lambda n: "Refunds" if n < 20 else "other")
    verdict = tec.gate(tec.propose(line, "--target", "refunds"))
    assert (verdict["verdict"], verdict["checks"]["heldout"]["figures"]["tasks"]) == (outcome, 20)


def test_an_amendment_rescores_the_same_try_and_is_flagged(tec, provider):
    rows = [row | {"expected": "unknown"} if number % 2 else row for number, row in enumerate(parcels(range(60)))]
    tec("suite", "add", "parcels", tec.table("cases.csv", rows), "--split", "heldout")
    first = tec.start(0, 0, 0).gate(version := tec.propose("skill+70"))
    assert first["verdict"] != "pass"
    assert tec.json("suite", "amend", "parcels", tec.table("fixed.csv", parcels(range(60))), "-m", "Typos")[
        "voided"
    ] == [version]
    second = tec.gate(version)
    assert (second["verdict"], second["try_number"]) == ("pass", 1)
    assert "an amendment to the suite turned it into a pass" in second["flags"][0]
    assert len(provider.requests) == 120
    assert tec.json("suite", "show", "parcels")["wear"]["most"] == 1
    assert tec.json("verify")["ok"]


def test_dropping_a_task_voids_a_pass_and_keeps_the_try(lab):
    lab.gate(version := lab.propose("skill+40"))
    lab("suite", "drop", "parcels", "what is the code of parcel 3", "-m", "Ambiguous")
    assert "is stale" in lab("approve", version, status=1)
    verdict = lab.gate(version)
    assert (verdict["try_number"], verdict["checks"]["heldout"]["figures"]["tasks"], verdict["spend"]["calls"]) == (
        1,
        59,
        0,
    )
    assert lab.json("verify")["ok"]


def test_mending_the_verifier_calls_no_agent(lab, provider):
    provider.script = lambda request: (
        "It is " + request["messages"][-1]["content"].replace("What is the code of parcel ", "code-")
    )
    assert lab.json("run", "bot")["score"] == 0
    lab("suite", "amend", "parcels", "--verifier", "contains", "-m", "Sentences are fine")
    assert (lab.json("run", "bot")["score"], len(provider.requests)) == (1, 20)


def test_a_rebase_conflict_is_shown_and_can_be_settled(lab):
    mine = lab.propose("skill+70", "--ref", "https://example.com/1")
    lab("restore", "bot")
    lab.ship("skill+30")
    head = lab.head
    assert "<<<<<<< v3 skill+30" in lab("rebase", mine, status=1)
    assert lab.head == head
    lab("rebase", mine, "--edit", status=1)
    assert "conflict markers" in lab("propose", "bot", "-m", "x", "--from", "v2", status=1)
    lab.write("registry/bot/prompt.md", PROMPT + "skill+70\n")
    lab("propose", "bot", "-m", "Both", "--from", "v2")
    assert lab.json("why", "bot@v4")["provenance"]["refs"] == ["https://example.com/1"]
    assert lab.gate("bot@v4")["verdict"] == "pass"


def test_cheaper_after_a_baseline_that_retired_unscored(tec, provider):
    provider.script = lambda request: retired("parcels") if request["model"] == "parcels" else None
    tec.start(120, 0, 0, prompt=PROMPT + "padding " * 20).design(model="openai/strong")
    tec.ship("", *REQUIRED)
    tec.write("registry/bot/prompt.md", PROMPT)
    assert tec.gate(tec.propose(), "--goal", "cheaper")["verdict"] == "pass"


@pytest.mark.parametrize("damage", ["missing", "broken"])
def test_files_in_place_survive_the_loss_of_capacity_yaml(tec, damage):
    tec.start(new=("--in-place",)).write("prompt.txt", PROMPT + "skill+40")
    tec.ship("")
    path = tec.write("registry/bot/capacity.yaml", "settings: [")
    if damage == "missing":
        path.unlink()
    tec("restore", "bot")
    tec("rollback", "bot")
    assert tec.read("prompt.txt") == PROMPT
    tec("status", "--check")
