"""Find tasks quoted in a text, word for word or lightly reworded."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import SequenceMatcher

from tec_evolve.core.task import Task
from tec_evolve.suites.normalise import exact_parts, squash, tokens

# A shorter input turns up in ordinary prose by chance, so it counts only as a line or a quotation of its own.
SHORTEST_IN_PROSE = 5
SHORTEST_REWORDED = 6
LIKENESS = 0.8
PLACES_TRIED = 20
QUOTATION = re.compile(r'"(?:[^"\\\n]|\\.)*"')
SEPARATORS = re.compile(r"\n|\t|\||->|=>|→|[\"“”`]|:\s|\s=\s")


def quoted(text: str, sought: Sequence[Task], exempt: Sequence[Task] = ()) -> list[Task]:
    """The `sought` tasks in the text. A passage that an `exempt` task explains at least as well does not count."""
    passage = _Passage(text)
    found = [(task, place) for task in sought for place in passage.places(task)]
    explained = [0.0] * len(passage.words)
    for task in exempt if found else ():
        for start, end, likeness in passage.places(task):
            explained[start:end] = [max(likeness, before) for before in explained[start:end]]
    leaked = {
        task.id: task
        for task, (start, end, likeness) in found
        if start == end or sum(best >= likeness for best in explained[start:end]) < LIKENESS * (end - start)
    }
    return list(leaked.values())


class _Passage:
    def __init__(self, text: str) -> None:
        text = QUOTATION.sub(_unescaped, text)
        self.words = tokens(text)
        pieces = (re.sub(r"^\s*([-*>]|\d+[.)])\s", "", piece) for piece in (*text.split("\n"), *SEPARATORS.split(text)))
        self._pieces = {squash(tokens(piece)) for piece in pieces} - {""}
        self._pairs: dict[tuple[str, str], list[int]] = defaultdict(list)
        for position in range(len(self.words) - 1):
            self._pairs[self.words[position], self.words[position + 1]].append(position)

    def places(self, task: Task) -> Iterator[tuple[int, int, float]]:
        """Where the task's input stands, as start, end and likeness. A line of its own has no range."""
        words = tokens(task.question or task.text)
        if task.text != (task.question or task.text):
            # The question may be shared ("Summarise this"), so the longest part stands for the task.
            words = tokens(max([task.question, *task.inputs.values(), *task.files.values()], key=len))
        if squash(words) in self._pieces:
            yield 0, 0, 1.0
        if len(words) >= SHORTEST_IN_PROSE:
            yield from filter(None, (self._compare(words, start) for start in self._likely_starts(words)))

    def _likely_starts(self, words: list[str]) -> list[int]:
        hits = [(self._pairs.get((words[i], words[i + 1]), []), i) for i in range(len(words) - 1)]
        present = sorted((hit for hit in hits if hit[0]), key=lambda hit: len(hit[0]))
        if len(present) < 0.4 * len(hits):
            return []
        votes = Counter(position - offset for positions, offset in present[:8] for position in positions[:200])
        return [start for start, _ in votes.most_common(PLACES_TRIED)]

    def _compare(self, words: list[str], start: int) -> tuple[int, int, float] | None:
        slack = max(2, len(words) // 4)
        left = max(0, start - slack)
        window = self.words[left : start + len(words) + slack]
        blocks = SequenceMatcher(None, words, window).get_matching_blocks()[:-1]
        if not blocks:
            return None
        first, last = blocks[0].b, blocks[-1].b + blocks[-1].size
        likeness = sum(block.size for block in blocks) / max(len(words), last - first)
        needed = LIKENESS if len(words) >= SHORTEST_REWORDED else 1.0
        if likeness < needed or _figures(window[first:last]) != _figures(words):
            return None
        return left + first, left + last, likeness


def _figures(words: list[str]) -> list[str]:
    return [part for part in exact_parts(words) if not part.isalpha()]


def _unescaped(match: re.Match[str]) -> str:
    with suppress(ValueError):
        return f'"{json.loads(match[0])}"'
    return match[0]
