"""Versions and decisions: diffs, status, the log, and one version."""

from collections.abc import Sequence

from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.lab.decisions import Decision
from tec_evolve.lab.deploy import Manifest
from tec_evolve.lab.diffs import FileDiff
from tec_evolve.lab.history import CapacityStatus, Diff, Entry, Log, Shown, Status
from tec_evolve.lab.proposals import NewVersion
from tec_evolve.lab.sharing import Exchange
from tec_evolve.report.screen import Screen, coloured, interval, person, when

LINE_STYLES = {"+": "green", "-": "red", "@": "dim cyan"}
BRIEF_LINES, BRIEF_FILES = 12, 8


def file_diffs(screen: Screen, files: Sequence[FileDiff], brief: str = "", indent: int = 0) -> None:
    """With `brief`, the command that shows it all, long diffs are cut."""
    for file in files[: BRIEF_FILES if brief else None]:
        screen.say((file.path, "bold"), (f" ({file.change})", "dim"), indent=indent)
        lines = [line for line in file.lines if not (brief and line.startswith("@@ -"))]
        for line in lines[: BRIEF_LINES if brief else None]:
            screen.say(
                (
                    line[0] + excerpt(line[1:], 300) if brief and len(line) > 300 else line,
                    LINE_STYLES.get(line[:1], ""),
                ),
                indent=indent,
            )
        if brief and len(lines) > BRIEF_LINES:
            screen.say((f"… and {count(len(lines) - BRIEF_LINES, 'more line')}: {brief}", "dim"), indent=indent)
    if brief and len(files) > BRIEF_FILES:
        screen.say((f"… and {count(len(files) - BRIEF_FILES, 'more file')}: {brief}", "dim"), indent=indent)


def diff(screen: Screen, diff: Diff) -> None:
    screen.say((f"From {diff.old} to {diff.new}" + ": no difference." * (not diff.files), "dim"))
    file_diffs(screen, diff.files)


def new_version(screen: Screen, new: NewVersion) -> None:
    version = f"{new.capacity}@{new.version}"
    if new.parent:
        screen.say((version, "bold"), f" is a candidate to follow {new.parent}.")
        file_diffs(screen, new.diff, f"tec diff {version}", indent=2)
    else:
        screen.say((version, "bold"), f" is live as the baseline. Its files are in registry/{new.capacity}/.")
    screen.notes(new.notes)
    screen.next(f"tec gate {version}" if new.parent else f"tec run {new.capacity}")


def decision(screen: Screen, decision: Decision) -> None:
    screen.say(
        f"{decision.action.capitalize()} ",
        (f"{decision.capacity}@{decision.version}", "bold"),
        ". ",
        (f"{decision.live} is live", "green"),
        f" ({decision.claim}).",
    )
    screen.notes(decision.notes)


def exported(screen: Screen, manifest: Manifest) -> None:
    screen.say(
        "Exported ", (f"{manifest.capacity}@{manifest.version}", "bold"), ". Open the folder with tec_evolve.load()."
    )


def staleness(stale: list[str]) -> str:
    return f"stale: {listing(stale)} is not the model that was measured" if stale else ""


def status(screen: Screen, status: Status) -> None:
    if not status.capacities:
        screen.say(f"The lab at {status.lab} has no capacity yet.")
        suite = status.suites[0] if status.suites else ""
        screen.next(f"tec new NAME --prompt FILE --model MODEL --suite {suite}" if suite else "tec suite add NAME FILE")
    for capacity in status.capacities:
        _capacity(screen, capacity)
    screen.notes([f"{count(status.unpushed, 'event')} not pushed: run `tec push`."] * bool(status.unpushed))


def exchange(screen: Screen, exchange: Exchange) -> None:
    moved = (
        f"Sent {count(exchange.sent, 'event')} to"
        if exchange.sent
        else f"Received {count(exchange.received, 'event')} from"
    )
    screen.say(f"{moved if exchange.sent or exchange.received else 'Nothing is new at'} {exchange.remote}.")
    screen.table([name, (f"{label} is live", "green")] for name, label in exchange.live.items())
    screen.notes(exchange.notes)
    if exchange.unpushed:
        screen.next("tec push", f"{count(exchange.unpushed, 'event')} not pushed.")


def _capacity(screen: Screen, capacity: CapacityStatus) -> None:
    live = f"{capacity.live} is live", "green"
    screen.say(
        (f"{capacity.name}  ", "bold"),
        live,
        f" ({capacity.claim})",
        (f" · judged on {listing(capacity.suites)}", "dim"),
    )
    if capacity.stale:
        screen.say((staleness(capacity.stale), "yellow"), indent=2)
    screen.table(
        [one.version, coloured(one.status), excerpt(one.reason, 34), (_to_do(one), "cyan")]
        for one in capacity.candidates
    )
    if older := capacity.open_candidates - len(capacity.candidates):
        screen.say((f"and {count(older, 'older candidate')}: tec log {capacity.name}", "dim"), indent=2)
    if capacity.edited:
        screen.say(
            ("On disk, not live: ", "yellow"),
            listing(capacity.edited),
            (f" (tec diff {capacity.name})", "dim"),
            indent=2,
        )


def _to_do(entry: Entry) -> str:
    version = f"{entry.capacity}@{entry.version}"
    if entry.needs_rebase:
        return f"tec rebase {version}"
    if entry.void or entry.status in ("candidate", "error"):
        return (
            f"tec gate {version}"
            + f" --goal {entry.goal}" * (entry.goal not in (None, "better"))
            + f" ({entry.void})" * bool(entry.void)
        )
    return f"tec {'approve' if entry.status == 'passed' else 'why'} {version}"


def log(screen: Screen, log: Log) -> None:
    if not log.versions:
        screen.say("There are no versions yet.")
    for one in log.versions:
        claim = one.claim or (f"goal: {one.goal}" if one.goal else "not gated")
        gain = f" {interval(one.gain)}" if one.gain and one.goal == "better" else ""
        screen.say(
            (f"{one.capacity}@{one.version}  ", "bold"),
            coloured(one.status),
            f"  {claim}{gain}",
            (f"  {staleness(one.stale)}".rstrip(), "yellow"),
        )
        screen.say(
            excerpt(one.reason, 100),
            (f" · {person(one.by)}, {when(one.at)}" + f", from {one.parent}" * bool(one.parent), "dim"),
            indent=2,
        )


def shown(screen: Screen, shown: Shown) -> None:
    screen.say((f"{shown.capacity}@{shown.version}  ", "bold"), coloured(shown.status), f"  {shown.claim}".rstrip())
    rows = {
        "live that day": listing(shown.live_that_day),
        "reason": shown.reason,
        "proposed": f"{when(shown.at)} by {shown.by}" + f", from {shown.parent}" * bool(shown.parent),
        "model": shown.model,
        "commit": f"{shown.id[:12]}, digest {shown.digest[:12]}",
        "files": f"{listing(shown.files, 8)} ({sum(shown.files.values()):,} bytes)",
        "suites": listing(shown.suites),
        "track record": "; ".join(
            f"{one.score:.0%} on {count(one.tasks, 'task')} ({one.where})" for one in shown.track_record
        ),
        "still fails": "; ".join(
            f"{count(len(cluster.tasks), 'task')}: {cluster}" for cluster in shown.failure_boundary
        ),
        "warning": staleness(shown.stale),
    }
    screen.table([(name, "dim"), value] for name, value in rows.items() if value)
    screen.heading("Prompt")
    screen.say(shown.prompt.strip() or "(none)", indent=2)
