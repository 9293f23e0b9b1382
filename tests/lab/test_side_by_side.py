"""tec run A B and its page, runs of picked tasks, and shell completion."""

import re

import pytest
from click.testing import CliRunner
from driver import parcels, text_at
from provider import Fault, difficulty, parcel_of, text_of

from tec_evolve import Lab
from tec_evolve.cli import tec as command

TRAIN = range(1000, 1020)
RIGHT_AT_FIRST = {number for number in TRAIN if difficulty(number) < 30}


@pytest.fixture
def two(tec, provider):
    """v2 solves all but 1000 to 1003, and has an error on 1019."""
    tec.start(heldout=20, select=2).configure(limits={"retries": 0})
    tec.propose("skill+70 breaks:1000-1003")
    provider.script = lambda request: Fault() if "skill" in text_of(request) and parcel_of(request) == 1019 else None
    return tec


def numbers(result):
    return {int(re.search(r"\d+", pair["input"])[0]) for pair in result["pairs"]}


def test_two_versions_task_by_task(two):
    assert numbers(two.json("run", "bot", "v2", "--only", "broken")) == RIGHT_AT_FIRST & {1000, 1001, 1002, 1003}
    assert numbers(two.json("run", "bot@v1", "bot@v2", "--only", "fixed")) == set(range(1004, 1019)) - RIGHT_AT_FIRST
    assert numbers(two.json("run", "bot", "v2", "--only", "errored")) == {1019}
    result = two.json("run", "bot", "v2")
    assert numbers(result) == set(TRAIN)
    assert result["totals"] == [{"metric": "score", "first": len(RIGHT_AT_FIRST - {1019}) / 19, "second": 15 / 19}]
    assert re.search(
        r"broken \w+ What is the code of parcel 1000\? v1 100% code-1000 v2 0% unknown", two("run", "bot", "v2")
    )


def test_runs_are_compared_without_a_call_and_a_version_gets_a_runs_tasks(two, provider):
    first = two.json("run", "bot", "--limit", 5)
    result = two.json("run", first["run"], "v2", status=None)
    assert sorted(result["second"]["tasks"]) == sorted(first["tasks"])
    whole = two.json("run", "bot@v2")["run"]
    provider.requests.clear()
    assert "Left out 15 tasks" in two("run", first["run"], whole)
    assert provider.requests == []
    assert "no task with an attempt in both" in two(
        "run", whole, two.json("run", "bot", "--split", "select")["run"], status=2
    )


def test_the_working_copy_beside_the_live_version_under_one_cap(two, provider):
    two("run", "bot", "bot", "--working-copy", "--max-calls", 25, status=4)
    assert len(provider.requests) == 25
    assert "v1 beside the working copy" in two("run", "bot", "bot", "--working-copy")


def test_totals_are_by_metric(tec):
    metrics = tec.write("metrics.yaml", "right: exact\npolite: {kind: contains, value: unknown, negate: true}\n")
    tec("suite", "add", "parcels", tec.table("a.csv", parcels(TRAIN)), "--metrics", metrics, "--split", "train")
    tec.start(0, 0, 0).propose("skill+70")
    totals = tec.json("run", "bot", "v2")["totals"]
    assert {total["metric"]: total["second"] for total in totals} == {"right": 1, "polite": 1}


def test_no_held_out_task_can_be_asked_for(two):
    held = two.tasks("heldout")[0]
    assert "Only train and select" in two("run", "bot", "v2", "--split", "heldout", status=1)
    for sides in (["bot"], ["bot", "v2"]):
        printed = two("run", *sides, "--task", held["id"], status=2)
        assert "has no task" in printed
        assert held["input"] not in printed


def test_the_page_pays_only_when_asked(two, provider, tab, site):
    two.gate(two.propose("skill-130"))
    provider.requests.clear()
    tab.goto("bot/v3")
    tab.get_by_role("link", name="See v1 and v3 side by side").click()
    tab.get_by_role("button", name="Run v1 and v3").wait_for()
    assert provider.requests == []
    tab.get_by_role("button", name="Run v1 and v3").click()
    tab.wait_for_selector("html:not(:has(meta[http-equiv=refresh])) .totals")
    with tab.expect_navigation():
        tab.get_by_role("link", name="broken").click()
    in_select = {number for number in (2000, 2001) if difficulty(number) < 30}
    broken = {int(number) for number in re.findall(r"parcel (\d+)", tab.inner_text(".flips"))}
    assert broken == RIGHT_AT_FIRST - {1019} | in_select
    assert "has no version" in text_at(f"{site}bot/compare?a=v1&b=v9")


def test_failed_runs_the_failures_of_the_last_whole_run(two):
    assert "Run it without --failed first" in two("run", "bot", "--failed", status=2)
    first = two.json("run", "bot")
    for _ in range(2):
        assert sorted(two.json("run", "bot@v2", "--failed")["tasks"]) == sorted(first["failed"])
    printed = two("run", "bot", "--failed")
    assert printed.count("got unknown wanted code-") == len(first["failed"])
    assert two.json("show", "bot")["track_record"] == [
        {"where": "parcels, train", "score": first["score"], "tasks": 20}
    ]


def test_one_task_by_its_input_or_its_id(two):
    task = two.tasks("select")[0]
    for reference in (task["input"].upper(), task["id"][:6]):
        assert f"passed {task['id']} {task['input']} got {task['expected']}" in two(
            "run", "bot@v2", "--task", reference
        )


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("gate bot@", ["bot@v1", "bot@v2"]),
        ("evolve b", ["bot"]),
        ("suite show p", ["parcels"]),
        ("run bot --suite p", ["parcels"]),
        ("rollback bot --to v", ["v1", "v2"]),
        ("--lab nowhere gate b", []),
    ],
)
def test_completion(two, monkeypatch, line, offered):
    monkeypatch.chdir(two.path)
    env = {"_TEC_COMPLETE": "bash_complete", "COMP_WORDS": f"tec {line}", "COMP_CWORD": str(len(line.split()))}
    result = CliRunner().invoke(command, prog_name="tec", env=env, catch_exceptions=False)
    assert result.stdout.split() == [f"plain,{name}" for name in offered]


def test_a_run_is_never_overwritten(tec):
    tec.start(prompt="skill-99\n")
    runs = [tec.json("run", "bot", *options) for options in ([], ["--failed"], ["--failed"], [], ["--fresh"])]
    assert len({run["run"] for run in runs}) == 5
    for run in runs:
        kept = Lab(tec.path).traces(run["run"])
        assert (kept.run.picked, kept.run.replayed, len(kept.traces)) == (run["picked"], run["replayed"], 20)
