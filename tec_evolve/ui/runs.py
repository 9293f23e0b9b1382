"""Runs and their attempts."""

from flask import Blueprint

from tec_evolve.api import Lab
from tec_evolve.lab.improve.run import find_run, notes_on
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import TASKS_PER_PAGE, Paging
from tec_evolve.ui.tasks import task_values


def blueprint(lab: Lab, jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("runs", __name__)

    @routes.get("/<name>/runs")
    def runs(name: str) -> str:
        return page("runs", root=root, name=name, stored=lab.runs(name))

    @routes.get("/<name>/runs/<run_id>")
    def run(name: str, run_id: str) -> str:
        paging = Paging.asked(len(lab.traces(run_id, 0).run.tasks))
        return page("run", root=root, paging=paging, **dict(lab.traces(run_id, TASKS_PER_PAGE, skip=paging.start)))

    @routes.get("/<name>/runs/<run_id>/<task_id>")
    def task(name: str, run_id: str, task_id: str) -> str:
        values = jobs.page_values() | {"root": root, "name": name}
        with jobs.open_lab() as home:
            run = find_run(home, run_id)
            values |= task_values(home, run.suite, task_id, run.run)
            return page("run_task", run=run, notes=notes_on(home, run), **values)

    return routes
