"""Attempts as people read them, the whole request, and text that runs from right to left."""

import json
import re
import sqlite3

import pytest
from conftest import KEY
from driver import MODEL, parcels, text_at
from provider import Says, calling, results

from tec_evolve import Lab
from tec_evolve.agent.external.contents import as_proxied
from tec_evolve.core.attempt import Call, Output, Spend
from tec_evolve.report.pages import cited
from tec_evolve.report.pages.attempts import files_in, work_of

TOOLS = 'def weight(parcel: int) -> str:\n    """Weigh a parcel on the scales."""\n    return f"{parcel} kg"\n'
# The left edge of the first character of some words, wherever they first stand in an element.
POSITIONS = """(element, words) => words.map(word => {
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = document.createRange();
    while (walker.nextNode()) {
        const start = walker.currentNode.data.indexOf(word);
        if (start < 0) continue;
        range.setStart(walker.currentNode, start);
        range.setEnd(walker.currentNode, start + 1);
        return range.getBoundingClientRect().left;
    }
})"""


def from_the_left(element, *words):
    lefts = element.evaluate(POSITIONS, words)
    assert None not in lefts, element.inner_text()
    return [word for _, word in sorted(zip(lefts, words, strict=True))]


def test_a_run_is_dated_links_each_task_and_shows_the_whole_request(tec, provider, tab):
    tec.start(0, 1, 0, prompt="Be exact.\n" + "Mind the rules. " * 100 + "The last rule.")
    tec.write("registry/bot/tools.py", TOOLS)
    tec.design(settings={"max_tokens": 77, "preferred_temperature": 0.3})
    both = Says("", [*calling("weight", parcel=7).tool_calls, *calling("weight", parcel=8).tool_calls], "tool_calls")
    both.tool_calls[1]["id"] = "second"
    provider.script = lambda request: "Heavy." if results(request) else both
    run = tec.json("run", "bot", "--working-copy")
    tab.goto(f"bot/runs/{run['run']}")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", tab.locator("main time").first.inner_text())
    tab.get_by_role("link", name=run["tasks"][0]).click()
    assert tab.url.endswith(f"/bot/runs/{run['run']}/{run['tasks'][0]}")

    assert re.search(r"^Failed .*reply\s+Heavy\.\s+expected\s+code-1000", tab.inner_text(".attempt-result"), re.DOTALL)
    assert tab.locator(".turn > b").all_inner_texts() == ["system", "user", "assistant", "assistant"]
    assert tab.locator(".turn .use").all_inner_texts() == ["weight(parcel=7) → 7 kg", "weight(parcel=8) → 8 kg"]
    assert "The last rule." not in tab.inner_text("main")

    tab.get_by_text("Settings and tools of its 2 calls").click()
    tab.locator(".requests .use summary").first.click()
    settings = tab.locator(".requests .row > div > pre").all_inner_texts()
    assert sorted(settings) == ["max_tokens: 77", "temperature: 0.3"]
    assert (
        list(map(json.loads, tab.locator(".requests .use pre").all_text_contents())) == provider.requests[-1]["tools"]
    )
    assert KEY not in tab.content()


def test_each_step_of_a_workflow_shows_what_it_was_given_and_what_it_said(tec, provider, tab):
    tec.start(0, 1, 0).steps(
        {"name": "draft", "ask": "Draft it."}, {"name": "check", "sees": ["task", "draft"], "ask": "Check it."}
    )
    provider.script = lambda request: "Checked." if "Check it." in str(request) else "A draft."
    tab.goto(f"bot/runs/{tec.json('run', 'bot', '--working-copy')['run']}")
    steps = tab.locator(".attempt-steps > li")
    assert steps.locator("> b").all_inner_texts() == ["draft", "check"]
    assert steps.locator("> .turn pre").all_inner_texts() == ["A draft.", "Checked."]
    given = steps.last.locator(".given .turn pre").all_text_contents()
    assert given == [message["content"] for message in provider.requests[-1]["messages"]]


def test_each_call_of_an_external_chain_is_a_step_with_all_that_it_was_given():
    system = {"role": "system", "content": "Be kind."}

    def call(turns, reply, kept):
        reply = {"role": "assistant", "content": reply}
        return Call(model="m", answered_by="m", added=[], turns=turns, kept_turns=kept, reply=reply, spend=Spend())

    calls = [call([system, {"role": "user", "content": "Draft"}], "Long", 0)]
    calls.append(call([{"role": "user", "content": "Shorten: Long"}], "Short", 1))
    steps = [([turn.text for turn in step.turns], step.said) for step in work_of(Output(calls=calls)).steps]
    assert steps == [(["Be kind.", "Draft"], "Long"), (["Be kind.", "Shorten: Long"], "Short")]


