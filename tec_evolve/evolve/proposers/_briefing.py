"""What a capable proposer is told first: the goal, the agent, the scoring, the failures, the tasks and the history."""

from collections import Counter
from collections.abc import Iterable

from tec_evolve.core.capacity import DESIGN, EXAMPLES, PROMPT, TOOLS, TRACKED, WORKFLOW, Capacity
from tec_evolve.core.design import AGENTS_FILE
from tec_evolve.core.metrics import Floor
from tec_evolve.core.task import Task
from tec_evolve.core.wording import both_ends, count, excerpt
from tec_evolve.evolve import complaints
from tec_evolve.evolve.brief import Brief, NoEdit, Outcome
from tec_evolve.evolve.evidence import Evidence, as_json, diff, quoted, record_in_short
from tec_evolve.evolve.proposers._asking import CODING_AGENT, is_coding, of_each_kind
from tec_evolve.evolve.screening import may_change_skill_scripts
from tec_evolve.gate.delivery import arrives
from tec_evolve.stats.summary import mean

GOAL = """\
You improve an AI agent by editing its files. You are one step of a search: a lab tests what you hand in against the \
current version, keeps what scores higher, and may then ask you again. It chooses on tasks that you cannot see, from \
the same source as the training tasks that you can.

What wins:
- Find out why the agent fails, and remove the cause for new tasks too. Work out the rules, conventions and formats \
that the right answers follow, and state them. An edit that copies a task's text is refused; made-up examples are fine.
- Write for the model that runs the agent. It sees the agent's files and one task, and nothing of this. It may be much \
weaker than you: a small model follows short, plain instructions and worked examples best, and their order matters.
- Be as bold as the evidence warrants. You may rewrite, reorder, and change several files at once.
- Keep the text that the tasks do not test, such as safety lines, policies, tone and placeholders like {{input}}. \
Remove such a line only if you mean to, and then say so in your summary.
- Of two versions that score alike, the shorter wins.
- A trial shows what reading cannot, but a small one is noisy: a net gain of one task in 20 means little, and the \
tasks that you wrote from flatter your edit."""

# Shares of the room. What one section leaves goes to the training tasks.
FOR_FILES, FOR_ONE_ATTEMPT, FOR_HISTORY, FOR_FAILURES, FOR_COMPLAINTS = 0.3, 0.08, 0.15, 0.3, 0.12
FOR_NOTES = 0.2
SHORTEST_TEXT, LONGEST_TEXT = 300, 2000
# A text is clipped so that at least this many fit in the room.
TEXTS_IN_ROOM = 80
MOST_VERIFIERS, MOST_CONFUSIONS, MOST_LABELS, MOST_FILES_NAMED = 3, 12, 100, 200
LONGEST_DIFF = 1200


def require_a_shortfall(brief: Brief) -> None:
    if all(outcome.passed and outcome.score == 1 for outcome in brief.outcomes) and not brief.has_complaints:
        raise NoEdit("no training task failed")


