"""The failures that a version cites, as whole attempts for its HTML report."""

from contextlib import suppress
from dataclasses import dataclass, field

from tec_evolve.core.errors import TecError
from tec_evolve.core.provenance import Run
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import Trace, notes_on, open_tasks_of, traces_at

MOST_KILOBYTES = 500


@dataclass
class CitedAttempts:
    """Those of one run."""

    on_record: int
    traces: dict[str, Trace] = field(default_factory=dict)
    """By the task's id."""
    notes: list[str] = field(default_factory=list)
    too_large: int = 0

    @property
    def extent(self) -> str:
        whole, short = len(self.traces), self.on_record - len(self.traces)
        sentences = []
        if whole:
            sentences.append(f"Shown as whole attempts: {whole}.")
        if short:
            sentences.append(f"Shown in short, from the ledger: {short}.")
        if whole or self.too_large:
            sentences.append(f"A report holds up to {MOST_KILOBYTES} kB of these as whole attempts.")
        if short > self.too_large:
            sentences.append(f"The machine that made this report lacks {short - self.too_large} of the attempts.")
        return " ".join(sentences)


def cited_attempts(home: Home, runs: list[Run]) -> dict[str, CitedAttempts]:
    """By the run's id."""
    by_run, room = {}, MOST_KILOBYTES * 1000
    for run in runs:
        cited = by_run[run.run] = CitedAttempts(len(run.examples))
        for trace in _examples_whole(home, run):
            size = len(trace.model_dump_json(exclude_defaults=True).encode())
            if size > room:
                cited.too_large += 1
            else:
                room -= size
                cited.traces[trace.attempt.task] = trace
        if cited.traces:
            cited.notes = notes_on(home, run)
    return by_run


def _examples_whole(home: Home, run: Run) -> list[Trace]:
    examples, found = {example.task for example in run.examples}, []
    if not examples or not home.has_journal:
        return []
    with suppress(TecError):  # A clone may lack the suite's files, and its report is made from the ledger.
        for task in open_tasks_of(home, run):
            if task.id in examples:
                traces = traces_at(home, run.run, task)
                found += [trace for trace in traces if trace.outcome in ("failed", "unscored")][:1]
    return found
