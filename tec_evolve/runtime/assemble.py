"""assemble: build the active context of a task's first call from a capacity and a view."""

from collections.abc import Mapping
from dataclasses import dataclass

from tec_evolve.core.capacity import PLACEHOLDER, Capacity, Memory
from tec_evolve.core.design import ContextPolicy
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import digest
from tec_evolve.core.skill import Skill
from tec_evolve.core.task import Message, StepView, View
from tec_evolve.runtime.retrieve import index_of

SKILL_INDEX = "# Skills\n\nWhen a skill fits the task and is not shown below, call `load_skill` first and follow it."


@dataclass(frozen=True)
class ActiveContext:
    messages: list[Message]
    preloaded: list[str]
    """The skills whose body is in the messages."""
    unshown_files: dict[str, str]
    """Task files that the agent reads in parts, if it wants them."""


def assemble(capacity: Capacity, view: View) -> ActiveContext:
    policy = capacity.design.context
    skills = _preloaded(capacity, view)
    notes = _recalled(capacity, view, [memory for memory in capacity.memories if memory.reply is None])
    examples = _recalled(capacity, view, [memory for memory in capacity.memories if memory.reply is not None])
    shown, unshown = _files(policy, view)
    turns = _turns(capacity, view, shown)
    sections = [
        _filled(capacity, view),
        _skill_index(capacity),
        *(f"# Skill: {skill.name}\n\n{with_file_list(skill)}" for skill in skills),
        "\n\n".join(["# Notes", *(note.text for note in notes)]) if notes else "",
        *(turn["content"] for turn in turns if turn["role"] == "system"),
    ]
    present = [section for section in sections if section.strip()]
    system = "\n\n".join([*(section.rstrip() for section in present[:-1]), *present[-1:]])
    messages: list[Message] = [{"role": "system", "content": system}] if system else []
    for example in examples:
        messages += [{"role": "user", "content": example.text}, {"role": "assistant", "content": example.reply}]
    messages += [turn for turn in turns if turn["role"] != "system"]
    return ActiveContext(messages, [skill.name for skill in skills], unshown)


def request_digest(capacity: Capacity, view: View) -> str:
    """Equal for two capacities exactly when they open a task with the same request."""
    return digest(capacity.design.model, capacity.design.settings, assemble(capacity, view).messages)


def user_message(capacity: Capacity, view: View) -> str:
    """The task as a worked example shows it."""
    policy = capacity.design.context
    turns = _turns(capacity, view, view.files if policy.files == "progressive" else _files(policy, view)[0])
    return "\n".join(str(turn["content"]) for turn in turns if turn["role"] != "system")


def with_file_list(skill: Skill) -> str:
    listed = f"\n\nFiles of this skill, for `load_skill`: {', '.join(skill.files)}" if skill.files else ""
    return skill.body + listed


def _filled(capacity: Capacity, view: View) -> str:
    """One pass, so that a value which looks like a placeholder stays as it is."""
    values = view.values
    if missing := sorted(capacity.placeholders - values.keys()):
        raise BadInput(
            f"The prompt has the placeholder {{{{{missing[0]}}}}}, and the task has no input of that name.",
            "Import the suite with an --input for each column that the prompt uses.",
        )
    return PLACEHOLDER.sub(lambda match: values[match[1]], capacity.prompt)


def _files(policy: ContextPolicy, view: View) -> tuple[Mapping[str, str | None], dict[str, str]]:
    """What is shown of each task file, where None is its name alone; and the files that are left to be read."""
    if policy.files == "retrieve":
        lines = [
            (name, line) for name, text in sorted(view.files.items()) for line in text.splitlines() if line.strip()
        ]
        index, shown = index_of(tuple(line for _, line in lines), policy.retriever), dict[str, str]()
        for name, line in (lines[at] for at in sorted(index.nearest(view.but(files={}).text, policy.line_limit))):
            shown[name] = f"{shown.get(name, '')}{line}\n"
        return shown, {}
    most = policy.result_chars if policy.files == "everything" else -1
    unshown = {name: text for name, text in view.files.items() if len(text) > most}
    return {**view.files, **dict.fromkeys(unshown)}, unshown


def _turns(capacity: Capacity, view: View, files: Mapping[str, str | None]) -> list[Message]:
    """The task's own messages. A named input that the prompt does not use is put here, never dropped."""
    named = {name: value for name, value in view.inputs.items() if name not in capacity.placeholders}
    if not (named or view.input):
        named = view.inputs
    before = [f"{name}: {value}" for name, value in sorted(named.items()) if value]
    for name, text in sorted(files.items()):
        before.append(
            f"File {name} is not shown; read it with `read_part`." if text is None else f"File {name}:\n{text}"
        )
    choices = "\n".join(f"({chr(ord('A') + index)}) {choice}" for index, choice in enumerate(view.choices))
    turns = [{"role": "user", "content": view.input}] if isinstance(view.input, str) else list(map(dict, view.input))
    last = next((turn for turn in reversed(turns) if turn["role"] == "user"), turns[-1])
    last["content"] = "\n\n".join(filter(None, [*before, last["content"], choices]))
    if isinstance(view, StepView):
        turns[-1]["content"] = "\n\n".join(filter(None, [turns[-1]["content"], *view.after]))
    return turns


def _skill_index(capacity: Capacity) -> str:
    lines = [f"- {skill.name}: {skill.description}" for skill in capacity.skills.values()]
    return "\n".join([SKILL_INDEX, *lines]) if lines else ""


def _preloaded(capacity: Capacity, view: View) -> list[Skill]:
    policy, skills = capacity.design.context, list(capacity.skills.values())
    if policy.skills != "retrieve":
        return skills if policy.skills == "everything" else []
    index = index_of(tuple(f"{skill.name} {skill.description}" for skill in skills), policy.retriever)
    return [skills[position] for position in sorted(index.nearest(view.text, policy.skill_limit))]


def _recalled(capacity: Capacity, view: View, memories: list[Memory]) -> list[Memory]:
    policy = capacity.design.context
    if policy.memory == "everything" or len(memories) <= policy.memory_limit:
        return memories
    if policy.memory == "first":
        return memories[: policy.memory_limit]
    nearest = index_of(tuple(memory.text for memory in memories), policy.retriever).nearest(
        view.text, policy.memory_limit
    )
    # The best match goes last, next to the task, where models weigh it most.
    return [memories[position] for position in reversed(nearest)]
