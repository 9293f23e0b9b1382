"""The proposers, a file each. A short name is a module here with a function `propose`."""

import importlib
import pkgutil
import sys
from functools import partial
from pathlib import Path

from tec_evolve.core.errors import BadInput
from tec_evolve.evolve.brief import Proposer

BUILT_IN = sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))


def proposer_named(name: str, lab: Path) -> Proposer:
    """`examples`, `command:PROGRAM ARGUMENTS`, or the user's own as `module:object`."""
    short, _, rest = name.partition(":")
    if short in BUILT_IN:
        propose: Proposer = importlib.import_module(f"{__name__}.{short}").propose
        return partial(propose, rest) if short == "command" else propose  # type: ignore[arg-type]
    if not rest:
        raise BadInput(f"There is no proposer {name!r}.", f"Choose from {', '.join(BUILT_IN)}, or give module:object.")
    sys.path.insert(0, str(lab))
    try:
        own: Proposer = getattr(importlib.import_module(short), rest)
    except Exception as error:
        raise BadInput(
            f"The proposer {name} cannot be loaded: {error}.", "Put its module in the lab's folder."
        ) from None
    finally:
        sys.path.remove(str(lab))
    return own
