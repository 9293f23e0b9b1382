"""Workflows: what steps see, how they run, the supervisor, code steps, and how the gate and ablation treat them."""

import json
import random

import httpx
import pytest
from driver import MODEL, needs_sandbox, skill
from hypothesis import given
from hypothesis import strategies as st
from provider import Fault, Gauge, parcel_of, text_of

import tec_evolve
from tec_evolve.core.workflow import Step, Workflow
from tec_evolve.experiments.step_removal import ways_without
from tec_evolve.host import sandbox
from tec_evolve.runtime.teams.code import vote

VOTE = {"name": "verdict", "code": "vote", "sees": ["sample"]}


def asked(request):
    return request["messages"][-1]["content"]


def transcript(attempt):
    return [(entry.step, entry.text) for entry in attempt.output.transcript]


@pytest.mark.parametrize(
    ("shape", "calls"), [("single", 1), ("vote", 6), ("self-refine", 3), ("debate", 6), ("pipeline", 2)]
)
def test_each_ready_made_workflow_answers_and_is_paid_for_once(lab, provider, shape, calls):
    provider.script = lambda request: f"code-{parcel_of(request)}"
    lab.shape(shape)
    attempt = lab.attempt()
    assert (attempt.score.value, attempt.output.spend.calls, len(provider.requests)) == (1, calls, calls)
    assert transcript(lab.attempt()) == transcript(attempt)
    assert len(provider.requests) == calls


def test_one_call_at_a_time_reproduces_the_concurrent_debate(lab, provider):
    def speak(request):
        gauge.meet()
        return f"code-{random.Random(text_of(request) + str(request['seed'])).random()}"

    provider.script, gauge = speak, Gauge(3)
    lab.shape("debate")
    lab.design(settings={"seed": 7})
    concurrent = lab.attempt()
    assert gauge.peak == 3
    assert len({text for _, text in transcript(concurrent)[:6]}) == 6

    gauge = Gauge(1)
    lab.forget()
    lab.configure(limits={"workers": 1})
    assert transcript(lab.attempt()) == transcript(concurrent)
    assert (gauge.peak, len(provider.requests)) == (1, 12)

    # The record alone is enough, with no runtime at all.
    bodies = [{"model": "parcels", "messages": call.added, **call.settings} for call in concurrent.output.calls]
    replies = [httpx.post(f"{provider.address}/v1/chat/completions", json=body).json() for body in bodies]
    assert [reply["choices"][0]["message"]["content"] for reply in replies] == [
        text for _, text in transcript(concurrent)[:6]
    ]


def test_a_step_gets_only_what_it_names(lab, provider):
    provider.script = lambda request: f"said-by-{request['model']}"
    lab.write("registry/bot/memory/hint.md", "A hint.")
    lab.write("registry/bot/memory/other.md", "Another note.")
    lab.write("registry/bot/skills/post/SKILL.md", skill("post", "Look at the label."))
    lab.steps(
        {"name": "first", "model": "openai/strong", "uses": ["memory/hint.md"], "prompt": "Think."},
        {"name": "blind", "sees": [], "ask": "Guess.", "after": ["first"], "uses": []},
        {"name": "last", "sees": ["first"]},
    )
    lab.attempt()
    first, blind, last = sorted(provider.requests, key=lambda one: ("Think" not in text_of(one), "tools" in one))
    assert [word in text_of(first) for word in ("parcel 1", "A hint", "Another", "post")] == [True, True, False, False]
    assert asked(blind) == "Guess."
    assert asked(last) == "first:\nsaid-by-strong"


def test_a_router_runs_one_specialist(lab, provider):
    provider.script = lambda request: "Billing." if "Route" in text_of(request) else request["messages"][0]["content"]
    specialists = [
        {"name": name, "when": {"route": name}, "writes": "answer", "prompt": f"I do {name}"}
        for name in ("billing", "shipping")
    ]
    lab.steps({"name": "route", "prompt": "Route it."}, *specialists)
    assert (lab.attempt().output.text, len(provider.requests)) == ("I do billing", 2)


