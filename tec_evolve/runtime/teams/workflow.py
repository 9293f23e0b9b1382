"""Run a workflow's steps through the scheduler. The last entry in the last step's store is the reply."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from tec_evolve.core.attempt import Entry, Output, Timing
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.task import View
from tec_evolve.core.wording import excerpt
from tec_evolve.core.workflow import COPY, MOST_COPIES, VOTE, Step, Workflow
from tec_evolve.host.schedule import Room, Schedule
from tec_evolve.runtime.episode import Episode, OverBudget
from tec_evolve.runtime.teams import supervisor
from tec_evolve.runtime.teams.acceptance import Piece, missed, until_accepted
from tec_evolve.runtime.teams.code import CodeRun, vote
from tec_evolve.runtime.teams.crew import Crew, Order
from tec_evolve.runtime.teams.delegation import run_agent
from tec_evolve.runtime.teams.views import Stores, followed_by, marked, share_of, shown, with_input


@dataclass(eq=False)
class Node:
    step: Step
    agent: Capacity
    needs: dict[str, "Node"]
    height: int = 0

    @property
    def identity(self) -> str:
        return self.step.name

    def upstream(self) -> Mapping[str, "Node"]:
        return self.needs


@dataclass
class Done:
    entries: list[Entry] = field(default_factory=list)
    outputs: list[Output] = field(default_factory=list)
    ending: str = "complete"
    path: float = 0.0
    """Seconds of the longest chain that ends with it."""
    fault: Output | None = None


def run_workflow(episode: Episode, workflow: Workflow) -> Output:
    crew, started = Crew(episode, episode.gateway.settings.limits.workers), time.monotonic()
    results = _run_steps(crew, workflow.steps, episode.capacity.step_agents, {}, "")
    files: dict[str, str] = {}
    for done in results:
        for output in done.outputs:
            episode.adopt(output)
            files |= output.files
        episode.transcript += done.entries
    path = max(done.path for done in results)
    work = sum(output.spend.seconds for done in results for output in done.outputs)
    elapsed = time.monotonic() - started
    timing = Timing(workers=crew.workers, elapsed=elapsed, work=work, critical_path=path, waiting=crew.waiting)
    # Not the clock's time, which a rate limit or a restart would change.
    episode.spend = episode.spend.but(seconds=timing.bound)
    return episode.output(*_reply(episode, workflow, results), files).but(timing=timing)


def _reply(episode: Episode, workflow: Workflow, results: list[Done]) -> tuple[str, str]:
    try:
        episode.check_budget()
    except OverBudget as spent:
        return "", str(spent)
    if fault := next((done.fault for done in results if done.fault), None):
        return fault.text, fault.ending
    writers = zip(workflow.steps, results, strict=True)
    answers = [done for step, done in writers if step.store == workflow.steps[-1].store and done.entries]
    if not answers:
        return f"No step wrote an answer to {workflow.steps[-1].store}: each was skipped, or gave nothing.", "failed"
    return answers[-1].entries[-1].text, answers[-1].ending


def _run_steps(crew: Crew, steps: Sequence[Step], agents: Sequence[Capacity], given: Stores, prefix: str) -> list[Done]:
    nodes: list[Node] = []
    for step, agent in zip(steps, agents, strict=True):
        above = (node for node in nodes if node.step.store in step.reads or node.step.name in step.after)
        nodes.append(Node(step, agent, {node.step.name: node for node in above}))
    # A step only waits for its calls here; the crew holds those to the number of workers.
    schedule = Schedule(partial(_run_step, crew, given, prefix), Room[Node](len(nodes)))
    try:
        return [done for done, _ in schedule.run(nodes, len(nodes))]
    except BaseException:
        crew.halt.set()
        raise
    finally:
        schedule.close(None)


def _run_step(crew: Crew, given: Stores, prefix: str, node: Node, upstream: dict[str, Done]) -> Done:
    step, stores = node.step, {name: list(given.get(name, [])) for name in node.step.reads}
    for name, done in upstream.items():
        if (store := node.needs[name].step.store) in stores:
            stores[store] += done.entries
    done = Done(fault=next((done.fault for done in upstream.values() if done.fault), None))
    last = {name: entries[-1].text.casefold() for name, entries in stores.items() if entries}
    if not done.fault and all(text.casefold() in last.get(store, "") for store, text in step.when.items()):
        kind = _run_code if step.code else _supervise if step.packages else _run_copies
        done = kind(crew, step.but(name=prefix + step.name), node.agent, stores)
    done.path += max((one.path for one in upstream.values()), default=0)
    done.fault = done.fault or next((output for output in done.outputs if output.fault), None)
    return done


def _view(task: View, step: Step, stores: Stores, copy: int = 1, entry: Entry | None = None) -> View:
    others = shown(one for store in step.stores_seen for one in stores[store])
    share = share_of(task, step.visible)
    return followed_by(with_input(share, entry) if entry else share, [*others, COPY.sub(str(copy), step.ask)])


def _run_copies(crew: Crew, step: Step, agent: Capacity, stores: Stores) -> Done:
    inputs: Sequence[Entry | None] = stores[step.each] if step.each else [None] * step.copies
    if len(inputs) > MOST_COPIES:
        return _failed(step, f"{step.each} holds over {MOST_COPIES} entries")
    orders = [
        Order(
            f"{step.name} {copy}" if step.each or step.copies > 1 else step.name,
            agent,
            _view(crew.lead.view, step, stores, copy, entry),
            run_agent,
        )
        for copy, entry in enumerate(inputs, 1)
    ]
    gaps_in = partial(missed, crew, step.accept) if step.accept else None
    with ThreadPoolExecutor(crew.workers) as pool:
        run = partial(until_accepted, crew, gaps_in=gaps_in, reopen=step.reopen, ready_at=time.monotonic())
        return _side_by_side(list(pool.map(run, orders)))


def _side_by_side(pieces: list[Piece]) -> Done:
    return Done(
        entries=[piece.entry for piece in pieces],
        outputs=[output for piece in pieces for output in piece.outputs],
        ending=pieces[-1].result.ending if pieces else "complete",
        path=max((sum(output.spend.seconds for output in piece.outputs) for piece in pieces), default=0),
    )


def _supervise(crew: Crew, step: Step, agent: Capacity, stores: Stores) -> Done:
    task = crew.lead.view
    order = Order(step.name, agent, followed_by(_view(task, step, stores), [supervisor.request_for_plan(step, task)]))
    plan = until_accepted(
        crew, order, lambda piece: supervisor.gaps_in_plan(piece.result.text, step, task), step.reopen
    )
    done = _side_by_side([plan])
    if plan.status == "accepted":
        packages = supervisor.packages_in(plan.result.text, step, task)
        results = _run_steps(crew, packages, [agent] * len(packages), stores, f"{step.name} / ")
        done.entries = [entry for result in results for entry in result.entries]
        done.outputs += [output for result in results for output in result.outputs]
        done.path += max(result.path for result in results)
    return done


def _run_code(crew: Crew, step: Step, agent: Capacity, stores: Stores) -> Done:
    if step.code == VOTE:
        cast = [entry for store in step.stores_seen for entry in stores[store]]
        counted = [entry for entry in cast if entry.status != "unmet"] or cast
        return Done([Entry(step=step.name, text=vote([entry.text for entry in counted]))])
    seen = {store: list(map(marked, stores[store])) for store in step.stores_seen}
    code = CodeRun(crew, step, agent, share_of(crew.lead.view, step.visible))
    code.run(seen)
    done = _failed(step, code.fault) if code.fault else Done()
    names = [step.name] if len(code.texts) == 1 else [f"{step.name} {n + 1}" for n in range(len(code.texts))]
    done.entries = [Entry(step=name, text=text) for name, text in zip(names, code.texts, strict=True)]
    done.outputs = [output for outputs in code.rounds for output in outputs]
    done.path = code.seconds + sum(max(output.spend.seconds for output in outputs) for outputs in code.rounds)
    return done


def _failed(step: Step, why: str) -> Done:
    """The design is at fault and not the provider, so it is scored."""
    return Done(fault=Output(text=f"The step {step.name} failed: {excerpt(why, 300)}", ending="failed"))
