"""Check 5: what the change costs and what it breaks, over all the capacity's suites, is within policy."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from tec_evolve.core.figures import Spread, SuspectedFault, TradeoffFigures, Usage, WorseTask
from tec_evolve.core.settings import Policy
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Check, TaskRef
from tec_evolve.core.wording import count, duration, listing, money, points
from tec_evolve.gate import suspected_faults
from tec_evolve.gate.metrics import broken_guards, metric_results, unmeasured_guard
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT, Arm, CostUnit, Scoreboard, cost_unit, groups_of
from tec_evolve.stats.paired import ROUNDING, harmed_slices
from tec_evolve.stats.summary import mean, percentile, reliability

ARMS = (CANDIDATE, PARENT)
# A task that both versions pass nine times in ten is then taken for lost less than once in a thousand.
MUST_PASS_RUNS = 10
LOST_AT_FEWER_PASSES = 6

Falls = list[tuple[TaskRef, WorseTask]]
CODING_CAPS = {"max_cost_per_task": 10.0, "max_latency": 3600.0}


@dataclass(frozen=True)
class Losses:
    worse: list[WorseTask]
    faults: list[str]
    error: Check | None = None


def check(board: Scoreboard) -> Check:
    found = weigh(board, _net_losses)
    if found.status != "error":
        found = suspected_faults.mixed_models(board, board.setup.guarded) or found
    if found.status == "pass":
        found = suspected_faults.must_pass_not_compared(board) or found
    return found


def weigh(board: Scoreboard, find_losses: Callable[[Scoreboard, list[TaskRef]], Losses]) -> Check:
    """What the scores show, if no fault lies behind them."""
    drawn = [task for task in (*board.plan.tasks, *board.plan.rest) if board.attempts(CANDIDATE, [task])]
    tasks = [*drawn, *board.setup.guarded]
    board.fill("Looking for regressions", ARMS, board.setup.guarded, range(1))
    if errors := board.too_many_errors(ARMS, tasks) or _unchecked_must_pass(board, tasks):
        return errors
    losses = find_losses(board, tasks)
    if losses.error:
        return losses.error
    metrics = metric_results(board) if board.setup.metrics else []
    if unmeasured := unmeasured_guard(board, metrics):
        return unmeasured
    usage = _usage(board, CANDIDATE, drawn)
    unit = cost_unit(board, drawn)
    ratio = _cost_ratio(board, drawn, unit)
    slices = _slices(board, tasks)
    faults = [
        *broken_guards(metrics),
        *losses.faults,
        *_harm(board, harmed_slices(slices), tasks),
        *_over_caps(_caps_of(board), usage, ratio, unit.name),
    ]
    figures = TradeoffFigures(
        candidate=usage,
        parent=_usage(board, PARENT, drawn),
        cost_ratio=ratio,
        produced=board.setup.produced,
        worse=losses.worse,
        slices={name: mean(differences) for name, differences in slices.items()},
    )
    if faults:
        return Check(status="fail", summary=" ".join(faults), figures=figures.as_json())
    summary = f"{_cost_summary(ratio, unit.name)}; {_loss_summary(losses.worse, len(tasks))}."
    return Check(status="pass", summary=summary, figures=figures.as_json())


def _net_losses(board: Scoreboard, tasks: list[TaskRef]) -> Losses:
    """Gains offset losses, and a must_pass task is lost only if it fails clearly more often."""
    falls = falls_among(board, tasks)
    vital, others = [], []
    for task, row in falls:
        if task.must_pass and not board.setup.deterministic:
            vital.append((task, row))
        else:
            others.append((task, row))
    confirm_flips(board, others)
    error = _confirm_must_pass(board, vital)
    worse = [row for _, row in falls]
    is_over_cap = sum(row.kind == "lost" for row in worse) > board.policy.max_losses * len(tasks)
    gained = _confirmed_gains(board, tasks) if is_over_cap else 0
    return Losses(worse, loss_faults(board.policy, worse, gained, len(tasks)), error)


def falls_among(board: Scoreboard, tasks: list[TaskRef]) -> Falls:
    falls = []
    for task in tasks:
        old, new = board.scores(PARENT, task), board.scores(CANDIDATE, task)
        if not old or not new or mean(new) >= mean(old) - ROUNDING:
            continue
        row = WorseTask(
            task=task.full_id,
            split=task.split,
            before=mean(old),
            after=mean(new),
            kind="lower",
            must_pass=task.must_pass,
        )
        falls.append((task, row))
    return falls


def _again(board: Scoreboard, times: int) -> range:
    return range(board.plan.repeats, board.plan.repeats + times)


def confirm_flips(board: Scoreboard, falls: Falls) -> None:
    """A task that flips to failing is run again. It is lost only if it flips again."""
    bar, again = board.policy.pass_score, _again(board, board.plan.repeats)
    flipped = [(task, row) for task, row in falls if row.before >= bar > row.after]
    board.fill("Running flipped tasks again", ARMS, [task for task, _ in flipped], again)
    for task, row in flipped:
        old, new = board.scores(PARENT, task, again), board.scores(CANDIDATE, task, again)
        recovered = mean(new) >= bar
        parent_fails_too = bool(old) and mean(old) < bar
        row.kind = "flaky" if recovered or parent_fails_too else "lost"


def _confirm_must_pass(board: Scoreboard, falls: Falls) -> Check | None:
    """Returns an error if attempts that gave no reply leave it open whether a task is lost."""
    bar, again = board.policy.pass_score, _again(board, MUST_PASS_RUNS)
    suspects = [(task, row) for task, row in falls if row.after < bar <= max(board.scores(PARENT, task))]
    board.fill("Running must_pass tasks again", ARMS, [task for task, _ in suspects], again)
    unsettled = 0
    for task, row in suspects:
        ours = sum(score >= bar for score in board.scores(CANDIDATE, task, again))
        theirs = sum(score >= bar for score in board.scores(PARENT, task, again))
        if not board.can_run(PARENT):
            theirs = MUST_PASS_RUNS
        our_errors = sum(attempt.score is None for attempt in board.attempts(CANDIDATE, [task], again))
        their_faults = sum(one.score is None or one.failed_blank for one in board.attempts(PARENT, [task], again))
        row.kind = "lost" if theirs - (ours + our_errors) >= LOST_AT_FEWER_PASSES else "flaky"
        if row.kind == "flaky" and theirs + their_faults - ours >= LOST_AT_FEWER_PASSES:
            unsettled += 1
    if not unsettled:
        return None
    summary = f"Errors or blank replies leave it open whether it loses {count(unsettled, 'must_pass task')}."
    return suspected_faults.suspected(SuspectedFault.BLANKS, summary)


def _confirmed_gains(board: Scoreboard, tasks: list[TaskRef]) -> int:
    """As with a loss, a task must flip twice. A parent that cannot run has only its old scores."""
    flipped = [task for task in tasks if _is_gained(board, task, board.repeats)]
    again = _again(board, board.plan.repeats)
    board.fill("Running flipped tasks again", ARMS, flipped, again)
    if not board.can_run(PARENT):
        return sum(mean(board.scores(CANDIDATE, task, again)) >= board.policy.pass_score for task in flipped)
    return sum(_is_gained(board, task, again) for task in flipped)


def _is_gained(board: Scoreboard, task: TaskRef, repeats: range) -> bool:
    old, new = board.scores(PARENT, task, repeats), board.scores(CANDIDATE, task, repeats)
    if not old or any(attempt.failed_blank for attempt in board.attempts(PARENT, [task], repeats)):
        return False
    return mean(new) >= board.policy.pass_score > mean(old)


def loss_faults(policy: Policy, worse: list[WorseTask], gained: int, tasks: int) -> list[str]:
    lost = [row for row in worse if row.kind == "lost"]
    vital = [row for row in lost if row.must_pass]
    faults = []
    if vital:
        names = [row.task for row in vital if row.split in OPEN_SPLITS]
        if held_out := len(vital) - len(names):
            names.insert(0, f"{held_out:,} held out")
        faults.append(f"It loses {count(len(vital), 'must_pass task')} ({listing(names, 3)}).")
    if len(lost) - gained > policy.max_losses * tasks:
        gains = f" and gains {gained}" if gained else ""
        cap = f"policy.max_losses is {policy.max_losses:.0%}"
        faults.append(f"It loses {len(lost)} of {count(tasks, 'task')}{gains}; {cap}.")
    return faults


def _cost_ratio(board: Scoreboard, tasks: list[TaskRef], unit: CostUnit) -> float | None:
    """Over the attempts whose usage is known."""
    ours = [unit.of(attempt) for attempt in board.attempts(CANDIDATE, tasks) if not attempt.spend.unmetered]
    theirs = [unit.of(attempt) for attempt in board.attempts(PARENT, tasks) if not attempt.spend.unmetered]
    return mean(ours) / mean(theirs) if ours and any(theirs) else None


def _cost_summary(ratio: float | None, unit: str) -> str:
    if ratio is None:
        return "Cost not compared"
    times = f"{ratio:.2g}" if ratio < 10 else f"{ratio:,.0f}"
    return f"{times}× the parent's {unit} per task"


def _loss_summary(worse: list[WorseTask], tasks: int) -> str:
    summary = f"{len(worse)} of {count(tasks, 'task')} got worse"
    kinds = Counter(task.kind for task in worse)
    if kinds["flaky"]:
        summary += f" ({kinds['lost']} lost, {kinds['flaky']} flaky)"
    return summary


def _unchecked_must_pass(board: Scoreboard, tasks: list[TaskRef]) -> Check | None:
    unchecked = [task for task in tasks if task.must_pass and not board.scores(CANDIDATE, task)]
    if not unchecked:
        return None
    return Check(status="error", summary=f"{count(len(unchecked), 'must_pass task')} ended in an error.")


def _slices(board: Scoreboard, tasks: list[TaskRef]) -> dict[str, list[float]]:
    """The candidate's lead on each of the other suites, and on each tag."""
    members: dict[str, list[TaskRef]] = defaultdict(list)
    for task in tasks:
        if task.suite != board.plan.suite:
            members[_suite_slice(task.suite)].append(task)
        for tag in task.tags:
            members[f"tag {tag}"].append(task)
    return {name: list(board.differences(*ARMS, groups_of(tasks))) for name, tasks in members.items()}


