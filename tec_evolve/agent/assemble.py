"""assemble: build the active context of a task's first call from a capacity and a view.

A version must keep sending the requests that were measured, so a released layout's wording never changes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from tec_evolve.agent.kernel.variables import in_context, listing_of
from tec_evolve.agent.retrieve import index_of
from tec_evolve.agent.templates import is_in_prompt, missing_inputs, placeholders_of, template_of
from tec_evolve.core.capacity import Capacity, Memory
from tec_evolve.core.design import ContextPolicy
from tec_evolve.core.errors import BadInput
from tec_evolve.core.record import digest
from tec_evolve.core.skill import Skill
from tec_evolve.core.task import (
    Message,
    StepView,
    Task,
    TrainingView,
    View,
    as_providers_allow,
    text_in,
    with_text_around,
)

LOAD_SKILL = "load_skill"
TEXT = {"type": "string"}
FIRST_INDEX = "# Skills\n\nWhen a skill fits the task and is not shown below, call `load_skill` first and follow it."
INDEX = "The load_skill tool covers these topics:"
AFTER_INDEX = "For a question on one of them, make a function call and write nothing else."
FIRST_DESCRIPTION = "Read a skill's instructions or, with `file`, one of its files."
DESCRIPTION = "Look up the facts and instructions that you need to answer a question about one of these topics:"


def offered_skills(capacity: Capacity) -> dict[str, Skill]:
    """From layout 3 on, the model is not told of a skill that only a user may call on."""
    hides = capacity.design.context.layout >= 3
    return {name: skill for name, skill in capacity.skills.items() if not (hides and skill.is_manual)}


def loadable_skills(capacity: Capacity, preloaded: list[str]) -> dict[str, Skill]:
    return offered_skills(capacity) | {name: capacity.skills[name] for name in preloaded}


def preloaded_skills(capacity: Capacity, view: View) -> list[Skill]:
    """Those that the policy picks, and a hidden one if the user's message starts with /NAME."""
    offered, first_word = offered_skills(capacity), view.question.split(maxsplit=1)[:1]
    skills = _picked_skills(capacity.design.context, list(offered.values()), view)
    for name, skill in capacity.skills.items():
        if name not in offered and first_word == ["/" + name.rpartition("/")[2]]:
            skills.append(skill)
    return skills


def _picked_skills(policy: ContextPolicy, skills: list[Skill], view: View) -> list[Skill]:
    if policy.skills == "everything":
        return skills
    if policy.skills != "retrieve":
        return []
    index = index_of(tuple(f"{skill.name} {skill.description}" for skill in skills), policy.retriever)
    return [skills[position] for position in sorted(index.nearest(view.text, policy.skill_limit))]


def skill_sections(capacity: Capacity, preloaded: list[Skill]) -> list[str]:
    """From layout 2 on, a preloaded skill reads as if pasted under the prompt. Small models follow that best."""
    policy = capacity.design.context
    sections = []
    if capacity.skills and policy.layout == 1:
        sections.append(_index(FIRST_INDEX, capacity))
    for skill in preloaded:
        is_named = policy.layout == 1 or skill.files
        sections.append(f"# Skill: {skill.name}\n\n{with_file_list(skill)}" if is_named else skill.body)
    if policy.layout > 1 and policy.skills == "progressive" and offered_skills(capacity):
        sections += [_index(INDEX, capacity), AFTER_INDEX]
    return sections


def with_file_list(skill: Skill) -> str:
    if not skill.files:
        return skill.body
    return f"{skill.body}\n\nFiles of this skill, for `{LOAD_SKILL}`: {', '.join(skill.files)}"


def loading_tool(capacity: Capacity, preloaded: list[str]) -> dict[str, Any] | None:
    """None if there is nothing left to load."""
    policy, skills = capacity.design.context, loadable_skills(capacity, preloaded)
    if policy.layout == 1:
        if not any(skill.files or name not in preloaded for name, skill in skills.items()):
            return None
        return _tool(FIRST_DESCRIPTION, {"name": TEXT, "file": TEXT})
    is_progressive = policy.skills == "progressive" and bool(offered_skills(capacity))
    names = list(offered_skills(capacity)) if is_progressive else []
    names += [name for name in preloaded if skills[name].files]
    if not names:
        return None
    properties: dict[str, Any] = {"name": {"type": "string", "enum": names}}
    if any(skills[name].files for name in names):
        properties["file"] = TEXT | {"description": "Only to read a file that the skill names"}
    return _tool(_index(DESCRIPTION, capacity) if is_progressive else "Read one of a skill's files.", properties)


def _index(heading: str, capacity: Capacity) -> str:
    lines = [f"- {skill.name}: {skill.description}" for skill in offered_skills(capacity).values()]
    return "\n".join([heading, *lines])


