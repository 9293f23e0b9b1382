"""The side-by-side page shows what it says, a count beside a score is of scored tasks, and an outage loses no run."""

import re

import httpx
import pytest
from driver import text_at
from provider import Fault, parcel_of, text_of

from tec_evolve import Lab

PAGE = "bot/compare?a=v1&b=v2"


@pytest.fixture
def two(tec):
    """v1 solves every task, and v2 all but the select task 2001."""
    tec.start(20, 6, 3, prompt="skill+99\n").configure(limits={"retries": 0})
    tec.propose("breaks:2001-2001")
    return tec


def press(tab, button):
    with tab.expect_navigation():
        tab.get_by_role("button", name=button, exact=True).click()
    tab.wait_for_selector("html:not(:has(meta[http-equiv=refresh])) :is(.totals, .lacking)")
    return " ".join(tab.locator("main").text_content().split())


def test_the_page_has_every_open_task_and_says_which_are_missing(two, tab, site):
    two("run", "bot", "v2")
    tab.goto(PAGE)
    before = tab.locator("main").text_content()
    assert "Both were run on 6 of the 9 open tasks" in before
    assert "v2 has no stored run on 3 of the 9 open tasks" in before
    shown = press(tab, "Run v1 and v2")
    assert "Both were run on all of the 9 open tasks" in shown
    assert re.search(r"parcels, train · 6 tasks .* parcels, select · 3 tasks v1\s?v2\s?points score100%67%", shown)
    assert re.findall(r"broken (\w+) What is the code of parcel (\d+)", shown) == [("select", "2001")]
    assert tab.locator(".flips .row").count() == 9
    page = httpx.get(site + PAGE).text
    assert not [task for task in two.tasks("heldout") if task["input"] in page]


def test_a_version_beside_a_run_gets_that_runs_tasks(two, tab):
    run = two.json("run", "bot", "--split", "select")["run"]
    tab.goto(f"bot/compare?a={run}&b=v2")
    assert "Both were run on all of the run's 3 open tasks" in press(tab, "Run v2")


def test_with_the_model_down_the_page_gives_the_cause_and_a_retry(two, provider, tab):
    two("run", "bot", "v2")
    provider.script = lambda request: Fault()
    tab.goto(PAGE)
    shown = press(tab, "Run v1 and v2")
    [cause] = {run.first_error for run in Lab(two.path).runs("bot") if run.errors}
    assert cause in shown
    assert "parcels, train · 6 tasks" in shown
    assert "parcels, select" not in shown

    provider.script = lambda request: Fault() if parcel_of(request) == 2002 and "breaks" in text_of(request) else None
    shown = press(tab, "Run v1 and v2 again")
    assert "v2 has an error or no attempt on 1 of the 9 open tasks" in shown
    assert "parcels, select · 2 tasks" in shown

    provider.script = lambda request: None
    provider.requests.clear()
    assert "parcels, select · 3 tasks" in press(tab, "Run v2 again")
    assert (tab.locator(".lacking").count(), len(provider.requests)) == (0, 1)


@pytest.mark.parametrize("answered", [0, 2])
def test_a_run_with_errors_does_not_replace_the_last_good_one(two, provider, site, answered):
    two.write("registry/bot/prompt.md", "skill+99 breaks:1004-1004\n")
    version = two.propose()
    two("run", "bot")
    good = two.json("run", version)
    provider.script = lambda request: None if parcel_of(request) < 1000 + answered else Fault()
    two("run", version, "--fresh", status=4)
    provider.script = lambda request: None
    assert two.json("show", version)["track_record"] == [{"where": "parcels, train", "score": 5 / 6, "tasks": 6}]
    assert two.json("run", version, "--failed")["tasks"] == good["failed"]
    assert re.search(r"train · 6 tasks v1v3 points score 100% 83%", text_at(f"{site}bot/compare?a=v1&b=v3"))


def test_a_count_beside_a_score_is_of_the_tasks_that_were_scored(two, provider, site):
    provider.script = lambda request: Fault() if parcel_of(request) in (1000, 1001) else None
    assert "scores 100% on 4 train tasks" in two("run", "bot", "--repeats", 2, status=4)
    assert "100% on 4 tasks (parcels, train)" in two("show", "bot")
    assert "failed 0 of 4 train tasks, and 4 attempts had errors" in text_at(f"{site}bot/runs")
    assert "v1 beside v2, on 4 train tasks" in two("run", "bot", "v2", status=4)
    assert "parcels, train · 4 tasks" in text_at(site + PAGE)
