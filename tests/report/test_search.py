"""The search on the review page and in the HTML report: its chart, its tree and its grid."""

import json
import re
import threading
from html import unescape
from urllib.parse import urljoin

import httpx
import pytest
from driver import eventually, parcels, text_at
from listed import LISTED, LONG, climb
from provider import difficulty, error, text_of

from tec_evolve.evolve.search import pruned

MARKER = "zebracorn"
STEPS = (["skill+30", "skill-25" + LONG], ["skill+31 breaks:1000-1003"])


@pytest.fixture
def small(tec):
    return tec.start(heldout=30, train=12, select=12)


def open_search(tab):
    tab.goto("bot/searches")
    tab.get_by_role("link", name="From v1").first.click()


def marks(tab, parcel):
    return "".join(tab.locator(".line", has_text=f"parcel {parcel}?").locator(".cell").all_inner_texts())


def test_the_chart_the_tree_and_the_grid_tell_what_the_search_did(small, tab):
    result = climb(small, *STEPS)
    open_search(tab)
    assert "It led to v2." in tab.inner_text(".banner")
    assert tab.locator(".tree > li").evaluate_all("items => items.map(item => item.id)") == ["v1", "s1", "s2", "v2"]

    passing = sum(difficulty(parcel) < 30 for parcel in (*range(1000, 1012), *range(2000, 2012)))
    dots = [" ".join(title.split()) for title in tab.locator(".climb a title").all_text_contents()]
    assert dots[0].startswith(f"v1: {passing / 24:.0%} on 24 tasks, after 0 calls")
    assert f"after {result['steps'][0]['calls']} calls" in dots[1]

    assert "+skill+30" in tab.inner_text("#s1 > .diff")
    tab.locator("#s1 .edit", has_text="skill-25").locator("summary").click()
    assert "+skill-25" in tab.inner_text("#s1 details[open] .diff")
    tab.locator("#s1-failures > summary").click()
    failed = next(parcel for parcel in range(1000, 1012) if difficulty(parcel) >= 30)
    assert f"code-{failed}" in tab.inner_text("#s1-failures")

    broken = next(parcel for parcel in range(1000, 1004) if difficulty(parcel) < 30)
    assert marks(tab, broken) == "✓✓✗"
    assert tab.locator(".line.head").first.inner_text().split("\n")[0].endswith("got worse")
    tab.locator(".line", has_text=f"parcel {broken}?").get_by_label("s2 passed 0 of 1").click()
    attempt = tab.text_content("main")
    assert f"parcel {broken}?" in attempt
    assert "breaks:1000-1003" in attempt


def test_the_page_follows_a_running_search_until_it_is_killed(small, provider, tab):
    second_step, end = threading.Event(), threading.Event()

    def hold(request):
        for line, release in (("skill+50", second_step), ("skill+9", end)):
            if line in text_of(request):
                release.wait()

    provider.script = hold
    small.write("listed_proposer.py", LISTED)
    small.write("offers.json", json.dumps([STEPS[0], ["skill+50" + LONG], ["skill+9"]]))
    evolve = small.spawn("evolve", "bot", "--proposer", "listed_proposer:propose")
    try:
        eventually(lambda: small.json("log")["other_steps"])
        tab.goto("")
        assert "looks for one" not in tab.inner_text("main")
        tab.get_by_role("link", name="A search is running").click()
        assert tab.locator("#s2").count() == 0
        second_step.set()
        tab.wait_for_selector("#s2")

        tab.locator("#s1 .edit", has_text="skill-25").click()
        assert "+skill-25" in tab.inner_text("#s1 details[open] .diff")
        assert tab.locator("meta[http-equiv=refresh]").count() == 0
    finally:
        evolve.kill()
        evolve.communicate()
        second_step.set()
        end.set()
    tab.reload()
    assert "It stopped before its end." in tab.inner_text(".banner")
    assert "carries on" in tab.inner_text(".banner")
    small("suite", "amend", "parcels", "--task", parcels([1005])[0]["input"], "--note", "Look twice")
    tab.reload()
    assert "notes on its tasks have changed since, so tec evolve starts a new search" in tab.inner_text(".banner")
    small("suite", "amend", "parcels", "--task", parcels([1005])[0]["input"], "--answer", "other", "-m", "Wrong")
    tab.reload()
    assert "suite has changed since, so tec evolve starts a new search" in tab.inner_text(".banner")


def search_address(site):
    return urljoin(site, re.search(r'href="([^"]+/searches/\w+)"', httpx.get(f"{site}bot/searches").text)[1])


def test_a_search_that_came_to_nothing_shows_what_it_tried(small, site):
    climb(small, ["skill-25" + LONG], status=None)
    shown = text_at(search_address(site))
    assert "It found nothing better than v1." in shown
    assert "did not help add skill-25" in shown
    assert "+skill-25" in shown


def test_a_search_and_its_candidate_say_what_has_become_of_the_suite(small, site):
    def cited_tasks():
        return re.findall(r'href="([^"]+/runs/\w+/\w+)"', httpx.get(f"{site}bot/v2").text)

    climb(small, ["skill+60"])
    assert "stale" not in text_at(search_address(site))
    dropped, *others = cited_tasks()
    small("suite", "drop", "parcels", dropped.rpartition("/")[2], "-m", "Unfair")
    assert "That is stale: the suite parcels changed" in text_at(search_address(site))
    assert others
    assert cited_tasks() == others

    small("suite", "add", "other", small.table("other.csv", parcels(range(5000, 5006))))
    small("suite", "attach", "bot", "other", "-m", "Better tasks")
    small("suite", "remove", "parcels", "-m", "Unfair")
    assert cited_tasks() == []
    assert "The suite parcels has been removed" in text_at(search_address(site))
    assert "The suite parcels has been removed" in text_at(urljoin(site, dropped.rpartition("/")[0]))


