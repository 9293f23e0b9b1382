"""What `tec suite`, `tec judge` and `tec doctor` print."""

import shlex

from tec_evolve.core.metrics import FEWEST_OF_A_KIND, Interval, JudgeFigures
from tec_evolve.core.record import canonical
from tec_evolve.core.task import Task, text_in
from tec_evolve.core.wording import count, excerpt, listing, points, spent
from tec_evolve.gate.tries.planning import USEFUL_GAIN, WEAK_ABOVE, reach_of_results
from tec_evolve.lab.history.status import Status
from tec_evolve.lab.setup.doctor import Examination
from tec_evolve.lab.setup.init import StatusWithSkill
from tec_evolve.lab.setup.judge import JudgeCheck, Sheet
from tec_evolve.lab.setup.suite_change import SuiteChange
from tec_evolve.lab.setup.suite_import import Preview
from tec_evolve.lab.setup.suite_mine import Mined
from tec_evolve.lab.setup.suite_save import ListedNote, SuiteSummary
from tec_evolve.report import overview
from tec_evolve.report.screen import MARKS, Piece, Screen, coloured, person
from tec_evolve.report.verdicts import guard_text
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.paired import TYPICAL_SQUARE, tasks_needed

ROWS_SHOWN = 10
DISAGREEMENTS_SHOWN = 5
FITNESS_COLOURS = {"unfit": "bold red", "too few labels": "bold yellow", "weak": "bold yellow", "good": "bold green"}


def new_lab(screen: Screen, status: Status) -> None:
    if isinstance(status, StatusWithSkill):
        screen.say(f"The skill for running this lab is in {' and '.join(status.skill)}.")
        for name in status.skill_differs:
            screen.note(f"{name} differs from this release's, and was kept. To renew it, delete it and run this again.")
    overview.status(screen, status)


def preview(screen: Screen, preview: Preview) -> None:
    screen.say(
        (count(len(preview.tasks), "task"), "bold"), f", for the {preview.verifier} verifier. Nothing was stored."
    )
    rows = [_task_row(Task.model_validate(task)) for task in preview.tasks[:ROWS_SHOWN]]
    screen.table(rows, header=("input", "expected"))
    if example := preview.example:
        screen.say()
        screen.say(("The first task, as the agent gets it after its own prompt", "bold"))
        rows = [[turn["role"], text_in(turn)] for turn in example.messages]
        screen.table(rows)
        screen.say(("Hidden from the agent", "bold"))
        rows = [["verifier", canonical(example.verifier)]]
        screen.table(rows + [["expected", answer] for answer in example.expected])
    screen.notes(preview.notes)


def _task_row(task: Task) -> list[str]:
    checks = []
    if task.verifier:
        for leaf in task.verifier.leaves():
            kind = f"not {leaf.kind}" if leaf.negate else leaf.kind
            checks.append(f"{kind}: {leaf.value or ''}")
    return [excerpt(task.text, 50), excerpt(" ".join([*checks, task.answer_text]), 60)]


def summary(screen: Screen, suite: SuiteSummary) -> None:
    added = f" ({suite.added:,} new)" if suite.added not in (None, suite.tasks) else ""
    screen.say((suite.suite, "bold"), f" has {count(suite.tasks, 'task')}{added}.")
    screen.fields(facts(suite))
    screen.notes(suite.notes)
    _advise_on_size(screen, suite)
    if suite.task_notes:
        screen.heading(f"Notes (to withdraw one: tec suite amend {suite.suite} --withdraw-note ID)")
        screen.table(_note_row(listed) for listed in suite.task_notes)
    if suite.added and not suite.capacities:
        screen.next(f"tec new NAME --prompt FILE --model MODEL --suite {suite.suite}")


def _note_row(listed: ListedNote) -> list[Piece]:
    note = listed.note
    origin = f"{person(note.by)}, on {listed.task}: {excerpt(listed.input, 50)}"
    return [(listed.id, "cyan"), f"{note.text}\n{origin}"]


def kept(screen: Screen, suite: SuiteSummary) -> None:
    screen.say((suite.suite, "bold"), f" has {count(suite.tasks, 'task')}.")
    screen.notes(suite.notes)


