"""The registry: versions as commits, and one branch of events that alone decides what is live."""

import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from filelock import BaseFileLock, FileLock, Timeout

from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.errors import BadInput, Damaged, Refused, TecError, Unfinished
from tec_evolve.core.provenance import Provenance
from tec_evolve.core.record import LEDGER_FORMAT, hash_bytes
from tec_evolve.core.wording import excerpt, is_blank, listing
from tec_evolve.host.cache import Cache
from tec_evolve.host.secrets import declare_names, redact, redacted, secrets
from tec_evolve.registry import rules
from tec_evolve.registry.old_releases import with_true_names
from tec_evolve.registry.state import CachedState, CapacityState, State, Version, event_path, parse_stored
from tec_evolve.registry.store import Identity, Store, identity_in

logger = logging.getLogger(__name__)

BRANCH = "ledger"
LEDGER = f"refs/heads/{BRANCH}"
EVENTS_BETWEEN_PACKS = 50
LOCK_SECONDS = 120
SHORTEST_COMMIT_ID = 4
JOINER = Identity("tec", "")
"""Commits a merged event, so that the commit is the same in every clone. The event itself keeps its author."""
NEVER_REFUSED = ev.RolledBack, ev.RolloutEnded, ev.ModelChanged


def event_id_of(data: bytes) -> str:
    return hash_bytes(data)[:20]


