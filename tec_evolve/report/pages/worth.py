"""The words and the scale for what each line is worth."""

from collections import defaultdict

from tec_evolve.core.capacity import shown_path
from tec_evolve.core.figures import EffectLabel, Result
from tec_evolve.core.wording import count, excerpt, listing
from tec_evolve.lab.history.lines import NumberedLine
from tec_evolve.lab.history.worth import Measure, Occasion, Worth
from tec_evolve.report.pages.plots import Scale
from tec_evolve.study.pairs import HARMFUL, HELPS, TOO_FEW

UNDECIDED = "undecided: it may help or harm"
SEEMS_TO_HELP, SEEMS_TO_HARM = "seems to help", "seems to harm"
UNDECIDED_LABELS = (TOO_FEW, EffectLabel.NO_EFFECT, Result.UNDECIDED)
GOOD_LABELS = (HELPS, EffectLabel.CARRIES, Result.PROVED, SEEMS_TO_HELP, "helps alone", "holds the guard")
BAD_LABELS = (HARMFUL, Result.WORSE, SEEMS_TO_HARM, "breaks the guard")


def scale_of(worth: Worth) -> Scale:
    values = [-0.05, 0.05]
    for measure in worth.measures:
        values += [measure.gain.low, measure.gain.high] if measure.gain else [measure.mean or 0]
    return Scale.over(values)


def finding(measure: Measure) -> str:
    """A search keeps the edits that scored well, so its own figure proves nothing."""
    if measure.occasion.source == "search" and measure.gain:
        if measure.gain.low > 0:
            return SEEMS_TO_HELP
        return SEEMS_TO_HARM if measure.gain.high < 0 else UNDECIDED
    return UNDECIDED if measure.label in UNDECIDED_LABELS else measure.label


def tone(measure: Measure) -> str:
    if finding(measure).startswith(GOOD_LABELS):
        return "" if measure.occasion.has_failed else "pass"
    return "fail" if finding(measure).startswith(BAD_LABELS) else ""


def subject(measure: Measure, path: str) -> str:
    """What the figure is of, for a reader who is looking at the file `path`."""
    lines = _place(measure.lines, path)
    if measure.words:
        return f"“{excerpt(measure.words, 60)}” in {lines}"
    if len(measure.lines) > 1:
        lines += " together"
    if measure.removed:
        lines += f", with the removal of {count(measure.removed, 'old line')}"
    return lines[0].upper() + lines[1:]


def _place(lines: list[NumberedLine], path: str) -> str:
    """Such as: lines 2-4, 9 and line 1 of AGENTS.md. A range spans only blank lines besides its own."""
    ranges: dict[str, list[list[NumberedLine]]] = defaultdict(list)
    for line in lines:
        of_file = ranges[line.path]
        if not of_file or of_file[-1][-1].position + 1 != line.position:
            of_file.append([])
        of_file[-1].append(line)
    texts = []
    for other, of_file in ranges.items():
        numbers = [f"{run[0].number}-{run[-1].number}" if run[1:] else str(run[0].number) for run in of_file]
        noun = "line" if sum(map(len, of_file)) == 1 else "lines"
        texts.append(f"{noun} {listing(numbers, 8)}" + ("" if other == path else f" of {shown_path(other)}"))
    return " and ".join(texts[:3]) + (f" and {count(len(texts) - 3, 'more file')}" if texts[3:] else "")


def method(measure: Measure) -> str:
    occasion = measure.occasion
    tasks = _tasks(occasion)
    if occasion.source == "gate":
        return f"The gate on {occasion.version}, {tasks}"
    if occasion.source == "search":
        return f"The search for {occasion.version}, {tasks}"
    return f"Ablation of {occasion.version}{', this part alone' if measure.is_alone else ''}, {tasks}"


def _tasks(occasion: Occasion) -> str:
    noun = "held-out task" if occasion.source == "gate" else "open task"
    tasks = count(occasion.tasks, noun) if occasion.tasks else f"{noun}s"
    return f"{tasks} of {occasion.suite}" + (f" tagged {occasion.tag}" if occasion.tag else "")


def caveat(measure: Measure, version: str) -> str:
    occasion, sentences = measure.occasion, []
    if occasion.version != version:
        sentences.append(f"Measured for {occasion.version}, not for {version}.")
    if occasion.has_failed:
        sentences.append(f"{occasion.version} failed the gate.")
    if occasion.has_suite_changed:
        sentences.append("The suite has changed since.")
    return " ".join(sentences)