def _suite_slice(suite: str) -> str:
    return f"suite {suite}"


def _harm(board: Scoreboard, harmed: list[str], tasks: list[TaskRef]) -> list[str]:
    """Held-out results by tag stay hidden, so a tag is named by what the open tasks show."""
    suites = {_suite_slice(task.suite) for task in tasks}
    faults = [f"It makes the {name} significantly worse." for name in harmed if name in suites]
    if suites.issuperset(harmed):
        return faults
    faults.append("It makes a tagged slice significantly worse.")
    falls = []
    for name, differences in _slices(board, [task for task in tasks if task.split in OPEN_SPLITS]).items():
        if name not in suites and mean(differences) < 0:
            falls.append((mean(differences), name))
    if falls:
        worst = listing((f"{name} ({points(fall)})" for fall, name in sorted(falls)), 3)
        faults.append(f"Lower on train and select: {worst}.")
    return faults


def _usage(board: Scoreboard, arm: Arm, tasks: list[TaskRef]) -> Usage:
    spends = [attempt.spend for attempt in board.attempts(arm, tasks) if attempt.score is not None]
    if any(spend.calls for spend in spends):
        # The agent does use the proxy, so an attempt with no call needed no model. The cap on a task's cost must hold.
        spends = [spend if spend.calls or spend.unmetered else spend.but(cost=spend.known_cost) for spend in spends]
    has_tokens = all(spend.total_tokens is not None for spend in spends)
    costs = [spend.cost for spend in spends if spend.cost is not None]
    passes = reliability((board.scores(arm, task) for task in tasks), board.policy.pass_score)
    return Usage(
        cost=_spread(costs) if len(costs) == len(spends) else None,
        tokens=_spread([spend.tokens for spend in spends]) if has_tokens else None,
        seconds=_spread([spend.seconds for spend in spends]),
        pass_at_k=passes.pass_at_k,
        pass_all_k=passes.pass_all_k,
    )


