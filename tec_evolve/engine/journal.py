"""A SQLite cache of outputs, replies and scores, keyed by content, so that nothing is paid for twice. It holds no key.

It also holds recent runs. Deleting it loses no version and no decision.
"""

import json
import logging
import re
import sqlite3
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from tec_evolve.core.attempt import Attempt, Output, Score, Spend, total
from tec_evolve.core.errors import Unfinished
from tec_evolve.core.provenance import Run
from tec_evolve.core.record import FORMAT, Record, check_format, digest
from tec_evolve.core.task import Task
from tec_evolve.core.verdict import AnsweredBy
from tec_evolve.host.secrets import redact, redacted, secrets, spellings
from tec_evolve.models.request import Reply, Request

# JSON escapes control characters, so nothing that a model writes can pass for a placeholder.
MARK = "\x1f"
WITHHELD = "The verifier's feedback is left out, because the reply holds the value of a key."

logger = logging.getLogger(__name__)

IsCurrent = Callable[[str, str], bool]
"""Given a model's name and the exact model that answered to it then: does that model still answer to it?"""

REPLY = TypeAdapter(Reply)
SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS about (format INTEGER, id TEXT);
CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, task TEXT, body TEXT);
CREATE INDEX IF NOT EXISTS outputs_by_task ON outputs (task);
CREATE TABLE IF NOT EXISTS steps (key TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, capacity TEXT, body TEXT);
CREATE INDEX IF NOT EXISTS runs_by_digest ON runs (json_extract(body, '$.digest'));
CREATE TABLE IF NOT EXISTS traces (run TEXT, task TEXT, body TEXT, PRIMARY KEY (run, task));
CREATE TABLE IF NOT EXISTS charges (account TEXT, command TEXT, body TEXT, PRIMARY KEY (account, command));
CREATE TABLE IF NOT EXISTS origins (key TEXT PRIMARY KEY, command TEXT);
CREATE TABLE IF NOT EXISTS tries (name TEXT, command TEXT, started REAL);
CREATE TABLE IF NOT EXISTS drifts (model TEXT);
CREATE TABLE IF NOT EXISTS archives (key TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS usage (digest TEXT, suite TEXT, body TEXT, PRIMARY KEY (digest, suite));
COMMIT;
"""


class Marks(NamedTuple):
    """The figures of an attempt's score. An attempt that had an error has no score."""

    score: float | None
    metrics: dict[str, float]
    failed_guards: list[str]


class SuiteSpend(Record):
    """What some attempts of one capacity at one suite spent in all."""

    attempts: int
    agent: Spend
    others: Spend


class Mask:
    """Swaps each key in a JSON text for a placeholder, and fills it in again from the environment."""

    def __init__(self) -> None:
        self.keys = secrets()
        self._labels = {f"[{name}]" for name in self.keys.values()}
        self._placeholders = {label: label for label in self._labels}
        for key, name in self.keys.items():
            for number, spelling in enumerate(sorted(spellings(key))):
                # Enough of a hash to notice that the variable has changed, and too little to find a key by.
                self._placeholders[spelling] = f"{name} {number} {digest(key)[:4]}"
        self._texts = {placeholder: text for text, placeholder in self._placeholders.items()}
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._placeholders, key=len, reverse=True))))

    def hide(self, body: str) -> str:
        if not any(text in body for text in self._placeholders):
            return body
        return self._pattern.sub(lambda found: MARK + self._placeholders[found[0]] + MARK, body)

    def fill(self, body: str) -> str | None:
        """None if the text cannot be had as it came, because a variable has changed or a key was struck for good."""
        parts = body.split(MARK)
        for position, part in enumerate(parts):
            if position % 2 == 0:
                if any(label in part for label in self._labels):
                    return None
            elif part in self._texts:
                parts[position] = self._texts[part]
            elif not part.startswith("["):
                return None
        return "".join(parts)

    def shows_a_key(self, output: Output) -> bool:
        return any(redact(text, self.keys) != text for text in (output.text, *output.files.values()))

    def safe_score(self, score: Score, output: Output) -> Score:
        """A verifier quotes a reply shortened or in lower case, where a key in it would not be recognised."""
        if not self.shows_a_key(output):
            return score
        metrics = {name: metric.but(feedback="") for name, metric in score.metrics.items()}
        answer = score.answer and digest(score.answer)[:8]
        return score.but(metrics=metrics, feedback=score.feedback and WITHHELD, log="", answer=answer)


