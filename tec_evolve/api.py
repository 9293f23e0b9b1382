"""The commands as methods. Each opens the lab afresh, so a `Lab` never goes stale and needs no closing."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from tec_evolve.core.errors import BadInput
from tec_evolve.core.provenance import Run
from tec_evolve.core.task import OPEN_SPLITS
from tec_evolve.core.verdict import Verdict
from tec_evolve.gate.forecast import Forecast
from tec_evolve.lab.decide import Decision, accept_code, approve, matching_working_copy, reject, restore, rollback
from tec_evolve.lab.history import audit, verify
from tec_evolve.lab.history.blame import Blame, blame
from tec_evolve.lab.history.diff import Diff, diff
from tec_evolve.lab.history.reader import LabReader
from tec_evolve.lab.history.versions import Shown, Story, show, story
from tec_evolve.lab.history.why_line import LineSearch, why_line
from tec_evolve.lab.home import SETTINGS, Home, create
from tec_evolve.lab.improve import evolve, gate, run
from tec_evolve.lab.improve.gate import GateOptions
from tec_evolve.lab.improve.propose import NewVersion, ProposeOptions, propose, rebase
from tec_evolve.lab.improve.run import RunTraces, Selection, traces_of
from tec_evolve.lab.improve.side_by_side import SideBySide, run_both, side_by_side
from tec_evolve.lab.options import RunOptions, option, takes_options
from tec_evolve.lab.serve.export import Manifest, export
from tec_evolve.lab.serve.monitor import Monitoring, MonitorOptions, monitor
from tec_evolve.lab.serve.outcomes import OutcomeOptions, Outcomes, outcomes
from tec_evolve.lab.setup import doctor, suite_change, suite_import, suite_notes, suite_save
from tec_evolve.lab.setup.init import write_skill
from tec_evolve.lab.setup.judge import CheckOptions, JudgeCheck, SampleOptions, Sheet, check_judge, sample_replies
from tec_evolve.lab.setup.new import BaselineOptions, NewOptions, new, rebaseline
from tec_evolve.lab.setup.suite_change import AmendOptions, SuiteChange
from tec_evolve.lab.setup.suite_generate import GenerateOptions, generate
from tec_evolve.lab.setup.suite_keep import KeepOptions, keep
from tec_evolve.lab.setup.suite_mine import Mined, MineOptions, mine
from tec_evolve.lab.setup.suite_options import AddOptions, PreviewOptions
from tec_evolve.lab.setup.suite_review import ReviewOptions, TaskReview, review
from tec_evolve.lab.setup.suite_save import SuiteSummary
from tec_evolve.lab.share.checkout import opened
from tec_evolve.lab.share.push_pull import Exchange, pull, push
from tec_evolve.lab.study import experiments
from tec_evolve.lab.study.match import Match, Matcher, MatchOptions, MatchTrial, measure_matching, profiles
from tec_evolve.mirror import SCHEME, MirrorUpdate, Synced, fetch_prompt, sync_mirror, tracking_uri, update_mirror
from tec_evolve.report import study
from tec_evolve.report.pages.version import report_page
from tec_evolve.report.share import junit, markdown
from tec_evolve.study.ablate import Ablation
from tec_evolve.study.results import Experiment

REPORTS = ("md", "html", "junit")


class AuditOptions(RunOptions):
    measure: bool = option(False, "Run them side by side on the audit split.")
    value: float | None = option(
        None, "What a solved task is worth. Default: what the baseline spent on one.", "DOLLARS", gt=0
    )


class Lab(LabReader):
    """A lab on disk: the one at `path`, or the nearest above the current folder.

    Each method returns what its command prints with `--json`, as an object, and raises `TecError` where the command
    would stop with a message. An option that the command lets you repeat takes one value, or a list.
    """

    @classmethod
    def init(cls, path: str | Path = ".", *, skill: bool = False) -> Self:
        """Make an empty lab in the folder. With `skill`, write the skill for running it, also in a lab that exists."""
        is_there = skill and Path(path, SETTINGS).is_file()
        lab = cls(path if is_there else create(Path(path)))
        with lab._open():
            if skill:
                write_skill(lab.path)
            return lab

    @staticmethod
    def doctor(path: str | Path | None = None) -> doctor.Examination:
        """Check git, keys, endpoints, prices, suites and the sandbox, even in a lab that cannot be opened."""
        return doctor.examine(path)

    def _mirror(self, home: Home, update: MirrorUpdate) -> None:
        if home.is_mirrored:
            self._update_mirror(update)

    def _update_mirror(self, update: MirrorUpdate) -> None:
        """The command line overrides this, so as to print its result first."""
        update_mirror(self.path, update, self._observer.warn)

    @takes_options
    def suite_add(self, name: str, *files: str | Path, options: AddOptions) -> SuiteSummary:
        """Import task files, or folders of task folders, as a new suite, or into an existing one."""
        with self._open() as home:
            return suite_import.add(home, name, files, options)

    @takes_options
    def suite_generate(self, name: str, *, options: GenerateOptions) -> SuiteSummary:
        """Have a model write tasks from a capacity's prompt, and attach them to it.

        Without --for, it makes diagnostic tasks about price tables, whose answers are known.
        """
        with self._open() as home:
            return generate(home, name, options)

    @takes_options
    def suite_review(self, name: str, file: str | Path | None = None, *, options: ReviewOptions) -> TaskReview:
        """Keep, drop or correct a sample of the train and select tasks, in the terminal or in a sheet.

        The file is a sheet from --out that you have edited.
        """
        with self._open() as home:
            return review(home, name, Path(file) if file else None, options)

    @takes_options
    def suite_mine(self, name: str, *, options: MineOptions) -> Mined:
        """Make coding tasks from the commits in your repository.

        A commit becomes a task if its tests fail before its change and pass after it. Run it again for new commits.
        """
        with self._open() as home:
            return mine(home, name, options)

    @staticmethod
    @takes_options
    def suite_preview(file: str | Path, *, options: PreviewOptions) -> suite_import.Preview:
        """Show how a task file reads. It stores nothing and needs no lab."""
        return suite_import.preview(file, options)

    def suite_show(self, name: str) -> SuiteSummary:
        """Show a suite's sizes, its uses, the smallest gain it can show, and reviewers' notes."""
        with self._open() as home:
            return suite_save.summary(home, name).but(task_notes=suite_notes.notes_in(home, name))

    @takes_options
    def suite_amend(
        self, name: str, file: str | Path | None = None, *, reason: str = "", options: AmendOptions
    ) -> SuiteChange:
        """Correct labels, tasks, the verifier, the judge or the environment, or leave or withdraw a note.

        The file's rows are matched to tasks by their input. Splits and uses stay, and stored outputs are scored again.
        """
        with self._open() as home:
            return suite_change.amend(home, name, file, reason, options)

    def suite_drop(self, name: str, *tasks: str, reason: str) -> SuiteChange:
        """Remove tasks, each named by its id or its input."""
        with self._open() as home:
            return suite_change.drop(home, name, tasks, reason)

    def suite_reveal(self, name: str, *tasks: str, reason: str = "") -> SuiteChange:
        """Show tasks. A held-out one moves to `train` for good."""
        with self._open() as home:
            return suite_change.reveal(home, name, tasks, reason)

    def suite_attach(self, capacity: str, suite: str, *others: str, reason: str = "") -> SuiteSummary:
        """Set all the suites of a capacity. The gain is tested on the first."""
        with self._open() as home:
            return suite_change.attach(home, capacity, [suite, *others], reason)

    @takes_options
    def suite_keep(self, run: str, *, options: KeepOptions) -> SuiteSummary:
        """Keep the input of `tec run --input` as a training task, with its right answer or a note.

        RUN is that run's id, or a capacity's name for the latest input that was tried on it.
        """
        with self._open() as home:
            return keep(home, run, options)

    def suite_remove(self, name: str, *, reason: str = "") -> str:
        """Remove a suite that no capacity is judged on."""
        with self._open() as home:
            return suite_save.remove(home, name, reason)

    @takes_options
    def judge_check(self, suite: str, labels: str | Path | None = None, *, options: CheckOptions) -> JudgeCheck:
        """Run the judge on labelled replies, and put its agreement on record.

        With no file of labels, it uses the users' thumbs from the suite's logs.
        """
        with self._open() as home:
            return check_judge(home, suite, Path(labels) if labels else None, options)

    @takes_options
    def judge_sample(self, suite: str, out: str | Path = "labels.xlsx", *, options: SampleOptions) -> Sheet:
        """Write a blind sheet of replies to open tasks, for a person to label."""
        with self._open() as home:
            return sample_replies(home, suite, Path(out), options)

    @takes_options
    def new(self, name: str, *, prompt: str | Path | None = None, reason: str = "", options: NewOptions) -> NewVersion:
        """Make a capacity. Its first version goes live as the baseline.

        Files that are in registry/NAME already, such as a capacity.yaml with settings, become part of it.
        The prompt is a file, or prompts:/NAME@ALIAS in MLflow.
        """
        file = Path(prompt) if prompt else None
        source = fetch_prompt(tracking_uri(self.path), str(prompt)) if str(prompt).startswith(SCHEME) else file
        with self._open() as home:
            baseline = new(home, name, source, reason, options)
            if os.environ.get("MLFLOW_TRACKING_URI"):  # The lab's own database is not made for this alone.
                self._mirror(home, MirrorUpdate(live=[name]))
            return baseline

    @takes_options
    def rebaseline(self, name: str, reason: str, *, options: BaselineOptions) -> NewVersion:
        """Replace the baseline with the files as they are now.

        It is for a first version that was set up wrongly. After a later one has gone live, each change needs the gate.
        """
        with self._open() as home:
            return rebaseline(home, name, reason, options)

    def accept_code(self, name: str, reason: str) -> Decision:
        """Record an edit to an external agent's code, for `status --check`."""
        with self._open() as home:
            return accept_code(home, name, reason)

    @takes_options
    def run(
        self, name: str, *, input: str | None = None, inputs: Mapping[str, str] | None = None, options: Selection
    ) -> Run:
        """Run a version on open tasks, or on one `input` with its named `inputs`, and see where it fails."""
        with self._open() as home:
            if input is not None or inputs:
                result = run.run_input(home, name, input or "", inputs or {}, options)
            else:
                result = run.run(home, name, options)
            self._mirror(home, MirrorUpdate(runs=[result.run]))
            return result

    @takes_options
    def side_by_side(self, first: str, second: str, *, only: str | None = None, options: Selection) -> SideBySide:
        """Compare two versions or runs on open tasks. `only` is `fixed`, `broken`, `errored` or `same`."""
        with self._open() as home:
            return side_by_side(home, *run_both(home, (first, second), options), only)

    def runs(self, name: str, most: int = 100) -> list[Run]:
        """The capacity's latest runs on this machine."""
        with self._open() as home:
            return run.latest_runs(home, name, most)

    def traces(self, run: str, most: int = 200, *, skip: int = 0) -> RunTraces:
        """The attempts at `most` tasks of one run, after the first `skip`, with their transcripts."""
        with self._open() as home:
            return traces_of(home, run, most, skip)

    @takes_options
    def propose(self, name: str, reason: str, *, options: ProposeOptions) -> NewVersion:
        """Commit the working copy as a candidate."""
        with self._open() as home:
            return propose(home, name, reason, options)

    @takes_options
    def evolve(self, name: str, *, options: evolve.EvolveOptions) -> evolve.Evolved:
        """Search for a better version, step by step, and gate it once."""
        with self._open() as home:
            result = evolve.evolve(home, name, options)
            labels = [result.candidate] if result.candidate else [step.version for step in result.steps]
            self._mirror(home, MirrorUpdate(versions=[f"{result.capacity}@{label}" for label in labels]))
            return result

    @takes_options
    def gate(self, version: str, *, reason: str = "", options: GateOptions) -> Verdict:
        """Run the seven checks on a candidate. A verdict that does not pass is returned, not raised."""
        with self._open() as home:
            verdict = gate.gate(home, version, reason, options)
            self._mirror(home, MirrorUpdate(versions=[f"{verdict.capacity}@{verdict.version}"]))
            return verdict

    @takes_options
    def gate_dry_run(self, version: str, *, options: GateOptions) -> Forecast:
        """Forecast a gate's calls, its cost and the gain that it can show. Nothing is spent or recorded."""
        with self._open() as home:
            return gate.plan_gate(home, version, options)

    def approve(
        self,
        version: str,
        reason: str = "",
        *,
        working_copy: bool = False,
        share: float | None = None,
        offline: bool = False,
    ) -> Decision:
        """Make a version that passed the gate live, or roll it out."""
        with self._open() as home:
            version = matching_working_copy(home, home.registry.find(version).capacity) if working_copy else version
            decision = approve(home, version, reason, share=share, offline=offline)
            self._mirror(home, MirrorUpdate(live=[decision.capacity]))
            return decision

    @takes_options
    def outcomes(self, name: str, file: str | Path, *, options: OutcomeOptions) -> Outcomes:
        """Read a rollout's results from your logs, and test them.

        The columns are unit, version, score and time. Read new logs as often as you like: each unit counts once.
        """
        with self._open() as home:
            return outcomes(home, name, Path(file), options)

    @takes_options
    def monitor(self, name: str, *, options: MonitorOptions) -> Monitoring:
        """Run the live version afresh, and compare it with its record.

        On a drop or a changed model, the command exits with 1.
        """
        with self._open() as home:
            return monitor(home, name, options)

    def reject(self, version: str, reason: str = "") -> Decision:
        """Close a candidate. It stays on record."""
        with self._open() as home:
            return reject(home, version, reason)

    def rollback(self, name: str, reason: str = "", *, to: str | None = None) -> Decision:
        """End a rollout, or return to an earlier version. It calls no model."""
        with self._open() as home:
            decision = rollback(home, name, to, reason)
            self._mirror(home, MirrorUpdate(live=[decision.capacity]))
            return decision

    def restore(self, name: str) -> Decision:
        """Put a version's files in the working copy. Your edits move to .kept/."""
        with self._open() as home:
            return restore(home, name)

    def rebase(self, version: str, *, edit: bool = False) -> NewVersion:
        """Carry a candidate onto the live version, as a new candidate."""
        with self._open() as home:
            return rebase(home, version, edit)

    def show(self, name: str, *, at: str | None = None) -> Shown:
        """Show one version and its track record, or the one live at a date."""
        with self._open() as home:
            return show(home, name, at)

    def diff(self, name: str, other: str | None = None) -> Diff:
        """Show your edits, a version's change, or two versions' difference."""
        with self._open() as home:
            return diff(home, name, other)

    def why(self, name: str) -> Story:
        """The story of a version: who proposed it, on what evidence, its verdict and its approval."""
        with self._open() as home:
            return story(home, home.registry.find(name))

    def why_line(self, name: str, text: str, *, at: str | None = None) -> LineSearch:
        """Which versions added, reworded or removed a line, and when it was live."""
        with self._open() as home:
            return why_line(home, name, text, at)

    def blame(self, name: str) -> Blame:
        """Show the version and the reason behind each line."""
        with self._open() as home:
            return blame(home, name)

    def verify(self) -> verify.Verification:
        """Recheck the history, and recompute every verdict."""
        with opened(self.path, self._observer, recheck=True) as home:
            return verify.verify(home)

    @takes_options
    def audit(self, name: str, *, options: AuditOptions) -> audit.Audit:
        """List every version that was live: when, why, and on whose approval."""
        with self._open() as home:
            return audit.measure(home, name, options.value, options) if options.measure else audit.audit(home, name)

    @takes_options
    def ablate(self, name: str, *, options: experiments.AblateOptions) -> Ablation:
        """Measure what each part of a version contributes, on the open tasks."""
        with self._open() as home:
            return experiments.run_ablation(home, name, options)

    @takes_options
    def experiment(self, plan: str | Path, *, options: experiments.ExperimentOptions) -> Experiment:
        """Compare designs under one budget, on open tasks.

        The plan is in ablations/, is a file, or comes with tec: matched-sampling, diversity, context-policy, memory,
        critical-path, delegation, auto-design, claiming or kernel.
        """
        path = options.plot or self.path / ".tec" / "plots" / f"{Path(plan).stem}.svg"
        study.require_drawable(path)
        with self._open() as home:
            result = experiments.experiment(home, plan, options)
        study.draw(result, path)
        return result.but(plot=str(path))

    def match(self, text: str) -> Match:
        """Pick the live capacity that suits a task, and say why."""
        with self._open() as home:
            return Matcher(profiles(home, OPEN_SPLITS)).match(text)

    @takes_options
    def match_measure(self, *, options: MatchOptions) -> MatchTrial:
        """Run tasks to measure how well `match` picks."""
        with self._open() as home:
            return measure_matching(home, options)

    def export(self, name: str, folder: str | Path) -> Manifest:
        """Write a version to a folder that needs no lab."""
        with self._open() as home:
            return export(home, name, Path(folder))

    def report(self, version: str, format: str = "md") -> str:
        """A version's verdict as text, in the format `md`, `html` or `junit`."""
        if format not in REPORTS:
            raise BadInput(f"There is no format {format!r}.", f"Choose from: {', '.join(REPORTS)}.")
        with self._open() as home:
            told = story(home, home.registry.find(version))
            if format == "html":
                return report_page(home, told)
        return markdown(told) if format == "md" else junit(told)

    def push(self, remote: str | None = None) -> Exchange:
        """Send the ledger to a git remote. No branch there is touched."""
        with self._open() as home:
            return push(home, remote)

    def pull(self, remote: str | None = None, *, theirs: bool = False) -> Exchange:
        """Fetch the team's ledger, verify it, and join it with yours."""
        with self._open() as home:
            result = pull(home, remote, theirs)
            if theirs:  # A withdrawn approval may have moved the alias.
                self._mirror(home, MirrorUpdate(live=list(result.live)))
            return result

    def mlflow_sync(self) -> Synced:
        """Write all that the mirror lacks. It can be run again."""
        with self._open():
            return sync_mirror(self.path)
