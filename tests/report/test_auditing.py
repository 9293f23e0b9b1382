"""What the review page and the terminal tell an auditor: lines, live periods, runs and traces."""

import re
import subprocess
import threading

import httpx
import pytest
from driver import PROMPT, parcels, text_at
from hypothesis import given
from hypothesis import strategies as st
from provider import Fault, Says, calling, parcel_of, results, text_of

from tec_evolve import Lab
from tec_evolve.core.wording import from_difference
from tec_evolve.ui import serve

REQUIRED = ("--goal", "required", "-m", "Needed")


def shipped(lab, text):
    lab.write("registry/bot/prompt.md", text)
    return lab.ship("", *REQUIRED)


def test_blame_follows_repeated_and_repunctuated_lines(tec, site):
    tec.start(heldout=20, train=0, select=0, prompt="# Orders\nBe brief.\nno\n")
    shipped(tec, "# Returns\nBe brief.\n# Orders\nBe brief.\nno\n")
    shipped(tec, "# Returns\nBe brief.\n# Orders\nBe brief.\nNO!!!\n# Bills\nBe brief.\n")
    lines = [line for line in tec.json("blame", "bot")["lines"] if line["path"] == "prompt.md"]
    assert [line["introduced"] for line in lines] == ["v2", "v2", "v1", "v1", "v1", "v3", "v3"]
    assert [line["version"] for line in lines] == ["v2", "v2", "v1", "v1", "v3", "v3", "v3"]
    assert "v1 v3 5 NO!!!" in tec("blame", "bot")
    assert re.search(r"NO!!! Introduced in v1 by Proposer, \d{4}.*? Changed in v3 by", text_at(f"{site}bot/v3/blame"))


def test_blame_names_the_writer_of_a_rebased_line(tec, site, monkeypatch):
    tec.start(heldout=20, train=0, select=0, prompt="One\n\nTwo\n\nThree\n")
    tec.propose("Mine")
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Rebaser")
    shipped(tec, "Zero\nOne\n\nTwo\n\nThree\n")
    tec("rebase", "bot@v2")
    assert re.search(r"v4 \S+ \S+ \S+ Proposer .*written as v2; rebased by Rebaser", tec("blame", "bot@v4"))
    assert "Mine Introduced in v4 by Proposer" in text_at(f"{site}bot/v4/blame")
    assert "added in v4 Proposer" in tec("why", "bot", "--line", "Mine")


def test_the_lineage_is_the_live_periods(tec, site):
    tec.start(heldout=20, train=0, select=0)
    shipped(tec, PROMPT + "skill+10")
    shipped(tec, PROMPT + "skill+20")
    tec("rollback", "bot")
    tec("rollback", "bot")
    trail = [period["version"] for period in tec.json("audit", "bot")["trail"]]
    assert trail == ["v1", "v2", "v3", "v2", "v1"]
    assert re.findall(r"(v\d) \d{4}-\S+ \S+ \S+ to", text_at(f"{site}bot/")) == trail
    assert re.findall(r"<title>(v\d): ", httpx.get(f"{site}bot/").text) == trail


def test_a_run_shows_each_attempt_with_the_expected_answer(tec, provider, site):
    tec.write("checks.py", "def check(task, reply):\n    return reply == task['expected']\n")
    tec("suite", "add", "parcels", tec.table("a.csv", parcels([7])), "--verifier", "checks:check", "--split", "train")
    tec.start(0, 0, 0).configure(deterministic=[], limits={"retries": 0, "concurrency": 1})
    replies = ["code-7", "code-8", Fault()]
    provider.script = lambda request: replies.pop(0)
    run = tec.json("run", "bot", "--repeats", 3, status=4)
    shown = text_at(f"{site}bot/runs/{run['run']}")
    assert "failed 1 of 1 train task, and 1 attempt had errors" in shown
    assert re.findall(r"(\w+) What is the code of parcel 7\? · attempt", shown) == ["passed", "failed", "error"]
    assert re.search(r"Failed with a score of 0 task [^?]*\? reply code-8 expected code-7", shown)


