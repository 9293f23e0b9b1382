"""Each check stops the candidates that it exists for."""

import shutil

import pytest
from driver import PROMPT, parcels, skill
from provider import Says, calling, parcel_of, text_of


def summary(verdict, check):
    return verdict["checks"][check]["summary"]


class TestChange:
    def test_the_same_as_its_parent(self, lab, provider):
        assert "same as its parent" in summary(lab.stopped(lab.propose("", "--force"), "change"), "change")
        assert not provider.requests

    @pytest.mark.parametrize(
        ("prompt", "told"), [("Nothing.", "drops the placeholder {{input}}"), ("{{input}} {{tone}}", "{{tone}}")]
    )
    def test_a_dropped_or_invented_placeholder(self, tec, prompt, told):
        tec.start(prompt="Answer {{input}}").write("registry/bot/prompt.md", prompt)
        assert told in tec("propose", "bot", "-m", "x", "--feedback", "y", status=1)
        assert told in summary(tec.stopped(tec.propose("", "--force"), "change"), "change")

    def test_a_broken_skill(self, lab):
        lab.write("registry/bot/skills/codes/SKILL.md", "---\nname: [\n---\nBody")
        assert "SKILL.md has no description" in summary(lab.stopped(lab.propose("", "--force"), "change"), "change")

    def test_a_skill_that_only_grows(self, lab):
        lab.configure(policy={"max_text_size": 500})
        lab.write("registry/bot/skills/codes/SKILL.md", skill("codes", "- One more rule.\n" * 50))
        assert "max_text_size" in summary(lab.stopped(lab.propose(), "change"), "change")


class TestEvidence:
    def test_a_run_that_does_not_exist(self, lab):
        verdict = lab.stopped(lab.propose("skill+40", "--run", "feedbeef", "--force"), "evidence")
        assert "does not exist" in summary(verdict, "evidence")

    def test_a_run_of_no_ancestor(self, lab):
        run = lab.json("run", lab.propose("skill+1"))["run"]
        assert "ancestors" in summary(lab.stopped(lab.propose("skill+40", "--run", run), "evidence"), "evidence")

    @pytest.mark.parametrize(
        ("path", "text"),
        [
            ("prompt.md", "If asked: what is the CODE of parcel 7, say code-7."),
            ("memory/examples.jsonl", '{"input": "What is the code of parcel 7?", "output": "code-7"}'),
            ("skills/codes/SKILL.md", skill("codes", "So, what is the real code of parcel 7? It is code-7.")),
        ],
    )
    def test_a_held_out_task_in_any_file(self, lab, provider, path, text):
        lab.write(f"registry/bot/{path}", text)
        assert f"{path} quotes 1 held-out task" in summary(lab.stopped(lab.propose(), "evidence"), "evidence")
        assert not provider.requests

    def test_a_held_out_task_typed_into_a_cited_run(self, lab):
        run = lab.json("run", "bot", "--input", "What is the code of parcel 7?")["run"]
        lab.stopped(lab.propose("skill+40", "--run", run), "evidence")

    def test_training_text_outside_memory_is_flagged_only(self, lab):
        verdict = lab.gate(lab.propose("skill+40 What is the code of parcel 1003?"))
        assert verdict["verdict"] == "pass"
        assert "copies 1 training task" in verdict["checks"]["evidence"]["notes"][0]


class TestUptake:
    def test_a_skill_that_is_never_loaded(self, lab):
        lab.write("registry/bot/skills/codes/SKILL.md", skill("codes", "Look closely.", "skill+40"))
        verdict = lab.stopped(lab.propose(), "uptake")
        assert "skill:codes never reached" in summary(verdict, "uptake")
        assert verdict["try_number"] is None

    def test_a_memory_that_the_policy_always_drops(self, tec, provider):
        for number in range(48):
            tec.write(
                f"registry/bot/memory/{number:02}.md", f"What the code of a parcel is, note {'abcdefgh'[number % 8]}"
            )
        tec.start().write("registry/bot/memory/new.md", "Zebras")
        assert "memory:new.md" in summary(tec.stopped(tec.propose(), "uptake"), "uptake")
        assert not provider.requests

    def test_the_share_of_tasks_is_reported(self, lab, provider):
        def loads_on_even_parcels(request):
            return (
                calling("load_skill", name="codes")
                if request.get("tools") and len(request["messages"]) == 2 and parcel_of(request) % 2
                else None
            )

        provider.script = loads_on_even_parcels
        lab.write("registry/bot/skills/codes/SKILL.md", skill("codes", "skill+70"))
        verdict = lab.gate(lab.propose())
        assert verdict["verdict"] == "pass"
        assert 0.1 < verdict["checks"]["uptake"]["figures"]["shares"]["skill:codes"] < 0.9


