"""A model writes a new skill, changes one item of a skill, or sharpens a description. It never rewrites a skill."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import ValidationError

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.parsing import dump_yaml, parse_mapping
from tec_evolve.core.record import Record
from tec_evolve.core.skill import FRONT_MATTER
from tec_evolve.core.wording import excerpt
from tec_evolve.evolve.brief import Brief, Edit, NoEdit
from tec_evolve.evolve.proposers._briefing import evidence, tagged

MOST_PROPOSALS = 4
LONGEST_ITEM = 600
BODY_SHOWN = 6000
INSTRUCTION = """\
An assistant has these skills. It always sees their descriptions, and reads a body only when it chooses to.

{skills}

It failed on these tasks:

{evidence}

Make one small change that removes the cause of these failures on new tasks too. State general rules; do not copy the \
tasks. Answer with one of these JSON objects between <edit> and </edit>:
{{"action": "add", "skill": "NAME", "text": "one new item"}}
{{"action": "edit", "skill": "NAME", "old": "one line as it is", "text": "that line as it should be"}}
{{"action": "remove", "skill": "NAME", "old": "one line as it is"}}
{{"action": "describe", "skill": "NAME", "description": "what it does and when to use it"}} if a skill was not found
{{"action": "new", "skill": "lower-case-name", "description": "what it does and when to use it", "text": "its body"}}"""


class Change(Record):
    action: Literal["add", "edit", "remove", "describe", "new"]
    skill: str
    text: str = ""
    old: str = ""
    description: str = ""


def propose(brief: Brief) -> Iterator[Edit]:
    capacity = brief.capacity
    skills = [f"## {skill.name}: {skill.description}\n{skill.body[:BODY_SHOWN]}" for skill in capacity.skills.values()]
    for number in range(MOST_PROPOSALS):
        question = INSTRUCTION.format(skills="\n\n".join(skills) or "(None yet.)", evidence=evidence(brief, number))
        try:
            change = Change.model_validate_json(tagged(brief.ask([{"role": "user", "content": question}]), "edit"))
        except ValidationError:
            raise NoEdit("the proposing model's <edit> was not one of the changes offered") from None
        text = _new_skill(capacity, change) if change.action == "new" else _changed_skill(capacity, change)
        summary = (
            f"skill {change.skill}, {change.action}: {excerpt(change.description or change.text or change.old, 60)}"
        )
        yield Edit(capacity.with_files({f"skills/{change.skill}/SKILL.md": text.encode()}), summary)


def _new_skill(capacity: Capacity, change: Change) -> str:
    if change.skill in capacity.skills or not re.fullmatch(r"[a-z0-9-]{1,64}", change.skill):
        raise NoEdit(f"a new skill needs an unused name in lower case, not {excerpt(change.skill)!r}")
    return f"---\n{dump_yaml({'name': change.skill, 'description': change.description})}---\n{change.text.strip()}\n"


def _changed_skill(capacity: Capacity, change: Change) -> str:
    whole = capacity.text(f"skills/{change.skill}/SKILL.md")
    if not (front := FRONT_MATTER.match(whole)):
        raise NoEdit(f"there is no skill {excerpt(change.skill)!r}")
    head, body, item = whole[: front.end()], whole[front.end() :], change.text.strip()
    if change.action == "describe":
        return f"---\n{dump_yaml(parse_mapping(front[1], 'SKILL.md') | {'description': change.description})}---\n{body}"
    if "\n" in item or len(item) > LONGEST_ITEM:
        raise NoEdit("the change was more than one item")
    if change.action == "add":
        return f"{whole.rstrip()}\n- {item.removeprefix('- ')}\n"
    line = re.compile(
        rf"^([ \t]*(?:[-*] )?){re.escape(change.old.strip().removeprefix('- '))}[ \t]*(?:\n|\Z)", re.MULTILINE
    )
    if not change.old.strip() or "\n" in change.old.strip() or len(line.findall(body)) != 1:
        raise NoEdit(f"{change.skill} has no single line {excerpt(change.old)!r}")
    return head + line.sub(lambda found: f"{found[1]}{item.removeprefix('- ')}\n" * (change.action == "edit"), body)
