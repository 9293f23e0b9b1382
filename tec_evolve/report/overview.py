"""What `tec status` and `tec log` print."""

from tec_evolve.core.verdict import GAIN_GOALS
from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.lab.history.log import Log, LoggedStep, VersionSummary
from tec_evolve.lab.history.status import CapacityStatus, Status
from tec_evolve.lab.history.timeline import RolloutPeriod
from tec_evolve.report import queue
from tec_evolve.report.next_steps import caveat, claim_or_goal, in_queue_order, next_command, staleness
from tec_evolve.report.screen import Piece, Screen, coloured, gain_text, interval, person, when

STEPS_LOGGED = 5


def status(screen: Screen, status: Status) -> None:
    if not status.capacities:
        screen.say(f"The lab at {status.lab} has no capacity yet.")
        _first_step(screen, status)
    for capacity in status.capacities:
        _capacity_status(screen, capacity)
    if status.unpushed:
        screen.note(f"{count(status.unpushed, 'event')} not pushed: run `tec push`.")


def _first_step(screen: Screen, status: Status) -> None:
    if status.suites:
        own = f"tec new NAME --prompt FILE --model MODEL --suite {status.suites[0]}"
        coding = f"tec new NAME --coding-agent claude-code --suite {status.suites[0]}"
    else:
        own, coding = "tec new NAME --prompt FILE --model MODEL", 'tec suite mine NAME --test "pytest -q"'
    if status.instructions:
        screen.next(coding, f"For a prompt of your own: {own}\nTo measure {listing(status.instructions)}:")
    else:
        screen.next(own)


def _capacity_status(screen: Screen, capacity: CapacityStatus) -> None:
    screen.say(
        (f"{capacity.name}  ", "bold"),
        (f"{capacity.live} is live", "green"),
        f" ({capacity.claim})",
        (f" · judged on {listing(capacity.suites)}" if capacity.suites else " · no suite yet", "dim"),
    )
    if rollout := capacity.rollout:
        screen.say(("Rolling out: ", "cyan"), f"{rollout_text(rollout)} ({rollout.claim})", indent=2)
    if capacity.stale:
        screen.say((staleness(capacity.stale), "yellow"), indent=2)
    screen.table(_status_row(candidate) for candidate in in_queue_order(capacity.candidates))
    older = capacity.open_candidates - len(capacity.candidates)
    if older:
        screen.say((f"and {count(older, 'older candidate')}: tec log {capacity.name}", "dim"), indent=2)
    if len(capacity.approvable) > 1:
        for line in queue.advice(capacity):
            screen.say(line, indent=2)
        screen.table([one.version, queue.gain_of(one), queue.breakage(one)] for one in capacity.approvable)
    if capacity.edited:
        _edits(screen, "On disk, not live", capacity.edited, f"tec diff {capacity.name}")
        screen.say((_about_edits(capacity), "dim"), indent=4)
    if capacity.edited_code:
        accept = f"tec accept-code {capacity.name} -m REASON"
        _edits(screen, f"Code edited since {capacity.live} went live", capacity.edited_code, accept)


def _about_edits(capacity: CapacityStatus) -> str:
    undo = f"To undo: tec restore {capacity.name}"
    if capacity.on_disk:
        return f"These are the files of {capacity.on_disk}. {undo}"
    return f"To keep: tec propose {capacity.name} -m REASON. {undo}"


def _edits(screen: Screen, label: str, paths: list[str], command: str) -> None:
    screen.say((f"{label}: ", "yellow"), listing(paths), (f" ({command})", "dim"), indent=2)


def _status_row(candidate: VersionSummary) -> list[Piece]:
    command = next_command(candidate)
    if candidate.void and not candidate.needs_rebase:
        command += f" ({candidate.void})"
    word = "passed, flagged" if candidate.flags and candidate.state == "passed" else candidate.state
    return [candidate.version, coloured(candidate.state, word), excerpt(candidate.reason, 34), (command, "cyan")]


def log(screen: Screen, log: Log) -> None:
    if not log.versions:
        screen.say("There are no versions yet.")
    for version in log.versions:
        gain = f" {interval(version.gain)}" if version.gain and version.goal in GAIN_GOALS else ""
        title(screen, version, claim_or_goal(version) + gain)
        origin = f" · {person(version.by)}, {when(version.at)}"
        if version.parent:
            origin += f", from {version.parent}"
        screen.say(excerpt(version.reason, 100), (origin, "dim"), indent=2)
        _logged_steps(screen, version.steps)
    for name in dict.fromkeys(step.capacity for step in log.other_steps):
        screen.say((f"Steps of {name} that have led to no candidate", "dim"))
        _logged_steps(screen, [step for step in log.other_steps if step.capacity == name])


def _logged_steps(screen: Screen, steps: list[LoggedStep]) -> None:
    rows: list[list[Piece]] = []
    for step in steps[:STEPS_LOGGED]:
        cells = step.version, step.status, gain_text(step.open_gain), excerpt(step.reason, 80)
        rows.append([(cell, "dim") for cell in cells])
    screen.table(rows)
    if earlier := [step.version for step in steps[STEPS_LOGGED:]]:
        screen.say((f"and {count(len(earlier), 'earlier step')}: {listing(earlier)}", "dim"), indent=2)


def title(screen: Screen, version: VersionSummary, claim: str) -> None:
    name, warning = (f"{version.reference}  ", "bold"), caveat(version)
    if version.is_outdated:  # The warning begins with its state.
        screen.say(name, (warning, "yellow"), (f"  Before that: {claim}" if version.claim else "", "dim"))
    else:
        screen.say(name, coloured(version.state), f"  {claim}".rstrip(), (f"  {warning}".rstrip(), "yellow"))


def rollout_text(period: RolloutPeriod) -> str:
    until = when(period.until) if period.until else "now"
    return f"{period.version} for {period.share:.0%} of users, {when(period.since)} to {until}"
