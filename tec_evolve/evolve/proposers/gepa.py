"""GEPA's search over the prompt. It needs per-task scores, so its validation tasks come from train, not select."""

from collections.abc import Iterator
from typing import Any

from tec_evolve.core.capacity import PROMPT, Capacity
from tec_evolve.core.errors import BadInput, TecError
from tec_evolve.core.task import Task
from tec_evolve.evolve.brief import Brief, Edit, NoEdit

# Its authors advise a budget of 15 to 30 times the validation set.
CALLS_PER_VALIDATION_TASK = 15


def propose(brief: Brief) -> Iterator[Edit]:
    try:
        import gepa
    except ImportError:
        raise BadInput("The gepa proposer needs GEPA.", "Install tec-evolve with its `gepa` extra.") from None
    size = max(1, min(len(brief.train) // 2, brief.calls_allowed // CALLS_PER_VALIDATION_TASK))
    adapter, seed = _Adapter(brief), {PROMPT: brief.capacity.prompt}
    result = gepa.optimize(
        seed,
        trainset=brief.train[size:] or brief.train,
        valset=brief.train[:size],
        adapter=adapter,
        reflection_lm=adapter.reflect,
        # It finishes the iteration that it is in.
        max_metric_calls=max(1, brief.calls_allowed - size),
        stop_callbacks=lambda state: adapter.fault is not None,
        logger=adapter,
    )
    if isinstance(adapter.fault, TecError) or result.best_candidate == seed:
        raise adapter.fault or NoEdit("GEPA found no better prompt")
    yield Edit(
        adapter.capacity(result.best_candidate), f"rewrite the prompt with GEPA, best of {len(result.candidates)}"
    )


class _Adapter:
    propose_new_texts = None

    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self.fault: Exception | None = None
        """GEPA swallows what goes wrong in a reflection, so it is kept here."""

    def capacity(self, candidate: dict[str, str]) -> Capacity:
        return self._brief.capacity.with_files({PROMPT: candidate[PROMPT].encode()})

    def evaluate(self, batch: list[Task], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        from gepa import EvaluationBatch

        capacity = self.capacity(candidate)
        runnable = capacity.placeholders == self._brief.capacity.placeholders
        found = {outcome.task.id: outcome for outcome in self._brief.run(capacity, batch)} if runnable else {}
        # GEPA has no notion of an error. A zero can only mislead its search; the race and the gate score afresh.
        outcomes = [found.get(task.id) for task in batch]
        return EvaluationBatch(
            outcomes, [one.score if one else 0.0 for one in outcomes], outcomes if capture_traces else None
        )

    def make_reflective_dataset(
        self, candidate: Any, batch: Any, components: list[str]
    ) -> dict[str, list[dict[str, str]]]:
        outcomes = filter(None, batch.trajectories)
        return {
            PROMPT: [
                {"Inputs": one.task.text, "Generated Outputs": one.reply, "Feedback": one.feedback or "Right."}
                for one in outcomes
            ]
        }

    def reflect(self, prompt: Any) -> str:
        try:
            return self._brief.ask([{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt)
        except (NoEdit, TecError) as fault:
            self.fault = fault
            raise

    def log(self, message: str) -> None:
        """Silent: the progress bar owns the terminal."""
