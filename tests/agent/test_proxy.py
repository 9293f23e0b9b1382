"""An external agent gets from the proxy what it would get from its provider."""

import json
import logging
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from driver import text_at
from provider import Fault, Handler, calling_each, error, retired, stream_of

from tec_evolve import Lab
from tec_evolve.agent.external import server
from tec_evolve.agent.external.proxy import Proxy
from tec_evolve.agent.running_attempt import RunningAttempt, SharedCalls, Sharing
from tec_evolve.core.capacity import DESIGN, Capacity, design_file
from tec_evolve.core.design import Design, Places
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import Budget, View
from tec_evolve.models.gateway import Gateway
from tec_evolve.models.limits import Meter

CHAT = {"model": "parcels", "messages": [{"role": "user", "content": "parcel 1000 skill+70"}]}
USAGE = {"input_tokens": 9, "output_tokens": 2}
OUTPUT = [{"type": "message", "content": [{"type": "output_text", "text": "code-1000"}]}]
RESPONSE = {"object": "response", "model": "parcels", "status": "completed", "output": OUTPUT, "usage": USAGE}
CHUNK = {"choices": [{"delta": {"content": "code"}}]}
START = {"type": "message_start", "message": {"model": "parcels", "usage": USAGE}}


class Agent(ThreadingHTTPServer):
    """An HTTP agent whose behaviour is the function `act`, given a client of the proxy."""

    def __init__(self, lab, client):
        super().__init__(("127.0.0.1", 0), AgentHandler)
        self.lab, self.client, self.runs = lab, client, 0

    def run(self, act, status=0):
        self.act = act
        self.runs += 1
        self.lab.write("registry/bot/prompt.md", f"Run {self.runs}")
        self.report = self.lab.json("run", "bot", "--working-copy", status=status)
        return Lab(self.lab.path).traces(self.report["run"]).traces[0].attempt


class AgentHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        job = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.client.base_url = job["openai_base_url"].removesuffix("/openai")
        self.server.seen = self.server.act(self.server.client)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"output": "code-1000"}')

    def log_message(self, *arguments):
        pass


@pytest.fixture
def agent(tec):
    with httpx.Client() as client, Agent(tec, client) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        tec.configure(limits={"retries": 1, "task": {"calls": 1}})
        tec.start(0, 1, 0).design(agent={"url": f"http://127.0.0.1:{server.server_port}"})
        yield server
        server.shutdown()