def mined(screen: Screen, result: Mined) -> None:
    suite = result.suite
    screen.say(f"Read {count(result.commits, 'commit')}, newest first.")
    screen.table(([f"{size:,}", reason] for reason, size in result.dropped.items()), header=("dropped", "the commit"))
    added = f" ({suite.added:,} new)" if suite.added != suite.tasks else ""
    screen.say()
    screen.say((suite.suite, "bold"), f" has {count(suite.tasks, 'task')}{added}.")
    screen.fields(facts(suite))
    screen.notes(suite.notes)
    if result.reached_limit:
        screen.note("It stopped at --limit. Raise that to read older commits.")
    if not suite.capacities:
        screen.next(f"tec new NAME --coding-agent claude-code --suite {suite.suite}")


def facts(suite: SuiteSummary) -> dict[str, str]:
    sizes = [f"{size:,} {name}" for name, size in suite.splits.items() if size or name != "audit"]
    found = {"splits": ", ".join(sizes)}
    if suite.duplicates:
        found["duplicates"] = f"{suite.duplicates:,}; a group stays in one split and counts once"
    found["verifier"] = f"{suite.verifier}, judged by {suite.judge}" if suite.judge else suite.verifier
    roles = [guard_text(metric.guard) or "reported" for metric in suite.metrics[1:]]
    named = zip(suite.metrics, ["to improve", *roles], strict=False)
    found["metrics"] = ", ".join(f"{metric.name} ({role})" for metric, role in named)
    found["thumbs"] = ", ".join(f"{size:,} {thumb}" for thumb, size in suite.thumbs.items())
    if suite.model_written:
        found["origin"] = f"{suite.model_written:,} model-written, {suite.model_labelled:,} model-labelled"
    if suite.must_pass:
        found["must pass"] = count(suite.must_pass, "task")
    found["tags"] = listing((f"{tag} ({size})" for tag, size in suite.tags.items()), 8)
    if suite.wear["most"]:
        found["uses"] = f"{suite.wear['mean']:.1f} tries per held-out task, at most {suite.wear['most']:.0f}"
    found["used by"] = listing(suite.capacities)
    reach = reach_of_results(suite.detectable_gain, suite.likely_gain)
    found["can show"] = f"on {count(suite.heldout_groups, 'held-out group')}, {reach}"
    return found


def _advise_on_size(screen: Screen, suite: SuiteSummary) -> None:
    is_weak = not suite.detectable_gain or suite.detectable_gain > WEAK_ABOVE
    added_open_tasks = suite.added and suite.splits["heldout"] < suite.tasks
    if not is_weak and not added_open_tasks:
        return
    needed = tasks_needed(USEFUL_GAIN, TYPICAL_SQUARE, alpha_of_try(1))
    if is_weak:
        screen.note(
            f"That is small: proving a gain of {100 * USEFUL_GAIN:g} points takes about {needed} held-out tasks."
        )
    if added_open_tasks and suite.tasks < 4 * needed:
        undo = f" (to start again: tec suite remove {suite.suite})" if suite.added == suite.tasks else ""
        screen.note(
            f"If you write your proposals by hand, import with --split heldout, so that every task counts{undo}."
        )


def change(screen: Screen, change: SuiteChange) -> None:
    for task in change.revealed:
        screen.say((task.id, "bold"), (f"  {task.split}, from {task.source}", "dim"))
        screen.table([[("input", "dim"), task.text], [("expected", "dim"), task.answer_text]])
    if change.tasks:
        what = "retired to train" if change.revealed else "changed"
        screen.say(f"{count(len(change.tasks), 'task')} of ", (change.suite.suite, "bold"), f" {what}, on record.")
    if change.note:
        screen.say(f"Your note is on record, as {change.note.id}.")
    if change.withdrawn:
        screen.say(f'The note "{excerpt(change.withdrawn.text)}" is withdrawn. No later search reads it.')
    if change.rescored:
        screen.say(f"{count(change.rescored, 'stored output')} scored again; the agent was not called.")
    screen.notes(change.notes)
    if change.voided:
        screen.next(f"tec gate {change.voided[-1]}", f"The verdict on {listing(change.voided)} is stale now.")


def removed(screen: Screen, folder: str) -> None:
    screen.say(f"The suite is removed. Its files are kept in {folder}.")


