"""The agent loop: call the model, run the tools that it asks for, and go on until it answers."""

from contextlib import ExitStack

from tec_evolve.core.attempt import Output
from tec_evolve.models.request import Request
from tec_evolve.runtime.assemble import assemble
from tec_evolve.runtime.episode import Episode, OverBudget
from tec_evolve.runtime.tools import Toolbox


def run_loop(episode: Episode) -> Output:
    design, context = episode.capacity.design, assemble(episode.capacity, episode.view)
    settings, messages = design.settings.model_dump(exclude_none=True), list(context.messages)
    episode.used |= {f"skills/{name}/SKILL.md" for name in context.preloaded}
    with ExitStack() as stack:
        tools = Toolbox(episode, context, stack)
        try:
            while True:
                reply = episode.ask(Request(design.model, list(messages), settings, tools.schemas, episode.seed))
                if not reply.message.get("tool_calls") or reply.ending != "complete":
                    return episode.output(reply.text, reply.ending, tools.written())
                messages.append(reply.message)
                for call in reply.message["tool_calls"]:
                    episode.check_budget(more_calls=1)
                    result = tools.call(call["function"].get("name", ""), call["function"].get("arguments", ""))
                    messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        except OverBudget as spent:
            return episode.output("", str(spent), tools.written())