def _spread(values: list[float]) -> Spread | None:
    if not values:
        return None
    return Spread(mean=mean(values), median=percentile(values, 0.5), p95=percentile(values, 0.95))


def _caps_of(board: Scoreboard) -> Policy:
    """The default caps are for a reply. A coding task takes minutes, and often dollars."""
    if not board.setup.coding_agent:
        return board.policy
    stated = board.policy.model_dump(include=set(CODING_CAPS), exclude_defaults=True)
    return board.policy.but(**(CODING_CAPS | stated))


def _over_caps(policy: Policy, usage: Usage, ratio: float | None, unit: str) -> list[str]:
    faults = []
    if ratio and ratio > policy.max_cost_ratio:
        faults.append(f"It takes {ratio:.1f}× the parent's {unit}; policy.max_cost_ratio is {policy.max_cost_ratio:g}.")
    if usage.cost and usage.cost.mean > policy.max_cost_per_task:
        cost, cap = money(usage.cost.mean), money(policy.max_cost_per_task)
        faults.append(f"It costs {cost} a task; policy.max_cost_per_task is {cap}.")
    if usage.seconds and usage.seconds.p95 > policy.max_latency:
        slow = duration(usage.seconds.p95)
        faults.append(f"One task in twenty takes {slow} or more; policy.max_latency is {policy.max_latency:g} s.")
    return faults
