"""Cluster failures, and name each cluster's cause from what the attempts show."""

import warnings
from collections import defaultdict
from collections.abc import Sequence

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.provenance import Cluster
from tec_evolve.evolve.brief import Outcome
from tec_evolve.suites.normalise import squash, tokens

TASKS_PER_CLUSTER = 15
MOST_PER_CAUSE = 4
WORDS_SHOWN = 3


def diagnose(capacity: Capacity, outcomes: Sequence[Outcome]) -> list[Cluster]:
    """Largest first."""
    by_cause: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if not outcome.passed:
            by_cause[cause_of(capacity, outcome)].append(outcome)
    clusters = [cluster for cause, failures in by_cause.items() for cluster in _alike(cause, failures)]
    return sorted(clusters, key=lambda cluster: -len(cluster.tasks))


def cause_of(capacity: Capacity, failure: Outcome) -> str:
    output, task = failure.attempt.output, failure.task
    turns = [turn for call in output.calls for turn in call.added] if output else []
    reply, answers = squash(tokens(failure.reply)), [squash(tokens(answer)) for answer in task.answers]
    kinds = {leaf.kind for leaf in task.verifier.leaves()} if task.verifier else set()
    if output and output.ending == "failed":
        return "a step failed"
    if output and output.ending.startswith(("budget", "context")):
        return "budget"
    if any(turn["role"] == "tool" and str(turn["content"]).startswith("Error:") for turn in turns):
        return "tool misuse"
    if capacity.skills and output and not any(path.startswith("skills/") for path in output.used):
        return "skill not found"
    if any(answer and answer in reply for answer in answers) or "not JSON" in failure.feedback:
        return "format"
    if kinds & {"number", "python", "command"}:
        return "budget" if output and output.ending == "truncated" else "no checking"
    # A reply of quite another length than the answer, or a question back, did not know what was wanted.
    if failure.reply.rstrip().endswith("?") or (answers and len(reply) > 3 * max(map(len, answers))):
        return "task under-specified"
    return "missing knowledge"


def _alike(cause: str, failures: list[Outcome]) -> list[Cluster]:
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

    words = [
        [word for word in tokens(failure.task.text) if word.isalpha() and word not in ENGLISH_STOP_WORDS]
        for failure in failures
    ]
    if not any(words):
        return [Cluster(cause=cause, about=[], tasks=[failure.task.id for failure in failures])]
    vectorizer = TfidfVectorizer(analyzer=list, max_features=5000)
    vectors, vocabulary = vectorizer.fit_transform(words), vectorizer.get_feature_names_out()
    size = min(MOST_PER_CAUSE, 1 + len(failures) // TASKS_PER_CLUSTER)
    with warnings.catch_warnings(action="ignore"):  # Fewer distinct texts than clusters is no fault.
        fitted = KMeans(size, n_init=3, random_state=0).fit(vectors)
    return [
        Cluster(
            cause=cause,
            about=[str(vocabulary[at]) for at in centre.argsort()[::-1][:WORDS_SHOWN] if centre[at] > 0],
            tasks=tasks,
        )
        for number, centre in enumerate(fitted.cluster_centers_)
        if (
            tasks := [
                failure.task.id for failure, label in zip(failures, fitted.labels_, strict=True) if label == number
            ]
        )
    ]
