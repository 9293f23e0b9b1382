"""Whole conversations on each provider's reasoning model. The provider fixture fails a test whose request is refused."""

import json
import re
import sys
from dataclasses import replace
from itertools import pairwise

import pytest
import wires
import yaml
from driver import ROOT, skill
from provider import Says, calling, calling_each, error, text_of

from tec_evolve import Lab

CLAUDE, GPT, GEMINI = "anthropic/claude-opus-5-5", "openai/responses/gpt-5.5", "gemini/gemini-3.5-flash"
MODELS = [CLAUDE, GPT, GEMINI]
TASK = {"input": "Find the cause.", "expected": "Done."}
TALK = TASK | {"files": {"a.txt": "Text of A"}, "simulated_user": "Ask twice."}
USER = ("--user-model", "openai/customer")
LOAD = calling("load_skill", name="pipes")


def start(tec, model, *options, task=TASK, **design):
    tec("suite", "add", "parcels", tec.write("tasks.jsonl", json.dumps(task)), "--split", "train", *options)
    tec.configure(limits={"retries": 1})
    tec.start(0, 0, 0).design(model=model, **design)
    tec.write("registry/bot/skills/pipes/SKILL.md", skill("pipes", "Pipes freeze. " * 1000 + "END"))


def takes_turns(provider, *turns):
    """The main agent thinks before each. A child and a simulated user each have one thing to say."""
    remaining, asked = iter(turns), []

    def answer(request):
        if request["model"] == "customer":
            return "Are you sure?" if len(request["messages"]) == 4 else "[DONE]"
        if "Another agent has handed you" in text_of(request):
            return Says("A leak.", thinking="Easy.")
        asked.append(request)
        return replace(next(remaining), thinking=f"Thought {len(asked)}.")

    provider.script = answer
    return asked


def thoughts_in(request):
    return re.findall(r"Thought (\d)", json.dumps(request["messages"]))


def history(request):
    turns = request.get("input") or request.get("contents")
    if not turns:
        turns = [turn | {"content": wires.blocks_of(turn["content"])} for turn in request["messages"]]
    return wires.without(turns, ["cache_control", "prompt_cache_breakpoint"])


@pytest.mark.parametrize("model", MODELS)
def test_a_conversation_has_one_tool_list_and_only_grows(tec, provider, model):
    start(tec, model, *USER, task=TALK)
    read_on = calling("read_part", name="result-1", start=8000)
    asked = takes_turns(provider, LOAD, Says("Frost."), read_on, Says("Done."))
    assert tec.attempt().score.value == 1
    assert "END" in text_of(asked[-1])
    for before, after in pairwise(asked):
        assert after["tools"] == before["tools"]
        assert history(after)[: len(history(before))] == history(before)
    if model == CLAUDE:
        assert thoughts_in(asked[-1]) == ["1", "2", "3"]


@pytest.mark.parametrize(("model", "kept"), [(CLAUDE, ["2"]), ("anthropic/claude-opus-4-6", ["1", "2"])])
def test_an_earlier_layout_loses_only_the_thinking_that_would_be_refused(tec, provider, model, kept):
    start(tec, model, context={"layout": 2})
    asked = takes_turns(provider, LOAD, calling("read_part", name="result-1", start=8000), Says("Done."))
    assert tec.attempt().score.value == 1
    assert [len(request["tools"]) for request in asked] == [1, 2, 2]
    assert thoughts_in(asked[-1]) == kept


def test_a_model_under_an_alias_is_found_to_check_its_thinking(tec, provider):
    start(tec, "anthropic/ours", context={"layout": 2})
    refusal = error(400, "messages.1.content.0: Invalid `signature` in `thinking` block.")
    replies = [replace(LOAD, thinking="Thought 1."), refusal, "Done."]
    provider.script = lambda request: replies[len(provider.requests) - 1]
    assert tec.attempt().score.value == 1
    assert list(map(thoughts_in, provider.requests)) == [[], ["1"], []]


@pytest.mark.parametrize("model", MODELS)
def test_children_and_compaction(tec, provider, model):
    start(tec, model, delegation={"compact_chars": 3000})
    delegating = calling_each("delegate", [{"question": "Why? " * 800, "max_tokens": 5}, {"question": "Where?"}])
    noting = calling("note", evidence=["It froze."])
    asked = takes_turns(provider, noting, delegating, noting, noting, Says("Done."))
    assert tec.attempt().score.value == 1
    assert "Your earlier turns were dropped" in text_of(asked[-1])
    assert all(request["tools"] == asked[0]["tools"] for request in asked)
    if model == CLAUDE:
        assert list(map(thoughts_in, asked)) == [[], ["1"], [], [], ["4"]]


@pytest.mark.parametrize(
    "thinking", [{"thinking": {"type": "enabled", "budget_tokens": 2000}}, {"reasoning_effort": "low"}]
)
def test_a_childs_small_budget_leaves_room_for_the_thinking(tec, provider, thinking):
    start(tec, "anthropic/claude-haiku-4-5", delegation={}, settings=thinking)
    asked = takes_turns(provider, calling("delegate", question="Why?", max_tokens=500), Says("Done."))
    assert tec.attempt().score.value == 1
    assert "A leak." in text_of(asked[-1])


