"""Worked examples from the training tasks, kept as memory: a few for every task, or the nearest for each."""

import warnings
from collections.abc import Iterator
from difflib import SequenceMatcher

from tec_evolve.core.capacity import EXAMPLES, Capacity, Memory
from tec_evolve.core.task import Task
from tec_evolve.core.wording import count
from tec_evolve.evolve.brief import Brief, Edit, NoEdit
from tec_evolve.models.gateway import is_embedded
from tec_evolve.runtime.assemble import user_message
from tec_evolve.runtime.retrieve import index_of
from tec_evolve.stats.summary import mean

# A step adds this many, or this many times what is there: a smaller step is too small a gain to prove.
FIRST_KEPT, GROWTH = 200, 4
RETRIEVALS_TRIED = 100
MOST_CHARACTERS = 4000


def propose(brief: Brief) -> Iterator[Edit]:
    capacity, limit = brief.capacity, brief.capacity.design.context.memory_limit
    known = {memory.text for memory in capacity.memories}
    passed = {outcome.task.id: outcome.reply for outcome in brief.outcomes if outcome.passed}

    def worked(tasks: list[Task]) -> list[Memory]:
        found = (
            Memory(EXAMPLES, user_message(capacity, task.view), task.right_reply or passed.get(task.id))
            for task in tasks
        )
        return [
            one for one in found if one.reply and one.text not in known and len(one.text + one.reply) <= MOST_CHARACTERS
        ]

    failed = [failure.task for failure in brief.failures]
    others = [task for task in brief.train if task.id not in {failure.id for failure in failed}]
    lessons, everything = worked(failed) or worked(others), worked([*failed, *others])
    if not (failed and lessons and limit):
        raise NoEdit("no training failure gives a new worked example")
    if len(everything) > limit and capacity.design.context.memory == "retrieve":
        kept = everything[: max(FIRST_KEPT, GROWTH * len(known))]
        summary = f"add {count(len(kept), 'worked example')}; the nearest {limit} are shown"
        yield Edit(_with_best_retriever(capacity, kept).remembering(kept), summary)
    few = _covering(lessons, limit)
    yield Edit(capacity.remembering(few), f"add {count(len(few), 'worked example')} from failed runs")


def _with_best_retriever(capacity: Capacity, examples: list[Memory]) -> Capacity:
    """Costs no call: the better retriever finds, for an example, others with more of its answer.

    The embedding model comes from the hub, so it is tried only for those who use the hub already.
    """
    context = capacity.design.context
    if not is_embedded(capacity.design.model) or capacity.memories:
        return capacity

    def agreement(retriever: str) -> float:
        index, replies = index_of(tuple(one.text for one in examples), retriever), [one.reply or "" for one in examples]
        nearest = (index.nearest(one.text, context.memory_limit + 1) for one in examples[:RETRIEVALS_TRIED])
        pairs = ((replies[own], replies[other]) for own, found in enumerate(nearest) for other in found if other != own)
        return mean(SequenceMatcher(None, *pair).quick_ratio() for pair in pairs)

    best = max(dict.fromkeys([context.retriever, "words", "meaning"]), key=agreement)
    return capacity if best == context.retriever else capacity.with_design(context=context.but(retriever=best))


def _covering(examples: list[Memory], size: int) -> list[Memory]:
    """One from the middle of each cluster of questions and answers."""
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.metrics import pairwise_distances_argmin

    if len(examples) <= size:
        return examples
    # The answer counts as much as the question, so that each kind of answer is shown.
    texts = [
        f"{example.text} " + f"{example.reply} " * max(1, len(example.text) // len(example.reply or " "))
        for example in examples
    ]
    vectors = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit_transform(texts)
    with warnings.catch_warnings(action="ignore"):  # Fewer distinct texts than clusters is no fault.
        centres = KMeans(size, n_init=3, random_state=0).fit(vectors).cluster_centers_
    return [examples[at] for at in sorted(set(pairwise_distances_argmin(centres, vectors)))]
