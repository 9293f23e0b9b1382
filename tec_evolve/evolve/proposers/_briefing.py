"""What a proposing model is told of the failures, and how its answer is read."""

import re

from tec_evolve.core.attempt import Output
from tec_evolve.core.wording import excerpt
from tec_evolve.evolve.brief import Brief, NoEdit, Outcome

FAILURES_SHOWN = 8
CHARACTERS = 1200


def evidence(brief: Brief, offset: int = 0) -> str:
    """A different `offset` shows other failures, so that a second proposal differs from the first."""
    failures = brief.failures
    if not failures:
        raise NoEdit("no training task failed")
    start = offset * FAILURES_SHOWN % len(failures)
    sections = [_case(failure) for failure in (failures[start:] + failures[:start])[:FAILURES_SHOWN]]
    if brief.cluster:
        sections.insert(0, f"The likely cause of the largest group of failures: {brief.cluster}.")
    if tried := [f"- {rival.summary} ({rival.outcome})" for rival in brief.lost if rival.digest]:
        sections.append("\n".join(["These changes were tried and did not help. Do not repeat them:", *tried[-10:]]))
    return "\n\n".join(sections)


def _case(failure: Outcome) -> str:
    output = failure.attempt.output or Output()
    turns = (turn for call in output.calls[1:] for turn in call.added)
    said = [(entry.step, entry.text) for entry in output.transcript]
    said = said or [(turn["role"], str(turn.get("tool_calls") or turn.get("content"))) for turn in turns]
    steps = [f"  {who}: {excerpt(text, 200)}" for who, text in said[:8]]
    return "\n".join(
        [
            f"Input: {excerpt(failure.task.text, CHARACTERS)}",
            *steps,
            f"Reply: {excerpt(failure.reply, CHARACTERS)}",
            f"Verifier: {excerpt(failure.feedback, CHARACTERS)}",
        ]
    )


def tagged(reply: str, tag: str) -> str:
    found = re.findall(rf"<{tag}>(.*?)</{tag}>", reply, re.DOTALL)
    if not found or not found[-1].strip():
        raise NoEdit(f"the proposing model's reply held no whole <{tag}>")
    return str(found[-1]).strip()