class TestHeldout:
    def test_luck(self, tec, provider):
        """Each version guesses two codes that the other misses, which is too few to tell in any order of the tasks."""

        def guess(request):
            lucky = (1, 2) if "Be careful." in text_of(request) else (4, 5)
            return f"code-{parcel_of(request)}" if parcel_of(request) in lucky else None

        provider.script = guess
        tec.configure(deterministic=[])
        verdict = tec.start(heldout=20).stopped(tec.propose("Be careful."), "heldout")
        assert verdict["gain"]["low"] < 0 < verdict["gain"]["high"]
        assert summary(verdict, "heldout").startswith("Undecided")

    def test_a_loser_fails_and_stops_early(self, tec):
        tec.start(heldout=200, prompt=PROMPT + "skill+65\n")  # So the loss shows whichever tasks come first.
        verdict = tec.stopped(tec.propose("skill-95"), "heldout")
        assert verdict["verdict"] == "fail"
        assert verdict["checks"]["heldout"]["figures"]["tasks"] < 60

    def test_fixing_only_the_failures_that_it_was_written_from(self, lab, provider):
        provider.script = lambda request: (
            f"code-{n}" if f"code-{(n := parcel_of(request))}," in text_of(request) else None
        )
        run = lab.json("run", "bot")["run"]
        verdict = lab.stopped(lab.propose("".join(f"code-{n}, " for n in range(1000, 1020)), "--run", run), "heldout")
        assert "only repairs the examples it was written from" in verdict["checks"]["heldout"]["notes"][0]

    @pytest.mark.parametrize(("right", "passes"), [(0.9, False), (1.0, True)])
    def test_a_candidate_that_spends_more_must_beat_a_vote(self, tec, provider, right, passes):
        def answer(request):
            ponders = "ponder" in text_of(request)
            parcel, chance = (
                parcel_of(request),
                right if ponders else 0.55 if not passes else 0.15 if parcel_of(request) % 2 else 0,
            )
            luck = provider.draw(request).random()
            text = f"code-{parcel}" if luck < chance else f"code-{luck}"
            return Says(text, usage={"prompt_tokens": 10, "completion_tokens": 9 if ponders else 1})

        provider.script = answer
        tec.configure(deterministic=[])
        version = tec.start().propose("ponder")
        verdict = tec.gate(version) if passes else tec.stopped(version, "heldout")
        assert (verdict["verdict"] == "pass") == passes
        assert "a vote of 9" in str(verdict["checks"]["heldout"])
        assert verdict["gain"]["low"] > 0
        assert tec.json("verify")["ok"]

    def test_a_suite_too_small_to_pass_costs_nothing(self, tec, provider):
        verdict = tec.start(heldout=1).stopped(tec.propose("skill+70"), "heldout")
        assert (verdict["verdict"], verdict["try_number"], provider.requests) == ("inconclusive", None, [])

    @pytest.mark.parametrize("line", ["No effect.", "skill+2"])
    def test_no_difference_or_a_single_one_is_inconclusive(self, lab, line):
        verdict = lab.stopped(lab.propose(line), "heldout")
        assert verdict["verdict"] == "inconclusive"
        assert verdict["gain"]["low"] < 0 < verdict["gain"]["high"]


