"""A lab's folder: finding it, making it, and opening its settings, registry, suites and journal."""

import copy
import logging
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from tec_evolve.core import events as ev
from tec_evolve.core.attempt import Observer
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import Places
from tec_evolve.core.errors import BadInput, ModelGone, Refused, TecError
from tec_evolve.core.record import FORMAT, digest
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import Budget
from tec_evolve.core.wording import listing
from tec_evolve.host import scratch
from tec_evolve.host.cache import Cache
from tec_evolve.host.files import add_lines, read_yaml, scratch_folder, staged, write_file
from tec_evolve.host.secrets import read_env_files
from tec_evolve.lab.options import RunOptions
from tec_evolve.registry.history_files import HistoryFiles
from tec_evolve.registry.ledger import BRANCH, Registry
from tec_evolve.registry.remote import unpushed
from tec_evolve.registry.state import SuiteState
from tec_evolve.registry.store import Store
from tec_evolve.registry.working_copy import Refresh, WorkingCopy
from tec_evolve.suites.store import SPEC, SuiteStore
from tec_evolve.suites.suite import Suite

logger = logging.getLogger(__name__)

if TYPE_CHECKING:
    from tec_evolve.engine.journal import Journal
    from tec_evolve.engine.runner import Runner
    from tec_evolve.models.limits import Meter

SETTINGS = "tec.yaml"
HISTORY = Path("registry/.history/.git")
HISTORY_FILES = Path("registry/_history")
JOURNAL = Path(".tec/journal.db")
MIRROR_FAULT = Path(".tec/mlflow-fault.txt")
IGNORED = ("registry/.history/", "registry/*/.kept/", ".tec/")
FIRST_SETTINGS = """\
format: {format}
id: lab-{id}

# Everything else has a default; `tec schema tec` lists it all. Keys come from the environment, never from here.
# remote: origin           # where `tec push` and `tec pull` share the history
# policy:
#   max_cost_per_task: 0.05
# limits:
#   max_cost: 10           # US dollars for one command
# endpoints:
#   openai: http://localhost:8000/v1
# prices:                  # US dollars per million tokens
#   openai/my-model: {{input: 0.2, output: 0.8}}
"""


def starters() -> Path:
    """The folder of starter suites and plans: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "starters" if (package / "starters").exists() else package.parent


def find_root(stated: str | Path | None) -> Path:
    """The folder of a lab, or of a bare or plain clone of a lab's registry."""
    start = Path(stated or ".").resolve()
    folders = [start]
    if not stated:
        folders += start.parents
    for folder in folders:
        if (folder / SETTINGS).is_file():
            logger.debug("Using the lab in %s", folder)
            return folder
    if _clone_in(start):
        return start
    where = f"in {start}" if stated else "here or above"
    raise BadInput(f"There is no lab {where}: no {SETTINGS}.", "Run `tec init`, or name one with --lab.")


def _clone_in(folder: Path) -> Path | None:
    for path in (folder / ".git", folder):
        head = path / "HEAD"
        if head.is_file() and head.read_bytes().strip() == b"ref: refs/heads/ledger":
            return path
    return None


def create(folder: Path) -> Path:
    root = folder.resolve()
    if any((root / path).exists() for path in (SETTINGS, HISTORY, HISTORY_FILES)):
        raise Refused(f"{root} is a lab already.", "See `tec status`.")
    lab_id = uuid.uuid4().hex[:12]
    for name in ("registry", "heldout_suites", "ablations"):
        (root / name).mkdir(parents=True, exist_ok=True)
    try:
        Registry.create(root / HISTORY, root, f"lab-{lab_id}")
        add_lines(root / ".gitignore", IGNORED)
        write_file(root / SETTINGS, FIRST_SETTINGS.format(format=FORMAT, id=lab_id).encode())
    except BaseException:
        shutil.rmtree(root / HISTORY.parent, ignore_errors=True)
        raise
    return root


def kept_suite_name(capacity: str) -> str:
    """Of the suite that holds a capacity's kept inputs until it has another."""
    return f"{capacity}-kept"


