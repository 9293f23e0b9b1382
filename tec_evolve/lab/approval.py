"""What an approval checks beyond the ledger: the judges, the sandbox, the user's code and the models."""

from contextlib import suppress

from tec_evolve.agent.run import runs_users_code
from tec_evolve.core import events as ev
from tec_evolve.core.errors import Refused, Unfinished
from tec_evolve.core.verdict import Verdict, gate_command
from tec_evolve.engine.fingerprints import Fingerprints
from tec_evolve.engine.runner import Runner
from tec_evolve.gate.confinement import require_confined_proposer, require_no_local_server
from tec_evolve.gate.judges import moved_judge, require_fit
from tec_evolve.lab.home import Home
from tec_evolve.lab.staleness import judges_today, what_moved
from tec_evolve.registry.state import Version
from tec_evolve.suites.grouping import splits_a_conversation

# A verdict under earlier rules does not say whether it rests on a judge.
JUDGES_LISTED_FROM = 4


def require_fit_judges(home: Home, version: Version) -> None:
    """A judge may have been checked since the verdict."""
    gated = home.registry.gated(version)
    if not gated:
        return
    if gated.verdict.rules >= JUDGES_LISTED_FROM and not gated.verdict.judges:
        return  # No suite is opened, so a clone without the tasks can still widen or finish a rollout.
    require_fit(judges_today(home, gated.verdict), home.settings.policy)


def _moved_groups(home: Home, gated: ev.Gated) -> str | None:
    if gated.case and splits_a_conversation(home.suite(gated.case.plan.suite), gated.case.plan.tasks):
        return "it counted the turns of one conversation apart"
    return None


def require_up_to_date(home: Home, version: Version) -> None:
    """Also looks at what lies outside the registry: the user's code, tec's own, and a model taken for retired."""
    gated = home.registry.gated(version)
    if not gated:
        return
    verdict = gated.verdict
    if verdict.verdict == "pass":
        _require_was_confined(home, version, verdict)
    with home.running(version.capacity) as runner:
        recheck_retired_models(home, runner, version)
        moved = what_moved(home, verdict) or _moved_code(home, runner, version, verdict)
    moved = moved or moved_judge(verdict, judges_today(home, verdict)) or _moved_groups(home, gated)
    if moved:
        raise Refused(f"The verdict on {version} is stale: {moved}.", f"Run `{gate_command(version, verdict.goal)}`.")


def _require_was_confined(home: Home, version: Version, verdict: Verdict) -> None:
    """The verdict may be an earlier release's, or from a time when tec.yaml allowed more."""
    capacity, then = home.registry.load(version), verdict.bound.fingerprint
    require_confined_proposer(home.registry.origin(version).provenance, home.settings)
    require_no_local_server([capacity], home.settings)
    if home.settings.allow_unsandboxed or (then and then.sandboxed):
        return
    if any(runs_users_code(capacity, suite.spec.environment) for suite in home.suites_of(version.capacity)):
        raise Refused(
            f"The verdict on {version} is unsafe: its agent or tools ran with no sandbox, and could read the answers.",
            f"Run `{gate_command(version, verdict.goal)}`.",
        )


def recheck_retired_models(home: Home, runner: Runner, version: Version) -> None:
    """Ask each model that the version's verdict took for retired, and record it if one answers."""
    gated = home.registry.gated(version)
    if not gated:
        return
    for model in gated.verdict.retired_models:
        with suppress(Unfinished):  # An approver's machine need not reach the provider.
            runner.gateway.identify(model)
    home.note_changed_models(runner.gateway.answered)


def _moved_code(home: Home, runner: Runner, version: Version, verdict: Verdict) -> str | None:
    registry, then = home.registry, verdict.bound.fingerprint
    capacities = [registry.load(version), registry.load(registry.parent(version) or version)]
    fingerprints = Fingerprints(home.root, runner.gateway, runner.worker.places, follow_imports=then is not None)
    today = fingerprints.of(capacities, home.suites_of(version.capacity))
    if verdict.bound.code and today.code != verdict.bound.code:
        return "the code of its verifier or its agent changed after it"
    programs = then.programs if then else {}
    for name, measured in programs.items():
        if today.programs.get(name, measured) != measured:  # An approver need not have it installed.
            return f"it was measured with {name} {measured}, and {today.programs[name]} is installed"
    if then and (then.runtime, then.scoring) != (today.runtime, today.scoring):
        return "it was measured by a release of tec that runs or scores tasks otherwise"
    return None
