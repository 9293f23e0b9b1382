import compileall
import gc
import os
import shutil
import sqlite3
import sys
import threading
from pathlib import Path

import cores
import pytest
import request_types
from driver import MODEL, Driver
from hypothesis import HealthCheck, settings
from provider import Provider, Shortcut
from templates import build_or_copy

import tec_evolve
from tec_evolve import Lab
from tec_evolve.models.providers import direct
from tec_evolve.registry import store
from tec_evolve.ui import serve

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# One process imports every large library, and each full collection walks all of their objects.
gc.set_threshold(50_000)
KEY = "sk-test-0123456789abcdef"
# The tests in these folders make every model call over HTTP.
OVER_HTTP = ("tests", "engine", "models", "released")


def pytest_configure(config):
    """Where Python is told to write no bytecode, each command that a test starts would compile the package again."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(Path(tec_evolve.__file__).parent, quiet=2)
        request_types.schemas()  # Now, so that no request waits for it.


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_docs.py", "test_real_agents.py"))


@pytest.fixture(scope="session", autouse=True)
def one_core(worker_id):
    if worker_id != "master":
        cores.use_one(int(worker_id.removeprefix("gw")))


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test cuts the power. A command that runs in a process of its own still waits."""
    connect = sqlite3.connect

    def keep_it_off(action, name, *details):
        return sqlite3.SQLITE_IGNORE if (action, name) == (sqlite3.SQLITE_PRAGMA, "synchronous") else sqlite3.SQLITE_OK

    def connect_without_sync(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA synchronous=OFF")
        connection.set_authorizer(keep_it_off)
        return connection

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        patch.setattr(sqlite3, "connect", connect_without_sync)
        patch.setitem(store.SETTINGS, "core.fsync", "none")
        yield


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test can reach a real provider or tracking server, or depend on who runs it."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "MLFLOW_TRACKING", "GIT_", "FORCE_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Proposer")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "proposer@example.com")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def provider(monkeypatch, request):
    server = Provider()
    if request.path.parent.name not in OVER_HTTP or request.path.name == "test_docs.py":
        shortcut = Shortcut(server, KEY, direct.client)
        monkeypatch.setattr(direct, "client", lambda: shortcut)
    monkeypatch.setenv("OPENAI_API_BASE", f"{server.address}/v1")
    monkeypatch.setenv("ANTHROPIC_API_BASE", server.address)
    monkeypatch.setenv("GEMINI_API_BASE", f"{server.address}/v1beta")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    yield server
    server.close()
    assert not server.refusals, "The real API refuses these. A test that expects that clears the list."


@pytest.fixture
def tec(tmp_path, provider):
    """An empty lab on the scripted provider."""
    driver = Driver(tmp_path / "lab")
    prices = {MODEL: {"input": 2, "output": 8}, "openai/strong": {"input": 4, "output": 16}}

    def build():
        driver("init")
        driver.configure(mlflow=False, deterministic=list(prices), prices=prices, limits={"retry_seconds": 0})

    build_or_copy(driver.path, "empty", build, parts=["."])
    return driver


@pytest.fixture
def lab(tec):
    """With the suite `parcels` and the capacity `bot`."""
    return tec.start()


@pytest.fixture
def site(tec):
    """The address of the lab's review page."""
    server, address = serve(Lab(tec.path), 0)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield address
    server.shutdown()


@pytest.fixture(scope="module")
def browser():
    """With its back-forward cache on, as people have it."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), ignore_default_args=["--disable-back-forward-cache"]
        )


@pytest.fixture
def tab(browser, site):
    """A browser's tab, in which paths are relative to the review page."""
    with browser.new_context(base_url=site) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()
