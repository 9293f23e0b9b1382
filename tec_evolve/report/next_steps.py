"""A version's state today, and what to do next. The terminal, the page and the reports all say it from here."""

from typing import TYPE_CHECKING, NamedTuple

from tec_evolve.core.figures import SuspectedFault
from tec_evolve.core.verdict import GAIN_GOALS, Goal, Verdict, gate_command
from tec_evolve.core.wording import command_to_add, count, listing
from tec_evolve.lab.history.log import VersionSummary

if TYPE_CHECKING:
    from tec_evolve.lab.history.versions import Story

AFTER_SUSPECTED_FAULT = {
    SuspectedFault.BLANKS: (
        "That asks the parent again. For a gain or a saving, blanks count once they recur an hour later."
    ),
    SuspectedFault.UNDER_RECORD: "That measures the parent again. If it scores as low again, the result holds.",
    SuspectedFault.MIXED_MODELS: "That measures again what the earlier model answered or judged.",
    SuspectedFault.UNKNOWN_COST: "Mend the cause. Attempts whose usage is unknown are made again.",
}
LIKELY_MEANS = "A change that is no better is called likely better at most one time in five."


class NextStep(NamedTuple):
    command: str
    why: str = ""


def staleness(stale: list[str]) -> str:
    return f"stale: {listing(stale)} is not the model that was measured" if stale else ""


def caveat(version: VersionSummary) -> str:
    """Why its verdict is not true of today's lab. Empty if it is."""
    if version.needs_rebase:
        done = "measured against" if version.status != "candidate" else "proposed from"
        return f"stale: it was {done} {version.parent}, and {version.live} is live now"
    if version.void:
        return f"stale: {version.void}"
    return staleness(version.stale)


def claim_or_goal(version: VersionSummary) -> str:
    """What the gate showed of a version or, failing that, what it was asked to show."""
    if version.claim:
        return version.claim
    return f"goal: {version.goal}" if version.goal else "not gated"


def in_queue_order(candidates: list[VersionSummary]) -> list[VersionSummary]:
    """What has a pass that still holds comes first, and then the newest."""
    newest_first = candidates[::-1]
    return sorted(newest_first, key=lambda version: version.status != "passed" or version.is_outdated)


def makes_stale(name: str, which: str) -> str:
    return (
        f"Approving {which} makes the rest stale. To have another's change as well, "
        f"run `tec rebase {name}@vN` afterwards, and gate the version that this makes."
    )


def next_command(candidate: VersionSummary) -> str:
    version = candidate.reference
    if candidate.needs_rebase:
        return f"tec rebase {version}"
    if candidate.void or candidate.status in ("candidate", "error"):
        return gate_command(version, candidate.goal)
    if candidate.can_be_approved:
        return f"tec approve {version}"
    return f"tec why {version}"


def steps(story: "Story") -> list[NextStep]:
    name, version = story.capacity, story.reference
    if story.status == "step" and story.search and story.search.candidate:
        return [NextStep(f"tec why {name}@{story.search.candidate}")]
    if story.rebased_as:
        return [NextStep(f"tec why {name}@{story.rebased_as}", f"Its change lives on in {story.rebased_as}.")]
    if story.needs_rebase:
        gate = NextStep(gate_command(f"{name}@vN", story.goal), "Then gate the version that this makes.")
        return [NextStep(next_command(story), f"Carry the change onto {story.live}."), gate]
    if story.void or story.status == "candidate":
        return [NextStep(next_command(story), "It needs a verdict on the lab as it is now.")]
    if story.status == "passed" and story.rolling_out:
        return [
            NextStep(f"tec why {name}@{story.rolling_out}", f"It must wait for the rollout of {story.rolling_out}.")
        ]
    if story.is_open and story.verdict:
        command, why = next_step(story.verdict)
        if story.also_passed:
            why += f"\n{listing(story.also_passed)} passed too. {makes_stale(name, 'it')}"
        return [NextStep(command, why.strip())]
    if story.status == "rolling out":
        return [_in_rollout(story)]
    if story.status == "live" and story.stale:
        return [NextStep(f"tec monitor {name}", "See how it does on the model that answers now.")]
    if story.status == "live":
        return [NextStep(f"tec run {name}", "See where it still fails.")]
    if story.was_live:
        return [NextStep(f"tec rollback {name} --to {story.version} -m REASON", "You can return to it.")]
    return [NextStep(f"tec restore {version}", "To try again, take its files, edit them, and propose them.")]


