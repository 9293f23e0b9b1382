"""Take one step out of a workflow, and join up what is left."""

from tec_evolve.core.workflow import TASK, VOTE, Step, Workflow


def without_step(workflow: Workflow, name: str) -> Workflow | None:
    """With no step left, there is no workflow."""
    return next(iter(ways_without(workflow, name)), None)


def ways_without(workflow: Workflow, name: str) -> list[Workflow]:
    """The plainest first. If it answered, any store that it read may answer. If it decided which steps run, all of
    those may run, or any one, or none."""
    gone = next((step for step in workflow.steps if step.name == name), None)
    if not gone:
        return [workflow]
    if gone is workflow.steps[-1]:
        read = dict.fromkeys(step.store for step in workflow.steps if step.store in gone.reads)
        return list(filter(None, (_joined(workflow, gone, draft) for draft in read or [gone.store])))
    guarded = [step.name for step in workflow.steps if gone.store in step.when]
    ways = []
    for running in dict.fromkeys([tuple(guarded), *zip(guarded), ()]):
        rest: Workflow | None = workflow
        for dropped in (one for one in guarded if one not in running):
            rest = rest and without_step(rest, dropped)
        left = rest and next((step for step in rest.steps if step.name == name), None)
        ways.append(_joined(rest, left, "") if rest and left else rest)
    return list(filter(None, ways))


def _joined(workflow: Workflow, gone: Step, draft: str) -> Workflow | None:
    """Whoever saw only its work now sees what it saw."""
    steps = [step for step in workflow.steps if step is not gone]
    if gone is workflow.steps[-1]:
        writers = [at for at, step in enumerate(steps) if step.store in (draft, gone.store)]
        steps = steps[: writers[-1] + 1] if writers else steps
    kept: list[Step] = []
    for step in steps:
        kept += filter(None, [_bypassing(step, gone, kept)])
    if not kept:
        return None
    last = kept.pop()
    sees = [TASK, *last.stores_seen] if last.each else last.sees
    last = last.but(copies=1, each=None, packages=None, sees=sees)
    return Workflow(description=workflow.description, steps=[*kept, last])


def _bypassing(step: Step, gone: Step, above: list[Step]) -> Step | None:
    stores, sees = {one.store for one in above}, list[str]()
    for name in step.visible:
        sees += gone.visible if name == gone.store and name not in stores else [name]
    sees = [name for name in dict.fromkeys(sees) if name in stores or name.partition(".")[0] == TASK]
    lost_its_entries = step.each is not None and step.each not in stores
    if lost_its_entries:
        step = step.but(each=None, sees=[TASK, *(name for name in sees if name in stores)])
    elif sees != step.visible:
        step = step.but(sees=sees)
    step = step.but(
        when={store: text for store, text in step.when.items() if store in stores},
        after=[name for name in step.after if any(name == one.name for one in above)],
    )
    return None if step.code == VOTE and not step.stores_seen else step
