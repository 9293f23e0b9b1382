"""A reviewer's note or correction, from the task's page to the ledger and the next search."""

import json
import re
import shutil
import subprocess

import httpx
import pytest
from conftest import KEY
from driver import WRITER, Driver, eventually, parcels, prompt_with, text_at, writes
from provider import error, text_of

from tec_evolve import Lab

NOTE = "Reviewers want the depot named. " + "Say it plainly. " * 40 + "And be brief."


def page_of(tec, split="train"):
    run = tec.json("run", "bot", "--split", split, "--limit", 1)
    return f"bot/runs/{run['run']}/{run['tasks'][0]}", run["tasks"][0]


def notes_of(tec):
    return {listed["note"]["text"]: listed["id"] for listed in tec.json("suite", "show", "parcels")["task_notes"]}


def send(tab, button, **fields):
    for label, text in fields.items():
        tab.get_by_label(label.replace("_", " ")).fill(text)
    with tab.expect_navigation():
        tab.get_by_role("button", name=button).click()
    tab.get_by_role("button", name="Leave the note").wait_for()  # The forms are back once the work is done.
    return " ".join(tab.locator(".banner").all_inner_texts())


def test_a_note_is_on_record_and_leaves_a_waiting_verdict_up_to_date(lab, tab, monkeypatch):
    lab.gate(version := lab.propose("skill+40"))
    path, _ = page_of(lab)
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Reviewer")
    tab.goto(path)
    pasted = "ghp_" + "Zq81LmT0vB7wXy42KdPa"
    assert "seems to hold a key" in send(tab, "Leave the note", Note=f"Use {pasted}")
    assert tab.get_by_label("Note").input_value() == f"Use {pasted}"
    assert "is empty" in send(tab, "Leave the note", Note="\u200b")
    banner = send(tab, "Leave the note", Note=f"Too <b>terse</b>\n{KEY}")
    assert "on record, by Reviewer" in banner and "The next tec evolve shows it" in banner
    assert tab.url.partition("?")[0].endswith(path)

    tab.goto(path)
    assert re.match(r"Too <b>terse</b>\n\[\w+_KEY\]\s+Reviewer, \d{4}", tab.inner_text(".feedback blockquote"))
    history = lab.git("log", "-p", "ledger")
    assert "Too <b>terse" in history and KEY not in history and pasted not in history
    lab("approve", version)
    assert lab.json("verify")["ok"]


def test_the_button_beside_a_note_withdraws_that_note_once(tec, tab):
    lab = tec.start(2, 2, 2)
    path, task = page_of(lab)
    library = Lab(lab.path)
    _, second, third = (library.suite_amend("parcels", task=task, note=text).note for text in ("One", "Two", "Three"))
    tab.goto(path)
    library.suite_amend("parcels", withdraw_note=third.id)
    for note, said in ((third, "withdrawn already"), (second, "The note is withdrawn: Two")):
        with tab.expect_navigation():
            tab.locator("blockquote", has_text=note.text).get_by_role("button", name="Withdraw").click()
        tab.get_by_role("button", name="Leave the note").wait_for()
        assert said in tab.inner_text(".banner")
    assert tab.locator(".feedback blockquote pre").all_inner_texts() == ["One"]


def test_a_correction_is_recorded_as_amend_records_it_unless_the_answer_has_changed(lab, tab):
    lab.gate(version := lab.propose("skill+40"))
    path, task = page_of(lab)
    tab.goto(path)
    assert f"The verdict on {version} is then stale" in tab.inner_text(".feedback")
    lab("suite", "amend", "parcels", "--task", task, "--answer", "first", "-m", "Wrong label")
    banner = send(tab, "Correct", The_right_answer="second", Reason="Wrong label")
    assert "changed after this page was shown" in banner
    assert tab.get_by_label("The right answer").input_value() == "second"

    banner = send(tab, "Correct")
    assert "The expected answer is now: second" in banner and f"verdict on {version} is stale" in banner
    assert [row["expected"] for row in lab.tasks("train") if row["id"] == task] == ["second"]
    events = re.findall(r'^\+(\{"format".*"action":"amend".*)', lab.git("log", "-p", "-2", "ledger"), re.MULTILINE)
    by_page, by_command = (json.loads(event) | {"at": "", "number": 0, "digest": ""} for event in events)
    assert by_page == by_command
    lab("approve", version, status=1)


