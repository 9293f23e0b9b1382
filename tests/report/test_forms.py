"""The review page's forms, sent again, late or with bad text, in a browser whose back-forward cache is on."""

import re
from contextlib import contextmanager

import httpx
import pytest
from driver import PROMPT, passed

from tec_evolve import Lab
from tec_evolve.core.errors import BadInput
from tec_evolve.core.figures import Gain
from tec_evolve.lab.history.approvable import Approvable
from tec_evolve.lab.history.status import CapacityStatus
from tec_evolve.report.queue import advice
from tec_evolve.ui import errors, versions

USED = "This form was used already, so nothing was recorded this time."
INVISIBLE = ["\u200b\u200d", "\u2060 \ufeff", "\u3164", "\u2800", "\u202e\u00ad", "\ufe0f\U000e0041"]


def press(tab, button, reason):
    """Returns what the page's banners about the form say, once the work is over."""
    form = tab.locator("form", has=tab.get_by_role("button", name=button))
    form.get_by_label("Reason").fill(reason)
    with tab.expect_navigation():
        form.get_by_role("button", name=button).click()
    return banners(tab)


def banners(tab):
    tab.wait_for_selector("html:not(:has(meta[http-equiv=refresh])) .banner[role]")
    return " ".join(tab.locator(".banner[role]").all_inner_texts())


def press_and_go_back(tab, button, reason):
    """Only a page that comes from the back-forward cache still has the variable, and its old form."""
    tab.evaluate("window.ticket = document.querySelector('[name=ticket]').value")
    shown, address = press(tab, button, reason), tab.url
    tab.go_back(wait_until="commit")
    assert tab.evaluate("window.ticket === document.querySelector('[name=ticket]').value")
    return shown, address


def test_a_form_that_comes_back_records_nothing_and_says_what_is_true(small, tab):
    passed(small, "skill+70")
    tab.goto("bot/v2")
    old_tabs = [tab.context.new_page(), tab.context.new_page()]
    for old in old_tabs:
        old.goto("bot/v2")
    assert "Approved v2. v2 is live now." in press_and_go_back(tab, "Approve", "First")[0]
    head = small.head
    for page, button, reason in ((tab, "Approve", "Second thoughts"), (old_tabs[0], "Reject", "First")):
        shown = press(page, button, reason)
        assert USED in shown
        assert re.search("v2 is live now. .* approved v2 on .*“First”", shown)
        assert page.locator(".banner.pass[role]").count() == 0
        assert page.locator("textarea").input_value() == reason
        assert page.get_by_label("Reason").input_value() == ""
    shown = press(old_tabs[1], "Approve", "First")  # All that a double click sends.
    assert "Approved v2. v2 is live now." in shown
    assert "used already" in shown
    assert old_tabs[1].locator("[role=alert]").count() == 0
    assert small.head == head

    shown, address = press_and_go_back(old_tabs[1], "Roll back to v1", "Complaints")
    assert "Rolled back to v1. v1 is live now." in shown
    small("rollback", "bot", "--to", "v2", "-m", "False alarm")
    head = small.head
    tab.goto(address)
    for page, shown in ((old_tabs[1], press(old_tabs[1], "Roll back to v1", "Complaints")), (tab, banners(tab))):
        assert USED in shown
        assert re.search("v2 is live now. .* rolled back to v2 on .*“False alarm”", shown)
        assert page.locator(".banner.pass[role]").count() == 0
    assert small.head == head
    tab.goto(address.replace("/v2?", "/v1?"))
    assert tab.locator(".banner[role]").count() == 0


def test_a_reason_stays_with_its_action(small, tab):
    version = passed(small, "skill+70")
    tab.goto("bot/v2")
    assert "the limit is 2,000" in press(tab, "Reject", long := "No. " * 600)
    fields = {
        form.get_by_role("button").inner_text(): form.get_by_label("Reason").input_value()
        for form in tab.locator("form").all()
    }
    assert fields == {"Reject": long, "Approve": ""}

    small("approve", version)
    tab.goto("bot/v2")
    small("rollback", "bot")
    assert "v1 is live now" in press(tab, "Roll back to v1", "It is rude")
    assert tab.get_by_role("button").all_inner_texts() == ["Make v2 live again, in place of v1"]
    assert tab.get_by_label("Reason").input_value() == ""
    assert tab.locator("textarea").input_value() == "It is rude"


def test_text_that_cannot_be_recorded_is_refused_and_kept(small, tab):
    small.propose("One")
    head = small.head
    tab.goto("bot/v2")
    assert "only invisible characters" in press(tab, "Reject", "\u200b\u202e")
    assert tab.get_by_label("Reason").input_value() == ""
    huge = "é <b>& " * 10_000
    assert "over 100 kB, so nothing was recorded" in press(tab, "Reject", huge)
    assert tab.locator("textarea").input_value() == huge
    assert small.head == head


@contextmanager
def running_ui(lab):
    server = lab.spawn("ui", "--no-open")
    try:
        yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline().decode())[0]
    finally:
        server.terminate()
        server.communicate()


def test_a_tab_left_open_over_a_restart(small, tab):
    small.propose("One")
    head = small.head
    with running_ui(small) as old:
        tab.goto(f"{old}bot/v2")
    with running_ui(small) as new:
        assert "Open the one that tec ui printed last" in press(tab, "Reject", "Too <vague>")
        assert tab.locator("textarea").input_value() == "Too <vague>"
        pages = [tab.content()]
        assert tab.goto(old).status == 404
        assert "This address is out of date" in banners(tab)
        pages.append(tab.content())
    assert all(new.split("/")[3] not in page and "<a " not in page for page in pages)
    assert small.head == head


