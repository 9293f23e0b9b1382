"""A version line by line."""

from flask import Blueprint

from tec_evolve.api import Lab
from tec_evolve.lab.history.worth import worth
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs


def blueprint(lab: Lab, jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("lines", __name__)

    @routes.get("/<name>/<label>/blame")
    def blame(name: str, label: str) -> str:
        return page("blame", root=root, blame=lab.blame(f"{name}@{label}"))

    @routes.get("/<name>/<label>/worth")
    def lines_worth(name: str, label: str) -> str:
        with jobs.open_lab() as home:
            return page("worth", root=root, worth=worth(home, home.registry.find(f"{name}@{label}")))

    return routes
