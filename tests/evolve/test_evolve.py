"""evolve: a climb on the open tasks, and one try at its end."""

import json

import pytest
from driver import PROMPT, WRITER, prompt_with, writes
from listed import LISTED, LONG, climb
from provider import Fault, Says, error, text_of

import tec_evolve


def prompt_of(lab, version="bot@v2"):
    return tec_evolve.load(version, lab=lab.path).prompt


def outcomes(result):
    return {rival["summary"].removeprefix("add "): rival["outcome"] for rival in result["tried"]}


def tries(lab):
    return lab.json("suite", "show", "parcels")["wear"]["most"]


def test_several_steps_are_kept_and_one_try_proves_their_sum(lab, provider):
    result = climb(lab, ["skill+20", "Be kind.", "skill-15"], ["Be brief.", "skill+21"], ["skill+22"])
    assert (result["candidate"], result["claim"], result["live"]) == ("v2", "proved", "v1")
    assert prompt_of(lab) == f"{PROMPT}skill+20\nskill+21\nskill+22\n"
    assert [step["version"] for step in result["steps"]][:2] == ["s1", "s2"]
    assert lab.json("show", "bot@s1")["prompt"] == f"{PROMPT}skill+20\n"
    assert (tries(lab), result["spend"]["calls"]) == (1, len(provider.requests))
    worth = {rival["summary"]: rival["gain"] for rival in result["tried"]}
    assert worth["add skill+21"]["low"] > 0 > worth["add skill-15"]["mean"]
    for command in ("gate", "approve", "reject"):
        assert "is a step of a search" in lab(command, "bot@s2", status=1)
    lab("approve", "bot@v2")
    assert lab.json("verify")["ok"]


def test_no_proposer_sees_a_select_or_held_out_task(lab):
    climb(lab, ["skill+20", "skill+1" + LONG], ["skill+21"], options=("--steps", 3))
    seen = lab.read("seen.txt")
    assert "parcel 1003?" in seen
    for task in (*lab.tasks("select"), *lab.tasks("heldout")):
        assert task["input"] not in seen
        assert task["id"] not in seen


def test_a_pass_awaits_a_person_and_is_not_searched_for_again(lab, provider):
    result = lab.json("evolve", "bot", "--proposer", "examples", "--steps", 1)
    assert (result["candidate"], result["verdict"], result["approved"]) == ("v2", "pass", False)
    step = lab.json("why", "bot@s1")["provenance"]
    assert set() < set(step["cluster"]["tasks"]) <= set(step["runs"][0]["failed"])
    told = lab("evolve", "bot", "--proposer", "examples")
    assert "What each edit is worth" in told
    assert "tec approve bot@v2" in told
    assert len(provider.requests) == result["spend"]["calls"]
    assert lab.json("evolve", "bot", "--proposer", "examples", "--approve")["live"] == "v2"
    assert "approved by policy" in lab("audit", "bot")


def test_it_says_its_budget_first_and_stops_early_when_nothing_helps(lab, provider):
    lab.write("listed_proposer.py", LISTED)
    lab.write("offers.json", json.dumps([[f"Be kind {'!' * step}"] for step in range(40)]))
    told = lab("evolve", "bot", "--proposer", "listed_proposer:propose")
    assert told.startswith("Searching from bot@v1 with up to 1,280 calls")
    assert "It stopped gaining" in told
    assert "no try was spent" in told
    assert (tries(lab), len(lab.json("log")["versions"])) == (0, 1)
    assert len(provider.requests) < 1280 / 2


def test_a_large_edit_races_and_a_loser_is_stopped_early(tec, provider):
    result = climb(
        tec.start(select=60), ["skill-25" + LONG, "skill+50" + LONG, "skill+10" + LONG], options=("--steps", 1)
    )
    assert prompt_of(tec) == f"{PROMPT}skill+50{LONG}\n"
    assert outcomes(result)["skill-25" + LONG] == "lost the race"
    assert sum("skill-25" in text_of(request) for request in provider.requests) == 16


def test_the_shorter_of_two_equal_edits_wins(lab):
    climb(lab, ["skill+70" + LONG * 2, "skill+70" + LONG])
    assert prompt_of(lab) == f"{PROMPT}skill+70{LONG}\n"


def test_an_edit_that_a_later_one_makes_needless_is_pruned(lab):
    result = climb(lab, ["skill+30" + LONG], ["skill+70" + LONG.upper()])
    assert (len(result["steps"]), outcomes(result)["skill+30" + LONG]) == (2, "pruned")
    assert prompt_of(lab) == f"{PROMPT}skill+70{LONG.upper()}\n"


