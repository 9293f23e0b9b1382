"""Check 5: what the change costs and what it breaks, over all the capacity's suites, is within policy."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Check, TaskRef
from tec_evolve.core.wording import count, duration, listing, money, points
from tec_evolve.gate.costs import cost_unit
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT, Scoreboard, groups_of
from tec_evolve.stats.slices import harmed_slices
from tec_evolve.stats.summary import mean, percentile, reliability

ARMS = (CANDIDATE, PARENT)
Row = dict[str, Any]


def check(board: Scoreboard) -> Check:
    drawn = [task for task in (*board.plan.tasks, *board.plan.rest) if board.of(CANDIDATE, task)]
    tasks = [*drawn, *board.case.guarded]
    board.fill("Looking for regressions", ARMS, board.case.guarded, range(1))
    if errors := board.too_many_errors(ARMS, tasks) or _unchecked_must_pass(board, tasks):
        return errors
    worse = _worse(board, tasks)
    usage = {arm: _usage(board, arm, drawn) for arm in ARMS}
    unit = cost_unit(board, drawn)
    ours, theirs = (mean(map(unit.of, board.all_of(arm, drawn))) for arm in ARMS)
    ratio = ours / theirs if theirs else None
    slices = _slices(board, drawn, board.case.guarded)
    faults = [
        *_losses(board, worse, len(tasks)),
        *_harm(board, harmed_slices(slices), tasks),
        *_over_caps(board, usage[CANDIDATE], ratio, unit.name),
    ]
    cost = (
        f"{ratio:{'.2g' if ratio < 10 else ',.0f'}}× the parent's {unit.name} per task"
        if ratio is not None
        else "Cost not compared"
    )
    lost, flaky = (sum(row["kind"] == kind for row in worse) for kind in ("lost", "flaky"))
    losses = f"{len(worse)} of {count(len(tasks), 'task')} got worse" + f" ({lost} lost, {flaky} flaky)" * bool(flaky)
    figures: dict[str, Any] = {
        **usage,
        "cost_ratio": ratio,
        "produced": board.case.produced.model_dump(),
        "worse": worse,
        "slices": {name: mean(values) for name, values in slices.items()},
    }
    summary = " ".join(faults) or f"{cost}; {losses}."
    return Check(status="fail" if faults else "pass", summary=summary, figures=figures)


def _unchecked_must_pass(board: Scoreboard, tasks: list[TaskRef]) -> Check | None:
    errors = sum(task.must_pass and not board.scores(CANDIDATE, task) for task in tasks)
    return Check(status="error", summary=f"{count(errors, 'must_pass task')} ended in an error.") if errors else None


def _worse(board: Scoreboard, tasks: list[TaskRef]) -> list[Row]:
    """A task that flips to failing is run again. It is lost only if it flips again."""
    bar, again = board.policy.pass_score, range(board.plan.repeats, 2 * board.plan.repeats)
    scored = [(task, board.scores(PARENT, task), board.scores(CANDIDATE, task)) for task in tasks]
    fallen = [(task, mean(old), mean(new)) for task, old, new in scored if old and new and mean(new) < mean(old) - 1e-9]
    flipped = {task.slot: task for task, before, after in fallen if before >= bar > after}
    board.fill("Running flipped tasks again", ARMS, flipped.values(), again)

    def kind(task: TaskRef) -> str:
        if task.slot not in flipped:
            return "lower"
        old, new = board.scores(PARENT, task, again), board.scores(CANDIDATE, task, again)
        return "flaky" if mean(new) >= bar or (old and mean(old) < bar) else "lost"

    return [
        {
            "task": task.slot,
            "split": task.split,
            "before": old,
            "after": new,
            "kind": kind(task),
            "must_pass": task.must_pass,
        }
        for task, old, new in fallen
    ]


def _losses(board: Scoreboard, worse: list[Row], tasks: int) -> list[str]:
    lost, faults = [row for row in worse if row["kind"] == "lost"], []
    if vital := [row["task"] if row["split"] in OPEN_SPLITS else "held out" for row in lost if row["must_pass"]]:
        faults.append(f"It loses {count(len(vital), 'must_pass task')} ({listing(dict.fromkeys(vital), 3)}).")
    if len(lost) > board.policy.max_losses * tasks:
        faults.append(
            f"It loses {len(lost)} of {count(tasks, 'task')}; policy.max_losses is {board.policy.max_losses:.0%}."
        )
    return faults


def _slices(board: Scoreboard, drawn: list[TaskRef], guarded: list[TaskRef]) -> dict[str, list[float]]:
    members: dict[str, list[TaskRef]] = defaultdict(list)
    for task in (*drawn, *guarded):
        for name in [f"suite {task.suite}"] * (task.suite != board.plan.suite) + [f"tag {tag}" for tag in task.tags]:
            members[name].append(task)
    return {name: list(board.differences(*ARMS, groups_of(tasks))) for name, tasks in members.items()}


def _harm(board: Scoreboard, harmed: list[str], tasks: list[TaskRef]) -> list[str]:
    """Held-out results by tag stay hidden, so a tag is named by what the open tasks show."""
    faults = [f"It makes the {name} significantly worse." for name in harmed if name.startswith("suite ")]
    if len(faults) < len(harmed):
        visible = _slices(board, [], [task for task in tasks if task.split in OPEN_SPLITS])
        falls = sorted((mean(values), name) for name, values in visible.items() if name.startswith("tag "))
        worst = listing((f"{name} ({points(fall)})" for fall, name in falls if fall < 0), 3)
        faults.append(
            "It makes a tagged slice significantly worse." + f" Lower on train and select: {worst}." * bool(worst)
        )
    return faults


def _usage(board: Scoreboard, arm: str, tasks: list[TaskRef]) -> Row:
    spends = [sample.spend for sample in board.all_of(arm, tasks) if sample.score is not None]
    costs = [spend.cost for spend in spends if spend.cost is not None]
    amounts = {
        "cost": costs if len(costs) == len(spends) else [],
        "tokens": [float(spend.tokens) for spend in spends],
        "seconds": [spend.seconds for spend in spends],
    }
    spread = {
        name: {"mean": mean(values), "median": percentile(values, 0.5), "p95": percentile(values, 0.95)}
        if values
        else None
        for name, values in amounts.items()
    }
    return spread | asdict(reliability((board.scores(arm, task) for task in tasks), board.policy.pass_score))


def _over_caps(board: Scoreboard, usage: Row, ratio: float | None, unit: str) -> list[str]:
    policy, faults = board.policy, []
    if ratio and ratio > policy.max_cost_ratio:
        faults.append(f"It takes {ratio:.1f}× the parent's {unit}; policy.max_cost_ratio is {policy.max_cost_ratio:g}.")
    if usage["cost"] and (cost := usage["cost"]["mean"]) > policy.max_cost_per_task:
        faults.append(f"It costs {money(cost)} a task; policy.max_cost_per_task is {money(policy.max_cost_per_task)}.")
    if usage["seconds"] and (slow := usage["seconds"]["p95"]) > policy.max_latency:
        faults.append(
            f"One task in twenty takes {duration(slow)} or more; policy.max_latency is {policy.max_latency:g} s."
        )
    return faults
