"""Check 7: put each changed component back in turn. None may be harmful, and the claimed one must earn its credit."""

from contextlib import closing
from functools import partial
from typing import Any

from tec_evolve.core.verdict import Check
from tec_evolve.core.wording import listing
from tec_evolve.gate.scoreboard import CANDIDATE, PARENT, Scoreboard, groups_of, reverted_arm
from tec_evolve.stats.betting import PROMISE, Bet, holm, shows_harm, wins
from tec_evolve.stats.paired import decide
from tec_evolve.stats.summary import mean

CARRIES, NO_EFFECT, HARMFUL, UNTESTED = "carries the gain", "no measurable effect", "harmful", "cannot be put back"


def check(board: Scoreboard) -> Check:
    components, groups = board.case.components, groups_of(board.plan.tasks)
    notes = ["`tec ablate` shows which of the workflow's steps carry anything."] * ("workflow" in components)
    if len(components) == 1:
        label = CARRIES if board.plan.goal == "better" else "is the whole change"
        effect = {"label": label, "gain": mean(board.differences(CANDIDATE, PARENT, groups))}
        summary = f"Only {components[0]} changed, so putting it back gives the parent: it {label}."
        figures: dict[str, Any] = {"effects": {components[0]: effect}}
        return Check(status="pass", summary=summary, notes=notes, figures=figures)
    testable = [name for name in components if reverted_arm([name]) not in board.case.old_arms]
    leads = {name: _lead_over_version_without(board, [name]) for name in testable}
    miscredited = _is_miscredited(board)
    arms = [reverted_arm(names) for names in (*([name] for name in testable), board.case.claim)]
    if errors := board.too_many_errors(arms, board.plan.tasks):
        return errors
    harmful = holm({name: partial(shows_harm, lead, horizon=len(groups)) for name, lead in leads.items()}, PROMISE)
    labels = dict.fromkeys(components, UNTESTED)
    for name, lead in leads.items():
        labels[name] = HARMFUL if name in harmful else CARRIES if wins(lead, len(groups), PROMISE) else NO_EFFECT
    effects: dict[str, Any] = {name: {"label": labels[name], "gain": mean(leads.get(name, []))} for name in components}
    if harmful:
        summary = f"{listing(harmful)} is harmful: the version without it does significantly better."
    elif miscredited:
        summary = f"The gain is credited to {listing(board.case.claim)}, but it is there without that change."
    else:
        summary = "; ".join(f"{name}: {label}" for name, label in labels.items()) + "."
    failed = harmful or miscredited
    return Check(status="fail" if failed else "pass", summary=summary, notes=notes, figures={"effects": effects})


def _lead_over_version_without(board: Scoreboard, components: list[str]) -> list[float]:
    """Stops as soon as the components are shown to help or to harm, or when neither can be shown any more."""
    arm, groups, lead = reverted_arm(components), groups_of(board.plan.tasks), []
    helps, harms = Bet(len(groups), PROMISE), Bet(len(groups), PROMISE / len(board.case.components))
    with closing(board.measure(f"Without {listing(components)}", [CANDIDATE, arm], groups)) as measured:
        for difference in board.differences(CANDIDATE, arm, measured):
            lead.append(difference)
            helps.observe(difference)
            harms.observe(-difference)
            if helps.won or harms.won or (helps.hopeless and harms.hopeless):
                break
    return lead


def _is_miscredited(board: Scoreboard) -> bool:
    claim, groups = board.case.claim, groups_of(board.plan.tasks)
    arm = reverted_arm(claim)
    if not claim or set(claim) == set(board.case.components) or arm in board.case.old_arms:
        return False
    if wins(_lead_over_version_without(board, claim), len(groups), PROMISE):
        return False
    with closing(board.measure(f"Without {listing(claim)}", [arm, PARENT], groups)) as measured:
        return decide(board.differences(arm, PARENT, measured), len(groups), PROMISE, finish=False).won
