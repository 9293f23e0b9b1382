"""The lab's state after each event. Each ledger commit holds it as small files, so reads stay quick as it grows."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict, Field, TypeAdapter
from pydantic_core import from_json, to_json

from tec_evolve.core import events as ev
from tec_evolve.core.errors import Damaged, Refused
from tec_evolve.core.events import Event, Rollout, Settled, SuiteChanged
from tec_evolve.core.record import LEDGER_FORMAT, Record, check_format, parse_json, value_at
from tec_evolve.core.task import Remark, Split
from tec_evolve.core.verdict import Goal
from tec_evolve.host.cache import Cache

VersionStatus = Literal[
    "step",
    "candidate",
    "passed",
    "failed",
    "inconclusive",
    "error",
    "rejected",
    "rolling out",
    "live",
    "superseded",
    "rolled back",
]
Kind = TypeVar("Kind")
Stored = TypeVar("Stored", bound=Record)
EVENT: TypeAdapter[Event] = TypeAdapter(Event, config=ConfigDict(defer_build=True))
PER_TASK = (
    ("samples",),
    ("plan", "tasks"),
    ("plan", "rest"),
    ("case", "guarded"),
    ("case", "plan", "tasks"),
    ("case", "plan", "rest"),
)


class LabState(Record):
    format: int = Field(1, description="That of its newest event. Every command reads this first")
    id: str = ""
    events: int = 0
    capacities: list[str] = Field(default_factory=list)
    suites: list[str] = Field(default_factory=list)
    models: dict[str, list[str]] = Field(default_factory=dict, description="Who last answered; empty if retired")


class CapacityState(Record):
    name: str
    suites: list[str] = Field(description="The gain is tested on the first; all are checked for regressions")
    input_name: str = Field("input", description="The placeholder that stands for a task's main input")
    live: str
    versions: list[str] = Field(description="Commit ids; vN is the Nth")
    steps: list[str] = Field(default_factory=list, description="Commit ids of the steps of searches; sN is the Nth")
    pending: list[str] = Field(default_factory=list, description="Undecided candidates that have not failed")
    replaced_baselines: list[str] = Field(default_factory=list, description="Commit ids")
    rollout: Rollout | None = None
    rollouts: int = Field(0, description="As earlier releases counted them. See `rollout_number`")


class Version(Record):
    capacity: str
    id: str
    label: str
    parent: str | None
    digest: str
    status: VersionStatus
    was_live: bool = False
    goal: Goal | None = Field(None, description="That of its latest try or, after a pass, the highest that it met")
    verdict: str | None = Field(None, description="The latest gated event")
    settled: Settled | None = Field(None, description="What live traffic showed, as recorded. See `settled_of`")
    worse_withdrawn: bool = Field(False, description="A finding of worse went with a reading that was withdrawn")
    events: list[str]

    @property
    def is_decided(self) -> bool:
        return self.was_live or self.status in ("rejected", "rolling out", "rolled back")

    def __str__(self) -> str:
        return f"{self.capacity}@{self.label}"


class SuiteState(Record):
    digest: str = ""
    basis: str = ""
    events: list[str] = Field(default_factory=list)


class Members(Record):
    """The split of each task in a suite, by the task's id."""

    splits: dict[str, Split] = Field(default_factory=dict)


class TaskNotes(Record):
    """The events of the notes that are in force on a suite's tasks, by the task's id."""

    events: dict[str, list[str]] = Field(default_factory=dict)


class Exposed(Record):
    """Inputs that people have seen. They never go to a sealed split again."""

    keys: list[str] = Field(default_factory=list)


class HeldoutUses(Record):
    """How many tries have used each held-out task of a suite."""

    uses: dict[str, int] = Field(default_factory=dict)


class JudgeState(Record):
    check: str = Field(description="The event of the check that counts")


class TryEntry(Record):
    number: int
    draw: str
    begun: str
    verdict: str | None = None


class Tries(Record):
    """The gate's tries against one parent."""

    tries: list[TryEntry] = Field(default_factory=list)


class TriesSinceProof(Record):
    """The tries against the unproved versions that follow one which was proved better, or a baseline."""

    tries: list[TryEntry] = Field(default_factory=list)


