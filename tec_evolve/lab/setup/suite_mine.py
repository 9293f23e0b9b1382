"""tec suite mine: make a suite of the commits in a repository's history."""

import os
from contextlib import closing
from functools import partial
from pathlib import PurePosixPath
from typing import NoReturn

from pydantic import Field

from tec_evolve.core.attempt import Ending
from tec_evolve.core.environment import EnvironmentSpec, ProjectSpec
from tec_evolve.core.errors import AttemptError, BadInput, Refused, Unfinished
from tec_evolve.core.record import Record, digest
from tec_evolve.core.replies import without_reasoning
from tec_evolve.core.task import Message, Split
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import count
from tec_evolve.engine.runner import Runner
from tec_evolve.host import sandbox
from tec_evolve.host.files import checked_name
from tec_evolve.host.sandbox.project import NODE_MODULES, Checkout
from tec_evolve.host.workspace import task_blobs
from tec_evolve.lab.home import Home
from tec_evolve.lab.options import OptionalPath, Paths, RunOptions, option
from tec_evolve.lab.setup.suite_attach import attached_where_plain
from tec_evolve.lab.setup.suite_import import existing_suite
from tec_evolve.lab.setup.suite_options import ShareOptions
from tec_evolve.lab.setup.suite_save import SuiteSummary, save, summary
from tec_evolve.models.request import Request
from tec_evolve.suites.grouping import USUAL_SHARES
from tec_evolve.suites.mining.checks import Checker
from tec_evolve.suites.mining.history import Repository
from tec_evolve.suites.mining.miner import Miner
from tec_evolve.suites.mining.packages import import_roots, package_names
from tec_evolve.suites.mining.related import grouped
from tec_evolve.suites.mining.runners import ProjectCommand
from tec_evolve.suites.reading.folders import TEST_MEMORY_MB
from tec_evolve.suites.suite import Suite, SuiteFile
from tec_evolve.suites.verifiers import VerifierContext

WORK = ".tec/mining"


class MineOptions(ShareOptions):
    test: str = option("", 'The command that runs the tests, such as "pytest -q". Required.', "COMMAND")
    repo: OptionalPath = option(None, "The repository. Default: the one that the lab is in.", "DIR")
    limit: int = option(100, "Stop when this many of the newest commits are tasks.", ge=1)
    model: str | None = option(None, "It writes the instructions. Default: the commits' messages.", "MODEL")
    report: str = option("", "The JUnit report that the command writes. pytest and `node --test` need none.", "FILE")
    venv: OptionalPath = option(None, "The tests' virtual environment. Default: the repository's .venv.", "DIR")
    setup: str = option("", "Run in the workspace before the agent, and again before the tests.", "COMMAND")
    mount: Paths = option((), "A further folder that the tests may read; repeat it for more.", "DIR")
    timeout: float = option(600, "The most seconds for one run of the tests.", "N", gt=0)
    repeats: int = option(2, "Runs before and after each change, to find flaky tests.", ge=1)
    split: Split | None = option(None, "Put every new task in this split.")
    concurrency: int | None = option(None, "Commits at once. Default: one for each core.", ge=1, le=1024)
    max_cost: float | None = option(None, "The most that --model may cost. Default: 10.", "DOLLARS", gt=0)


class Mined(Record):
    suite: SuiteSummary
    commits: int = Field(description="How many were read")
    dropped: dict[str, int] = Field(description="How many made no task, by reason")
    reached_limit: bool


def mine(home: Home, name: str, options: MineOptions) -> Mined:
    checked_name(name, "suite")
    command, shares = _command(options), options.stated_shares
    sandbox.require(home.settings.allow_unsandboxed, "The tests of old commits are to be run")
    work = home.root / WORK
    with (
        closing(Repository(options.repo or home.root, task_blobs(work))) as repository,
        home.running(None, RunOptions().but(cost=options.max_cost)) as runner,
    ):
        old = existing_suite(home, name)
        file = _suite_file(home, repository, command, options, old)
        file = file.but(shares=shares or file.shares or USUAL_SHARES)  # Mined suites are too small to leave to a hash.
        context = _context(home, runner, file.environment)
        checker = Checker(repository, command, options.setup, file.verifier, context, options.repeats)
        home.observer.stage("Running the tests at HEAD", 1)
        try:
            if checker.head.warning:
                home.observer.warn(checker.head.warning)
            home.observer.stage("Mining tasks", options.limit)
            ask = partial(_ask, runner, options.model) if options.model else None
            meter = runner.gateway.meter
            miner = Miner(checker, task_blobs(home.root), ask, lambda: home.observer.advance(meter.spent))
            known = {str(task.metadata.get("commit")) for task in old.tasks} if old else set()
            miner.mine(options.limit, known, options.concurrency or os.cpu_count() or 1)
        except AttemptError as error:
            raise Unfinished(str(error), "Run the command again; the work is kept.") from None
    dropped = dict(miner.dropped.most_common())
    if not miner.found and not old:
        reasons = [f"{size:>6,}  {reason}" for reason, size in dropped.items()]
        raise BadInput("\n".join([f"No commit of {repository.root} makes a task. Each was dropped:", *reasons]))
    return Mined(
        suite=_saved(home, name, file, miner, options.split),
        commits=miner.found + miner.dropped.total(),
        dropped=dropped,
        reached_limit=miner.found >= options.limit,
    )


