"""A simulation: the time to serve each view of the review page, with 30 steps and 200 tasks and with ten times both.

python benchmarks/pages.py [--keep FOLDER] [one] [many]

`one` has all its steps in one search, and `many` has five to a search. Each step adds a line to the prompt.
The model is scripted, and the steps are written straight to the registry and the journal, each citing a copy of a run.
"""

import argparse
import gc
import html
import re
import tempfile
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import parse_qs, urljoin, urlsplit
from urllib.request import ProxyHandler, build_opener

from endpoint import endpoint, questions, scripted_lab

from tec_evolve import Lab
from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Attempt, Observer, Spend
from tec_evolve.core.figures import Gain
from tec_evolve.core.provenance import Cluster, OpenScore, Provenance, Rival, RivalOutcome, Run
from tec_evolve.core.record import digest
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import PartEffect
from tec_evolve.evolve.progress import ProgressLog, TaskResults, attempts_key
from tec_evolve.lab.home import Home
from tec_evolve.lab.share.checkout import opened
from tec_evolve.registry.state import Version
from tec_evolve.study.pairs import TOO_FEW
from tec_evolve.study.parts import fewer, parts_of
from tec_evolve.ui import serve

SIZES = (30, 200), (300, 2000)
ROUNDS, COLD_ROUNDS = 15, 3
GAIN = Gain(mean=0.02, low=-0.01, high=0.05)
LOST_PER_STEP = 3
PASSED, FAILED = (1, 1, 1.0), (0, 1, 0.0)
LINK = re.compile(r'href="([/?][^"#]*)')


def percentile(*texts: str) -> int:
    return zlib.crc32("".join(texts).encode()) % 100


def answer(request: dict[str, Any]) -> str:
    """Right on 40% of the questions, and on 80% once the prompt has a rule."""
    share = 80 if "Rule" in str(request["messages"]) else 40
    return "yes" if percentile(request["messages"][-1]["content"]) < share else "no"


