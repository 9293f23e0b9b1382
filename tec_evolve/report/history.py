"""What `tec show`, `why`, `blame`, `audit` and `verify` print."""

from tec_evolve.core.capacity import shown_path
from tec_evolve.core.figures import Result
from tec_evolve.core.provenance import Provenance
from tec_evolve.core.verdict import GAIN_GOALS, Verdict
from tec_evolve.core.wording import count, excerpt, listing, money, spent
from tec_evolve.lab.history.audit import Audit, LikelyChain, Measured, Payback
from tec_evolve.lab.history.before_lab import BeforeLab
from tec_evolve.lab.history.blame import Approval, Blame, BlamedLine
from tec_evolve.lab.history.log import VersionSummary
from tec_evolve.lab.history.searches import SearchStory, StepStory
from tec_evolve.lab.history.timeline import Act, LivePeriod
from tec_evolve.lab.history.verify import Verification
from tec_evolve.lab.history.versions import Shown, Story
from tec_evolve.lab.history.why_line import LineChange, LineSearch, LineStory
from tec_evolve.report import diffs, improve, searches, verdicts
from tec_evolve.report.next_steps import caveat, staleness, steps
from tec_evolve.report.overview import rollout_text, title
from tec_evolve.report.screen import Piece, Screen, coloured, interval, percent, person, when

FAILURES_SHOWN = 3


def shown(screen: Screen, shown: Shown) -> None:
    screen.say((f"{shown.reference}  ", "bold"), coloured(shown.state), f"  {shown.claim}".rstrip())
    proposed = f"{when(shown.at)} by {shown.by}"
    if shown.parent:
        proposed += f", from {shown.parent}"
    scores = [f"{one.score:.0%} on {count(one.tasks, 'task')} ({one.where})" for one in shown.track_record]
    failures = [f"{count(len(cluster.tasks), 'task')}: {cluster}" for cluster in shown.failure_boundary]
    screen.fields(
        {
            "live that day": listing(shown.live_that_day),
            "rollout then": "; ".join(map(rollout_text, shown.rollouts_then)),
            "reason": shown.reason,
            "proposed": proposed,
            "model": shown.model,
            "commit": f"{shown.id[:12]}, digest {shown.digest[:12]}",
            "files": f"{listing(map(shown_path, shown.files), 8)} ({sum(shown.files.values()):,} bytes)",
            "suites": listing(shown.suites),
            "track record": "; ".join(scores),
            "still fails": "; ".join(failures),
            "warning": caveat(shown),
        }
    )
    screen.heading("Prompt")
    screen.say(shown.prompt.strip() or "(none)", indent=2)


def story(screen: Screen, story: Story) -> None:
    provenance = story.provenance
    title(screen, story, story.claim)
    screen.say(story.reason)
    screen.say((origin(story), "dim"))
    if story.parent:
        _evidence(screen, provenance)
    screen.heading(diff_title(story))
    diffs.brief(screen, story.diff, f"tec diff {story.reference}")
    if story.search:
        _search(screen, story, story.search)
    elif provenance.rivals:
        screen.heading("What else was tried")
        searches.rivals(screen, provenance.rivals, provenance.parent_select_score)
    if story.verdict:
        _measured(screen, story.verdict, provenance)
    if story.acts:
        screen.heading("Who decided")
    for act in story.acts:
        reason = f": {act.reason}" if act.reason else ""
        offline = " (offline)" if act.offline else ""
        screen.say((f"{when(act.at)}  ", "dim"), (action(act), "bold"), f"{offline}, {act.by}{reason}", indent=2)
    if story.is_open or story.status in ("rolling out", "step"):
        for step in steps(story):
            screen.next(step.command, step.why)


def diff_title(story: Story) -> str:
    if story.status == "step":
        return f"What changed since {story.follows}"
    return "What changed" if story.parent else "What it holds"


