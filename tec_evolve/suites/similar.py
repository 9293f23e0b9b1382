"""Find near duplicates in time that grows with the number of tasks, not with its square."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

THRESHOLD = 0.85
ROUNDS = 8
HASHES = 4
NEIGHBOURS = (1, 2)
# A text with more look-alikes than this is a filled-in template, and they ask different things.
CROWD = 6
CHUNK = 20_000


def near_pairs(texts: Sequence[str], blocks: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs in the same block whose TF-IDF vectors of character 4-grams have a cosine of THRESHOLD or more."""
    sizes = Counter(blocks)
    shared = [index for index, block in enumerate(blocks) if sizes[block] > 1 and len(texts[index]) > 3]
    if len(shared) < 2:
        return []
    import numpy as np

    numbers = {block: number for number, block in enumerate(sizes)}
    vectors, rarity = _vectors(texts, shared)
    pairs = _candidates(vectors, rarity, np.array([numbers[blocks[index]] for index in shared]))
    close: list[tuple[int, int]] = []
    for start in range(0, len(pairs), CHUNK):
        chunk = pairs[start : start + CHUNK]
        cosines = np.asarray(vectors[chunk[:, 0]].multiply(vectors[chunk[:, 1]]).sum(axis=1)).ravel()
        close += [(shared[first], shared[second]) for first, second in chunk[cosines >= THRESHOLD]]
    return _without_crowds(close)


def _vectors(texts: Sequence[str], wanted: list[int]) -> tuple[Any, Any]:
    import numpy as np
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.preprocessing import normalize

    hasher = HashingVectorizer(
        analyzer="char", ngram_range=(4, 4), binary=True, norm=None, alternate_sign=False, dtype=np.float32
    )
    present = hasher.transform(texts)
    # What nearly every task shares, such as a template, weighs next to nothing. The +8 keeps tiny suites sane.
    rarity = np.log((len(texts) + 8) / (np.bincount(present.indices, minlength=present.shape[1]) + 1))
    vectors = present[wanted]
    vectors.data *= rarity[vectors.indices].astype(np.float32)
    return normalize(vectors, copy=False), rarity


def _candidates(vectors: Any, rarity: Any, blocks: Any) -> Any:
    """Sort by weighted min-hashes, so that similar texts become neighbours."""
    import numpy as np

    random, found = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        ranks = ((random.exponential(size=rarity.size) / rarity**2).astype(np.float32) for _ in range(HASHES))
        hashes = [np.minimum.reduceat(rank[vectors.indices], vectors.indptr[:-1]) for rank in ranks]
        order = np.lexsort([*hashes, blocks])
        for gap in NEIGHBOURS:
            first, second = order[:-gap], order[gap:]
            alike = (blocks[first] == blocks[second]) & (hashes[-1][first] == hashes[-1][second])
            found.append(np.sort(np.stack([first[alike], second[alike]], axis=1), axis=1))
    return np.unique(np.concatenate(found), axis=0)


def _without_crowds(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    sets = DisjointSets()
    for first, second in pairs:
        sets.join(first, second)
    sizes = Counter(sets.root(index) for index in {index for pair in pairs for index in pair})
    return [pair for pair in pairs if sizes[sets.root(pair[0])] <= CROWD + 1]


class DisjointSets:
    def __init__(self) -> None:
        self._above: dict[int, int] = {}

    def root(self, item: int) -> int:
        while (above := self._above.get(item, item)) != item:
            self._above[item] = self._above.get(above, above)
            item = above
        return item

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.root(first), self.root(second)))
        self._above[high] = low
