"""Tasks, their messages, and the view of one that a run may read."""

import json
import re
from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import Field, JsonValue

from tec_evolve.core.environment import TaskFolder, TaskTool
from tec_evolve.core.record import Record, canonical, digest
from tec_evolve.core.verifier import VerifierSpec

Message = dict[str, Any]
LONGEST_NAME = 64
MOST_REMARKS_SHOWN = 3

# Most exposed first.
Split = Literal["train", "select", "heldout", "audit"]
SPLITS: tuple[Split, ...] = get_args(Split)
OPEN_SPLITS: tuple[Split, ...] = ("train", "select")
SEALED_SPLITS: tuple[Split, ...] = ("heldout", "audit")

KEPT = "kept"
"""The tag of a task that was made from a tried input."""

IMAGES = "images"
"""The key of a tool's message that holds its images, as data URLs. Its content stays text."""


def text_in(message: Message) -> str:
    """An image or a file stands as a number made from its content, so that two such tasks are not taken for one."""
    content = message.get("content")
    if not isinstance(content, list):
        return "" if content is None else str(content)
    texts = []
    for part in content:
        is_text = part.get("type") == "text"
        texts.append(part["text"] if is_text else mark("image" if "image_url" in part else "file", digest(part)))
    return "\n".join(texts)


def mark(kind: str, hashed: str) -> str:
    return f"[{kind} {int(hashed[:10], 16)}]"


def with_text_around(message: Message, before: list[str], after: list[str]) -> Message:
    """The texts become paragraphs of the message. Empty ones are left out."""
    content = message.get("content")
    if not isinstance(content, list):
        return message | {"content": "\n\n".join(filter(None, [*before, content, *after]))}
    opening = [{"type": "text", "text": text} for text in before if text]
    closing = [{"type": "text", "text": text} for text in after if text]
    return message | {"content": [*opening, *content, *closing]}


def tool_call(call_id: Any, name: Any, arguments: Any) -> Message:
    """In the shape of chat completions."""
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"id": call_id, "type": "function", "function": {"name": name or "", "arguments": written}}


def assistant_turn(text: str, tool_calls: list[Message]) -> Message:
    turn: Message = {"role": "assistant", "content": text}
    return turn | {"tool_calls": tool_calls} if tool_calls else turn


def transcript_of(dialogue: list[Message]) -> str:
    spoken = [message for message in dialogue if message["role"] in ("user", "assistant") and text_in(message)]
    return "\n\n".join(f"{message['role'].capitalize()}: {text_in(message)}" for message in spoken)


def as_providers_allow(name: str) -> str:
    """A hash keeps `orders.get` apart from `orders_get`."""
    allowed = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:LONGEST_NAME]
    return name if allowed == name else f"{allowed[: LONGEST_NAME - 5]}_{digest(name)[:4]}"


def most_exposed(*splits: Split) -> Split:
    """Where a task goes when it has been in several: what people have seen is never sealed again."""
    return min(splits, key=SPLITS.index)


class Budget(Record):
    """What one attempt may spend. An attempt that runs out is scored zero."""

    calls: int | None = Field(None, gt=0)
    tokens: int | None = Field(None, gt=0)
    seconds: float | None = Field(None, gt=0)
    cost: float | None = Field(None, gt=0)

    def over(self, defaults: "Budget") -> "Budget":
        return defaults.but(**self.model_dump(exclude_none=True))


class View(Record):
    """All that a run may read of its task. There is no field for an answer."""

    input: str | list[Message] = ""
    input_name: str = Field("input", description="A second placeholder for the input: the column it came from")
    inputs: dict[str, str] = Field(default_factory=dict)
    choices: list[str] = Field(default_factory=list)
    files: dict[str, str] = Field(default_factory=dict)

    @property
    def question(self) -> str:
        """The input as one text. A chat's system turns are instructions that its tasks share, so they are left out."""
        if isinstance(self.input, str):
            return self.input
        return "\n".join(text_in(turn) for turn in self.input if turn["role"] != "system")

    @property
    def text(self) -> str:
        """The whole task as one text: the question, named inputs, files and choices."""
        parts = [self.question]
        parts += [self.inputs[name] for name in sorted(self.inputs)]
        parts += [self.files[path] for path in sorted(self.files)]
        parts += self.choices
        return "\n".join(filter(None, parts))

    @property
    def lettered_choices(self) -> list[str]:
        return [f"({chr(letter)}) {choice}" for letter, choice in enumerate(self.choices, ord("A"))]

    @property
    def values(self) -> dict[str, str]:
        """What each placeholder is filled with."""
        return {"input": self.question, self.input_name: self.question, **self.inputs}


