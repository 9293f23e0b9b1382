"""An Agent Skills folder: front matter for the index, a body and files for when it is used."""

import re
from dataclasses import dataclass

from tec_evolve.core.errors import BadInput
from tec_evolve.core.parsing import decode, parse_mapping

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
MAX_DESCRIPTION = 1024


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    body: str
    files: dict[str, bytes]
    warnings: list[str]


def read_skill(name: str, files: dict[str, bytes]) -> Skill:
    """Like other clients, refuse only a missing description or unreadable YAML, and warn of the rest."""
    where = f"skills/{name}/SKILL.md"
    if "SKILL.md" not in files:
        raise BadInput(f"{where} is missing.")
    text = decode(files["SKILL.md"], where).replace("\r\n", "\n")
    match = FRONT_MATTER.match(text)
    if not match:
        raise BadInput(f"{where} has no front matter.", "Start it with `name` and `description` between --- lines.")
    front = parse_mapping(match[1], where)
    description = front.get("description")
    if not isinstance(description, str) or not description.strip():
        raise BadInput(f"{where} has no description.", "Add one: it is how the agent finds the skill.")
    warnings = []
    if front.get("name") != name or not re.fullmatch(r"[a-z0-9-]{1,64}", name):
        warnings.append(f"{where}: `name` should be the folder's name, in lower case and hyphens.")
    if len(description) > MAX_DESCRIPTION:
        warnings.append(f"{where}: the description is over {MAX_DESCRIPTION} characters.")
    others = {path: data for path, data in files.items() if path != "SKILL.md"}
    return Skill(name, description.strip(), text[match.end() :].strip(), others, warnings)
