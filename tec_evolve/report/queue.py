"""Which candidate to approve, what each breaks, and what is on disk. `tec status` and the page's queue both say it."""

from tec_evolve.core.wording import count, listing
from tec_evolve.lab.history.approvable import Approvable
from tec_evolve.lab.history.status import CapacityStatus
from tec_evolve.report.next_steps import makes_stale
from tec_evolve.report.screen import interval


def advice(capacity: CapacityStatus) -> list[str]:
    """For two or more that can be approved."""
    passes = capacity.approvable
    opening = f"{count(len(passes), 'candidate')} passed against {capacity.live}, and none was tested against another."
    lines = [" ".join([opening, *_by_gain(passes)])]
    clean = [one.version for one in passes if one.breaks_nothing]
    if 0 < len(clean) < len(passes):
        lines.append(f"Only {listing(clean)} made no task worse in the gate, and removed no text.")
    return [*lines, makes_stale(capacity.name, "one")]


def _by_gain(passes: list[Approvable]) -> list[str]:
    """One is put above another only if their intervals do not overlap."""
    gains = {one.version: one.gain for one in passes if one.gain and not one.target}
    sentences = []
    if len(gains) > 1:
        floor = max(gain.low for gain in gains.values())
        best = [version for version, gain in gains.items() if gain.high >= floor]
        behind = [version for version in gains if version not in best]
        if len(best) == 1:
            sentences.append(f"{best[0]} gains most: its interval lies wholly above {listing(behind)}.")
        else:
            sentences.append(
                f"The gains of {listing(best)} cannot be told apart, as their intervals overlap: "
                "choose by what each breaks, and by its diff."
            )
            if behind:
                sentences.append(f"Clearly behind the best of them: {listing(behind)}.")
    if others := [one.version for one in passes if one.version not in gains]:
        sentences.append(f"Not ranked, as no gain over the whole suite is claimed: {listing(others)}.")
    return sentences


def pair_to_compare(capacity: CapacityStatus) -> list[str]:
    by_gain = sorted(capacity.approvable, key=lambda one: one.gain.mean if one.gain else 0, reverse=True)
    return [one.version for one in by_gain[:2]]


def gain_of(candidate: Approvable) -> str:
    if not candidate.gain:
        return "no gain claimed"
    return interval(candidate.gain) + (f" on the tag {candidate.target}" if candidate.target else "")


def breakage(candidate: Approvable) -> str:
    tasks = f"{candidate.worse_heldout:,} of {count(candidate.heldout_tasks, 'held-out task')}"
    if candidate.open_tasks:
        tasks = f"{len(candidate.worse_open):,} of {count(candidate.open_tasks, 'open task')} and {tasks}"
    removed = f"removes or rewords {count(len(candidate.removed), 'sentence')}"
    return f"{tasks} got worse; it {removed if candidate.removed else 'removes no text'}."


def about_edits(capacity: CapacityStatus) -> str:
    name, live = capacity.name, capacity.live
    restore = f"`tec restore {name}` brings back those of {live}"
    if capacity.on_disk:
        what = f"The files on disk are those of {capacity.on_disk}, which is not live. {restore}."
    else:
        what = (
            f"The files on disk differ from {live}. To keep the edit, run `tec propose {name} -m REASON`. "
            f"Or {restore}, and sets the edit aside."
        )
    return f"{what} `load()` and exports give only what was approved, but a program may read these files itself."