class Echo(Handler):
    """Answers all but generations with a 418 that describes the request."""

    def echo(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        said = [self.command, self.path, self.headers["x_mine"], body.hex()]
        self.send(418, json.dumps(said).encode(), {"X-Request-Id": "7"})

    do_GET = do_DELETE = echo

    def do_POST(self):
        if self.path in ("/v1/chat/completions", "/v1/messages"):
            return super().do_POST()
        return self.echo()


def test_what_is_not_a_generation_passes_through_and_uses_no_call(agent, provider):
    provider.RequestHandlerClass = Echo
    sent = [
        ("GET", "openai", "models?after=a..b", b""),
        ("DELETE", "openai", "files/1", b""),
        ("POST", "openai", "embeddings", b'{"model":  "embedder"}'),
        ("POST", "openai", "audio/transcriptions", b"\xff\x00"),
        ("POST", "openai", "threads/1/messages", b"{}"),
        ("POST", "anthropic", "messages/count_tokens", b"{}"),
    ]

    def act(client):
        client.post("openai/chat/completions", json=CHAT)
        mine = {"x_mine": "1"}
        return [client.request(verb, f"{api}/{path}", content=body, headers=mine) for verb, api, path, body in sent]

    spend = agent.run(act).output.spend
    assert (spend.calls, spend.cost > 0) == (1, True)
    for (verb, _, path, body), answer in zip(sent, agent.seen, strict=True):
        assert (answer.status_code, answer.headers["X-Request-Id"]) == (418, "7")
        assert answer.json() == [verb, f"/v1/{path}", "1", body.hex()]


def test_a_client_may_omit_or_double_the_version_and_send_its_body_in_chunks(agent, provider):
    provider.RequestHandlerClass, body = Echo, json.dumps(CHAT | {"max_tokens": 9}).encode()
    for path in ("openai/v1/chat/completions", "anthropic/messages", "anthropic/v1/v1/messages"):
        attempt = agent.run(lambda client, path=path: client.post(path, content=iter([body])))
        assert (agent.seen.status_code, attempt.output.spend.calls) == (200, 1), path


def test_a_rejection_that_the_agent_gets_past_stops_nothing(agent, provider):
    def act(client):
        first = client.post("openai/chat/completions", json=CHAT | {"model": "newer"})
        client.post("openai/chat/completions", json=CHAT)
        return first

    for fault in (retired("newer"), Fault(404), error(400, "Unsupported parameter: 'max_tokens'")):
        provider.script = lambda request, fault=fault: fault if request["model"] == "newer" else None
        assert agent.run(act).score.value == 1
        assert (agent.seen.status_code, agent.seen.content) == (fault.status, fault.body)


def test_an_answer_given_after_an_outage_or_with_no_reply_at_all_is_an_error(agent, provider):
    for fault in (Fault(503), Fault(404), Fault(400)):
        provider.script = lambda request, fault=fault: fault
        assert agent.run(lambda client: client.post("openai/chat/completions", json=CHAT), status=4).error
        assert agent.seen.status_code == fault.status


def test_a_broken_stream_is_an_error_and_is_sent_again_only_if_the_agent_saw_none_of_it(agent, provider):
    provider.is_strict = False  # One body goes to every path.
    chat, messages, responses = "openai/chat/completions", "anthropic/v1/messages", "openai/responses"
    disconnected = {"error": {"message": "Provider disconnected"}}
    broken = [
        (chat, [CHUNK], 1),
        (chat, [CHUNK, disconnected], 1),
        (chat, [disconnected], 2),
        (messages, [START], 1),
        (messages, [START, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}], 1),
        (responses, [{"type": "response.created"}], 1),
        (responses, [{"type": "response.failed", "response": RESPONSE | {"status": "failed"}}], 2),
    ]
    for path, events, times_sent in broken:
        provider.requests.clear()
        provider.script = lambda request, events=events: Fault(200, stream_of(events))
        attempt = agent.run(lambda client, path=path: client.post(path, json=CHAT | {"stream": True}), status=4)
        assert (bool(attempt.error), len(provider.requests)) == (True, times_sent), events
        assert (agent.seen.content, agent.report["spend"]["calls"]) == (stream_of(events), times_sent), events


def test_responses_and_completions_are_metered_with_their_ending(agent, provider):
    provider.is_strict = False  # One body goes to every path.
    cut_off = RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    completion = {"choices": [{"text": "code-1000", "finish_reason": "stop"}], "usage": USAGE}
    replies = [
        ("responses", json.dumps(RESPONSE).encode(), "complete"),
        ("responses", stream_of([{"type": "response.incomplete", "response": cut_off}]), "truncated"),
        ("completions", json.dumps(completion).encode(), "complete"),
    ]
    for path, body, ending in replies:
        provider.script = lambda request, body=body: Fault(200, body)
        output = agent.run(lambda client, path=path: client.post(f"openai/{path}", json={"model": "parcels"})).output
        assert (output.ending, output.spend.tokens, agent.seen.content) == (ending, 11, body)


def test_the_users_no_proxy_is_kept(tec, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "inside.example")
    tec.start(0, 1, 0, new=("--agent", "sh -c 'echo $no_proxy $NO_PROXY'"))
    assert tec.attempt().output.text == "127.0.0.1,inside.example 127.0.0.1,inside.example"


