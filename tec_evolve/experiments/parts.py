"""A capacity cut into parts that can be left out one by one: sections of the prompt, items of a skill, files, steps."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tec_evolve.core.capacity import PROMPT, WORKFLOW, Capacity, component_of
from tec_evolve.core.skill import FRONT_MATTER
from tec_evolve.core.wording import excerpt
from tec_evolve.experiments.step_removal import ways_without, without_step

# Coarsest first: the first that finds two or more is used.
SECTIONS = (r"^#+ .*(?:\n(?!#+ ).*)*\n?", r"^.*\S.*(?:\n.*\S.*)*\n*", r"^.*\S.*\n*")
ITEM = re.compile(r"^(?:[-*]|\d+[.)]) .*(?:\n[ \t]+\S.*)*\n?", re.MULTILINE)
DELEGATION = "delegation"


@dataclass(frozen=True)
class Part:
    name: str
    component: str
    text: str = ""
    path: str = ""
    """With a path, the part is the span of that file from `start`; without, the whole component."""
    start: int = 0
    step: str = ""


def parts_of(capacity: Capacity) -> list[Part]:
    parts = _spans(PROMPT, _sections(capacity.prompt))
    for name in capacity.skills:
        path = f"skills/{name}/SKILL.md"
        front = FRONT_MATTER.match(capacity.text(path))
        items = list(ITEM.finditer(capacity.text(path), front.end() if front else 0))
        parts += _spans(path, items) if len(items) > 1 else [Part(f"skill:{name}", f"skill:{name}")]
    whole = [name for name in capacity.components if name == "tools" or name.startswith("memory:")]
    whole += [DELEGATION] * bool(capacity.design.delegation)
    steps = [step.name for step in capacity.steps]
    return [
        *parts,
        *(Part(name, name) for name in whole),
        *(Part(f"step {name}", "workflow", step=name) for name in steps),
    ]


def without(capacity: Capacity, parts: Iterable[Part]) -> Capacity:
    # From the end, so that the earlier spans stay where they are.
    for part in sorted(parts, key=lambda part: -part.start):
        if part.step and (rest := capacity.workflow and without_step(capacity.workflow, part.step)):
            capacity = capacity.with_files({WORKFLOW: rest.file})
        elif part.component == DELEGATION:
            capacity = capacity.with_design(delegation=None)
        elif part.path:
            text = capacity.text(part.path)
            capacity = capacity.with_files(
                {part.path: (text[: part.start] + text[part.start + len(part.text) :]).encode()}
            )
        else:
            capacity = Capacity(
                {path: data for path, data in capacity.files.items() if component_of(path) != part.component}
            )
    return capacity


def each_way_without(capacity: Capacity, part: Part) -> list[Capacity]:
    ways = ways_without(capacity.workflow, part.step) if capacity.workflow and part.step else []
    return [capacity.with_files({WORKFLOW: way.file}) for way in ways] or [without(capacity, [part])]


def _sections(prompt: str) -> list[re.Match[str]]:
    cuts = [list(re.finditer(pattern, prompt, re.MULTILINE)) for pattern in SECTIONS]
    if len(cuts[0]) > 1 and (preamble := re.match(r"\s*\S.*", prompt[: cuts[0][0].start()], re.DOTALL)):
        cuts[0].insert(0, preamble)
    return next((cut for cut in cuts if len(cut) > 1), cuts[-1])


def _spans(path: str, matches: list[re.Match[str]]) -> list[Part]:
    component = component_of(path)
    return [
        Part(f"{component} {number}: {excerpt(match[0], 50)}", component, match[0], path, match.start())
        for number, match in enumerate(matches, 1)
    ]
