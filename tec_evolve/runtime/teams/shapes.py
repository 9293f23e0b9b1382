"""The workflows that come ready-made."""

from pathlib import Path

from tec_evolve.core.errors import BadInput

FOLDER = Path(__file__).with_name("ready")
SHAPES = ("single", "vote", "self-refine", "debate", "pipeline", "supervisor")


def shape(name: str) -> bytes:
    if name not in SHAPES:
        raise BadInput(f"There is no ready-made workflow {name!r}.", f"Choose from: {', '.join(SHAPES)}.")
    return (FOLDER / f"{name}.yaml").read_bytes()
