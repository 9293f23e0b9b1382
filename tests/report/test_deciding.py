"""Deciding on the review page, in a real browser, while the lab moves."""

import re
import socket
from xml.etree import ElementTree

import pytest
from driver import MODEL, passed, text_at

from tec_evolve.lab.share import push_pull


def press(tab, button, reason="Looks right"):
    """Returns what the page says once the work is over."""
    tab.locator("form", has=tab.get_by_role("button", name=button)).get_by_label("Reason").fill(reason)
    with tab.expect_navigation():
        tab.get_by_role("button", name=button).click()
    return settled(tab)


def settled(tab):
    tab.wait_for_selector("html:not(:has(meta[http-equiv=refresh])) .acts")
    return tab.inner_text("main")


def actions(lab, version):
    return [act["action"] for act in lab.json("why", version)["acts"]]


def test_a_form_is_refused_once_another_version_is_live(small, tab):
    small("approve", passed(small))
    small("rollback", "bot")
    tab.goto("bot/v2")
    small("approve", passed(small, "skill+71"))
    assert "bot@v3 went live after this page was shown" in press(tab, "Make v2 live again", "It was <fine>")
    assert small.json("show", "bot")["version"] == "v3"
    assert tab.get_by_label("Reason").input_value() == "It was <fine>"
    assert "v2 is live now" in press(tab, "Make v2 live again, in place of v3")


def test_reloading_a_rollback_records_nothing(small, tab):
    small("approve", passed(small))
    small.write("registry/bot/prompt.md", "An edit, which gives the decision a note")
    tab.goto("bot/v1")
    assert "never proposed" in press(tab, "Make v1 live again")
    small("rollback", "bot", "--to", "v2")
    head = small.head
    assert tab.reload().request.method == "GET"
    assert small.head == head
    assert re.search("used already.*first use rolled back to v1.*v2 is live now", settled(tab), re.S)


def test_a_form_is_refused_once_the_verdict_is_another(small, tab):
    version = passed(small)
    tab.goto("bot/v2")
    assert small.gate(version, "--goal", "required", "-m", "Needed")["verdict"] == "pass"
    shown = press(tab, "Approve")
    assert "was gated again after this page was shown" in shown
    assert "Look again" in shown
    assert "approved" not in actions(small, version)


def test_a_form_is_refused_once_a_rollout_has_begun(small, tab):
    version = passed(small)
    tab.goto("bot/v2")
    small("approve", version, "--share", 0.1)
    shown = press(tab, "Approve")
    assert "A rollout of bot began" in shown
    assert "v2 for 10% of users" in shown
    assert "Ended the rollout of v2. v1 is live now." in press(tab, "End it, and keep v1")


def test_back_and_reload_gives_an_empty_form(small, tab):
    passed(small)
    tab.goto("bot/v2")
    press(tab, "Approve")
    tab.go_back(wait_until="commit")
    tab.reload()
    tab.get_by_role("button", name="Roll back to v1").wait_for()
    assert tab.get_by_label("Reason").input_value() == ""


def test_a_form_that_is_sent_twice_decides_once(small, tab, site):
    version = passed(small)
    tab.goto("bot/v2")
    tab.get_by_label("Reason").fill("Twice")
    form = tab.evaluate("Object.fromEntries(new FormData(document.forms[0]))") | {"action": "approve"}
    with tab.expect_navigation():
        tab.get_by_role("button", name="Approve").dblclick()
    assert settled(tab).count("Approved v2. v2 is live now.") == 1
    again = tab.request.post("bot/v2", form=form, headers={"Origin": site.rsplit("/", 2)[0]})
    assert (again.status, "Approved v2." in again.text()) == (200, True)
    assert tab.locator(".banner.fail").count() == 0
    assert actions(small, version).count("approved") == 1


@pytest.fixture(params=["refuses", "hangs"])
def dead_server(request):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if request.param == "hangs":
            listener.listen()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", request.param


def test_a_dead_mlflow_server_delays_no_confirmation(small, tab, dead_server, monkeypatch):
    passed(small)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", dead_server[0])
    small.configure(mlflow=True)
    tab.goto("bot/v2")
    tab.get_by_label("Reason").fill("Looks right")
    tab.get_by_role("button", name="Approve").click()
    if dead_server[1] == "hangs":
        tab.get_by_text("It is on record. Updating MLflow").wait_for()
        assert small.json("show", "bot")["version"] == "v2"
    tab.get_by_text("MLflow was not updated").wait_for()
    assert "Approved v2. v2 is live now." in settled(tab)