ARGUMENTS = '{"parcel": 7}'
TOOL_USE = {"type": "tool_use", "id": "t1", "name": "weight", "input": {"parcel": 7}}
FUNCTION_CALL = {"type": "function_call", "call_id": "t1", "name": "weight", "arguments": ARGUMENTS}
CHAT_CALL = {"id": "t1", "type": "function", "function": {"name": "weight", "arguments": ARGUMENTS}}
CHAT_TURN = {"role": "assistant", "content": "Let me look.", "tool_calls": [CHAT_CALL]}
BLOCKS = [{"type": "text", "text": "Let me look."}, TOOL_USE]
ITEMS = [
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]},
    FUNCTION_CALL,
]
SHAPES = {
    "openai/chat/completions": (
        {"choices": [{"message": CHAT_TURN, "finish_reason": "tool_calls"}]},
        [CHAT_TURN, {"role": "tool", "tool_call_id": "t1", "content": "3 kg"}],
    ),
    "anthropic/v1/messages": (
        {"content": BLOCKS, "stop_reason": "tool_use"},
        [
            {"role": "assistant", "content": BLOCKS},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "3 kg"}]},
        ],
    ),
    "openai/responses": (
        {"status": "completed", "output": ITEMS},
        [*ITEMS, {"type": "function_call_output", "call_id": "t1", "output": "3 kg"}],
    ),
}


@pytest.mark.parametrize("path", SHAPES)
def test_every_turn_of_an_outside_agent_is_readable(agent, provider, site, path):
    reply, later_turns = SHAPES[path]
    limit = {"max_tokens": 9} if "anthropic" in path else {}
    provider.answer = lambda request: Fault(200, json.dumps(reply | {"model": "parcels", "usage": USAGE}).encode())
    key, first = "input" if "responses" in path else "messages", [{"role": "user", "content": "How heavy?"}]

    def act(client):
        for turns in (first, [*first, *later_turns]):
            client.post(path, json={"model": "parcels", key: turns} | limit).raise_for_status()

    agent.lab.configure(limits={"task": {"calls": 2}})
    agent.run(act)
    shown = text_at(f"{site}bot/runs/{Lab(agent.lab.path).runs('bot')[0].run}")
    said, cost = r"assistant Let me look\. weight\(parcel=7\) →", r"\S+ · \d+ tokens · \S+ m?s"
    answered = rf"{said} 3 kg Call weight\(parcel=7\) Result 3 kg {cost}"
    assert re.search(rf"reply code-1000 .* user How heavy\? {answered} {said} no result", shown), shown


FIRST = stream_of([CHUNK]) + b": ping\n\n"
LAST = stream_of([{"choices": [{"delta": {"content": "-1000"}, "finish_reason": "stop"}]}])
COUNTED = stream_of([{"choices": [], "usage": USAGE}])
DONE = b"data: [DONE]\n\n"
PATIENCE = 60


def stream_in_two(provider, between, last=LAST + COUNTED + DONE):
    """The provider sends FIRST, calls `between`, and sends the rest. With no rest, its connection breaks."""

    class InTwo(Handler):
        def do_POST(self):
            provider.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send(200, FIRST, {"Content-Length": len(FIRST) + len(last or "?")})
            between()
            self.wfile.write(last)
            self.close_connection = True

    provider.RequestHandlerClass = InTwo


def read_stream(client, after_first):
    with client.stream("POST", "openai/chat/completions", json=CHAT | {"stream": True}) as answer:
        received = b""
        for piece in answer.iter_bytes():
            received += piece
            if received == FIRST and after_first() == "enough":
                break
        return received


def test_a_stream_is_passed_on_as_it_comes_and_metered_at_its_end(agent, provider):
    has_first, in_time = threading.Event(), []
    stream_in_two(provider, lambda: in_time.append(has_first.wait(PATIENCE)))
    output = agent.run(lambda client: read_stream(client, has_first.set)).output
    assert (in_time, agent.seen.split()) == ([True], (FIRST + LAST + DONE).split())
    assert (output.spend.tokens, output.calls[0].reply["content"]) == (11, "code-1000")