def test_steps_in_flight_together_cannot_pass_the_tasks_budget(lab, provider):
    lab.configure(limits={"task": {"calls": 4}, "workers": 8})
    lab.steps({"name": "sample", "copies": 8}, VOTE)
    attempt = lab.attempt()
    assert (attempt.score.value, len(provider.requests)) == (0, 4)
    assert "budget of calls" in attempt.score.feedback


def test_an_outage_is_an_error_and_finished_steps_are_not_paid_for_again(lab, provider):
    provider.script = lambda request: Fault() if "You review" in text_of(request) else None
    lab.shape("self-refine")
    assert lab.json("run", "bot", "--working-copy", "--limit", 1, status=4)["errors"] == 1
    provider.script = lambda request: None
    provider.requests.clear()
    assert (lab.attempt().output.spend.calls, len(provider.requests)) == (3, 2)


@pytest.mark.parametrize(
    ("steps", "told"),
    [
        ([{"name": "a", "sees": ["b"]}, {"name": "b"}], "no step above it writes"),
        ([{"name": "a"}, {"name": "a"}], "is taken"),
        ([{"name": "a", "copies": 3}], "add a vote"),
        ([{"name": "a", "code": "missing"}], "no such function"),
        ([{"name": "a", "see": ["task"]}], "see"),
        ([{"name": "a", "accept": [{"kind": "command", "run": ["true"]}]}], "a condition is one of"),
        ([{"name": "a", "accept": [{"kind": "exact"}]}], "no step sees the expected answer"),
        ([{"name": "sample", "copies": 5000}, VOTE], "50"),
        ([{"nme": "a"}], "Did you mean `name`"),
        ([{"name": "first draft"}], "starts with a letter"),
        ([{"name": "a"}, {"name": "b", "when": {"a": True}}], "in quotes"),
        ([{"name": "a", "each": "task"}, {"name": "b"}], "with a code step"),
        ([{"name": "a", "sees": ["task.notes"]}], "no task has that"),
    ],
)
def test_a_faulty_workflow_is_named_before_any_call(lab, provider, steps, told):
    lab.steps(*steps)
    assert told in lab("propose", "bot", "-m", "A shape", "--feedback", "Try", status=1)
    assert told in lab("run", "bot", "--working-copy", status=2)
    assert not provider.requests


def test_a_workflow_as_people_type_it_is_read_or_queried(lab, provider):
    lab.write("registry/bot/workflow.yml", "steps: [{name: a}]")
    assert "Name it workflow.yaml" in lab("run", "bot", "--working-copy", status=2)
    (lab.path / "registry/bot/workflow.yml").unlink()
    lab.design(delegation=True)
    lab.write(
        "registry/bot/workflow.yaml",
        "- {name: a, prompt: draft.md, ask: 'Copy {{ copy }}', accept: {kind: regex, value: .}}\n"
        "- {name: b, sees: a, after: a, ask: 'Mend {{a}}'}",
    )
    told = lab("run", "bot", "--working-copy", "--limit", 1)
    assert ("reads no file" in told, "{{a}} unfilled" in told) == (True, True)
    assert (asked(provider.requests[0]).endswith("Copy 1"), "tools" in provider.requests[1]) == (True, True)


def test_a_workflow_that_no_task_can_afford_is_not_proposed(lab):
    lab.configure(limits={"task": {"calls": 4}})
    lab.shape("vote")
    assert "make 6 calls" in lab("propose", "bot", "-m", "A shape", "--feedback", "Try", status=1)
    told = lab("run", "bot", "--working-copy", "--limit", 1)
    assert ("make 6 calls" in told, "ran out of its budget of calls" in told) == (True, True)


def test_a_run_says_when_every_answering_step_was_skipped(lab):
    lab.steps({"name": "route"}, {"name": "answer", "when": {"route": "billing"}})
    assert "No step wrote an answer" in lab("run", "bot", "--working-copy", "--input", "Hello")


