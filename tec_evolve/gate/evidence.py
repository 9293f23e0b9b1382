"""Check 2: the change rests on runs or feedback that exist, and neither it nor they hold a held-out task."""

from tec_evolve.core.capacity import Capacity
from tec_evolve.core.task import OPEN_SPLITS, SEALED_SPLITS, Task
from tec_evolve.core.verdict import Check
from tec_evolve.core.wording import count, listing
from tec_evolve.gate.trial import Trial
from tec_evolve.suites.quotes import quoted


def check(trial: Trial) -> Check:
    provenance = trial.provenance
    if found := _citation_fault(trial) or _leak(trial):
        return Check(status="fail", summary=found)
    failures = len({task for run in provenance.runs for task in run.failed})
    runs = f"{count(len(provenance.runs), 'run')} with {count(failures, 'failure')}"
    grounds = [runs] * bool(provenance.runs) + ["written feedback"] * bool(provenance.feedback)
    return Check(
        status="pass",
        summary=f"Rests on {' and '.join(grounds)}; holds no held-out task.",
        notes=copied_training_text(trial.candidate, trial.parent, trial.tasks(*OPEN_SPLITS)),
    )


def added_text(candidate: Capacity, parent: Capacity) -> dict[str, str]:
    """By file, the lines that the parent's file lacks."""
    added = {}
    for path, data in candidate.files.items():
        old = set(parent.files.get(path, b"").splitlines())
        if lines := [line for line in data.splitlines() if line not in old]:
            added[path] = b"\n".join(lines).decode(errors="replace")
    return added


def copied_training_text(candidate: Capacity, parent: Capacity, open_tasks: list[Task]) -> list[str]:
    return [
        f"{path} copies {count(len(copied), 'training task')}; worked examples belong in memory/."
        for path, text in added_text(candidate, parent).items()
        if not path.startswith("memory/") and (copied := quoted(text, open_tasks))
    ]


def _citation_fault(trial: Trial) -> str | None:
    provenance, registry = trial.provenance, trial.registry
    if provenance.unknown_runs:
        return f"It cites a run that does not exist: {listing(provenance.unknown_runs)}."
    if not provenance.runs and not provenance.feedback.strip():
        return "It cites no run and no feedback."
    ancestors = {version.digest for version in registry.lineage(trial.parent_version)}
    source = provenance.rebased_from
    while source:
        original = registry.state.version(trial.version.capacity, source)
        ancestors |= {version.digest for version in registry.lineage(registry.parent(original))}
        source = registry.origin(original).provenance.rebased_from
    sealed = {task.id for task in trial.tasks(*SEALED_SPLITS)}
    for run in provenance.runs:
        if run.digest not in ancestors:
            return f"Run {run.run} is of {run.capacity}@{run.version}, which is not one of its ancestors."
        if sealed.intersection(run.tasks):
            return f"Run {run.run} touches a held-out task."
    return None


def _leak(trial: Trial) -> str | None:
    texts = added_text(trial.candidate, trial.parent) | {"The feedback": trial.provenance.feedback}
    for run in trial.provenance.runs:
        if not run.suite:  # Typed in by hand, so it could be anything.
            texts[f"Run {run.run}"] = "\n".join(example.input for example in run.examples)
    sealed, exempt = trial.tasks(*SEALED_SPLITS), trial.tasks(*OPEN_SPLITS)
    # One pass over the tasks clears an honest candidate, however many files it has.
    suspects = quoted("\n".join(texts.values()), sealed)
    for where, text in texts.items() if suspects else ():
        if leaked := quoted(text, suspects, exempt):
            ids = listing((task.id for task in leaked), 3)
            return f"{where} quotes {count(len(leaked), 'held-out task')} ({ids})."
    return None
