"""Feedback on an open task from the review page: what there is already, what more would do, and giving it."""

from dataclasses import dataclass

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.record import digest
from tec_evolve.core.task import Remark, Task
from tec_evolve.core.wording import is_blank
from tec_evolve.lab.history.log import VersionSummary
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import open_task
from tec_evolve.lab.setup.suite_change import AmendOptions, SuiteChange, amend, waiting_verdicts
from tec_evolve.lab.setup.suite_notes import NoteEffect, effect_of_a_note
from tec_evolve.suites.suite import Suite
from tec_evolve.suites.verifiers import check_task, reads_expected


@dataclass(frozen=True)
class TaskFeedback:
    notes: list[Remark]
    amendments: list[ev.SuiteChanged]
    note_effect: NoteEffect
    can_be_corrected: bool
    seen: str
    """Stands for the expected answer that the page shows."""
    waiting: list[VersionSummary]


def feedback_on(home: Home, name: str, task: Task) -> TaskFeedback:
    suite, state = home.suite(name), home.registry.state
    return TaskFeedback(
        notes=state.notes(name, task.id),
        amendments=[change for change in state.changes_to(name) if task.id in change.amended],
        note_effect=effect_of_a_note(home, suite, task),
        can_be_corrected=_can_be_corrected(suite, task),
        seen=digest(task.answers),
        waiting=waiting_verdicts(home, name),
    )


def add_note(home: Home, name: str, task_id: str, note: str) -> SuiteChange:
    task = open_task(home, name, task_id)
    return amend(home, name, None, "", AmendOptions(task=task.id, note=note))


def correct(home: Home, name: str, task_id: str, answer: str, reason: str, seen: str, also: bool) -> SuiteChange:
    answer = answer.replace("\r\n", "\n").strip()
    if is_blank(answer):
        raise BadInput("The right answer would be empty.", "Type it in, or leave a note instead.")
    with home.registry.editing():
        task, suite = open_task(home, name, task_id), home.suite(name)
        if not _can_be_corrected(suite, task):
            raise Refused("This task is not scored against an expected answer.", "Leave a note instead.")
        if digest(task.answers) != seen:
            raise Refused("The expected answer changed after this page was shown.", "Nothing was recorded. Look again.")
        typed = task.but(expected=answer, source="That answer")  # So that a refusal names no file and no option.
        for spec in suite.verifiers_of(task):
            check_task(spec, typed, suite.spec.judge, "Nothing was recorded. Type another, or leave a note.")
        return amend(home, name, None, reason, AmendOptions(task=task.id, answer=answer, also=also))


def _can_be_corrected(suite: Suite, task: Task) -> bool:
    return bool(task.answers) and any(map(reads_expected, suite.verifiers_of(task)))