def judge_check(screen: Screen, result: JudgeCheck) -> None:
    verb = "has" if result.fitness == "too few labels" else "is"
    subject = f"{result.judge}, judging {result.metric or result.suite}, {verb} "
    screen.say(subject, (result.fitness, FITNESS_COLOURS[result.fitness]), f". {_fitness_meaning(result)}")
    agreement, kappa = result.agreement_interval, result.kappa_interval
    labels, good = count(result.labels, "label"), count(result.good_replies, "good reply", "good replies")
    screen.fields(
        {
            "agreement": f"{result.agreement:.0%} ({agreement.low:.0%} to {agreement.high:.0%}) on {labels}",
            "kappa": f"{result.kappa:.2f} ({kappa.low:.2f} to {kappa.high:.2f}); 0 is chance, and 1 is perfect",
            "too kind": f"it passed {result.false_passes} of {count(result.bad_replies, 'bad reply', 'bad replies')}",
            "too harsh": f"it failed {result.false_fails} of {good}",
            "length": _length_lean(result.length_lean, result.length_lean_interval),
        }
    )
    if result.errors:
        screen.note(f"It gave no ruling on {count(result.errors, 'reply', 'replies')}. The figures leave those out.")
    if result.unlabelled:
        screen.note(f"Left out {count(result.unlabelled, 'row')} with no label.")
    _disagreements(screen, result)
    screen.say((f"The check is on record. It took {spent(result.spend)}.", "dim"))
    if result.stays_unfit:
        screen.note("It stays unfit: an earlier check found that, and this one does not cover the same replies.")
    if result.gate_again:
        screen.next(result.gate_again[-1], "It waited for this check. Its try's scores are used again.")
    elif result.fitness == "too few labels" and not result.stays_unfit:
        metric = f" --metric {shlex.quote(result.metric)}" if result.metric else ""
        screen.next(f"tec judge sample {result.suite} --out more-labels.xlsx{metric}", "Label more replies.")
    elif result.fitness != "good" or result.stays_unfit:
        screen.next(
            f"tec suite amend {result.suite} --judge-prompt FILE -m REASON", "Or try another model, with --judge."
        )


def _fitness_meaning(figures: JudgeFigures) -> str:
    if figures.fitness == "too few labels":
        needed = f"at least {FEWEST_OF_A_KIND} good and {FEWEST_OF_A_KIND} bad replies, and a kappa clear of 0"
        so_far = " On these it does worse than chance." if figures.kappa < 0 else ""
        return f"They are too few to tell: it takes {needed}.{so_far}"
    if figures.kappa < 0:
        return "It does worse than chance. Nothing passes on its scores."
    if figures.fitness == "unfit":
        return "It does little or no better than chance. Nothing passes on its scores."
    if figures.fitness == "weak":
        return "It often disagrees with the labels, so a gain may be one that only the judge sees."
    return "It mostly agrees with the labels."


def _length_lean(lean: float, interval: Interval) -> str:
    figures = f"{points(lean)} points ({points(interval.low)} to {points(interval.high)})"
    if interval.low > 0:
        return f"it leans towards long replies: {figures} of passes"
    if interval.high < 0:
        return f"it leans towards short replies: {figures} of passes"
    return f"no clear lean towards long replies: {figures}"


def _disagreements(screen: Screen, result: JudgeCheck) -> None:
    if result.disagreements:
        screen.heading("Where it disagrees most")
    for one in result.disagreements[:DISAGREEMENTS_SHOWN]:
        screen.say((f"{one.source}: labelled {one.label}, scored {one.score:.2g}", "bold"), indent=2)
        for name, text in (("input", one.input), ("reply", one.reply), ("judge", one.reason)):
            screen.say((f"{name}  ", "dim"), excerpt(text, 200), indent=4)
    if (more := len(result.disagreements) - DISAGREEMENTS_SHOWN) > 0:
        screen.say((f"and {more} more; --json has them all, in full.", "dim"), indent=2)


def judge_sheet(screen: Screen, result: Sheet) -> None:
    screen.say(f"Wrote {count(result.replies, 'reply', 'replies')} to {result.file}.")
    screen.next(
        f"tec judge check {result.suite} --labels {shlex.quote(result.file)}",
        "Under `label`, put 1 for each reply that meets the rubric, and 0 for each that does not.",
    )


def examination(screen: Screen, result: Examination) -> None:
    rows: list[list[Piece]] = []
    for finding in result.findings:
        short_name = excerpt(finding.subject.rpartition("/")[2], 30)
        subject = coloured(finding.status, f"{MARKS[finding.status]} {short_name}")
        rows.append([subject, f"{finding.message} {finding.remedy}".strip()])
    screen.table(rows)
