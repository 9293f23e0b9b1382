"""The evidence as a folder of text files: the training tasks, whole attempts at them, and the edits tried so far."""

import json
from collections.abc import Iterable
from difflib import unified_diff
from pathlib import Path
from textwrap import indent
from typing import Any

from tec_evolve.agent.transcript import SYSTEM_ROLES, new_turns
from tec_evolve.core.attempt import Call, Output
from tec_evolve.core.capacity import PROMPT, TRACKED, Capacity, as_tracked
from tec_evolve.core.prose import PLAIN_SUFFIXES, TEMPLATING
from tec_evolve.core.provenance import Rival
from tec_evolve.core.task import Message, Task, text_in
from tec_evolve.core.wording import both_ends, count, excerpt, points
from tec_evolve.evolve.brief import Brief, Outcome, Tried
from tec_evolve.host.attempt_diff import diff_of
from tec_evolve.suites.verifiers.printed import gist_of

CONTENTS = """\
- train.jsonl: every training task, a line each, with its right answer, any logged reply, and what people said
- failures.jsonl: the failed attempts of the current version, a line each
- attempts/t1.md and so on: the current version's whole attempt at that task, if it has run it: every request, tool \
call, the diff of the files that it changed, and what its failed tests printed
- tried/1.md and so on: each edit that this search has tested, with its diff, its gain and its scores by task
- trials/: the whole attempts of your own trials, once you have made some"""
MOST_CALLS_IN_SHORT = 6
LONGEST_SYSTEM_PROMPT = 3000
NO_CHANGE = "It changed no file."
TASK_DETAILS = {
    "inputs",
    "choices",
    "files",
    "tags",
    "metadata",
    "tools",
    "initial_state",
    "simulated_user",
    "logged",
    "remarks",
}


