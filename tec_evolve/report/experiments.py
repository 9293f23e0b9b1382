"""An experiment's results."""

from tec_evolve.core.wording import count, duration, listing, money, spent
from tec_evolve.experiments.results import ArmResult, Experiment
from tec_evolve.report.screen import Piece, Screen, interval


def experiment(screen: Screen, result: Experiment) -> None:
    screen.say((result.plan, "bold"), f": {result.description}" * bool(result.description))
    budget = listing(
        f"{amount:g} {name.removesuffix('s') if amount == 1 else name}" for name, amount in result.budget.items()
    )
    varied = f"The arms differ only in {listing(result.varied)}" if result.varied else "The arms have the same design"
    screen.say((f"{listing(result.models)}. {varied}. Each attempt may spend {budget}.", "dim"))
    for search in result.searches:
        screen.heading(f"The search for {search.arm}, on {count(search.designs[0].select_tasks, 'training task')}")
        screen.table([f"{one.select_score:.0%}", one.outcome, one.summary] for one in search.designs)
        screen.say((f"It took {spent(search.spend)}, which the figures below leave out.", "dim"), indent=2)
    for suite in dict.fromkeys(arm.suite for arm in result.arms):
        arms = [arm for arm in result.arms if arm.suite == suite]
        screen.heading(f"{suite}, {count(arms[0].tasks, 'task')}")
        screen.table(map(_quality, arms), ("arm", "score", "pass@k", "pass^k", "gain in points", "against"))
        screen.say()
        header = ("per attempt", "calls", "tokens", "cost", "latency", "bound", "waiting", "duplicated")
        screen.table((_cost(arm, result.is_priced) for arm in arms), header)
        for sentence in _findings(arms):
            screen.say(sentence, indent=2)
    screen.say()
    screen.notes(result.notes)
    screen.say(("* On the frontier: no other arm scores as much for less. 90% intervals. Median times.", "dim"))
    screen.say((f"This run paid for {spent(result.spend)}.", "dim"), f" The plot is in {result.plot}")


def _quality(arm: ArmResult) -> list[Piece]:
    k = len(arm.pass_at_k)
    reliability = [f"{shares[-1]:.0%} (k={k})" * (k > 1) for shares in (arm.pass_at_k, arm.pass_all_k)]
    style = "" if not arm.gain else "green" if arm.gain.low > 0 else "red" if arm.gain.high < 0 else ""
    name = (arm.arm + " *" * arm.on_frontier, "bold" * arm.on_frontier)
    return [name, f"{arm.score:.0%}", *reliability, (interval(arm.gain), style), (arm.against or "", "dim")]


def _cost(arm: ArmResult, is_priced: bool) -> list[Piece]:
    times = [duration(seconds) if seconds >= 0.005 else "0" for seconds in (arm.latency, arm.bound, arm.waiting)]
    amounts = [f"{arm.calls / arm.attempts:.1f}", f"{arm.tokens:,.0f}", money(arm.cost) * is_priced]
    return [arm.arm, *amounts, *times, f"{arm.duplicated:.0%}"]


def _findings(arms: list[ArmResult]) -> list[str]:
    findings = [
        f"{arm.arm} {'beats' if arm.gain.low > 0 else 'loses to'} {arm.against}."
        for arm in arms
        if arm.gain and (arm.gain.low > 0 or arm.gain.high < 0)
    ] or ["These tasks do not separate the arms' scores."] * (len(arms) > 1)
    for arm in arms:
        findings += [f"{arm.arm}: {count(arm.unanswered, 'attempt')} ran out of budget or had a step fail."] * bool(
            arm.unanswered
        )
        findings += [f"{arm.arm}: {count(arm.errors, 'attempt')} had errors, and are left out."] * bool(arm.errors)
    return findings
