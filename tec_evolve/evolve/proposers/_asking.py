"""Tell a proposer model of the runs, and ask it a step's questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TypeVar

from tec_evolve.core.attempt import Output
from tec_evolve.core.capacity import PROMPT, TRACKED, as_tracked, string_at
from tec_evolve.core.design import AGENTS_FILE
from tec_evolve.core.prose import sentences_in
from tec_evolve.core.provenance import Rival
from tec_evolve.core.replies import REASONING_TAG
from tec_evolve.core.task import Message, text_in
from tec_evolve.core.wording import excerpt, points
from tec_evolve.evolve import complaints
from tec_evolve.evolve.brief import Brief, CutOff, Edit, NoEdit, Outcome
from tec_evolve.evolve.evidence import as_json, is_sent, quoted, replies_by_prompt, tracked_prompts, work_in_short
from tec_evolve.evolve.proposers._rules import BULLET, rules_in
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.providers.prices import CHARACTERS_PER_TOKEN, listing_of

MOST_QUESTIONS = 4
# An embedded model takes about a minute for each.
MOST_QUESTIONS_IF_EMBEDDED = 2
FEWEST_FAILURES, MOST_FAILURES = 6, 30
# The context assumed for a model that is not listed, in tokens, and the share of a context that failures may fill.
USUAL_CONTEXT = 8192
FOR_FAILURES = 0.25
FEWEST_COMPLAINTS, MOST_COMPLAINTS, COMPLAINT_CHARACTERS = 4, 8, 300
MOST_NOTES = 20
OTHER_PROMPTS_SHOWN = 4
SUCCESSES_SHOWN = 2
FAULTS_SHOWN = 6
CHANGES_SHOWN = 10
STEPS_SHOWN = 8
CHARACTERS = 1200
CODING_AGENT = (
    "A coding assistant works on tasks in a project's folder, with tools of its own. Tests that it cannot see then"
    " judge the files that it leaves, and not its reply. It remembers nothing from one task to the next."
)
STARTS_WITH_LIST = re.compile(rf"\s*(?:.*:[*_]*\s*\n)?\s*(?:{BULLET}|ADD:)")

Request = TypeVar("Request")


@dataclass(frozen=True)
class Question:
    text: str
    read: Callable[[str], list[Edit]]
    """Raises NoEdit on a reply that it cannot use."""
    reminder: str
    """Of the form that a reply must have."""


def is_coding(brief: Brief) -> bool:
    """Whether the agent is a program that works in folders, and is judged by the files that it leaves."""
    return bool(brief.capacity.design.agent) and any(task.folder for task in brief.train)


def prompt_files(brief: Brief) -> list[str]:
    """prompt.md or, for an external agent, those of its tracked prompts that the failed runs sent most often."""
    capacity = brief.capacity
    if not any(path.startswith(TRACKED) for path in capacity.files):
        return [TRACKED + AGENTS_FILE if capacity.design.coding else PROMPT]
    prompts = sorted(tracked_prompts(capacity), key=lambda path: path == PROMPT)
    if not prompts:
        raise NoEdit("no tracked file is a prompt of its own; name one inside code or YAML with --track FILE:NAME")
    outputs = [failure.attempt.output or Output() for failure in brief.failures]
    times_sent = {path: sum(is_sent(capacity.text(path), output.calls) for output in outputs) for path in prompts}
    return sorted((path for path in prompts if times_sent[path]), key=lambda path: -times_sent[path]) or prompts


def introduction(brief: Brief, path: str) -> str:
    """Who the agent is, and the instructions that it has at `path`."""
    text, name = brief.capacity.text(path).strip(), as_tracked(path)
    if not is_coding(brief):
        shown = f"An assistant runs with this system prompt:\n\n<prompt>\n{text}\n</prompt>"
        if string_at(path) and len(prompts := prompt_files(brief)) > 1:
            shown += f"\n\nThat is {name}, one of its {len(prompts)} prompts. Write only what belongs in this one."
            for other in [other for other in prompts if other != path][:OTHER_PROMPTS_SHOWN]:
                shown += f"\n{as_tracked(other)} is: {quoted(brief.capacity.text(other).strip(), CHARACTERS // 2)}"
        return shown
    if not text:
        return f"{CODING_AGENT} Its prompt for this project is the file {name}, which is empty so far."
    return f"{CODING_AGENT} Its prompt for this project is the file {name}:\n\n<prompt>\n{text}\n</prompt>"


def evidence(brief: Brief, offset: int = 0) -> str:
    """A different `offset` shows other failures, so that a second proposal differs from the first. So does a step."""
    if not brief.failures and not brief.has_complaints:
        raise NoEdit("no training task failed")
    sections = [f"It failed {len(brief.failures)} of {len(brief.outcomes)} tasks."]
    if successes := of_each_kind([outcome for outcome in brief.outcomes if outcome.passed])[:SUCCESSES_SHOWN]:
        sections.append("It got these right, and must go on doing so:")
        for success in successes:
            sections.append(
                f"Input: {excerpt(success.task.text, CHARACTERS)}\nReply: {excerpt(success.reply, CHARACTERS)}"
            )
    if brief.cluster and not is_coding(brief):  # A cause is guessed from the reply, which says little there.
        sections.append(f"The likely cause of the largest group of failures: {brief.cluster.cause}.")
    if brief.failures:
        sections += ["It got these wrong:", *_failures_shown(brief, offset)]
    sections += _complaints_shown(brief, offset)
    if not brief.has_complaints:
        disliked = [(task, task.logged) for task in brief.train if task.logged and task.logged.liked is False]
        for task, logged in disliked[:SUCCESSES_SHOWN]:
            said = f"Input: {excerpt(task.text, CHARACTERS)}\nReply: {excerpt(logged.reply, CHARACTERS)}"
            sections.append(f"A user gave this earlier reply a thumb down:\n{said}")
    # Last, because a small model attends most to what it has just read.
    if faults := _recurring_faults(brief.failures):
        sections.append("\n".join(["These faults recur:", *faults]))
    if kept := [_with_gain(tried.record) for tried in brief.tried if tried.record.was_chosen]:
        sections.append("\n".join(["These changes helped, and are made already:", *kept[-CHANGES_SHOWN:]]))
    if lost := [_with_gain(rival) for rival in brief.lost if rival.digest]:
        heading = "These changes were tried and did not help. Do not repeat them:"
        most = CHANGES_SHOWN if is_embedded(brief.model) else 3 * CHANGES_SHOWN
        sections.append("\n".join([heading, *lost[-most:]]))
    return "\n\n".join([*sections, *notes_shown(brief, offset)])


def notes_shown(brief: Brief, offset: int) -> list[str]:
    """Reviewers' notes have room of their own, however many complaints there are."""
    notes = complaints.notes_described(brief, COMPLAINT_CHARACTERS)
    most = FEWEST_COMPLAINTS if is_embedded(brief.model) else MOST_NOTES
    return [complaints.NOTES_INTRODUCTION, *_in_turn(brief, notes, most, offset)] if notes else []


