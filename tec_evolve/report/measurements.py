"""Runs, evolve steps, ablations, audits and comparisons."""

from tec_evolve.core.provenance import Run
from tec_evolve.core.wording import count, duration, excerpt, listing, money, points, spent
from tec_evolve.evolve.loop import Evolution
from tec_evolve.experiments.ablate import Ablation
from tec_evolve.lab.audit import Audit, Payback
from tec_evolve.lab.comparison import Comparison
from tec_evolve.lab.doctor import Examination
from tec_evolve.lab.verify import Verification
from tec_evolve.report import stories, verdicts
from tec_evolve.report.screen import MARKS, Screen, coloured, interval, person, when
from tec_evolve.report.versions import staleness

FAILURES_SHOWN = 5


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def run(screen: Screen, run: Run) -> None:
    subject = f"{run.capacity}@{run.version}" if run.version.startswith("v") else f"The working copy of {run.capacity}"
    if run.suite and run.score is not None:
        screen.say(
            (subject, "bold"),
            " scores ",
            (f"{run.score:.0%}", "bold"),
            f" on {count(len(run.tasks), f'{run.split} task')} of {run.suite}.",
        )
        for example in run.examples[:FAILURES_SHOWN]:
            stories.failure(screen, example, indent=2)
        if len(run.failed) > FAILURES_SHOWN:
            screen.say((f"and {count(len(run.failed) - FAILURES_SHOWN, 'more failure')}", "dim"), indent=2)
    elif run.examples:
        screen.say((run.examples[0].fault, "red") if run.examples[0].fault else run.examples[0].reply)
    if len(run.pass_all_k) > 1:
        k = len(run.pass_all_k)
        screen.say(
            f"Any of {k} attempts passes on {run.pass_at_k[-1]:.0%} of the tasks; all on {run.pass_all_k[-1]:.0%}."
        )
    if run.skills:
        rows = [
            [name, percent(use.loaded), percent(use.score_with), percent(use.score_without)]
            for name, use in run.skills.items()
        ]
        screen.table(rows, header=("skill", "loaded", "score with", "without"))
    if run.errors:
        screen.say(
            (f"{run.errors} of {count(run.attempts, 'attempt')} had errors, which are not scored. ", "red"),
            run.first_error,
        )
    waits = f" Mean waits: {duration(run.waits.dependencies)} for tasks, {duration(run.waits.admission)} for room."
    screen.say((f"Run {run.run}: {spent(run.spend)}." + waits * bool(run.waits.dependencies), "dim"))
    if run.failed and run.version.startswith("v"):
        by_hand = f"To mend it by hand, edit its files, then: tec propose {run.capacity} -m REASON --run {run.run}"
        screen.next(f"tec evolve {run.capacity}", by_hand)


def evolution(screen: Screen, evolution: Evolution) -> None:
    for number, step in enumerate(evolution.steps, 1):
        screen.say(
            (f"Step {number}: ", "bold"),
            (f"{evolution.capacity}@{step.version}  " * bool(step.version), "bold"),
            step.summary,
        )
        if step.rivals:
            stories.rivals(screen, step.rivals, step.parent_select_score)
        if step.report:
            screen.say()
            screen.say((verdicts.terms(step.report), "dim"), indent=2)
            verdicts.checks(screen, step.report.checks)
            screen.say()
            verdicts.conclusion(screen, step.report)
        if step.approved:
            screen.say((f"Approved by policy: {step.version} is live.", "green"))
        screen.say()
    screen.say(evolution.stopped, (f" In all: {spent(evolution.spend)}.", "dim"))
    last = evolution.steps[-1] if evolution.steps else None
    if last and last.report and not last.approved:
        screen.next(*verdicts.next_step(last.report))


