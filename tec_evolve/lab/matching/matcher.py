"""Judge each capacity by how it did on the known tasks that are most like the new one."""

import re
from collections import Counter

from pydantic import Field

from tec_evolve.core.record import Record
from tec_evolve.core.wording import count, excerpt
from tec_evolve.lab.matching.profiles import Profile
from tec_evolve.suites.normalise import tokens

NEIGHBOURS = 15
TEXT_CHARS = 4000
UNMEASURED = 0.5
# Among the neighbours, what its overall score counts for; the nearest counts for 1.
PRIOR_WEIGHT = 1.0
# Estimates this close cannot be told apart, so the cheaper capacity is taken.
TIE = 0.03
# One word in common is an accident.
LEAST_KNOWN = 1 / 3


class Fit(Record):
    capacity: str
    version: str
    expected: float = Field(description="A rough chance that it passes; good for ranking")
    cost: float | None = Field(description="US dollars per task")
    tokens: float | None
    reasons: list[str]


class Match(Record):
    capacity: str | None = Field(description="None when the task is like nothing that the lab knows")
    version: str | None = None
    why: str
    nearest: str = ""
    ranking: list[Fit] = Field(default_factory=list)


class Matcher:
    def __init__(self, profiles: list[Profile]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self._profiles = profiles
        self._texts = {id_: text for profile in profiles for id_, text in profile.signature.items()}
        self._ids, self._vectorizer = list(self._texts), TfidfVectorizer(analyzer=_words, sublinear_tf=True)
        # The extra row keeps the vocabulary from being empty.
        self._vectors = self._vectorizer.fit_transform([*self._texts.values(), "task"])[:-1]

    def match(self, text: str) -> Match:
        likeness = (self._vectors @ self._vectorizer.transform([text]).T).toarray().ravel()
        order = (-likeness).argsort(kind="stable")[:NEIGHBOURS]
        near = {self._ids[at]: float(likeness[at] / likeness[order[0]]) ** 2 for at in order if likeness[at] > 0}
        known = [word in self._vectorizer.vocabulary_ for word in set(_words(text)) if word.isalpha()]
        if not near or sum(known) < LEAST_KNOWN * len(known):
            return Match(
                capacity=None, why="It shares few words, or none, with any capacity's tasks, prompt or skills."
            )
        ranking = sorted((_fit(profile, near) for profile in self._profiles), key=lambda fit: -fit.expected)
        chosen = _cheapest_of_the_best(ranking)
        why = "It is likeliest to pass."
        if chosen is not ranking[0]:
            why = f"It is as likely to pass as {ranking[0].capacity}, and costs less."
        nearest = excerpt(self._texts[next(iter(near))])
        return Match(capacity=chosen.capacity, version=chosen.version, why=why, nearest=nearest, ranking=ranking)


def _cheapest_of_the_best(ranking: list[Fit]) -> Fit:
    best = ranking[0]
    tied = [fit for fit in ranking if fit.tokens and fit.expected and best.expected - fit.expected <= TIE]
    if best not in tied:
        return best
    is_priced = all(fit.cost is not None for fit in tied) and any(fit.cost for fit in tied)
    return min(tied, key=lambda fit: (fit.cost if is_priced else fit.tokens) or 0)


def _words(text: str) -> list[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    # A number is rare, so it would outweigh the words; yet which number it is says little of the kind of task.
    return [re.sub(r"\d+", "0", word) for word in tokens(text[:TEXT_CHARS]) if word not in ENGLISH_STOP_WORDS]


def _fit(profile: Profile, near: dict[str, float]) -> Fit:
    """A neighbour counts as it went; failing a record, as the capacity's score if it is meant for it, else as zero."""
    score = profile.usual.score
    usual = UNMEASURED if score is None else score
    own, tried = near.keys() & profile.signature.keys(), near.keys() & profile.passed.keys()
    earned = sum(weight * profile.passed.get(id_, usual * (id_ in own)) for id_, weight in near.items())
    prior = usual * sum(near[id_] for id_ in own) / sum(near.values())
    reasons = [f"is meant for {len(own)} of the {count(len(near), 'nearest task')}"]
    if tried:
        reasons.append(f"passed {sum(profile.passed[id_] for id_ in tried)} of the {len(tried)} that it has run")
    reasons.append("has no score yet" if score is None else f"scores {score:.0%} on its own suites")
    failures = Counter(str(profile.boundary[id_]) for id_ in near if id_ in profile.boundary)
    reasons += [f"is near its failure boundary: {cluster}" for cluster, _ in failures.most_common(1)]
    return Fit(
        capacity=profile.version.capacity,
        version=profile.version.label,
        expected=(earned + PRIOR_WEIGHT * prior) / (sum(near.values()) + PRIOR_WEIGHT),
        cost=profile.usual.cost,
        tokens=profile.usual.tokens,
        reasons=reasons,
    )