def test_a_dead_remote_refuses_an_approval_on_the_page(small, tab, dead_server, monkeypatch):
    passed(small)
    monkeypatch.setattr(push_pull, "REMOTE_WAITS_SECONDS", 6)
    small.configure(remote=f"{dead_server[0]}/lab.git")
    tab.goto("bot/v2")
    tab.get_by_label("Reason").fill("Looks right")
    tab.get_by_role("button", name="Approve").click()
    if dead_server[1] == "hangs":
        tab.get_by_text("Checking and recording your decision").wait_for()
    tab.get_by_text("Your team's tries cannot be counted").wait_for()
    assert "--offline" in settled(tab)
    assert small.json("show", "bot")["version"] == "v1"


def test_the_queue_says_that_a_pass_must_wait_for_a_rollout(small, site):
    first, _ = passed(small), passed(small, "skill+71")
    small("approve", first, "--share", 0.1)
    assert "It must wait for the rollout of v2" in text_at(site)


def test_a_pass_against_an_earlier_version_is_stale_everywhere(small, tab):
    first, second = passed(small), passed(small, "skill+71")
    small("approve", first)
    stale = "tale: it was measured against v1, and v2 is live now"
    tab.goto("bot/v3")
    assert (tab.locator(".banner.pass").count(), tab.get_by_role("button", name="Approve").count()) == (0, 0)
    reports = [small("report", second, "--format", kind) for kind in ("html", "md")]
    for shown in (tab.inner_text("main"), small("why", second), *reports):
        assert stale in shown
        assert re.search("tec rebase bot@v3.*tec gate bot@vN", shown, re.S)
    tab.goto("")
    for shown in (tab.inner_text("main"), small("log"), small("report", second, "--format", "junit")):
        assert stale in shown
    for version, failures in ((first, 0), (second, 7)):
        suite = ElementTree.fromstring(small.invoke("report", version, "--format", "junit").stdout)[0]
        assert (len(suite.findall("testcase")), suite.get("failures")) == (7, str(failures))
        assert [stale in failure.get("message") for failure in suite.iter("failure")] == [True] * failures


def test_the_page_gives_the_command_that_status_gives(small, site):
    assert small.gate(small.propose("skill+70"), "--goal", "required", "-m", "Needed")["verdict"] == "pass"
    small.configure(policy={"max_cost_per_task": 5})
    for shown in (small("status"), text_at(site), text_at(f"{site}bot/v2")):
        assert "tec gate bot@v2 --goal required" in shown
        assert "the policy in tec.yaml changed" in shown


def test_the_queue_puts_first_what_can_be_decided_and_shows_its_flag(small, site):
    small.configure(policy={"max_cost_per_task": 1e-9})
    small.stopped(version := small.propose("skill+70"), "tradeoff")
    small.configure(policy={"max_cost_per_task": 1})
    assert small.gate(version)["verdict"] == "pass"
    [flag] = small.json("why", version)["verdict"]["flags"]
    for number in range(11):
        small.propose(f"Line {number}")
    shown = text_at(site)
    assert re.findall(r"\b(v\d+) (?:passed|candidate)", shown)[:2] == ["v2", "v13"]
    assert flag in shown
    assert "And 1 older candidate" in shown
    assert "tec approve bot@v2" in small("status")
    assert "Pass, with a flag" in text_at(f"{site}bot/v2")


def test_the_queue_warns_of_a_changed_model(small, provider, site):
    small("approve", passed(small))
    provider.aliases["parcels"] = "parcels-2"
    small("run", "bot", "--fresh")
    for path in ("", "bot/", "bot/v2"):
        assert f"Stale: {MODEL} is not the model that was measured" in text_at(site + path)


@pytest.mark.parametrize("media", ["screen", "print"])
def test_a_long_diff_is_shown_whole(small, tab, media):
    small.propose("\n".join(f"Rule {number}" for number in range(40)))
    tab.emulate_media(media=media)
    tab.goto("bot/v2")
    box, last = tab.locator(".diff").bounding_box(), tab.get_by_text("+Rule 39").bounding_box()
    assert last["y"] + last["height"] <= box["y"] + box["height"]


def test_every_state_has_a_next_step_and_fits_a_phone(small, tab):
    small("approve", passed(small))
    small("rollback", "bot")
    small.gate(small.propose("skill-30"))
    small("reject", small.propose("One"))
    small.propose("Two")
    tab.set_viewport_size({"width": 360, "height": 700})
    for path in ("bot/v1", "bot/v3", "bot/v4", "bot/v5", "bot/v2"):
        tab.goto(path)
        assert re.search(r"Next: tec \w+", tab.inner_text(".banner"))
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
    shown = tab.inner_text("main")
    assert all(words in shown for words in ("α is the", "pass^k is the"))
    assert re.search(r"\d\d:\d\d \S*[A-Z+-]", shown)
    lines = tab.locator("[data-unit]").evaluate_all("cells => cells.map(cell => cell.offsetHeight)")
    assert max(lines) < 30
