"""What an arm remembers when it meets each task. The memory is a scratch copy, and never becomes a version."""

import random
from collections.abc import Iterator, Sequence

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.task import Task
from tec_evolve.experiments.plan import Regime, with_examples
from tec_evolve.runtime.retrieve import index_of

RESET_EVERY = 4


def remembering(
    capacity: Capacity, regime: Regime, stream: Sequence[Task], train: Sequence[Task]
) -> Iterator[Capacity]:
    """One for each task of the stream. A task is written back with its verified answer, after it was attempted."""
    policy = capacity.design.context
    for at, task in enumerate(stream):
        earlier = {"replayed": train, "reset": stream[at - at % RESET_EVERY : at]}.get(regime, stream[:at])
        entries = [entry for entry in earlier if entry.right_reply and entry.group != task.group]
        if regime == "removed":
            index = index_of(tuple(entry.text for entry in entries), policy.retriever)
            nearest = index.nearest(task.text, policy.memory_limit)
            entries = [entry for position, entry in enumerate(entries) if position not in nearest]
        replies = [entry.answers[0] for entry in entries]
        if regime == "shuffled":
            random.Random(at).shuffle(replies)
        yield with_examples(capacity, entries, replies)
