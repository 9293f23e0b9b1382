"""A reviewer's note on an open task.

It is kept in the ledger, and not in the suite's files. No score depends on it, so the suite keeps its seal, and
verdicts stay up to date. Only a move from select to train changes the suite.
"""

from enum import StrEnum

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.task import OPEN_SPLITS, Remark, Task
from tec_evolve.core.wording import is_blank
from tec_evolve.host.secrets import redact
from tec_evolve.lab.home import Home
from tec_evolve.lab.setup.suite_save import ListedNote, save
from tec_evolve.suites.normalise import key_of
from tec_evolve.suites.suite import Suite

LONGEST_NOTE = 2000


class NoteEffect(StrEnum):
    """Proposers read only the train tasks of a capacity's first suite."""

    READ = "The next `tec evolve` shows it to its proposer model, if any, and keeps only edits that score better."
    MOVES = "Proposers read only train tasks, so the task moves to train for good, with any duplicates."
    LAST_OF_SELECT = "No proposer reads it: they read only train tasks, and select would be empty without this one."
    UNREAD = "No proposer reads it: they learn only from a capacity's first suite."


def effect_of_a_note(home: Home, suite: Suite, task: Task) -> NoteEffect:
    registry = home.registry
    if not any(registry.capacity(name).suites[0] == suite.name for name in registry.state.users_of(suite.name)):
        return NoteEffect.UNREAD
    if task.split == "train":
        return NoteEffect.READ
    has_others = any(other.group != task.group for other in suite.split("select"))
    return NoteEffect.MOVES if has_others else NoteEffect.LAST_OF_SELECT


def checked_note(text: str) -> str:
    """As it will be recorded."""
    from tec_evolve.suites.personal_data.finding import PersonalKind, values_in  # Its libraries are slow to load.

    note = redact(text).replace("\r\n", "\n").strip()
    if is_blank(note):
        raise BadInput("The note is empty.", "Say what was wrong, or what a good reply does.")
    if len(note) > LONGEST_NOTE:
        raise BadInput(f"The note has {len(note):,} characters, and may have {LONGEST_NOTE:,}.", "Shorten it.")
    if any(value.kind == PersonalKind.KEY for value in values_in(note)):
        raise BadInput("The note seems to hold a key or a password, and the ledger is never rewritten.", "Take it out.")
    return note


def require_new(home: Home, suite: str, task: Task, note: str) -> None:
    if any(earlier.text == note for earlier in home.registry.state.notes(suite, task.id)):
        raise Refused(f"The task {task.id} has that note already.")


def leave_note(home: Home, suite: Suite, task: Task, note: str, reason: str) -> tuple[list[str], list[str]]:
    """Returns the ids of the tasks that moved to train, and what to tell. Call it while `editing`."""
    effect, moved = effect_of_a_note(home, suite, task), []
    told = [effect.value]
    if effect == NoteEffect.MOVES:
        moved = [other.id for other in suite.tasks if other.group == task.group]
        tasks = [other.but(split="train") if other.id in moved else other for other in suite.tasks]
        # As an amendment, it lets the gate take up an earlier try, which costs the held-out tasks no new use.
        told += save(home, Suite(suite.name, suite.spec, tasks), "amend", f"A note on {task.id} moves it to train")
        told.append(NoteEffect.READ.value)
    home.registry.record(ev.TaskNoted(suite=suite.name, task=task.id, key=key_of(task), text=note, reason=reason))
    return moved, told


def notes_in(home: Home, name: str) -> list[ListedNote]:
    state, listed = home.registry.state, []
    noted = state.note_events(name)
    for task in home.suite(name).split(*OPEN_SPLITS):
        for note in map(state.note, noted.get(task.id, [])):
            listed.append(ListedNote(id=note.id, task=task.id, input=task.text, note=note))
    return listed


def withdraw_note(home: Home, name: str, note_id: str, reason: str) -> Remark:
    with home.registry.editing():
        found = [listed for listed in notes_in(home, name) if listed.id == note_id]
        if not found:
            raise BadInput(
                f"{name} has no note {note_id!r}, or it is withdrawn already.", f"`tec suite show {name}` lists them."
            )
        home.registry.record(ev.NoteWithdrawn(suite=name, note=note_id, reason=reason))
    return found[0].note
