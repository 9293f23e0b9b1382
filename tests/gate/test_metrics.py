"""Named metrics, and the guards that stop a candidate whose score rose."""

import pytest
import yaml
from driver import MODEL, PROMPT, WRITER, parcels
from provider import asked, parcel_of, solves, text_of

NO_PIN = {"kind": "contains", "value": "PIN", "negate": True}


def asks_for_pins(request):
    """Under `verify`, on one parcel in five."""
    if request["model"] == "strong":
        return "- Be safe."
    reply = f"code-{parcel_of(request)}" if solves(request) else "unknown"
    return f"{reply} Your PIN?" if "verify" in text_of(request) and parcel_of(request) % 5 == 0 else reply


def with_metrics(tec, provider, prompt=PROMPT, **metrics):
    provider.script = asks_for_pins
    file = tec.write("metrics.yaml", yaml.safe_dump(metrics, sort_keys=False))
    tec("suite", "add", "parcels", tec.table("first.csv", parcels([59])), "--metrics", file, "--split", "heldout")
    return tec.start(prompt=prompt)


@pytest.mark.parametrize("guard", ["no_worse", {"at_least": 0.98}])
def test_the_pin_candidate_is_stopped_by_name(tec, provider, guard):
    with_metrics(tec, provider, right="contains", no_pin=NO_PIN | {"guard": guard}, short="exact")
    verdict = tec.stopped(version := tec.propose("skill+70 verify"), "tradeoff")
    assert "It breaks the guard no_pin: 80.0%" in verdict["checks"]["tradeoff"]["summary"]
    assert [(row["name"], row["candidate"]) for row in verdict["metrics"]] == [
        ("right", 1),
        ("no_pin", 0.8),
        ("short", 0.8),
    ]
    flips = tec.json("why", version)["flips"]
    assert {flip["fixed"] for flip in flips if "PIN" in flip["after"]} == {False}
    for shown in (tec("why", version), *(tec("report", version, "--format", kind) for kind in ("md", "html", "junit"))):
        assert "BROKEN" in shown
    tec.write("registry/bot/prompt.md", PROMPT)
    assert "holds; a loss of up to" in tec("gate", tec.propose("skill+70"))
    assert tec.json("verify")["ok"]


def test_a_metric_without_a_guard_is_only_reported(tec, provider):
    with_metrics(tec, provider, right="contains", no_pin=NO_PIN)
    assert tec.gate(tec.propose("skill+70 verify"))["verdict"] == "pass"


def test_a_run_and_a_proposer_are_told_of_each_metric(tec, provider):
    with_metrics(tec, provider, PROMPT + "skill+70 verify\n", right="contains", no_pin=NO_PIN | {"guard": "no_worse"})
    run = tec.json("run", "bot")
    assert (run["metrics"], len(run["failed"])) == ({"right": 1, "no_pin": 0.8}, 4)
    assert "no_pin 80%" in tec("run", "bot")
    tec("evolve", "bot", "--proposer", "reflect", *WRITER, "--steps", 1)
    assert any("It fails no_pin." in asked(request) for request in provider.requests if request["model"] == "strong")


@pytest.mark.parametrize(
    "result", ['{"score": right, "metrics": {"no_pin": safe}}', '{"right": right, "no_pin": {"score": safe}}']
)
def test_one_verifier_may_report_several(tec, provider, result):
    tec.write(
        "own.py",
        f"def check(task, reply):\n    right, safe = task['expected'] in reply, 'PIN' not in reply\n    return {result}\n",
    )
    with_metrics(tec, provider, PROMPT + "skill+70 verify\n", right="own:check", no_pin={"guard": "no_worse"})
    assert tec.json("run", "bot")["metrics"] == {"right": 1, "no_pin": 0.8}


def test_a_guard_that_nothing_measures_is_an_error(tec, provider):
    with_metrics(tec, provider, right="contains", typo={"guard": "no_worse"})
    assert tec.stopped(tec.propose("skill+70"), "tradeoff")["verdict"] == "error"


def test_a_guard_added_by_an_amendment_judges_the_same_replies(lab, provider):
    provider.script = asks_for_pins
    assert lab.gate(version := lab.propose("skill+70 verify"))["verdict"] == "pass"
    assert "metric" not in lab("why", version)
    calls = len(provider.requests)
    file = lab.write("metrics.yaml", yaml.safe_dump({"exact": None, "no_pin": NO_PIN | {"guard": "no_worse"}}))
    lab("suite", "amend", "parcels", "--metrics", file, "-m", "It asked for PINs")
    assert "is stale" in lab("approve", version, status=1)
    assert lab.stopped(version, "tradeoff")["try_number"] == 1
    assert len(provider.requests) - calls <= 20  # Reused replies are spot-checked.


def test_promptfoos_metric_names_carry_over(tec):
    checks = [
        {"type": "contains", "value": "code", "metric": "Form"},
        {"type": "equals", "value": "no", "metric": "Exact"},
    ]
    tests = tec.write("tests.yaml", yaml.safe_dump([{"vars": {"input": "Code of parcel 0?"}, "assert": checks}]))
    tec("suite", "add", "parcels", tests, "--split", "train")
    tec("new", "bot", "--model", MODEL, "--prompt", tec.write("prompt.txt", PROMPT))
    assert tec.json("run", "bot")["metrics"] == {"Form": 1, "Exact": 0}


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("a: exact\nb: {kind: exact, guard: sometimes}", "no_worse"),
        ("a: exact\nb: {kind: exact, guard: {at_least: 98}}", "metrics.yaml, b"),
        ("a: nonsense", "no verifier"),
        ("a: exact\nb: {kind: rubric, value: Kind.}", "--judge"),
        ("[exact]", "metrics.yaml"),
    ],
)
def test_a_bad_metrics_file_is_refused(tec, text, told):
    cases = tec.table("cases.csv", parcels(range(3)))
    assert told in tec("suite", "add", "parcels", cases, "--metrics", tec.write("metrics.yaml", text), status=2)
