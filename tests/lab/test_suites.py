"""Splits, duplicates and the seal."""

import csv
from contextlib import closing

import pytest
from driver import DATA, needs_data, parcels
from hypothesis import given
from hypothesis import strategies as st

from tec_evolve.core.attempt import Observer
from tec_evolve.core.errors import Refused
from tec_evolve.core.task import SPLITS, Task
from tec_evolve.lab.home import Home
from tec_evolve.suites.grouping import group

LONG = "I ordered a new card over two weeks ago and it has still not arrived at my home address"


def rows(*pairs):
    return [{"input": text, "expected": answer} for text, answer in pairs]


def test_splits_follow_their_shares_and_do_not_depend_on_order(tec):
    tasks = parcels(range(1000))
    sizes = tec.json("suite", "add", "a", tec.table("a.csv", tasks))["splits"]
    assert sizes == pytest.approx({"train": 300, "select": 200, "heldout": 400, "audit": 100}, abs=35)
    tec("suite", "add", "b", tec.table("b.csv", tasks[::-1]))
    assert {task["id"] for task in tec.tasks("heldout", "a")} == {task["id"] for task in tec.tasks("heldout", "b")}
    assert tec.json("suite", "add", "small", tec.table("c.csv", tasks[:400]))["splits"]["audit"] == 0


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Is there a top-up option?", "is there a  TOP UP option", True),
        (LONG, LONG.replace("arrived", "arived") + " yet", True),
        ("What is 2+3?", "What is 2-3?", False),
        (LONG, LONG.replace("still not ", ""), False),
        (LONG.replace("two", "2"), LONG.replace("two", "3"), False),
    ],
)
def test_what_counts_as_a_duplicate(tec, first, second, same):
    added = tec.json("suite", "add", "s", tec.table("s.csv", rows((first, "x"), (second, "x"))))
    assert added["duplicates"] == same


def test_a_group_takes_its_most_exposed_split_even_across_a_capacitys_suites(lab):
    path = lab.table("other.csv", rows(("WHAT is the code of parcel 7", "another"), ("Something else", "x")))
    lab("suite", "add", "other", path, "--split", "train")
    told = lab("suite", "attach", "bot", "parcels", "other")
    assert "1 task joined duplicates" in told
    assert "Conflicting labels" in told
    assert lab.json("suite", "show", "parcels")["splits"]["heldout"] == 59
    assert lab.json("verify")["ok"]


