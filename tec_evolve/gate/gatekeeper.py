"""Run the seven checks on a candidate, free ones first, and put the verdict on record."""

from collections.abc import Callable

from tec_evolve.core import events as ev
from tec_evolve.core.errors import BadInput, Damaged, Refused
from tec_evolve.core.verdict import CHECKS, Case, Check, Plan, Samples, Verdict, all_pass, outcome_of
from tec_evolve.core.wording import count
from tec_evolve.engine.runner import Runner
from tec_evolve.engine.worker import Job
from tec_evolve.gate import change, evidence, planning, rollback, uptake
from tec_evolve.gate.arms import Arms
from tec_evolve.gate.flips import flips
from tec_evolve.gate.forecast import low_power, too_few_tasks
from tec_evolve.gate.judging import gain_in, judge
from tec_evolve.gate.scoreboard import ANCHOR, PARENT, Scoreboard
from tec_evolve.gate.trial import Trial
from tec_evolve.registry import rules
from tec_evolve.registry.state import Wear
from tec_evolve.stats.betting import alpha_of_try
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import sample

SKIPPED = Check(status="skipped", summary="Not reached.")
REPAIRS_SAMPLED = 20
UNSEALED = "unsealed: its proposer ran outside the sandbox, where it could have read held-out tasks."


def free_checks(trial: Trial) -> dict[str, Check]:
    """Those that call no model, up to the first that does not pass."""
    try:
        _ = trial.parent
    except Damaged:
        return {"rollback": rollback.check(trial)}
    checks = {}
    for name, check in (("change", change.check), ("evidence", evidence.check), ("rollback", rollback.check)):
        checks[name] = check(trial)
        if checks[name].status != "pass":
            break
    return checks


