"""A suite: its verifier, its tasks, and which of them need other tasks' outputs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Self

from pydantic import Field, model_validator

from tec_evolve.core.environment import EnvironmentSpec, TaskEnvironment
from tec_evolve.core.errors import BadInput
from tec_evolve.core.metrics import Metric
from tec_evolve.core.record import FORMAT, Record, digest, hash_bytes
from tec_evolve.core.task import SPLITS, Split, Task
from tec_evolve.core.verdict import TaskRef
from tec_evolve.core.verifier import VerifierSpec
from tec_evolve.core.wording import command_to_add, listing
from tec_evolve.suites.normalise import NORMALISER, key_of

SHORTEST_TASK_ID = 4


def in_order(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """The names, each after all those that it depends on."""
    unknown = sorted(set().union(*needs.values()) - needs.keys())
    if unknown:
        raise BadInput(f"A task depends on {unknown[0]!r}, and no task has that id.", "Name an `id` in the same file.")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as cycle:
        raise BadInput(
            f"These tasks depend on each other in a cycle: {listing(cycle.args[1], 8)}.", "Break it."
        ) from None


class Shares(Record):
    """Of a suite's groups, in per cent."""

    train: int = Field(ge=0)
    select: int = Field(ge=0)
    heldout: int = Field(ge=0)

    @model_validator(mode="after")
    def _add_up(self) -> Self:
        if self.train + self.select + self.heldout != 100:
            raise ValueError("the shares must add up to 100")
        return self

    @property
    def by_split(self) -> dict[Split, int]:
        return {"train": self.train, "select": self.select, "heldout": self.heldout}


class SuiteFile(Record):
    """suite.yaml. It is sealed with the tasks: change it with `tec suite amend`."""

    format: int = FORMAT
    normaliser: int = NORMALISER
    verifier: VerifierSpec = Field(default_factory=VerifierSpec)
    judge: str | None = Field(None, description="The model that judges every rubric that names none of its own")
    judge_prompt: str | None = Field(None, description="Kept beside this file, in judge.md")
    metrics: list[Metric] = Field(default_factory=list, description="The first is scored by `verifier`")
    environment: EnvironmentSpec = Field(default_factory=EnvironmentSpec)
    shares: Shares | None = Field(None, description="How new tasks are split. Default: each by a hash of its input")


@dataclass(frozen=True)
class Suite:
    name: str
    spec: SuiteFile
    tasks: list[Task]

    def split(self, *splits: Split) -> list[Task]:
        return [task for task in self.tasks if task.split in splits]

    @cached_property
    def by_id(self) -> dict[str, Task]:
        return {task.id: task for task in self.tasks}

    def find(self, reference: str, splits: Sequence[Split] = SPLITS) -> Task:
        """By the start of its id, or by its input."""
        tasks, start = self.split(*splits), reference.removeprefix(f"{self.name}/").lower()
        matches = [task for task in tasks if task.id == reference]
        if not matches and len(start) >= SHORTEST_TASK_ID:
            matches = [task for task in tasks if task.id.startswith(start)]
        if not matches:
            key = key_of(Task(input=reference))
            matches = [task for task in tasks if key_of(task) == key]
        remedy = "Give a task's id, or its whole input."
        if not matches:
            where = "" if splits == SPLITS else f" in {' or '.join(splits)}"
            raise BadInput(f"{self.name} has no task {reference!r}{where}.", remedy)
        if len(matches) > 1:
            raise BadInput(f"{reference!r} fits {listing(task.id for task in matches)}.", remedy)
        return matches[0]

    @cached_property
    def heights(self) -> dict[str, int]:
        """For each task in a graph, the length of the longest chain that waits for it."""
        if not any(task.depends_on for task in self.tasks):
            return {}
        needs = {task.id: list(task.depends_on.values()) for task in self.tasks}
        heights: dict[str, int] = {}
        for task in reversed(in_order(needs)):
            for upstream in needs[task]:
                height = heights.setdefault(task, 0)
                heights[upstream] = max(heights.get(upstream, 0), height + 1)
        return heights

    @property
    def sizes(self) -> dict[str, int]:
        counts = Counter(task.split for task in self.tasks)
        return {split: counts[split] for split in SPLITS}

    @cached_property
    def contents(self) -> dict[str, bytes]:
        """One JSONL file per split that has tasks."""
        lines: dict[str, list[str]] = defaultdict(list)
        for task in self.tasks:
            lines[f"{task.split}.jsonl"].append(task.model_dump_json(exclude_defaults=True, exclude={"split"}) + "\n")
        return {name: "".join(rows).encode() for name, rows in lines.items()}

    @cached_property
    def seal(self) -> str:
        return seal_of(self.spec, self.contents)

    @property
    def is_mined(self) -> bool:
        return self.spec.environment.project is not None

    def command_to_add(self, split: Split) -> str:
        return command_to_add(self.name, self.is_mined, split)

    def verifier_of(self, task: Task) -> VerifierSpec:
        return task.verifier or self.spec.verifier

    def verifiers_of(self, task: Task) -> list[VerifierSpec]:
        """Its own, and those of the further metrics."""
        return [self.verifier_of(task), *(metric.verifier for metric in self.spec.metrics if metric.verifier)]

    def environment_of(self, task: Task) -> TaskEnvironment:
        spec, folder = self.spec.environment, task.folder
        is_tested = any(leaf.kind == "tests" for verifier in self.verifiers_of(task) for leaf in verifier.leaves())
        if folder and not (folder.container and is_tested):
            folder = folder.but(tests="")
        return TaskEnvironment(
            spec=spec,
            tools=task.tools,
            initial_state=task.initial_state,
            simulated_user=task.simulated_user,
            folder=folder,
            metadata=task.metadata if spec.python else {},
        )

    @cached_property
    def user_models(self) -> list[str]:
        model = self.spec.environment.user_model
        return [model] if model and any(task.simulated_user for task in self.tasks) else []

    @cached_property
    def verifiers(self) -> list[VerifierSpec]:
        """Every verifier that some task uses, with combinations broken into their parts."""
        distinct = {id(spec): spec for task in self.tasks for spec in self.verifiers_of(task)}
        leaves = []
        for spec in distinct.values():
            leaves += spec.leaves()
        return leaves

    @cached_property
    def judges(self) -> list[str]:
        """The models that judge its rubrics."""
        return sorted({spec.judge or self.spec.judge or "" for spec in self.verifiers if spec.kind == "rubric"})

    def reference(self, task: Task) -> TaskRef:
        return TaskRef(
            suite=self.name,
            id=task.id,
            key=key_of(task),
            group=task.group,
            split=task.split or "train",
            tags=task.tags,
            must_pass=task.must_pass,
        )


def seal_of(spec: SuiteFile, contents: dict[str, bytes]) -> str:
    """Line ends do not count: git may convert them on checkout."""
    return digest(spec, {name: hash_bytes(data.replace(b"\r\n", b"\n")) for name, data in contents.items()})


def count_groups(tasks: Iterable[Task]) -> int:
    return len({task.group for task in tasks})


def sample(tasks: Sequence[Task], most: int | None) -> list[Task]:
    """A fair sample, the same on every call, so that the journal can serve it again. Ids are hashes."""
    return sorted(tasks, key=lambda task: task.id)[:most]