class Registry:
    """Reads from one consistent snapshot of the ledger. `locked` and `record` move it to the newest."""

    def __init__(self, path: Path, lab: Path, draft_of: str | None = None, cache: Cache | None = None) -> None:
        self.store = Store(path)
        self._cache = cache or Cache()
        self._lab, self._draft = lab, draft_of
        self._write_lock = FileLock(path / "tec.lock", timeout=LOCK_SECONDS)
        self._edit_lock = FileLock(path / "tec-edit.lock", timeout=LOCK_SECONDS)
        self.refusal: TecError | None = None
        """Why only a rollback may be recorded for now."""
        self.is_temporary = False
        self.offline = False
        self.refresh()

    @classmethod
    def create(cls, path: Path, lab: Path, lab_id: str) -> None:
        Store(path).create(BRANCH)
        registry = cls(path, lab)
        registry.record(ev.LabCreated(lab=lab_id))
        registry.close()

    def close(self) -> None:
        self.store.close()

    def draft(self, head: str) -> "Registry":
        """The ledger that ends at this commit. Recording in it moves no ref and takes no lock."""
        return Registry(self.store.path, self._lab, head)

    def refresh(self) -> None:
        self.head = self._draft or self.store.resolve(LEDGER)
        self._tree = self.store.commit_header(self.head)[0] if self.head else None
        self.state: State = CachedState(self._read, self._blob_at, self._cache)
        lab = self.state.lab
        declare_names([lab.id, *lab.capacities, *lab.suites, *lab.models])

    def _blob_at(self, path: str) -> str | None:
        return self.store.find(self._tree, path)

    def _read(self, path: str) -> bytes | None:
        data = self.store.read_path(self._tree, path)
        if data and self.head and path.startswith("events/"):
            return with_true_names(self.store, self.head, path, data)
        return data

    @cached_property
    def identity(self) -> Identity:
        return identity_in(self._lab)

    @property
    def capacity_names(self) -> list[str]:
        return self.state.lab.capacities

    @property
    def suite_names(self) -> list[str]:
        return self.state.lab.suites

    @property
    def event_count(self) -> int:
        return self.state.lab.events

    @property
    def lab_id(self) -> str:
        return self.state.lab.id

    @property
    def known_models(self) -> dict[str, list[str]]:
        """For each model name, the models that last answered under it. The list is empty if it is retired."""
        return self.state.lab.models

    def is_retired(self, model: str) -> bool:
        return self.known_models.get(model) == []

    def locked(self) -> AbstractContextManager[None]:
        """Keep other commands from writing. A rollback waits for this, so hold it over no slow work."""
        return nullcontext() if self._draft else self._holding(self._write_lock)

    def editing(self) -> AbstractContextManager[None]:
        """Keep other commands from changing suites and baselines, however long that takes. Decisions go on."""
        return self._holding(self._edit_lock)

    @contextmanager
    def _holding(self, lock: BaseFileLock) -> Iterator[None]:
        """The system frees the lock of a process that dies."""
        try:
            lock.acquire()
        except Timeout:
            raise Unfinished("Another command is writing to the registry.", "Run this one again after it.") from None
        try:
            self.refresh()
            yield
        finally:
            lock.release()

    def record(self, event: ev.Event, also_after: str | None = None) -> str:
        """Append an event, and return its id. One compare-and-swap of the ledger's ref is the whole transaction.

        `also_after` is a further parent for the commit, when two ledgers are merged.
        """
        if self.is_temporary:
            raise Unfinished("This copy of the lab is read-only.", "Make it writable, or work in a copy.")
        if not isinstance(event, NEVER_REFUSED):
            self.require_open()
        with self.locked():
            event = redacted(self._stamped(event))
            data = event.model_dump_json().encode() + b"\n"
            event_id, after = event_id_of(data), State(self._read)
            rules.apply(after, event, event_id)
            files = {path: record.model_dump_json(indent=1).encode() + b"\n" for path, record in after.written.items()}
            tree = self.store.write_tree(files | {event_path(event_id): data}, self._tree)
            parents = [parent for parent in (self.head, also_after) if parent]
            if isinstance(event, ev.Baseline | ev.Proposed):
                parents.append(event.version)  # As a parent, a version travels with the ledger to every clone.
            if self._draft:
                self._draft = self.store.write_commit(tree, parents, _message(event, after), JOINER, event.at)
                self.refresh()
                return event_id
            commit = self.store.write_commit(tree, parents, _message(event, after), self.identity)
            self.store.move(LEDGER, commit, self.head or "")
            logger.info("Wrote event %d (%s) to %s as commit %.10s", event.number, event.kind, LEDGER, commit)
            self.refresh()
            if isinstance(event, ev.Baseline | ev.Proposed):
                with suppress(Unfinished):  # The event is stored, and `verify` rebuilds tags.
                    self.tag(self.state.version(event.capacity, event.version))
        self._pack_if_due(event.number - 1)
        return event_id

    def advance(self, head: str) -> bool:
        """Move the ledger to a verified draft. False if another command has written since this one last read."""
        seen, events = self.head, self.event_count
        with self.locked():
            if self.head != seen:
                return False
            if head == seen:
                return True
            self.store.move(LEDGER, head, seen or "")
            self.refresh()
        with suppress(Unfinished):  # `verify` rebuilds tags.
            for name in self.capacity_names:
                self.retag(name)
        self._pack_if_due(events)
        return True

    def _pack_if_due(self, events_before: int) -> None:
        if self.event_count // EVENTS_BETWEEN_PACKS > events_before // EVENTS_BETWEEN_PACKS:
            with suppress(Unfinished):  # It only saves space.
                self.store.pack()

    def require_open(self) -> None:
        if self.refusal:
            raise self.refusal

    def rehearse(self, event: ev.Event) -> None:
        """A dry run of `record`: raise what it would raise, and write nothing."""
        rules.apply(State(self._read), self._stamped(event), "")

    def _stamped(self, event: ev.Event) -> ev.Event:
        if not event.merged:
            reason = "" if is_blank(event.reason) else event.reason
            event = event.but(by=str(self.identity), offline=self.offline, reason=reason)
        return event.but(format=LEDGER_FORMAT, number=self.event_count + 1)

    def retag(self, name: str) -> list[Version]:
        """Correct the tags that disagree with the ledger, and return their versions."""
        wrong = [
            version for version in self.versions_and_steps(name) if self.store.resolve(_tag_ref(version)) != version.id
        ]
        for version in wrong:
            with self.locked():
                self.tag(version)
        return wrong

    def tag(self, version: Version) -> None:
        self.store.move(_tag_ref(version), version.id)

    def commit_files(self, name: str, capacity: Capacity, parent: Version | None, reason: str) -> str:
        """Store the files as a commit. It becomes a version only when an event names it."""
        for key, variable in secrets().items():
            if holding := [path for path, data in capacity.files.items() if os.fsencode(key) in data]:
                raise Refused(f"{holding[0]} holds the value of {variable}.", "Take it out: keys are never stored.")
        message = f"{name}: {redact(reason)}\n\nProposal: {uuid.uuid4()}\n"
        tree = self.store.write_tree(capacity.files)
        return self.store.write_commit(tree, [parent.id] if parent else [], message, self.identity)

    def propose(self, parent: Version, capacity: Capacity, reason: str, provenance: Provenance) -> Version:
        name = parent.capacity
        commit = self.commit_files(name, capacity, parent, reason)
        self.record(
            ev.Proposed(
                capacity=name,
                version=commit,
                digest=capacity.digest,
                parent=parent.id,
                reason=reason,
                provenance=provenance,
            )
        )
        return self.state.version(name, commit)

    def capacity(self, name: str) -> CapacityState:
        known = self.capacity_names
        bare_name, at, _ = name.partition("@")
        if at and bare_name in known:
            raise BadInput("This is about a capacity, not one version.", f"Write {bare_name} alone.")
        if name not in known:
            remedy = f"There is: {listing(known)}." if known else "Create one with `tec new`."
            raise BadInput(f"There is no capacity named {name!r}.", remedy)
        return self.state.need(CapacityState, name)

    def live(self, name: str) -> Version:
        return self.state.version(name, self.capacity(name).live)

    def find(self, reference: str) -> Version:
        """NAME is the live version; NAME@v3 and NAME@<commit id> are that one."""
        name, at, wanted = reference.partition("@")
        if not at:
            return self.live(name)
        commits, wanted = self.capacity(name).versions, wanted.lower()
        matches = []
        steps = self.capacity(name).steps
        if re.fullmatch(r"[vs][1-9][0-9]{0,8}", wanted):
            number = int(wanted[1:])
            matches = (steps if wanted[0] == "s" else commits)[number - 1 : number]
        elif len(wanted) >= SHORTEST_COMMIT_ID:
            matches = [commit for commit in (*commits, *steps) if commit.startswith(wanted)]
        if len(matches) != 1:
            raise BadInput(
                f"{name} has no version {wanted!r}.", f"Its latest is v{len(commits)}; see `tec log {name}`."
            )
        return self.state.version(name, matches[0])

    def versions(self, name: str) -> list[Version]:
        return [self.state.version(name, commit) for commit in self.capacity(name).versions]

    def steps(self, name: str) -> list[Version]:
        return [self.state.version(name, commit) for commit in self.capacity(name).steps]

    def versions_and_steps(self, name: str) -> list[Version]:
        return [*self.versions(name), *self.steps(name)]

    def pending(self, name: str) -> list[Version]:
        return [self.state.version(name, commit) for commit in self.capacity(name).pending]

    def parent(self, version: Version) -> Version | None:
        return self.state.version(version.capacity, version.parent) if version.parent else None

    def lineage(self, version: Version | None) -> Iterator[Version]:
        """The version, then its ancestors."""
        while version:
            yield version
            version = self.parent(version)

    def load(self, version: Version) -> Capacity:
        capacity = Capacity(self.store.files(self.store.commit_header(version.id)[0]))
        if capacity.digest != version.digest:
            raise Damaged(f"The files of {version} do not have the digest in the ledger.", "Run `tec verify`.")
        return capacity

    def events(self, version: Version) -> list[ev.Event]:
        return [self.state.event(event_id) for event_id in version.events]

    def brief_events(self, version: Version) -> list[ev.Event]:
        """See `State.brief_event`."""
        return [self.state.brief_event(event_id) for event_id in version.events]

    def origin(self, version: Version) -> ev.Baseline | ev.Proposed:
        if version.parent:
            return self.state.event_as(ev.Proposed, version.events[0], is_brief=True)
        return self.state.event_as(ev.Baseline, version.events[0], is_brief=True)

    def gated(self, version: Version) -> ev.Gated | None:
        return self.state.event_as(ev.Gated, version.verdict) if version.verdict else None

    def brief_gated(self, version: Version) -> ev.Gated | None:
        return self.state.event_as(ev.Gated, version.verdict, is_brief=True) if version.verdict else None


