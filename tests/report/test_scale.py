"""The review page keeps what it parses between requests, and pages its lists. Neither may hide anything."""

import re
import subprocess

import httpx
from driver import Driver, skill, text_at

from tec_evolve.host.cache import MOST_LARGE, Cache
from tec_evolve.ui import lineage, lines

REQUIRED = ("--goal", "required", "-m", "Needed")


def test_what_a_command_decides_shows_on_the_next_request(tec, site):
    tec.start(heldout=20, train=0, select=0)
    version = tec.propose("Be brief.")
    assert "It has no verdict" in text_at(f"{site}bot/v2")
    tec.gate(version, *REQUIRED)
    assert "bot@v2 passed" in text_at(f"{site}bot/v2")
    assert "v1 is live" in text_at(site) and "v1 is live" in text_at(f"{site}bot/")
    assert "(required" in text_at(f"{site}bot/v2/blame")

    tec("approve", version, "-m", "Looks right")
    assert "Looks right" in text_at(f"{site}bot/v2")
    assert "v2 is live" in text_at(site) and "v2 is live" in text_at(f"{site}bot/")


def test_what_a_pull_brings_shows_on_the_next_request(tec, site, tmp_path):
    """Even where it gives a label to another version."""
    tec.start(heldout=20, train=0, select=0).configure(remote=str(tmp_path / "remote.git"))
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote.git"], check=True)
    tec("push")
    subprocess.run(["cp", "-a", tec.path, tmp_path / "other"], check=True)
    other = Driver(tmp_path / "other")
    other.propose("Their line.", reason="Their change")
    other("push")
    tec.propose("Our line.", reason="Our change")
    assert "Our change" in text_at(f"{site}bot/v2")
    assert "Our line. Introduced in v2" in text_at(f"{site}bot/v2/blame")

    tec("pull")
    assert "Their change" in text_at(f"{site}bot/v2")
    assert "Their line. Introduced in v2" in text_at(f"{site}bot/v2/blame")
    assert "Our line. Introduced in v3" in text_at(f"{site}bot/v3/blame")


def test_a_change_to_a_suite_shows_on_the_next_request(tec, site):
    tec.start(heldout=0, train=1, select=0)
    address = f"{site}bot/runs/{tec.json('run', 'bot')['run']}"
    assert "code-1000" in text_at(address)
    tec("suite", "amend", "parcels", "--task", "What is the code of parcel 1000?", "--answer", "first", "-m", "Wrong")
    assert "first" in text_at(address)

    file = "heldout_suites/parcels/train.jsonl"
    tec.write(file, tec.read(file).replace('"first"', '"other"'))  # Of the same size.
    assert "was edited by hand" in text_at(address, 404)
    tec("suite", "amend", "parcels", "--from-disk", "-m", "Meant")
    assert "other" in text_at(address)


def test_every_version_and_live_period_is_on_one_page_of_the_lineage(tec, site, monkeypatch):
    monkeypatch.setattr(lineage, "ROWS_PER_PAGE", 2)
    tec.start(heldout=20, train=0, select=0).ship("Be brief.", *REQUIRED)
    tec("rollback", "bot")
    tec.propose("Be kind.")

    def listed(query):
        periods, _, versions = httpx.get(f"{site}bot/{query}").text.partition('id="versions"')
        return [re.findall(r"<b>(v\d)</b>", part) for part in (periods, versions)]

    assert listed("") == [["v2", "v1"], ["v3", "v2"]]
    assert listed("?page=2") == [["v2", "v1"], ["v1"]]
    assert listed("?live=2") == [["v1"], ["v3", "v2"]]
    assert 'href="?live=2&amp;page=2#versions"' in httpx.get(f"{site}bot/?live=2").text
    assert "3 versions" in text_at(f"{site}bot/?page=2")


def test_every_line_is_on_one_page_of_blame_and_of_worth(tec, site, monkeypatch):
    monkeypatch.setattr(lines, "LINES_PER_PAGE", 2)
    monkeypatch.setattr(lines, "BLOCKS_PER_PAGE", 1)
    tec.start(heldout=20, train=0, select=0, prompt="Rule A\n\nRule B\n\nRule C\n")
    tec.write("registry/bot/skills/codes/SKILL.md", skill("codes", "Rule D"))
    tec.propose()

    def rules(view):
        pages = int(re.search(r"Page 1 of (\d+)", text_at(f"{site}bot/v2/{view}"))[1])
        found = [re.findall(r"Rule (\w)", text_at(f"{site}bot/v2/{view}?page={page + 1}")) for page in range(pages)]
        return ["".join(letters) for letters in found if letters]

    assert "".join(rules("blame")) == "ABCD"
    assert rules("worth") == ["ABC", "D"]


def test_a_comparison_follows_the_journal(tec, site, provider):
    tec.start(heldout=0, train=2, select=0)
    address = f"{site}bot/compare?a=v1&b={tec.propose('Be brief.').removeprefix('bot@')}"
    for reply, change in (("code-1000", "fixed 1"), ("no idea", "same 2")):
        for version, text in (("bot@v1", "no idea"), ("bot@v2", reply)):
            provider.script = lambda request, text=text: text
            tec("run", version)
        assert change in text_at(address)
        tec.forget()


def test_a_cache_drops_what_was_used_longest_ago():
    cache = Cache()
    for number in (*range(MOST_LARGE), 0, MOST_LARGE):
        cache.get("number", number, lambda: "kept", is_large=True)
    found = [cache.get("number", number, lambda: "dropped", is_large=True) for number in (0, 2, 1)]
    assert found == ["kept", "kept", "dropped"]