class State:
    """Reads through `source`, and keeps what is put in `written` until the registry commits it."""

    def __init__(self, source: Callable[[str], bytes | None]) -> None:
        self._source = source
        self.written: dict[str, Record] = {}

    def get(self, kind: type[Stored], *key: str) -> Stored | None:
        path = path_of(kind, *key)
        written = self.written.get(path)
        if isinstance(written, kind):
            return written
        return self._stored(kind, path)

    def _stored(self, kind: type[Stored], path: str) -> Stored | None:
        data = self._source(path)
        return None if data is None else parse_stored(kind.model_validate_json, data, path)

    def need(self, kind: type[Stored], *key: str) -> Stored:
        found = self.get(kind, *key)
        if found is None:
            raise Damaged(f"The ledger lacks {path_of(kind, *key)}.", "Run `tec verify`.")
        return found

    def put(self, record: Record, *key: str) -> None:
        self.written[path_of(type(record), *key)] = record

    @property
    def lab(self) -> LabState:
        return self.get(LabState) or LabState()

    def version(self, capacity: str, commit: str) -> Version:
        return self.need(Version, capacity, commit)

    def members(self, suite: str) -> dict[str, Split]:
        return (self.get(Members, suite) or Members()).splits

    @property
    def exposed(self) -> set[str]:
        return set((self.get(Exposed) or Exposed()).keys)

    def changes_to(self, suite: str) -> list[SuiteChanged]:
        return [self.event_as(SuiteChanged, event_id) for event_id in self.need(SuiteState, suite).events]

    def note_events(self, suite: str) -> dict[str, list[str]]:
        return (self.get(TaskNotes, suite) or TaskNotes()).events

    def notes(self, suite: str, task: str) -> list[Remark]:
        """The oldest first."""
        return [self.note(event_id) for event_id in self.note_events(suite).get(task, [])]

    def notes_on_train(self, suite: str) -> dict[str, list[Remark]]:
        """By the task's id."""
        splits, notes = self.members(suite), {}
        for task, event_ids in self.note_events(suite).items():
            if splits.get(task) == "train":
                notes[task] = [self.note(event_id) for event_id in event_ids]
        return notes

    def note(self, event_id: str) -> Remark:
        event = self.event_as(ev.TaskNoted, event_id)
        return Remark(text=event.text, by=event.by, at=event.at)

    def users_of(self, suite: str) -> list[str]:
        return [name for name in self.lab.capacities if suite in self.need(CapacityState, name).suites]

    def tries(self, parent_digest: str) -> list[TryEntry]:
        return (self.get(Tries, parent_digest) or Tries()).tries

    def event(self, event_id: str) -> Event:
        path = event_path(event_id)
        return parse_stored(EVENT.validate_json, self._source(path) or b"", path)

    def brief_event(self, event_id: str) -> Event:
        """For telling the history: a try has no tasks and no attempts in it. They are nearly all of its size."""
        path = event_path(event_id)
        return parse_stored(_parse_briefly, self._source(path) or b"", path)

    def event_as(self, kind: type[Kind], event_id: str | None, is_brief: bool = False) -> Kind:
        event = self.brief_event(event_id or "") if is_brief else self.event(event_id or "")
        if not isinstance(event, kind):
            raise Damaged(f"Event {event_id} is not of the kind that the ledger says.", "Run `tec verify`.")
        return event


class CachedState(State):
    """Parses all but whole events once. `blob_at` gives the hash of the file at a path. An event's id is a hash."""

    def __init__(
        self, source: Callable[[str], bytes | None], blob_at: Callable[[str], str | None], cache: Cache
    ) -> None:
        super().__init__(source)
        self._blob_at, self._cache = blob_at, cache

    def _stored(self, kind: type[Stored], path: str) -> Stored | None:
        return self._cache.get(kind.__name__, self._blob_at(path), partial(super()._stored, kind, path))

    def brief_event(self, event_id: str) -> Event:
        return self._cache.get("event", event_id, partial(super().brief_event, event_id))