def test_a_connection_that_breaks_midway_breaks_for_the_agent_and_is_counted(agent, provider):
    def act(client):
        with pytest.raises(httpx.RemoteProtocolError):
            read_stream(client, has_first.set)

    has_first = threading.Event()
    stream_in_two(provider, lambda: has_first.wait(PATIENCE), last=b"")
    assert agent.run(act, status=4).error
    assert (len(provider.requests), agent.report["spend"]["calls"], agent.report["spend"]["cost"]) == (1, 1, None)


def test_a_stream_that_the_agent_leaves_is_a_call_of_unknown_cost(agent, provider):
    is_over = threading.Event()
    stream_in_two(provider, lambda: is_over.wait(PATIENCE))
    output = agent.run(lambda client: read_stream(client, lambda: "enough")).output
    is_over.set()
    assert (output.spend.calls, output.spend.cost, output.calls[0].reply["content"]) == (1, None, "code")


@pytest.mark.parametrize("first_leaves", [False, True])
def test_both_arms_get_one_stream_as_it_comes(provider, tmp_path, first_leaves):
    def arm(after_first):
        capacity = Capacity({DESIGN: design_file(Design(model="openai/parcels"))})
        attempt = RunningAttempt(capacity, View(), Budget(), gateway, tmp_path, Places(), 0, sharing=Sharing(shared))
        with proxy.session_for(attempt) as session, httpx.Client(base_url=session.address, timeout=PATIENCE) as client:
            received = read_stream(client, after_first)
            has_read.set()
        return received.split(), attempt.spend.tokens

    def first_arm_has_a_piece():
        first_has_it.set()
        second_has_it.wait(PATIENCE)
        return "enough" if first_leaves else None

    first_has_it, second_has_it, has_read = threading.Event(), threading.Event(), threading.Event()
    stream_in_two(provider, lambda: (has_read if first_leaves else second_has_it).wait(PATIENCE))
    gateway, shared = Gateway(Settings(id="lab"), Meter()), SharedCalls()
    with closing(Proxy()) as proxy, ThreadPoolExecutor() as pool:
        first = pool.submit(arm, first_arm_has_a_piece)
        assert first_has_it.wait(PATIENCE)
        assert arm(second_has_it.set) == ((FIRST + LAST + DONE).split(), 11)
        assert (first.result()[1], len(provider.requests), gateway.meter.spent.tokens) == (11, 1, 11)


def test_a_request_sent_again_after_a_timeout_joins_the_first_and_two_at_once_do_not(agent, provider):
    def send(client):
        request = client.build_request("POST", "openai/chat/completions", json=CHAT)
        head = f"POST {request.url.path} HTTP/1.1\r\nContent-Length: {len(request.content)}\r\n\r\n"
        connection = socket.create_connection(("127.0.0.1", request.url.port))
        connection.sendall(head.encode() + request.content)
        assert arrived.acquire(timeout=PATIENCE)
        return connection

    def act(client):
        with send(client) as patient:
            send(client).close()
            may_answer.set()
            return client.post("openai/chat/completions", json=CHAT).status_code, patient.makefile().read()

    def slowly(request):
        arrived.release()
        may_answer.wait(PATIENCE)

    arrived, may_answer = threading.Semaphore(0), threading.Event()
    provider.script = slowly
    agent.lab.configure(limits={"task": {"calls": 2}})
    spend = agent.run(act).output.spend
    assert (len(provider.requests), spend.calls, spend.unmetered) == (2, 2, 0)
    assert (agent.seen[0], "code-1000" in agent.seen[1]) == (200, True)


