"""A version line by line."""

from flask import Blueprint

from tec_evolve.api import Lab
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs


def blueprint(lab: Lab, jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("lines", __name__)

    @routes.get("/<name>/<label>/blame")
    def blame(name: str, label: str) -> str:
        return page("blame", root=root, blame=lab.blame(f"{name}@{label}"))

    return routes
