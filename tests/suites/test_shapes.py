"""Data sets in the shapes that other tools save: what the agent is sent, and which replies are then right."""

import base64
import json
import random
import string

import pytest

from tec_evolve import Lab
from tec_evolve.core.task import Task
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.lab.setup.suite_options import verifier_from
from tec_evolve.suites.verifiers import Submission, verify

TREES = ["oak", "elm", "fir", "ash"]
ASKED, ANSWERED = {"role": "user", "content": "I was charged twice"}, {"role": "assistant", "content": "billing"}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def tried(tec, provider, path, reply, *options):
    """Imports the file and runs an agent that gives this reply. Returns all that it was sent, and its score."""
    sent = []

    def script(request):
        sent.extend(str(message["content"]) for message in request["messages"])
        return reply

    provider.script = script
    tec("suite", "add", "parcels", path, "--split", "train", *options)
    tec.start(0, 0, 0, prompt="Help.")
    score = tec.json("run", "bot")["score"]
    return "\n".join(sent), score


def scores(tec, name, content, *replies, options=()):
    """The score of each reply on the file's first task."""
    preview = tec.json("suite", "preview", tec.write(name, content), *options)
    task = Task(id="one", **preview["tasks"][0])
    spec = task.verifier or verifier_from(preview["verifier"]) or VerifierSpec()
    return [verify(spec, Submission(task, reply, {}, None, None)).value for reply in replies]


def config(*assertions, variables=None, **test):
    test |= {"vars": variables or {"question": "Well?"}, "assert": list(assertions)}
    return json.dumps({"prompts": ["{{question}}"], "tests": [test]})


HIDDEN_ANSWERS = {
    "named.yaml": config({"type": "equals", "value": "{{queue}}"}, variables={"question": "I was charged twice", "queue": "billing"}),
    "unnamed.csv": "question,answer,__expected\nI was charged twice,billing,{{answer}}\n",
    "chat.jsonl": lines({"messages": [ASKED, ANSWERED]}),
    "labelled-chat.jsonl": lines({"messages": [ASKED, ANSWERED], "expected": "billing"}),
    "sharegpt.json": json.dumps([{"conversations": [{"from": "human", "value": ASKED["content"]}, {"from": "gpt", "value": "billing"}]}]),
    "langsmith.jsonl": lines({"inputs": {"question": ASKED["content"]}, "outputs": {"answer": "billing"}}),
    "langsmith.csv": "input_question,output_queue\nI was charged twice,billing\n",
    "langfuse.csv": 'id,status,input,expectedOutput\na,ACTIVE,"""I was charged twice""","""billing"""\nb,ARCHIVED,Late,delivery\n',
    "upper-case.csv": 'ID,STATUS,INPUT,EXPECTEDOUTPUT\na,ACTIVE,"""I was charged twice""","""billing"""\n',
    "fenced.csv": "```csv\ninput,expected\nI was charged twice,billing\n```\n",
}  # fmt: skip


@pytest.mark.parametrize("name", HIDDEN_ANSWERS)
def test_the_agent_gets_the_question_and_not_the_answer(tec, provider, name):
    sent, score = tried(tec, provider, tec.write(name, HIDDEN_ANSWERS[name]), "billing")
    assert "I was charged twice" in sent
    assert "billing" not in sent
    assert score == 1


def test_a_task_that_shows_its_answer_is_named_with_the_remedy(tec):
    path = tec.write("leaky.csv", "question,queue,expected\nCharged twice,billing,billing\nIt is late,post,post\n")
    warning = "The agent would see the answer, in `queue` of 2 tasks."
    inputs = ["--input", "question", "--input", "queue"]
    assert warning in tec("suite", "preview", path, *inputs)
    assert warning not in tec("suite", "preview", path, "--input", "question")
    assert warning in tec("suite", "add", "leaky", path, *inputs)
    report = tec("doctor", status=None)
    assert warning in report
    assert "Import its file again under a new name" in report


def test_an_input_that_is_the_answer_by_chance_is_no_leak(tec):
    path = tec.write("larger.csv", "left,right,expected\n3,5,5\n9,2,9\n")
    assert "would see the answer" not in tec("suite", "preview", path, "--input", "left", "--input", "right")


def test_a_preview_shows_what_is_then_sent(tec, provider):
    path = tec.write("trees.csv", "Question,A,B,C,D,Answer\nWhich is a conifer?,oak,elm,fir,ash,C\n")
    example = Lab.suite_preview(path).example
    sent, score = tried(tec, provider, path, "It is the fir.")
    assert all(message["content"] in sent for message in example.model_dump()["messages"])
    assert all(tree in sent for tree in TREES)
    assert score == 1


