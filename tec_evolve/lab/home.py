"""A lab's folder: finding it, making it, and opening its settings, registry, suites and journal."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, ModelGone, Refused
from tec_evolve.core.progress import Observer
from tec_evolve.core.record import FORMAT, digest
from tec_evolve.core.settings import Settings, Terms
from tec_evolve.core.wording import listing
from tec_evolve.host.files import read_yaml, write_file
from tec_evolve.models.meter import Meter
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.remote import unpushed
from tec_evolve.registry.state import SuiteState
from tec_evolve.registry.working_copy import WorkingCopy
from tec_evolve.suites.shelf import SPEC, Shelf
from tec_evolve.suites.suite import Suite

if TYPE_CHECKING:
    from tec_evolve.engine.journal import Journal
    from tec_evolve.engine.runner import Runner

SETTINGS, HISTORY = "tec.yaml", Path("registry/.history/.git")
IGNORED = ("registry/.history/", "registry/*/.kept/", ".tec/")
FIRST_SETTINGS = """\
format: {format}
id: lab-{id}

# Everything else has a default; `tec schema tec` lists it all. Keys come from the environment, never from here.
# remote: origin           # where `tec push` and `tec pull` share the history
# policy:
#   max_cost_per_task: 0.05
# endpoints:
#   openai: http://localhost:8000/v1
# prices:                  # US dollars per million tokens
#   openai/my-model: {{input: 0.2, output: 0.8}}
"""


def starters() -> Path:
    """Inside the package when it came from a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / "starters" if (package / "starters").exists() else package.parent


def find_root(stated: str | Path | None) -> Path:
    """A lab, or a bare or plain clone of a lab's registry."""
    start = Path(stated or ".").resolve()
    for folder in [start] if stated else [start, *start.parents]:
        if (folder / SETTINGS).is_file():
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
    if (root / SETTINGS).exists() or (root / HISTORY).exists():
        raise Refused(f"{root} is a lab already.", "See `tec status`.")
    lab_id = uuid.uuid4().hex[:12]
    for name in ("registry", "heldout_suites", "ablations"):
        (root / name).mkdir(parents=True, exist_ok=True)
    try:
        Registry.create(root / HISTORY, root, f"lab-{lab_id}")
        ignore = root / ".gitignore"
        lines = ignore.read_bytes().splitlines() if ignore.exists() else []
        write_file(
            ignore, b"\n".join([*lines, *(line.encode() for line in IGNORED if line.encode() not in lines), b""])
        )
        write_file(root / SETTINGS, FIRST_SETTINGS.format(format=FORMAT, id=lab_id).encode())
    except BaseException:
        shutil.rmtree(root / HISTORY.parent, ignore_errors=True)
        raise
    return root


class Home:
    """Open for one command. Close it."""

    def __init__(self, root: Path, observer: Observer) -> None:
        self.root, self.observer = root, observer
        self.shelf = Shelf(root / "heldout_suites")
        self._open, self._suites = ExitStack(), dict[str, Suite]()
        self.registry_only = not (root / SETTINGS).is_file()
        self.settings = Settings(id="") if self.registry_only else read_yaml(Settings, root / SETTINGS)

    def close(self) -> None:
        self._open.close()

    @cached_property
    def registry(self) -> Registry:
        path = _clone_in(self.root) if self.registry_only else self.root / HISTORY
        if not path or not path.exists():
            raise Refused(
                f"This copy of the lab has no history: {HISTORY} is missing.",
                "Fetch it with `tec pull`, once someone who has it has run `tec push`.",
            )
        registry = self._open.enter_context(closing(Registry(path, self.root)))
        if not self.registry_only and registry.state.lab.id != self.settings.id:
            raise Refused(
                f"The history in {HISTORY} is not that of the lab {self.settings.id}.", f"Check `id` in {SETTINGS}."
            )
        return registry

    @cached_property
    def journal(self) -> "Journal":
        from tec_evolve.engine.journal import Journal

        return self._open.enter_context(closing(Journal(self.root / ".tec" / "journal.db")))

    @property
    def unpushed(self) -> int:
        """Events that the lab's remote, if it has one, is not known to have."""
        return unpushed(self.registry.store, self.registry.head or "") if self.settings.remote else 0

    @property
    def policy_digest(self) -> str:
        return digest(self.settings.policy)

    def require_suite(self, suite: str) -> None:
        known = self.registry.state.lab.suites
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
                suite = self.shelf.open(name, self.seal(name))
            except Refused:
                self.require_not_behind(name)
                raise
            if {task.id: task.split for task in suite.tasks} != self.registry.state.members(name):
                remedy = f"Merge its files in your repository, then run `tec suite amend {name} --from-disk -m REASON`."
                raise Refused(f"Two people changed the suite {name} apart.", remedy)
            self._suites[key] = suite
        return self._suites[key]

    def require_not_behind(self, suite: str) -> None:
        changes = self.registry.state.changes_to(suite)
        on_disk = self.shelf.seal_on_disk(suite) if (self.shelf.folder / suite / SPEC).exists() else None
        if on_disk != changes[-1].digest and any(change.digest == on_disk for change in changes):
            cause = f"The files of the suite {suite} are older than its last change, by {changes[-1].by}."
            raise Refused(cause, "Bring them up to date from your own repository, with `git pull`.")

    def suites_of(self, capacity: str) -> list[Suite]:
        return [self.suite(name) for name in self.registry.capacity(capacity).suites]

    def working_copy(self, capacity: str) -> WorkingCopy:
        return WorkingCopy(self.root, capacity)

    @contextmanager
    def running(
        self, capacity: str | None, terms: Terms | None = None, meter: Meter | None = None
    ) -> Iterator["Runner"]:
        """The engine. What it learns of the models behind their names goes on record afterwards."""
        from tec_evolve.core.design import Places
        from tec_evolve.engine.cluster import connected
        from tec_evolve.engine.runner import Runner
        from tec_evolve.engine.worker import Worker
        from tec_evolve.models.gateway import Gateway

        terms = terms or Terms()
        limits = self.settings.limits.but(concurrency=terms.concurrency or self.settings.limits.concurrency)
        gateway = Gateway(self.settings.but(limits=limits), meter or Meter(terms))
        on_cluster = terms.engine == "dask" or terms.cluster
        elsewhere = self._open.enter_context(connected(terms.cluster, limits.concurrency)) if on_cluster else None
        places = self.working_copy(capacity).places if capacity else Places()
        with closing(
            Worker(self.root, gateway, self.journal, places, self.registry.state.lab.models, elsewhere)
        ) as worker:
            try:
                yield Runner(worker, self.observer)
            except ModelGone as gone:
                # A name that never answered is a typo, not a retirement.
                if self.registry.state.lab.models.get(gone.model):
                    self.registry.record(ev.ModelChanged(model=gone.model, answered_by=[], reason=gone.cause))
                raise
        for model, names in gateway.answered.items():
            known = self.registry.state.lab.models.get(model)
            if known is not None and not names.intersection(known):
                self.registry.record(ev.ModelChanged(model=model, answered_by=sorted(names)))
                self.observer.warn(f"{listing(sorted(names))} now answers as {model}. Earlier records of it are stale.")
