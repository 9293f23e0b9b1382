"""A capacity's history: what was live when, and every version."""

from flask import Blueprint, request

from tec_evolve.lab.history.log import listed_steps, summarise
from tec_evolve.lab.history.timeline import Timeline
from tec_evolve.registry.ledger import Registry
from tec_evolve.registry.state import Version
from tec_evolve.report.pages.html import page
from tec_evolve.report.pages.plots import score_plot
from tec_evolve.ui.forms import FormJobs
from tec_evolve.ui.paging import Paging

ROWS_PER_PAGE = 20
STEPS_PER_PAGE = 100


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("lineage", __name__)

    @routes.get("/<name>/")
    def lineage(name: str) -> str:
        with jobs.open_lab() as home:
            registry = home.registry
            versions = {version.label: version for version in reversed(registry.versions(name))}
            timeline = Timeline.of_decided(registry, name)
            steps_under, other_steps = listed_steps(registry, name)
            pagings = {
                "versions": Paging.asked(len(versions), ROWS_PER_PAGE),
                "live": Paging.asked(len(timeline.live), ROWS_PER_PAGE, "live"),
                "rollouts": Paging.asked(len(timeline.rollouts), ROWS_PER_PAGE, "rollouts"),
                "steps": Paging.asked(len(other_steps), STEPS_PER_PAGE, "steps"),
            }
            labels, periods = pagings["versions"].of(list(versions)), pagings["live"].of_latest(timeline.live)
            shown = {*labels, *(period.version for period in periods)}
            return page(
                "lineage",
                root=root,
                name=name,
                live=registry.live(name).label,
                dots=score_plot(timeline.live, _held_out_scores(registry, list(versions.values()))),
                periods=periods,
                rollouts=pagings["rollouts"].of_latest(timeline.rollouts),
                labels=labels,
                total=len(versions),
                summaries={label: summarise(home, versions[label]) for label in shown},
                steps_under=steps_under,
                other_steps=pagings["steps"].of_latest(other_steps),
                pagings=pagings,
                query={paging.key: paging.number for paging in pagings.values() if paging.key in request.args},
            )

    return routes


def _held_out_scores(registry: Registry, versions: list[Version]) -> dict[str, float]:
    """By label. A baseline has the score that it had as a parent."""
    own, as_parent = {}, {}
    for version in versions:
        gated, parent = registry.brief_gated(version), registry.parent(version)
        if not gated or not parent:
            continue
        scores = gated.verdict.heldout
        if scores.candidate is not None:
            own[version.label] = scores.candidate
        if scores.parent is not None:
            as_parent[parent.label] = scores.parent
    return as_parent | own
