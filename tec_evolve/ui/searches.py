"""A capacity's searches, each with its chart, tree and grid, and the attempts that the grid's cells open."""

from flask import Blueprint, request

from tec_evolve.core.errors import BadInput
from tec_evolve.evolve.progress import attempts_key
from tec_evolve.lab.history.search_tree import search_tree, searches_of
from tec_evolve.report.pages.html import page
from tec_evolve.report.pages.search import NODES_PER_PAGE, SearchView
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import Paging
from tec_evolve.ui.tasks import task_values

SEARCHES_PER_PAGE = 20
ROWS_PER_PAGE = 25


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("searches", __name__)

    @routes.get("/<name>/searches")
    def searches(name: str) -> str:
        with jobs.open_lab() as home:
            trees = searches_of(home, name)
            paging = Paging.asked(len(trees), SEARCHES_PER_PAGE)
            views = [SearchView(home, tree) for tree in trees[paging.start : paging.end]]
            return page("search/list", root=root, name=name, views=views, paging=paging)

    @routes.get("/<name>/searches/<search_id>")
    def search(name: str, search_id: str) -> str:
        """It reloads only at its bare address, so that nothing which the reader has opened is closed again."""
        with jobs.open_lab() as home:
            tree = search_tree(home, name, search_id)
            follows = tree.is_running and not request.args
            labels = [node.version.label for node in tree.nodes]
            wanted = request.args.get("at", labels[-1] if tree.is_running else labels[0])
            steps = Paging.asked(len(labels), NODES_PER_PAGE, holding=labels.index(wanted) if wanted in labels else 0)
            view = SearchView(home, tree, slice(steps.start, steps.end))
            rows = Paging.asked(len(view.grid.rows) if view.grid else 0, ROWS_PER_PAGE, "tasks")
            opened = request.args.get("open", "")
            return page(
                "search/page", root=root, name=name, view=view, steps=steps, rows=rows, follows=follows, opened=opened
            )

    @routes.get("/<name>/searches/<search_id>/<label>/<task_id>")
    def attempt(name: str, search_id: str, label: str, task_id: str) -> str:
        values = jobs.page_values() | {"root": root, "name": name}
        with jobs.open_lab() as home:
            tree, version = search_tree(home, name, search_id), home.registry.find(f"{name}@{label}")
            if not tree.progress:
                raise BadInput("Only the machine that ran this search holds its attempts.")
            values |= task_values(home, tree.progress.suite, task_id, attempts_key(tree.id, version.digest))
            return page("search/attempt", view=SearchView(home, tree), version=version, **values)

    return routes
