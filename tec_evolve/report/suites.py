"""Suites: a preview, the sizes, and what a change did."""

from tec_evolve.core.task import Task
from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.gate.forecast import USEFUL_GAIN, WEAK_ABOVE, reach
from tec_evolve.lab.suite_changes import SuiteChange
from tec_evolve.lab.suite_import import Preview
from tec_evolve.lab.suite_summary import SuiteSummary
from tec_evolve.report.screen import Screen
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.power import TYPICAL_SQUARE, tasks_needed

ROWS_SHOWN = 10


def preview(screen: Screen, preview: Preview) -> None:
    screen.say(
        (count(len(preview.tasks), "task"), "bold"), f", for the {preview.verifier} verifier. Nothing was stored."
    )
    rows = [_row(Task.model_validate(task)) for task in preview.tasks[:ROWS_SHOWN]]
    screen.table(rows, header=("input", "expected"))
    screen.notes(preview.notes)


def _row(task: Task) -> list[str]:
    checks = (
        [f"{'not ' * leaf.negate}{leaf.kind}: {leaf.value or ''}" for leaf in task.verifier.leaves()]
        if task.verifier
        else []
    )
    return [excerpt(task.text, 50), excerpt(" ".join([*checks, task.answer_text]), 60)]


def summary(screen: Screen, suite: SuiteSummary) -> None:
    added = f" ({suite.added:,} new)" if suite.added not in (None, suite.tasks) else ""
    screen.say((suite.suite, "bold"), f" has {count(suite.tasks, 'task')}{added}.")
    gain = suite.detectable_gain
    rows = {
        "splits": ", ".join(f"{size:,} {name}" for name, size in suite.splits.items() if size or name != "audit"),
        "duplicates": f"{suite.duplicates:,}; a group stays in one split and counts once" * bool(suite.duplicates),
        "verifier": suite.verifier + f", judged by {suite.judge}" * bool(suite.judge),
        "must pass": count(suite.must_pass, "task") * bool(suite.must_pass),
        "tags": listing((f"{tag} ({size})" for tag, size in suite.tags.items()), 8),
        "wear": f"{suite.wear['mean']:.1f} tries per held-out task, at most {suite.wear['most']:.0f}"
        * bool(suite.wear["most"]),
        "used by": listing(suite.capacities),
        "can show": f"{reach(gain)}, on {count(suite.heldout_groups, 'held-out group')}",
    }
    screen.table([(name, "dim"), value] for name, value in rows.items() if value)
    screen.notes(suite.notes)
    if not gain or gain > WEAK_ABOVE:
        needed = tasks_needed(USEFUL_GAIN, TYPICAL_SQUARE, alpha_of_try(1))
        screen.notes([f"That is small: a gain of {100 * USEFUL_GAIN:g} points takes about {needed} held-out tasks."])
    if suite.added and suite.splits["heldout"] < suite.tasks < 4 * tasks_needed(
        USEFUL_GAIN, TYPICAL_SQUARE, alpha_of_try(1)
    ):
        undo = f" (to start again: tec suite remove {suite.suite})" * (suite.added == suite.tasks)
        screen.notes(
            [f"If you write your proposals by hand, import with --split heldout, so that every task counts{undo}."]
        )
    if suite.added and not suite.capacities:
        screen.next(f"tec new NAME --prompt FILE --model MODEL --suite {suite.suite}")


def change(screen: Screen, change: SuiteChange) -> None:
    for task in change.revealed:
        screen.say((task.id, "bold"), (f"  {task.split}, from {task.source}", "dim"))
        screen.table([[("input", "dim"), task.text], [("expected", "dim"), task.answer_text]])
    if change.tasks:
        what = "retired to train" if change.revealed else "changed"
        screen.say(f"{count(len(change.tasks), 'task')} of ", (change.suite.suite, "bold"), f" {what}, on record.")
    if change.rescored:
        screen.say(f"{count(change.rescored, 'stored output')} scored again; the agent was not called.")
    screen.notes(change.notes)
    if change.voided:
        screen.next(f"tec gate {change.voided[-1]}", f"That voids the verdict on {listing(change.voided)}.")


def removed(screen: Screen, folder: str) -> None:
    screen.say(f"The suite is removed. Its files are kept in {folder}.")