PATHS: dict[type[Record], str] = {
    LabState: "lab.json",
    CapacityState: "capacities/{}/state.json",
    Version: "capacities/{}/versions/{}.json",
    SuiteState: "suites/{}/state.json",
    Members: "suites/{}/members.json",
    TaskNotes: "suites/{}/notes.json",
    Exposed: "exposed.json",
    HeldoutUses: "suites/{}/wear.json",
    JudgeState: "judges/{}.json",
    Tries: "tries/{}.json",
    TriesSinceProof: "tries/since/{}.json",
}


def path_of(kind: type[Record], *key: str) -> str:
    return PATHS[kind].format(*key)


def event_path(event_id: str) -> str:
    return f"events/{event_id[:2]}/{event_id}.json"


def parse_stored(parse: Callable[[bytes], Kind], data: bytes, path: str) -> Kind:
    try:
        parsed: Any = parse(data)
    except ValueError:
        if b'"format"' in data:
            check_format(parse_json(data.decode(errors="replace"), "The registry"), "The registry", LEDGER_FORMAT)
        raise Damaged(f"The ledger's {path} cannot be read.", "Run `tec verify`.") from None
    check_format({"format": getattr(parsed, "format", None)}, "The registry", LEDGER_FORMAT)
    return parsed  # type: ignore[no-any-return]


def _parse_briefly(data: bytes) -> Event:
    if b'"plan"' not in data:
        return EVENT.validate_json(data)
    stored = from_json(data)
    for *path, key in PER_TASK:
        holder = value_at(stored, path)
        if isinstance(holder, dict) and isinstance(holder.get(key), list | dict):
            holder[key].clear()
    return EVENT.validate_json(to_json(stored))


def back_to_proof(state: State, version: Version) -> list[Version]:
    """The version and its ancestors, up to the nearest that was proved better, or the baseline."""
    versions = [version]
    while version.parent and version.goal != "better":
        version = state.version(version.capacity, version.parent)
        versions.append(version)
    return versions


def counted_tries(state: State, parent: Version) -> list[TryEntry]:
    """A promotion that proves nothing does not start the count again, or anyone could buy a first try with one."""
    versions = back_to_proof(state, parent)
    entries = list(_since_proof(state, versions[-1]))
    if not versions[-1].parent:  # Nor does a new baseline start the count again.
        replaced = state.need(CapacityState, parent.capacity).replaced_baselines
        versions += [state.version(parent.capacity, commit) for commit in replaced]
    for version in versions:  # Tries under rules 1 are listed only under their parent.
        entries += state.tries(version.digest)
    return list({entry.draw: entry for entry in entries}.values())


def next_number(state: State, earlier: list[TryEntry], heldout_keys: Iterable[str]) -> int:
    """An earlier try does not count if it read no task of today's held-out set."""
    keys = set(heldout_keys) if earlier else set()
    for entry in sorted(earlier, key=lambda entry: -entry.number):
        plan = state.event_as(ev.TryBegun, entry.begun).plan
        if any(task.key in keys for task in (*plan.tasks, *plan.rest)):
            return entry.number + 1
    return 1


def tries_before(state: State, event: ev.TryBegun) -> list[TryEntry]:
    """Those that count against this try, by the rule that it was begun under."""
    if event.plan.counts_since_proof:
        return counted_tries(state, _parent(state, event))
    return state.tries(event.plan.bound.parent)


def count_try(state: State, event: ev.TryBegun, event_id: str) -> None:
    plan = event.plan
    if plan.number < next_number(state, tries_before(state, event), (task.key for task in (*plan.tasks, *plan.rest))):
        raise Refused(f"Try {plan.number} is spent.", "Run the command again.")
    entry = TryEntry(number=plan.number, draw=plan.draw, begun=event_id)
    state.put(Tries(tries=[*state.tries(plan.bound.parent), entry]), plan.bound.parent)
    versions = back_to_proof(state, _parent(state, event))
    if plan.counts_since_proof and len(versions) > 1:
        state.put(TriesSinceProof(tries=[*_since_proof(state, versions[-1]), entry]), versions[-1].digest)


def _since_proof(state: State, proved: Version) -> list[TryEntry]:
    return (state.get(TriesSinceProof, proved.digest) or TriesSinceProof()).tries


def _parent(state: State, event: ev.TryBegun) -> Version:
    version = state.version(event.capacity, event.version)
    return state.version(version.capacity, version.parent or version.id)