def test_a_candidate_that_was_rebased_is_not_called_rejected(small, site):
    climb(small, ["skill+60"])
    small.write("registry/bot/memory/notes.md", "skill+65")
    small("propose", "bot", "-m", "Notes", "--feedback", "It forgets")
    small("gate", "bot@v3")
    small("approve", "bot@v3")
    small("rebase", "bot@v2")
    assert "It led to v2, which was rebased as v4." in text_at(search_address(site))
    shown = text_at(f"{site}bot/v2")
    assert "closed by its rebase as v4" in shown and "tec why bot@v4" in shown and "tec restore" not in shown


def test_a_long_grid_compares_with_the_start_and_links_to_each_kind_of_row(small, site, monkeypatch):
    monkeypatch.setattr("tec_evolve.report.pages.search.NODES_PER_PAGE", 0)  # It leaves room for one step.
    monkeypatch.setattr("tec_evolve.ui.searches.ROWS_PER_PAGE", 2)
    climb(small, *STEPS)
    address = search_address(site)
    assert "got worse v1 s2 " in text_at(address)
    link = re.search(r'href="([^"]+)">\d+ passed when last run', httpx.get(address).text)[1]
    assert "passed when last run v1 s2 " in text_at(urljoin(address, unescape(link)))


def test_a_search_whose_steps_are_over_claims_no_running_step(small, site, monkeypatch):
    shown = []

    def look_first(climb):
        shown.append(text_at(search_address(site)))
        return pruned(climb)

    monkeypatch.setattr("tec_evolve.evolve.search.pruned", look_first)
    climb(small, ["skill+60"])
    assert "The steps are over" in shown[0]


def test_a_path_that_was_left_is_a_branch_and_another_machine_has_the_tree(small, provider, site):
    provider.script = lambda request: error(401, "The key has expired") if "skill+9" in text_of(request) else None
    climb(small, ["skill+29"], ["skill+9"], status=None)
    small.forget()
    assert "only the machine that ran it knows" in text_at(search_address(site))
    climb(small, *STEPS)
    small.forget()
    html = httpx.get(search_address(site)).text
    assert re.findall(r'<li id="(\w+)" class="(branch)?', html) == [
        ("v1", ""),
        ("s1", "branch"),
        ("s2", ""),
        ("s3", ""),
        ("v2", ""),
    ]
    assert re.findall(r"<title>(\w+): \d+% on", html) == ["v1", "s2", "s3", "v2"]
    assert "does not hold the attempts" in html
    assert not (small.path / ".tec/journal.db").exists()


def test_a_cell_opens_its_attempt_in_the_report(small, tab, tmp_path):
    climb(small, *STEPS)
    small("report", "bot@v2", "--out", tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    assert tab.locator(".climb circle").count() >= 3
    assert tab.locator(".on-demand:visible").count() == 0
    tab.locator(".line").get_by_label("s2 passed 0 of 1").first.click()
    assert "breaks:1000-1003" in tab.locator(".on-demand:visible").text_content()
    assert all(link.startswith("#") for link in re.findall(r'<a [^>]*href="([^"]*)"', tab.content()))


def test_the_reports_grid_has_rows_of_each_kind(small, site, monkeypatch):
    monkeypatch.setattr("tec_evolve.report.pages.search.ROWS_OF_A_TREND_IN_REPORT", 1)
    climb(small, *STEPS)
    report, heading = small.invoke("report", "bot@v2", "--format", "html").stdout, '<div class="line head"><b>(.*?)</b>'
    kinds = re.findall(heading, httpx.get(search_address(site)).text)
    assert re.findall(heading, report) == kinds
    assert report.count('<div class="line">') == len(kinds) > 2


def test_no_view_shows_a_held_out_task(tec, site):
    small = tec.start(heldout=0, train=6, select=6)
    rows = [{"input": f"{row['input']} {MARKER}", "expected": row["expected"]} for row in parcels(range(7000, 7030))]
    rows[0]["expected"] = MARKER
    small("suite", "add", "parcels", small.table("secret.csv", rows), "--split", "heldout")
    climb(small, *STEPS)
    small("ablate", "bot@v2")
    small("run", "bot@v1", "v2")

    pages, waiting = {"report": small.invoke("report", "bot@v2", "--format", "html").stdout}, [site]
    while waiting:
        address = waiting.pop()
        if address not in pages:
            response = httpx.get(address)
            assert response.status_code == 200, address
            pages[address] = response.text
            for link in re.findall(r'<a [^>]*href="([/?][^"#]*)', response.text):
                waiting.append(urljoin(address, unescape(link)))
    open_task, secret = small.tasks("train")[0]["id"], small.tasks("heldout")[0]["id"]
    of_one_task = [address for address in pages if address.endswith(open_task)]
    assert {"/runs/", "/searches/"} == {re.search("/runs/|/searches/", address)[0] for address in of_one_task}
    for address in of_one_task:
        response = httpx.get(address.replace(open_task, secret))
        assert response.status_code == 404
        pages[response.url] = response.text

    for address, html in pages.items():
        assert not re.search(rf"{MARKER}|(parcel |code-)70\d\d", html), address
