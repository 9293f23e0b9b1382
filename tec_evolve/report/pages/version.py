"""A version's page: served, or as the HTML report, which holds what the served page only links to."""

from datetime import UTC, datetime
from typing import Any

from tec_evolve.core.errors import TecError
from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.history.worth import worth
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.run import open_task
from tec_evolve.report.pages.cited import cited_attempts
from tec_evolve.report.pages.html import page
from tec_evolve.report.pages.search import view_of_version


def version_page(home: Home, story: Story, root: str | None, **values: Any) -> str:
    def has_page(suite: str, task_id: str) -> bool:
        """The ledger still cites a task that was dropped, and a clone may have no suites."""
        try:
            open_task(home, suite, task_id)
        except TecError:
            return False
        return True

    return page("version", story=story, root=root, search=view_of_version(home, story), has_page=has_page, **values)


def report_page(home: Home, story: Story) -> str:
    cited = cited_attempts(home, story.provenance.runs)
    lines = worth(home, home.registry.find(story.reference))
    return version_page(home, story, root=None, job=None, cited=cited, worth=lines, made_at=datetime.now(UTC))