def _search(screen: Screen, story: Story, search: SearchStory) -> None:
    tried, is_step = story.provenance.rivals, story.status == "step"
    if any(rival.was_chosen for rival in tried):
        screen.heading("What each edit is worth, in points on open tasks")
        searches.worth(screen, tried)
    if lost := [rival for rival in tried if not rival.was_chosen]:
        screen.heading("What lost to it" if is_step else "What lost, or was pruned")
        searches.rivals(screen, lost, None)
    screen.heading("The steps of its search")
    searches.steps(screen, search.steps)
    if is_step:
        screen.say()
        screen.say(searches.ending(search))


def origin(story: Story) -> str:
    text = f"Proposed from {story.parent}" if story.parent else "Set as the baseline"
    if story.status == "step":
        text = f"Kept as a step from {story.follows}"
    text += f" on {when(story.at)} by {story.by}"
    if story.provenance.proposer != "person":
        text += f", with evolve ({story.provenance.proposer})"
    if story.rebased_from:
        text += f"; rebased from {story.rebased_from}, and first written by {person(story.written.by)}"
    return text


def action(act: Act) -> str:
    if act.verdict:
        return f"gated as {act.verdict.goal}: {act.verdict.verdict}"
    if act.action == "try begun":  # A try that finished is listed as its verdict.
        return "try begun, with no verdict"
    return act.action


def _evidence(screen: Screen, provenance: Provenance) -> None:
    screen.heading("What led to it")
    for run in provenance.runs:
        ending = ":" if run.examples else "."
        screen.say(f"In run {run.run}, {run.version} {improve.outcome(run)}{ending}", indent=2)
        for example in run.examples[:FAILURES_SHOWN]:
            improve.failure(screen, example, indent=4)
    if provenance.cluster:
        screen.say(f"Aimed at {count(len(provenance.cluster.tasks), 'failure')}: {provenance.cluster}.", indent=2)
    if provenance.feedback:
        screen.say(f"Feedback: {provenance.feedback}", indent=2)
    if provenance.remarks:
        screen.say("People said, of training tasks:", indent=2)
    for remark in provenance.remarks:
        request = f" (request {excerpt(remark.request, 80)})" if remark.request else ""
        author = f" (a note by {person(remark.by)})" if remark.by else ""
        screen.say(f'"{remark.text}"', (request + author, "dim"), indent=4)
    for ref in provenance.refs:
        screen.say(f"See {ref}", indent=2)
    if provenance.target:
        screen.say(f"Aimed at the tag {provenance.target}.", indent=2)


def _measured(screen: Screen, verdict: Verdict, provenance: Provenance) -> None:
    outline = verdicts.Outline(verdict)
    screen.heading(f"What was measured ({outline.subtitle})")
    verdicts.findings(screen, verdict, indent=2)
    if outline.usage or provenance.spend.calls:
        screen.heading("What it costs")
    if provenance.spend.calls:
        screen.say(f"Finding it took {spent(provenance.spend)}.", indent=2)
    screen.table(outline.usage, outline.USAGE_HEADER)
    for line in outline.glossary:
        screen.say((line, "dim"), indent=2)
    verdicts.worse_tasks(screen, verdict)


def line_search(screen: Screen, search: LineSearch) -> None:
    for match in search.matches:
        _line_story(screen, match, search.at)
        screen.say()
    origins = {match.origin.version: match.origin for match in search.matches}
    for origin in origins.values():
        screen.say(("The version that brought it in:", "dim"))
        story(screen, origin)


def _line_story(screen: Screen, line: LineStory, at: str | None) -> None:
    screen.say((f'"{line.text}"', "bold"))
    written = f"Written in {line.origin.version} by {person(line.origin.written.by)}"
    screen.say(f"{written}; {approval(line.origin, line.approval)}.", indent=2)
    if line.before_lab:
        screen.say(_before_lab(line.before_lab), indent=2)
    screen.table(_edit_row(change) for change in line.turns)
    for period in line.live_spells:
        screen.say(_live_period(period), indent=2)
    screen.say((_whether_live(line, at), "bold"), indent=2)
    for change in line.turns:
        if change.step and change.version.version == line.origin.version:
            _step_evidence(screen, change.step)
    if line.effect:
        gain = interval(line.effect.left_out or line.effect.added_alone)
        screen.say(f"An ablation measured this line: {line.effect.label}, {gain}.", indent=2)
    elif line.origin.gain:
        screen.say(f"The gate measured {line.origin.version} as a whole, not this line.", indent=2)