def test_a_group_counts_once_in_the_test(tec):
    verdict = tec.start(60, 0, 0, group=lambda n: n // 20).gate(tec.propose("skill+70"))
    assert (verdict["verdict"], verdict["checks"]["heldout"]["figures"]["horizon"]) == ("inconclusive", 3)
    assert "3 groups of related held-out tasks could pass" in verdict["checks"]["heldout"]["summary"]


def test_importing_a_file_again_adds_nothing(lab):
    head = lab.head
    again = lab.add(range(60), "heldout")
    assert (again["tasks"], again["added"], again["duplicates"], lab.head) == (100, 0, 60, head)


def test_two_files_that_number_their_tasks_alike_share_no_result(tec):
    files = [tec.table(f"{first}.csv", parcels([first], id=lambda n: 0)) for first in (0, 1)]
    tec("suite", "add", "parcels", *files, "--split", "train")
    assert tec.start(0, 0, 0).json("run", "bot")["score"] == 0.5


def test_reveal_retires_a_task_to_train(lab):
    task = lab.tasks("heldout")[0]
    assert task["input"] in lab("suite", "reveal", "parcels", task["id"][:8])
    assert task in lab.tasks("train")
    assert lab.add(range(60), "heldout")["splits"]["heldout"] == 59


def test_a_suite_edited_by_hand_is_refused_until_it_is_on_record(lab):
    lab.gate(version := lab.propose("skill+40"))
    path = "heldout_suites/parcels/heldout.jsonl"
    moved, *rest = lab.read("heldout_suites/parcels/train.jsonl").splitlines(keepends=True)
    lab.write("heldout_suites/parcels/train.jsonl", "".join(rest))
    lab.write(path, lab.read(path).replace('"code-1"', '"unknown"') + moved)
    for words in (["gate", version], ["approve", version], ["run", "bot"], ["verify"]):
        assert "edited by hand" in lab(*words, status=1)
    assert lab.json("suite", "amend", "parcels", "--from-disk", "-m", "A label")["suite"]["splits"]["train"] == 20
    assert lab.json("verify")["ok"]


def test_a_correction_made_while_a_command_runs_is_not_called_a_hand_edit(lab):
    with closing(Home(lab.path, Observer())) as home:
        assert home.seal("parcels")
        lab("suite", "amend", "parcels", "--task", lab.tasks("train")[0]["id"], "--answer", "other", "-m", "Wrong")
        with pytest.raises(Refused, match="Another command has just changed the suite parcels"):
            home.suite("parcels")


def test_the_registry_holds_no_held_out_text(lab):
    lab.ship()
    assert "parcel 17?" not in lab.git("cat-file", "--batch-all-objects", "--batch", errors="replace")


texts = st.lists(st.sampled_from(["card", "Card", "lost", "2", "+", " ", "?"]), min_size=1, max_size=4).map("".join)


@given(st.lists(st.tuples(texts, st.sampled_from([None, *SPLITS])), max_size=15), st.integers(0, 15))
def test_no_group_straddles_splits_and_no_task_is_sealed_later(stated, first):
    tasks = [Task(id=str(n), input=text, expected="x", split=split) for n, (text, split) in enumerate(stated)]
    before = group(tasks[:first]).tasks
    after = group([*before, *tasks[first:]]).tasks
    assert len({(task.group, task.split) for task in after}) == len({task.group for task in after})
    assert all(SPLITS.index(new.split) <= SPLITS.index(old.split) for old, new in zip(before, after, strict=False))


@needs_data
def test_banking77_leaves_no_known_duplicate_across_splits(tec):
    for file, split in (("train", "train"), ("test", "heldout")):
        summary = tec.json("suite", "add", "bank", DATA / f"banking77/{file}.csv", "--split", split)
    assert summary["splits"]["heldout"] > 2500
    placed = {
        task["input"].strip(): (task["group"], split)
        for split in ("train", "heldout")
        for task in tec.tasks(split, "bank")
    }
    with (DATA / "banking77/train_test_duplicates.csv").open(encoding="utf-8", newline="") as file:
        pairs = [(row["text_a"].strip(), row["text_b"].strip()) for row in csv.DictReader(file)]
    assert sum(placed[first] == placed[second] for first, second in pairs) == 29


@needs_data
@pytest.mark.parametrize("pattern", ["gsm8k/*.jsonl", "bbh/**/boolean_expressions.json"])
def test_tasks_that_share_a_template_do_not_collapse(tec, pattern):
    summary = tec.json("suite", "add", "s", next(DATA.glob(pattern)))
    assert summary["duplicates"] <= 0.02 * summary["tasks"]


@pytest.mark.parametrize("route", ["drop", "another suite"])
def test_a_revealed_task_is_never_sealed_again(lab, route):
    lab("suite", "reveal", "parcels", "What is the code of parcel 7?")
    if route == "drop":
        lab("suite", "drop", "parcels", "What is the code of parcel 7?", "-m", "Seen")
    assert lab.add(range(60), "heldout", suite="parcels" if route == "drop" else "fresh")["splits"]["heldout"] == 59


def test_a_suite_that_replaces_another_seals_none_of_its_training_tasks(lab):
    lab.add(range(1000, 1030), "heldout", suite="fresh")
    assert lab.json("suite", "attach", "bot", "fresh", "-m", "New cases")["splits"]["heldout"] == 10


def test_amending_from_a_file_changes_the_columns_that_it_has(tec):
    tec.start(0, 1, 0, must_pass=lambda n: "yes", tags=lambda n: "old", also_accepted=lambda n: "other")
    tec("suite", "amend", "parcels", tec.table("fix.csv", parcels([1000], must_pass=lambda n: "no")), "-m", "Not vital")
    [task] = tec.tasks("train")
    assert (task.get("must_pass"), task["tags"], task["also_accepted"]) == (None, ["old"], ["other"])
