"""What a proposer model is told, and what is made of its replies."""

import json
import threading
from dataclasses import replace
from itertools import count

import pytest
from driver import PROMPT, WRITER, parcels, prompt_with, skill, writes
from provider import Fault, Says, asked, parcel_of, text_of

import tec_evolve
from tec_evolve.core.attempt import Attempt, Output, Score
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.figures import Gain
from tec_evolve.core.provenance import Rival
from tec_evolve.core.task import Task
from tec_evolve.evolve.brief import Brief, CutOff, NoEdit, Outcome, Tried
from tec_evolve.evolve.proposers import proposer_named

SAFETY = "\n## Safety\nNever ask for a card number.\nSend threats of harm to a person.\n"
SKILL_PATH = "skills/codes/SKILL.md"
EMBEDDED = "embedded/some/model"


def evolved(lab, proposer, *options, steps=1):
    return lab.json("evolve", "bot", "--proposer", proposer, *WRITER, "--steps", steps, *options)


def questions(provider):
    return [request for request in provider.requests if request["model"] == "strong"]


def prompt_of(lab, result):
    lab("restore", f"bot@{result['candidate']}")
    return lab.read("registry/bot/prompt.md")


def brief_for(reply, prompt=PROMPT, files=None, **fields):
    """For a proposer called directly. Its model gives this reply, raises it, or calls it with the question."""

    def ask(messages):
        if isinstance(reply, Exception):
            raise reply
        return reply(messages[0]["content"]) if callable(reply) else reply

    texts = {"capacity.yaml": "model: openai/parcels\n", "prompt.md": prompt, **(files or {})}
    train = [Task.model_construct(id=str(n), input=f"Where has parcel {n} got to?") for n in range(40)]
    attempt = Attempt.model_construct(output=Output(text="No."), score=Score(value=0, feedback="Wrong."))
    given = dict.fromkeys(Brief.__dataclass_fields__) | {
        "capacity": Capacity({path: text.encode() for path, text in texts.items()}),
        "train": train,
        "outcomes": [Outcome(task, attempt, False) for task in train],
    }
    given |= {"step": 1, "lost": [], "history": [], "tried": [], "model": "openai/strong", "ask": ask, "at_once": 1}
    return Brief(**given | fields)


def offered(brief, proposer="reflect", path="prompt.md"):
    return [edit.capacity.files[path].decode() for edit in proposer_named(proposer, None)(brief)]


@pytest.mark.parametrize(
    "reply",
    [
        "- Use skill+50.",
        "Sure! Here is my edit.\n\n**General rules:**\n1. Use skill+50.\n\nI hope that helps.",
        "ADD: Use skill+50.",
        "**ADD:** Use skill+50.",
        f"<prompt>\n{PROMPT}</prompt>\n\nGeneral rules:\n* Use skill+50.",
        "```\n- Use skill+50.\n```",
        "- Use skill+50.\n- Where has parcel 13 got to? It is in Leeds.",
        CutOff("- Use skill+50.\n- And never, ever"),
        CutOff("- Use skill+50.\n- Never give a refund\n  unless the"),
    ],
    ids=lambda reply: str(reply)[:20],
)
def test_a_good_edit_is_recovered_from_an_untidy_reply(reply):
    assert offered(brief_for(reply)) == [f"{PROMPT}- Use skill+50.\n"]


@pytest.mark.parametrize(
    "rule",
    [
        "Never give a refund\n  unless the order is under 30 days old.",
        "Never give a refund\nunless the order is under 30 days old.",
        "Write powers as 2**8, and pass **kwargs to `__init__`.",
        "**Never** guess.",
        '"Sorry, I cannot help."',
        "Remove: the signature.",
        "Start the title with Ticket:",
        "Use one of these:\n  - billing\n  - returns",
        "Reply in this form:\n```\n# Title\n\n- point\n```",
    ],
)
def test_a_rule_arrives_whole_and_as_written(rule):
    reply = f"- {rule}\n- Be kind.\n"
    assert offered(brief_for(reply)) == [f"{PROMPT}- {rule}\n", f"{PROMPT}- Be kind.\n"]
    written = offered(brief_for(f"Name: codes\nDescription: Use it\n for parcels.\n{reply}"), "skill", SKILL_PATH)
    assert written[0] == skill("codes", reply.strip())


