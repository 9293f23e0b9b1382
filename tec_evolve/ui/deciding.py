"""The form that decides on a version, and what the page says once it was sent."""

from dataclasses import dataclass

from tec_evolve.core.errors import BadInput
from tec_evolve.core.wording import excerpt, is_blank
from tec_evolve.lab.decide import Choice, Decision, decide
from tec_evolve.lab.history.latest_decision import LatestDecision, latest_decision
from tec_evolve.lab.history.versions import Story
from tec_evolve.lab.home import Home
from tec_evolve.lab.staleness import Seen
from tec_evolve.report.decide import buttons
from tec_evolve.report.screen import person, when
from tec_evolve.ui.forms import SentForm

FIELDS = ("ticket", "commit", "action", "reason", *Seen.model_fields)
MAX_REASON_CHARS = 2000


class RecordedDecision(Decision):
    on_record: LatestDecision


def carry_out(home: Home, reference: str, form: dict[str, str]) -> RecordedDecision:
    reason = form["reason"].strip()
    if form["action"] not in list(Choice):
        raise BadInput("The page has no such button.", "Load it again, and decide.")
    if is_blank(reason):
        raise BadInput("The reason is empty, or has only invisible characters.", "Type one, and send it again.")
    if len(reason) > MAX_REASON_CHARS:
        cause = f"The reason has {len(reason):,} characters, and the limit is {MAX_REASON_CHARS:,}."
        raise BadInput(cause, "Shorten it, and send it again.")
    seen = Seen(live=form["live"], verdict=form["verdict"], rollout=form["rollout"])
    decision = decide(home, reference, Choice(form["action"]), reason, seen)
    return RecordedDecision(**dict(decision), on_record=latest_decision(home.registry, home.registry.find(reference)))


@dataclass(frozen=True)
class DecisionForm:
    story: Story
    job: SentForm | None
    latest: LatestDecision | None
    """As the ledger has it now. It is read only after a form was sent."""
    max_chars: int = MAX_REASON_CHARS

    @classmethod
    def of(cls, home: Home, story: Story, job: SentForm | None) -> "DecisionForm":
        if not job:
            return cls(story, None, None)
        version = home.registry.find(f"{story.capacity}@{job.form['commit']}")
        return cls(story, job, latest_decision(home.registry, version))

    @property
    def hidden_fields(self) -> dict[str, str]:
        """Each decision adds an act. So all the tabs that show a version in one state share a ticket."""
        story = self.story
        return dict(story.seen, commit=story.id, ticket=f"{story.id}-{len(story.acts)}")

    @property
    def kept_reason(self) -> str:
        job = self.job
        if not job or job.form["commit"] != self.story.id or job.form["action"] not in buttons(self.story):
            return ""
        return job.kept("reason", job.form["action"])

    @property
    def fields(self) -> list[tuple[str, dict[Choice, str]]]:
        """The text of each field for a reason, and its buttons. A reason that was kept has only its own button."""
        offered = buttons(self.story)
        if not self.job or not self.kept_reason:
            return [("", offered)] if offered else []
        pressed = Choice(self.job.form["action"])
        kept = self.kept_reason, {pressed: offered.pop(pressed)}
        return [kept, ("", offered)] if offered else [kept]

    @property
    def recorded(self) -> RecordedDecision | None:
        """What the form's first use put in the ledger."""
        result = self.job.work.result if self.job and self.job.is_done else None
        return result if isinstance(result, RecordedDecision) else None

    @property
    def is_overtaken(self) -> bool:
        """Another decision came after this form's."""
        return bool(self.recorded and self.latest and self.recorded.on_record.at != self.latest.at)

    @property
    def now(self) -> str:
        latest = self.latest
        if not latest:
            return ""
        decision = f"{person(latest.by)} {latest.action} on {when(latest.at)}"
        if latest.reason:
            decision += f", with the reason “{excerpt(latest.reason, 200)}”"
        return f"{latest.live} is live now. The last decision on record: {decision}."
