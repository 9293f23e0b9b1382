"""The review page: a server on loopback that shows the lab, and decides as the commands do."""

import logging
import secrets

from flask import Flask, Response, abort, request
from werkzeug.serving import BaseWSGIServer, make_server

from tec_evolve.api import Lab
from tec_evolve.core.errors import TecError
from tec_evolve.host.cache import MOST_FOR_A_SERVER, Cache
from tec_evolve.report.pages.html import POLICY, page
from tec_evolve.ui import compare, lineage, lines, runs, searches, versions
from tec_evolve.ui.forms import FormJobs

LOOPBACK = "127.0.0.1"
MAX_FORM_BYTES = 100_000
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def serve(lab: Lab, port: int) -> tuple[BaseWSGIServer, str]:
    """The server, not started yet, and its address. Every path begins with a token that other sites cannot guess."""
    root, app = f"/{secrets.token_urlsafe(18)}", Flask(__name__, static_folder=None)
    app.config.update(MAX_CONTENT_LENGTH=MAX_FORM_BYTES, TRUSTED_HOSTS=[LOOPBACK, "localhost"])
    cache = Cache(MOST_FOR_A_SERVER)
    lab, jobs = lab._with_cache(cache), FormJobs(lab, cache)
    for pages in (versions, lineage, lines, runs, compare, searches):
        app.register_blueprint(pages.blueprint(lab, jobs, root), url_prefix=root)

    @app.before_request
    def require_own_origin() -> None:
        if request.method == "POST" and request.origin != request.host_url.rstrip("/"):
            abort(403)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    @app.errorhandler(TecError)
    def explain(error: TecError) -> tuple[str, int]:
        return page("message", root=root, error=error), 409 if request.method == "POST" else 404

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log of requests would show the token.
    server = make_server(LOOPBACK, port, app, threaded=True)
    return server, f"http://{LOOPBACK}:{server.server_port}{root}/"
