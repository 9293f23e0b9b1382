"""What one step sees: its share of the task, then what others wrote, then what it is asked."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from tec_evolve.core.attempt import Entry
from tec_evolve.core.task import StepView, View
from tec_evolve.core.workflow import TASK

Stores = dict[str, list[Entry]]


def names_in(view: View) -> list[str]:
    return [f"{TASK}.{name}" for name in dict.fromkeys(["input", *view.inputs, *view.files])]


def is_seen(name: str, sees: Sequence[str]) -> bool:
    return any(name == one or (name.startswith(f"{TASK}.") and (one == TASK or fnmatchcase(name, one))) for one in sees)


def share_of(view: View, sees: Sequence[str]) -> View:
    """An input that is out of sight is empty, so that a prompt may still have its placeholder."""
    asked = is_seen(f"{TASK}.input", sees)
    return view.but(
        input=view.input if asked else "",
        choices=view.choices if asked else [],
        inputs={name: value if is_seen(f"{TASK}.{name}", sees) else "" for name, value in view.inputs.items()},
        files={name: text for name, text in view.files.items() if is_seen(f"{TASK}.{name}", sees)},
    )


def marked(entry: Entry) -> str:
    return f"(not accepted) {entry.text}" if entry.status == "unmet" else entry.text


def shown(entries: Iterable[Entry]) -> list[str]:
    return [f"{entry.step}:\n{marked(entry)}" for entry in entries]


def with_input(view: View, entry: Entry) -> View:
    """The entry is the input; or, for a step that sees the task's input too, follows it."""
    return followed_by(view, [marked(entry)]) if view.input else view.but(input=marked(entry))


def followed_by(view: View, texts: Iterable[str]) -> View:
    earlier = view.after if isinstance(view, StepView) else []
    return StepView.model_construct(**dict(view)).but(after=[*earlier, *filter(None, texts)])