def test_every_error_is_a_page_and_none_gives_the_token_away(small, site, monkeypatch):
    origin, token = site.rsplit("/", 2)[:2]
    own, form = {"Origin": origin}, {"reason": "My words"}
    monkeypatch.setattr(errors, "MAX_KEPT_BYTES", 150_000)
    monkeypatch.setattr(versions, "status", lambda *_: 1 / 0)
    with httpx.Client(timeout=60) as client:
        answers = [
            (client.get(f"{site}no/such/page/at/all/here"), 404, "There is no such page"),
            (client.post(site, data=form, headers=own), 405, "My words"),
            (client.post(f"{site}bot/v1", data=form, headers=own), 409, "My words"),
            (client.post(f"{site}bot/v1", data={"reason": "x" * 200_000}, headers=own), 413, "only its start"),
            (client.post(f"{site}bot/v1", data=form), 403, "did not come from the review page"),
            (client.get(site), 500, "could not finish this: division by zero"),
        ]
        strangers = [
            client.get(origin),
            client.get(f"{origin}/{token[:-1]}/bot/v1"),
            client.post(f"{origin}/old/bot/v1", data=form),
            client.get(origin, headers={"Host": "other.invalid"}),
        ]
    for answer, status, words in answers:
        assert (answer.status_code, words in answer.text, "Back to the queue" in answer.text) == (status, True, True)
    for answer in strangers:
        assert answer.is_client_error
        assert "This address is out of date" in answer.text
        assert token not in answer.text + str(answer.headers)
        assert "My words" not in answer.text


def test_an_invisible_reason_is_no_reason(small):
    version, lab = small.propose("One"), Lab(small.path)
    for reason in INVISIBLE:
        with pytest.raises(BadInput, match="needs a reason"):
            lab.propose("bot", reason)
    for words in (("gate", version, "--goal", "required", "-m"), ("monitor", "bot", "--reset")):
        assert "needs a reason" in small(*words, INVISIBLE[0], status=2)
    lab.reject(version, INVISIBLE[0])
    assert lab.why(version).acts[-1].reason == ""
    lab.reject(version := small.propose("Two"), "👩\u200d💻")
    assert lab.why(version).acts[-1].reason == "👩\u200d💻"


def test_the_queue_says_which_one_and_what_it_breaks(tec, tab):
    tec.start(heldout=60, train=4, select=0, prompt=f"{PROMPT}Never give a refund.\nskill-20\n")
    tec.configure(policy={"max_losses": 0.5})
    first = passed(tec, "skill+90", f"{PROMPT}Never give a refund.\nskill-20\n")
    second = passed(tec, "skill+91 breaks:1000-1003 breaks:0-9", f"{PROMPT}skill-20\n")
    tab.goto("")
    for shown in (tab.inner_text("main"), tec("status")):
        assert "The gains of v3, v2 cannot be told apart" in shown
        assert "Only v2 made no task worse" in shown
        assert re.search("Approving one makes the rest stale.*tec rebase bot@vN", shown)
        assert "1 of 4 open tasks and 1 of 60 held-out tasks got worse; it removes or rewords 1 sentence" in shown
        assert re.search("On disk, not live.* of v3.*tec restore bot", shown, re.S)
    shown = tab.inner_text("main")
    assert re.search(r"Worse: What is the code of parcel 100\d\?", shown)
    assert "Removed or reworded: Never give a refund." in shown
    assert not re.search(r"parcel \d\d?\?", tab.content())
    assert "v3 passed too. Approving it makes the rest stale." in tec("why", first)

    tec("approve", first)
    tec.write("registry/bot/prompt.md", "By hand")
    screens = [tec("status"), tec("log"), tec("why", second), tec("show", second), tec("report", second)]
    for path in ("", "bot/", "bot/v3"):
        tab.goto(path)
        screens.append(tab.inner_text("main"))
    for shown in screens:
        assert re.search(r"v3:?\s+stale", shown)
        assert not re.search(r"v3:?\s+pass", shown)
    assert tec.json("status")["capacities"][0]["candidates"][0]["status"] == "passed"
    for shown in (screens[0], screens[5]):
        assert re.search("On disk, not live.*tec propose bot -m REASON.*tec restore bot", shown, re.S)


def test_only_intervals_that_do_not_overlap_are_ranked():
    def candidate(version, low=None, high=None, target=None):
        gain = None if low is None else Gain(mean=(low + high) / 2, low=low, high=high)
        counts = {"open_tasks": 0, "heldout_tasks": 9, "worse_heldout": 0}
        return Approvable(version=version, gain=gain, target=target, worse_open=[], removed=[], **counts)

    def said(*passes):
        return advice(CapacityStatus.model_construct(name="bot", live="v1", approvable=passes))[0]

    high, middle, low = candidate("v2", 0.5, 0.9), candidate("v3", 0.2, 0.6), candidate("v4", 0.1, 0.3)
    assert "v2 gains most" in said(high, low)
    assert re.search("v2, v3 cannot be told apart.* behind the best of them: v4", said(high, middle, low))
    unlike = said(low, candidate("v5"), candidate("v6", 0.8, 0.9, "refunds"))
    assert ("gains most" in unlike, unlike.endswith("v5, v6.")) == (False, True)
