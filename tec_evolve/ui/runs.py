"""Runs and their attempts."""

from flask import Blueprint

from tec_evolve.api import Lab
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import TASKS_PER_PAGE, Paging


def blueprint(lab: Lab, jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("runs", __name__)

    @routes.get("/<name>/runs")
    def runs(name: str) -> str:
        return page("runs", root=root, name=name, stored=lab.runs(name))

    @routes.get("/<name>/runs/<run_id>")
    def run(name: str, run_id: str) -> str:
        paging = Paging.asked(len(lab.traces(run_id, 0).run.tasks))
        return page("run", root=root, paging=paging, **dict(lab.traces(run_id, TASKS_PER_PAGE, skip=paging.start)))

    return routes