def test_an_external_agents_request_is_kept_as_sent_but_for_keys():
    lookup = {"name": "lookup", "input_schema": {"properties": {"api_key": {"type": "string"}}}}
    server = {"type": "mcp", "server_url": "https://a.example/?key=s1", "authorization": "s2", "headers": {"X": "s3"}}
    results = [{"type": "tool_result", "tool_use_id": "b", "content": []}]
    results.append({"type": "tool_result", "tool_use_id": "a", "content": [{"text": "one"}, {"text": "two"}]})
    calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in "ab"]
    messages = [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    settings = {"max_output_tokens": 9, "mcp_servers": [{"authorization_token": "s4"}]}
    sent = as_proxied({"model": "m", "messages": messages, "tools": [lookup, server], **settings})
    assert (sent.tools[0], list(sent.settings)) == (lookup, list(settings))
    assert not re.search(r"s\d", repr(sent))
    call = Call(model="m", answered_by="m", added=[], turns=sent.turns, spend=Spend())
    uses = work_of(Output(calls=[call])).turns[0].uses
    assert [(use.call, use.result) for use in uses] == [("a()", "one\ntwo"), ("b()", "")]


def test_a_files_text_cannot_pass_for_another_file_in_a_diff():
    lines = ["@@ -1 +1 @@", "--- a/fake", "+++ b/fake"]
    diff = ["--- a/q.sql", "+++ b/q.sql", *lines, "--- /dev/null", "+++ b/new", "@@ -0,0 +1 @@", "+x", "Not shown: y"]
    (first, second), others = files_in("\n".join(diff))
    assert (first.name, first.lines, second.name, second.change, others) == ("q.sql", lines, "new", "added", diff[-1:])


def test_the_report_is_dated_and_holds_the_failures_that_the_version_cites(tec, provider, tab, monkeypatch):
    provider.script = lambda request: "No idea."
    run = tec.start(2, 3, 0).json("run", "bot")
    version = tec.propose("A line", "--run", run["run"])

    def report():
        tec("report", version, "--out", tec.path / "report.html")
        tab.set_content(tec.read("report.html"))
        assert re.search(r"made on \d{4}-\d\d-\d\d", tab.inner_text("main"))
        assert tab.locator(".attempt-result", has_text="No idea.").count() == 3
        assert not re.search(r"parcel \d\?", tab.content())
        return tab.locator(".turn.by-user").count(), tab.inner_text(".rivals")

    assert report()[0] == 3
    with monkeypatch.context() as patch:
        size = len(Lab(tec.path).traces(run["run"]).traces[0].model_dump_json(exclude_defaults=True))
        patch.setattr(cited, "MOST_KILOBYTES", 1.5 * size / 1000)
        whole, text = report()
        assert (whole, "from the ledger: 2. A report holds up to" in text) == (1, True)
    (tec.path / "heldout_suites").rename(tec.path / "elsewhere")
    whole, text = report()
    assert (whole, "lacks 3 of the attempts" in text) == (0, True)


def test_a_run_from_before_dates_claims_none(tec, site):
    run = tec.start(0, 1, 0).json("run", "bot")["run"]
    with sqlite3.connect(tec.path / ".tec/journal.db") as journal:
        journal.execute("UPDATE runs SET body = json_remove(body, '$.at')")
        journal.execute("UPDATE traces SET body = json_remove(body, '$.output.calls[0].tool_definitions')")
    journal.close()
    shown = text_at(f"{site}bot/runs/{run}")
    assert "Stored without a date" in shown and "stored without tool definitions" in shown


@pytest.mark.parametrize("first, last", [("שלום", "עולם"), ("مرحبا", "بالعالم")])
def test_right_to_left_text_keeps_its_direction_and_its_place(tec, provider, tab, monkeypatch, first, last):
    text = f"{first} SKU {last}!"
    rows = [row | {"input": text} for row in parcels([7])]
    tec("suite", "add", "parcels", tec.table("a.csv", rows), "--split", "train")
    tec("new", "bot", "--model", MODEL, "--prompt", tec.write("prompt.txt", "Go.\n"), "--suite", "parcels")
    provider.script = lambda request: f"Plain words first.\n{text}"
    run = tec.json("run", "bot", "--repeats", 2)["run"]
    monkeypatch.setenv("GIT_AUTHOR_NAME", first)
    version = tec.propose(f"{text}\nlimit = 1\u200f - 2 \u202eok", "--run", run, reason=f"{text}\u202e")
    tec("reject", version, "-m", last)
    in_order = ["!", last, "SKU", first]

    tab.goto(f"bot/runs/{run}")
    assert from_the_left(tab.locator("summary").first, "failed", *in_order, "·", "1") == ["failed", *in_order, "·", "1"]
    for block in (tab.locator(".attempt-result pre").nth(1), tab.locator(".by-user pre").first):
        assert from_the_left(block, *in_order) == in_order

    tec("report", version, "--out", tec.path / "report.html")
    for address in ("bot/v2", (tec.path / "report.html").as_uri()):
        tab.goto(address)
        assert from_the_left(tab.locator(".lead").first, *in_order) == in_order
        assert from_the_left(tab.locator(".acts .row > span").last, first, ":", last) == [first, ":", last]
        assert from_the_left(tab.locator(".diff pre", has_text="SKU").first, "+", *in_order) == ["+", *in_order]
        assert tab.locator(".diff pre", has_text="limit").first.inner_text() == r"+limit = 1\u200f - 2 \u202eok"
        assert not re.search("[\u202e\ufdd0\ufdd1]", tab.content())
    tab.goto("bot/")
    byline = tab.locator("small", has_text=first).first
    assert from_the_left(byline, first, ",", "20") == [first, ",", "20"]
