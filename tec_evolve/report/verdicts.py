"""A verdict as one screen, and the plan of a gate."""

from typing import Any

from tec_evolve.core.verdict import CLAIMS, Check, Verdict, all_pass
from tec_evolve.core.wording import count, duration, listing, money, spent
from tec_evolve.gate.forecast import Forecast
from tec_evolve.report.screen import COLOURS, MARKS, Piece, Screen, coloured
from tec_evolve.stats.betting import PROMISE

WORSE_SHOWN = 8


def verdict(screen: Screen, verdict: Verdict) -> None:
    screen.say(
        (f"{verdict.capacity}@{verdict.version}", "bold"), f" against {verdict.parent}", (f" · {terms(verdict)}", "dim")
    )
    screen.say()
    checks(screen, verdict.checks)
    screen.say()
    conclusion(screen, verdict)
    if verdict.verdict != "pass":
        worse(screen, verdict)
    screen.next(*next_step(verdict))


def terms(verdict: Verdict) -> str:
    alpha = PROMISE if verdict.goal == "required" else verdict.alpha  # Harm is always looked for at the same level.
    attempt = f" · try {verdict.try_number}, α = {alpha:.2g}" if verdict.try_number else " · no try spent"
    wear = f" · tasks used {verdict.wear:.3g} times" if verdict.wear and verdict.wear > 1 else ""
    return f"goal: {verdict.goal}{attempt}{wear}" + " · replayed from its stored scores" * verdict.replayed


def checks(screen: Screen, found: dict[str, Check]) -> None:
    rows: list[list[Piece]] = []
    for name, check in found.items():
        rows.append(
            [
                coloured(check.status, f"{MARKS[check.status]} {name}"),
                (check.summary, "dim" * (check.status == "skipped")),
            ]
        )
        rows += [["", (note, "yellow")] for note in check.notes]
    screen.table(rows)


def headline(verdict: Verdict) -> str:
    figures: dict[str, Any] = verdict.checks["heldout"].figures
    scores = f" It scores {figures['candidate']:.0%} against {figures['parent']:.0%}." if "parent" in figures else ""
    if verdict.verdict == "pass":
        return f"{CLAIMS[verdict.goal]}.{scores}"
    return f"stopped by {stopped_by(verdict)}.{scores}"


def stopped_by(verdict: Verdict) -> str:
    return next(name for name, check in verdict.checks.items() if check.status == verdict.verdict)


def conclusion(screen: Screen, verdict: Verdict, indent: int = 0) -> None:
    label = f"{verdict.verdict.upper()}: ", f"bold {COLOURS[verdict.verdict]}"
    screen.say(label, headline(verdict), (f" Judging took {spent(verdict.spend)}.", "dim"), indent=indent)
    for flag in verdict.flags:
        screen.say(("Flag: ", "bold yellow"), flag, indent=indent)


def worse_tasks(verdict: Verdict) -> list[dict[str, Any]]:
    rows: Any = verdict.checks["tradeoff"].figures.get("worse", [])
    return sorted(rows, key=lambda row: (not row["must_pass"], row["after"] - row["before"]))


def worse(screen: Screen, verdict: Verdict) -> None:
    if not (rows := worse_tasks(verdict)):
        return
    screen.heading("Tasks that got worse" if verdict.verdict == "pass" else "Train and select tasks that got worse")
    screen.table(
        [
            row["task"],
            row["split"],
            f"{row['before']:.2f} → {row['after']:.2f}",
            row["kind"] + ", must_pass" * row["must_pass"],
        ]
        for row in rows[:WORSE_SHOWN]
    )
    if len(rows) > WORSE_SHOWN:
        screen.say((f"and {len(rows) - WORSE_SHOWN} more; --json lists them all.", "dim"), indent=2)


def usage_rows(verdict: Verdict) -> list[list[str]]:
    """Per task, for the candidate and its parent: the median and the 95th percentile."""
    figures: dict[str, Any] = verdict.checks["tradeoff"].figures
    formats: dict[str, Any] = {"cost": money, "tokens": "{:,.0f}".format, "seconds": duration}

    def row(label: str, usage: dict[str, Any]) -> list[str]:
        spreads = [
            f"{show(usage[name]['median'])} / {show(usage[name]['p95'])}" if usage[name] else "unknown"
            for name, show in formats.items()
        ]
        return [label, *spreads, listing(f"pass^{k} {share:.0%}" for k, share in enumerate(usage["pass_all_k"], 1))]

    return (
        [row(verdict.version, figures["candidate"]), row(verdict.parent, figures["parent"])]
        if "candidate" in figures
        else []
    )


def next_step(verdict: Verdict) -> tuple[str, str]:
    name, version = verdict.capacity, f"{verdict.capacity}@{verdict.version}"
    if verdict.verdict == "pass":
        return f"tec approve {version}", ""
    figures: dict[str, Any] = verdict.checks[stopped_by(verdict)].figures
    again = (
        f"tec gate {version}"
        + f" --goal {verdict.goal}" * (verdict.goal != "better")
        + " -m REASON" * (verdict.goal == "required")
    )
    if verdict.verdict == "error":
        return again, "Mend the cause. Only the attempts that failed are made again."
    if "tasks_needed" in figures:
        more, beyond = figures["tasks_needed"] - figures["horizon"], figures["tasks_needed"] > verdict.policy.max_tasks
        why = f"To settle it, add about {count(more, 'held-out task')}"
        why += " and raise policy.max_tasks" * beyond + ", then gate it again."
        if verdict.policy.allow_required:
            why += f"\nIf it must ship anyway, claim no gain: tec gate {version} --goal required -m REASON"
        if verdict.gain and verdict.gain.mean < 0:
            return f"tec reject {version}", f"So far it looks worse, not better. {why}"
        return f"tec suite add {next(iter(verdict.bound.suites))} MORE_TASKS.csv --split heldout", why
    if verdict.verdict == "inconclusive":
        return again, "Supply what is missing, then gate it again."
    return (
        ("tec verify", "")
        if stopped_by(verdict) == "rollback"
        else (f"tec reject {version}", f"Or edit registry/{name}/ and propose again.")
    )


def forecast(screen: Screen, plan: Forecast) -> None:
    version = f"{plan.capacity}@{plan.version}"
    screen.say((version, "bold"), (f" · goal: {plan.goal} · a dry run: nothing is spent or recorded", "dim"))
    screen.say()
    checks(screen, plan.checks)
    screen.say()
    if not all_pass(plan.checks):
        screen.say("The gate would stop there, at no cost.")
        return
    gain = plan.detectable_gain
    screen.table(
        [
            [
                "try",
                f"number {plan.try_number} against this parent, α = {plan.alpha:.2g}"
                + "; finished, so it is replayed" * plan.replay,
            ],
            ["tasks", f"{plan.tasks:,} held out, {count(plan.repeats, 'attempt')} each per version"],
            ["calls", f"about {plan.calls:,} ({money(plan.cost)}); a loser stops much earlier"],
            [
                "power",
                f"a gain of {100 * gain:.0f} points or more passes four times in five"
                if gain
                else "no gain could be shown",
            ],
        ]
    )
    screen.next(
        f"tec gate {version}"
        + f" --goal {plan.goal}" * (plan.goal != "better")
        + " -m REASON" * (plan.goal == "required")
    )