class TrainingView(View):
    """The view of a training task, which may be in the agent's memory as a worked example."""

    own_example: str = Field("", description="The worked example with this text is not shown")


class StepView(TrainingView):
    """A workflow step's view. `after` holds other steps' work and this step's instruction.

    They are kept apart from the input, because the input may be placed in a system prompt.
    """

    after: list[str] = Field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(filter(None, [super().text, *self.after]))


class Logged(Record):
    """What an agent replied in production. It is no right answer."""

    reply: str
    liked: bool | None = Field(None, description="The user's thumb, if there was one")


class Remark(Record):
    """What a person said about a task: a user's complaint, or a note. It is no right answer."""

    text: str
    request: str = Field("", description="The id of the logged request that it is about")
    by: str = Field("", description="The reviewer, if it is a note from the ledger")
    at: datetime | None = Field(None, description="When the reviewer left it")

    @property
    def id(self) -> str:
        return digest(self.text, self.at.isoformat() if self.at else "")[:8]


class Task(View):
    id: str = ""
    expected: JsonValue = None
    also_accepted: list[JsonValue] = Field(default_factory=list)
    verifier: VerifierSpec | None = Field(None, description="Replaces the suite's verifier for this task")
    budget: Budget | None = None
    depends_on: dict[str, str] = Field(
        default_factory=dict, description="Task ids, by the input that each one's output fills"
    )
    tags: list[str] = Field(default_factory=list)
    must_pass: bool = False
    metadata: dict[str, JsonValue] = Field(default_factory=dict, description="For verifiers, never for the agent")
    source: str = ""
    declared_group: str = ""
    group: str = ""
    split: Split | None = None
    tools: list[TaskTool] = Field(default_factory=list)
    initial_state: JsonValue = Field(None, description="For the environment, never for the agent")
    simulated_user: str = Field("", description="The brief of the person whom the agent talks to")
    folder: TaskFolder | None = None
    logged: Logged | None = None
    written_by: str = Field("", description="The model that made it up")
    labelled_by: str = Field("", description="The model that gave its answer or rubric, until a person corrects that")
    remarks: list[Remark] = Field(default_factory=list, description="For proposers, never for the agent")

    @property
    def text(self) -> str:
        """The same words in another folder, state or conversation are another task."""
        parts = [super().text, self.simulated_user]
        if self.folder:
            parts.append(mark("folder", digest(self.folder.start, self.folder.setup)))
        if self.folder and self.folder.container:
            parts.append(mark("image", digest(self.folder.container.image, self.folder.container.context)))
        if self.initial_state is not None:
            parts.append(mark("state", digest(self.initial_state)))
        return "\n".join(filter(None, parts))

    @property
    def view(self) -> View:
        fields = {name: getattr(self, name) for name in View.model_fields}
        fields["inputs"] = dict.fromkeys(self.depends_on, "") | self.inputs
        return View.model_construct(**fields)

    @property
    def is_kept(self) -> bool:
        return KEPT in self.tags and self.source.startswith("run ")

    @property
    def content_id(self) -> str:
        parts: list[object] = [
            self.view.but(input_name="input"),
            self.answers,
            self.verifier and self.verifier.unnamed(),
        ]
        if self.depends_on:
            parts.append(self.depends_on)
        if self.tools or self.initial_state is not None or self.simulated_user or self.folder:
            parts.append([self.tools, self.initial_state, self.simulated_user, self.folder])
        return digest(*parts)[:12]

    @property
    def answers(self) -> list[str]:
        accepted = [] if self.expected is None else [self.expected, *self.also_accepted]
        return [as_text(answer) for answer in accepted]

    @property
    def answer_text(self) -> str:
        return " or ".join(self.answers)

    @property
    def words_of_people(self) -> list[str]:
        """Its latest different remarks. A question that is asked daily may have hundreds."""
        return list(dict.fromkeys(remark.text for remark in self.remarks))[-MOST_REMARKS_SHOWN:]

    @property
    def right_reply(self) -> str | None:
        """A reply that would pass. None where the expected answer is a pattern, a rubric or a test."""
        spec = self.verifier
        is_a_reply = spec and spec.kind in ("exact", "number", "choice", "json", "f1") and not spec.negate
        return self.answers[0] if self.answers and is_a_reply else None


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical(value)