def test_the_providers_own_sdks_stream_through_it(agent, provider):
    import anthropic
    import openai
    from google import genai

    def act(client):
        text = CHAT["messages"][0]["content"]
        with openai.OpenAI(base_url=f"{client.base_url}openai") as sdk:
            chunks = sdk.chat.completions.create(**CHAT, stream=True)
            said = ["".join(chunk.choices[0].delta.content for chunk in chunks)]
        with anthropic.Anthropic(base_url=f"{client.base_url}anthropic") as sdk:
            events = sdk.messages.create(**CHAT, max_tokens=9, stream=True)
            said.append("".join(event.delta.text for event in events if event.type == "content_block_delta"))
        with genai.Client(http_options={"base_url": f"{client.base_url}gemini"}) as sdk:
            chunks = sdk.models.generate_content_stream(model="parcels", contents=text)
            return [*said, "".join(chunk.text or "" for chunk in chunks)]

    agent.lab.configure(limits={"task": {"calls": 3}})
    output = agent.run(act).output
    assert (agent.seen, output.spend.unmetered) == (["code-1000"] * 3, 0)
    assert [call.model for call in output.calls] == ["openai/parcels", "anthropic/parcels", "gemini/parcels"]


def test_googles_sdk_is_recorded_with_its_instruction_and_its_tools(agent, provider):
    from google import genai

    def weight(parcel: int) -> str:
        return f"{parcel} kg"

    def act(client):
        config = {"system_instruction": "Be exact.", "tools": [weight], "max_output_tokens": 50}
        with genai.Client(http_options={"base_url": f"{client.base_url}gemini"}) as sdk:
            return sdk.models.generate_content(model="parcels", contents="How heavy?", config=config).text

    both = calling_each("weight", [{"parcel": 3}, {"parcel": 4}])
    provider.script = lambda request: "7 kg" if len(request["contents"]) > 1 else both
    agent.lab.configure(limits={"task": {"calls": 2}})
    output = agent.run(act).output
    first = output.calls[0]
    assert first.turns == [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "How heavy?"}]
    assert (agent.seen, first.added[0], first.settings["max_tokens"]) == ("7 kg", first.turns[0], 50)
    assert [json.loads(action.result) for action in output.actions] == [{"result": "3 kg"}, {"result": "4 kg"}]


GOOGLES_CALL = "models/parcels:streamGenerateContent"
CONTENTS = {"contents": [{"parts": [{"text": "parcel 1000"}]}]}


def test_an_array_of_googles_counts_thoughts_and_cached_tokens(agent, provider):
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 2, "thoughtsTokenCount": 8}
    thought = {"content": {"parts": [{"text": "Hm.", "thought": True}]}}
    text = {"content": {"parts": [{"text": "code"}]}, "finishReason": "MAX_TOKENS"}
    body = json.dumps([{"candidates": [thought]}, {"candidates": [text], "usageMetadata": usage}]).encode()
    provider.script = lambda request: Fault(200, body)
    agent.lab.configure(prices={"gemini/parcels": {"input": 10, "output": 100, "cached_input": 1}})
    output = agent.run(lambda client: client.post(f"gemini/{GOOGLES_CALL}", json=CONTENTS)).output
    assert (agent.seen.content, output.ending, output.calls[0].reply["content"]) == (body, "truncated", "code")
    assert output.spend.cost == pytest.approx((40 * 10 + 60 + 10 * 100) / 1e6)


def test_a_key_in_the_address_reaches_google_and_nothing_else(agent, provider, caplog):
    class Quoting(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            provider.requests.append((self.path, self.headers["x-goog-api-key"]))
            self.send(400, json.dumps({"error": {"message": f"No: {self.headers['x-goog-api-key']}"}}).encode(), {})

    key, provider.RequestHandlerClass = "only-the-agent-knows", Quoting
    caplog.set_level(logging.INFO, "httpx")
    sent = f"gemini/v1alpha/{GOOGLES_CALL}?key={key}&alt=sse"
    attempt = agent.run(lambda client: client.post(sent, json=CONTENTS), status=4)
    assert provider.requests == [(f"/v1alpha/{GOOGLES_CALL}?alt=sse", key)]
    [logged] = [message for message in caplog.messages if provider.address in message]
    assert ("No: [key]" in attempt.error, key in logged) == (True, False)
    assert not any(key.encode() in path.read_bytes() for path in agent.lab.path.rglob("*") if path.is_file())


def test_a_websocket_and_a_huge_body_are_refused_at_once(agent, provider, monkeypatch):
    def act(client):
        upgrade = client.get("openai/responses", headers={"Upgrade": "websocket", "Connection": "Upgrade"})
        huge = [client.post("openai/files", content=body) for body in (b"x" * 101, iter([b"x" * 100] * 2))]
        return [answer.status_code for answer in (upgrade, *huge)]

    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 100)
    agent.run(act)
    assert (agent.seen, provider.requests) == ([426, 413, 413], [])


