"""The commands as methods. Each opens the lab afresh, so a `Lab` never goes stale and needs no closing."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tec_evolve.core.errors import BadInput
from tec_evolve.core.parsing import validate
from tec_evolve.core.progress import Observer
from tec_evolve.core.settings import Terms
from tec_evolve.core.task import OPEN_SPLITS, Split
from tec_evolve.core.verdict import Goal, Verdict
from tec_evolve.lab import (
    audit,
    decisions,
    deploy,
    doctor,
    experiments,
    history,
    lines,
    proposals,
    sharing,
    suite_changes,
    suite_import,
    suite_summary,
    verify,
    work,
)
from tec_evolve.lab.home import Home, create, find_root
from tec_evolve.lab.matching.matcher import Match, Matcher
from tec_evolve.lab.matching.measure import MatchTrial, measure
from tec_evolve.lab.matching.profiles import profiles
from tec_evolve.lab.traces import RunTraces, traces_of
from tec_evolve.mirror import prompts
from tec_evolve.mirror.mirror import Mirror, Synced, tracking_uri
from tec_evolve.report import frontier
from tec_evolve.report.html import report_page
from tec_evolve.report.junit import junit
from tec_evolve.report.markdown import markdown
from tec_evolve.suites.generate import Dials
from tec_evolve.suites.reading import ReadOptions

if TYPE_CHECKING:
    from tec_evolve.core.provenance import Run
    from tec_evolve.evolve.loop import Evolution
    from tec_evolve.experiments.ablate import Ablation
    from tec_evolve.experiments.results import Experiment
    from tec_evolve.gate.forecast import Forecast

REPORTS = {"md": markdown, "html": report_page, "junit": junit}
Names = str | Sequence[str]
"""One, or several."""


class Lab:
    """A lab on disk: the one at `path`, or the nearest above the current folder.

    Each method returns what its command prints with `--json`, as an object, and raises `TecError` where the command
    would stop with a message. `**terms` are `max_calls`, `max_tokens`, `max_cost`, `max_seconds`, `concurrency`,
    `engine` and `cluster`; `**reading` are `input`, `expected`, `sheet`, `encoding` and `skip_unsupported`.
    """

    def __init__(self, path: str | Path | None = None, *, _observer: Observer | None = None) -> None:
        self.path = find_root(path)
        self._observer = _observer or _Warnings()

    @classmethod
    def init(cls, path: str | Path = ".") -> Lab:
        return cls(create(Path(path)))

    @staticmethod
    def doctor(path: str | Path | None = None) -> doctor.Examination:
        """It takes a path, because it also examines labs that cannot be opened."""
        return doctor.examine(path)

    def _open(self) -> closing[Home]:
        return closing(Home(self.path, self._observer))

    def suite_add(
        self,
        name: str,
        *files: str | Path,
        verifier: str | None = None,
        judge: str | None = None,
        split: Split | None = None,
        **reading: Any,
    ) -> suite_summary.SuiteSummary:
        with self._open() as home:
            return suite_import.add(home, name, files, _reading(**reading), verifier, judge, split)

    def suite_generate(
        self, name: str, *, tasks: int = 200, split: Split | None = None, **dials: Any
    ) -> suite_summary.SuiteSummary:
        """`**dials` are `family`, `branches`, `depth`, `share` and `seed`."""
        with self._open() as home:
            return suite_import.generate(home, name, validate(Dials, dials, "The dials"), tasks, split)

    @staticmethod
    def suite_preview(file: str | Path, *, verifier: str | None = None, **reading: Any) -> suite_import.Preview:
        return suite_import.preview(file, _reading(**reading), verifier)

    def suite_show(self, name: str) -> suite_summary.SuiteSummary:
        with self._open() as home:
            return suite_summary.summary(home, name)

    def suite_amend(
        self,
        name: str,
        file: str | Path | None = None,
        *,
        reason: str,
        task: str | None = None,
        answer: str | None = None,
        verifier: str | None = None,
        judge: str | None = None,
        from_disk: bool = False,
        **reading: Any,
    ) -> suite_changes.SuiteChange:
        amendment = suite_changes.Amendment(file, _reading(**reading), task, answer, verifier, judge, from_disk)
        with self._open() as home:
            return suite_changes.amend(home, name, amendment, reason)

    def suite_drop(self, name: str, *tasks: str, reason: str) -> suite_changes.SuiteChange:
        with self._open() as home:
            return suite_changes.drop(home, name, tasks, reason)

    def suite_reveal(self, name: str, *tasks: str, reason: str = "") -> suite_changes.SuiteChange:
        with self._open() as home:
            return suite_changes.reveal(home, name, tasks, reason)

    def suite_attach(self, capacity: str, suite: str, *others: str, reason: str = "") -> suite_summary.SuiteSummary:
        with self._open() as home:
            return suite_changes.attach(home, capacity, [suite, *others], reason)

    def suite_remove(self, name: str, *, reason: str = "") -> str:
        with self._open() as home:
            return suite_changes.remove(home, name, reason)

    def new(
        self,
        name: str,
        *,
        suite: Names = (),
        model: str | None = None,
        prompt: str | Path | None = None,
        skill: str | Path | Sequence[str | Path] = (),
        tools: str | Path | None = None,
        agent: str | None = None,
        in_place: bool = False,
        reason: str = "",
    ) -> proposals.NewVersion:
        """`prompt` and `tools` are files, `skill` is folders, and `agent` is a command line."""
        skills = [Path(folder) for folder in _several(skill)]
        registered = str(prompt).startswith(prompts.SCHEME)
        file = Path(prompt) if prompt else None
        text = prompts.fetch_prompt(tracking_uri(self.path), str(prompt)) if registered else file
        given = proposals.Ingredients(model, text, skills, Path(tools) if tools else None, agent, in_place)
        with self._open() as home:
            baseline = proposals.new(home, name, _several(suite), given, reason)
            if os.environ.get("MLFLOW_TRACKING_URI"):  # The lab's own database is not made for this alone.
                Mirror(home).update(lambda mirror: mirror.live(name))
            return baseline

    def run(
        self,
        name: str,
        *,
        split: Split = "train",
        suite: str | None = None,
        input: str | None = None,
        inputs: Mapping[str, str] | None = None,
        limit: int | None = None,
        repeats: int = 1,
        working_copy: bool = False,
        **terms: Any,
    ) -> Run:
        with self._open() as home:
            if input is not None or inputs:
                run = work.run_input(home, name, input or "", inputs or {}, working_copy, _terms(**terms))
            else:
                run = work.run(home, name, split, suite, limit, repeats, working_copy, _terms(**terms))
            Mirror(home).update(lambda mirror: mirror.run(run))
            return run

    def runs(self, name: str, most: int = 100) -> list[Run]:
        """The latest on this machine."""
        with self._open() as home:
            return home.journal.runs(home.registry.capacity(name).name, most)

    def traces(self, run: str, most: int = 200) -> RunTraces:
        with self._open() as home:
            return traces_of(home, run, most)

    def propose(
        self,
        name: str,
        reason: str,
        *,
        run: Names = (),
        feedback: str = "",
        ref: Names = (),
        claim: Names = (),
        target: str | None = None,
        source: str | None = None,
        force: bool = False,
    ) -> proposals.NewVersion:
        grounds = proposals.Grounds(_several(run), feedback, _several(ref), _several(claim), target, source)
        with self._open() as home:
            return proposals.propose(home, name, reason, grounds, force)

    def evolve(
        self,
        name: str,
        *,
        steps: int = 1,
        patience: int = 3,
        proposer: Names = (),
        proposer_model: str | None = None,
        goal: Goal = "better",
        approve: bool = False,
        **terms: Any,
    ) -> Evolution:
        with self._open() as home:
            result = work.evolve(
                home, name, steps, patience, _several(proposer), proposer_model, goal, approve, _terms(**terms)
            )
            Mirror(home).update(lambda mirror: mirror.evolution(result))
            return result

    def gate(self, version: str, *, goal: Goal = "better", reason: str = "", **terms: Any) -> Verdict:
        with self._open() as home:
            verdict = work.gate(home, version, goal, reason, _terms(**terms))
            Mirror(home).update(lambda mirror: mirror.version(home.registry.find(version)))
            return verdict

    def gate_dry_run(self, version: str, *, goal: Goal = "better") -> Forecast:
        with self._open() as home:
            return work.plan_gate(home, version, goal)

    def approve(self, version: str, reason: str = "", *, working_copy: bool = False) -> decisions.Decision:
        with self._open() as home:
            version = (
                decisions.matching_working_copy(home, home.registry.find(version).capacity) if working_copy else version
            )
            return _mirrored(home, decisions.approve(home, version, reason))

    def reject(self, version: str, reason: str = "") -> decisions.Decision:
        with self._open() as home:
            return decisions.reject(home, version, reason)

    def rollback(self, name: str, reason: str = "", *, to: str | None = None) -> decisions.Decision:
        with self._open() as home:
            return _mirrored(home, decisions.rollback(home, name, to, reason))

    def restore(self, name: str) -> decisions.Decision:
        with self._open() as home:
            return decisions.restore(home, name)

    def rebase(self, version: str, *, edit: bool = False) -> proposals.NewVersion:
        with self._open() as home:
            return proposals.rebase(home, version, edit)

    def status(self, name: str | None = None) -> history.Status:
        with self._open() as home:
            return history.status(home, name)

    def log(self, name: str | None = None) -> history.Log:
        with self._open() as home:
            return history.log(home, name)

    def show(self, name: str, *, at: str | None = None) -> history.Shown:
        with self._open() as home:
            return history.show(home, name, at)

    def diff(self, name: str, other: str | None = None) -> history.Diff:
        with self._open() as home:
            return history.diff(home, name, other)

    def why(self, name: str) -> history.Story:
        with self._open() as home:
            return history.story(home, home.registry.find(name))

    def why_line(self, name: str, text: str, *, at: str | None = None) -> lines.LineSearch:
        with self._open() as home:
            return lines.why_line(home, name, text, at)

    def blame(self, name: str) -> lines.Blame:
        with self._open() as home:
            return lines.blame(home, name)

    def verify(self) -> verify.Verification:
        with self._open() as home:
            return verify.verify(home)

    def audit(self, name: str, *, measure: bool = False, value: float | None = None, **terms: Any) -> audit.Audit:
        with self._open() as home:
            return audit.measure(home, name, value, _terms(**terms)) if measure else audit.audit(home, name)

    def ablate(self, name: str, *, plan: str | Path | None = None, **terms: Any) -> Ablation:
        with self._open() as home:
            return work.ablate(home, name, plan, _terms(**terms))

    def experiment(
        self,
        plan: str | Path,
        *,
        model: str | None = None,
        capacity: str | None = None,
        suite: str | None = None,
        tasks: int | None = None,
        repeats: int | None = None,
        proposer_model: str | None = None,
        plot: str | Path | None = None,
        **terms: Any,
    ) -> Experiment:
        path = Path(plot or self.path / ".tec" / "plots" / f"{Path(plan).stem}.svg")
        frontier.require_drawable(path)
        choices = experiments.Choices(model, capacity, suite, tasks, repeats, proposer_model)
        with self._open() as home:
            result = experiments.experiment(home, plan, choices, _terms(**terms))
        frontier.draw(result, path)
        return result.but(plot=str(path))

    def match(self, text: str) -> Match:
        with self._open() as home:
            return Matcher(profiles(home, OPEN_SPLITS)).match(text)

    def match_measure(self, *, tasks: int = 50, **terms: Any) -> MatchTrial:
        with self._open() as home:
            return measure(home, tasks, _terms(**terms))

    def export(self, name: str, folder: str | Path) -> deploy.Manifest:
        with self._open() as home:
            return deploy.export(home, name, Path(folder))

    def report(self, version: str, format: str = "md") -> str:
        if format not in REPORTS:
            raise BadInput(f"There is no format {format!r}.", f"Choose from: {', '.join(REPORTS)}.")
        return REPORTS[format](self.why(version))

    def push(self, remote: str | None = None) -> sharing.Exchange:
        with self._open() as home:
            return sharing.push(home, remote)

    def pull(self, remote: str | None = None, *, theirs: bool = False) -> sharing.Exchange:
        with self._open() as home:
            result = sharing.pull(home, remote, theirs)
            if theirs:  # A withdrawn approval may have moved the alias.
                Mirror(home).update(lambda mirror: mirror.live(*result.live))
            return result

    def mlflow_sync(self) -> Synced:
        with self._open() as home:
            return Mirror(home).sync()


def _mirrored(home: Home, decision: decisions.Decision) -> decisions.Decision:
    Mirror(home).update(lambda mirror: mirror.live(decision.capacity))
    return decision


class _Warnings(Observer):
    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=2)


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given)


def _terms(**terms: Any) -> Terms:
    return validate(Terms, {name.removeprefix("max_"): value for name, value in terms.items()}, "The options")


def _reading(
    input: Names = (),
    expected: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    skip_unsupported: bool = False,
) -> ReadOptions:
    return ReadOptions(
        tuple(_several(input)), expected, sheet=sheet, encoding=encoding, skip_unsupported=skip_unsupported
    )