def _tool(description: str, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": ["name"]}
    return {"name": LOAD_SKILL, "description": description, "parameters": parameters}


@dataclass(frozen=True)
class ActiveContext:
    messages: list[Message]
    preloaded: list[str]
    """The skills whose body is in the messages."""
    unshown_files: dict[str, str]
    """Task files that the agent reads in parts, if it wants them."""
    shared: int
    """How many of the first messages are the same for every task."""

    def with_instructions(self, instructions: list[str]) -> "ActiveContext":
        """They end the system message."""
        if not instructions:
            return self
        first, *rest = self.messages
        if first["role"] == "system":
            return replace(self, messages=[with_text_around(first, [], instructions), *rest])
        system = {"role": "system", "content": "\n\n".join(instructions)}
        return replace(self, messages=[system, first, *rest], shared=self.shared + 1)


def assemble(capacity: Capacity, view: View, opening_turns: int | None = None) -> ActiveContext:
    skills = preloaded_skills(capacity, view)
    notes = _recalled(capacity, view, [memory for memory in capacity.memories if memory.reply is None])
    examples = _recalled(capacity, view, [memory for memory in capacity.memories if memory.reply is not None])
    view, listing = _without_variables(capacity, view)
    shown, unshown = _files(capacity.design.context, view)

    sections = _system_sections(capacity, view, skills, notes)
    messages: list[Message] = []
    for example in examples:
        messages.append({"role": "user", "content": example.text})
        messages.append({"role": "assistant", "content": example.reply})
    for turn in _turns(capacity, view, shown, listing, opening_turns):
        if turn["role"] == "system":
            sections.append(text_in(turn))
        else:
            messages.append(turn)
    if system := _joined(sections):
        messages.insert(0, {"role": "system", "content": system})
    shared = 0 if _own_example(view) else _shared_messages(capacity, has_system=bool(system))
    return ActiveContext(messages, [skill.name for skill in skills], unshown, shared)


def view_for(capacity: Capacity, task: Task, is_evolving: bool = False) -> View:
    """A training task is not shown itself as a worked example. In layout 1, that holds only for evolve's own runs."""
    design = capacity.design
    if task.split != "train" or design.agent or not (is_evolving or design.context.layout > 1):
        return task.view
    if capacity.example_texts and (text := user_message(capacity, task.view)) in capacity.example_texts:
        return TrainingView.model_construct(**dict(task.view), own_example=text)
    return task.view


def request_digest(capacity: Capacity, view: View) -> str:
    """Equal for two capacities exactly when they open a task with the same request."""
    return digest(capacity.design.model, capacity.design.settings, assemble(capacity, view).messages)


def user_message(capacity: Capacity, view: View) -> str:
    """The task as a worked example shows it."""
    policy = capacity.design.context
    view, listing = _without_variables(capacity, view)
    files: Mapping[str, str | None] = view.files
    if policy.files != "progressive":
        files, _ = _files(policy, view)
    turns = _turns(capacity, view, files, listing)
    return "\n".join(text_in(turn) for turn in turns if turn["role"] != "system")


def _without_variables(capacity: Capacity, view: View) -> tuple[View, str]:
    """With a kernel, the context gets a shortened view, and a listing of the rest."""
    kernel = capacity.design.kernel
    return (in_context(view, kernel), listing_of(view, kernel)) if kernel else (view, "")


def _system_sections(capacity: Capacity, view: View, skills: list[Skill], notes: list[Memory]) -> list[str]:
    sections = [_filled(capacity, view), *skill_sections(capacity, skills)]
    if notes:
        sections.append("# Notes\n\n" + "\n\n".join(note.text for note in notes))
    return sections


def _system_is_retrieved(capacity: Capacity) -> bool:
    policy = capacity.design.context
    notes = sum(memory.reply is None for memory in capacity.memories)
    retrieves_skills = policy.skills == "retrieve" and len(offered_skills(capacity)) > policy.skill_limit
    return retrieves_skills or (policy.memory == "retrieve" and notes > policy.memory_limit)


def is_retrieved(capacity: Capacity) -> bool:
    """Whether the task decides which skills, notes or examples are shown."""
    policy = capacity.design.context
    examples = sum(memory.reply is not None for memory in capacity.memories)
    return _system_is_retrieved(capacity) or (policy.memory == "retrieve" and examples > policy.memory_limit)


def _shared_messages(capacity: Capacity, has_system: bool) -> int:
    """A placeholder or a retrieval makes its message, and all after it, depend on the task."""
    policy = capacity.design.context
    examples = sum(memory.reply is not None for memory in capacity.memories)
    if placeholders_of(capacity) or _system_is_retrieved(capacity):
        return 0
    if policy.memory != "everything" and examples > policy.memory_limit:
        examples = policy.memory_limit if policy.memory == "first" else 0
    return int(has_system) + 2 * examples


def _joined(sections: list[str]) -> str:
    """The last section keeps its trailing space, so that a prompt on its own is sent exactly as written."""
    present = [section for section in sections if section.strip()]
    trimmed = [section.rstrip() for section in present[:-1]]
    return "\n\n".join(trimmed + present[-1:])


def _filled(capacity: Capacity, view: View) -> str:
    values = view.values
    if missing := missing_inputs(capacity, values):
        raise BadInput(
            f"The prompt has the placeholder {{{{{missing[0]}}}}}, and the task has no input of that name.",
            "Import the suite with an --input for each column that the prompt uses.",
        )
    return template_of(capacity, capacity.prompt).render(values)


def _files(policy: ContextPolicy, view: View) -> tuple[Mapping[str, str | None], dict[str, str]]:
    """The text to show of each task file (None to show only its name), and the files left for `read_part`."""
    if policy.files == "retrieve":
        return _retrieved_lines(policy, view), {}
    shown: dict[str, str | None] = {}
    unshown = {}
    for name, text in view.files.items():
        if policy.files == "everything" and len(text) <= policy.result_chars:
            shown[name] = text
        else:
            shown[name] = None
            unshown[name] = text
    return shown, unshown


def _retrieved_lines(policy: ContextPolicy, view: View) -> dict[str, str]:
    """The lines of the task's files that best match the task, by file and in their own order."""
    file_names, lines = [], []
    for name, text in sorted(view.files.items()):
        for line in text.splitlines():
            if line.strip():
                file_names.append(name)
                lines.append(line)
    query = view.but(files={}).text
    nearest = index_of(tuple(lines), policy.retriever).nearest(query, policy.line_limit)
    shown: dict[str, str] = {}
    for position in sorted(nearest):
        name = file_names[position]
        shown[name] = shown.get(name, "") + lines[position] + "\n"
    return shown


def _turns(
    capacity: Capacity, view: View, files: Mapping[str, str | None], listing: str, opening_turns: int | None = None
) -> list[Message]:
    """The task's own messages, with its named inputs, files and choices added to the opening's last user message."""
    turns: list[Message]
    if isinstance(view.input, str):
        turns = [{"role": "user", "content": view.input}]
    else:
        turns = [_with_allowed_names(turn) for turn in view.input]
    question = _last_user_turn(turns[:opening_turns])
    before = [*_named_inputs(capacity, view), *_file_sections(files)]
    question.update(with_text_around(question, before, ["\n".join(view.lettered_choices), listing]))
    if isinstance(view, StepView):
        turns[-1] = with_text_around(turns[-1], [], view.after)
    return turns


def _with_allowed_names(turn: Message) -> Message:
    """A copy, in which earlier calls name their tools as those are offered."""
    calls = []
    for call in turn.get("tool_calls") or []:
        calls.append(call | {"function": call["function"] | {"name": as_providers_allow(call["function"]["name"])}})
    return turn | {"tool_calls": calls} if calls else dict(turn)


def _last_user_turn(turns: list[Message]) -> Message:
    for turn in reversed(turns):
        if turn["role"] == "user":
            return turn
    return turns[-1]


def _named_inputs(capacity: Capacity, view: View) -> list[str]:
    """The inputs that the prompt has no placeholder for; or all of them, if the user message would be empty."""
    inputs = {name: value for name, value in view.inputs.items() if not is_in_prompt(capacity, name)}
    if not inputs and not view.input:
        inputs = view.inputs
    return [f"{name}: {value}" for name, value in sorted(inputs.items()) if value]


def _file_sections(files: Mapping[str, str | None]) -> list[str]:
    sections = []
    for name, text in sorted(files.items()):
        if text is None:
            sections.append(f"File {name} is not shown; read it with `read_part`.")
        else:
            sections.append(f"File {name}:\n{text}")
    return sections


def _own_example(view: View) -> str:
    return view.own_example if isinstance(view, TrainingView) else ""


def _recalled(capacity: Capacity, view: View, memories: list[Memory]) -> list[Memory]:
    policy, own = capacity.design.context, _own_example(view)
    shown = [memory for memory in memories if memory.text != own] if own else memories
    if policy.memory == "everything" or len(memories) <= policy.memory_limit:
        return shown
    if policy.memory == "first":
        return shown[: policy.memory_limit]
    index = index_of(tuple(memory.text for memory in memories), policy.retriever)
    nearest = [
        memories[position] for position in index.nearest(view.text, policy.memory_limit + len(memories) - len(shown))
    ]
    if own:
        nearest = [memory for memory in nearest if memory.text != own][: policy.memory_limit]
    # The best match goes last, next to the task, where models weigh it most.
    return nearest[::-1]