def _tag_ref(version: Version) -> str:
    return f"refs/tags/{version.capacity}/{version.label}"


def _message(event: ev.Event, state: State) -> str:
    subject: str = event.kind
    if isinstance(event, ev.VersionEvent):
        subject = f"{state.version(event.capacity, event.version)} {subject}"
    if isinstance(event, ev.Gated):
        subject += f": {event.verdict.verdict}"
    if isinstance(event, ev.SuiteChanged):
        subject += f": {event.action} {event.suite}"
    return f"{subject}\n\n{excerpt(event.reason, 500)}".strip() + "\n"


def replay(registry: Registry) -> Iterator[tuple[ev.Event, State]]:
    """Yield each event from the first, with the state after it. Raise `Damaged` at a commit that breaks a rule."""
    blobs: dict[str, str] = {}

    def read(path: str) -> bytes | None:
        if path not in blobs:
            return None
        data = registry.store.read(blobs[path])
        if path.startswith("events/"):
            return with_true_names(registry.store, commit, path, data)
        return data

    for commit, changes in _commits(registry):
        try:
            added = [path for path in changes if path.startswith("events/")]
            if len(added) != 1 or added[0] in blobs:
                raise Damaged("It does not add exactly one event, so a record was edited.")
            event_id = PurePosixPath(added[0]).stem
            blobs[added[0]] = changes.pop(added[0])
            if event_id_of(registry.store.read(blobs[added[0]])) != event_id:
                raise Damaged("Its event was edited.")
            state = State(read)
            event = state.event(event_id)
            rules.apply(state, event, event_id)
            blobs |= changes
            for path in changes.keys() | state.written.keys():
                expected = state.written.get(path)
                if not expected or parse_stored(expected.model_validate_json, read(path) or b"", path) != expected:
                    raise Damaged(f"Its {path} does not follow from its event.")
        except TecError as error:
            raise Damaged(f"Ledger commit {commit[:10]}: {error.cause}") from None
        yield event, state


def events_since(registry: Registry, other_head: str | None) -> list[ev.Event]:
    """The events that the other ledger lacks, oldest first."""
    events = []
    limits = [f"^{other_head}"] if other_head else []
    for _, changes in _commits(registry, *limits):
        for path in changes:
            if path.startswith("events/"):
                events.append(registry.state.event(PurePosixPath(path).stem))
    return events


def _commits(registry: Registry, *limits: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Oldest first, each with the paths that it changed and their new blobs."""
    options = ["--first-parent", "--reverse", "--root", "--raw", "--no-abbrev", "--no-renames", "--format=%x00%H"]
    for entry in registry.store.run("log", *options, registry.head or "", *limits, "--").split("\0")[1:]:
        commit, *lines = filter(None, entry.split("\n"))
        yield commit, {line.split("\t")[1]: line.split()[3] for line in lines}