def test_what_is_billed_and_no_generation_is_metered_or_makes_the_cost_unknown(agent, provider):
    class Counting(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            choices = [{"message": {"content": "code"}, "finish_reason": "stop"}]
            usage = {"prompt_tokens": 1000} if "embeddings" in self.path else USAGE
            self.send(200, json.dumps({"choices": choices, "usage": usage}).encode(), {})

    def asking(path):
        return lambda client: [client.post(f"openai/{one}", json=CHAT) for one in ("chat/completions", path)]

    provider.RequestHandlerClass, chat = Counting, (9 * 2 + 2 * 8) / 1e6
    costs = {"responses/input_tokens": chat, "embeddings": chat + 0.002, "responses/compact": 2 * chat}
    for path, cost in (costs | {"images/generations": None, "batches": None}).items():
        spend = agent.run(asking(path)).output.spend
        assert (spend.calls, spend.cost) == (1, pytest.approx(cost)), path
    agent.lab.write("registry/bot/prompt.md", "Capped")
    assert "request to batches" in agent.lab("run", "bot", "--working-copy", "--max-cost", "1", status=2)


def test_an_agent_that_passes_the_proxy_by_has_an_unknown_cost_and_a_cap_refuses_it_after_one_attempt(tec):
    started = []
    with httpx.Client() as client, Agent(tec, client) as agent:
        threading.Thread(target=agent.serve_forever, args=(0.02,), daemon=True).start()
        agent.act = started.append
        tec.start(0, 4, 0).design(agent={"url": f"http://127.0.0.1:{agent.server_port}"})
        refusal = tec("run", "bot", "--working-copy", "--max-cost", "0.05", status=2)
        assert (len(started), "came through tec" in refusal, "GOOGLE_GEMINI_BASE_URL" in refusal) == (1, True, True)
        assert "cost unknown" in tec("run", "bot", "--working-copy")
        agent.shutdown()


@pytest.mark.parametrize("calls_its_model", [True, False])
def test_a_verdict_knows_the_cost_of_an_agent_only_if_some_of_its_calls_are_seen(tec, calls_its_model):
    def answer(handler):
        job = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        number = int(re.search(r"\d+", job["task"]["input"])[0])
        if calls_its_model and number % 2:
            client.post(f"{job['openai_base_url']}/chat/completions", json=CHAT)
        said = f"code-{number}" if "Better" in job["files"]["prompt.md"] else "unknown"
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(json.dumps({"output": said, "used": ["prompt.md"]}).encode())

    with httpx.Client() as client, Agent(tec, client) as agent:
        agent.RequestHandlerClass = type("Router", (AgentHandler,), {"do_POST": answer})
        threading.Thread(target=agent.serve_forever, args=(0.02,), daemon=True).start()
        tec.configure(allow_unsandboxed=True)
        tec.start(14, 1, 0).design(agent={"url": f"http://127.0.0.1:{agent.server_port}"})
        tec("rebaseline", "bot", "-m", "Use the agent")
        verdict = tec.gate(tec.propose("Better"))
        agent.shutdown()
    usage = verdict["checks"]["tradeoff"]["figures"]["candidate"]
    assert (bool(usage["cost"]), bool(usage["tokens"])) == (calls_its_model, calls_its_model)


def test_googles_clients_find_the_proxy(tec):
    tec.start(0, 1, 0, new=("--agent", "sh -c 'echo $GOOGLE_GEMINI_BASE_URL $GEMINI_API_BASE'"))
    assert re.fullmatch(r"(http://127\.0\.0\.1:\d+/\S+/gemini) \1", tec.attempt().output.text)
