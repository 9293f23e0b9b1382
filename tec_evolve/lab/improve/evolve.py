"""tec evolve: choose the proposers, and start the search."""

from functools import partial
from typing import Literal

from tec_evolve.core.capacity import EXAMPLES, PROMPT, TRACKED, Capacity
from tec_evolve.core.design import PROPOSER_MODEL, Places
from tec_evolve.core.errors import BadInput, Refused
from tec_evolve.core.settings import Settings
from tec_evolve.evolve.proposers import proposer_named
from tec_evolve.evolve.results import Evolution
from tec_evolve.evolve.search import Search
from tec_evolve.gate.confinement import require_confined
from tec_evolve.gate.delivery import arrives
from tec_evolve.gate.gatekeeper import require_goal_allowed
from tec_evolve.gate.judges import judge_records, require_fit
from tec_evolve.host import sandbox
from tec_evolve.lab.decide import approve
from tec_evolve.lab.history.diff import diff_from_parent
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import Names, RunOptions, option
from tec_evolve.lab.share.push_pull import OFFLINE, announce_try, reach_remote
from tec_evolve.models.gateway import is_embedded
from tec_evolve.models.providers.litellm_backend import Remote
from tec_evolve.models.providers.prices import listing_of
from tec_evolve.registry.file_diffs import FileDiff
from tec_evolve.suites.suite import Suite


class EvolveOptions(RunOptions):
    steps: int | None = option(None, "The most steps. Default: as many as the budget allows.", ge=1)
    proposer: Names = option(
        (),
        "investigate, examples, reflect, feedback, skill, prune, workflow, gepa, command:PROGRAM or module:object.",
        "NAME",
    )
    patience: int | None = option(None, "Stop after N steps in a row that keep nothing. Default: 3 or more.", ge=1)
    proposer_model: str | None = option(None, "The model that writes proposals. Default: the agent's.", "MODEL")
    goal: Literal["better", "likely", "cheaper"] = option("better", "What it must show.")
    approve: bool = option(False, "Approve the result, by policy, if it passes.")
    offline: bool = option(False, OFFLINE)


class Evolved(Evolution):
    diff: list[FileDiff]
    """From the version that was live to the candidate."""


def evolve(home: Home, name: str, options: EvolveOptions) -> Evolved:
    require_goal_allowed(options.goal, home.settings.policy)
    if options.approve and home.settings.policy.separate_approver:
        raise Refused("policy.separate_approver wants a person to approve.", "Leave out --approve.")
    live = home.registry.load(home.registry.live(name))
    suites = home.require_suites_to_judge(name)
    _require_train_and_select(suites[0])
    require_fit(judge_records(home.registry.state, suites, home.registry.known_models), home.settings.policy)
    places = home.working_copy(name).places
    proposer_names = options.proposer or _default_proposers(live, places, options, home.settings)
    chosen = {proposer: proposer_named(proposer, home.root) for proposer in proposer_names}
    require_confined([live], suites, home.settings)
    if any(proposer.startswith("command:") for proposer in chosen):
        sandbox.require(home.settings.allow_unsandboxed, "A command proposer could read the held-out tasks")
    model = options.proposer_model or live.design.model
    reach_remote(home, options.offline)
    with home.running(name, options) as runner:
        gateway = runner.gateway
        if gateway.meter.is_strict:
            for priced in {*live.models, model}:
                gateway.require_price(priced, "There is a cap on cost")
        search = Search(home.registry, home.registry.live(name), suites, runner, options.goal, chosen, model)
        result = search.run(options.steps, options.patience, partial(announce_try, home))
    diff = diff_from_parent(home, home.registry.find(f"{name}@{result.candidate}")) if result.candidate else []
    if options.approve and result.verdict == "pass":
        _approve_by_policy(home, f"{name}@{result.candidate}")
        result = result.but(approved=True, live=result.candidate)
    return Evolved(**dict(result), diff=diff)


def _require_train_and_select(suite: Suite) -> None:
    if not (suite.split("train") and suite.split("select")):
        raise BadInput(
            f"evolve learns from train tasks and chooses on select tasks, and {suite.name} lacks one of them.",
            f"Add some with `{suite.command_to_add('train')}`, and likewise select.",
        )


def _default_proposers(live: Capacity, places: Places, options: EvolveOptions, settings: Settings) -> list[str]:
    if options.goal == "cheaper":
        return ["prune"]
    names = _proposers_for_any_model(live, places, options.proposer_model)
    if not _can_use_tools(options.proposer_model or live.design.model, settings):
        return names
    return ["investigate", *(name for name in names if name not in ("reflect", "skill"))]


def _can_use_tools(model: str, settings: Settings) -> bool:
    """A model that nobody lists gets the benefit of the doubt: `investigate` falls back on short requests."""
    if is_embedded(model):
        return False
    if listed := listing_of(model):
        return bool(listed.get("supports_function_calling"))
    return bool(Remote(settings).address(model))


def _proposers_for_any_model(live: Capacity, places: Places, proposer_model: str | None) -> list[str]:
    if live.design.coding:
        return ["reflect", "skill"]
    if any(path.startswith(TRACKED) for path in live.files):  # Such an agent reads no memory of ours.
        return ["reflect"]
    if not arrives("memory:examples.jsonl", EXAMPLES, live, places):
        edited_by = {"reflect": ("prompt", PROMPT), "skill": ("skill:new", "skills/new/SKILL.md")}
        return [name for name, part in edited_by.items() if arrives(*part, live, places)]
    names = ["examples"]
    if live.design.kernel and live.design.kernel.suggestions:
        names.append("suggestions")
    # The smaller embedded models write no useful prompt.
    if proposer_model or not is_embedded(live.design.model) or live.design.model == PROPOSER_MODEL:
        names.append("reflect")
        if live.skills:
            names.append("skill")
    return names


def _approve_by_policy(home: Home, version: str) -> None:
    reason = "It passed the gate under evolve --approve"
    decision = approve(home, version, reason, by_policy=True, offline=home.registry.offline)
    for note in decision.notes:
        home.observer.warn(note)