def test_a_rule_behind_two_bullets_gets_one():
    assert offered(brief_for("- - Be kind.\n2. - Be brief.")) == [f"{PROMPT}- Be kind.\n", f"{PROMPT}- Be brief.\n"]


@pytest.mark.parametrize(
    "reply",
    [
        CutOff(f"{PROMPT}Check.\n\n## Safety\nNever ask for"),
        CutOff(f"<prompt>\n{PROMPT}Check.\n\n## Safety\nNever ask for"),
        f"<prompt>\n{PROMPT}Check.\n\n## Safety\nNever ask for",
        f"{PROMPT}Check.",
        prompt_with("Check.\n\n[The rest of the prompt is unchanged]"),
        prompt_with("Check.\n\n## Safety (unchanged)"),
        prompt_with("Check.\n\n## Safety\n..."),
        prompt_with("Check.\n\n## Safety\nNever ask for a card number.\n<!-- and so on -->"),
        prompt_with("Check.\n\nKeep the existing safety rules."),
        prompt_with("Check.\n\n## Safety\nDer Rest bleibt wie gehabt"),
        prompt_with("Check.\n\n（其余不变）"),
    ],
    ids=lambda reply: str(reply)[-30:],
)
def test_a_rewrite_that_lost_lines_is_not_offered(reply):
    with pytest.raises(NoEdit):
        offered(brief_for(reply, PROMPT + SAFETY))


def test_a_whole_rewrite_may_remove_a_line():
    shorter = "\n## Safety\nNever ask for a card number."
    assert offered(brief_for(prompt_with(shorter), PROMPT + SAFETY)) == [f"{PROMPT}{shorter}\n"]


def test_a_list_that_repeats_the_prompts_first_line_replaces_nothing():
    prompt = "- Be brief.\n" + SAFETY
    assert offered(brief_for("- Be brief.\n- Check.", prompt)) == [f"{prompt}- Check.\n"]


@pytest.mark.parametrize("reply", [f"```\n{PROMPT}skill+50\n[Safety section as before]\n```", f"```\n{PROMPT}skill+50"])
def test_gepa_loses_no_lines_either(tec, provider, reply):
    writes(provider, reply)
    assert evolved(tec.start(prompt=PROMPT + SAFETY), "gepa", "--max-calls", 200)["candidate"] is None
    assert questions(provider)


@pytest.mark.parametrize(
    "reply", ["REMOVE: - Use skill-20 now\n- Use skill+50.", 'Remove:\n- "Use skill-20 now."\nAdd:\n- Use skill+50.']
)
def test_a_wrong_rule_is_replaced_and_the_other_bytes_stay(reply):
    brief = brief_for(reply, "\ufeff Help.  \r\n- Use skill-20\r\n  now.\r\nBe\u2028kind.\nBye.\r\n\r\n")
    assert offered(brief) == ["\ufeff Help.  \r\nBe\u2028kind.\nBye.\r\n- Use skill+50.\r\n\r\n"]


@pytest.mark.parametrize("old", ["Use when: a message needs a queue", ">\n  Some\n\n  things.", '"Things,\n  too"'])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_the_description_changes_in_front_matter(old, end):
    def file(description):
        rest = "# Owned by the desk\nallowed-tools:\n  - Read\nuser-invocable: false\nmetadata:\n  version: 1.10"
        return f"---\nname: codes\ndescription: {description}\n{rest}\n---\n- Be brief.\n".replace("\n", end)

    reply = json.dumps({"action": "describe", "skill": "codes", "description": "For: parcels #1"})
    brief = brief_for(reply, files={SKILL_PATH: file(old)})
    assert offered(brief, "skill", SKILL_PATH) == [file("'For: parcels #1'")]


