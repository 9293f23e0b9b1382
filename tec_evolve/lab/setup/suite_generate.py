"""tec suite generate: tasks that a model writes for a capacity, or diagnostic tasks whose answers are known."""

from dataclasses import dataclass, replace
from math import ceil

from pydantic import Field

from tec_evolve.agent.templates import template_of
from tec_evolve.core.attempt import Spend
from tec_evolve.core.capacity import Capacity
from tec_evolve.core.design import PROPOSER_MODEL
from tec_evolve.core.errors import BadInput, Refused, Unfinished
from tec_evolve.core.record import digest
from tec_evolve.core.task import OPEN_SPLITS, Split, Task
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import count, listing
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.scores import jobs_for, scored_attempts
from tec_evolve.host.files import checked_name
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import Names, OptionalPath, RunOptions, option
from tec_evolve.lab.setup.suite_attach import attach_suite
from tec_evolve.lab.setup.suite_import import add_tasks, existing_suite
from tec_evolve.lab.setup.suite_options import SuiteOptions
from tec_evolve.lab.setup.suite_review import SAMPLE_SIZE, ShownTask, sample_of
from tec_evolve.lab.setup.suite_save import SuiteSummary, summary
from tec_evolve.lab.setup.task_model import JournalledModel, briefing_of, is_plain, require_no_candidate
from tec_evolve.models.gateway import is_embedded
from tec_evolve.suites import generate as prices
from tec_evolve.suites.drafting.drafter import Drafter
from tec_evolve.suites.drafting.requests import Order
from tec_evolve.suites.grouping import USUAL_SHARES
from tec_evolve.suites.judges import rubrics_in
from tec_evolve.suites.reading import Reading
from tec_evolve.suites.suite import Suite, sample
from tec_evolve.suites.verifiers import check_task, needs_expected

PRICE_TASKS, WRITTEN_TASKS, HARDER_TASKS, MOST_WRITTEN = 200, 120, 20, 1000
# For --harder: the train tasks that are run, the attempts at each, and the drafts for each task that is wanted.
MOST_PROBED, PROBES, DRAFTS_PER_HARD_TASK, FEWEST_VARIATIONS = 100, 3, 2, 4
# A model can write the right answer for these verifiers, and for no pattern, test or state.
PLAIN_ANSWERS = ("exact", "contains", "number", "f1", "json", "rubric")


class DraftOptions(RunOptions):
    model: str | None = option(None, "The model that writes them. Default: the capacity's, if it is hosted.")
    examples: OptionalPath = option(
        None, "A few real inputs, as tasks or lines of text. Default: its train tasks.", "FILE"
    )
    harder: bool = option(False, "Add train tasks like those that the live version fails.")
    label: Names = option((), "One of the fixed answers. Default: found in the prompt.", "TEXT")
    rubric: str | None = option(None, "What a good reply does. Default: written from the prompt.", "TEXT")
    judge: str | None = option(None, "The model that judges the rubric. Default: --model.", "MODEL")


class GenerateOptions(DraftOptions, prices.Dials):
    capacity: str | None = option(None, "Have a model write tasks from this capacity's prompt.", "CAPACITY", "--for")
    tasks: int | None = option(
        None, "How many to make. Default: 120; 20 with --harder; 200 without --for.", flag="--tasks --size"
    )
    split: Split | None = option(None, "Put every task in this split.")

    def stated(self, names: list[str]) -> list[str]:
        """The flags, of those named, that do not have their default."""
        return [f"--{name}" for name in names if getattr(self, name) != type(self).model_fields[name].default]


class Generated(SuiteSummary):
    capacity: str
    model: str
    kinds: list[str] = Field(description="As planned")
    labels: list[str] = Field(description="Empty unless the prompt asks for one of a fixed set")
    rubric: str | None
    dropped: dict[str, int] = Field(description="Drafts, by the reason")
    sample: list[ShownTask] = Field(description="Of the new train and select tasks, for a person to review")
    spend: Spend


@dataclass(frozen=True)
class Drafted:
    tasks: list[Task]
    verifier: VerifierSpec
    kinds: list[str]
    labels: list[str]


