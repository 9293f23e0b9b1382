"""The work of the page's forms. It runs behind the page, and once, however often a form is sent.

A view calls `page_values` before it reads the lab. Its form sends the `ticket`, and may send an `action`.
The POST returns `submit(...)`, which leads back to the view, where `job_banner` says how the work went.
"""

import logging
import secrets
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, urlencode

from flask import redirect, request
from werkzeug import Response

from tec_evolve.api import Lab
from tec_evolve.core.attempt import Observer, Spend
from tec_evolve.core.errors import BadInput, TecError, Unfinished
from tec_evolve.core.wording import is_blank
from tec_evolve.host.cache import Cache
from tec_evolve.host.secrets import without_credentials
from tec_evolve.lab.decide import Decision
from tec_evolve.lab.home import Home
from tec_evolve.lab.share.checkout import opened
from tec_evolve.mirror import MirrorUpdate, update_mirror

logger = logging.getLogger(__name__)

Work = Callable[[Home], object]

# Work that takes longer goes on behind a page that says so.
WAIT_SECONDS = 1
# The fields that people type in. What they hold is shown again whenever it was not recorded.
TYPED_FIELDS = ("reason", "note", "expected")


@dataclass(eq=False)
class FormJob(Observer):
    form: dict[str, str]
    result: object = None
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


@dataclass(frozen=True)
class SentForm:
    """One sending of a form, as a page shows it. If the form was used already, `work` is that of its first use."""

    form: dict[str, str]
    work: FormJob
    path: str
    """Of the one page that shows it."""
    is_repeat: bool
    is_done: bool = False
    is_latest: bool = True
    """No other form was sent from its page since."""

    def snapshot(self, is_latest: bool) -> "SentForm":
        is_done = self.work.done.is_set()  # First, so that the copy of finished work is whole.
        return replace(self, is_done=is_done, is_latest=is_latest, work=replace(self.work))

    @property
    def is_busy(self) -> bool:
        return not self.is_done or self.work.is_mirroring

    @property
    def refusal(self) -> TecError | None:
        return self.work.refusal if self.is_done else None

    @property
    def is_changed(self) -> bool:
        """The form was used already, with another button or text. A double click changes nothing."""
        return self.form != self.work.form

    @property
    def succeeded(self) -> bool:
        """What this sending asked for was done, by it or by the same form just before it."""
        return self.is_done and not self.refusal and not self.is_changed

    @property
    def unrecorded(self) -> dict[str, str]:
        return typed_in(self.form) if self.refusal or self.is_changed else {}

    def kept(self, name: str, action: str = "") -> str:
        """What to put in a field again: only after a refusal, and only beside the button that was pressed."""
        if self.refusal and self.is_latest and self.form.get("action", "") == action:
            return self.unrecorded.get(name, "")
        return ""


class FormJobs:
    """The forms that were sent. A ticket is used up by the first work that is not refused."""

    def __init__(self, lab: Lab) -> None:
        self._lab, self._cache = lab, Cache()
        self._by_ticket: dict[str, FormJob] = {}
        self._sent: dict[str, SentForm] = {}
        self._latest_by_path: dict[str, SentForm] = {}
        self._lock = threading.Lock()

    def open_lab(self) -> AbstractContextManager[Home]:
        """To look at. A form's work shares nothing with the pages."""
        return opened(self._lab.path, Observer(), cache=self._cache)

    def page_values(self) -> dict[str, Any]:
        """A copy of the job, made before the lab is read: a page never says that work is done, and shows it undone."""
        sent = self._sent.get(request.args.get("job", ""))
        job = None
        if sent and sent.path == request.path:
            job = sent.snapshot(is_latest=sent is self._latest_by_path[sent.path])
        return {"job": job, "ticket": secrets.token_hex(8)}

    def submit(self, work: Work, path: str, **query: str) -> Response:
        """Start the work of the form in this request, unless its ticket is used, and go to the page at `path`."""
        form, key = form_with("ticket"), secrets.token_hex(8)
        with self._lock:
            job = self._by_ticket.get(form["ticket"])
            is_repeat = bool(job and not job.refusal)
            if not job or not is_repeat:
                job = self._by_ticket[form["ticket"]] = FormJob(form)
                threading.Thread(target=self._carry_out, args=(job, work), daemon=True).start()
            self._latest_by_path[path] = self._sent[key] = SentForm(form, job, path, is_repeat)
        job.done.wait(WAIT_SECONDS)
        return redirect(f"{quote(path)}?{urlencode(query | {'job': key})}", 303)

    def _carry_out(self, job: FormJob, work: Work) -> None:
        live = []
        try:
            with opened(self._lab.path, job) as home:
                job.result = work(home)
                if isinstance(job.result, Decision) and job.result.action != "rejected" and home.is_mirrored:
                    live, job.is_mirroring = [job.result.capacity], True
        except TecError as error:
            job.refusal = error
        except Exception as error:  # Nobody would see it in this thread, and the page would wait for ever.
            job.refusal = unforeseen(error)
        job.done.set()
        if live:
            update_mirror(self._lab.path, MirrorUpdate(live=live), job.warn)
            job.is_mirroring = False


def unforeseen(error: Exception) -> TecError:
    logger.debug("The page's work was stopped by %s", type(error).__name__)
    cause = without_credentials(str(error)) or type(error).__name__
    return Unfinished(f"tec could not finish this: {cause}", "Mend that, and try again. `tec doctor` checks the lab.")


def typed_in(form: dict[str, str]) -> dict[str, str]:
    return {name: form[name] for name in TYPED_FIELDS if not is_blank(form.get(name, ""))}


def form_with(*fields: str) -> dict[str, str]:
    if missing := [name for name in fields if name not in request.form]:
        raise BadInput(
            f"This request lacks fields that the page's form sends: {', '.join(missing)}. Nothing was done.",
            "Use the page's buttons. In a program, use `tec approve`, `tec reject` or `tec rollback`.",
        )
    return request.form.to_dict()
