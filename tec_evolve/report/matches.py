"""Which capacity suits a task, and whether choosing pays."""

from tec_evolve.core.wording import count, money, spent
from tec_evolve.lab.matching.matcher import Fit, Match
from tec_evolve.lab.matching.measure import MatchTrial
from tec_evolve.report.screen import Screen, interval

SHOWN = 10


def match(screen: Screen, result: Match) -> None:
    if not result.capacity:
        screen.say(("No capacity suits this task. ", "bold yellow"), result.why)
        return
    screen.say((f"{result.capacity}@{result.version}", "bold green"), f". {result.why}")
    screen.say((f"Nearest: {result.nearest}", "dim"))
    screen.say()
    screen.table(map(_row, result.ranking[:SHOWN]), ("capacity", "chance", "per task", "because it"))


def _row(fit: Fit) -> list[str]:
    cost = money(fit.cost) if fit.cost else f"{fit.tokens:,.0f} tokens" if fit.tokens else "unknown"
    return [fit.capacity, f"{fit.expected:.0%}", cost, "; ".join(fit.reasons)]


def trial(screen: Screen, result: MatchTrial) -> None:
    finding = "beats" if result.gain.low > 0 else "loses to" if result.gain.high < 0 else "cannot be told from"
    screen.say(
        (f"Matching {finding} the best single capacity, {result.best_single}", "bold"), f": {interval(result.gain)}."
    )
    screen.say()
    alone = ([f"always {one.capacity}", f"{one.score:.0%}", f"{one.chosen:,}"] for one in result.capacities)
    rows = [["matched", f"{result.score:.0%}", ""], *alone, ["always the right one", f"{result.ceiling:.0%}", ""]]
    screen.table(rows, (count(result.tasks, "select task"), "score", "matched to it"))
    screen.say()
    screen.say((f"It learnt from train tasks only. This run paid for {spent(result.spend)}.", "dim"))