def ablation(screen: Screen, ablation: Ablation) -> None:
    screen.say(
        (f"{ablation.capacity}@{ablation.version}", "bold"),
        f" scores {ablation.score:.0%} on {count(ablation.tasks, 'select task')}. Each part's worth, in points:",
    )
    rows = [
        [interval(part.left_out), interval(part.added_alone), f"{part.name}: {part.label}"] for part in ablation.parts
    ]
    screen.table(rows, header=("beside the others", "alone", "part"))
    screen.say((f"90% intervals, each for itself. It took {spent(ablation.spend)}.", "dim"))


def audit(screen: Screen, audit: Audit) -> None:
    screen.say((audit.capacity, "bold"), ": every version that was live")
    for spell in audit.trail:
        version = audit.versions[spell.version]
        gain = f" {interval(version.gain)}" if version.goal == "better" else ""
        stretch = f"  {when(spell.since)} to {when(spell.until) if spell.until else 'now'}"
        screen.say(
            (spell.version, "bold"),
            f"  {spell.claim}{gain}",
            (stretch, "dim"),
            (f"  {staleness(version.stale)}".rstrip(), "yellow"),
            indent=2,
        )
        why = f": {excerpt(spell.reason)}" * (spell.reason not in ("", version.reason))
        screen.say(excerpt(version.reason, 100), (f" · {spell.how}, {person(spell.by)}{why}", "dim"), indent=4)
    screen.say(f"Evolving and gating took {spent(audit.invested)}, failed candidates included.")
    if audit.measured:
        screen.heading(f"On {count(audit.audit_tasks, 'audit task')}, which no verdict has read")
        rows = [
            [
                one.version,
                f"{one.score:.0%}",
                interval(one.over_parent),
                interval(one.over_baseline),
                percent(one.fixes_kept),
                f"undone by {one.undone_by}" * bool(one.undone_by),
            ]
            for one in audit.measured
        ]
        screen.table(rows, header=("", "score", "over its parent", "over the baseline", "its fixes kept", ""))
    if audit.payback:
        screen.say(_payback(audit.payback))
    screen.notes(audit.notes)


def _payback(payback: Payback) -> str:
    invested = money(payback.invested) if payback.unit == "dollars" else f"{payback.invested:,.0f} calls"
    if payback.tasks is None:
        return f"The gain does not repay its {invested}: each task costs more than the gain is worth (see --value)."
    return f"The gain repays its {invested} after {count(payback.tasks, 'task')}."


def comparison(screen: Screen, result: Comparison) -> None:
    outcome = coloured("pass", "Better") if result.better else coloured("inconclusive", "Not shown to be better")
    screen.say(
        outcome, f": {interval(result.gain)} points on {count(result.tasks_used, 'task')}, at α = {result.alpha:g}."
    )
    rows = [
        [
            name,
            f"{side.score:.1%}",
            money(side.cost) * (side.cost is not None),
            listing(f"pass^{k} {share:.3f}" for k, share in enumerate(side.pass_all_k, 1)),
        ]
        for name, side in (("parent", result.parent), ("candidate", result.candidate))
    ]
    screen.table(rows)
    for name in result.regressions:
        screen.say(
            ("Regression: ", "bold red"), f"{name} is significantly worse ({points(result.slices[name])} points)."
        )
    screen.notes([f"Left out {count(result.unpaired, 'task')} that only one side has."] * bool(result.unpaired))


def verification(screen: Screen, result: Verification) -> None:
    for problem in result.problems:
        screen.say(("✗ ", "red"), problem)
    if result.ok:
        checked = listing(
            map(count, (result.events, result.versions, result.verdicts), ("event", "version", "verdict"))
        )
        screen.say(("✓ ", "green"), f"The history is sound: {checked} rechecked.")
    screen.notes(result.notes)


def examination(screen: Screen, result: Examination) -> None:
    screen.table(
        [
            coloured(one.status, f"{MARKS[one.status]} {excerpt(one.subject.rpartition('/')[2], 30)}"),
            f"{one.message} {one.remedy}".strip(),
        ]
        for one in result.findings
    )
