"""tec suite amend, drop, reveal and attach. Each change is recorded in the ledger, with its reason."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from tec_evolve.core.errors import AttemptError, BadInput, Refused
from tec_evolve.core.record import Record
from tec_evolve.core.task import OPEN_SPLITS, SEALED_SPLITS, Remark, Task, most_exposed
from tec_evolve.core.wording import count, is_blank, listing
from tec_evolve.host.sandbox.answers import note_imported
from tec_evolve.lab.history.log import VersionSummary, summarise
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import option
from tec_evolve.lab.setup.suite_attach import set_suites
from tec_evolve.lab.setup.suite_import import Source, read_sources, require_judgeable, with_judge_prompt
from tec_evolve.lab.setup.suite_notes import checked_note, leave_note, require_new, withdraw_note
from tec_evolve.lab.setup.suite_options import SuiteOptions
from tec_evolve.lab.setup.suite_save import SuiteSummary, open_keys, save, summary
from tec_evolve.lab.share.ignore_files import hide_sources, keep_out_of_git
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.reading import Reading
from tec_evolve.suites.suite import Suite


class SuiteChange(Record):
    suite: SuiteSummary
    tasks: list[str] = Field(description="The ids of the tasks that changed")
    revealed: list[Task] = Field(default_factory=list)
    rescored: int = Field(0, description="Stored outputs that were scored again")
    voided: list[str] = Field(default_factory=list, description="Versions whose verdict must be renewed")
    note: Remark | None = Field(None, description="The one that was left on the task")
    withdrawn: Remark | None = Field(None, description="The note that was withdrawn")
    notes: list[str] = Field(default_factory=list)


class AmendOptions(SuiteOptions):
    task: str | None = option(None, "One task, by its id or its input.")
    answer: str | None = option(None, "That task's right answer.", "TEXT")
    also: bool = option(False, "Accept --answer as well as the answers that the task has.")
    note: str | None = option(None, "A note on that task, for the next evolve. It needs no reason.", "TEXT")
    withdraw_note: str | None = option(None, "Withdraw a note. `tec suite show` gives its id.", "ID")
    from_disk: bool = option(False, "Put hand edits of the suite's own files on record.")


def require_reason(reason: str) -> None:
    if is_blank(reason):
        raise BadInput("This needs a reason.", "Give one with -m.")


def amend(home: Home, name: str, file: Source | None, reason: str, options: AmendOptions) -> SuiteChange:
    given = options.model_dump(exclude_defaults=True).keys()
    if options.withdraw_note is not None:
        if file or len(given) > 1:
            raise BadInput("--withdraw-note goes with no other option but -m.")
        withdrawn = withdraw_note(home, name, options.withdraw_note, reason)
        return _change(home, name, [], []).but(withdrawn=withdrawn)
    if options.also and options.answer is None:
        raise BadInput("--also needs --task and --answer.")
    if options.note is None:
        return _amend(home, name, file, reason, options)
    if not options.task or file or given - {"task", "note", "answer", "also"}:
        raise BadInput("--note needs --task, and goes with no other change but --answer.")
    note = checked_note(options.note)
    with home.registry.editing():
        task = home.suite(name).find(options.task, OPEN_SPLITS)
        require_new(home, name, task, note)
        corrected = _change(home, name, [], []) if options.answer is None else _amend(home, name, None, reason, options)
        moved, told = leave_note(home, home.suite(name), task, note, reason)
    result = _change(home, name, list(dict.fromkeys(corrected.tasks + moved)), corrected.notes + told)
    return result.but(rescored=corrected.rescored, note=home.registry.state.notes(name, task.id)[-1])


def _amend(home: Home, name: str, file: Source | None, reason: str, options: AmendOptions) -> SuiteChange:
    require_reason(reason)
    with home.registry.editing():
        old = None if options.from_disk else home.suite(name)
        suite, notes = _amended(old or _from_disk(home, name), file, options, home.root)
        require_judgeable(suite)
        if old and old.spec == suite.spec:
            changed = [task.id for task in suite.tasks if task != old.by_id[task.id]]
        else:
            changed = [task.id for task in suite.tasks]
        known = home.registry.state.members(name)
        if suite.seal == home.seal(name) and known.keys() == suite.by_id.keys():
            raise Refused(f"That changes nothing in {name}.", " ".join(notes) or "See `tec suite amend --help`.")
        if removed := known.keys() - suite.by_id.keys():
            verb = "was" if len(removed) == 1 else "were"
            notes.append(f"{count(len(removed), 'task')} that the files lack {verb} dropped.")
        # After a correction the gate may resume an earlier try. New tasks need a new try, so they count as "add".
        only_corrections = all(task_id in known for task_id in changed)
        notes += save(home, suite, "amend" if only_corrections else "add", reason, changed)
    if file:
        hide_sources(home.root, [Path(file)])
    result = _change(home, name, changed, notes)
    return result.but(rescored=_rescore(home, home.suite(name), changed))


def _from_disk(home: Home, name: str) -> Suite:
    """The suite as edited by hand. A task that was moved to a more sealed split goes back, since it has been seen."""
    home.require_suite(name)
    home.require_not_behind(name)
    suite, known = home.suite_store.open_unsealed(name), home.registry.state.members(name)
    if not suite.tasks:
        raise BadInput(f"The files of {name} hold no task.", "Bring them back from your own repository.")
    if len(suite.by_id) < len(suite.tasks) or "" in suite.by_id:
        raise BadInput(f"Each task in {name} needs an id of its own.", "Add new tasks with `tec suite add`.")
    exposed = [task.but(split=most_exposed(task.split or "train", known.get(task.id, "audit"))) for task in suite.tasks]
    return Suite(name, suite.spec, exposed)


def _amended(suite: Suite, file: Source | None, options: AmendOptions, lab: Path) -> tuple[Suite, list[str]]:
    spec = suite.spec.but(**options.scoring())
    spec = spec.but(environment=options.laid_over(spec.environment, lab))
    if not suite.judges:
        spec = with_judge_prompt(spec, suite.tasks)
    tasks, notes = dict(suite.by_id), []
    if spec.verifier != suite.spec.verifier:
        for task in suite.tasks:
            if not task.answers:  # The verifier was all that labelled it.
                tasks[task.id] = task.but(labelled_by="")
    if (options.task is None) != (options.answer is None):
        raise BadInput("--task and --answer go together.", "Or give --task with --note.")
    if options.task:
        task = suite.find(options.task)
        tasks[task.id] = _answered(task, options.answer, options.also)
    if file:
        reading = read_sources([file], options.reading, dict(spec))
        unmatched = _apply_corrections(tasks, reading)
        keep_out_of_git(lab, reading.personal_files)
        note_imported(lab, [file])
        if unmatched:
            notes.append(f"{count(len(unmatched), 'row')} matched no task's input: {listing(unmatched, 3)}.")
    return Suite(suite.name, spec, list(tasks.values())), notes


def _answered(task: Task, answer: str | None, also: bool = False) -> Task:
    if not also or not task.answers:
        return task.but(expected=answer, also_accepted=[], labelled_by="")
    if answer in task.answers:
        return task
    return task.but(also_accepted=[*task.also_accepted, answer])


def _apply_corrections(tasks: dict[str, Task], reading: Reading) -> list[str]:
    """Correct, in place, each task that has a row with the same input. Returns where the unmatched rows are."""
    rows = {key_of(row): row for row in reading.tasks}
    stored = set(map(key_of, tasks.values())) if reading.twins else set()
    for row, twin in reading.twins:
        if key_of(row) not in stored and key_of(twin) in stored:
            rows.pop(key_of(row), None)
            rows[key_of(twin)] = twin
    unmatched = set(rows)
    for task_id, task in tasks.items():
        key = key_of(task)
        if key in rows:
            tasks[task_id] = _corrected(task, rows[key], reading.columns)
            unmatched.discard(key)
    return sorted(rows[key].source for key in unmatched)


def _corrected(task: Task, row: Task, columns: set[str]) -> Task:
    """A field that the file has no column for stays. A new answer also replaces the other accepted answers."""
    changes = {}
    for name in ("verifier", "budget", "tags", "must_pass", "also_accepted"):
        if name in columns or getattr(row, name):
            changes[name] = getattr(row, name)
    if row.answers and row.answers[:1] != task.answers[:1]:
        changes["expected"] = row.expected
        changes["also_accepted"] = row.also_accepted
        changes["labelled_by"] = ""
    return task.but(**changes)


def _rescore(home: Home, suite: Suite, ids: list[str]) -> int:
    """Score the stored outputs of these tasks again, and return how many."""
    rescored = 0
    with home.running(None) as runner:
        for task_id in ids:
            task = suite.by_id[task_id]
            for output in home.journal.outputs_of(task.id):
                try:
                    runner.worker.score(suite, task, output)
                    rescored += 1
                except AttemptError:
                    continue  # The next run or gate tries again, and reports it.
    return rescored


def drop(home: Home, name: str, wanted: Sequence[str], reason: str) -> SuiteChange:
    require_reason(reason)
    with home.registry.editing():
        suite = home.suite(name)
        dropped = {task.id for task in _find_tasks(suite, wanted)}
        kept = [task for task in suite.tasks if task.id not in dropped]
        dependents = [task.id for task in kept if dropped.intersection(task.depends_on.values())]
        if dependents:
            raise Refused(f"Other tasks depend on those: {listing(dependents)}.", "Drop them together.")
        if len(dropped) == len(suite.tasks):
            raise Refused(f"That would leave {name} empty.", f"Use `tec suite remove {name}`.")
        exposed = open_keys(suite.by_id[task_id] for task_id in dropped)
        notes = save(home, Suite(name, suite.spec, kept), "drop", reason, exposed=exposed)
    return _change(home, name, sorted(dropped), notes)


def correct_and_drop(
    home: Home, name: str, answers: Mapping[str, str], dropped: Sequence[str], reason: str
) -> SuiteChange:
    """`answers` are by a task's id or input. Nothing changes unless all of it can."""
    with home.registry.editing():
        suite = home.suite(name)
        corrected = {}
        for reference, answer in answers.items():
            task = suite.find(reference)
            corrected[task.id] = _answered(task, answer)
        require_judgeable(Suite(name, suite.spec, list((suite.by_id | corrected).values())))
        gone = drop(home, name, dropped, reason) if dropped else _change(home, name, [], [])
        changed = [task_id for task_id in corrected if task_id not in gone.tasks]
        tasks = [corrected.get(task.id, task) for task in home.suite(name).tasks]
        notes = save(home, Suite(name, suite.spec, tasks), "amend", reason, changed)
    result = _change(home, name, [*gone.tasks, *changed], gone.notes + notes)
    return result.but(rescored=_rescore(home, home.suite(name), changed))