@pytest.mark.parametrize("model", MODELS)
def test_a_blank_answer_and_a_logged_tool_call_can_be_sent_back(tec, provider, model):
    logged = [{"role": "assistant", "content": "", "tool_calls": calling("look").tool_calls}]
    logged.append({"role": "tool", "tool_call_id": "call_1", "content": ""})
    start(tec, model, *USER, task=TALK | {"input": [{"role": "user", "content": "Look."}, *logged]})
    tec.design(context={"skills": "everything"})
    takes_turns(provider, Says(""), Says("Done."))
    assert tec.attempt().score.value == 1


@pytest.mark.parametrize(
    ("model", "failed"),
    [
        (CLAUDE, replace(LOAD, finish="schema_enforcement_failed")),
        (CLAUDE, Says("Half", finish="server_timeout")),
        (GEMINI, Says(finish="MALFORMED_FUNCTION_CALL")),
        (GEMINI, Says("I will look.", finish="MALFORMED_FUNCTION_CALL")),
        (GEMINI, Says("Half", finish="OTHER")),
    ],
)
def test_a_failed_generation_is_discarded_paid_for_and_asked_for_again(tec, provider, model, failed):
    start(tec, model)
    asked = takes_turns(provider, failed, Says("Done."))
    run = tec.json("run", "bot", "--working-copy")
    assert (run["score"], asked[0], run["spend"]["unmetered"]) == (1, asked[1], 0)


@pytest.mark.parametrize("model", MODELS)
def test_reasoning_that_uses_up_max_tokens_fails_with_a_warning_that_names_it(tec, provider, model):
    start(tec, model, settings={"max_tokens": 200})
    takes_turns(provider, Says(finish="length"))
    for _ in ("run", "replayed"):
        told = tec("run", "bot", "--working-copy")
        assert f"Warning: {model} spent all of max_tokens (200) on reasoning" in told
        assert "in `settings`, in capacity.yaml" in told


def test_so_it_does_in_an_early_step_of_a_workflow(tec, provider):
    start(tec, "openai/parcels")
    tec.steps({"name": "plan", "settings": {"max_tokens": 50}}, {"name": "answer"})
    blank = Says(finish="length", usage={"prompt_tokens": 9, "completion_tokens": 50}, thinking="Hm.")
    provider.script = lambda request: blank if request.get("max_tokens") == 50 else "Done."
    assert "spent all of max_tokens (50)" in tec("run", "bot", "--working-copy")


AGENT = """
import json, os, urllib.request
body = {"model": "gpt-5", "max_completion_tokens": 200, "messages": [{"role": "user", "content": "Why?"}]}
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json.dumps(body).encode())
print(None)
"""


def test_so_it_does_for_an_external_agent(tec, provider):
    start(tec, "openai/gpt-5", agent={"command": [sys.executable, "-S", "-c", AGENT]})
    takes_turns(provider, Says(finish="length"))
    assert "max_tokens in the agent's own code" in tec("run", "bot", "--working-copy")


@pytest.mark.parametrize(
    ("model", "settings", "named"),
    [
        ("openai/gpt-5", {"temperature": 0}, "`temperature`"),
        (CLAUDE, {"top_p": 0.5, "max_tokens": 9000}, "`top_p`"),
        (CLAUDE, {"seed": 1}, "`seed`"),
        (
            "anthropic/claude-haiku-4-5",
            {"thinking": {"type": "enabled", "budget_tokens": 2000}, "max_tokens": 200},
            "`max_tokens` or `thinking`",
        ),
    ],
)
def test_a_refused_setting_is_named(tec, provider, model, settings, named):
    start(tec, model, settings=settings)
    assert f"Change or remove {named} under `settings`" in tec("run", "bot", "--working-copy", status=2)
    provider.refusals.clear()


@pytest.mark.parametrize("model", [*MODELS, "openai/gpt-5"])
def test_the_manuals_settings_a_judge_and_a_simulated_user_work(tec, provider, model):
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "tec_evolve").rglob("*.yaml")]
    settings = {}
    for page in pages:
        for example in re.findall(r"settings: (\{.*?\})", page.read_text()):
            settings |= yaml.safe_load(example)
    assert settings["max_tokens"] >= 8000
    options = ("--user-model", model, "--verifier", "rubric", "--judge", model)
    start(tec, model, *options, task=TALK, settings=settings)

    def answer(request):
        if "You play a customer" in text_of(request):
            return Says("[DONE]", thinking="Enough.")
        return Says("Done." if request.get("tools") else '{"reason": "Fine.", "score": 1}', thinking="Hm.")

    provider.script = answer
    run = tec.json("run", "bot", "--working-copy")
    assert (run["score"], len(provider.requests)) == (1, 3), Lab(tec.path).traces(run["run"])


def test_commentary_is_no_answer_and_goes_back_as_it_came(tec, provider):
    start(tec, GPT, *USER, task=TALK)
    turns = [replace(LOAD, commentary="Looking."), Says("Frost.", commentary="So."), Says("Done.", commentary="Well.")]
    asked = takes_turns(provider, *turns)
    assert tec.attempt().output.text == "Done."
    said = [(item["content"][0]["text"], item["phase"]) for item in asked[-1]["input"] if "phase" in item]
    assert said == [("Looking.", "commentary"), ("So.", "commentary"), ("Frost.", "final_answer")]


def test_commentary_goes_back_in_a_conversation_without_tools(tec, provider):
    start(tec, GPT, *USER, task=TALK, context={"skills": "everything"})
    asked = takes_turns(provider, Says("Frost.", commentary="So."), Says("Done.", commentary="Well."))
    assert tec.attempt().output.text == "Done."
    assert [item["phase"] for item in asked[-1]["input"] if "phase" in item] == ["commentary", "final_answer"]