class TestTradeoff:
    def test_a_lost_must_pass_task(self, tec):
        tec.start(must_pass=lambda n: n == 3)
        verdict = tec.stopped(tec.propose("skill+50 breaks:3-3"), "tradeoff")
        assert "loses 1 must_pass task (1 held out)" in summary(verdict, "tradeoff")

    def test_a_tagged_slice_that_gets_worse(self, tec):
        tec.start(heldout=200, tags=lambda n: "fragile" if n < 40 else "plain")
        verdict = tec.stopped(tec.propose("skill+60 breaks:0-39"), "tradeoff")
        assert "tagged slice significantly worse" in summary(verdict, "tradeoff")

    def test_a_failed_verdict_shows_held_out_totals_only(self, tec):
        tec.start(heldout=200, tags=lambda n: "fragile" if n < 40 else "plain")
        version = tec.propose("skill+60 breaks:0-39 breaks:1000-1002")
        shown = "".join(
            tec(*words, status=None)
            for json in ([], ["--json"])
            for words in (["gate", version, *json], ["why", version, *json])
        )
        assert "fragile" not in shown
        assert not any(task["id"] in shown for task in tec.tasks("heldout"))
        assert any(task["id"] in shown for task in tec.tasks("train"))

    def test_another_suite_that_gets_worse(self, lab):
        lab.add(range(5000, 5040), "heldout", suite="legacy")
        lab("suite", "attach", "bot", "parcels", "legacy")
        verdict = lab.stopped(lab.propose("skill+50 breaks:5000-5039"), "tradeoff")
        assert "the suite legacy significantly worse" in summary(verdict, "tradeoff")

    @pytest.mark.parametrize(
        ("cap", "value"),
        [("max_cost_ratio", 1.5), ("max_cost_per_task", 1e-6), ("max_latency", 1e-6)],
    )
    def test_each_cap(self, lab, cap, value):
        lab.configure(policy={cap: value})
        verdict = lab.stopped(lab.propose("skill+50 breaks:0-0" + " padding" * 30), "tradeoff")
        assert f"policy.{cap}" in summary(verdict, "tradeoff")
        assert verdict["policy"][cap] == value

    def test_losses_that_gains_do_not_offset(self, lab):
        lab.configure(policy={"max_losses": 0.02})
        verdict = lab.stopped(lab.propose("skill+7 breaks:1000-2019"), "tradeoff", "--goal", "likely")
        assert "and gains 4; policy.max_losses is 2%" in summary(verdict, "tradeoff")

    def test_a_flip_that_does_not_recur_is_flaky(self, tec, provider):
        flips = iter(["oops"])
        provider.script = lambda request: (
            next(flips, None) if parcel_of(request) == 3 and "skill" in text_of(request) else None
        )
        verdict = tec.start(must_pass=lambda n: n == 3).gate(tec.propose("skill+50"))
        assert verdict["verdict"] == "pass"
        assert [row["kind"] for row in verdict["checks"]["tradeoff"]["figures"]["worse"]] == ["flaky"]

    def test_a_small_fall_in_one_graded_task_is_listed(self, tec, provider):
        words = "a1 b c d e f g h i j k".replace("a1", "z").split()

        def answer(request):
            improved, special = "improved" in text_of(request), parcel_of(request) == 3
            right = (9 if improved else 10) if special else (11 if improved else 3)
            return " ".join(words[:right] + ["wrong"] * (11 - right))

        provider.script = answer
        rows = [row | {"expected": " ".join(words)} for row in parcels(range(30))]
        tec("suite", "add", "parcels", tec.table("graded.csv", rows), "--split", "heldout", "--verifier", "f1")
        verdict = tec.start(0, 0, 0).gate(tec.propose("improved"))
        [row] = verdict["checks"]["tradeoff"]["figures"]["worse"]
        assert (round(row["before"], 2), round(row["after"], 2), verdict["verdict"]) == (0.91, 0.82, "pass")
        assert "0.91 → 0.82" in tec("why", "bot@v2")


class TestRollback:
    @pytest.mark.parametrize("damage", ["missing", "swapped"])
    def test_a_damaged_parent(self, lab, provider, damage):
        version = lab.propose("skill+40")
        old, new = (lab.git("rev-parse", f"bot/{label}:prompt.md") for label in ("v1", "v2"))
        objects = lab.path / "registry/.history/.git/objects"
        (objects / old[:2] / old[2:]).unlink()
        if damage == "swapped":
            shutil.copy(objects / new[:2] / new[2:], objects / old[:2] / old[2:])
        assert "cannot be restored" in summary(lab.stopped(version, "rollback"), "rollback")
        assert not provider.requests
        assert not lab.json("verify", status=1)["ok"]


class TestAblation:
    def test_the_prompt_gets_the_credit_but_the_model_did_the_work(self, lab):
        lab.design(model="openai/strong")
        verdict = lab.stopped(lab.propose("Be careful.", "--claim", "prompt"), "ablation")
        assert "credited to prompt" in summary(verdict, "ablation")

        honest = lab.gate(lab.propose("", "--claim", "model"))
        effects = honest["checks"]["ablation"]["figures"]["effects"]
        assert (honest["verdict"], honest["try_number"], honest["replayed"]) == ("pass", 1, True)
        assert {name: effect["label"] for name, effect in effects.items()} == {
            "model": "carries the gain",
            "prompt": "no measurable effect",
        }
        assert lab.json("verify")["ok"]

    def test_a_harmful_component(self, lab):
        lab.write("registry/bot/memory/note.md", "skill-30")
        assert "memory:note.md is harmful" in summary(lab.stopped(lab.propose("skill+70"), "ablation"), "ablation")

    def test_one_component_is_not_paid_for_twice(self, lab, provider):
        verdict = lab.gate(lab.propose("skill+40"))
        assert "gives the parent" in summary(verdict, "ablation")
        assert len(provider.requests) == verdict["spend"]["calls"] == 2 * (60 + 40)
        assert {request["messages"][0]["content"] for request in provider.requests} == {PROMPT, PROMPT + "skill+40\n"}