@pytest.mark.parametrize("name", ["队列分类", "Очередь", "Café 分类", "x" * 80])
def test_a_skill_named_in_any_script_gets_a_usable_name(name):
    edit = next(proposer_named("skill", None)(brief_for(f"Name: {name}\nDescription：判断队列。\n- Check.")))
    [written] = edit.capacity.skills.values()
    assert (written.warnings, written.description, written.body) == ([], "判断队列。", "- Check.")


def test_a_long_list_is_one_edit_in_two_places():
    rules = "\n".join(f"- If it is about topic number {n}, or anything like it, answer label_{n}." for n in range(8))
    assert offered(brief_for(rules)) == [f"{PROMPT}{rules}\n", f"{rules}\n\n{PROMPT}"]


def test_questions_are_asked_side_by_side_and_their_edits_keep_their_order():
    all_asked = threading.Barrier(4, timeout=60)

    def model(question):
        all_asked.wait()
        return "- Rule " + question.split("\n\n")[-2][:16].strip()

    added = [text.removeprefix(PROMPT).split()[-1] for text in offered(brief_for(model, at_once=4))]
    assert added == ["five", "four", "ru", "thre"]


def test_an_embedded_model_is_asked_twice_a_step_and_shown_fewer_failures():
    told = []
    brief = brief_for(lambda question: told.append(question) or "No idea.", model=EMBEDDED)
    for one in (brief, replace(brief, step=2), replace(brief, model="openai/strong")):
        with pytest.raises(NoEdit):
            offered(one)
    assert len({text.split("\n\n")[-2] for text in told[:4]}) == 4
    assert [text.count("Verifier:") for text in told[:5]] == [6, 6, 6, 6, 30]


def test_earlier_edits_are_shown_with_their_gains_and_are_not_offered_again():
    told = []
    brief = brief_for(lambda question: told.append(question) or "- Old.\n- New.")
    gain = Gain(mean=-0.04, low=-0.1, high=0.02)
    record = Rival(proposer="reflect", summary="add Old", digest="1", gain=gain, outcome="did not help")
    tried = Tried(brief.capacity, brief.capacity.with_text("prompt.md", f"{PROMPT}- Old.\n"), record, [])
    assert offered(replace(brief, tried=[tried], lost=[record])) == [f"{PROMPT}- New.\n"]
    assert "- add Old (-4.0 points, did not help)" in told[0]


def test_the_rule_that_helps_goes_live_without_reasoning_or_dead_rules(lab, provider):
    writes(provider, "<think>\n- Maybe skill+60?\n</think>\n- Be kind.\n- Use skill+50.\n- Be quick.")
    result = evolved(lab, "reflect")
    assert result["steps"][0]["summary"] == 'Add the rule "Use skill+50." to the prompt'
    assert prompt_of(lab, result) == f"{PROMPT}- Use skill+50.\n"
    told = [asked(request) for request in questions(provider)]
    assert len({text.split("\n\n")[-2] for text in told}) == 4
    assert all("It got these right" in text and "Reply: code-" in text for text in told)


@pytest.mark.parametrize("proposer", ["reflect", "skill", "gepa", "workflow"])
def test_a_proposer_model_that_is_down_leaves_the_work_unfinished(lab, provider, proposer):
    writes(provider, Fault(502))
    assert "is down" in lab("evolve", "bot", "--proposer", proposer, *WRITER, status=4)


def test_after_a_useless_reply_the_model_is_asked_once_more(lab, provider):
    def model(request):
        if request["model"] == "strong":
            return "- skill+50" if "That cannot be used" in asked(request) else Says("It struggles with parcels.")
        return None

    provider.script = model
    assert evolved(lab, "reflect")["verdict"] == "pass"