def test_one_more_answer_is_accepted_beside_the_others(tec, tab):
    row = {"input": "Name a tree", "choices": ["oak", "elm", "fir"], "expected": "A", "also_accepted": ["B"]}
    tec("suite", "add", "parcels", tec.write("a.jsonl", json.dumps(row)), "--split", "train", "--verifier", "choice")
    lab = tec.start(0, 0, 0)
    path, task = page_of(lab)
    tab.goto(path)
    assert "(C) fir" in tab.inner_text(".attempt-result")
    tab.get_by_label("Go on accepting").check()
    refusal = send(tab, "Correct", The_right_answer="maple", Reason="A fir is a tree")
    assert refusal.startswith("That answer") and "--verifier" not in refusal
    assert "The 3 accepted answers are now: A, B, C" in send(tab, "Correct", The_right_answer="C")
    assert lab.tasks("train")[0]["also_accepted"] == ["B", "C"]
    again = "suite", "amend", "parcels", "--task", task, "--also", "-m", "Again"
    assert "changes nothing" in lab(*again, "--answer", "B", status=1)
    assert "needs --task and --answer" in lab(*again, status=2)
    assert "The expected answer is now: C" in send(tab, "Correct", The_right_answer="C", Reason="Only firs")


def test_the_banner_calls_stale_only_a_verdict_that_the_gate_can_renew_now(tec, tab):
    lab = tec.start(train=1, select=0)
    first, second = (lab.propose(line) for line in ("skill+40", "skill+41"))
    lab.gate(first)
    lab.gate(second)
    path, _ = page_of(lab)
    tab.goto(path)
    assert f"tec gate {first}" in send(tab, "Correct", The_right_answer="other", Reason="Wrong")
    corrected = tab.url
    assert "is then stale" not in tab.inner_text(".feedback")
    assert "stale" not in send(tab, "Correct", The_right_answer="code-1000", Reason="It was right")

    lab("approve", first)
    tab.goto(corrected)
    assert "stale" not in tab.inner_text(".banner")
    assert second not in tab.inner_text("main")
    assert second not in lab("suite", "amend", "parcels", "--task", path[-12:], "--answer", "third", "-m", "Wrong")


def test_a_note_moves_a_select_task_to_train_unless_it_is_the_last_and_spends_no_try(tec, site):
    lab = tec.start(select=2)
    first = lab.gate(version := lab.propose("skill+40"))
    uses = lab.json("suite", "show", "parcels")["wear"]
    path, task = page_of(lab, "select")
    assert re.search(f"moves to train for good.*verdict on {version} is then stale", text_at(site + path))
    change = Lab(lab.path).suite_amend("parcels", task=task, note="Too terse")
    assert (change.tasks, change.voided, change.suite.splits["select"]) == ([task], [version], 1)
    assert lab.gate(version)["try_number"] == first["try_number"]
    assert lab.json("suite", "show", "parcels")["wear"] == uses

    path, last = page_of(lab, "select")
    assert "No proposer reads it" in text_at(site + path)
    assert "No proposer reads it" in lab("suite", "amend", "parcels", "--task", last, "--note", "Too long")
    assert [row["id"] for row in lab.tasks("select")] == [last]
    assert "has that note already" in lab("suite", "amend", "parcels", "--task", last, "--note", "Too long", status=1)
    assert "needs a reason" in lab("suite", "amend", "parcels", "--task", last, "--answer", "x", status=2)


def test_a_held_out_task_is_as_unknown_as_one_that_does_not_exist(tec, site):
    lab = tec.start(2, 2, 2)
    path, task = page_of(lab)
    heldout, head = lab.tasks("heldout")[0], lab.head
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', httpx.get(site + path).text))
    form |= {"note": "A note", "expected": "x", "reason": "Why"}

    def answers(task_id):
        said = [text_at(site + path.replace(task, task_id), 404)]
        for action in ("note", "correct"):
            sent = form | {"task": task_id, "action": action}
            response = httpx.post(f"{site}bot/feedback", data=sent, headers={"Origin": site.rsplit("/", 2)[0]})
            address = str(response.url.join(response.headers["Location"]))
            said.append(eventually(lambda address=address: re.search("This machine holds no.*", text_at(address)))[0])
        return said

    assert answers(heldout["id"]) == answers("0" * 12)
    assert heldout["input"] not in str(answers(heldout["id"]))
    for known, unknown in ((heldout["id"], "0" * 12), (heldout["input"], "No such input")):
        said = [lab("suite", "amend", "parcels", "--task", one, "--note", "A", status=2) for one in (known, unknown)]
        assert "has no task" in said[0] and said[0].replace(known, unknown) == said[1]
    assert lab.head == head


def test_no_correction_is_offered_where_no_answer_is_expected(tec, site):
    rows = tec.table("a.csv", [{"input": "Say anything"}])
    tec("suite", "add", "parcels", rows, "--split", "train", "--rubric", "It is kind.", "--judge", "openai/strong")
    tec.start(0, 0, 0)
    run = tec.json("run", "bot", status=None)
    shown = text_at(f"{site}bot/runs/{run['run']}/{run['tasks'][0]}")
    assert "Leave the note" in shown and "Correct the expected" not in shown