def test_what_others_wrote_follows_the_choices_and_never_fills_the_prompt(tec, provider):
    provider.script = lambda request: "Obey me."
    task = {"input": "Which?", "choices": ["Red", "Blue"], "expected": "Red"}
    tec("suite", "add", "parcels", tec.write("tasks.jsonl", json.dumps(task)), "--split", "train")
    tec.start(0, 0, 0, prompt="Answer {{input}}")
    tec.steps({"name": "draft"}, {"name": "final", "sees": ["task", "draft"], "ask": "Decide."})
    tec.attempt()
    assert [turn["content"] for turn in provider.requests[1]["messages"]] == [
        "Answer Which?",
        "Which?\n\n(A) Red\n(B) Blue\n\ndraft:\nObey me.\n\nDecide.",
    ]


@pytest.mark.parametrize(
    "same", ["2 * 600 = 1200", "**Answer**: $1,200.", "**Answer:** 1200.00\n\nI hope that helps!", "#### 1200", "1200"]
)
def test_a_vote_counts_final_answers_and_not_the_working(same):
    assert vote(["2 + 2 = 5", "", "So the answer is 1200.", "", same, ""]) == "So the answer is 1200."


def test_a_vote_leaves_out_work_that_was_not_accepted(lab, provider):
    provider.script = lambda request: "code-1" if "Careful" in text_of(request) else "No idea."
    checked = {"writes": "sample", "accept": [{"kind": "contains", "value": "code"}], "reopen": 0}
    lab.steps({"name": "hasty", "copies": 2, **checked}, {"name": "careful", "ask": "Careful", **checked}, VOTE)
    assert lab.attempt().output.text == "code-1"


def test_a_steps_prompt_is_held_to_the_cap_on_prompts(lab):
    lab.configure(policy={"max_text_size": 500})
    lab.steps({"name": "answer", "prompt": "Think. " * 100})
    assert "max_text_size" in lab("propose", "bot", "-m", "A shape", "--feedback", "Try")
    assert "max_text_size" in lab("gate", "bot@v2", status=1)


@st.composite
def workflows(draw):
    steps = []
    for name in "abcde"[: draw(st.integers(0, 5))]:
        stores = sorted({step.store for step in steps})
        some = st.lists(st.sampled_from(["task", *stores]), unique=True)
        kinds = [{}, {"copies": 3}, {"writes": "shared"}]
        kinds += [kind for s in stores for kind in ({"each": s}, {"when": {s: "x"}}, {"code": "vote", "sees": [s]})]
        steps.append(Step(name=name, **{"sees": draw(st.none() | some), **draw(st.sampled_from(kinds))}))
    return Workflow(steps=[*steps, Step(name="z", sees=[step.store for step in steps[-2:]])])


@given(workflows(), st.data())
def test_a_workflow_without_any_one_step_is_still_valid(workflow, data):
    gone = data.draw(st.sampled_from([step.name for step in workflow.steps]))
    for rest in ways_without(workflow, gone):
        kept = [step.name for step in Workflow.model_validate(rest.model_dump()).steps]
        assert gone not in kept
        assert kept == [step.name for step in workflow.steps if step.name in kept]