def build(folder: Path, steps: int, tasks: int, searches: int) -> None:
    """Only the first candidate is really gated. The others get a copy of its try, and all but the last go live."""
    fifth = tasks // 5
    ranges = {"train": range(2 * fifth), "select": range(2 * fifth, 3 * fifth), "heldout": range(3 * fifth, tasks)}
    splits = {split: questions(numbers) for split, numbers in ranges.items()}
    lab = scripted_lab(folder, "policy: {max_cost_ratio: 1000}", **splits)
    run, on_select = lab.run("agent"), lab.run("agent", split="select")
    attempts = [trace.attempt for one in (run, on_select) for trace in lab.traces(one.run, tasks).traces]
    for search in range(searches):
        with opened(folder, Observer()) as home:
            if search:
                version = home.registry.versions("agent")[-1].id
                home.registry.record(ev.Approved(capacity="agent", version=version, policy=home.policy_digest))
            candidate = add_search(home, run, steps // searches, attempts if search in (0, searches - 1) else [])
            if search:
                copy_first_try(home, candidate)
        if not search:
            verdict = lab.gate(str(candidate))
            assert verdict.verdict == "pass", verdict.checks
    for version in ("agent@v1", str(candidate)):
        for split in ("train", "select"):
            lab.run(version, split=split)


def add_search(home: Home, run: Run, steps: int, attempts: list[Attempt]) -> Version:
    """To save time, `attempts` are stored only for its start and its last ten steps."""
    registry, live = home.registry, home.registry.live("agent")
    capacity, before, search, tried = registry.load(live), live, digest(live.id)[:12], []
    provenance = Provenance(proposer="reflect", search=search, gain=GAIN)
    cluster = Cluster(cause="Says no", about=["question"], tasks=run.failed[:12])
    cited = add_results(home, search, live, run, attempts)
    for number in range(1, steps + 1):
        rule = f"Rule {len(capacity.prompt.splitlines())}: say yes to a question of the kind {capacity.digest[:8]}."
        capacity = capacity.with_files({"prompt.md": f"{capacity.prompt}{rule}\n".encode()})
        rivals = edits_of_step(rule, capacity.digest)
        score = OpenScore(digest=capacity.digest, score=0.4 + number / 1000, tasks=len(run.tasks))
        provenance = provenance.but(runs=[cited], spend=Spend(calls=100 * number), open_scores=[score])
        before = registry.propose(live, capacity, rule, provenance.but(is_step=True, rivals=rivals, cluster=cluster))
        cited = add_results(home, search, before, run, attempts if number > steps - 10 else [])
        provenance = provenance.but(steps=[*provenance.steps, before.id])
        tried += rivals
    with ProgressLog(home.journal, search, live, home.suite("tasks"), {}).running():
        candidate = registry.propose(live, capacity, "Add rules", provenance.but(rivals=tried, runs=[run]))
    parts = fewer(parts_of(capacity))
    effects = [PartEffect(name=part.name, text=part.text, left_out=GAIN, label=TOO_FEW) for part in parts]
    registry.record(ev.Ablated(capacity="agent", version=candidate.id, parts=effects))
    return candidate


def add_results(home: Home, search: str, step: Version, run: Run, attempts: list[Attempt]) -> Run:
    """A score on every open task, and the run that the next step cites."""
    key, tasks = attempts_key(search, step.digest), home.suite("tasks").split(*OPEN_SPLITS)
    results = {task.id: PASSED if percentile(task.id, step.id) < 60 else FAILED for task in tasks}
    home.journal.keep_archive(key, TaskResults(by_task=results))
    for attempt in attempts:
        home.journal.keep_trace(key, attempt)
        home.journal.keep_trace("draft", attempt)
    return home.journal.keep_run(run.but(run=step.id[:8], version=step.label, digest=step.digest), "draft")


def edits_of_step(rule: str, step_digest: str) -> list[Rival]:
    lost = Rival(proposer="reflect", summary=f"Not {rule}", gain=GAIN, outcome=RivalOutcome.NO_HELP)
    kept = lost.but(summary=rule, digest=step_digest, outcome=RivalOutcome.CHOSEN, wrote={"prompt.md": [rule]})
    return [kept, *(lost.but(digest=digest(rule, number)) for number in range(LOST_PER_STEP))]


def copy_first_try(home: Home, candidate: Version) -> None:
    registry, live = home.registry, home.registry.live("agent")
    first = registry.gated(registry.find("agent@v2"))
    assert first and first.case
    bound = first.verdict.bound.but(candidate=candidate.digest, parent=live.digest)
    plan = first.case.plan.but(bound=bound, draw=candidate.id)
    verdict = first.verdict.but(bound=bound, version=candidate.label, parent=live.label)
    registry.record(ev.TryBegun(capacity="agent", version=candidate.id, plan=plan))
    registry.record(first.but(version=candidate.id, verdict=verdict, case=first.case.but(plan=plan)))


@contextmanager
def served(lab: Lab) -> Iterator[tuple[Any, str]]:
    server, address = serve(lab, 0)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server.app, address
    finally:
        server.shutdown()
        server.server_close()


def fetch(address: str) -> str:
    with build_opener(ProxyHandler({})).open(address) as response:
        return str(response.read().decode())


def find_views(lab: Lab) -> dict[str, str]:
    """A path for each kind of view that links lead to from the queue. Of versions and of steps, it is the newest."""
    views: dict[str, tuple[int, str]] = {}
    with served(lab) as (app, root):
        routes, reached = app.url_map.bind("127.0.0.1"), set()
        waiting = [root, f"{root}agent/compare?a=v1&b={lab.log('agent').versions[0].version}"]  # A form leads there.
        while waiting:
            address = waiting.pop(0)
            route, values = routes.match(urlsplit(address).path)
            reached.add(route)
            label = values.get("label", "")
            kind = "baseline" if label == "v1" else {"v": "candidate", "s": "step"}.get(label[:1])
            name = " ".join(filter(None, [route, kind, *(f"?{key}" for key in parse_qs(urlsplit(address).query))]))
            number = int(label[1:] or 0)
            if name not in views or views[name][0] < number:
                views[name] = number, address.removeprefix(root)
                links = {urljoin(address, html.unescape(link)) for link in LINK.findall(fetch(address))}
                waiting += sorted(links, key=lambda link: (len(link), link), reverse=True)  # s10 before s9.
        if missed := {rule.endpoint for rule in app.url_map.iter_rules() if "GET" in rule.methods} - reached:
            raise SystemExit(f"No link leads to these views, so they would not be timed: {', '.join(sorted(missed))}")
    return {name: path for name, (_, path) in sorted(views.items())}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def first_request(lab: Lab, path: str) -> float:
    """To a new server, which has parsed nothing of the lab. Imports and templates are loaded already."""
    gc.collect()
    with served(lab) as (_, root):
        return seconds(partial(fetch, root + path))


def figures(timers: list[Callable[[], float]], rounds: int) -> str:
    """The two take turns, so that other load on the machine falls on both."""
    times = [[timer() for timer in timers] for _ in range(rounds)]
    small, large = map(median, zip(*times, strict=True))
    return f"{1000 * small:6.0f} {1000 * large:6.0f} {large / small:5.1f}"


def compare(labs: list[Lab]) -> None:
    small, large = map(find_views, labs)
    # A short list has no second page, so its first stands in.
    views = {name: (small.get(name) or small[name.partition(" ?")[0]], path) for name, path in large.items()}
    warm = {}
    with served(labs[0]) as (_, small_root), served(labs[1]) as (_, large_root):
        for name, (small_path, large_path) in views.items():
            requests = partial(fetch, small_root + small_path), partial(fetch, large_root + large_path)
            warm[name] = figures([partial(seconds, request) for request in requests], ROUNDS)
    print(f"{'Median ms: small, large, and their ratio':46} {'served':>19}   {'as first request':>19}")
    for name, paths in views.items():
        cold = figures([partial(first_request, *side) for side in zip(labs, paths, strict=True)], COLD_ROUNDS)
        print(f"{name:46} {warm[name]}   {cold}", flush=True)
    reports = [partial(lab.report, lab.log("agent").versions[0].reference, "html") for lab in labs]
    print(f"{'tec report --format html':68} {figures([partial(seconds, report) for report in reports], COLD_ROUNDS)}")


def lab_of(folder: Path, shape: str, steps: int, tasks: int) -> Lab:
    path = folder / f"{shape}-{steps}"
    if not path.exists():
        with endpoint(answer=answer), tempfile.TemporaryDirectory(dir=folder) as unfinished:
            build(Path(unfinished, "lab"), steps, tasks, searches=1 if shape == "one" else steps // 5)
            Path(unfinished, "lab").rename(path)
    return Lab(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["one", "many"])
    parser.add_argument("--keep", type=Path, help="Build the labs in this folder, or use those that are there.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for shape in arguments.shapes:
            print(f"\n{shape}")
            compare([lab_of(folder, shape, *size) for size in SIZES])
