"""Why a version, or a line, is there."""

from tec_evolve.core.provenance import Example, Provenance, Rival
from tec_evolve.core.verdict import Verdict
from tec_evolve.core.wording import count, excerpt, spent
from tec_evolve.lab.history import Story
from tec_evolve.lab.lines import Blame, LineSearch, LineStory
from tec_evolve.report import verdicts
from tec_evolve.report.screen import Screen, coloured, interval, person, when
from tec_evolve.report.versions import file_diffs, staleness

FAILURES_SHOWN = 3


def story(screen: Screen, story: Story) -> None:
    version = f"{story.capacity}@{story.version}"
    screen.say(
        (f"{version}  ", "bold"),
        coloured(story.status),
        f"  {story.claim}".rstrip(),
        (f"  {staleness(story.stale)}".rstrip(), "yellow"),
    )
    screen.say(story.reason)
    how = f", with evolve ({story.provenance.proposer})" * (story.provenance.proposer != "person")
    made = f"Proposed from {story.parent}" if story.parent else "Set as the baseline"
    screen.say(
        (
            f"{made} on {when(story.at)} by {story.by}{how}"
            + f"; rebased from {story.rebased_from}" * bool(story.rebased_from),
            "dim",
        )
    )
    if story.parent:
        _evidence(screen, story.provenance)
    screen.heading("What changed" if story.parent else "What it holds")
    file_diffs(screen, story.diff, f"tec diff {version}", indent=2)
    if story.provenance.rivals:
        screen.heading("What else was tried")
        rivals(screen, story.provenance.rivals, story.provenance.parent_select_score)
    if story.verdict:
        _measured(screen, story.verdict, story.provenance)
    if story.acts:
        screen.heading("Who decided")
    for act in story.acts:
        action = (
            f"gated as {act.verdict.goal}: {act.verdict.verdict}"
            if act.verdict
            else act.action.replace("begun", "begun, with no verdict")
        )
        screen.say(
            (f"{when(act.at)}  ", "dim"),
            (action, "bold"),
            f", {act.by}" + f": {act.reason}" * bool(act.reason),
            indent=2,
        )


def _evidence(screen: Screen, provenance: Provenance) -> None:
    screen.heading("What led to it")
    for run in provenance.runs:
        failed = (
            f"failed {len(run.failed)} of {count(len(run.tasks), f'{run.split} task')}"
            if run.suite
            else "was given this"
        )
        screen.say(f"In run {run.run}, {run.version} {failed}" + (":" if run.examples else "."), indent=2)
        for example in run.examples[:FAILURES_SHOWN]:
            failure(screen, example, indent=4)
    lines = (
        [f"Aimed at {count(len(provenance.cluster.tasks), 'failure')}: {provenance.cluster}."]
        if provenance.cluster
        else []
    )
    lines += [f"Feedback: {provenance.feedback}"] * bool(provenance.feedback) + [
        f"See {ref}" for ref in provenance.refs
    ]
    lines += [f"Aimed at the tag {provenance.target}."] * bool(provenance.target)
    for line in lines:
        screen.say(line, indent=2)


def failure(screen: Screen, example: Example, indent: int) -> None:
    screen.say(excerpt(example.input, 110), indent=indent)
    if example.fault:
        screen.say((excerpt(example.fault, 300), "red"), indent=indent + 2)
        return
    wanted = f"  wanted: {excerpt(example.expected, 50)}" if example.expected else f"  {excerpt(example.feedback, 80)}"
    screen.say(
        (f"got: {excerpt(example.reply, 60) or '(nothing)'}", "red"), (wanted.rstrip(), "green"), indent=indent + 2
    )


def rivals(screen: Screen, found: list[Rival], parent_score: float | None) -> None:
    rows = [
        [
            "" if rival.select_score is None else f"{rival.select_score:.0%}",
            rival.proposer,
            f"{rival.summary}: {rival.outcome}",
        ]
        for rival in found
    ]
    live = [[f"{parent_score:.0%}", "", "the live version"]] if parent_score is not None else []
    screen.table([*rows, *live], header=("select", "proposer", "change"))


def _measured(screen: Screen, verdict: Verdict, provenance: Provenance) -> None:
    screen.heading(f"What was measured ({verdicts.terms(verdict)})")
    verdicts.checks(screen, verdict.checks)
    verdicts.conclusion(screen, verdict, indent=2)
    usage = verdicts.usage_rows(verdict)
    if usage or provenance.spend.calls:
        screen.heading("What it costs")
    if provenance.spend.calls:
        screen.say(f"Finding it took {spent(provenance.spend)}.", indent=2)
    if usage:
        screen.table(usage, header=("median / 95th", "cost", "tokens", "time", "reliability"))
    verdicts.worse(screen, verdict)


def line_search(screen: Screen, search: LineSearch) -> None:
    for match in search.matches:
        _line(screen, match, search.at)
        screen.say()
    for origin in {match.origin.version: match.origin for match in search.matches}.values():
        screen.say(("The version that brought it in:", "dim"))
        story(screen, origin)


def _line(screen: Screen, line: LineStory, at: str | None) -> None:
    screen.say((f'"{line.text}"', "bold"))
    screen.table(
        [
            when(turn.version.at),
            f"{turn.action} in {turn.version.version}",
            person(turn.version.by),
            f"{turn.path}: {turn.text}",
        ]
        for turn in line.turns
    )
    for spell in line.live_spells:
        until = f"to {when(spell.until)}" if spell.until else "until now"
        screen.say(
            f"Live in {spell.version} from {when(spell.since)} {until}",
            f" ({'; '.join(dict.fromkeys([spell.claim, spell.how]))}, {person(spell.by)}).",
            indent=2,
        )
    now = "It is live now." if line.live_now else "It is not live now." if line.live_spells else "It was never live."
    screen.say((f"It was {'' if line.live_then else 'not '}live on {at}. " * bool(at) + now, "bold"), indent=2)
    if line.effect:
        screen.say(
            f"An ablation measured this line on select: {line.effect.label},",
            f" {interval(line.effect.left_out or line.effect.added_alone)}.",
            indent=2,
        )
    elif line.origin.gain:
        screen.say(f"What was measured is {line.origin.version} as a whole, not this line.", indent=2)


def blame(screen: Screen, blame: Blame) -> None:
    for path in dict.fromkeys(line.path for line in blame.lines):
        screen.say((path, "bold"))
        screen.table(
            [(line.version, "cyan"), (str(line.number), "dim"), line.text] for line in blame.lines if line.path == path
        )
    screen.say()
    screen.table(
        [(label, "cyan"), when(one.at), person(one.by), one.claim or one.status, excerpt(one.reason, 100)]
        for label, one in blame.versions.items()
    )
