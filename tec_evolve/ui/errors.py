"""Every error is a page that says what to do, and that gives back what was typed."""

from urllib.parse import parse_qsl

from flask import Flask, abort, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge, SecurityError

from tec_evolve.core.errors import TecError
from tec_evolve.report.pages.html import page
from tec_evolve.ui.deciding import MAX_REASON_CHARS
from tec_evolve.ui.forms import FormJobs, typed_in, unforeseen

MAX_FORM_BYTES = 100_000
# So much of a form that is too large is still read, to give its text back.
MAX_KEPT_BYTES = 5_000_000
OLD_ADDRESS = TecError(
    "This address is out of date, or incomplete, so nothing was shown or recorded.",
    "The review page gets a new address each time that it starts. Open the one that `tec ui` printed last.",
)
BY_STATUS = {
    403: TecError(
        "This form did not come from the review page, so nothing was recorded.",
        "Open the page, and use its buttons. In a program, use `tec approve`, `tec reject` or `tec rollback`.",
    ),
    404: TecError("There is no such page.", "Check the address, or start from the queue."),
    405: TecError("This page does not take that kind of request, so nothing was recorded.", "Use the page's buttons."),
    413: TecError(
        f"This form is over {MAX_FORM_BYTES // 1000} kB, so nothing was recorded.",
        f"Go back, and send a shorter text. A reason may have up to {MAX_REASON_CHARS:,} characters.",
    ),
}
UNREADABLE = TecError("This request could not be read, so nothing was recorded.", "Load the page again, and retry.")


def explain_errors(app: Flask, jobs: FormJobs, root: str) -> None:
    def message(error: TecError) -> str:
        if not request.path.startswith(f"{root}/"):  # Whoever lacks the token must not learn it from a link.
            return page("message", root=None, error=OLD_ADDRESS, typed=_typed(), is_cut=_is_cut())
        job = jobs.page_values()["job"]
        typed = _typed() or (job.unrecorded if job else {})
        return page("message", root=root, error=error, typed=typed, is_cut=_is_cut())

    @app.before_request
    def require_own_origin() -> None:
        if request.method == "POST" and not _is_own_form():
            abort(403)

    @app.errorhandler(SecurityError)
    def wrong_host(error: SecurityError) -> tuple[str, int]:
        return page("message", root=None, error=OLD_ADDRESS, typed={}, is_cut=False), 400

    @app.errorhandler(HTTPException)
    def bad_request(error: HTTPException) -> tuple[str, int]:
        status = error.code or 400
        return message(BY_STATUS.get(status, UNREADABLE)), status

    @app.errorhandler(TecError)
    def refused(error: TecError) -> tuple[str, int]:
        return message(error), 409 if request.method == "POST" else 404

    @app.errorhandler(Exception)
    def failed(error: Exception) -> tuple[str, int]:
        return message(unforeseen(error)), 500


def _is_own_form() -> bool:
    return request.origin == request.host_url.rstrip("/")


def _is_cut() -> bool:
    return (request.content_length or 0) > MAX_KEPT_BYTES


def _typed() -> dict[str, str]:
    """What another site sends is never shown."""
    if request.method != "POST" or not _is_own_form():
        return {}
    size = request.content_length or 0
    if size > MAX_FORM_BYTES:  # Flask has left it unread.
        start = request.input_stream.read(min(size, MAX_KEPT_BYTES))
        return typed_in(dict(parse_qsl(start.decode(errors="replace"))))
    try:
        return typed_in(request.form.to_dict())
    except RequestEntityTooLarge:  # It stated no length.
        return {}
