"""Everything that was paid for, by content, so that nothing is paid for twice. Deleting it loses no decision."""

import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tec_evolve.core.attempt import Attempt, Output, Score, Spend, total
from tec_evolve.core.errors import Unfinished
from tec_evolve.core.parsing import check_format
from tec_evolve.core.provenance import Run
from tec_evolve.core.record import FORMAT, Record, digest
from tec_evolve.host.secrets import redact, secrets
from tec_evolve.models.request import Reply, Request

IsCurrent = Callable[[str, str], bool]
"""Whether a model's name is still answered by the one who answered then."""

REPLY = TypeAdapter(Reply)
SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS about (format INTEGER, id TEXT);
CREATE TABLE IF NOT EXISTS outputs (key TEXT PRIMARY KEY, task TEXT, body TEXT);
CREATE INDEX IF NOT EXISTS outputs_by_task ON outputs (task);
CREATE TABLE IF NOT EXISTS steps (key TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS scores (key TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY, capacity TEXT, body TEXT);
CREATE TABLE IF NOT EXISTS traces (run TEXT, task TEXT, body TEXT, PRIMARY KEY (run, task));
CREATE TABLE IF NOT EXISTS charges (account TEXT, command TEXT, body TEXT, PRIMARY KEY (account, command));
COMMIT;
"""


class Journal:
    """Safe to share between threads. Each write is its own transaction."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._lock, self._secrets = path, threading.Lock(), secrets()
        self._command = uuid.uuid4().hex
        try:
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._database.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {SCHEMA}")
        except sqlite3.Error as error:
            raise self._unusable(error) from None
        self._query("INSERT INTO about SELECT ?, ? WHERE NOT EXISTS (SELECT * FROM about)", FORMAT, self._command)
        stored_format, self.id = self._query("SELECT format, id FROM about")[0]
        check_format({"format": stored_format}, path)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def output(self, key: str, is_current: IsCurrent) -> Output | None:
        rows = self._query("SELECT body FROM outputs WHERE key = ?", key)
        output = Output.model_validate_json(rows[0][0]) if rows else None
        return output if output and all(is_current(call.model, call.answered_by) for call in output.calls) else None

    def outputs_of(self, task: str) -> list[Output]:
        return [
            Output.model_validate_json(body) for (body,) in self._query("SELECT body FROM outputs WHERE task = ?", task)
        ]

    def keep_output(self, key: str, task: str, output: Output) -> Output:
        """Returns it as stored, so that a first run and its replay see the same text."""
        body = self._body(output)
        self._query("REPLACE INTO outputs VALUES (?, ?, ?)", key, task, body)
        return Output.model_validate_json(body)

    def step(self, key: str) -> Reply | None:
        rows = self._query("SELECT body FROM steps WHERE key = ?", key)
        return REPLY.validate_json(rows[0][0]) if rows else None

    def keep_step(self, key: str, reply: Reply) -> None:
        self._query("REPLACE INTO steps VALUES (?, ?)", key, redact(REPLY.dump_json(reply).decode(), self._secrets))

    def score(self, key: str) -> Score | None:
        rows = self._query("SELECT body FROM scores WHERE key = ?", key)
        return Score.model_validate_json(rows[0][0]) if rows else None

    def keep_score(self, key: str, score: Score) -> None:
        self._query("REPLACE INTO scores VALUES (?, ?)", key, self._body(score))

    def run(self, run_id: str) -> Run | None:
        rows = self._query("SELECT body FROM runs WHERE id = ?", run_id.strip().lower())
        return Run.model_validate_json(rows[0][0]) if rows else None

    def runs(self, capacity: str, most: int = -1) -> list[Run]:
        """Newest first."""
        rows = self._query("SELECT body FROM runs WHERE capacity = ? ORDER BY rowid DESC LIMIT ?", capacity, most)
        return [Run.model_validate_json(body) for (body,) in rows]

    def attempt_in(self, run_id: str, task: str) -> Attempt | None:
        rows = self._query("SELECT body FROM traces WHERE run = ? AND task = ?", run_id, task)
        return Attempt.model_validate_json(rows[0][0]) if rows else None

    def keep_run(self, run: Run, traces: Iterable[Attempt]) -> None:
        for attempt in traces:
            self._query("REPLACE INTO traces VALUES (?, ?, ?)", run.run, attempt.task, self._body(attempt))
        self._query("REPLACE INTO runs VALUES (?, ?, ?)", run.run, run.capacity, self._body(run))

    def charge(self, account: str, spend: Spend) -> None:
        """What this command has spent on a job so far. An interrupted command's share is not forgotten."""
        self._query("REPLACE INTO charges VALUES (?, ?, ?)", account, self._command, self._body(spend))

    def settle(self, account: str) -> Spend:
        rows = self._query("SELECT body FROM charges WHERE account = ?", account)
        self._query("DELETE FROM charges WHERE account = ?", account)
        return total(Spend.model_validate_json(body) for (body,) in rows)

    def _body(self, record: Record) -> str:
        return redact(record.model_dump_json(exclude_defaults=True), self._secrets)

    def _query(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from None

    def _unusable(self, error: sqlite3.Error) -> Unfinished:
        remedy = "Free some disk space, or delete it if it is damaged: it holds no version and no decision."
        return Unfinished(f"The journal {self._path} cannot be used ({error}).", remedy)


class Checkpoints:
    """The replies within one attempt, so that an attempt cut short repeats only the call that was in flight."""

    def __init__(self, journal: Journal, attempt: str, is_current: IsCurrent) -> None:
        self._journal, self._attempt, self._is_current = journal, attempt, is_current

    def recall(self, request: Request) -> Reply | None:
        reply = self._journal.step(self._key(request))
        return reply if reply and self._is_current(request.model, reply.answered_by) else None

    def recall_part(self, part: str) -> Output | None:
        return self._journal.output(digest(self._attempt, part), self._is_current)

    def keep_part(self, part: str, output: Output) -> Output:
        return self._journal.keep_output(digest(self._attempt, part), "", output)

    def keep(self, request: Request, reply: Reply) -> None:
        self._journal.keep_step(self._key(request), reply)

    def _key(self, request: Request) -> str:
        return digest(self._attempt, request.model, request.messages, request.seed)