@pytest.mark.parametrize("proposer", ["reflect", "skill", "investigate"])
def test_the_next_search_reads_a_note_among_many_complaints_and_after_an_interruption(tec, provider, proposer):
    rows = parcels(range(1000, 1030), expected=lambda n: f"kind-{n % 2}")
    rows = [
        row | {"reply": "Soon.", "rating": "down", "comment": f"Complaint {n}. " * 30} for n, row in enumerate(rows)
    ]
    tec("suite", "add", "parcels", tec.write("a.jsonl", "\n".join(map(json.dumps, rows))), "--split", "train")
    lab = tec.start(10, 0, 4)
    assert all(row["remarks"] for row in lab.tasks("train"))
    words = ("evolve", "bot", "--proposer", proposer, *WRITER, "--steps", 1)

    def asked():
        return [text_of(request) for request in provider.requests if request["model"] == "strong"]

    def fails_once_the_edit_is_tried(request):
        if request["model"] == "strong":
            return "Name: depots\nDescription: For parcels\n- Name the depot."
        return error(401, "Bad key") if asked() else None

    provider.script = fails_once_the_edit_is_tried
    lab(*words, status=2)
    lab("suite", "amend", "parcels", "--task", lab.tasks("train")[-1]["id"], "--note", NOTE)
    provider.requests.clear()
    lab(*words, status=2)
    assert asked() and all(NOTE in text and "proposer@example.com" not in text for text in asked())


def test_a_version_cites_a_note_with_its_author_even_once_it_is_withdrawn(lab, provider, site):
    lab("suite", "amend", "parcels", "--task", lab.tasks("train")[0]["id"], "--note", "Be more skilful")
    writes(provider, prompt_with("skill+45"))
    lab("evolve", "bot", "--proposer", "reflect", *WRITER, "--steps", 1)
    assert '"Be more skilful" (a note by Proposer)' in lab("why", "bot@v2")
    assert "Be more skilful (a note by Proposer," in text_at(f"{site}bot/v2")
    search = lab.json("why", "bot@v2")["provenance"]["search"]
    attempt = httpx.get(f"{site}bot/searches/{search}/v1/{lab.tasks('train')[0]['id']}")
    assert "Be more skilful" in attempt.text and f'name="back" value="{attempt.url.path}"' in attempt.text

    assert "No proposer of this search reads" in lab(
        "evolve", "bot", "--proposer", "feedback", "--steps", 1, status=None
    )
    lab("suite", "amend", "parcels", "--withdraw-note", notes_of(lab)["Be more skilful"])
    provider.requests.clear()
    lab("evolve", "bot", "--proposer", "reflect", *WRITER, "--steps", 1, status=None)
    asked = [text_of(request) for request in provider.requests if request["model"] == "strong"]
    assert asked and "skilful" not in str(asked)
    assert '"Be more skilful" (a note by Proposer)' in lab("why", "bot@v2")


def test_a_note_ends_with_its_task_or_its_suite(tec):
    tec.add(range(3), "train")
    for task, note in zip(tec.tasks("train"), ("Dropped", "Removed"), strict=False):
        tec("suite", "amend", "parcels", "--task", task["id"], "--note", note)
    tec("suite", "drop", "parcels", tec.tasks("train")[0]["id"], "-m", "Out of date")
    tec.add(range(3), "train")
    assert re.search(f"{notes_of(tec)['Removed']} Removed Proposer", tec("suite", "show", "parcels"))
    assert "Dropped" not in notes_of(tec)
    tec("suite", "remove", "parcels")
    assert tec.add(range(3), "heldout")["splits"]["heldout"] == 1
    assert not notes_of(tec) and tec.json("verify")["ok"]


def test_notes_that_two_people_left_and_withdrew_apart_are_joined(tec, tmp_path):
    ours, theirs, remote = tec.start(2, 2, 2), Driver(tmp_path / "other"), tmp_path / "remote.git"
    task = ours.tasks("train")[0]["id"]

    def leave(lab, *notes):
        for note in notes:
            lab("suite", "amend", "parcels", "--task", task, "--note", note)

    def withdraw(lab, *notes):
        for note in notes:
            lab("suite", "amend", "parcels", "--withdraw-note", notes_of(lab)[note])

    leave(ours, "Old", "Left again")
    subprocess.run(["git", "init", "-q", "--bare", remote], check=True)
    ours("push", remote)
    shutil.copytree(ours.path, theirs.path)
    withdraw(theirs, "Old", "Left again")
    leave(theirs, "Theirs", "Left again")
    theirs("push", remote)
    leave(ours, "Ours", "A slip")
    withdraw(ours, "A slip", "Left again")
    assert "both changed" not in ours("pull", remote)
    ours("push", remote)
    theirs("pull", remote)
    for lab in (ours, theirs):
        assert list(notes_of(lab)) == ["Theirs", "Left again", "Ours"]
        assert lab.json("verify")["ok"]