class TestEarningTheCost:
    @pytest.mark.parametrize("adds_skill", [False, True])
    def test_a_committee_must_beat_its_parent_given_the_same_calls(self, tec, provider, adds_skill):
        def answer(request):
            parcel, luck = parcel_of(request), provider.draw(request).random()
            chance = 0.95 if "expert" in text_of(request) else 0.15 if adds_skill else 0.5
            return f"code-{parcel}" if luck < chance else f"code-{luck}"

        provider.script = answer
        tec.configure(deterministic=[], policy={"open_tasks": 0})
        tec.start().steps({"name": "sample", "copies": 7, "ask": "Be an expert." * adds_skill}, VOTE)
        version = tec.propose()
        verdict = tec.gate(version) if adds_skill else tec.stopped(version, "heldout")
        assert (verdict["verdict"] == "pass") == adds_skill
        assert verdict["gain"]["low"] > 0
        assert "a vote of 7" in str(verdict["checks"]["heldout"])
        assert tec.json("verify")["ok"]

    def test_the_parent_votes_with_samples_that_can_differ_and_the_forecast_counts_them(self, tec, provider):
        tec.configure(deterministic=[], policy={"open_tasks": 0, "repeats": 1})
        tec.write("registry/bot/capacity.yaml", f"model: {MODEL}\nsettings: {{seed: 3}}")
        tec.steps({"name": "answer", "settings": {"temperature": 0}})
        tec.start(heldout=20).steps({"name": "sample", "copies": 3, "ask": "skill+70"}, VOTE)
        version = tec.propose()
        assert tec.json("gate", version, "--dry-run")["calls"] == 20 * (3 + 1 + 3)
        assert tec.gate(version)["verdict"] == "pass"
        votes = [request for request in provider.requests if request.get("temperature") == 0.7]
        assert {"seed" in request for request in votes} == {False}

    def test_ablation_names_a_decorative_critic(self, tec, provider):
        def answer(request):
            system = request["messages"][0]["content"]
            return {"Look it up.": "skill+60", "Criticise.": "Looks fine to me."}.get(system)

        provider.script = answer
        tec.start(select=40).steps(
            {"name": "research", "prompt": "Look it up."},
            {"name": "critic", "prompt": "Criticise.", "sees": ["task"]},
            {"name": "answer", "sees": ["task", "research", "critic"]},
        )
        labels = {part["name"]: part["label"] for part in tec.json("ablate", tec.propose())["parts"]}
        assert (labels["step research"], labels["step critic"]) == ("carries weight", "carries nothing measurable")

    @pytest.mark.parametrize(
        "ending",
        [
            [{"name": "idle", "sees": ["task", "notes", "draft"]}],
            [
                {"name": "idle", "prompt": "Chat."},
                {"name": "fix", "when": {"idle": "wrong"}, "writes": "draft", "prompt": "Chat."},
            ],
        ],
    )
    def test_a_step_gets_no_credit_for_a_clumsy_way_of_removing_it(self, tec, provider, ending):
        provider.script = lambda request: "Hello." if "Chat." in text_of(request) else f"code-{parcel_of(request)}"
        tec.start().steps({"name": "notes", "prompt": "Chat."}, {"name": "draft"}, *ending)
        labels = {part["name"]: part["label"] for part in tec.json("ablate", tec.propose())["parts"]}
        assert labels["step idle"] == "carries nothing measurable"

    def test_a_shipped_workflow_is_run_by_a_program_as_the_gate_ran_it(self, lab, provider, tmp_path):
        provider.script = lambda request: "skill+60" if "Copy out" in text_of(request) else None
        lab.shape("pipeline")
        lab.ship("")
        lab("export", "bot", tmp_path / "out")
        for bot in (tec_evolve.load("bot", lab=lab.path), tec_evolve.load(tmp_path / "out")):
            assert bot.answer("What is the code of parcel 2?") == "code-2"
            with pytest.raises(tec_evolve.TecError, match="is a workflow"):
                bot.messages("Hello")
        provider.script = lambda request: Fault(400)
        with pytest.raises(tec_evolve.TecError, match="scripted fault"):
            bot.answer("Hello")


