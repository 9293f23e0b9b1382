"""One step's search: run the live version, gather edits from the proposers, and race them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tec_evolve.core.capacity import DESIGN, WORKFLOW, WORKFLOW_CODE, Capacity
from tec_evolve.core.errors import BadInput, TecError
from tec_evolve.core.provenance import Provenance, Rival
from tec_evolve.core.settings import Settings
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.engine.runs import Subject, run_tasks
from tec_evolve.evolve.archive import Archive
from tec_evolve.evolve.bench import Bench
from tec_evolve.evolve.brief import Brief, Edit, NoEdit, Proposer
from tec_evolve.evolve.diagnosis import diagnose
from tec_evolve.evolve.race import FIRST_HEAT, Entrant, race
from tec_evolve.gate import change
from tec_evolve.gate.evidence import copied_training_text
from tec_evolve.runtime.agents import starts_processes
from tec_evolve.stats.summary import mean
from tec_evolve.suites.suite import Suite

MOST_TRAIN_TASKS = 60
FIELD_SIZE = 4
MOST_ASKED = 20
PROSE = (".md", ".txt", ".jsonl")
# Of a step's attempts, one part finds the failures, one scores the live version, and about three run the race.
PARTS = 5


@dataclass
class Found:
    provenance: Provenance
    winner: Entrant | None = None
    differences: list[float] = field(default_factory=list)
    """The winner's lead over the live version on each select task."""


@dataclass
class Search:
    bench: Bench
    suites: list[Suite]
    proposers: dict[str, Proposer]
    model: str
    """The proposing model."""
    archive: Archive = field(default_factory=Archive)

    def step(self, live: Subject, history: list[Rival], lost: list[Rival], attempts: int) -> Found:
        bench, parent, share = self.bench, live.capacity, max(FIRST_HEAT, attempts // PARTS)
        train, select = bench.train[: min(MOST_TRAIN_TASKS, share)], bench.select[:share]
        outcomes = bench.outcomes(parent, train, f"Running {live.label} on train")
        clusters = diagnose(parent, outcomes)
        aim = clusters[len({rival.digest for rival in lost}) // FIELD_SIZE % len(clusters)] if clusters else None
        brief = replace(
            bench.brief(parent, outcomes, self.model, select, history, lost), cluster=aim, calls_allowed=2 * share
        )
        entrants, dropped = self._gather(brief)
        cited = run_tasks(bench.runner.quietly(), live, self.suites[0], train)
        provenance = Provenance(proposer="evolve", runs=[cited], cluster=brief.cluster, rivals=dropped)
        if not entrants:
            return Found(provenance)
        winner = race(bench, entrants, select)
        before = bench.scores(parent, select, f"Running {live.label} on select")
        both = self.archive.partner(parent, before, winner, entrants)
        if both and not self._fault(both.edit.capacity, parent):
            entrants.append(both)
            winner = race(bench, [winner, both], select)
        remaining = bench.outcomes(winner.edit.capacity, select, "")
        provenance = provenance.but(
            proposer=winner.proposer,
            rivals=[*(entrant.as_rival() for entrant in entrants), *dropped],
            parent_select_score=mean(before.values()),
            boundary=diagnose(winner.edit.capacity, remaining),
            unsealed=winner.edit.unsealed,
        )
        return Found(
            provenance, winner, [score - before[task] for task, score in winner.scores.items() if task in before]
        )

    def _gather(self, brief: Brief) -> tuple[list[Entrant], list[Rival]]:
        """Each place in the field goes to the proposer that has paid off best for the places that it holds."""
        streams = {name: _edits(name, proposer, brief) for name, proposer in self.proposers.items()}
        # One that was refused without running may be allowed by now.
        seen = {brief.capacity.digest, *(rival.digest for rival in brief.lost if rival.select_tasks)}
        entrants, dropped = list[Entrant](), list[Rival]()
        while streams and len(entrants) < max(FIELD_SIZE, len(self.proposers)):
            name = max(
                streams,
                key=lambda name: _payoff(name, brief.history) / (0.5 + sum(e.proposer == name for e in entrants)),
            )
            found = next(streams[name], None)
            if not isinstance(found, Entrant):
                dropped += [found] if found else []
                del streams[name]
            elif fault := self._fault(found.edit.capacity, brief.capacity):
                found.outcome = f"refused: {fault}"
                dropped.append(found.as_rival())
            elif found.edit.capacity.digest not in seen:
                seen.add(found.edit.capacity.digest)
                entrants.append(found)
        kept = {one.edit.capacity.digest: one for one in self.archive.take(brief.capacity)}
        entrants += [
            one
            for digest, one in kept.items()
            if digest not in seen and not self._fault(one.edit.capacity, brief.capacity)
        ]
        return entrants, dropped

    def _fault(self, capacity: Capacity, parent: Capacity) -> str | None:
        return unfit(capacity, parent, self.suites, self.bench.runner.settings)


def unfit(capacity: Capacity, parent: Capacity, suites: list[Suite], settings: Settings) -> str | None:
    """Why a proposal may not even be run."""
    if fault := change.fault(capacity, parent, suites) or change.oversize(capacity, settings.policy):
        return fault
    if _runs_other_code(capacity, parent) and not settings.allow_unsandboxed:
        return "It changes code that would run outside the sandbox; see allow_unsandboxed in tec.yaml."
    if capacity.text(WORKFLOW_CODE) not in ("", parent.text(WORKFLOW_CODE)) and not settings.allow_workflow_code:
        return f"It changes {WORKFLOW_CODE}; see allow_workflow_code in tec.yaml."
    if strangers := sorted(set(capacity.models) - {capacity.design.model, *parent.models}):
        return f"A step calls {strangers[0]}, which is no model of this capacity."
    open_tasks = [task for suite in suites for task in suite.split(*OPEN_SPLITS)]
    return next(iter(copied_training_text(capacity, parent, open_tasks)), None)


def _runs_other_code(capacity: Capacity, parent: Capacity) -> bool:
    """Tools and outside agents run with the user's rights, so a proposer may not change what they execute."""
    changed = {path for path, data in capacity.files.items() if parent.files.get(path) != data}
    changed -= {DESIGN, WORKFLOW, WORKFLOW_CODE}
    code = any(not path.endswith(PROSE) for path in changed) and starts_processes(capacity)
    return code or bool({"mcp", "agent"}.intersection(capacity.changed_from(parent)))


def _edits(name: str, proposer: Proposer, brief: Brief) -> Iterator[Entrant | Rival]:
    try:
        for _, edit in zip(range(MOST_ASKED), proposer(brief), strict=False):
            if not isinstance(edit, Edit) or not edit.summary:
                raise TypeError("it must yield Edit(capacity, summary)")
            yield Entrant(name, edit)
    except NoEdit as nothing:
        yield Rival(proposer=name, summary="no proposal", outcome=str(nothing))
    except TecError:
        raise
    except Exception as error:
        raise BadInput(f"The proposer {name} failed: {type(error).__name__}: {error}") from error


def _payoff(name: str, history: list[Rival]) -> float:
    """Its share of the races that it entered, starting from a half."""
    entered = [rival for rival in history if name in rival.proposer.split("+")]
    return (1 + sum(rival.outcome == "chosen" for rival in entered)) / (2 + len(entered))
