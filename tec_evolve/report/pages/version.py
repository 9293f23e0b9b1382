"""A version's page: served, or as the HTML report, which holds what the served page only links to."""

from datetime import UTC, datetime

from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.home import Home
from tec_evolve.report.pages.cited import cited_attempts
from tec_evolve.report.pages.html import page


def report_page(home: Home, story: Story) -> str:
    cited = cited_attempts(home, story.provenance.runs)
    return page("version", story=story, root=None, job=None, cited=cited, made_at=datetime.now(UTC))