def reveal(home: Home, name: str, wanted: Sequence[str], reason: str) -> SuiteChange:
    """Sealed tasks are moved to train, with the rest of their groups, before their text is returned."""
    with home.registry.editing():
        suite = home.suite(name)
        shown = _find_tasks(suite, wanted)
        groups = {task.group for task in shown if task.split in SEALED_SPLITS}
        tasks, moved = [], []
        for task in suite.tasks:
            if task.group in groups:
                task = task.but(split="train")
                moved.append(task)
            tasks.append(task)
        notes = []
        if moved:
            exposed = [key_of(task) for task in moved]
            notes = save(home, Suite(name, suite.spec, tasks), "reveal", reason, exposed=exposed)
    result = _change(home, name, [task.id for task in moved], notes)
    return result.but(revealed=[home.suite(name).by_id[task.id] for task in shown])


def attach(home: Home, capacity: str, suites: Sequence[str], reason: str) -> SuiteSummary:
    """Set a capacity's suites. The gain is tested on the first."""
    with home.registry.editing():
        names, before = list(dict.fromkeys(suites)), home.registry.capacity(capacity).suites
        if not home.lacks_suite(capacity) and (set(before) - set(names) or names[0] != before[0]):
            require_reason(reason)
        notes = set_suites(home, capacity, names, reason)
    return summary(home, names[-1]).but(notes=notes)


def _find_tasks(suite: Suite, wanted: Sequence[str]) -> list[Task]:
    """Each by its id, the start of its id, or its input. A task that is named twice is returned once."""
    found = {}
    for reference in wanted:
        task = suite.find(reference)
        found[task.id] = task
    return list(found.values())


def _change(home: Home, name: str, ids: list[str], notes: list[str]) -> SuiteChange:
    waiting = waiting_verdicts(home, name) if ids else []
    voided = [version.reference for version in waiting if version.void]
    return SuiteChange(suite=summary(home, name), tasks=ids, voided=voided, notes=notes)


def waiting_verdicts(home: Home, suite: str) -> list[VersionSummary]:
    """The undecided versions whose verdict rests on the suite. One that needs a rebase is stale whatever it holds."""
    registry, waiting = home.registry, []
    for capacity in registry.state.users_of(suite):
        for version in registry.pending(capacity):
            if version.verdict and version.parent == registry.capacity(capacity).live:
                waiting.append(summarise(home, version))
    return waiting
