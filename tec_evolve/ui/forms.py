"""The work of the page's forms. It runs behind the page, and once, however often a form is sent."""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

from flask import request

from tec_evolve.api import Lab
from tec_evolve.core.attempt import Observer, Spend
from tec_evolve.core.errors import BadInput, TecError, Unfinished
from tec_evolve.host.secrets import without_credentials
from tec_evolve.lab.decide import Decision
from tec_evolve.lab.home import Home
from tec_evolve.lab.share.checkout import opened
from tec_evolve.mirror import MirrorUpdate, update_mirror

logger = logging.getLogger(__name__)

Work = Callable[[Home], Decision | None]

# Work that takes longer goes on behind a page that says so.
WAIT_SECONDS = 1


@dataclass(eq=False)
class FormJob(Observer):
    reason: str
    """As it was typed, to offer again after a refusal."""
    decision: Decision | None = None
    refusal: TecError | None = None
    warnings: list[str] = field(default_factory=list)
    progress: str = ""
    is_mirroring: bool = False
    done: threading.Event = field(default_factory=threading.Event)
    _stage: tuple[str, int] = ("", 0)
    _attempts: int = 0

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def stage(self, title: str, attempts: int) -> None:
        self._stage, self._attempts = (title, attempts), 0

    def advance(self, spent: Spend) -> None:
        title, attempts = self._stage
        self._attempts += 1
        self.progress = f"{title}: {self._attempts:,} of {attempts:,}"

    def snapshot(self) -> "FormJob":
        return replace(self, done=self.done if self.done.is_set() else threading.Event())

    @property
    def is_busy(self) -> bool:
        return not self.done.is_set() or self.is_mirroring


class FormJobs:
    """The work of each form that was sent, by the form's ticket."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._jobs: dict[str, FormJob] = {}
        self._latest: FormJob | None = None
        self._lock = threading.Lock()

    def open_lab(self, observer: Observer | None = None) -> AbstractContextManager[Home]:
        return opened(self._lab.path, observer or Observer())

    def find(self, ticket: str) -> FormJob | None:
        return self._jobs.get(ticket)

    def typed_reason(self, job: FormJob | None) -> str:
        """Only until the next form is sent, so that going back never offers an old reason for a new decision."""
        return job.reason if job and job.refusal and job is self._latest else ""

    def page_values(self) -> dict[str, Any]:
        """A copy of the job, made before the lab is read: a page never says that work is done, and shows it undone."""
        job = self.find(request.args.get("job", ""))
        return {"job": job and job.snapshot(), "reason": self.typed_reason(job), "ticket": secrets.token_hex(8)}

    def submit(self, ticket: str, reason: str, work: Work) -> None:
        with self._lock:
            job = self._jobs.get(ticket)
            if not job or job.refusal:
                job = self._jobs[ticket] = self._latest = FormJob(reason)
                threading.Thread(target=self._carry_out, args=(job, work), daemon=True).start()
        job.done.wait(WAIT_SECONDS)

    def _carry_out(self, job: FormJob, work: Work) -> None:
        try:
            with self.open_lab(job) as home:
                job.decision = work(home)
                job.is_mirroring = bool(job.decision and job.decision.action != "rejected" and home.is_mirrored)
        except TecError as error:
            job.refusal = error
        except Exception as error:  # Nobody would see it in this thread, and the page would wait for ever.
            logger.debug("The page's work was stopped by %s", type(error).__name__)
            job.refusal = Unfinished(without_credentials(str(error)), "Mend that, and try again.")
        job.done.set()
        if job.decision and job.is_mirroring:
            update_mirror(self._lab.path, MirrorUpdate(live=[job.decision.capacity]), job.warn)
            job.is_mirroring = False


def form_with(*fields: str) -> dict[str, str]:
    if missing := [name for name in fields if name not in request.form]:
        raise BadInput(
            f"This request lacks fields that the page's form sends: {', '.join(missing)}. Nothing was done.",
            "Use the page's buttons. In a program, use `tec approve`, `tec reject` or `tec rollback`.",
        )
    return request.form.to_dict()
