"""Two versions side by side."""

from typing import Any

from flask import Blueprint, request
from werkzeug import Response

from tec_evolve.core.errors import TecError
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.side_by_side import counts_of, listed, pair_of
from tec_evolve.lab.improve.stored_runs import run_missing, stored_comparison
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs, form_with
from tec_evolve.ui.paging import Paging


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("compare", __name__)

    @routes.get("/<name>/compare")
    def compare(name: str) -> str:
        values = jobs.page_values() | {"root": root, "name": name, "result": None, "problem": None}
        with jobs.open_lab() as home:
            live = home.registry.live(name).label
            sides = [request.args.get(key, "").strip() for key in ("a", "b")]
            values |= {"a": sides[0] or live, "b": sides[1]}
            try:
                if all(sides):
                    values |= _comparison(home, name, sides)
            except TecError as error:
                values["problem"] = error
        return page("compare", **values)

    @routes.post("/<name>/compare")
    def run_sides(name: str) -> Response:
        form = form_with("ticket", "a", "b")
        sides = form["a"], form["b"]
        return jobs.submit(lambda home: run_missing(home, name, sides), request.path, a=form["a"], b=form["b"])

    return routes


def _comparison(home: Home, name: str, sides: list[str]) -> dict[str, Any]:
    """Answers are read only for the tasks on this page."""
    result, only = stored_comparison(home, name, sides), request.args.get("only") or None
    shown = listed(result.compared, only)
    paging = Paging.asked(len(shown))
    rows = [(one, pair_of(home, one)) for one in shown[paging.start : paging.end]]
    return {"result": result, "counts": counts_of(result.compared), "only": only, "rows": rows, "paging": paging}