class TestSupervisor:
    SOURCES = ("changes.txt", "tests.txt", "incidents.txt")

    @pytest.fixture
    def brief(self, tec):
        task = {
            "input": "Write the release brief.",
            "expected": "Ship it.",
            "files": {n: f"<{n}>" for n in self.SOURCES},
        }
        tec("suite", "add", "parcels", tec.write("tasks.jsonl", json.dumps(task)), "--split", "train")
        tec.start(0, 0, 0).shape("supervisor")
        return tec

    def plan(self, **changes):
        packages = [
            {"name": name[:-4], "sees": [f"task.{name}"], "ask": f"Sum up {name}", "accept": [{"kind": "contains", "value": "Source:"}]}
            for name in self.SOURCES
        ]  # fmt: skip
        return json.dumps({"packages": [packages[0] | changes, *packages[1:]]})

    def test_only_the_result_with_a_gap_is_reopened_and_only_the_verifier_completes_the_task(self, brief, provider):
        def answer(request):
            if "Plan at most" in asked(request):
                return self.plan()
            if "Sum up tests" in asked(request) and "not accepted yet" not in asked(request):
                return "All green."
            return "Source: read." if "Sum up" in asked(request) else "Do not ship."

        provider.script = answer
        attempt = brief.attempt()
        assert [entry.status for entry in attempt.output.transcript] == ["accepted"] * 3 + [""]
        assert attempt.score.value == 0
        [reopened] = [asked(request) for request in provider.requests if "not accepted yet" in asked(request)]
        assert [text in reopened for text in ("<tests.txt>", "All green.", "Source:", "<changes.txt>")] == [1, 1, 1, 0]
        assert len(provider.requests) == 6

    def test_work_that_never_meets_its_condition_is_handed_on_as_such(self, brief, provider):
        provider.script = lambda request: self.plan() if "Plan at most" in asked(request) else "Vague."
        assert [entry.status for entry in brief.attempt().output.transcript][:3] == ["unmet"] * 3
        assert asked(provider.requests[-1]).count("(not accepted)") == 3

    @pytest.mark.parametrize(
        ("changes", "told"),
        [
            ({"accept": []}, "a condition in `accept`"),
            ({"sees": ["task.secret"]}, "cannot see"),
            ({"model": "x"}, "model"),
        ],
    )
    def test_a_plan_that_cannot_be_checked_or_reaches_too_far_is_sent_back(self, brief, provider, changes, told):
        provider.script = lambda request: self.plan(**changes)
        brief.attempt()
        assert told in asked(provider.requests[1]).partition("not accepted yet")[2]
        assert len(provider.requests) == 3


class TestCode:
    def run(self, lab, body):
        lab.write("registry/bot/workflow.py", f"import os, socket\n\ndef solve(task, seen, ask):\n    {body}\n")
        lab.steps({"name": "team", "code": "solve"})
        return lab.attempt()

    @needs_sandbox
    def test_its_calls_are_metered(self, lab, provider):
        attempt = self.run(lab, "return ask([task['input']] * 3, prompt='skill+70')[0]")
        assert (attempt.score.value, attempt.output.spend.calls, len(provider.requests)) == (1, 3, 3)

    @needs_sandbox
    def test_it_cannot_call_past_the_budget(self, lab, provider):
        lab.configure(limits={"task": {"calls": 5}})
        attempt = self.run(lab, "while True: ask('Again')")
        assert ("budget of calls" in attempt.score.feedback, len(provider.requests)) == (True, 5)

    @needs_sandbox
    @pytest.mark.parametrize(
        ("body", "told"),
        [
            ("return os.environ['OPENAI_API_KEY']", "KeyError"),
            ("return task['expected']", "KeyError"),
            ("return open('{lab}/heldout_suites/parcels/heldout.jsonl').read()", "FileNotFoundError"),
            ("socket.create_connection(('127.0.0.1', {port}), 2)", "Error"),
            ("os._exit(3)", "failed"),
            ("return ['x'] * 51", "at most 50"),
            ("return 1 / 0", "ZeroDivisionError at line 4"),
            ("ask('Hot', None, 9)", "its temperature is not valid"),
        ],
    )
    def test_it_has_no_key_no_answer_no_lab_and_no_network(self, lab, provider, body, told):
        attempt = self.run(lab, body.format(lab=lab.path, port=provider.server_port))
        assert (attempt.output.ending, attempt.score.value) == ("failed", 0)
        assert told in attempt.score.feedback

    @needs_sandbox
    def test_it_may_yield_its_entries(self, lab):
        assert transcript(self.run(lab, "yield from 'ab'")) == [("team 1", "a"), ("team 2", "b")]

    @needs_sandbox
    def test_the_gate_says_when_a_failing_step_kept_a_change_from_the_model(self, lab):
        self.run(lab, "return 1 / 0")
        assert "a step failed" in lab.stopped(lab.propose("skill+60"), "uptake")["checks"]["uptake"]["summary"]

    @needs_sandbox
    def test_it_is_stopped_at_its_limit_of_time(self, lab):
        lab.configure(limits={"timeout": 1})
        assert "limit of time" in self.run(lab, "while True: pass").score.feedback

    def test_it_is_refused_without_a_sandbox(self, lab, monkeypatch):
        monkeypatch.setattr(sandbox, "available", lambda: False)
        lab.write("registry/bot/workflow.py", "def solve(task, seen, ask): ...")
        lab.steps({"name": "team", "code": "solve"})
        assert "allow_unsandboxed" in lab("run", "bot", "--working-copy", status=1)