def approval(version: VersionSummary, given: Approval | None) -> str:
    if not given:
        return "not approved" if version.parent else "a baseline needs no approval"
    share = f" for {given.share:.0%} of users" if given.share else ""
    who = f"policy, run by {person(given.by)}" if given.by_policy else person(given.by)
    return f"approved{share} by {who}, {when(given.at)}"


def _before_lab(found: BeforeLab) -> str:
    commit = found.commit
    if not commit:
        return f"It is older than the lab's history, and git shows no commit that put it in {found.path} before that."
    told = f'commit {commit.id[:10]} by {person(commit.author)}, {when(commit.at)}: "{excerpt(commit.subject, 80)}"'
    if commit.is_cut_off:
        return f"It was in {found.path} by {told}. This clone is shallow; `git fetch --unshallow` brings older commits."
    return f"It came into {found.path} with your repository's {told}."


def _step_evidence(screen: Screen, step: StepStory) -> None:
    screen.say((f"Step {step.version}: ", "bold"), step.summary, (f" · {step_text(step)}", "dim"), indent=2)
    for example in step.failures[:FAILURES_SHOWN]:
        improve.failure(screen, example, indent=4)


def step_text(step: StepStory) -> str:
    facts = []
    if step.gain:
        facts.append(f"{interval(step.gain)} points on open tasks")
    if step.cluster:
        facts.append(f"aimed at {count(len(step.cluster.tasks), 'failure')}: {step.cluster}")
    return "; ".join(facts)


def _edit_row(change: LineChange) -> list[str]:
    version = change.version
    written = version.written
    return [
        when(written.at),
        f"{change.action} in {version.version}" + (f", step {change.step.version}" if change.step else ""),
        person(written.by),
        f"{shown_path(change.path)}: {change.text}",
    ]


def _live_period(period: LivePeriod) -> str:
    until = f"to {when(period.until)}" if period.until else "until now"
    evidence = period.claim if period.claim == period.how else f"{period.claim}; {period.how}"
    return f"Live in {period.version} from {when(period.since)} {until} ({evidence}, {person(period.by)})."


def _whether_live(line: LineStory, at: str | None) -> str:
    sentences = []
    if at:
        sentences.append(f"It was live on {at}." if line.live_then else f"It was not live on {at}.")
    if line.live_now:
        sentences.append("It is live now.")
    elif line.live_spells:
        sentences.append("It is not live now.")
    else:
        sentences.append("It was never live.")
    return " ".join(sentences)


def blame(screen: Screen, blame: Blame) -> None:
    rows_by_file: dict[str, list[list[Piece]]] = {}
    for line in blame.lines:
        row: list[Piece] = [
            (_credit(line), "cyan"),
            (str(line.number), "dim"),
            line.text,
        ]
        rows_by_file.setdefault(shown_path(line.path), []).append(row)
    for path, rows in rows_by_file.items():
        screen.say((path, "bold"))
        screen.table(rows)
    screen.say()
    if any(line.credits[1:] for line in blame.lines):
        screen.say(
            ("Of two versions, the first wrote the words, and the second last moved or repunctuated them.", "dim")
        )
    credited = {label for line in blame.lines for label in line.credits}
    versions = [version for label, version in blame.versions.items() if label in credited]
    screen.table(_version_row(version, blame.approvals.get(version.version)) for version in versions)
    if blame.steps:
        screen.heading(f"Steps (`tec why {blame.capacity}@{next(iter(blame.steps))}` tells one)")
        screen.table([(label, "cyan"), f"{step.summary}\n{step_text(step)}"] for label, step in blame.steps.items())


def _credit(line: BlamedLine) -> str:
    labels = [line.written, *line.credits[1:][-1:]]
    return " ".join(f"{label}/{line.steps[label]}" if label in line.steps else label for label in labels)


