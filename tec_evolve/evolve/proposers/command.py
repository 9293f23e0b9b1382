"""Any program, such as a coding agent, edits a scratch copy of the capacity with the training evidence beside it."""

import os
import threading
from collections.abc import Iterable, Iterator

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import canonical
from tec_evolve.core.wording import excerpt, listing
from tec_evolve.evolve.brief import Brief, Edit, NoEdit
from tec_evolve.evolve.proposers._briefing import evidence
from tec_evolve.host import process, sandbox, user_code
from tec_evolve.host.files import read_file, read_folder, scratch_folder

SECONDS = 1800
INSTRUCTION = """\
This folder holds an agent's design. Edit its files to remove the cause of the failures below, on new tasks too. Make
a small change, and put task text in memory/ only. ../evidence/ has every training task, and every failed run. Print a
one-line summary last.

"""


def propose(program: str, brief: Brief) -> Iterator[Edit]:
    if not program.strip():
        raise BadInput("The command proposer needs a program.", 'Write --proposer "command:PROGRAM ARGUMENTS".')
    words = user_code.command_words(program)
    instruction, scripts = INSTRUCTION + evidence(brief), user_code.files_named(words, brief.lab)
    failures = [
        {"input": one.task.text, "expected": one.task.answers, "reply": one.reply, "feedback": one.feedback}
        for one in brief.failures
    ]
    files = {f"capacity/{path}": data for path, data in brief.capacity.files.items()}
    files |= {f"program/{path.name}": read_file(path) for path in scripts.values()}
    files |= {
        "evidence/README.md": instruction.encode(),
        "evidence/failures.jsonl": _lines(failures),
        "evidence/train.jsonl": _lines({"input": task.text, "expected": task.answers} for task in brief.train),
    }
    with scratch_folder(files) as folder:
        words = user_code.with_our_python(
            [str(folder / "program" / scripts[word].name) if word in scripts else word for word in words]
        )
        sealed, env = (
            sandbox.available(),
            os.environ | {"PWD": str(folder / "capacity"), "TEC_EVIDENCE": str(folder / "evidence")},
        )
        words = sandbox.away_from_lab(words, folder, brief.lab, brief.mounts) if sealed else words
        finished = process.run(words, folder / "capacity", SECONDS, threading.Event(), instruction, env)
        if finished.status or finished.stopped:
            raise NoEdit(f"the program {'ran out of time' if finished.stopped else f'failed: {finished.complaint}'}")
        # Outside the sandbox, a link would lead to what the program itself could not see.
        if (folder / "capacity").is_symlink() or any(path.is_symlink() for path in (folder / "capacity").rglob("*")):
            raise NoEdit("the program left a symbolic link")
        edited = Capacity(read_folder(folder / "capacity"))
    if not (changed := edited.paths_changed_from(brief.capacity)):
        raise NoEdit("the program changed nothing")
    said = finished.stdout.strip().rpartition("\n")[2]
    yield Edit(edited, excerpt(said, 100) or f"edit {listing(changed)}", unsealed=not sealed)


def _lines(rows: Iterable[object]) -> bytes:
    return "".join(canonical(row) + "\n" for row in rows).encode()
