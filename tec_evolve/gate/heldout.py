"""Check 4: on held-out tasks, the candidate does what its goal says."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from tec_evolve.core.attempt import Spend, total
from tec_evolve.core.verdict import Check, Gain, Status, TaskRef
from tec_evolve.core.wording import count, points
from tec_evolve.gate.costs import cost_unit
from tec_evolve.gate.scoreboard import ANCHOR, CANDIDATE, PARENT, Group, Scoreboard, groups_of, vote_arm
from tec_evolve.stats import betting
from tec_evolve.stats.paired import decide
from tec_evolve.stats.power import tasks_needed
from tec_evolve.stats.summary import gain_of, mean

MATCHED_ABOVE = 2
LARGEST_VOTE = 50
SMALLEST_SAVING = 0.01
# An estimate near the line would ask for millions of tasks; the forecast assumes at least this distance.
NEAREST_FORECAST = 0.02
TITLE = "Held-out tasks"


@dataclass(frozen=True)
class Duel:
    """The candidate against one other arm."""

    other: str
    won: bool
    groups: list[Group]
    gain: Gain
    mean_square: float

    @property
    def tasks(self) -> list[TaskRef]:
        return [task for group in self.groups for task in group]

    def __str__(self) -> str:
        interval = f"{points(self.gain.low)} to {points(self.gain.high)}"
        return f"{points(self.gain.mean)} points ({interval}) on {count(len(self.groups), 'task')}"


def check(board: Scoreboard) -> Check:
    return {"better": _better, "cheaper": _cheaper, "required": _required}[board.plan.goal](board)


def _better(board: Scoreboard) -> Check:
    duel = _duel(board, PARENT)
    if errors := board.too_many_errors([CANDIDATE, PARENT], duel.tasks):
        return errors
    if not duel.won:
        return _unproven(board, duel, duel, "")
    if stopped := _harm_to_the_rest(board, duel):
        return stopped
    where = f" tagged {board.plan.target}" if board.plan.target else ""
    passed = _result(board, "pass", f"Better: {duel}{where}.", duel)
    if not (size := vote_size(*_spent(board, duel.tasks))):
        return passed
    if not all(sample.votable for sample in board.all_of(PARENT, duel.tasks) if sample.score is not None):
        return passed.but(
            notes=["It spends over twice as much. Its answers cannot be voted on, so the cost cap applies."]
        )
    matched = _duel(board, vote_arm(size), finish=False)
    if errors := board.too_many_errors([matched.other], matched.tasks):
        return errors
    if not matched.won:
        return _unproven(board, duel, matched, f" over the parent with the same budget (a vote of {size})")
    return passed.but(notes=[f"It also beats the parent with the same budget (a vote of {size}): {matched}."])


def _unproven(board: Scoreboard, duel: Duel, lost: Duel, against: str) -> Check:
    if lost.gain.high < board.policy.min_gain:
        return _result(board, "fail", f"{'A loss' if lost.gain.high < 0 else 'No useful gain'}{against}: {lost}.", duel)
    return _inconclusive(board, f"No gain shown{against}: {lost}.", duel, lost, null=0)


def _inconclusive(board: Scoreboard, summary: str, duel: Duel, lost: Duel, null: float) -> Check:
    distance = max(abs(lost.gain.mean - null), NEAREST_FORECAST)
    needed = tasks_needed(distance, lost.mean_square, betting.alpha_of_try(board.plan.number + 1))
    needed = max(needed, len(groups_of(board.plan.tasks)) + 1)
    result = _result(board, "inconclusive", f"{summary} About {needed:,} held-out tasks would settle it.", duel)
    return result.but(figures=result.figures | {"tasks_needed": needed})


def _cheaper(board: Scoreboard) -> Check:
    margin, other = board.policy.margin, ANCHOR if board.case.anchor else PARENT
    duel = _duel(board, other, null=-margin, also=[PARENT])
    if errors := board.too_many_errors([CANDIDATE, PARENT, other], duel.tasks):
        return errors
    if not duel.groups:
        return Check(
            status="inconclusive", summary=f"{board.case.anchor} cannot run, and has no scores on these tasks."
        )
    against = f"{duel} against {board.case.anchor or 'its parent'}"
    unit = cost_unit(board, duel.tasks)
    costs = [[sum(map(unit.of, board.all_of(arm, group))) for arm in (CANDIDATE, PARENT)] for group in duel.groups]
    ours, theirs = sum(pair[0] for pair in costs), sum(pair[1] for pair in costs)
    if ours >= theirs * (1 - SMALLEST_SAVING):
        return _result(board, "fail", f"It is not cheaper than its parent, in {unit.name}.", duel)
    saving = f"{1 - ours / theirs:.0%} cheaper in {unit.name}"
    if duel.gain.high < -margin:
        return _result(board, "fail", f"{saving}, but over {100 * margin:g} points worse: {against}.", duel)
    if not duel.won:
        summary = f"{saving}, but a loss of {100 * margin:g} points is not ruled out: {against}."
        return _inconclusive(board, summary, duel, duel, null=-margin)
    if not betting.wins(((b > a) - (a > b) for a, b in costs), len(costs), board.plan.alpha):
        return _result(board, "inconclusive", f"{saving} in all, but not on enough tasks to rule out chance.", duel)
    return _harm_to_the_rest(board, duel) or _result(board, "pass", f"{saving}, and no worse: {against}.", duel)


def _required(board: Scoreboard) -> Check:
    groups = groups_of(board.plan.tasks)
    comparable = [group for group in groups if PARENT not in board.case.old_arms or board.all_of(PARENT, group)]
    if not comparable:
        return _without_comparison(board, groups)
    harm, used = betting.Bet(len(comparable), betting.PROMISE), []
    with closing(board.measure(TITLE, [CANDIDATE, PARENT], comparable)) as measured:
        for group in measured:
            used.append(group)
            harm.observe(-next(board.tested_differences(PARENT, [group])))
            if harm.won:
                break
    duel = _summed_up(board, PARENT, not harm.won, used, len(comparable), betting.PROMISE)
    if errors := board.too_many_errors([CANDIDATE, PARENT], duel.tasks):
        return errors
    old = " The parent cannot run any more, so its old scores stand in." * (PARENT in board.case.old_arms)
    if harm.won:
        return _result(board, "fail", f"It does harm: {duel}.{old}", duel)
    worst = (
        f"a loss of up to {-100 * duel.gain.low:.1f} is not ruled out" if duel.gain.low < 0 else "no gain is claimed"
    )
    return _harm_to_the_rest(board, duel) or _result(board, "pass", f"No harm shown: {duel}; {worst}.{old}", duel)


def _without_comparison(board: Scoreboard, groups: list[Group]) -> Check:
    board.fill(TITLE, [CANDIDATE], board.plan.tasks)
    score = board.score(CANDIDATE, groups)
    summary = f"It scores {score:.0%}. The parent cannot run and has no stored scores, so no loss is ruled out."
    return board.too_many_errors([CANDIDATE], board.plan.tasks) or Check(
        status="pass" if score else "fail", summary=summary, figures={"candidate": score, "tasks": len(groups)}
    )


def _duel(board: Scoreboard, other: str, null: float = 0.0, finish: bool = True, also: Iterable[str] = ()) -> Duel:
    groups = groups_of(board.plan.tasks)
    if other in board.case.old_arms:
        groups = [group for group in groups if board.all_of(other, group)]
    arms, alpha = list(dict.fromkeys([CANDIDATE, other, *also])), board.plan.alpha
    with closing(board.measure(TITLE if finish else "The parent, with the same budget", arms, groups)) as measured:
        decision = decide(board.tested_differences(other, measured), len(groups), alpha, null, finish)
    return _summed_up(board, other, decision.won, groups[: decision.used], len(groups), alpha, null)


def _summed_up(
    board: Scoreboard, other: str, won: bool, used: list[Group], horizon: int, alpha: float, null: float = 0.0
) -> Duel:
    tested = list(board.tested_differences(other, used))
    bounds, scored = gain_of(tested, alpha, horizon, null), mean(board.differences(CANDIDATE, other, used))
    gain = Gain(mean=scored, low=bounds.low, high=max(scored, bounds.high))
    return Duel(other, won, used, gain, mean(difference**2 for difference in tested))


def _harm_to_the_rest(board: Scoreboard, duel: Duel) -> Check | None:
    rest = board.plan.rest
    board.fill("Held-out tasks outside the target", [CANDIDATE, PARENT], rest)
    if errors := board.too_many_errors([CANDIDATE, PARENT], rest):
        return errors
    differences = list(board.tested_differences(PARENT, groups_of(rest)))
    if not differences or not betting.shows_harm(differences, betting.PROMISE):
        return None
    summary = f"It harms the tasks outside the tag {board.plan.target}: {points(mean(differences))} points."
    return _result(board, "fail", summary, duel)


def _spent(board: Scoreboard, tasks: list[TaskRef]) -> list[Spend]:
    return [total(sample.spend for sample in board.all_of(arm, tasks)) for arm in (CANDIDATE, PARENT)]


def vote_size(ours: Spend, theirs: Spend) -> int | None:
    """How many samples give the parent the candidate's budget, when that is over twice its own."""
    ratio = max(ours.calls / max(1, theirs.calls), ours.output_tokens / max(1, theirs.output_tokens))
    return min(math.ceil(ratio), LARGEST_VOTE) if ratio > MATCHED_ABOVE and theirs.calls else None


def _result(board: Scoreboard, status: Status, summary: str, duel: Duel) -> Check:
    return Check(
        status=status,
        summary=summary,
        figures={
            "gain": duel.gain.model_dump(),
            "candidate": board.score(CANDIDATE, duel.groups),
            "parent": board.score(duel.other, duel.groups),
            "tasks": len(duel.groups),
            "horizon": len(groups_of(board.plan.tasks)),
        },
    )
