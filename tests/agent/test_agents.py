"""Prompts, replies, skills, tools and outside agents."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from driver import DATA, MODEL, PROMPT, needs_data, parcels, skill
from provider import Says, calling, parcel_of, results, text_of

import tec_evolve


def calls_then_repeats(*calls):
    """Makes the calls in turn, then answers with the last result."""
    return lambda request: calls[len(results(request))] if len(results(request)) < len(calls) else results(request)[-1]


def reply_to(tec, text="Hello", *options):
    return tec.json("run", "bot", "--input", text, *options)["examples"][0]["reply"]


def test_only_declared_placeholders_are_filled_and_only_once(tec, provider):
    value = r"C:\new\1 {{question}} {0}"
    path = tec.table("tasks.csv", [{"question": "Why?", "tone": value, "mood": "calm", "expected": "x"}])
    tec(
        "suite", "add", "parcels", path, "--input", "question", "--input", "tone", "--input", "mood", "--split", "train"
    )
    tec.start(0, 0, 0, prompt='Reply as {"a": {"b": 1}} in {{ tone }}, to {{question}}')("run", "bot")
    [request] = provider.requests
    assert request["messages"][0]["content"] == 'Reply as {"a": {"b": 1}} in ' + value + ", to Why?"
    assert (
        tec_evolve.load("bot", lab=tec.path).messages(mood="calm", question="Why?", tone=value) == request["messages"]
    )


def test_accents_and_emoji_under_an_ascii_locale(lab):
    lab.write("registry/bot/skills/cafe/SKILL.md", skill("cafe", "Crème brûlée 🍮"))
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    child = lab.spawn("propose", "bot", "-m", "Dessert", "--feedback", "Yes", env=env)
    assert b"Cr\\xe8me" in child.communicate()[0]
    assert "Crème brûlée 🍮" in lab("diff", "bot@v2")


def test_a_reply_that_was_all_reasoning_is_scored_and_its_tokens_count(lab, provider):
    provider.script = lambda request: Says(None, finish="length", usage={"prompt_tokens": 5, "completion_tokens": 900})
    run = lab.json("run", "bot", "--limit", 1)
    assert (run["score"], run["errors"], run["spend"]["output_tokens"]) == (0, 0, 900)
    assert "truncated" in run["examples"][0]["feedback"]


def test_five_repeats_are_five_calls_and_a_rerun_replays_them(lab, provider):
    first = lab.json("run", "bot", "--limit", 1, "--repeats", 5)
    second = lab.json("run", "bot", "--limit", 1, "--repeats", 5)
    assert second["run"] != first["run"]
    assert second == first | {"replayed": 5, "run": second["run"], "at": second["at"], "waits": second["waits"]}
    assert len(provider.requests) == 5


def test_an_edit_is_never_served_from_the_journal(lab):
    before = lab.json("run", "bot", "--working-copy")["score"]
    lab.write("registry/bot/prompt.md", "skill+70")
    assert (before < 1, lab.json("run", "bot", "--working-copy")["score"]) == (True, 1)


def test_unknown_cost_is_never_zero_and_cannot_be_capped(lab, provider):
    lab.design(model="openai/unpriced")
    assert "price of openai/unpriced is not known" in lab("run", "bot", "--working-copy", "--max-cost", 1, status=2)
    assert not provider.requests
    assert lab.json("run", "bot", "--working-copy")["spend"]["cost"] is None
    provider.script = lambda request: Says("No usage block", usage={})
    assert lab.json("run", "bot")["spend"]["cost"] is None


@pytest.mark.parametrize("model", [MODEL, "openai/gpt-4o-mini"])
@pytest.mark.parametrize("says", [Says("Hi", finish="length"), calling("look", at=1)])
def test_the_short_way_to_an_endpoint_agrees_with_litellm(provider, model, says):
    from tec_evolve.core.settings import Settings
    from tec_evolve.models.providers import direct
    from tec_evolve.models.providers.litellm_backend import Remote
    from tec_evolve.models.request import Request

    says.usage = {"prompt_tokens": 900, "completion_tokens": 70, "prompt_tokens_details": {"cached_tokens": 512}}
    provider.script = lambda request: says
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object", "properties": {}}}}]
    request = Request(
        model, [{"role": "user", "content": "Hello"}], {"temperature": 0, "max_tokens": 9, "stop": ["x"]}, tools
    )
    remote = Remote(Settings(id="test"))
    assert direct.serves(request)
    short, long = remote.complete(request, 30), remote.through_litellm(request, 30)
    assert provider.requests[0] == provider.requests[1]
    assert (short.message, short.ending, short.answered_by) == (long.message, long.ending, long.answered_by)
    assert short.spend.model_dump() == pytest.approx(long.spend.model_dump())


def test_another_provider_through_litellm(lab):
    lab.design(model="anthropic/strong")
    assert lab.json("run", "bot", "--working-copy")["score"] > 0.6


class TestSkills:
    @pytest.fixture
    def skilled(self, tec):
        tec.write("registry/bot/skills/codes/SKILL.md", skill("codes", "BODY skill+70", "For the code of a parcel."))
        tec.write("registry/bot/skills/codes/table.md", "TABLE")
        tec.write("registry/bot/skills/weather/SKILL.md", skill("weather", "RAIN", "Forecasts."))
        return tec.start()

    def test_the_index_is_always_there_and_the_rest_loads_on_demand(self, skilled, provider):
        provider.script = calls_then_repeats(
            calling("load_skill", name="codes"), calling("load_skill", name="codes", file="table.md")
        )
        assert reply_to(skilled) == "TABLE"
        first, second, _ = map(text_of, provider.requests)
        assert ("Forecasts." in first, "BODY" in first, "BODY" in second, "TABLE" in second) == (
            True,
            False,
            True,
            False,
        )

    @pytest.mark.parametrize(("policy", "rain"), [("everything", True), ("retrieve", False)])
    def test_preloading(self, skilled, provider, policy, rain):
        skilled.design(context={"skills": policy, "skill_limit": 1})
        assert reply_to(skilled, "What is the code of parcel 2?", "--working-copy") == "code-2"
        assert ("RAIN" in text_of(provider.requests[0])) == rain

    def test_a_run_shows_the_score_with_and_without(self, skilled, provider):
        provider.script = lambda request: (
            calling("load_skill", name="codes") if parcel_of(request) % 2 and not results(request) else None
        )
        use = skilled.json("run", "bot")["skills"]["codes"]
        assert (use["loaded"], use["score_with"], use["score_without"] < 0.6) == (0.5, 1, True)

    @needs_data
    def test_published_skills_import_and_export_as_they_are(self, tec, tmp_path):
        folders = [path.parent for path in DATA.glob("skills/**/SKILL.md")]
        tec.start(new=[word for folder in folders for word in ("--skill", folder)])("export", "bot", tmp_path / "out")
        for folder in folders:
            for path in filter(os.path.isfile, folder.rglob("*")):
                assert (
                    tmp_path / "out/skills" / folder.name / path.relative_to(folder)
                ).read_bytes() == path.read_bytes()
        assert len(folders) == 2


class TestTools:
    TOOLS = '''
import os
def look_up(parcel: int) -> str:
    """The code of a parcel."""
    return f"code-{parcel}" if parcel > 0 else "x" * 9000 + "END"
def workspace() -> str:
    seen = {name: open(name).read() for name in os.listdir()}
    open("left-behind", "w").close()
    return seen
'''

    @pytest.fixture
    def tooled(self, tec):
        return tec.start(new=("--tools", tec.write("tools.py", self.TOOLS)))

    def test_a_python_tool(self, tooled, provider):
        provider.script = calls_then_repeats(calling("look_up", parcel=4))
        assert reply_to(tooled) == "code-4"
        assert provider.requests[0]["tools"][0]["function"]["parameters"]["properties"]["parcel"]["type"] == "integer"

    def test_a_tools_failure_is_told_to_the_model(self, tooled, provider):
        provider.script = calls_then_repeats(calling("look_up", wrong=1))
        assert reply_to(tooled).startswith("Error: TypeError")

    def test_a_long_result_is_read_in_parts(self, tooled, provider):
        provider.script = calls_then_repeats(
            calling("look_up", parcel=0), calling("read_part", name="result-1", start=8000)
        )
        assert reply_to(tooled) == "x" * 1000 + "END"
        assert "END" not in text_of(provider.requests[1])

    def test_each_attempt_has_a_fresh_workspace_without_the_answer(self, tec, provider):
        provider.script = calls_then_repeats(calling("workspace"))
        tec(
            "suite",
            "add",
            "parcels",
            tec.write("t.jsonl", json.dumps({"input": "Look", "expected": "SECRET", "files": {"a.txt": "hi"}})),
            "--split",
            "train",
        )
        tec.start(0, 0, 0, new=("--tools", tec.write("tools.py", self.TOOLS)))("run", "bot", "--repeats", 2)
        assert [results(request) for request in provider.requests if results(request)] == [['{"a.txt":"hi"}']] * 2
        assert "SECRET" not in json.dumps(provider.requests)

    def test_an_endless_loop_ends_at_the_tasks_budget_with_a_score(self, tooled, provider):
        provider.script = lambda request: calling("nothing")
        tooled.configure(limits={"task": {"calls": 3}})
        run = tooled.json("run", "bot", "--limit", 1)
        assert (run["score"], run["errors"], len(provider.requests)) == (0, 0, 3)

    def test_an_mcp_server(self, lab, provider):
        server = "from mcp.server import MCPServer\napp = MCPServer('codes')\n@app.tool()\ndef double(n: int) -> int:\n    return 2 * n\napp.run()\n"
        lab.write("server.py", server)
        lab.design(mcp={"codes": {"command": [sys.executable, "server.py"]}})
        provider.script = calls_then_repeats(calling("double", n=21))
        assert reply_to(lab, "Hello", "--working-copy") == "42"


SDK_CALLS = {
    "openai": "print(openai.OpenAI().chat.completions.create(model='parcels', messages=[system, user]).choices[0].message.content)",
    "openai stream": "print(''.join(chunk.choices[0].delta.content for chunk in openai.OpenAI().chat.completions.create(model='parcels', messages=[system, user], stream=True)))",
    "anthropic": "print(anthropic.Anthropic().messages.create(model='parcels', max_tokens=9, system=system['content'], messages=[user]).content[0].text)",
    "anthropic stream": "print(anthropic.Anthropic().messages.stream(model='parcels', max_tokens=9, system=system['content'], messages=[user]).__enter__().get_final_text())",
}


class TestExternalAgents:
    @pytest.mark.parametrize("kind", SDK_CALLS)
    def test_an_unmodified_script_is_metered(self, tec, kind):
        head = f"import sys, {kind.split()[0]}\nsystem = dict(role='system', content=open('prompt.md').read())\n"
        tec.write("agent.py", head + "user = dict(role='user', content=sys.stdin.read())\n" + SDK_CALLS[kind])
        tec.configure(prices={"anthropic/parcels": {"input": 2, "output": 8}})
        run = tec.start(0, 1, 0, prompt="skill+70", new=("--agent", f"{sys.executable} agent.py")).json("run", "bot")
        assert (run["score"], run["spend"]["calls"], run["spend"]["input_tokens"]) == (1, 1, 8)
        assert run["spend"]["cost"] == pytest.approx(24e-6)

    @pytest.mark.parametrize(
        ("report", "status"), [("answer", "inconclusive"), ("{'output': answer, 'used': ['prompt.md']}", "pass")]
    )
    def test_a_function_must_prove_its_uptake(self, tec, report, status):
        body = "    answer = 'code-' + task['input'][27:-1] if 'new' in open(folder + '/prompt.md').read() else '?'\n"
        tec.write("agent.py", f"def answer(task, folder):\n{body}    return {report}\n")
        tec.write("registry/bot/capacity.yaml", "agent: {python: 'agent:answer'}")
        verdict = tec.start(10, 0, 0).gate(tec.propose("new"))
        assert verdict["verdict"] == verdict["checks"]["uptake"]["status"] == status
        assert status == "pass" or "OPENAI_BASE_URL" in verdict["checks"]["uptake"]["summary"]

    def test_an_http_endpoint(self, tec):
        class Agent(BaseHTTPRequestHandler):
            def do_POST(self):
                job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                turns = [("system", job["files"]["prompt.md"]), ("user", job["task"]["input"])]
                body = {"model": job["model"], "messages": [{"role": role, "content": text} for role, text in turns]}
                reply = client.post(job["openai_base_url"] + "/chat/completions", json=body).json()
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps({"output": reply["choices"][0]["message"]["content"]}).encode())

            def log_message(self, *arguments):
                pass

        with HTTPServer(("127.0.0.1", 0), Agent) as server, httpx.Client() as client:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            tec.write("registry/bot/capacity.yaml", f"agent: {{url: 'http://127.0.0.1:{server.server_port}'}}")
            tec.configure(limits={"concurrency": 2}, allow_unsandboxed=True)
            verdict = tec.start(16, 0, 0).gate(tec.propose("skill+70"))
            server.shutdown()
        assert (verdict["verdict"], verdict["spend"]["calls"]) == ("pass", 32)

    def test_a_crash_is_an_error_and_the_input_is_never_shell(self, tec, tmp_path):
        tec.start(new=("--agent", """sh -c 'test "$1" != crash && printf %s "$1"' sh {{input}}"""))
        assert reply_to(tec, f"$(touch {tmp_path}/ran)") == f"$(touch {tmp_path}/ran)"
        assert tec.json("run", "bot", "--input", "crash", status=4)["errors"] == 1


class TestDeploying:
    def test_an_export_needs_no_lab_and_is_replaced_whole(self, lab, tmp_path):
        lab.write("registry/bot/memory/note.md", "skill+40")
        assert "never been live" in lab("export", lab.propose(), tmp_path / "out", status=1)
        lab.ship("")
        lab("export", "bot", tmp_path / "out")
        assert tec_evolve.load("out").messages("Hi") == tec_evolve.load("bot", lab=lab.path).messages("Hi")
        (tmp_path / "out/.env").write_text("Mine")
        lab("export", "bot@v1", tmp_path / "out")
        assert (tmp_path / "out/.env").exists()
        assert (tec_evolve.load("out").prompt, (tmp_path / "out/memory").exists()) == (PROMPT, False)
        (tmp_path / "out/prompt.md").write_text("Edited")
        with pytest.raises(tec_evolve.TecError, match="edited"):
            tec_evolve.load("out")
        lab("export", "bot", lab.path, status=1)

    def test_doctor_names_each_remedy(self, lab, provider, monkeypatch):
        assert lab.json("doctor")["ok"]
        lab("suite", "add", "tiny", lab.table("tiny.csv", parcels([7000])))
        lab.design(model="openai/unpriced")
        provider.close()
        monkeypatch.delenv("OPENAI_API_KEY")
        told = lab("doctor", status=1)
        assert all(
            remedy in told for remedy in ("tec suite add tiny", "prices:", "cannot be reached", "OPENAI_API_KEY")
        )

    @pytest.mark.parametrize(
        ("name", "file"),
        [
            ("tec", "tec.yaml"),
            ("capacity", "registry/bot/capacity.yaml"),
            ("suite", "heldout_suites/parcels/suite.yaml"),
        ],
    )
    def test_the_schemas_fit_the_files(self, lab, name, file):
        import jsonschema
        import yaml

        validator, data = (
            jsonschema.Draft202012Validator(json.loads(lab.invoke("schema", name).stdout)),
            yaml.safe_load(lab.read(file)),
        )
        assert validator.is_valid(data)
        assert not validator.is_valid(data | {"typo": 1})