def generate(home: Home, name: str, options: GenerateOptions) -> SuiteSummary:
    if options.capacity is None:
        return _generate_prices(home, name, options)
    size = _checked_size(options)
    capacity = home.registry.capacity(options.capacity).name
    old = existing_suite(home, checked_name(name, "suite"))
    _require_fitting(old, name, options)
    if not options.harder and options.split not in OPEN_SPLITS:
        require_no_candidate(home, capacity)
    live = home.registry.load(home.registry.live(capacity))
    known = _known_tasks(home, capacity, old)
    briefing = briefing_of(home, capacity, known, options.examples)
    model_name = options.model or (PROPOSER_MODEL if is_embedded(live.design.model) else live.design.model)
    with home.running(capacity, options) as runner:
        model = JournalledModel(runner, model_name, digest(name, old and old.seal, options.seed))
        drafter = Drafter(model, briefing, known, 1 if is_embedded(model_name) else runner.settings.limits.concurrency)
        if old and options.harder:
            drafted = _harder(runner, model, drafter, live, old, size, options)
        else:
            drafted = _varied(runner, model, drafter, live, old, size, options)
    added = _store(home, name, drafted, old, model_name, options)
    notes = attach_suite(home, capacity, name)
    if len(drafted.tasks) < size:
        notes.append(f"Only {len(drafted.tasks)} of the {size} tasks could be made. Run it again for more.")
    if missing := [label for label in drafted.labels if all(task.expected != label for task in drafted.tasks)]:
        notes.append(f"No task was written for: {listing(missing)}.")
    new = {task.id for task in drafted.tasks}
    return Generated(
        **dict(summary(home, name).but(added=added.added, notes=added.notes + notes)),
        capacity=capacity,
        model=model_name,
        kinds=drafted.kinds,
        labels=drafted.labels,
        rubric=next((spec.value for spec in rubrics_in(drafted.verifier)), None),
        dropped=+drafter.dropped,
        sample=sample_of(name, [task for task in home.suite(name).tasks if task.id in new], SAMPLE_SIZE),
        spend=runner.meter.spent,
    )


def _generate_prices(home: Home, name: str, dials: GenerateOptions) -> SuiteSummary:
    if stray := dials.stated(["model", "examples", "harder", "label", "rubric", "judge"]):
        raise BadInput(f"{stray[0]} is for tasks that a model writes.", "Name their capacity with --for.")
    size = PRICE_TASKS if dials.tasks is None else dials.tasks
    if not 0 < size * dials.rows <= prices.MOST_ROWS_IN_ALL or size > prices.MOST_TASKS:
        limit = f"up to {prices.MOST_TASKS:,} tasks, with {prices.MOST_ROWS_IN_ALL:,} price rows among them"
        raise BadInput(f"{count(size, 'task')} of {count(dials.rows, 'row')} cannot be made.", f"It makes {limit}.")
    tags = [f"branches={dials.branches:g}", f"depth={dials.depth:g}", f"share={dials.share:g}"]
    tasks = [task.but(split=dials.split, tags=tags) for task in prices.generate(dials, size)]
    origin = f"the family {dials.family} ({', '.join(tags)}, seed={dials.seed})"
    return add_tasks(
        home, name, lambda _: Reading(tasks, [], set()), origin, {"verifier": prices.VERIFIER}, SuiteOptions()
    )


def _checked_size(options: GenerateOptions) -> int:
    if options.tasks is None:
        return HARDER_TASKS if options.harder else WRITTEN_TASKS
    if not 0 < options.tasks <= MOST_WRITTEN:
        raise BadInput(f"A model writes from 1 to {MOST_WRITTEN:,} tasks at a time.", "Run it again for more.")
    return options.tasks


def _require_fitting(old: Suite | None, name: str, options: GenerateOptions) -> None:
    if stray := options.stated(["branches", "depth", "share"]):
        raise BadInput(f"{stray[0]} is for the price tables, and does not go with --for.")
    if options.label and options.rubric:
        raise BadInput("--label and --rubric both say how a reply is scored.", "Give one.")
    if len(set(options.label)) == 1 or not all(map(str.strip, options.label)):
        raise BadInput("A set of labels has at least two, and none is blank.", "Give --label once for each.")
    if options.harder and options.split not in (None, "train"):
        raise BadInput("--harder adds train tasks only, since they are written from failures.", "Leave out --split.")
    if options.harder and not (old and old.split("train")):
        raise BadInput(f"--harder varies train tasks, and {name} has none.", "Run it without --harder first.")
    if not old:
        return
    if stray := options.stated(["rubric", "judge"]):
        raise Refused(f"{name} is scored its own way.", f"Change that with `tec suite amend {name} {stray[0]} …`.")
    if all(task.is_kept for task in old.tasks):
        raise Refused(f"{name} holds only kept inputs.", "Name a new suite. They will join its train tasks.")
    answered = [leaf.kind for leaf in old.spec.verifier.leaves() if needs_expected(leaf)]
    if not any(map(is_plain, old.tasks)) or not set(answered) <= set(PLAIN_ANSWERS):
        raise Refused(f"A model cannot write tasks like those of {name}.", "Name a new suite.")


def _known_tasks(home: Home, capacity: str, old: Suite | None) -> list[Task]:
    suites = {name: home.suite(name) for name in home.registry.capacity(capacity).suites}
    if old:
        suites[old.name] = old
    return [task for suite in suites.values() for task in suite.tasks]