class Gatekeeper:
    def __init__(
        self, trial: Trial, runner: Runner, reason: str = "", announce: Callable[[], None] = lambda: None
    ) -> None:
        """`announce` is called once a try is on record, before its first held-out call."""
        self._announce = announce
        self._trial, self._runner, self._reason, self._registry = trial, runner, reason, trial.registry
        self._checks: dict[str, Check] = {}
        self._earlier: planning.EarlierTry | None = None
        self._board: Scoreboard | None = None
        self._arms: Arms | None = None
        self._code = ""

    def gate(self) -> Verdict:
        trial, account = self._trial, f"gate {self._trial.version.id}"
        rules.require_candidate(self._registry.state, trial.version)
        self._require_goal_allowed()
        self._checks = free_checks(trial)
        with self._runner.charging(account):
            if all_pass(self._checks):
                self._paid_checks()
        verdict = self._verdict().but(spend=self._runner.journal.settle(account))
        case, samples = (self._board.case, self._board.samples) if self._board else (None, {})
        shown = flips(trial, self._runner, case, samples) if case else []
        name, commit = trial.version.capacity, trial.version.id
        self._registry.record(
            ev.Gated(
                capacity=name,
                version=commit,
                reason=self._reason,
                verdict=verdict,
                case=case,
                samples=samples,
                flips=shown,
            )
        )
        return verdict

    def _require_goal_allowed(self) -> None:
        trial = self._trial
        if trial.goal == "required" and not trial.policy.allow_required:
            raise Refused("This lab's policy forbids the goal `required`.", "See policy.allow_required in tec.yaml.")
        if trial.goal == "required" and not self._reason.strip():
            raise BadInput("The goal `required` needs a reason.", "Say why the change must be made, with -m.")

    def _paid_checks(self) -> None:
        trial, runner = self._trial, self._runner
        plan = planning.new_plan(trial, runner)
        self._earlier, self._code = planning.earlier_try(trial, runner, plan), plan.bound.code
        plan, gated = (self._earlier.plan, self._earlier.gated) if self._earlier else (plan, None)
        if stopped := too_few_tasks(plan, trial.policy):
            self._checks["heldout"] = stopped
            return
        self._require_comparable_costs()
        if not self._earlier and (warning := low_power(plan)):
            runner.observer.warn(warning)
        self._checks["uptake"] = gated.verdict.checks["uptake"] if gated else uptake.check(trial, runner)
        if not all_pass(self._checks):
            return
        self._arms = arms = Arms(trial, runner, plan)
        if gated:
            arms.retired, arms.models = list(gated.verdict.retired_models), dict(gated.verdict.models)
        elif not self._earlier or trial.goal != "better":
            arms.probe()
        if not self._earlier:
            plan = self._begin(plan)
        self._board = self._scoreboard(plan, arms, gated)
        self._checks |= judge(self._board)
        self._explain(arms)

    def _require_comparable_costs(self) -> None:
        models = {*self._trial.candidate.models, *self._trial.parent.models}
        for model in sorted(models) if self._trial.goal == "cheaper" and len(models) > 1 else ():
            self._runner.gateway.require_price(model, "The goal `cheaper` compares two models")

    def _begin(self, plan: Plan) -> Plan:
        """The number is taken under the lock, so that two gates at once never share one."""
        version = self._trial.version
        with self._registry.locked():
            number = planning.next_try(self._registry.state, plan.bound.parent, self._trial.suites[0])
            plan = plan.but(number=number, alpha=alpha_of_try(number))
            self._registry.record(
                ev.TryBegun(capacity=version.capacity, version=version.id, plan=plan, reason=self._reason)
            )
        self._announce()
        return plan

    def _scoreboard(self, plan: Plan, arms: Arms, gated: ev.Gated | None) -> Scoreboard:
        trial = self._trial
        case = Case(
            plan=plan,
            guarded=planning.guarded_tasks(trial, plan),
            components=trial.components,
            claim=[name for name in trial.provenance.claim if name in trial.components],
            anchor=arms.anchor.label if arms.anchor else None,
            old_arms=arms.unable_to_run,
            same_model=trial.candidate.models == trial.parent.models,
            produced=trial.provenance.spend,
        )
        samples = self._still_true(gated) if gated else {}
        for arm in {PARENT, ANCHOR}.intersection(case.old_arms):
            samples[arm] = arms.old_samples(arm, [*plan.tasks, *plan.rest, *case.guarded]) | samples.get(arm, {})
        return Scoreboard(case, trial.policy, samples, arms.samples)

    def _still_true(self, gated: ev.Gated) -> Samples:
        """A finished try's samples. An amended suite's are scored again, and an `error` verdict's errors retried."""
        now, retry = planning.binding(self._trial).suites, gated.verdict.verdict == "error"
        same = {name for name, seal in gated.verdict.bound.suites.items() if now.get(name) == seal}
        return {
            arm: {
                slot: [None if retry and sample and sample.score is None else sample for sample in samples]
                for slot, samples in slots.items()
                if slot.partition("/")[0] in same
            }
            for arm, slots in gated.samples.items()
        }

    def _explain(self, arms: Arms) -> None:
        """Add to the check that stopped the candidate what may be told without showing held-out results."""
        name, last = list(self._checks.items())[-1]
        if last.status == "error" and arms.first_error:
            self._checks[name] = last.but(notes=[f"The first error: {uptake.without_task_text(arms.first_error)}"])
        elif name == "heldout" and self._trial.goal == "better" and last.status != "pass":
            self._checks[name] = last.but(notes=[*last.notes, *self._repairs(last)])

    def _repairs(self, stopped: Check) -> list[str]:
        trial, gain = self._trial, gain_in({"heldout": stopped})
        failed = {task for run in trial.provenance.runs if run.split == "train" for task in run.failed}
        suite = trial.suites[0]
        tasks = sample([task for task in suite.split("train") if task.id in failed], REPAIRS_SAMPLED)
        if not tasks or not gain or (self._earlier and self._earlier.gated):
            return []
        attempts = self._runner.attempts(
            "The failures it was written from", [Job(trial.candidate, suite, t) for t in tasks]
        )
        fixed = sum(bool(attempt.score and attempt.score.value >= trial.policy.pass_score) for attempt in attempts)
        repaired = f"it fixes {fixed} of the {count(len(tasks), 'training failure')} tried"
        if fixed >= len(tasks) / 2 and gain.mean < trial.policy.min_gain:
            return [f"It only repairs the examples it was written from: {repaired}."]
        return [f"On train, {repaired}."]

    def _verdict(self) -> Verdict:
        trial, plan = self._trial, self._board.plan if self._board else None
        checks = {name: self._checks.get(name, SKIPPED) for name in CHECKS}
        outcome, before = outcome_of(checks.values()), self._earlier.gated if self._earlier else None
        bound = planning.binding(trial, self._code)
        flags = list(before.verdict.flags) if before else [UNSEALED] * trial.provenance.unsealed
        if before and outcome == "pass" and before.verdict.verdict in ("fail", "inconclusive"):
            moved = {"an amendment to the suite": before.verdict.bound.suites != bound.suites}
            moved["a change of policy"] = before.verdict.bound.policy != bound.policy
            cause = " and ".join(name for name, did in moved.items() if did) or "a change of the claim"
            flags.append(f"This try was `{before.verdict.verdict}` at first; {cause} turned it into a pass.")
        return Verdict(
            capacity=trial.version.capacity,
            version=trial.version.label,
            parent=trial.parent_version.label,
            goal=trial.goal,
            verdict=outcome,
            checks=checks,
            gain=gain_in(checks),
            try_number=plan.number if plan else None,
            alpha=plan.alpha if plan else None,
            wear=self._wear(plan) if plan else None,
            replayed=bool(plan and before and before.verdict.verdict != "error"),
            flags=flags,
            bound=bound,
            policy=trial.policy,
            models=self._arms.models if self._arms else {},
            retired_models=self._arms.retired if self._arms else [],
        )

    def _wear(self, plan: Plan) -> float:
        uses = self._registry.state.need(Wear, plan.suite).uses
        return mean(uses.get(task.id, 0) for task in plan.tasks)