def _command(options: MineOptions) -> ProjectCommand:
    command = ProjectCommand(options.test.strip(), options.report)
    if not command.words:
        raise BadInput("There is no test command.", 'Name yours, as in --test "pytest -q".')
    report = PurePosixPath(options.report)
    if options.report and (report.is_absolute() or ".." in report.parts or not report.parts):
        raise BadInput(f"--report {report} is not a file inside the repository.", "Give its path from the top folder.")
    return command


def _suite_file(
    home: Home, repository: Repository, command: ProjectCommand, options: MineOptions, old: Suite | None
) -> SuiteFile:
    head = repository.snapshot(repository.head)
    for mount in options.mount:
        if not mount.exists() or repository.root.is_relative_to(mount.resolve()):
            raise BadInput(f"--mount {mount} does not exist, or holds the repository and so every fix.")
    mounts = [os.path.relpath(mount.resolve(), repository.root) for mount in options.mount]
    if (repository.root / NODE_MODULES).is_dir():
        mounts.append(NODE_MODULES)
    project = ProjectSpec(
        folder=os.path.relpath(repository.root, home.root),
        import_roots=import_roots(head),
        packages=package_names(repository, head),
        mounts=mounts,
    )
    usual = [repository.root / name for name in (".venv", "venv") if (repository.root / name / "pyvenv.cfg").exists()]
    venv = next((os.path.relpath(path.absolute(), home.root) for path in (options.venv, *usual) if path), None)
    checkout = Checkout(repository.root, project, sandbox.venv_at(home.root, venv))
    project = project.but(programs=list(filter(checkout.has_program, command.programs)))
    if not old:
        verifier = VerifierSpec(kind="commit_tests", seconds=options.timeout, memory_mb=TEST_MEMORY_MB)
        return SuiteFile(verifier=verifier, environment=EnvironmentSpec(venv=venv, project=project, offline=True))
    environment = old.spec.environment
    if not environment.project or environment.project.folder != project.folder:
        raise Refused(f"{old.name} was not mined from {repository.root}.", "Choose another name.")
    if options.venv and venv != environment.venv:
        raise Refused(f"{old.name} has another --venv.", f"Change it with `tec suite amend {old.name}`.")
    for field in ("import_roots", "packages", "programs", "mounts"):  # The older tasks still need theirs.
        both = [*getattr(environment.project, field), *getattr(project, field)]
        project = project.but(**{field: list(dict.fromkeys(both))})
    return old.spec.but(environment=environment.but(project=project))


def _context(home: Home, runner: Runner, environment: EnvironmentSpec) -> VerifierContext:
    """As an attempt's verifier gets it, but in the folder for this work."""
    project, venv = environment.project, environment.venv
    return VerifierContext(
        home.root / WORK,
        _no_judge,
        runner.gateway.cancelled,
        home.settings.allow_unsandboxed,
        venv=str(home.root / venv) if venv else None,
        project=project and project.but(folder=str(home.root / project.folder)),
    )


def _no_judge(*request: object) -> NoReturn:
    raise AttemptError("A commit's tests have no judge.")


def _ask(runner: Runner, model: str, messages: list[Message]) -> str:
    key = digest("mine", model, messages)
    reply = runner.journal.step(key)
    if not reply:
        reply = runner.gateway.complete(Request(model, messages))
        runner.journal.keep_step(key, reply)
    return without_reasoning(reply.text) if reply.ending == Ending.COMPLETE else ""


def _saved(home: Home, name: str, file: SuiteFile, miner: Miner, split: Split | None) -> SuiteSummary:
    with home.registry.editing():
        old = existing_suite(home, name)
        tasks = {task.id: task for task in old.tasks} if old else {}
        new = [task.but(split=split) for task in reversed(miner.tasks) if task.id not in tasks]
        reason = f"Mine {count(len(new), 'task')} from the history up to {miner.checker.repository.head[:10]}"
        notes = save(home, Suite(name, file, grouped([*tasks.values(), *new])), "add", reason)
    return attached_where_plain(home, summary(home, name).but(added=len(new), notes=notes))