def test_an_edit_that_loses_a_must_pass_task_is_left_out(tec):
    lab = tec.start(must_pass=lambda number: number == 2003)
    result = climb(lab, ["skill+35 breaks:2003-2003", "skill+34"])
    assert outcomes(result)["skill+35 breaks:2003-2003"] == "loses a must_pass task"
    assert (result["verdict"], prompt_of(lab)) == ("pass", f"{PROMPT}skill+34\n")


def test_an_edit_that_quotes_a_held_out_task_does_not_sink_the_rest(tec):
    lab = tec.start()
    secret = "Where has the blue crate of lanterns for the harbour festival got to?"
    lab("suite", "add", "parcels", lab.table("one.csv", [{"input": secret, "expected": "x"}]), "--split", "heldout")
    result = climb(lab, [f"skill+30 {secret}", "skill+31"])
    assert (result["verdict"], prompt_of(lab)) == ("pass", f"{PROMPT}skill+31\n")


def test_a_gain_too_small_to_prove_is_taken_up_by_the_next_search(tec):
    lab = tec.start(heldout=30, train=50, select=50)
    first = climb(lab, ["skill+12"])
    assert (first["verdict"], "More held-out tasks" in first["advice"]) == ("inconclusive", True)
    second = climb(lab, [], ["skill+50"])
    assert (second["verdict"], prompt_of(lab, "bot@v3")) == ("pass", f"{PROMPT}skill+12\nskill+50\n")


@pytest.mark.parametrize(("calls", "noise"), [(30, ""), (120, ""), (200, "noisy ")])
def test_an_interrupted_search_resumes_and_pays_for_nothing_twice(tec, provider, calls, noise):
    tec.configure(deterministic=[] if noise else ["openai/parcels"])
    lab, steps = tec.start(prompt=noise + PROMPT), (["skill+30", "Be kind."], ["skill+31"], ["Be brief."])
    provider.script = lambda request: error(401, "Bad key") if len(provider.requests) > calls else None
    lab.configure(limits={"concurrency": 1})
    climb(lab, *steps, status=2)
    provider.script = lambda request: None
    result = climb(lab, *steps)
    assert result["verdict"] == "pass"
    paid = lab.json("why", "bot@v2")["provenance"]["spend"]["calls"] + result["report"]["spend"]["calls"]
    assert paid <= len(provider.requests) <= paid + 2
    assert [step["version"] for step in result["steps"]] == [f"s{n + 1}" for n in range(len(result["steps"]))]
    if not noise:
        assert len({json.dumps(request) for request in provider.requests}) == len(provider.requests) - 1


def test_a_capped_run_resumes_and_pays_for_nothing_twice(lab, provider):
    writes(provider, *map(prompt_with, ("skill+45", "skill+1", "skill+2", "skill+3")))
    words = ("evolve", "bot", "--proposer", "reflect", *WRITER, "--steps", 1)
    assert lab.json(*words, "--max-calls", 110, status=4)["spend"]["calls"] == len(provider.requests) == 110
    result = lab.json(*words)
    assert (result["candidate"], result["verdict"]) == ("v2", "pass")
    assert len({json.dumps(request) for request in provider.requests}) == len(provider.requests)


@pytest.mark.parametrize("cap", [("--max-calls", 900), ("--max-cost", 0.03)])
def test_enough_is_held_back_for_the_gate(tec, cap):
    tec.configure(prices={"openai/parcels": {"input": 2, "output": 0}})
    lab = tec.start(train=100, select=100)
    result = climb(lab, ["skill+40"], *([f"skill+{n % 3} {n}"] for n in range(60)), options=(*cap, "--patience", 60))
    assert (result["verdict"], result["stopped"]) == ("pass", "It used its budget.")


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (Says("<prompt>Give the", finish="length"), "truncated"),
        (Says(""), "empty"),
        (prompt_with("In {{tone}}."), "{{tone}}"),
        (prompt_with("What is the code of parcel 1003? It is code-1003."), "copies 1 training task"),
        (prompt_with("x" * 200_000), "max_text_size"),
        (f"<prompt>{PROMPT}</prompt>", "as it was"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_proposal_makes_no_candidate_and_says_why(lab, provider, reply, told):
    writes(provider, reply)
    head = lab.head
    assert told in lab("evolve", "bot", "--proposer", "reflect", *WRITER, "--steps", 1)
    assert lab.head == head


def test_a_proposer_model_that_is_down_leaves_the_search_unfinished(lab, provider):
    writes(provider, Fault())
    assert "is down" in lab("evolve", "bot", "--proposer", "reflect", *WRITER, status=4)