def _varied(
    runner: Runner,
    model: JournalledModel,
    drafter: Drafter,
    live: Capacity,
    old: Suite | None,
    size: int,
    options: GenerateOptions,
) -> Drafted:
    runner.observer.stage("Reading the prompt", 1)
    labels = _labels(drafter, old, options)
    if len(labels) > size:
        raise BadInput(f"{count(size, 'task')} cannot cover {len(labels)} labels.", "Ask for more with --tasks.")
    if old:
        verifier = old.spec.verifier
    elif labels:
        verifier = VerifierSpec(kind="exact")
    else:
        verifier = VerifierSpec(kind="rubric", value=options.rubric or drafter.rubric())
    runner.observer.stage("Planning the tasks", len(labels) or 1)
    orders = drafter.plan(size, labels, needs_expected(verifier), lambda: runner.observer.advance(runner.meter.spent))
    kinds = list(dict.fromkeys(kind for order in orders for kind in order.kinds))
    tasks = _written(runner, model, drafter, orders, live, verifier)
    return Drafted([task.but(split=options.split) for task in tasks], verifier, kinds, labels)


def _labels(drafter: Drafter, old: Suite | None, options: GenerateOptions) -> list[str]:
    if options.label:
        return list(dict.fromkeys(options.label))
    if options.rubric or (old and not needs_expected(old.spec.verifier)):
        return []
    return drafter.labels()


def _written(
    runner: Runner, model: JournalledModel, drafter: Drafter, orders: list[Order], live: Capacity, spec: VerifierSpec
) -> list[Task]:
    runner.observer.stage("Writing tasks", sum(order.size for order in orders))
    tasks = []
    for task in drafter.write(orders, lambda: runner.observer.advance(runner.meter.spent)):
        try:
            check_task(spec, task, model.name)
            if not live.design.agent:
                template_of(live, live.prompt).render(task.values)
            tasks.append(task)
        except BadInput:
            drafter.dropped["malformed"] += 1
    if not tasks:
        raise Unfinished(
            f"{model.name} wrote no task that is both whole and new.",
            "Try another --seed, or name a stronger model with --model.",
        )
    return tasks


def _harder(
    runner: Runner,
    model: JournalledModel,
    drafter: Drafter,
    live: Capacity,
    suite: Suite,
    size: int,
    options: GenerateOptions,
) -> Drafted:
    """Variations of train tasks that the live version fails at least once, kept if it fails those too."""
    train = sample([task for task in suite.split("train") if is_plain(task) and not task.verifier], MOST_PROBED)
    failed = _failed_at_times(runner, "Looking for failures", live, suite, train)
    if not failed:
        raise Refused(
            f"The live version passes all {count(len(train), 'train task')} tried, so there is no failure to vary.",
            "Without --harder, it writes tasks of other kinds.",
        )
    wanted = DRAFTS_PER_HARD_TASK * size
    failed = failed[: ceil(wanted / FEWEST_VARIATIONS)]
    labels, verifier = _labels(drafter, suite, options), suite.spec.verifier
    orders = []
    for task in failed:
        order = Order(ceil(wanted / len(failed)), [], like=task, needs_answer=needs_expected(verifier))
        if task.answer_text.casefold() in map(str.casefold, labels):
            order = replace(order, label=task.answer_text, needs_answer=False)
        orders.append(order)
    drafts = [task.but(split="train") for task in _written(runner, model, drafter, orders, live, verifier)]
    hard = _failed_at_times(runner, "Trying the new tasks", live, Suite(suite.name, suite.spec, drafts), drafts)
    drafter.dropped["too easy"] += len(drafts) - len(hard)
    if not hard:
        raise Refused(f"The live version passes all {count(len(drafts), 'variation')}.", "Try another --seed.")
    return Drafted(sample(hard, size), verifier, [], [])


def _failed_at_times(runner: Runner, title: str, live: Capacity, suite: Suite, tasks: list[Task]) -> list[Task]:
    repeats = 1 if runner.gateway.is_deterministic(live) else PROBES
    failed = set()
    for task, attempt in scored_attempts(runner, title, jobs_for(live, suite, tasks, repeats)):
        if attempt.score and not attempt.score.passes(runner.settings.policy.pass_score):
            failed.add(task.id)
    return [task for task in tasks if task.id in failed]


def _store(
    home: Home, name: str, drafted: Drafted, old: Suite | None, model: str, options: GenerateOptions
) -> SuiteSummary:
    scoring: dict[str, object] = {"verifier": drafted.verifier}
    if not old and rubrics_in(drafted.verifier):
        scoring["judge"] = options.judge or model
    tasks = drafted.tasks
    if options.rubric or (old and not any(task.labelled_by for task in old.tasks)):
        # With no answer of its own, a task is labelled by whoever wrote the suite's verifier.
        tasks = [task if task.answers else task.but(labelled_by="") for task in tasks]
    origin = f"{model}, for {home.registry.live(options.capacity or '')}"
    # In a suite this small, a split by hash may leave few tasks to learn from.
    shares = None if old else USUAL_SHARES
    return add_tasks(home, name, lambda _: Reading(tasks, [], set()), origin, scoring, SuiteOptions(), shares)
