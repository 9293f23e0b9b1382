"""A version line by line."""

from flask import Blueprint

from tec_evolve.lab.history.blame import blame_lines
from tec_evolve.lab.history.lines import numbered_lines, reading_order
from tec_evolve.lab.history.log import summarise
from tec_evolve.lab.history.worth import worth
from tec_evolve.report.pages.html import page
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import Paging

LINES_PER_PAGE = 100
BLOCKS_PER_PAGE = 50


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("lines", __name__)

    @routes.get("/<name>/<label>/blame")
    def blame(name: str, label: str) -> str:
        with jobs.open_lab() as home:
            version = home.registry.find(f"{name}@{label}")
            lines = sorted(numbered_lines(home.registry.load(version)), key=reading_order)
            paging = Paging.asked(len(lines), LINES_PER_PAGE)
            return page("blame", root=root, blame=blame_lines(home, version, paging.of(lines)), paging=paging)

    @routes.get("/<name>/<label>/worth")
    def lines_worth(name: str, label: str) -> str:
        with jobs.open_lab() as home:
            version = home.registry.find(f"{name}@{label}")
            whole, state = worth(home, version), summarise(home, version).state
        paging = Paging.asked(len(whole.blocks), BLOCKS_PER_PAGE)
        return page("worth", root=root, worth=whole.only(paging.of(whole.blocks)), state=state, paging=paging)

    return routes