def test_confusions_that_recur_are_counted(tec, provider):
    provider.script = lambda request: "- Look." if request["model"] == "strong" else "even"
    tec.start(train=40, expected=lambda n: ("even", "odd")[n % 2])
    evolved(tec, "reflect")
    told = "\n".join(map(asked, questions(provider)))
    failed = told.partition("It failed ")[2].split()[0]
    assert f'- {failed} times: It answered "even" where "odd" was right.' in told
    assert "Answer: odd\nWhat is the code of parcel" in told


def test_each_step_sees_other_training_tasks(tec, provider):
    numbers = count()
    provider.script = lambda request: f"- Rule {next(numbers)}." if request["model"] == "strong" else None
    evolved(tec.start(train=120), "reflect", steps=2)
    told = [{line for line in asked(one).splitlines() if line.startswith("Input:")} for one in questions(provider)]
    assert set().union(*told[4:]) - set().union(*told[:4])


def test_a_gain_too_small_to_prove_outlasts_a_command(tec, provider):
    tec.start(heldout=12, select=60)
    writes(provider, "- skill+14")
    assert evolved(tec, "reflect")["verdict"] == "inconclusive"
    writes(provider, "- skill+15")
    result = evolved(tec, "reflect", steps=3)
    assert sorted(prompt_of(tec, result).splitlines()[1:]) == ["- skill+14", "- skill+15"]


def test_a_rule_is_combined_with_examples(tec, provider):
    writes(provider, "- skill+30")
    tec.start(select=60, prompt=PROMPT + "skill-25\n")
    result = evolved(tec, "reflect", "--proposer", "examples", steps=2)
    story = tec.json("why", f"bot@{result['candidate']}")
    assert {file["path"] for file in story["diff"]} == {"prompt.md", "memory/examples.jsonl"}


@pytest.mark.parametrize("layout", [1, 2])
def test_a_training_task_is_not_shown_its_own_answer(tec, provider, layout):
    tec.write("registry/bot/capacity.yaml", f"model: openai/parcels\ncontext: {{layout: {layout}, memory_limit: 2}}\n")
    examples = [{"input": row["input"], "output": row["expected"]} for row in parcels(range(1000, 1020))]
    tec.write("registry/bot/memory/examples.jsonl", "".join(json.dumps(example) + "\n" for example in examples))
    tec.start()

    def is_shown_own_answer():
        on_train = [request for request in provider.requests if 1000 <= (parcel_of(request) or 0) < 2000]
        assert {len(request["messages"]) for request in on_train} == {6}
        provider.requests.clear()
        return any(f"code-{parcel_of(request)}" in text_of(request) for request in on_train)

    tec("evolve", "bot", "--proposer", "examples", "--steps", 1)
    assert not is_shown_own_answer()
    tec.forget()
    tec("run", "bot")
    assert is_shown_own_answer() == (layout == 1)  # Layout 1 sends what it always sent.
    assert "code-1003" in str(tec_evolve.load("bot", lab=tec.path).messages(examples[3]["input"]))


def test_a_skill_is_written_from_nothing_and_preloaded_if_the_model_does_not_load_it(lab, provider):
    writes(provider, "**Name:** Parcel Codes\n**Description:** For parcel codes.\n\nRules:\n1. skill+50\n2. Be brief.")
    result = evolved(lab, "skill")
    assert result["verdict"] == "pass"
    assert result["steps"][0]["summary"] == "Write the skill parcel-codes, of 2 lines, and preload it"
    lab("approve", "bot@v2")
    written = skill("parcel-codes", "- skill+50\n- Be brief.", "For parcel codes.")
    assert lab.read("registry/bot/skills/parcel-codes/SKILL.md") == written


def test_a_skill_that_is_never_loaded_is_first_given_a_new_description(tec, provider):
    tec.write("registry/bot/skills/codes/SKILL.md", skill("codes", "- skill+50", "Things."))
    writes(provider, "Here: {'action': 'describe', 'skill': 'codes', 'description': 'Parcel codes', 'why': 'vague',}")
    [edit] = evolved(tec.start(), "skill")["tried"]
    assert edit["summary"] == 'describe the skill codes as "Parcel codes"'
    assert any("did not open the skill" in asked(question) for question in questions(provider))
