"""The queue, and a version with its decision."""

from flask import Blueprint
from werkzeug import Response

from tec_evolve.lab.history.search_tree import running_searches
from tec_evolve.lab.history.status import status
from tec_evolve.lab.history.versions import story
from tec_evolve.report.pages.html import page
from tec_evolve.report.pages.version import version_page
from tec_evolve.ui.deciding import FIELDS, DecisionForm, carry_out
from tec_evolve.ui.forms import FormJobs, form_with


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("versions", __name__)

    @routes.get("/")
    def queue() -> str:
        with jobs.open_lab() as home:
            running = {name: running_searches(home, name) for name in home.registry.capacity_names}
            return page("queue", root=root, status=status(home, None), running=running)

    @routes.get("/<name>/<label>")
    def version(name: str, label: str) -> tuple[str, int]:
        values = jobs.page_values()
        was_refused = values["job"] and values["job"].refusal
        with jobs.open_lab() as home:
            told = story(home, home.registry.find(f"{name}@{label}"))
            shown = version_page(home, told, root, form=DecisionForm.of(home, told, values["job"]), **values)
        return shown, 409 if was_refused else 200

    @routes.post("/<name>/<label>")
    def decide_on(name: str, label: str) -> Response:
        form = form_with(*FIELDS)
        # By its commit, because a pull may have given the label to another version since the page was shown.
        reference = f"{name}@{form['commit']}"
        with jobs.open_lab() as home:
            label = home.registry.find(reference).label
        return jobs.submit(lambda home: carry_out(home, reference, form), f"{root}/{name}/{label}")

    return routes