class Home:
    """A lab, opened for one command. Close it afterwards."""

    def __init__(self, root: Path, observer: Observer, cache: Cache | None = None) -> None:
        self.root, self.observer = root, observer
        self.cache = cache or Cache()
        read_env_files(root)
        scratch.clear_leftovers()
        self.suite_store = SuiteStore(root / "heldout_suites", self.cache)
        self._open = ExitStack()
        self._suites: dict[str, Suite] = {}
        self.registry_only = not (root / SETTINGS).is_file()
        self.settings = Settings(id="") if self.registry_only else read_yaml(Settings, root / SETTINGS)
        self._registry_path = (_clone_in(root) if self.registry_only else None) or root / HISTORY
        self.history_files = HistoryFiles(root / HISTORY_FILES, self._registry_path)
        self.unjoined: TecError | None = None
        """Why some of the history in the checkout is not in the ledger."""

    def close(self) -> None:
        self._open.close()

    @property
    def has_registry(self) -> bool:
        return self._registry_path.exists()

    @property
    def is_writable(self) -> bool:
        path = self.root / HISTORY
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        return nearest.is_dir() and os.access(nearest, os.W_OK)

    def use_temporary_registry(self) -> None:
        """For a read-only checkout, whose history files can only be joined somewhere else."""
        path = self._open.enter_context(scratch_folder({})) / "registry"
        if self.has_registry:
            Store(path).create_beside(self._registry_path, BRANCH)
        self._registry_path = path

    @cached_property
    def stored_registry(self) -> Registry:
        """As it is on disk, to be filled from elsewhere. A fresh clone gets an empty one."""
        if not self.has_registry:
            with suppress(OSError), staged(self._registry_path) as partial:  # Another command may be first.
                Store(partial).create(BRANCH)
        return self._open.enter_context(closing(Registry(self._registry_path, self.root, cache=self.cache)))

    @cached_property
    def registry(self) -> Registry:
        if not self.has_registry or not self.stored_registry.head:
            raise self.unjoined or Refused(
                f"This copy of the lab has no history: {HISTORY_FILES} is missing.",
                "Commit that folder where the lab was made. Or run `tec push` there, and `tec pull` here.",
            )
        registry = self.stored_registry
        if not self.registry_only and registry.lab_id != self.settings.id:
            raise Refused(
                f"The history in {HISTORY} is not that of the lab {self.settings.id}.", f"Check `id` in {SETTINGS}."
            )
        return registry

    @cached_property
    def journal(self) -> "Journal":
        from tec_evolve.engine.journal import Journal

        return self._open.enter_context(closing(Journal(self.root / JOURNAL)))

    @property
    def has_journal(self) -> bool:
        """Opening the journal makes one, which a command that only looks should not do."""
        return (self.root / JOURNAL).exists()

    @property
    def is_mirrored(self) -> bool:
        return self.settings.mlflow and not self.registry_only

    @property
    def unpushed(self) -> int:
        """Events that the lab's remote, if it has one, is not known to have."""
        return unpushed(self.registry.store, self.registry.head or "") if self.settings.remote else 0

    @property
    def policy_digest(self) -> str:
        return digest(self.settings.policy)

    def require_suite(self, suite: str) -> None:
        known = self.registry.suite_names
        if suite not in known:
            remedy = f"There is: {listing(known)}." if known else "Import one with `tec suite add NAME FILE`."
            raise BadInput(f"There is no suite named {suite!r}.", remedy)

    def seal(self, suite: str) -> str:
        self.require_suite(suite)
        return self.registry.state.need(SuiteState, suite).digest

    def suite(self, name: str) -> Suite:
        key = f"{name} {self.seal(name)}"
        if key not in self._suites:
            try:
                suite = self.suite_store.open(name, self.seal(name))
            except Refused:
                self._require_not_just_changed(name)
                self.require_not_behind(name)
                raise
            if {task.id: task.split for task in suite.tasks} != self.registry.state.members(name):
                remedy = f"Merge its files in your repository, then run `tec suite amend {name} --from-disk -m REASON`."
                raise Refused(f"Two people changed the suite {name} apart.", remedy)
            self._suites[key] = suite
        return self._suites[key]

    def _require_not_just_changed(self, suite: str) -> None:
        """Files that another command has amended since this one read the ledger were not edited by hand."""
        latest = copy.copy(self.registry)
        latest.refresh()
        if len(latest.state.changes_to(suite)) > len(self.registry.state.changes_to(suite)):
            raise Refused(f"Another command has just changed the suite {suite}.", "Try again.")

    def require_not_behind(self, suite: str) -> None:
        """Refuse a suite whose files on disk are an earlier state of it."""
        changes = self.registry.state.changes_to(suite)
        if not (self.suite_store.folder / suite / SPEC).exists():
            return
        on_disk = self.suite_store.seal_on_disk(suite)
        if on_disk != changes[-1].digest and any(change.digest == on_disk for change in changes):
            cause = f"The files of the suite {suite} are older than its last change, by {changes[-1].by}."
            raise Refused(cause, "Bring them up to date from your own repository, with `git pull`.")

    def suites_of(self, capacity: str) -> list[Suite]:
        return [self.suite(name) for name in self.registry.capacity(capacity).suites]

    def require_suites_of(self, capacity: str) -> list[Suite]:
        """For a command that measures. The gain is tested on the first."""
        if suites := self.suites_of(capacity):
            return suites
        raise BadInput(f"{capacity} has no suite yet, so nothing can be measured.", self._ways_to_a_suite(capacity))

    def lacks_suite(self, capacity: str) -> bool:
        """Inputs that were kept meanwhile can be run, but they have been seen, so they judge nothing."""
        names = self.registry.capacity(capacity).suites
        if names == [kept_suite_name(capacity)]:
            return all(task.is_kept for task in self.suite(names[0]).tasks)
        return not names

    def require_suites_to_judge(self, capacity: str) -> list[Suite]:
        suites = self.require_suites_of(capacity)
        if self.lacks_suite(capacity):
            cause = f"{capacity} has only inputs that you kept, and a change is judged on tasks that nobody has seen."
            raise BadInput(f"{cause} The kept ones will join its first suite.", self._ways_to_a_suite(capacity))
        return suites

    @property
    def free_standing_suites(self) -> list[str]:
        """All but those that only hold a capacity's kept inputs."""
        kept = set(map(kept_suite_name, self.registry.capacity_names))
        return [name for name in self.registry.suite_names if name not in kept]

    def _ways_to_a_suite(self, capacity: str) -> str:
        known = self.free_standing_suites
        name = "NAME" if capacity in known else capacity
        ways = {
            "Have a model draft tasks": f"tec suite generate {name} --for {capacity}",
            "Import your own": f"tec suite add {name} FILE",
            "Try inputs, and keep them": f"tec run {capacity} --input TEXT",
        }
        if known:
            ways["Use one that the lab has"] = f"tec suite attach {capacity} {known[0]}"
        return "\n".join(f"{way}: `{command}`" for way, command in ways.items())

    def working_copy(self, capacity: str) -> WorkingCopy:
        return WorkingCopy(self.root, capacity)

    def check_out(self, name: str, target: Capacity, displace: Callable[[str], bool]) -> Refresh:
        """Write `target` to the working copy. A hand edit is set aside if `displace(path)`, and otherwise stays."""
        return self.working_copy(name).refresh(target, self.registry.store.holds, displace)

    def note_changed_models(self, answered: Mapping[str, set[str]]) -> None:
        for model, names in answered.items():
            known = self.registry.known_models.get(model)
            if known is not None and not names.intersection(known):
                self.registry.record(ev.ModelChanged(model=model, answered_by=sorted(names)))
                self.observer.warn(f"{listing(sorted(names))} now answers as {model}. Earlier records of it are stale.")

    def meter(self, caps: Budget) -> "Meter":
        """For all that one command spends. Its cap on cost is that of `caps`, or of tec.yaml, or the default."""
        from tec_evolve.models.limits import DEFAULT_MAX_COST, CapSource, Meter

        source: CapSource = "flag"
        cost = caps.cost
        if not cost:
            source = "settings" if self.settings.limits.max_cost else "default"
            cost = self.settings.limits.max_cost or DEFAULT_MAX_COST
        caps = Budget(calls=caps.calls, tokens=caps.tokens, seconds=caps.seconds, cost=cost if cost < inf else None)
        return Meter(caps, source, self.observer.warn)

    @contextmanager
    def running(
        self,
        capacity: str | None,
        options: RunOptions | None = None,
        meter: "Meter | None" = None,
        places: Places | None = None,
    ) -> Iterator["Runner"]:
        """Start the engine. Afterwards, record any model that was retired, or replaced under the same name."""
        from tec_evolve.engine.cluster import connected
        from tec_evolve.engine.forecast import Forecaster
        from tec_evolve.engine.runner import Runner
        from tec_evolve.engine.worker import Worker
        from tec_evolve.models.gateway import Gateway

        options = options or RunOptions()
        limits = self.settings.limits.but(concurrency=options.concurrency or self.settings.limits.concurrency)
        gateway = Gateway(self.settings.but(limits=limits), meter or self.meter(options))
        cluster = None
        if options.engine == "dask" or options.cluster:
            cluster = self._open.enter_context(connected(options.cluster, limits.concurrency))
        places = self.working_copy(capacity).places if capacity else places or Places()
        with closing(Worker(self.root, gateway, self.journal, places, self.registry.known_models, cluster)) as worker:
            try:
                yield Runner(worker, self.observer, Forecaster(worker, self.observer, self.registry, capacity))
            except ModelGone as gone:
                # A name that never answered is a typo, not a retirement.
                if self.registry.known_models.get(gone.model):
                    self.registry.record(ev.ModelChanged(model=gone.model, answered_by=[], reason=gone.cause))
                raise
        self.note_changed_models(gateway.answered)
