"""Whether an external agent's code has changed since its version went live."""

from tec_evolve.agent.external.code import code_files, untracked
from tec_evolve.core import events as ev
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.record import hash_bytes
from tec_evolve.host.files import read_file, with_lf
from tec_evolve.host.user_code import with_local_imports
from tec_evolve.lab.home import Home
from tec_evolve.registry.working_copy import WorkingCopy


def code_on_disk(copy: WorkingCopy, capacity: Capacity) -> dict[str, str] | None:
    """The hash of each file in the lab. None for a capacity that is no external agent."""
    if not capacity.design.agent:
        return None
    lab, hashes = copy.lab, {}
    for path in untracked(with_local_imports(code_files(capacity, lab, copy.places), lab), lab, copy.places):
        if lab in path.parents and ".." not in path.parts:
            hashes[path.relative_to(lab).as_posix()] = hash_bytes(with_lf(read_file(path)))[:16]
    return hashes


def edited_code(home: Home, name: str) -> list[str]:
    """The files that differ from the last note on the live version. A version from before such notes has none."""
    live = home.registry.live(name)
    for event in reversed(home.registry.brief_events(live)):
        if isinstance(event, ev.Baseline | ev.Approved | ev.CodeAccepted) and event.code is not None:
            now = code_on_disk(home.working_copy(name), home.registry.load(live)) or {}
            return sorted(path for path in {*now, *event.code} if now.get(path) != event.code.get(path))
    return []