@pytest.mark.parametrize(
    ("content", "right", "wrong"),
    [
        (config({"type": "is-json"}), '{"a": 1}', 'Here it is: {"a": 1}'),
        (config({"type": "contains-json"}), 'Here it is: {"a": 1}', "Here is 1"),
        (config({"type": "equals", "value": {"size": 3, "colour": "red"}}), '{"colour":"red","size":3}', '{"size": 3}'),
        (config({"type": "contains", "value": "Hello"}, {"type": "contains", "value": "please", "weight": 0}), "Hello", "please"),
        (config({"type": "contains", "value": " no "}), "I said no to it", "I know it"),
        (config({"type": "contains-any", "value": '"1,250,000"'}), "It is 1,250,000", "It is 250"),
        (config({"type": "not-icontains", "value": "sorry"}), "Done", "SORRY"),
        (config({"type": "contains", "value": "a", "weight": 3}, {"type": "contains", "value": "b"}, threshold=0.7), "a", "b"),
    ],
)  # fmt: skip
def test_promptfoos_assertions_keep_their_meaning(tec, content, right, wrong):
    assert scores(tec, "config.yaml", content, right, wrong) == [1, 0]


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (config({"type": "contains", "value": "{{question | upper}}"}), "question | upper"),
        (config({"type": "equals", "value": "a", "transform": "output.trim()"}), "equals with a transform"),
        (config({"type": "equals", "value": "a"}, options={"prefix": "Hi"}), "prefix"),
        (json.dumps({"prompts": ["{{a}}"], "tests": "file://make.py:tests"}), "runs no code"),
    ],
)
def test_what_promptfoo_would_do_otherwise_is_refused_by_name(tec, content, named):
    assert named in tec("suite", "preview", tec.write("config.yaml", content), status=2)


def test_promptfoos_tests_in_other_files_keep_the_default_test(tec):
    tec.write("more.csv", "question,__expected\nWhat is 6 times 7?,contains: 42\n")
    default = {"assert": [{"type": "not-icontains", "value": "sorry"}]}
    content = json.dumps({"prompts": ["{{question}}"], "defaultTest": default, "tests": "file://more.csv"})
    assert scores(tec, "config.yaml", content, "42", "Sorry, 42", "41") == [1, 0, 0]


def test_promptfoos_scenarios_and_lists_multiply(tec):
    test = {"vars": {"place": ["shop", "depot"]}, "assert": [{"type": "contains", "value": "{{town}}"}]}
    scenario = {"config": [{"vars": {"town": "Leeds"}}, {"vars": {"town": "York"}}], "tests": [test]}
    path = tec.write("config.yaml", json.dumps({"prompts": ["{{place}} in {{town}}"], "scenarios": [scenario]}))
    tasks = Lab.suite_preview(path).tasks
    assert [task["expected"] for task in tasks] == ["Leeds", "Leeds", "York", "York"]
    assert ["depot" in str(task) for task in tasks] == [False, True, False, True]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("columns.csv", "Question,A,B,C,D,Answer\nWhich?,oak,elm,fir,ash,C\n", []),
        ("numbered.csv", "question,option_1,option_2,option_3,answer\nWhich?,oak,elm,fir,fir\n", []),
        ("index.jsonl", lines({"question": "Which?", "choices": TREES, "answer": 2}), ["--count-from", 0]),
        ("position.jsonl", lines({"question": "Which?", "choices": TREES, "answer": 3}), ["--count-from", 1]),
        ("zero.jsonl", lines(*({"question": f"Which, {n}?", "choices": TREES, "answer": n} for n in (2, 0))), []),
        ("arc.jsonl", lines({"question": "Which?", "choices": {"text": TREES, "label": list("1234")}, "answerKey": "3"}), []),
        ("stem.jsonl", lines({"question": {"stem": "Which?", "choices": [{"text": tree, "label": label} for tree, label in zip(TREES, "ABCD", strict=True)]}, "answerKey": "C"}), []),
    ],
)  # fmt: skip
def test_multiple_choice_in_its_spellings(tec, name, content, options):
    assert scores(tec, name, content, "C", "fir", "B", "elm", options=options) == [1, 1, 0, 0]


def test_a_number_that_may_be_a_position_or_a_text_is_asked_about(tec):
    path = tec.write("sums.jsonl", lines({"question": "2 times 3?", "choices": ["2", "4", "6", "8"], "answer": 2}))
    refusal = tec("suite", "preview", path, status=2)
    assert "the text of a choice" in refusal
    assert "--count-from" in refusal


def test_several_right_choices_must_all_be_named(tec):
    content = lines({"question": "Metals?", "options": ["iron", "wood", "tin", "wool"], "label": ["A", "C"]})
    assert scores(tec, "metals.jsonl", content, "A and C", "A", "A, B and C") == [1, 0, 0]


