"""The review page, the reports and the MLflow mirror."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from xml.etree import ElementTree

import httpx
import pytest
from driver import PROMPT, ROOT, eventually, parcels
from markdown_it import MarkdownIt
from provider import solves

import tec_evolve
from tec_evolve.host.offline import DEFAULTS, tracking_client

HOSTILE = (
    '<img src=x onerror="document.title=1"></pre></svg><script>x</script> [a](javascript:x) **b** | ``` \x1b[2J @team'
)


@pytest.fixture
def reviewed(tec, provider):
    """v2 has passed, with markup in its prompt, its reason, the training tasks and the replies."""
    provider.script = lambda request: None if solves(request) else HOSTILE
    rows = [row | {"input": row["input"] + HOSTILE} for row in parcels(range(1000, 1020))]
    tec("suite", "add", "parcels", tec.table("train.csv", rows), "--split", "train")
    tec.start(train=0).write("registry/bot/memory/<b>.md", "skill+20")
    run = tec.json("run", "bot")["run"]
    tec.gate(tec.propose(f"skill+30 {HOSTILE}", "--run", run, "--ref", "javascript:x", reason=HOSTILE))
    return tec


@pytest.fixture
def address(reviewed):
    server = reviewed.spawn("ui", "--no-open")
    yield re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline().decode())[0]
    server.terminate()
    assert b"Traceback" not in server.communicate()[0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_approve_and_roll_back_in_a_browser(reviewed, address):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page, fetched = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(address)
        page.get_by_role("link", name="v2", exact=True).click()
        assert "<script>x</script>" in page.inner_text("main")
        assert (page.locator("svg").count(), page.locator(".checks .row.pass").count()) == (3, 7)

        for button, live in (("Approve", "v2"), ("Roll back to v1", "v1")):
            page.get_by_label("Reason").fill(f"Because <i>{button}</i>")
            with page.expect_navigation():
                page.get_by_role("button", name=button).click()
            assert tec_evolve.load("bot", lab=reviewed.path).version == live
        assert [act["reason"] for act in reviewed.json("why", "bot@v2")["acts"][1:]] == [
            "Because <i>Approve</i>",
            "Because <i>Roll back to v1</i>",
        ]

        run = reviewed.json("why", "bot@v2")["provenance"]["runs"][0]["run"]
        for path in ("", "bot/", "bot/v1", "bot/v2", "bot/v2/blame", "bot/runs", f"bot/runs/{run}"):
            assert page.goto(address + path).ok
            assert page.locator("img, script, i, a[href^=javascript]").count() == 0
            assert not re.search(r"parcel \d\d?\?", page.content())
    assert all(url.startswith(address) for url in fetched)


def test_other_sites_cannot_act_through_the_page(reviewed, address):
    origin, asked = address.rsplit("/", 2)[0], {"action": "approve", "reason": "x"}
    hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', httpx.get(f"{address}bot/v2").text)
    decision = dict(hidden) | asked
    attempts = [
        (f"{origin}/guess/bot/v2", {"Origin": origin}),
        (f"{address}bot/v2", {"Origin": "https://example.com"}),
        (f"{address}bot/v2", {}),
        (f"{address}bot/v2", {"Origin": "http://example.com", "Host": "example.com"}),
    ]
    assert all(httpx.post(url, data=decision, headers=headers).is_client_error for url, headers in attempts)
    assert address[len(origin) :] not in httpx.get(origin).text
    rollback = decision | {"action": "rollback"}
    refused = httpx.post(f"{address}bot/v2", data=rollback, headers={"Origin": origin}, follow_redirects=True)
    assert refused.status_code == 409
    bare = httpx.post(f"{address}bot/v2", data=asked, headers={"Origin": origin})
    assert (bare.status_code, "ticket, commit, live, verdict, rollout" in bare.text) == (409, True)
    assert reviewed.json("show", "bot")["version"] == "v1"
    assert httpx.post(f"{address}bot/v2", data=decision, headers={"Origin": origin}).status_code == 303


def test_reports_keep_text_as_text(reviewed, tmp_path):
    reviewed("report", "bot@v2", "--out", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(reviewed.invoke("report", "bot@v2").stdout)
    for page in (html, rendered):
        assert "&lt;script&gt;" in page
        assert "roved better" in page
        assert not re.search(r'<(img|script|form)|href="(?!data:)|\x1b|<strong>b', page)
    assert html.count("<svg") == html.count("</svg>") >= 3

    reviewed.gate(failed := reviewed.propose("skill-60"))
    for version, counts in (("bot@v2", ["7", "0", "0"]), (failed, ["7", "1", "2"])):
        suite = ElementTree.fromstring(reviewed.invoke("report", version, "--format", "junit").stdout)[0]
        assert [suite.get(key) for key in ("tests", "failures", "skipped")] == counts


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_is_valid():
    subprocess.run(["actionlint", ROOT / "docs/examples/github-workflow.yml"], check=True)


def test_the_mirror_on_a_real_server(lab, tmp_path, monkeypatch):
    # A port of our own that takes no connection until the server starts on it.
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
        lab.configure(mlflow=True)
        assert lab("evolve", "bot", "--proposer", "examples", "--steps", 1).count("MLflow was not updated") == 1
        lab("mlflow", "sync", status=4)
    words = [
        "server",
        "--backend-store-uri",
        f"sqlite:///{tmp_path}/server.db",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    env = os.environ | DEFAULTS
    server = subprocess.Popen(
        [sys.executable, "-m", "mlflow", *words],
        env=env,
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        eventually(
            lambda: (
                socket.socket().connect_ex(("127.0.0.1", port)) == 0
                and httpx.get(f"{uri}/health", timeout=120).is_success
            )
        )
        assert lab.json("mlflow", "sync")["written"] > 0
        assert lab.json("mlflow", "sync")["written"] == 0

        client = tracking_client(uri)
        experiment = client.get_experiment_by_name("tec/bot").experiment_id
        runs = {run.info.run_name: run for run in client.search_runs([experiment])}
        for nested in ("gate v2", "evolve step s1"):
            assert runs[nested].data.tags["mlflow.parentRunId"] == runs["evolve v2"].info.run_id
        assert [artifact.path for artifact in client.list_artifacts(runs["gate v2"].info.run_id)] == ["report.html"]
        inputs = [trace.data.spans[0].inputs["input"] for trace in client.search_traces(locations=[experiment])]
        assert [bool(re.search(r"parcel 10\d\d", text)) for text in inputs] == [True] * 6  # Of s1's run, and v2's.

        from mlflow.entities import Expectation
        from mlflow.tracing.client import TracingClient

        trace_id = client.search_traces(locations=[experiment])[0].info.trace_id
        TracingClient(uri).log_assessment(trace_id, Expectation("expected_response", "corrected"))
        lab("suite", "add", "logged", "mlflow:tec/bot")
        [task] = lab.tasks("train", "logged")
        assert (task["input"] in inputs, task["expected"], trace_id in task["source"]) == (True, "corrected", True)

        lab.ship("skill+50")
        assert client.load_prompt("prompts:/bot@live", cache_ttl_seconds=0).template == PROMPT + "skill+50\n"
        lab("new", "copy", "--prompt", "prompts:/bot@live", "--suite", "parcels")
        assert tec_evolve.load("copy", lab=lab.path).prompt == PROMPT + "skill+50\n"
        lab("rollback", "bot")
        assert client.load_prompt("prompts:/bot@live", cache_ttl_seconds=0).template == PROMPT
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