def _in_rollout(story: "Story") -> NextStep:
    if story.settled == "better":
        return NextStep(f"tec approve {story.reference}", "Live traffic confirmed it. Finish the rollout.")
    if story.settled == "worse":
        return NextStep(f"tec rollback {story.capacity} -m REASON", "Its users fare worse. End the rollout.")
    return NextStep(f"tec outcomes {story.capacity} FILE", "Live traffic has not settled it yet.")


def next_step(verdict: Verdict) -> tuple[str, str]:
    """A command, and why to run it."""
    version = f"{verdict.capacity}@{verdict.version}"
    if verdict.verdict == "pass":
        return f"tec approve {version}", _before_approving(verdict)
    if verdict.doubt:
        return command_to_gate(version, verdict.goal), AFTER_SUSPECTED_FAULT[verdict.doubt]
    if verdict.verdict == "error":
        return command_to_gate(version, verdict.goal), "Mend the cause. Only the attempts that failed are made again."
    if verdict.heldout.awaits_judge:
        return _check_the_judge(verdict, version)
    if verdict.verdict == "inconclusive":
        return _after_inconclusive(verdict, version)
    if verdict.stopped_by == "rollback":
        return "tec verify", ""
    return f"tec reject {version}", f"Or edit registry/{verdict.capacity}/ and propose again."


def command_to_gate(version: str, goal: Goal) -> str:
    command = gate_command(version, goal)
    return f"{command} -m REASON" if goal == "required" else command


def _check_the_judge(verdict: Verdict, version: str) -> tuple[str, str]:
    judge = next(judge for judge in verdict.judges if not judge.is_trusted)
    why = "Check the judge, then gate it again. That uses this try's scores, and runs no agent."
    if judge.labels_from == "file":
        why += "\nFILE has the columns input, reply, rubric and label (1 or 0). Twenty rows will do, half of them bad."
    if verdict.claim == "likely" and verdict.policy.allow_likely:
        why += f"\nTo ship it as likely better without that: {command_to_gate(version, 'likely')}"
    return judge.command_to_check, why


def _before_approving(verdict: Verdict) -> str:
    if verdict.heldout.awaits_judge:
        return "To have it on record as proved, first check the judge and gate it again."
    if verdict.claim == "likely":
        return LIKELY_MEANS
    result = verdict.heldout.rung
    return "Approve it only if the change is worth a likely loss." if result and result.is_loss else ""


def _after_inconclusive(verdict: Verdict, version: str) -> tuple[str, str]:
    scores, policy = verdict.heldout, verdict.policy
    if verdict.claim == "likely" and policy.allow_likely:
        why = f"{LIKELY_MEANS} If that will do, this try's scores are used again.\n{_more_tasks(verdict)}"
        return command_to_gate(version, "likely"), why
    anyway = ""
    if policy.allow_required and not (scores.rung and scores.rung.is_loss):
        anyway = f"\nIf it must ship anyway, claim no gain: {command_to_gate(version, 'required')}"
    if scores.tasks_needed:
        add = command_to_add(next(iter(verdict.bound.suites)), verdict.is_mined, "heldout", "MORE_TASKS.csv")
        return add, _more_tasks(verdict) + anyway
    if verdict.gain and verdict.goal in GAIN_GOALS:
        return f"tec reject {version}", f"It scored no higher than its parent, so more tasks are a poor bet.{anyway}"
    if verdict.gain:
        return f"tec reject {version}", f"Or edit registry/{verdict.capacity}/ and propose again.{anyway}"
    return command_to_gate(version, verdict.goal), "Supply what is missing, then gate it again."


def _more_tasks(verdict: Verdict) -> str:
    scores = verdict.heldout
    sizes = list(scores.tasks_for_gain.values()) or [scores.tasks_needed or 0]
    more = [count(size - scores.horizon, "more held-out task") for size in sizes]
    if scores.tasks_for_gain:
        small, large = scores.tasks_for_gain
        aim = "Showing that it is likely better" if verdict.goal == "likely" else "Proving it"
        text = f"{aim} takes about {more[1]} if its true gain is {large} points"
        text += f", and {sizes[0] - scores.horizon:,} if it is {small}."
    elif verdict.gain:
        text = f"If it is truly as good as before, about {more[0]} can show that."
    else:
        text = f"Add about {more[0]}, then gate it again."
    if max(sizes) > verdict.policy.max_tasks:
        text += f" Past {verdict.policy.max_tasks:,} in all, raise policy.max_tasks."
    return text
