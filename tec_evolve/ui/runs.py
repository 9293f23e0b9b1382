"""Runs and their attempts."""

from flask import Blueprint

from tec_evolve.lab.improve.run import find_run, latest_runs, notes_on, traces_of
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import TASKS_PER_PAGE, Paging
from tec_evolve.ui.tasks import task_values

RUNS_LISTED = 100


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("runs", __name__)

    @routes.get("/<name>/runs")
    def runs(name: str) -> str:
        with jobs.open_lab() as home:
            return page("runs", root=root, name=name, stored=latest_runs(home, name, RUNS_LISTED))

    @routes.get("/<name>/runs/<run_id>")
    def run(name: str, run_id: str) -> str:
        with jobs.open_lab() as home:
            paging = Paging.asked(len(find_run(home, run_id).tasks))
            traces = traces_of(home, run_id, TASKS_PER_PAGE, skip=paging.start)
        return page("run", root=root, paging=paging, **dict(traces))

    @routes.get("/<name>/runs/<run_id>/<task_id>")
    def task(name: str, run_id: str, task_id: str) -> str:
        values = jobs.page_values() | {"root": root, "name": name}
        with jobs.open_lab() as home:
            run = find_run(home, run_id)
            values |= task_values(home, run.suite, task_id, run.run)
            return page("run_task", run=run, notes=notes_on(home, run), **values)

    return routes