class Journal:
    """Safe to share between threads. Each write is its own transaction."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._lock = threading.Lock()
        self.mask = Mask()
        self.command = uuid.uuid4().hex
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._database.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {SCHEMA}")
        except sqlite3.Error as error:
            raise self._unusable(error) from None
        self._query("INSERT INTO about SELECT ?, ? WHERE NOT EXISTS (SELECT * FROM about)", FORMAT, self.command)
        stored_format, self.id = self._query("SELECT format, id FROM about")[0]
        check_format({"format": stored_format}, path)
        self._drifts = Counter(model for (model,) in self._query("SELECT model FROM drifts"))

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def output(self, key: str, is_current: IsCurrent) -> Output | None:
        bodies = self._filled("SELECT body FROM outputs WHERE key = ?", key)
        if not bodies:
            return None
        output = Output.model_validate_json(bodies[0])
        return output if all_current(key, output.answered_by, is_current) else None

    def outputs_of(self, task: str) -> list[Output]:
        bodies = self._filled("SELECT body FROM outputs WHERE task = ?", task)
        return [Output.model_validate_json(body) for body in bodies]

    def keep_output(self, key: str, task: str, output: Output) -> Output:
        """Returns the output as it will be read back, so that a first run and its replay see the same."""
        body = output.model_dump_json(exclude_defaults=True)
        self._query("REPLACE INTO outputs VALUES (?, ?, ?)", key, task, self.mask.hide(body))
        return Output.model_validate_json(body)

    def note_origin(self, key: str) -> None:
        self._query("REPLACE INTO origins VALUES (?, ?)", key, self.command)

    def origin(self, key: str) -> str | None:
        """The command that made this output, where that was noted."""
        rows = self._query("SELECT command FROM origins WHERE key = ?", key)
        return rows[0][0] if rows else None

    def note_work_on(self, try_name: str) -> None:
        self._query("INSERT INTO tries VALUES (?, ?, ?)", try_name, self.command, time.time())

    def commands_on(self, try_name: str, seconds: float) -> set[str]:
        """This command, and those that took up the try in the last `seconds`."""
        rows = self._query("SELECT command FROM tries WHERE name = ? AND started > ?", try_name, time.time() - seconds)
        return {self.command, *(command for (command,) in rows)}

    def note_drift(self, model: str) -> None:
        self._query("INSERT INTO drifts VALUES (?)", model)
        self._drifts[model] += 1

    def drifts(self, models: Iterable[str]) -> int:
        """How often these models were found to answer otherwise, under an unchanged name."""
        return sum(self._drifts[model] for model in models)

    def step(self, key: str) -> Reply | None:
        bodies = self._filled("SELECT body FROM steps WHERE key = ?", key)
        return REPLY.validate_json(bodies[0]) if bodies else None

    def keep_step(self, key: str, reply: Reply) -> None:
        self._query("REPLACE INTO steps VALUES (?, ?)", key, self.mask.hide(REPLY.dump_json(reply).decode()))

    def archive(self, key: str) -> str | None:
        rows = self._query("SELECT body FROM archives WHERE key = ?", key)
        return str(rows[0][0]) if rows else None

    def archives(self, prefix: str) -> list[str]:
        rows = self._query("SELECT body FROM archives WHERE key >= ? AND key < ?", prefix, f"{prefix}\x7f")
        return [body for (body,) in rows]

    def keep_archive(self, key: str, archive: Record) -> None:
        self._query("REPLACE INTO archives VALUES (?, ?)", key, self._body(archive))

    def tried_input(self, run_id: str) -> Task | None:
        body = self.archive(f"input of {run_id}")
        return Task.model_validate_json(body) if body else None

    def keep_tried_input(self, run_id: str, task: Task) -> None:
        """Whole, since a run holds only the start of its text."""
        self.keep_archive(f"input of {run_id}", task)

    def score(self, key: str, is_current: IsCurrent) -> Score | None:
        rows = self._query("SELECT body FROM scores WHERE key = ?", key)
        if not rows:
            return None
        score = Score.model_validate_json(rows[0][0])
        return score if all_current(key, score.judged_by, is_current) else None

    def keep_score(self, key: str, score: Score) -> None:
        self._query("REPLACE INTO scores VALUES (?, ?)", key, self._body(score))

    def run(self, run_id: str) -> Run | None:
        rows = self._query("SELECT body FROM runs WHERE id = ?", run_id.strip().lower())
        return Run.model_validate_json(rows[0][0]) if rows else None

    def runs(self, capacity: str, most: int = -1) -> list[Run]:
        """Newest first."""
        rows = self._query("SELECT body FROM runs WHERE capacity = ? ORDER BY rowid DESC LIMIT ?", capacity, most)
        return [Run.model_validate_json(body) for (body,) in rows]

    def runs_of(self, capacity: str, digest: str, most: int) -> list[Run]:
        """Of the version with this digest, newest first."""
        statement = (
            "SELECT body FROM runs WHERE capacity = ? AND json_extract(body, '$.digest') = ?"
            " ORDER BY rowid DESC LIMIT ?"
        )
        rows = self._query(statement, capacity, digest, most)
        return [Run.model_validate_json(body) for (body,) in rows]

    def count_attempts_in(self, run_id: str) -> int:
        return int(self._query("SELECT count(*) FROM traces WHERE run = ?", run_id)[0][0])

    def marks_in(self, run_id: str) -> dict[str, list[Marks]]:
        """By task. It reads a long run far quicker than `attempts_in`."""
        statement = (
            "SELECT task, json_extract(body, '$.score.value'), json_extract(body, '$.score.metrics'),"
            " json_extract(body, '$.score.failed_guards') FROM traces WHERE run = ?"
        )
        found: dict[str, list[Marks]] = defaultdict(list)
        for key, score, metrics, guards in self._query(statement, run_id):
            values = {name: metric["value"] for name, metric in json.loads(metrics).items()} if metrics else {}
            found[key.partition("#")[0]].append(Marks(score, values, json.loads(guards) if guards else []))
        return dict(found)

    def attempts_in(self, run_id: str, task: str) -> list[Attempt]:
        """In the order of their repeats."""
        statement = "SELECT body FROM traces WHERE run = ? AND task >= ? AND task < ?"
        rows = self._query(statement, run_id, task, f"{task}$")
        attempts = [Attempt.model_validate_json(body) for (body,) in rows]
        return sorted(attempts, key=lambda attempt: attempt.repeat)

    def keep_trace(self, draft: str, attempt: Attempt) -> None:
        """A run's id comes from its results, so until `keep_run` its attempts stand under a draft's."""
        key = f"{attempt.task}#{attempt.repeat}" if attempt.repeat else attempt.task  # "#" sorts just before "$".
        self._query("REPLACE INTO traces VALUES (?, ?, ?)", draft, key, self._trace(attempt))

    def keep_run(self, run: Run, draft: str) -> Run:
        """Returns the run as kept. If an earlier one has its id, it gets another, so that none is overwritten."""
        insert = "INSERT OR IGNORE INTO runs VALUES (?, ?, ?)"
        while not self._inserted(insert, run.run, run.capacity, self._body(run)):
            run = run.but(run=digest(run.run)[:8])
        self._query("UPDATE OR REPLACE traces SET run = ? WHERE run = ?", run.run, draft)
        return run

    def drop_draft(self, draft: str) -> None:
        self._query("DELETE FROM traces WHERE run = ?", draft)

    def charge(self, account: str, spend: Spend) -> None:
        """Record what this command has spent on `account` so far, so that it still counts after an interruption."""
        self._query("REPLACE INTO charges VALUES (?, ?, ?)", account, self.command, self._body(spend))

    def suite_spend(self, capacity_digest: str, suite: str) -> SuiteSpend | None:
        rows = self._query("SELECT body FROM usage WHERE digest = ? AND suite = ?", capacity_digest, suite)
        return SuiteSpend.model_validate_json(rows[0][0]) if rows else None

    def keep_suite_spend(self, capacity_digest: str, suite: str, spend: SuiteSpend) -> None:
        self._query("REPLACE INTO usage VALUES (?, ?, ?)", capacity_digest, suite, spend.model_dump_json())

    def has_account(self, account: str) -> bool:
        return bool(self._query("SELECT 1 FROM charges WHERE account = ?", account))

    def settle(self, account: str) -> Spend:
        """Close the account, and return what all commands together have spent on it."""
        rows = self._query("SELECT body FROM charges WHERE account = ?", account)
        self._query("DELETE FROM charges WHERE account = ?", account)
        return total(Spend.model_validate_json(body) for (body,) in rows)

    def _body(self, record: Record) -> str:
        return redacted(record, self.mask.keys).model_dump_json(exclude_defaults=True)

    def _trace(self, attempt: Attempt) -> str:
        """An agent chooses the names of its files, so those are free text too."""
        output = attempt.output
        if output:
            files = {redact(name, self.mask.keys): text for name, text in output.files.items()}
            attempt = attempt.but(output=output.but(files=files))
        return self._body(attempt)

    def _filled(self, statement: str, key: str) -> list[str]:
        """The bodies as they came. One that holds a key which the environment has lost counts as not stored."""
        bodies = [self.mask.fill(body) for (body,) in self._query(statement, key)]
        return [body for body in bodies if body]

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _inserted(self, statement: str, *values: object) -> bool:
        try:
            with self._lock:
                return self._database.execute(statement, values).rowcount > 0
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: sqlite3.Error) -> Unfinished:
        remedy = "If it is damaged, delete it: it holds no version and no decision."
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            remedy = f"This command has to write in {self.path.parent}. Make the lab writable, or work in a copy."
        elif code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            remedy = "Free some disk space, and run the command again."
        return Unfinished(f"The journal {self.path} cannot be used ({error}).", remedy)


def all_current(key: str, answered: AnsweredBy, is_current: IsCurrent) -> bool:
    for model, names in answered.items():
        if not all(is_current(model, name) for name in names):
            logger.debug("Not reusing %.8s: another model answers as %s", key, model)
            return False
    return True


class JournalCheckpoints:
    """The replies within one attempt, so that an attempt cut short repeats only the call that was in flight."""

    def __init__(self, journal: Journal, attempt_key: str, is_current: IsCurrent) -> None:
        self._journal = journal
        self._attempt_key = attempt_key
        self._is_current = is_current

    def recall(self, request: Request) -> Reply | None:
        reply = self._journal.step(self._key(request))
        if not reply or not self._is_current(request.model, reply.answered_by):
            return None
        logger.debug("Attempt %.8s: reusing a reply of %s from the journal", self._attempt_key, request.model)
        return reply

    def keep(self, request: Request, reply: Reply) -> None:
        self._journal.keep_step(self._key(request), reply)

    def recall_child(self, key: str) -> Output | None:
        output = self._journal.output(digest(self._attempt_key, key), self._is_current)
        if not output or output.is_blank:
            return None
        logger.debug("Attempt %.8s: reusing the output of a step or child from the journal", self._attempt_key)
        return output

    def keep_child(self, key: str, output: Output) -> Output:
        return self._journal.keep_output(digest(self._attempt_key, key), "", output)

    def _key(self, request: Request) -> str:
        return digest(self._attempt_key, request.model, request.messages, request.seed)
