"""Keep the ledger in step with the history files in the user's checkout, before and after each command."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tec_evolve.core.attempt import Observer
from tec_evolve.core.errors import NewerRelease, Refused, TecError
from tec_evolve.host.cache import Cache
from tec_evolve.lab.home import Home
from tec_evolve.lab.share.ignore_files import hide_from_searches


@contextmanager
def opened(root: Path, observer: Observer, recheck: bool = False, cache: Cache | None = None) -> Iterator[Home]:
    """The lab, for one command. With `recheck`, every history file is read, even if none seems to have changed."""
    with closing(Home(root, observer, cache)) as home:
        if recheck:
            home.history_files.look_again()
        join_files(home)
        try:
            yield home
        finally:
            _write_files(home)
        if home.unjoined:
            observer.warn(str(home.unjoined))


def join_files(home: Home, theirs: bool = False) -> None:
    """What cannot be joined is kept in `home.unjoined`. The lab can then be read and rolled back, and no more."""
    files = home.history_files
    if home.registry_only or files.are_in_step() or not files.paths():
        return
    if not home.is_writable:
        home.use_temporary_registry()
    try:
        registry = home.stored_registry
    except TecError:
        return  # The command itself says what is wrong with the registry.
    try:
        heads, home.unjoined = files.unpack(registry)
        if heads:
            from tec_evolve.lab.share.joining import join_branches  # It brings in the whole gate.

            for note in join_branches(home, heads, theirs):
                home.observer.warn(note)
    except TecError as error:
        home.unjoined = error
    registry.refusal = home.unjoined
    registry.is_temporary = not home.is_writable


def _write_files(home: Home) -> None:
    """The ledger has the events whatever happens here, and the next command writes what this one could not."""
    if home.registry_only or not home.has_registry or not home.is_writable:
        return
    try:
        if not home.history_files.are_in_step():
            home.registry.refresh()
            home.history_files.write(home.registry)
        hide_from_searches(home)
    except (Refused, NewerRelease):
        pass  # The command itself says what is wrong with the registry.
    except (TecError, OSError) as error:
        home.observer.warn(f"The files that you commit were not brought up to date: {error}")