def test_squad_flat_and_as_published(tec):
    context = "Mara keeps the key."
    flat = lines({"question": "Who?", "context": context, "answers": {"text": ["Mara"], "answer_start": [0]}})
    questions = [{"question": "Who?", "answers": [{"text": "Mara"}]}, {"question": "Why?", "answers": []}]
    nested = json.dumps({"version": "v2.0", "data": [{"paragraphs": [{"context": context, "qas": questions}]}]})
    assert scores(tec, "flat.jsonl", flat, "Mara", "Tom") == scores(tec, "dev.json", nested, "Mara", "Tom") == [1, 0]
    assert scores(tec, "bare.jsonl", flat.replace("context", "remark"), "Mara", "Tom") == [1, 0]
    shown = tec("suite", "preview", tec.path / "dev.json")
    assert context in shown
    assert "Left out 1 question" in shown


def test_json_in_a_cell_is_compared_as_json(tec):
    content = 'input,expected\nThe size?,"{""size"": 3, ""colour"": ""red""}"\n'
    assert scores(tec, "sizes.csv", content, '{"colour":"red","size":3}', '{"colour":"tan","size":4}') == [1, 0]


def test_a_preference_flag_is_no_answer(tec):
    path = tec.write("kto.jsonl", lines({"messages": [ASKED, ANSWERED], "label": True}))
    assert "preference data" in tec("suite", "preview", path, status=2)


def test_a_trace_gives_the_users_part_alone(tec, provider):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]}
    turns = [{"role": "system", "content": "The old prompt"}, ASKED, call, {"role": "tool", "content": "The old tool"}]
    expectation = {"assessment_name": "expected_response", "expectation": {"value": 0.0}}
    trace = {
        "info": {"trace_id": "tr-1", "assessments": [expectation]},
        "data": {"spans": [{"attributes": {"mlflow.spanInputs": json.dumps({"messages": turns, "model": "old"})}}]},
    }
    sent, score = tried(tec, provider, tec.write("traces.jsonl", lines(trace)), "0")
    assert ASKED["content"] in sent
    assert "The old" not in sent
    assert score == 1


def test_inspects_files_are_loaded(tec):
    tec.write("data/flag.txt", "on disk")
    url = "data:text/plain;base64," + base64.b64encode(b"in a URL").decode()
    row = {"input": "Read them.", "target": "x", "files": {"a": "data/flag.txt", "b": url, "c": "as it is"}}
    [task] = Lab.suite_preview(tec.write("samples.jsonl", lines(row))).tasks
    assert task["files"] == {"a": "on disk", "b": "in a URL", "c": "as it is"}
    missing = tec.write("missing.jsonl", lines(row | {"files": {"a": "data/gone.txt"}}))
    assert "data/gone.txt, which is not beside it" in tec("suite", "preview", missing, status=2)


def test_a_tag_is_one_tag_however_its_accent_is_stored(tec):
    rows = [{"input": tag * 2, "expected": "yes", "tags": [tag]} for tag in ("caf\u00e9", "cafe\u0301")]
    assert [task["tags"] for task in Lab.suite_preview(tec.write("tags.jsonl", lines(*rows))).tasks] == [["café"]] * 2


def test_a_prompty_template_is_refused(tec):
    template = tec.write("shop.prompty", "---\nname: shop\n---\nsystem:\nHelp {{customer.name}}.\n")
    tec.add(range(3), "train")
    assert "Prompty template" in tec("new", "bot", "--suite", "parcels", "--prompt", template, status=2)


@pytest.mark.parametrize(("cost", "other", "value"), [("$1,234", "$2", 1234), ("1,234", "0.5", 1234), ("1,234", "0,5", 1.234)])  # fmt: skip
def test_a_comma_in_a_cost(tec, cost, other, value):
    rows = [f"{system};{task};1;{paid}" for system, paid in (("old", other), ("new", cost)) for task in "abc"]
    path = tec.write("scores.csv", "\n".join(["system;task;score;cost", *rows]))
    assert tec.json("compare", path, "--parent", "old", "--candidate", "new", status=None)["candidate"]["cost"] == value


def test_a_comma_that_could_be_either_is_asked_about(tec):
    path = tec.write("scores.csv", "system;task;score;cost\nold;a;0;1,234\nnew;a;1;2\n")
    assert "thousands or decimals" in tec("compare", path, "--parent", "old", "--candidate", "new", status=2)


def test_a_long_near_copy_that_is_added_later_joins_its_original(tec):
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=6)) for _ in range(3000)]
    texts = [" ".join(draw.choices(words, k=700)) for _ in range(30)]
    rows = [{"input": text, "expected": "yes"} for text in texts]
    tec("suite", "add", "parcels", tec.table("long.csv", rows), "--split", "heldout")
    tec.forget()
    copy = {"input": "Please read this. " + texts[7], "expected": "yes"}
    tec("suite", "add", "parcels", tec.table("copy.csv", [copy]), "--split", "train")
    assert {task["input"] for task in tec.tasks("train")} == {texts[7], copy["input"]}