def for_this_step(brief: Brief, requests: Sequence[Request]) -> list[Request]:
    """As many as a step may ask. Each step goes on from where the one before stopped."""
    number = min(len(requests), MOST_QUESTIONS_IF_EMBEDDED if is_embedded(brief.model) else MOST_QUESTIONS)
    start = (brief.step - 1) * number % len(requests)
    return [*requests[start:], *requests[:start]][:number]


def edits_from(brief: Brief, questions: list[Question]) -> list[Edit]:
    """Ask side by side. The first edit of each answer comes first, in the order of the questions."""
    with ThreadPoolExecutor(brief.at_once) as pool:
        answers = []
        faults = []
        for future in [pool.submit(_answer, brief, question) for question in questions]:
            try:
                answers.append(future.result())
            except NoEdit as fault:
                faults.append(fault)
            except BaseException:
                pool.shutdown(cancel_futures=True)
                raise
    if not answers:
        raise faults[0]
    distinct: dict[str, Edit] = {}
    for edit in chain.from_iterable(zip_longest(*answers)):
        if edit:
            distinct.setdefault(edit.capacity.digest, edit)
    return list(distinct.values())


def _answer(brief: Brief, question: Question) -> list[Edit]:
    """After a reply that cannot be used, the model is asked once more, unless it is a slow one."""
    messages: list[Message] = [{"role": "user", "content": question.text}]
    tries_left = 1 if is_embedded(brief.model) else 2
    while True:
        reply, cut_off = _reply(brief, messages)
        tries_left -= 1
        try:
            return question.read(reply)
        except NoEdit as fault:
            if not tries_left:
                raise cut_off or fault from None
            complaint = f"That cannot be used: {cut_off or fault}. {question.reminder}"
        messages += [{"role": "assistant", "content": reply or "…"}, {"role": "user", "content": complaint}]


def _reply(brief: Brief, messages: list[Message]) -> tuple[str, CutOff | None]:
    """Of a list that was cut off, the rules before the last are whole. Nothing else of a cut-off reply is used."""
    try:
        return brief.ask(messages), None
    except CutOff as cut_off:
        is_list = STARTS_WITH_LIST.match(cut_off.text) and not REASONING_TAG.search(cut_off.text)
        rules = rules_in(cut_off.text).added[:-1] if is_list else []
        return "\n".join(f"ADD: {rule}" for rule in rules), cut_off


