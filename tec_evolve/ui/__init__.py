"""The review page: a server on loopback that shows the lab, and decides as the commands do."""

import logging
import secrets
import socket
import zlib

from flask import Flask, Response
from werkzeug.serving import BaseWSGIServer, make_server

from tec_evolve.api import Lab
from tec_evolve.report.pages.html import POLICY
from tec_evolve.ui import compare, lineage, lines, runs, searches, tasks, versions
from tec_evolve.ui.errors import MAX_FORM_BYTES, explain_errors
from tec_evolve.ui.forms import FormJobs

LOOPBACK = "127.0.0.1"
# Under the ports that systems hand out by themselves.
USUAL_PORTS = range(20_000, 30_000)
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
    jobs = FormJobs(lab)
    for pages in (versions, lineage, lines, runs, compare, searches, tasks):
        app.register_blueprint(pages.blueprint(jobs, root), url_prefix=root)
    explain_errors(app, jobs, root)

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response

    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log of requests would show the token.
    server = make_server(LOOPBACK, port, app, threaded=True)
    return server, f"http://{LOOPBACK}:{server.server_port}{root}/"


def usual_port(lab: Lab) -> int:
    """The same for a lab each time, so that a tab left open over a restart gets an answer. If it is taken, 0."""
    port = USUAL_PORTS[zlib.crc32(bytes(lab.path)) % len(USUAL_PORTS)]
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return 0
    return port
