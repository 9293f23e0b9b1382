"""A model adds rules to the prompt, or takes some out, from failed runs and the verifier's feedback."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import cycle

from tec_evolve.core.capacity import PROMPT, as_tracked
from tec_evolve.core.skill import FRONT_MATTER
from tec_evolve.core.wording import count, excerpt
from tec_evolve.core.workflow import VOTE
from tec_evolve.evolve.brief import Brief, Edit, NoEdit
from tec_evolve.evolve.proposers._asking import (
    Question,
    edits_from,
    evidence,
    for_this_step,
    introduction,
    is_coding,
    notes_shown,
    prompt_files,
)
from tec_evolve.evolve.proposers._rewrites import changed_lines, require_whole, tagged, with_margins_of
from tec_evolve.evolve.proposers._rules import (
    ITEM_OR_LINE,
    as_list,
    new_rules,
    plain,
    rules_in,
    with_rules,
    without_rules,
)
from tec_evolve.evolve.weave import SMALL_BYTES

MOST_LABELS = 25
EXAMPLES_PER_LABEL = 4
SHORT_LIST = 5
INSTRUCTION = """\
{introduction}

{evidence}

{request}

The assistant will see only {seen}, and its tasks will be new ones, so do not copy the inputs. {form}"""
FORM = 'Write only the rules, with no explanation: each as one short line that starts with "- ".'
# Each proposal of a step is asked for something else.
REQUESTS = [
    "Write up to five rules to add to the prompt, one for each fault that recurs. Word each as a command.",
    "Write up to four rules to add to the prompt, which say exactly what a right reply looks like.",
    "Write the one rule that would have prevented the most failures.",
    'Write up to three rules that say what to do. If a line of the prompt contradicts them, write "REMOVE: " and it.',
]
CODING_REQUESTS = [
    "Write up to five rules to add to the prompt, one for each fault that recurs. Word each as a command.",
    "Write up to four rules to add to the prompt: this project's conventions, and how to check a change before ending.",
    *REQUESTS[2:],
]
LABEL_REQUESTS = [
    'Write one rule for each answer, in this form: "- If it is about TOPIC, answer ANSWER." Say TOPIC in plain words.',
    'Write one rule for each answer, in this form: "- If the input mentions WORDS, the answer is ANSWER."',
]


def propose(brief: Brief) -> Iterator[Edit]:
    steps = brief.capacity.steps
    if steps and all(step.prompt is not None or step.code == VOTE for step in steps):
        raise NoEdit(f"no step reads {PROMPT}; try the workflow proposer")
    if not brief.failures and not brief.has_complaints:
        raise NoEdit("no training task failed")
    labels = _inputs_by_label(brief)
    usual = CODING_REQUESTS if is_coding(brief) else REQUESTS
    requests = for_this_step(brief, [*LABEL_REQUESTS, *usual] if labels else usual)
    seen = "the prompt, its task and the project" if is_coding(brief) else "the prompt"
    questions = []
    # A step may have fewer questions than the agent has prompts.
    paths = cycle(for_this_step(brief, prompt_files(brief)))
    for (number, request), path in zip(enumerate(requests), paths, strict=False):
        is_table = request in LABEL_REQUESTS
        # Two questions share their evidence, so that a model's cache of the first serves the second.
        shown = "\n\n".join([labels, *notes_shown(brief, number // 2)]) if is_table else evidence(brief, number // 2)
        text = INSTRUCTION.format(
            introduction=introduction(brief, path), seen=seen, evidence=shown, request=request, form=FORM
        )
        questions.append(Question(text, partial(_edits_in, brief, path, is_table), FORM))
    yield from edits_from(brief, questions)


def _inputs_by_label(brief: Brief) -> str:
    """Where a few answers recur, as in classification: what each is right for, with the failed inputs first."""
    inputs: dict[str | None, list[str]] = defaultdict(list)
    for task in (*(failure.task for failure in brief.failures), *brief.train):
        if task.text not in inputs[task.right_reply][:EXAMPLES_PER_LABEL]:
            inputs[task.right_reply].append(task.text)
    if None in inputs or not 1 < len(inputs) <= min(MOST_LABELS, len(brief.train) / EXAMPLES_PER_LABEL):
        return ""
    sections = ["It often gives the wrong answer. Here is each answer, with inputs that it is right for."]
    for label, texts in sorted(inputs.items()):
        sections.append("\n".join([f"Answer: {label}", *(excerpt(text, 300) for text in texts[:EXAMPLES_PER_LABEL])]))
    return "\n\n".join(sections)


def _edits_in(brief: Brief, path: str, is_table: bool, reply: str) -> list[Edit]:
    """A model may write the whole prompt after all, and may put its rules after that."""
    old = brief.capacity.text(path)
    whole = _whole_prompt(reply, old)
    texts = [whole] if whole != old else _with_rules_of(reply, old, is_table, brief)
    tried = [_changed_by(tried.before.text(path), tried.after.text(path)) for tried in brief.tried]
    edits = []
    for new in texts:
        if len(texts) == 1 or _changed_by(old, new) not in tried:
            edits.append(Edit(brief.capacity.with_text(path, new), _summary(old, new, path)))
    return edits


def _with_rules_of(reply: str, old: str, is_table: bool, brief: Brief) -> list[str]:
    """Each rule of a short list makes a prompt of its own, so that the search can drop those that do nothing."""
    rules = rules_in(reply)
    kept = without_rules(old, rules.removed)
    added = new_rules(rules.added, kept, brief.train)
    if kept == old and not added:
        raise NoEdit("the proposer model left the prompt as it was")
    if kept == old and len(added) <= SHORT_LIST and not is_table:
        return [with_rules(old, [rule]) for rule in added]
    below = with_rules(kept, added)
    if len(as_list(added).encode()) <= SMALL_BYTES or FRONT_MATTER.match(old):
        return [below]
    # A long list at the end can make a small model forget its task, so both places are offered.
    return [below, f"{as_list(added)}\n\n{kept}"]


def _whole_prompt(reply: str, old: str) -> str:
    """`old` if the reply is no rewrite. One without tags may be a part of the prompt, so it may not drop lines."""
    if re.search(r"^\s*<prompt>|<prompt>\s*$", reply, re.MULTILINE) and "<prompt>" not in old:
        text = tagged(reply, "prompt")
    else:
        fenced = re.search(r"^```\w*\n(.*)\n```\s*$", reply, re.DOTALL | re.MULTILINE)
        first_line = old.strip().partition("\n")[0]
        text = reply.strip() if reply.strip().startswith(first_line) or not fenced else fenced[1].strip()
        drops_lines = any(len(removed) > len(added) for removed, added in changed_lines(old, text))
        if not first_line or not text.startswith(first_line) or drops_lines or rules_in(text).removed:
            return old
    require_whole(old, text)
    return with_margins_of(old, text.replace("\r\n", "\n"))


def _changed_by(old: str, new: str) -> tuple[list[str], list[str]]:
    return _only_in(new, old), _only_in(old, new)


def _summary(old: str, new: str, path: str) -> str:
    prompt = "the prompt" if path == PROMPT else as_tracked(path)
    added, removed = _changed_by(old, new)
    if not added and not removed:
        return f"rearrange {prompt}"
    if not added:
        return f"remove {_quoting(removed, 'line')} from {prompt}"
    if removed:
        return f"replace {count(len(removed), 'line')} of {prompt} with {_quoting(added, 'rule')}"
    is_above = new.endswith(old) and not new.startswith(old)
    return f"add {_quoting(added, 'rule')} {'above' if is_above else 'to'} {prompt}"


def _only_in(text: str, other: str) -> list[str]:
    """Its lines that the other lacks, without headings unless there is nothing else."""
    known = {plain(item["text"]) for item in ITEM_OR_LINE.finditer(other)}
    lines = [item["text"].strip() for item in ITEM_OR_LINE.finditer(text) if plain(item["text"]) not in known]
    return [line for line in lines if not line.endswith(":") and not line.startswith("#")] or lines


def _quoting(lines: list[str], noun: str) -> str:
    first = f'"{excerpt(lines[0], 70)}"'
    return f"the {noun} {first}" if len(lines) == 1 else f"{first} and {count(len(lines) - 1, f'more {noun}')}"