def test_errors_are_no_failures(tec, provider, site):
    tec.start(0, 4, 0).configure(limits={"retries": 0})
    provider.script = lambda request: Fault()
    run = tec.json("run", "bot", status=4)["run"]
    for path in ("bot/runs", f"bot/runs/{run}"):
        assert "got no score on 4 train tasks: every attempt had an error" in text_at(site + path)


def test_every_failure_of_a_long_run_comes_first(tec, provider, tab):
    tec.start(0, 300, 0)
    provider.script = lambda request: f"code-{parcel_of(request)}" if parcel_of(request) % 50 else "No"
    tab.goto(f"bot/runs/{tec.json('run', 'bot')['run']}")
    outcomes = tab.locator("summary .badge").all_inner_texts()
    while tab.get_by_role("link", name="Next").count():
        with tab.expect_navigation():
            tab.get_by_role("link", name="Next").first.click()
        outcomes += tab.locator("summary .badge").all_inner_texts()
    assert outcomes == ["failed"] * 6 + ["passed"] * 294


def test_a_reply_with_text_and_a_call_shows_both(tec, provider, site):
    tec.start(0, 1, 0).write("registry/bot/tools.py", "def weight(parcel: int, rush: bool) -> str:\n    return '3 kg'")
    asks = Says("Let me look.", calling("weight", parcel=7, rush=True).tool_calls, "tool_calls")
    provider.script = lambda request: "Heavy." if results(request) else asks
    printed = tec("run", "bot", "--working-copy", "--input", "How heavy?")
    assert "weight(parcel=7, rush=true) → 3 kg Heavy." in printed
    shown = text_at(f"{site}bot/runs/{re.search(r'Run (.{8})', printed)[1]}")
    assert re.search(
        r"user How heavy\? assistant Let me look. weight\(parcel=7, rush=true\) → 3 kg .* assistant Heavy", shown
    )
    assert shown.count("Let me look.") == 1


def test_a_clone_without_a_journal_shows_the_examples_in_the_ledger(tec, site, tmp_path):
    run = tec.start(0, 6, 0).json("run", "bot")
    tec.propose("A line", "--run", run["run"])
    tec.forget()
    subprocess.run(["git", "clone", "-q", tec.path / "registry/.history/.git", tmp_path / "clone"], check=True)
    server, bare = serve(Lab(tmp_path / "clone"), 0)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    for address in (site, bare):
        shown = text_at(f"{address}bot/runs/{run['run']}")
        assert "These attempts cannot be shown on this machine" in shown
        assert all(f"expected {example['expected']}" in shown for example in run["examples"])
        assert "None yet" in text_at(f"{address}bot/runs")
    server.shutdown()
    assert run["examples"]
    assert "no proposal cites it" in text_at(f"{site}bot/runs/00000000", 404)


@pytest.mark.parametrize("words", [200, 2000])
def test_long_answers_show_where_they_differ(tec, provider, tab, words):
    tec("suite", "add", "parcels", tec.table("a.csv", parcels([1000])), "--verifier", "contains", "--split", "train")
    tec.start(20, 0, 0)
    opening = "So " * words
    provider.script = lambda request: opening + (f"code-{parcel_of(request)}" if "Try" in text_of(request) else "nil")
    tec.gate(version := tec.propose("Try"))
    assert all(words in tec("report", version) for words in ("So nil", "So code-1000"))
    assert all(words in tec("run", "bot", "v2") for words in ("So nil", "So code-1000"))
    for path in ("bot/v2", "bot/compare?a=v1&b=v2"):
        tab.goto(path)
        assert tab.locator("mark:visible").all_inner_texts() == ["nil", "code-1000"]
    tab.get_by_text("The whole answer").last.click()
    assert f"{opening}code-1000" in tab.inner_text(".flips")


@given(st.integers(0, 300), st.text("ab", max_size=80), st.text("ab", max_size=80))
def test_excerpts_differ_when_their_texts_do(shared, first, second):
    excerpts = from_difference("x" * shared + first, "x" * shared + second, 40)
    assert (excerpts[0] == excerpts[1]) == (first == second)
    assert max(map(len, excerpts)) <= 40
