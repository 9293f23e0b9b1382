"""The agent loop: call the model, run the tools that it asks for, and go on until it answers."""

from collections.abc import Callable
from contextlib import ExitStack

from tec_evolve.core.attempt import Output
from tec_evolve.models.request import Request
from tec_evolve.runtime.assemble import ActiveContext, assemble
from tec_evolve.runtime.episode import Episode, OverBudget
from tec_evolve.runtime.tools import Toolbox


def run_loop(episode: Episode, toolbox: Callable[[Episode, ActiveContext, ExitStack], Toolbox] = Toolbox) -> Output:
    design, context = episode.capacity.design, assemble(episode.capacity, episode.view)
    settings, messages = design.settings.model_dump(exclude_none=True), context.messages
    episode.used |= {f"skills/{name}/SKILL.md" for name in context.preloaded}
    with ExitStack() as stack:
        tools = toolbox(episode, context, stack)
        try:
            while True:
                reply = episode.ask(Request(design.model, messages, settings, tools.schemas, episode.seed))
                if not reply.message.get("tool_calls") or reply.ending != "complete":
                    return episode.output(reply.text, reply.ending, tools.written())
                messages = tools.answered([*messages, reply.message])
        except OverBudget as spent:
            return episode.output("", str(spent), tools.written())