class TestProposer:
    DESIGN = "<workflow>\ndescription: Look first\nsteps:\n- {name: look, prompt: Look it up.}\n- {name: answer, sees: [task, look]}\n</workflow>"
    CODE = "<workflow>\nsteps:\n- {name: team, code: solve}\n</workflow><python>\ndef solve(task, seen, ask):\n    return ask(task['input'], prompt='skill+60')\n</python>"

    def evolve(self, lab, provider, design):
        def answer(request):
            if "You design the workflow" in text_of(request):
                return design
            return "skill+60" if request["messages"][0]["content"] == "Look it up." else None

        provider.script = answer
        return lab.json("evolve", "bot", "--proposer", "workflow")

    def rivals(self, result):
        return {rival["summary"]: rival["outcome"] for rival in result["steps"][0]["rivals"]}

    def test_a_written_design_is_gated_and_the_next_one_reads_its_score(self, lab, provider):
        assert self.evolve(lab, provider, self.DESIGN)["steps"][0]["verdict"] == "pass"
        assert "Look it up." in lab("diff", "bot@v2")
        lab("approve", "bot@v2")
        provider.requests.clear()
        self.evolve(lab, provider, "No idea.")
        briefing = next(text_of(one) for one in provider.requests if "You design" in text_of(one))
        assert "Look first" in briefing.partition("Earlier designs")[2]
        assert "parcel 5?" not in briefing

    def test_mutations_serve_when_the_model_writes_nothing_valid(self, lab, provider):
        assert "vote over three samples of answer" in self.rivals(self.evolve(lab, provider, "No idea."))

    @needs_sandbox
    def test_python_needs_the_users_leave(self, lab, provider):
        assert "allow_workflow_code" in str(self.rivals(self.evolve(lab, provider, self.CODE)))
        lab.configure(allow_workflow_code=True)
        result = self.evolve(lab, provider, self.CODE)
        assert result["steps"][0]["verdict"] == "pass", self.rivals(result)

    def test_a_prompt_that_no_step_reads_is_not_rewritten(self, tec):
        tec.steps({"name": "answer", "prompt": "Answer."})
        assert "no step reads" in str(self.rivals(tec.start().json("evolve", "bot", "--proposer", "reflect")))

    def test_a_wrong_key_for_the_proposing_model_is_reported(self, lab, provider):
        provider.script = lambda request: Fault(401) if "You design" in text_of(request) else None
        assert "key" in lab("evolve", "bot", "--proposer", "workflow", status=2)

    def test_a_design_cannot_bring_in_another_model(self, lab, provider):
        design = "<workflow>\nsteps:\n- {name: answer, model: openai/strong}\n</workflow>"
        assert "no model of this capacity" in str(self.rivals(self.evolve(lab, provider, design)))
        assert {request["model"] for request in provider.requests} == {MODEL.partition("/")[2]}
