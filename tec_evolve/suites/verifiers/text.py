"""Verifiers that compare text."""

import unicodedata
from collections import Counter

import regex

from tec_evolve.core.attempt import Score
from tec_evolve.core.errors import AttemptError
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import excerpt, listing
from tec_evolve.suites.normalise import tokens
from tec_evolve.suites.verifiers.submission import Submission, right_or_wrong

REGEX_SECONDS = 2
ARTICLES = {"a", "an", "the"}


def _tidy(text: str, spec: VerifierSpec) -> str:
    spaced = " ".join(unicodedata.normalize("NFC", text).split())
    return spaced if spec.case_sensitive else spaced.casefold()


def exact(spec: VerifierSpec, submission: Submission) -> Score:
    expected, reply = submission.expected(spec), _tidy(submission.reply, spec)
    right = any(reply == _tidy(answer, spec) for answer in expected)
    return right_or_wrong(right, " or ".join(expected), submission.reply, reply)


def contains(spec: VerifierSpec, submission: Submission) -> Score:
    expected, reply = submission.expected(spec), _tidy(submission.reply, spec)
    right = any(_tidy(answer, spec) in reply for answer in expected)
    return right_or_wrong(right, f"a reply that contains {' or '.join(expected)}", submission.reply, None)


def matches(spec: VerifierSpec, submission: Submission) -> Score:
    patterns, flags = submission.expected(spec), 0 if spec.case_sensitive else regex.IGNORECASE
    try:
        right = any(regex.search(one, submission.reply.strip(), flags, timeout=REGEX_SECONDS) for one in patterns)
    except TimeoutError:
        raise AttemptError(f"The pattern {excerpt(patterns[0])} ran for over {REGEX_SECONDS} s.") from None
    return right_or_wrong(right, f"a match for {' or '.join(patterns)}", submission.reply, None)


def f1(spec: VerifierSpec, submission: Submission) -> Score:
    def words(text: str) -> Counter[str]:
        return Counter([word for word in tokens(text) if word not in ARTICLES] or tokens(text))

    def overlap(wanted: Counter[str]) -> float:
        return 2 * (wanted & given).total() / (wanted.total() + given.total() or 1)

    given = words(submission.reply)
    best = max(map(words, submission.expected(spec)), key=overlap)
    parts = (("Missing", best - given), ("Not wanted", given - best))
    return Score(
        value=overlap(best), feedback=" ".join(f"{name}: {listing(part, 10)}." for name, part in parts if part)
    )


def check(spec: VerifierSpec, expected: list[str]) -> None:
    for pattern in expected if spec.kind == "regex" else ():
        try:
            regex.compile(pattern)
        except regex.error as error:
            raise ValueError(f"{excerpt(pattern)} is not a regular expression ({error})") from None
