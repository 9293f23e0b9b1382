"""blame, audit and compare."""

import re

import pytest
from driver import DATA, PROMPT, needs_data
from provider import error, parcel_of

import tec_evolve


def test_blame_gives_each_line_its_version_and_reason(lab):
    lab.ship("skill+30", reason="First gain")
    lab.ship("Look twice: skill+40", reason="Second gain")
    lines = [
        (line["text"], line["version"]) for line in lab.json("blame", "bot")["lines"] if line["path"] == "prompt.md"
    ]
    assert lines == [(PROMPT.strip(), "v1"), ("skill+30", "v2"), ("Look twice: skill+40", "v3")]
    assert "Second gain" in lab("blame", "bot")


def test_audit_measures_whether_gains_lasted(lab):
    assert "--split audit" in lab("audit", "bot", "--measure", status=2)
    lab.add(range(3000, 3100), "audit")
    lab.ship("skill+40")
    lab.ship("breaks:3000-3039", "--goal", "required", "-m", "Looks harmless")
    audit = lab.json("audit", "bot", "--measure", "--value", 0.001)
    first, second, third = audit["measured"]
    assert (first["score"], second["score"]) == pytest.approx((0.3, 0.7))
    assert second["over_parent"]["low"] > 0
    assert (second["undone_by"], third["undone_by"]) == ("v3", None)
    assert 0.4 < second["fixes_kept"] < 0.8
    saving = (third["score"] - 0.3) * 0.001 - (third["per_task"]["cost"] - first["per_task"]["cost"])
    assert audit["payback"]["tasks"] == pytest.approx(audit["invested"]["cost"] / saving, abs=1)
    assert "undone by v3" in lab("audit", "bot", "--measure")


def test_the_count_beside_an_audit_score_leaves_out_errors(tec, provider):
    lab = tec.start(2, 2, 2)
    lab.add(range(3000, 3010), "audit")
    provider.script = lambda request: error(500, "Down") if parcel_of(request) == 3001 else None
    assert re.search(r"v1 \d+% on 9 \(1 error\)", lab("audit", "bot", "--measure"))


def test_compare_pairs_by_task():
    parent = {f"t{n}": [n % 2, 0] for n in range(100)}
    result = tec_evolve.compare(parent, {f"t{n}": [1, n % 2] for n in reversed(range(110))})
    assert (result.better, result.gain.mean, result.tasks_used, result.unpaired) == (True, 0.5, 100, 10)
    assert not tec_evolve.compare(parent, parent).better
    with pytest.raises(tec_evolve.TecError, match="between 0 and 1"):
        tec_evolve.compare({"a": [0]}, {"a": [float("nan")]})


@pytest.mark.parametrize("row", ["{},t{},0,{:.1f}", "{};t{};0;{:.0f},0", "{}\tt{}\t0\t{:.0%}"])
def test_compare_reads_a_file_as_people_save_it(tec, row):
    header = row[2].join(["System", "Task", "Attempt", "Score"])
    rows = [row.format(system, n, score) for n in range(20) for system, score in (("Old", 0), ("New", 1))]
    path = tec.write("outcomes.csv", "\ufeff" + "\r\n".join([header, *rows, ""]))
    assert tec.json("compare", path, "--parent", "old", "--candidate", "new")["gain"]["mean"] == 1
    assert "It has: old, new" in tec("compare", path, "--parent", "v1", "--candidate", "new", status=2)


@needs_data
def test_compare_on_real_outcomes(tec):
    result = tec.json("compare", DATA / "bbh/outcomes.csv", "--parent", "direct", "--candidate", "cot")
    assert (result["better"], round(100 * result["gain"]["mean"], 1), result["tasks_used"]) == (True, 21.6, 6511)
    assert "word_sorting" in result["regressions"]

    path = DATA / "tau-bench/outcomes.csv"
    system = path.read_text().splitlines()[1].split(",")[0]
    result = tec.json("compare", path, "--parent", system, "--candidate", system)
    assert [round(share, 3) for share in result["parent"]["pass_all_k"]] == [0.420, 0.273, 0.220, 0.200]
