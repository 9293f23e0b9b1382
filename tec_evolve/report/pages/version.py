"""A version's page: served, or as the HTML report, which holds what the served page only links to."""

from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.home import Home
from tec_evolve.report.pages.html import page


def report_page(home: Home, story: Story) -> str:
    return page("version", story=story, root=None, job=None)
