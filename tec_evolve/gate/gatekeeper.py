"""The table of checks, what must hold before they run, and the loop that runs them: cheapest first, until one stops."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from tec_evolve.core.errors import BadInput, Damaged, NewerRelease, Refused
from tec_evolve.core.figures import shown_without_a_pass
from tec_evolve.core.settings import Policy
from tec_evolve.core.verdict import Check, Goal, Verdict, all_pass
from tec_evolve.core.wording import is_blank
from tec_evolve.gate import old_releases
from tec_evolve.gate.checks import ablation, change, evidence, heldout, rollback, tradeoff, uptake
from tec_evolve.gate.confinement import require_confined, require_confined_proposer
from tec_evolve.gate.context import GateContext
from tec_evolve.gate.cost import cost_of_try
from tec_evolve.gate.judges import judge_records, limited_by_judges, require_fit
from tec_evolve.gate.recording import record
from tec_evolve.gate.scoreboard import Scoreboard
from tec_evolve.gate.tries.current import Try, TryKind, explained, try_for
from tec_evolve.gate.tries.planning import low_power, too_few_tasks
from tec_evolve.registry.rules import require_candidate

# Raise it to add a check, or to change what a measured check decides. Its earlier form then goes to old_releases.py.
RULES = 4

logger = logging.getLogger(__name__)

SKIPPED = Check(status="skipped", summary="Not reached.")


class Stage(Enum):
    FREE = auto()
    """Given the GateContext. Calls no model."""
    UNSCORED = auto()
    """Given the GateContext. Calls the model but scores nothing, so it spends no try."""
    MEASURED = auto()
    """Given only the Scoreboard, so that `verify` can run it again from the ledger."""


@dataclass(frozen=True)
class CheckRow:
    name: str
    stage: Stage
    function: Callable[[GateContext], Check] | Callable[[Scoreboard], Check]
    since: int = 1
    """The first version of the rules that has this row."""


# In the order that a verdict lists them.
TABLE = [
    CheckRow("change", Stage.FREE, change.check),
    CheckRow("evidence", Stage.FREE, evidence.check),
    CheckRow("uptake", Stage.UNSCORED, uptake.check),
    CheckRow("heldout", Stage.MEASURED, heldout.check),
    CheckRow("tradeoff", Stage.MEASURED, tradeoff.check),
    CheckRow("rollback", Stage.FREE, rollback.check),
    CheckRow("ablation", Stage.MEASURED, ablation.check),
]


def rows_of(rules: int) -> list[CheckRow]:
    if rules > RULES:
        cause = f"A verdict was reached under rules {rules}, and this tec knows the rules up to {RULES}."
        raise NewerRelease(cause, "Upgrade tec-evolve.")
    rows = []
    for row in TABLE:
        if row.since <= rules:
            rows.append(replace(row, function=old_releases.replaced_check(row.name, rules) or row.function))
    return rows


def run_stage(stage: Stage, subject: Any, rules: int, known: dict[str, Check] | None = None) -> dict[str, Check]:
    """`known` are results taken over from an earlier verdict."""
    checks = {}
    for row in rows_of(rules):
        if row.stage != stage:
            continue
        check = known[row.name] if known and row.name in known else row.function(subject)
        logger.debug("Check %s: %s", row.name, check.status)
        checks[row.name] = check
        if check.status != "pass":
            break
    return checks


def measured_checks(board: Scoreboard, rules: int) -> dict[str, Check]:
    return limited_by_judges(run_stage(Stage.MEASURED, board, rules), board.setup)


def require_allowed(context: GateContext) -> None:
    require_candidate(context.registry.state, context.version)
    require_goal_allowed(context.goal, context.policy)
    require_confined_proposer(context.provenance, context.runner.settings)
    require_fit(judge_records(context.registry.state, context.suites, context.registry.known_models), context.policy)


def require_goal_allowed(goal: Goal, policy: Policy) -> None:
    if (goal == "required" and not policy.allow_required) or (goal == "likely" and not policy.allow_likely):
        raise Refused(f"This lab's policy forbids the goal `{goal}`.", f"See policy.allow_{goal} in tec.yaml.")


def require_comparable_costs(context: GateContext) -> None:
    models = {*context.candidate.models, *context.parent.models}
    if context.goal == "cheaper" and len(models) > 1:
        for model in sorted(models):
            context.runner.gateway.require_price(model, "The goal `cheaper` compares two models")


def prepare(context: GateContext) -> tuple[dict[str, Check], Try | None]:
    """All that costs nothing: the preconditions, the free checks and, if those pass, the try."""
    require_allowed(context)
    try:
        _ = context.parent
    except Damaged:  # Every other check reads the parent.
        return {"rollback": rollback.check(context)}, None
    checks = run_stage(Stage.FREE, context, RULES)
    if not all_pass(checks):
        return checks, None
    require_confined([context.candidate, context.parent], context.suites, context.runner.settings)
    current = try_for(context)
    if stopped := too_few_tasks(current.plan, current.used, context.policy):
        return checks | {"heldout": stopped}, current
    require_comparable_costs(context)
    return checks, current


def gate(context: GateContext, announce: Callable[[], None]) -> Verdict:
    """`announce` is called once a fresh try is on record, before its first held-out call."""
    runner, account = context.runner, f"gate {context.version.id}"
    checks, current = prepare(context)
    if context.goal == "required" and is_blank(context.reason):
        raise BadInput("The goal `required` needs a reason.", "Say why the change must be made, with -m.")
    board = None
    with runner.charging(account):
        if current and all_pass(checks):
            if current.kind == TryKind.FRESH and (warning := low_power(current.plan, current.used, context.policy)):
                runner.observer.warn(warning)
            _require_room(current)
            known = current.earlier.verdict.checks if current.earlier else None
            checks |= run_stage(Stage.UNSCORED, context, RULES, known)
        if current and all_pass(checks):
            _require_room(current)  # Again, as those checks have measured the candidate.
            runner.is_committed = True
            board = current.begin(announce)
            measured = measured_checks(board, RULES)
            while current.drop_outdated(board) or current.update_judges(board):
                measured = measured_checks(board, RULES)
            checks |= explained(measured, current)
    return record(context, RULES, completed(checks, RULES), current, board, runner.journal.settle(account))


def _require_room(current: Try) -> None:
    if current.kind == TryKind.FRESH:
        current.context.runner.forecaster.require_room(cost_of_try(current.context, current.plan))


def completed(checks: dict[str, Check], rules: int) -> dict[str, Check]:
    """The checks as a verdict shows them: all of them, in order, and without a pass only some figures."""
    shown = {row.name: checks.get(row.name, SKIPPED) for row in rows_of(rules)}
    if not all_pass(shown):
        for name, check in shown.items():
            shown[name] = check.but(figures=shown_without_a_pass(name, check.figures))
    return shown


def with_measured(verdict: Verdict, measured: dict[str, Check]) -> dict[str, Check]:
    """The verdict's checks, with these results in place of its measured ones."""
    checks = dict(measured)
    for row in rows_of(verdict.rules):
        if row.stage != Stage.MEASURED and row.name in verdict.checks:
            checks[row.name] = verdict.checks[row.name]
    return completed(checks, verdict.rules)


def judged_again(verdict: Verdict, board: Scoreboard) -> dict[str, Check]:
    """The checks that these stored scores give, under the verdict's own rules."""
    return with_measured(verdict, measured_checks(board, verdict.rules))