class Evidence:
    """The same search gives the same text, so that a resumed step is replayed. It therefore holds no timings."""

    def __init__(self, brief: Brief) -> None:
        self.tasks = {f"t{number}": task for number, task in enumerate(brief.train, 1)}
        """By a name that is short enough to type."""
        self._names = {task.id: name for name, task in self.tasks.items()}
        self._lab, self._capacity = brief.lab, brief.capacity
        self.current = {outcome.task.id: outcome for outcome in brief.outcomes}
        """The best version's outcomes, by the task's id."""
        failures = []
        for failure in brief.failures:
            failures.append(self._row(failure.task) | {"reply": failure.reply, "feedback": failure.feedback})
        self.files = {"train.jsonl": _lines(map(self._row, brief.train)), "failures.jsonl": _lines(failures)}
        self.add_attempts("attempts", brief.outcomes)
        for number, tried in enumerate(brief.tried, 1):
            self.files[f"tried/{number}.md"] = self._tried(tried)
            self.add_attempts(f"tried/{number}", tried.outcomes)

    def name_of(self, task: Task) -> str:
        return self._names[task.id]

    def add_attempts(self, folder: str, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.files[f"{folder}/{self.name_of(outcome.task)}.md"] = self._attempt(outcome)

    def task_in_short(self, task: Task, most: int) -> str:
        lines = [f"{self.name_of(task)} input: {quoted(task.text, most)}"]
        if task.answers:
            lines.append(f"  expected: {' or '.join(quoted(answer, most) for answer in task.answers)}")
        if task.logged and task.logged.liked is False:
            lines.append(f"  a user disliked this earlier reply: {quoted(task.logged.reply, most)}")
        lines += [f"  a person said: {quoted(text, most)}" for text in task.words_of_people]
        return "\n".join(lines)

    def outcome_in_short(self, outcome: Outcome, most: int) -> str:
        output = outcome.attempt.output or Output()
        lines = [self.task_in_short(outcome.task, most), *replies_by_prompt(self._capacity, outcome, most // 2)]
        actions = output.actions or []
        for action in actions[:MOST_CALLS_IN_SHORT]:
            arguments, result = excerpt(as_json(action.arguments), most // 3), excerpt(action.result or "", most // 4)
            lines.append(f"  called {action.name}({arguments}) -> {result or 'no result'}")
        if len(actions) > MOST_CALLS_IN_SHORT:
            lines.append(f"  and made {count(len(actions) - MOST_CALLS_IN_SHORT, 'more call')}")
        lines.append(f"  reply: {quoted(outcome.reply, most)}")
        lines.append(f"  {_result(outcome)} {excerpt(outcome.feedback, most)}".rstrip())
        lines += [indent(text, "  ") for text in work_in_short(self._lab, outcome, most)]
        return "\n".join(lines)

    def _row(self, task: Task) -> dict[str, Any]:
        unsigned = task.but(remarks=[remark.but(by="", at=None) for remark in task.remarks])
        details = unsigned.model_dump(mode="json", include=TASK_DETAILS, exclude_defaults=True)
        return {"task": self.name_of(task), "input": task.text, "expected": task.answers, **details}

    def _attempt(self, outcome: Outcome) -> str:
        output, score = outcome.attempt.output or Output(), outcome.attempt.score
        sections = [f"# {self.name_of(outcome.task)}: {_result(outcome)}"]
        if outcome.task.answers:
            sections.append(f"## Expected\n{outcome.task.answer_text}")
        sections.append(f"## Final reply\n{outcome.reply}")
        if outcome.feedback:
            sections.append(f"## The verifier's output\n{outcome.feedback}")
        if said := outcome.task.words_of_people:
            sections.append("\n".join(["## What people said about earlier replies", *map(as_json, said)]))
        if outcome.log:
            sections.append(f"## What its tests printed\n{outcome.log}")
        if (changes := diff_of(self._lab, outcome.task, output)) is not None:
            sections.append(f"## Its diff against the task's start\n{changes or NO_CHANGE}")
        metrics = score.metrics if score else {}
        for name, metric in sorted(metrics.items()):
            sections.append(f"## Metric {name}: {metric.value:.2g}\n{metric.feedback}".rstrip())
        if not output.calls:
            sections.append(f"## Input\n{outcome.task.text}")
        sections += _conversation(output.calls, is_folder_task=bool(outcome.task.folder))
        sections += _effects(output)
        return "\n\n".join(sections) + "\n"

    def _tried(self, tried: Tried) -> str:
        sections = [f"# {record_in_short(tried.record)}", diff(tried.before, tried.after)]
        scores = []
        for outcome in tried.outcomes:
            current = self.current.get(outcome.task.id)
            beside = f" (current version: {current.score:.2g})" if current else ""
            scores.append(f"{self.name_of(outcome.task)}: {outcome.score:.2g}{beside}")
        if scores:
            sections.append("\n".join(["## Its scores on training tasks", *scores]))
        return "\n\n".join(sections) + "\n"


def work_in_short(lab: Path, outcome: Outcome, most: int) -> list[str]:
    """The attempt's diff and what its failed tests printed, where it has them. Each has about `most` characters."""
    parts = []
    changes = diff_of(lab, outcome.task, outcome.attempt.output or Output())
    if changes is not None:
        parts.append(f"Its diff:\n{both_ends(changes, most)}" if changes else NO_CHANGE)
    if outcome.log and outcome.log not in outcome.feedback:
        parts.append(f"The tests printed:\n{gist_of(outcome.log, most)}")
    return parts


def tracked_prompts(capacity: Capacity) -> list[str]:
    paths = [path for path in capacity.files if path.startswith(TRACKED) or path == PROMPT]
    return [path for path in paths if path.endswith(PLAIN_SUFFIXES)]


def is_sent(prompt: str, calls: list[Call]) -> bool:
    """Told by its longest line, since a program may fill in the rest."""
    longest = max(TEMPLATING.sub("\n", prompt).split("\n"), key=len).strip()
    return any(longest in text_in(turn) for call in calls for turn in call.added)


def replies_by_prompt(capacity: Capacity, outcome: Outcome, most: int) -> list[str]:
    """Where a program sends its prompts in separate calls: what each gave. That shows which one a fault comes from."""
    prompts = [path for path in tracked_prompts(capacity) if capacity.text(path).strip()]
    if len(prompts) < 2 or capacity.design.coding:
        return []
    replies = []
    for call in (outcome.attempt.output or Output()).calls[:MOST_CALLS_IN_SHORT]:
        if call.reply and (sent := [as_tracked(path) for path in prompts if is_sent(capacity.text(path), [call])]):
            replies.append((" and ".join(sent), text_in(call.reply)))
    if len({names for names, _ in replies}) < 2:
        return []
    return [f"  the call with {names} gave: {quoted(reply, most)}" for names, reply in replies]


def record_in_short(record: Rival) -> str:
    if not record.gain:
        return f"{record.summary}: {record.outcome}"
    gain = record.gain
    return f"{record.summary}: {record.outcome}, {points(gain.mean)} points ({points(gain.low)} to {points(gain.high)})"


def diff(before: Capacity, after: Capacity) -> str:
    lines: list[str] = []
    for path in after.paths_changed_from(before):
        old, new = (capacity.files.get(path, b"").decode(errors="replace") for capacity in (before, after))
        lines += unified_diff(old.splitlines(), new.splitlines(), path, path, n=1, lineterm="")
    return "\n".join(lines)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def quoted(text: str, most: int) -> str:
    """As a JSON string, so that spaces and line breaks show. The end of a reply often holds its answer, and stays."""
    if len(text) <= most:
        return as_json(text)
    start, end = text[: most * 2 // 3], text[-(most // 3) :]
    return f"{as_json(start)} … {count(len(text) - len(start) - len(end), 'character')} … {as_json(end)}"


def _result(outcome: Outcome) -> str:
    output, score = outcome.attempt.output or Output(), outcome.attempt.score
    parts = ["passed" if outcome.passed else "failed", f"score {outcome.score:.2g}"]
    if score and score.failed_guards:
        parts.append(f"breaks the guard {', '.join(score.failed_guards)}")
    if output.ending != "complete":
        parts.append(f"ended by: {output.ending}")
    return f"{', '.join(parts)}."


def _conversation(calls: list[Call], is_folder_task: bool) -> list[str]:
    sections = []
    last_reply = ""
    last_tools: list[str] = []
    for number, (call, external) in enumerate(zip(calls, new_turns(calls), strict=True), 1):
        step = f", in the step {call.step}" if call.step else ""
        names = "the same tools" if call.tools == last_tools else f"the tools {', '.join(call.tools)}"
        tools, last_tools = f", with {names}" if call.tools else "", call.tools or last_tools
        added = call.added if external is None else external
        turns = []
        for turn in added:
            is_coding_agents_own = is_folder_task and external is not None and turn["role"] in SYSTEM_ROLES
            turns.append(both_ends(_turn(turn), LONGEST_SYSTEM_PROMPT) if is_coding_agents_own else _turn(turn))
        if turns[:1] == [last_reply]:
            del turns[0]
        heading = f"## Request {number} to {call.model}{step}{tools}"
        goes_on = call.kept or (external is not None and external != call.turns)
        sections.append("\n".join([heading, *(["(the conversation so far, and then)"] if goes_on else []), *turns]))
        if call.reply:
            last_reply = _turn(call.reply)
            sections.append(f"## Reply {number}\n{last_reply}")
    return sections


def _turn(turn: Message) -> str:
    lines = [f"[{turn.get('role')}]", text_in(turn)]
    for call in turn.get("tool_calls") or []:
        function = call.get("function", {})
        lines.append(f"calls {function.get('name')}({function.get('arguments')})")
    return "\n".join(filter(None, lines))


def _effects(output: Output) -> list[str]:
    sections = []
    is_in_transcript = any(call.reply and call.reply.get("tool_calls") for call in output.calls)
    if output.actions and not is_in_transcript:
        calls = [f"{action.name}({as_json(action.arguments)}) -> {as_json(action.result)}" for action in output.actions]
        sections.append("\n".join(["## Every tool call, with its result", *calls]))
    if output.state is not None:
        sections.append(f"## The environment's state at the end\n{as_json(output.state)}")
    return sections


def _lines(rows: Iterable[object]) -> str:
    return "".join(as_json(row) + "\n" for row in rows)