def briefing(brief: Brief, evidence: Evidence, room: int) -> str:
    """About `room` characters at most."""
    most = min(max(room // TEXTS_IN_ROOM, SHORTEST_TEXT), LONGEST_TEXT)
    below_full = [outcome for outcome in brief.outcomes if outcome.passed and outcome.score < 1]
    failures = of_each_kind(brief.failures) + below_full
    described = [evidence.outcome_in_short(failure, most) for failure in failures]
    shown = _fitting(described, room * FOR_FAILURES)
    sections = [
        _agent(brief, room * FOR_FILES),
        _what_may_change(brief),
        _scoring(brief, most),
        _results(brief),
        _notes(brief, most, room * FOR_NOTES),
        _listed("Attempts that fell short", shown, len(failures), "failures.jsonl"),
        _complaints(brief, most, room * FOR_COMPLAINTS),
        *(_one_attempt(evidence, one, int(room * FOR_ONE_ATTEMPT)) for one in (failures or brief.outcomes)[:1]),
        _history(brief, room * FOR_HISTORY),
    ]
    seen = {failure.task.id for failure in failures[: len(shown)]}
    others = [task for task in brief.train if task.id not in seen]
    sections.insert(-1, _other_tasks(evidence, others, most, room - sum(map(len, sections))))
    return "\n\n".join(filter(None, sections))


def _agent(brief: Brief, room: float) -> str:
    capacity = brief.capacity
    design = capacity.design
    settings = as_json(design.settings.model_dump(exclude_none=True))
    lines = ["# The agent", f"Its model is {design.model}, with the settings {settings}."]
    if design.agent:
        lines = [lines[0], "It is a program of the user's. Its attempts show which of these files reach which model."]
    if is_coding(brief):
        lines.append(CODING_AGENT)
    tools = set[str]()
    for outcome in brief.outcomes:
        if output := outcome.attempt.output:
            for call in output.calls:
                tools.update(call.tools)
    if tools:
        lines.append(f"It is offered these tools: {', '.join(sorted(tools))}.")
    defined = {tool.name: tool for task in brief.train for tool in task.tools}
    definitions = [as_json(tool.model_dump(mode="json", exclude={"result"})) for tool in defined.values()]
    if shown := _fitting(definitions, room / 3):
        lines += ["Its tasks define these tools, which you cannot change:", *shown]
        room -= sum(map(len, shown))
    unshown = []
    for path in sorted(capacity.files, key=lambda path: _reading_order(capacity, path)):
        data = capacity.files[path]
        if len(data) > room or b"\0" in data:
            unshown.append(f"{path} ({count(len(data), 'byte')})")
        else:
            room -= len(data)
            text = data.decode(errors="replace").replace("\r\n", "\n")
            lines.append(f'<file path="{path}">\n{text}</file>')
    if unshown:
        lines.append(f"Its other files, which you can read: {', '.join(unshown[:MOST_FILES_NAMED])}.")
    return "\n".join(lines)


def _reading_order(capacity: Capacity, path: str) -> tuple[bool, bool, int]:
    is_main = path in (PROMPT, DESIGN, TOOLS, WORKFLOW) or path.endswith("/SKILL.md")
    return path != PROMPT, not is_main, len(capacity.files[path])


def _what_may_change(brief: Brief) -> str:
    capacity, places = brief.capacity, brief.places
    context = capacity.design.context
    lines = ["# What you may change"]
    if capacity.design.coding:
        lines.append(f"- The files under {TRACKED}: the repository's instructions, such as {TRACKED}{AGENTS_FILE}.")
        lines.append("- skills/NAME/SKILL.md: a skill, with `name` and `description` in its front matter.")
        return "\n".join(lines)
    if any(path.startswith(TRACKED) for path in capacity.files):
        lines.append(f"- The prompts under {TRACKED}. Keep every placeholder, brace and template tag in them.")
        if PROMPT not in capacity.files:
            return "\n".join(lines)
    if arrives("prompt", PROMPT, capacity, places):
        lines.append(f"- {PROMPT}: the agent's instructions.")
    if arrives("memory:examples.jsonl", EXAMPLES, capacity, places):
        which = {
            "retrieve": f"the {context.memory_limit} most like the task",
            "first": f"the first {context.memory_limit}",
        }
        lines.append(
            f'- {EXAMPLES}: worked examples, each a line such as {{"input": "...", "output": "..."}}.'
            f" The model is shown {which.get(context.memory, 'all of them')}, as earlier turns of its conversation."
            " They are plain text, and cannot hold tool calls."
            " Only here may a training task be copied; in trials, a task is never shown its own example."
        )
    if arrives("skill:new", "skills/new/SKILL.md", capacity, places):
        use = {
            "progressive": "The model sees each description, and gets the body only if it calls load_skill.",
            "retrieve": f"The model is shown the {context.skill_limit} whose descriptions are most like the task.",
            "everything": "The model is shown every body.",
        }
        scripts = "" if may_change_skill_scripts(capacity, brief.settings, places) else ", but not its scripts"
        lines.append(
            f"- skills/NAME/SKILL.md and the files beside it{scripts}. It starts with YAML front matter that holds"
            f" `name` and `description`. {use[context.skills]}"
        )
    if TOOLS in capacity.files and arrives("tools", TOOLS, capacity, places):
        code = "and their code" if brief.settings.allow_unsandboxed else "but none of its code"
        lines.append(f"- {TOOLS}: the docstrings, which the model reads as the tools' descriptions, {code}.")
    if WORKFLOW in capacity.files:
        lines.append(f"- {WORKFLOW}: the steps. A step with a `prompt` of its own does not read {PROMPT}.")
    if arrives("context", DESIGN, capacity, places):
        lines.append(
            f"- {DESIGN}: `settings`, such as `max_tokens` and `preferred_temperature`, and under `context` the keys"
            " `skills` (progressive, retrieve or everything), `memory` (retrieve, first or everything) and"
            " `memory_limit`. Leave the rest as it is."
        )
    return "\n".join(lines)


def _scoring(brief: Brief, most: int) -> str:
    verifiers: Counter[str] = Counter()
    for task in brief.train:
        if task.verifier:
            stated = task.verifier.model_dump(mode="json", exclude_defaults=True)
            verifiers[as_json({"kind": task.verifier.kind} | stated)] += 1
    lines = [
        "# How replies are scored",
        f"A verifier gives each attempt a score from 0 to 1, and {brief.settings.policy.pass_score:g} or more passes."
        " The aim is the highest mean score.",
    ]
    for verifier, tasks in verifiers.most_common(MOST_VERIFIERS):
        lines.append(f"- On {count(tasks, 'training task')}: {excerpt(verifier, LONGEST_TEXT)}")
    if len(verifiers) > MOST_VERIFIERS:
        lines.append("- Other tasks have verifiers of their own.")
    if brief.suite.judge_prompt:
        lines.append(f"A model judges rubrics, with this prompt: {quoted(brief.suite.judge_prompt, most)}")
    for metric in brief.suite.metrics:
        if metric.guard:
            limit = f"stay at {metric.guard.at_least:g} or above" if isinstance(metric.guard, Floor) else "not fall"
            verifier = (
                as_json(metric.verifier.model_dump(mode="json", exclude_defaults=True)) if metric.verifier else ""
            )
            lines.append(f"The metric {metric.name} is a guard, and must {limit}. {excerpt(verifier, most)}".rstrip())
    return "\n".join(lines)


def _results(brief: Brief) -> str:
    score = mean(outcome.score for outcome in brief.outcomes)
    lines = [
        "# Results so far",
        f"The current version has run {len(brief.outcomes)} of the {count(len(brief.train), 'training task')}."
        f" It failed {len(brief.failures)}, and its mean score is {score:.2f}.",
    ]
    labels = Counter(task.right_reply for task in brief.train)
    if None not in labels and len(labels) <= min(MOST_LABELS, len(brief.train) / 2):
        tally = [f"{quoted(label or '', 80)} {tasks}" for label, tasks in labels.most_common()]
        lines.append(f"The right answers, and how many training tasks have each: {', '.join(tally)}.")
    confusions: Counter[str] = Counter()
    for failure in brief.failures:
        if right := failure.task.right_reply:
            confusions[f"{quoted(failure.reply, 80)} where {quoted(right, 80)} was right"] += 1
    lines += [f"- {times} times {fault}" for fault, times in confusions.most_common(MOST_CONFUSIONS) if times > 1]
    return "\n".join(lines)


def _notes(brief: Brief, most: int, room: float) -> str:
    notes = complaints.notes_described(brief, most)
    shown = _fitting(notes, room) or notes[:1]
    return _listed(f"Reviewers' notes\n{complaints.NOTES_INTRODUCTION}", shown, len(notes), "train.jsonl")


def _complaints(brief: Brief, most: int, room: float) -> str:
    described = complaints.described(brief, most)
    return _listed(f"Complaints\n{complaints.INTRODUCTION}", _fitting(described, room), len(described), "train.jsonl")


def _one_attempt(evidence: Evidence, failure: Outcome, room: int) -> str:
    path = f"attempts/{evidence.name_of(failure.task)}.md"
    text = both_ends(evidence.files[path], room)
    return f'# One whole attempt, to show what the model is sent\n<attempt path="{path}">\n{text}</attempt>'


def _other_tasks(evidence: Evidence, tasks: list[Task], most: int, room: float) -> str:
    described = []
    for task in sorted(tasks, key=lambda task: not (task.logged and task.logged.liked is False)):
        text = evidence.task_in_short(task, most)
        if outcome := evidence.current.get(task.id):
            text += "\n  passed" if outcome.passed else "\n  failed"
        described.append(text)
    title = "The other training tasks (one that is not marked passed or failed has not been run)"
    return _listed(title, _fitting(described, room), len(tasks), "train.jsonl")


def _history(brief: Brief, room: float) -> str:
    """The latest first, since that is what fits."""
    entries = []
    for number, tried in enumerate(brief.tried, 1):
        changes = diff(tried.before, tried.after)
        shown = f"\n{changes}" if len(changes) <= LONGEST_DIFF and not tried.record.was_chosen else ""
        entries.append(f"- tried/{number}.md, {record_in_short(tried.record)}{shown}")
    of_this_search = [tried.record for tried in brief.tried]
    others = [f"- {record_in_short(record)}" for record in brief.history if record not in of_this_search]
    sections = []
    if notes := _fitting(reversed(brief.notes), room / 2):
        sections.append("\n\n".join(["# Notes from your earlier steps, the latest first", *notes]))
    if shown_entries := _fitting([*reversed(entries), *reversed(others)], room - sum(map(len, notes))):
        heading = (
            "# What the lab has tested, the latest first\nA gain is in points out of 100, with its interval."
            ' An edit that was "chosen" is part of the current version.'
        )
        sections.append("\n".join([heading, *shown_entries]))
    return "\n\n".join(sections)


def _listed(title: str, shown: list[str], total: int, file: str) -> str:
    if not total:
        return ""
    rest = [f"{total - len(shown):,} more are in {file}."] if total > len(shown) else []
    return "\n".join([f"# {title}", *shown, *rest])


def _fitting(texts: Iterable[str], room: float) -> list[str]:
    fitting = []
    for text in texts:
        room -= len(text) + 1
        if room < 0:
            break
        fitting.append(text)
    return fitting