def _with_gain(rival: Rival) -> str:
    gain = f"{points(rival.gain.mean)} points, " if rival.gain else ""
    return f"- {rival.summary} ({gain}{rival.outcome})"


def _failures_shown(brief: Brief, offset: int) -> list[str]:
    """As many as suit the proposer model's context. An embedded model reads slowly, and gets the fewest."""
    failures = of_each_kind(brief.failures)
    start = (brief.step - 1 + offset) * FEWEST_FAILURES % len(failures)
    shown = [_describe(brief, failure) for failure in (failures[start:] + failures[:start])[:MOST_FAILURES]]
    context = 0 if is_embedded(brief.model) else listing_of(brief.model).get("max_input_tokens") or USUAL_CONTEXT
    while len(shown) > FEWEST_FAILURES and sum(map(len, shown)) > FOR_FAILURES * context * CHARACTERS_PER_TOKEN:
        shown.pop()
    return shown


def _complaints_shown(brief: Brief, offset: int) -> list[str]:
    described = complaints.described(brief, COMPLAINT_CHARACTERS)
    if not described:
        return []
    most = FEWEST_COMPLAINTS if is_embedded(brief.model) else MOST_COMPLAINTS
    return [complaints.INTRODUCTION, *_in_turn(brief, described, most, offset)]


def _in_turn(brief: Brief, texts: list[str], most: int, offset: int) -> list[str]:
    start = (brief.step - 1 + offset) * most % len(texts)
    return (texts[start:] + texts[:start])[:most]


def _recurring_faults(failures: list[Outcome]) -> list[str]:
    """A wrong answer that is given again and again for one right answer, or else a sentence of feedback."""
    faults: Counter[str] = Counter()
    for failure in failures:
        if failure.score < 1 and (right := failure.task.right_reply):
            faults[f'It answered "{excerpt(failure.reply)}" where "{excerpt(right)}" was right.'] += 1
        else:
            faults.update(excerpt(sentence, 200) for sentence in dict.fromkeys(sentences_in(failure.feedback)))
    return [f"- {times} times: {fault}" for fault, times in faults.most_common(FAULTS_SHOWN) if fault and times > 1]


def of_each_kind(outcomes: list[Outcome]) -> list[Outcome]:
    """One of each right answer or kind of feedback in turn, so that a few of them show the whole range."""
    by_kind: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        by_kind[outcome.task.right_reply or outcome.feedback].append(outcome)
    return [outcome for outcome in chain.from_iterable(zip_longest(*by_kind.values())) if outcome]


def _describe(brief: Brief, failure: Outcome) -> str:
    lines = [f"Input: {excerpt(failure.task.text, CHARACTERS)}"]
    output = failure.attempt.output or Output()
    if failure.task.folder and not output.transcript:
        lines += _work_done(output)
    elif replies := replies_by_prompt(brief.capacity, failure, CHARACTERS // 4):
        lines += replies
    else:
        lines += [f"  {speaker}: {excerpt(text, 200)}" for speaker, text in _steps(output)[:STEPS_SHOWN]]
    lines.append(f"Reply: {excerpt(failure.reply, CHARACTERS)}")
    lines.append(f"Verifier: {excerpt(failure.feedback, CHARACTERS)}")
    return "\n".join([*lines, *work_in_short(brief.lab, failure, CHARACTERS)])


def _work_done(output: Output) -> list[str]:
    """How it began and how it ended, which shows whether it checked its work. Some agents write commands as text."""
    lines = []
    for action in output.actions or []:
        arguments, result = excerpt(as_json(action.arguments), 150), excerpt(action.result or "no result", 100)
        lines.append(f"  called {action.name}({arguments}) -> {result}")
    lines = lines or [f"  said: {excerpt(text_in(call.reply), 250)}" for call in output.calls[:-1] if call.reply]
    if len(lines) > STEPS_SHOWN + 1:
        lines[STEPS_SHOWN // 2 : -STEPS_SHOWN // 2] = [f"  ({len(lines) - STEPS_SHOWN} more steps)"]
    return lines


def _steps(output: Output) -> list[tuple[str, str]]:
    """Who said what on the way to the reply: a workflow's steps, or else the turns after the first request."""
    if output.transcript:
        return [(entry.step, entry.text) for entry in output.transcript]
    steps = []
    for call in output.calls[1:]:
        for turn in call.added:
            steps.append((turn["role"], str(turn.get("tool_calls") or turn.get("content"))))
    return steps