def _version_row(version: VersionSummary, given: Approval | None) -> list[Piece]:
    label, claim = version.version, version.claim or version.state
    written, reason = version.written, excerpt(version.reason, 100)
    if written.version != label:
        reason += f" (written as {written.version}; rebased by {person(version.by)})"
    if version.parent:
        reason += f"\n{approval(version, given)}"
    return [(label, "cyan"), when(written.at), person(written.by), claim, reason]


def audit(screen: Screen, audit: Audit) -> None:
    screen.say((audit.capacity, "bold"), ": every version that was live")
    for period in audit.trail:
        _audited_period(screen, period, audit.versions[period.version])
    if audit.rollouts:
        screen.say("Rollouts, in which the other users kept the live version")
    for rollout in audit.rollouts:
        ending = f"; then {rollout.ending}" if rollout.ending else ""
        screen.say(rollout_text(rollout), (f" · {rollout.claim} · {person(rollout.by)}{ending}", "dim"), indent=2)
    screen.say(f"Evolving and gating took {spent(audit.invested)}, failed candidates included.")
    if audit.measured:
        screen.heading("On audit tasks, which no verdict has read")
        header = ("", "score", "over its parent", "over the baseline", "its fixes kept", "")
        screen.table([_audit_row(measured, audit.audit_tasks) for measured in audit.measured], header)
    for chain in audit.likely_chains:
        screen.say(_chain_text(chain))
    if audit.payback:
        screen.say(_payback_text(audit.payback))
    screen.notes(audit.notes)


def _audited_period(screen: Screen, period: LivePeriod, version: VersionSummary) -> None:
    gain = f" {interval(version.gain)}" if version.goal in GAIN_GOALS else ""
    until = when(period.until) if period.until else "now"
    screen.say(
        (period.version, "bold"),
        f"  {period.claim}{gain}",
        (f"  {when(period.since)} to {until}", "dim"),
        (f"  {staleness(version.stale)}".rstrip(), "yellow"),
        indent=2,
    )
    decision = f" · {period.how}, {person(period.by)}"
    if period.reason and period.reason != version.reason:
        decision += f": {excerpt(period.reason)}"
    screen.say(excerpt(version.reason, 100), (decision, "dim"), indent=4)


def _audit_row(measured: Measured, asked: int) -> list[str]:
    errors = f" ({count(asked - measured.tasks, 'error')})" if measured.tasks < asked else ""
    return [
        measured.version,
        f"{percent(measured.score)} on {measured.tasks:,}{errors}",
        interval(measured.over_parent),
        interval(measured.over_baseline),
        percent(measured.fixes_kept),
        f"undone by {measured.undone_by}" if measured.undone_by else "",
    ]


def _chain_text(chain: LikelyChain) -> str:
    steps = f"{count(len(chain.steps), 'step')} that went live as likely better ({listing(chain.steps, 10)})"
    outcome = f"{chain.steps[-1]} is {chain.rung} against {chain.start}, {interval(chain.gain)} points"
    if chain.rung == Result.PROVED:
        return f"The {steps} added up: {outcome}."
    if chain.rung == Result.LIKELY:
        return f"The {steps} likely added up: {outcome}."
    return f"The {steps} did not add up to a gain that these tasks can show: {outcome}."


def _payback_text(payback: Payback) -> str:
    invested = money(payback.invested) if payback.unit == "dollars" else f"{payback.invested:,.0f} calls"
    if payback.tasks is None:
        return f"The gain does not repay its {invested}: each task costs more than the gain is worth (see --value)."
    return f"The gain repays its {invested} after {count(payback.tasks, 'task')}."


def verification(screen: Screen, result: Verification) -> None:
    for problem in result.problems:
        screen.say(("✗ ", "red"), problem)
    if result.ok:
        checked = [count(result.events, "event"), count(result.versions, "version"), count(result.verdicts, "verdict")]
        screen.say(("✓ ", "green"), f"The history is sound: {listing(checked)} rechecked.")
    screen.notes(result.notes)
