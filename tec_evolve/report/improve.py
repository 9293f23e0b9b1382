"""What `tec run`, `tec propose`, `tec evolve` and `tec gate --dry-run` print."""

import shlex

from tec_evolve.agent.transcript import SYSTEM_ROLES
from tec_evolve.core.attempt import Output, Score
from tec_evolve.core.figures import ChangeFigures, Result
from tec_evolve.core.provenance import Run, TaskReply
from tec_evolve.core.verdict import all_pass
from tec_evolve.core.wording import both_ends, count, duration, excerpt, from_difference, money, points, spent
from tec_evolve.gate.forecast import Chances, Forecast
from tec_evolve.gate.tries.used_tasks import used_note
from tec_evolve.lab.improve.evolve import Evolved
from tec_evolve.lab.improve.propose import NewVersion
from tec_evolve.lab.improve.run import Trace, TracedRun
from tec_evolve.lab.improve.side_by_side import Answer, Pair, SideBySide, Total
from tec_evolve.report import diffs, searches, verdicts
from tec_evolve.report.next_steps import command_to_gate, next_step
from tec_evolve.report.screen import Piece, Screen, coloured, percent
from tec_evolve.report.turns import action_text, flattened, turns_of
from tec_evolve.suites.verifiers.printed import gist_of

FAILURES_SHOWN = 5
RIVALS_SHOWN = 12
NO_PROOF = "These are open tasks, which a change may have been fitted to. Only the gate can say that it is better."
ANSWER_CHARS = 160
DIFF_LINES = 8
SYSTEM_CHARS, TURN_CHARS, LOG_CHARS = 400, 4000, 1500


def run(screen: Screen, run: Run) -> None:
    traces = run.traces if isinstance(run, TracedRun) else []
    if run.suite and run.score is not None:
        _score(screen, run)
        if traces:
            _traces(screen, run, traces)
        else:
            _failures(screen, run)
    elif run.examples:
        example = run.examples[0]
        for trace in traces:
            _actions(screen, trace, indent=0)
        screen.say((example.fault, "red") if example.fault else example.reply)
    k = len(run.pass_all_k)
    if k > 1:
        screen.say(
            f"Any of {k} attempts passes on {run.pass_at_k[-1]:.0%} of the tasks; all on {run.pass_all_k[-1]:.0%}."
        )
    if run.skills:
        rows = [
            [name, percent(use.loaded), percent(use.score_with), percent(use.score_without)]
            for name, use in run.skills.items()
        ]
        screen.table(rows, header=("skill", "loaded", "score with", "without"))
    if run.errors:
        errors = f"{run.errors} of {count(run.attempts, 'attempt')} had errors, which are not scored. "
        screen.say((errors, "red"), run.first_error)
    screen.say((_run_cost(run), "dim"))
    if run.replayed:
        replayed = f"{run.replayed:,} of {count(run.attempts, 'answer')}"
        screen.note(f"Replayed {replayed} from earlier runs, which paid for them. --fresh asks the model again.")
    if not run.suite and run.examples:
        keep = f"tec suite keep {run.run}"
        others = "In place of --note: --answer TEXT, or --right if this reply is the right answer."
        screen.next(f'{keep} --note "WHAT WAS WRONG"', f"You can keep this input as a task.\n{others}")
    if run.failed and not run.is_of_working_copy:
        by_hand = f"To mend it by hand, edit its files, then: tec propose {run.capacity} -m REASON --run {run.run}"
        screen.next(f"tec evolve {run.capacity}", by_hand)


def _score(screen: Screen, run: Run) -> None:
    subject = f"The working copy of {run.capacity}" if run.is_of_working_copy else f"{run.capacity}@{run.version}"
    tasks = _tasks_text(run, run.tasks_scored)
    screen.say((subject, "bold"), " scores ", (percent(run.score), "bold"), f" on {tasks} of {run.suite}.")
    screen.table([name, percent(score)] for name, score in run.metrics.items())


def _tasks_text(run: Run, tasks: int) -> str:
    return count(tasks, f"picked {run.split} task" if run.picked else f"{run.split} task")


def outcome(run: Run) -> str:
    """What a version did in a run, to follow its name. Errors are no failures."""
    if not run.suite:
        return "was tried on one input"
    if run.score is None:
        return f"got no score on {_tasks_text(run, len(run.tasks))}: every attempt had an error"
    errors = f", and {count(run.errors, 'attempt')} had errors" if run.errors else ""
    return f"failed {len(run.failed):,} of {_tasks_text(run, run.tasks_scored)}{errors}"


def _traces(screen: Screen, run: Run, traces: list[Trace]) -> None:
    for trace in traces:
        attempt = trace.attempt
        screen.say()
        screen.say(coloured(trace.outcome), (f"  {attempt.task}  ", "dim"), trace.input)
        is_whole = len(run.tasks) == 1
        if is_whole and trace.diff is not None and attempt.output and attempt.output.calls:
            _transcript(screen, attempt.output)
        else:
            _actions(screen, trace, indent=2)
        score = attempt.score or Score(value=0)
        reply = attempt.output.text if attempt.output else ""
        metrics = metric_results(score)
        screen.fields(
            {"got": reply, "wanted": trace.expected, "feedback": score.feedback, "error": attempt.error or ""} | metrics
        )
        _diff_and_log(screen, trace.diff, score.log, is_whole)
    if left_out := len(run.tasks) - len({trace.attempt.task for trace in traces}):
        screen.say((f"and {count(left_out, 'more task')}; `tec ui` shows them all", "dim"))
    screen.say()
    if len(run.tasks) > 1 and traces[0].diff is not None:
        _how_to_see_whole(screen, run, traces[0].attempt.task)


def _transcript(screen: Screen, output: Output) -> None:
    for turn in turns_of(output):
        most = SYSTEM_CHARS if turn.role in SYSTEM_ROLES else TURN_CHARS
        screen.say((f"[{turn.role}]", "dim"), indent=2)
        if turn.text:
            screen.say(both_ends(turn.text.strip(), most), indent=4)
        for call in turn.calls:
            screen.say((both_ends(call, most), "cyan"), indent=4)


def _diff_and_log(screen: Screen, diff: str | None, log: str, is_whole: bool) -> None:
    if diff is not None:
        screen.say(("Diff", "bold"), indent=2)
        diffs.of_attempt(screen, diff, indent=4, most_lines=None if is_whole else 4 * DIFF_LINES)
    if log:
        screen.say(("Output of the tests", "bold"), indent=2)
        screen.say(log if is_whole else gist_of(log, LOG_CHARS), indent=4)


def _how_to_see_whole(screen: Screen, run: Run, task: str) -> None:
    subject = f"{run.capacity} --working-copy" if run.is_of_working_copy else f"{run.capacity}@{run.version}"
    screen.say(f"To see one attempt whole: tec run {subject} --suite {run.suite} --task {shlex.quote(task)}")


def metric_results(score: Score) -> dict[str, str]:
    """Each metric's value, with the feedback that the score does not give already."""
    results = {}
    for name, metric in score.metrics.items():
        results[name] = f"{metric.value:.2g} {'' if metric.feedback in score.feedback else metric.feedback}".strip()
    return results


def _actions(screen: Screen, trace: Trace, indent: int) -> None:
    output = trace.attempt.output or Output()
    for action in output.actions or []:
        screen.say((excerpt(action_text(action), 300), "dim"), indent=indent)
    for depth, child in flattened(output.children):
        line = f"{child.name}, {child.status}: {excerpt(child.question, 60)} → {excerpt(child.text, 60)}"
        screen.say((f"{line} ({spent(child.spend)})", "dim"), indent=indent + 2 * depth)


def _failures(screen: Screen, run: Run) -> None:
    for example in run.examples[:FAILURES_SHOWN]:
        if example.diff is None or example.expected:
            failure(screen, example, indent=2)
        else:  # The reply of an agent that works on files says little.
            screen.say((f"{example.task}  ", "dim"), excerpt(example.input, 110), indent=2)
            screen.say((excerpt(example.fault or example.feedback, 600), "red"), indent=4)
        if example.diff is not None:
            diffs.of_attempt(screen, example.diff, indent=4, most_lines=DIFF_LINES)
    if len(run.failed) > FAILURES_SHOWN:
        screen.say(
            (f"and {count(len(run.failed) - FAILURES_SHOWN, 'more failure')}; --failed shows them", "dim"), indent=2
        )
    if run.examples and run.examples[0].diff is not None:
        _how_to_see_whole(screen, run, run.examples[0].task)


def _run_cost(run: Run) -> str:
    text = f"Run {run.run}: {spent(run.spend)}."
    if run.user_spend.calls:
        text += f" The simulated user took another {spent(run.user_spend)}."
    if run.lost_calls:
        text += f" That includes {count(run.lost_calls, 'call')} that brought no result and may be billed."
    waits = run.waits
    if waits.dependencies:
        text += f" Mean waits: {duration(waits.dependencies)} for tasks, {duration(waits.admission)} for room."
    return text


def failure(screen: Screen, example: TaskReply, indent: int) -> None:
    """A task's input, and under it what went wrong."""
    screen.say(excerpt(example.input, 110), indent=indent)
    if example.fault:
        screen.say((excerpt(example.fault, 300), "red"), indent=indent + 2)
        return
    reply = excerpt(example.reply, 60) or "(nothing)"
    wanted = f"wanted: {excerpt(example.expected, 50)}" if example.expected else excerpt(example.feedback, 160)
    screen.say((f"got: {reply}", "red"), (f"  {wanted}".rstrip(), "green"), indent=indent + 2)
    only_repeats_them = example.expected in example.feedback and example.reply[:40] in example.feedback
    if example.expected and example.feedback and not only_repeats_them:
        screen.say((excerpt(example.feedback, 160), "dim"), indent=indent + 2)


def labels(result: SideBySide) -> tuple[str, str]:
    """The shortest names that tell the two sides apart."""
    first, second = result.first, result.second
    if first.capacity != second.capacity:
        return f"{first.capacity}@{first.version}", f"{second.capacity}@{second.version}"
    if first.version != second.version:
        return first.version, second.version
    return f"run {first.run}", f"run {second.run}"


def total_rows(totals: list[Total]) -> list[list[str]]:
    return [
        [total.metric, percent(total.first), percent(total.second), points(total.second - total.first)]
        for total in totals
    ]


def side_by_side(screen: Screen, result: SideBySide) -> None:
    names, run = labels(result), result.first
    tasks = count(result.scored, f"{run.split} task")
    screen.say((names[0], "bold"), " beside ", (names[1], "bold"), f", on {tasks} of {run.suite}")
    screen.table(total_rows(result.totals), header=("", *names, "points"))
    screen.say(", ".join(f"{number:,} {change}" for change, number in result.counts.items()) + ".")
    for pair in result.pairs:
        _pair(screen, pair, names, is_alone=len(result.pairs) == 1)
    screen.say()
    for side in (result.first, result.second):
        screen.say((_side_cost(side), "dim"))
    screen.notes(result.notes)
    screen.say((NO_PROOF, "dim"))


def _pair(screen: Screen, pair: Pair, names: tuple[str, str], is_alone: bool) -> None:
    texts = pair.first.text, pair.second.text
    if not is_alone:
        texts = from_difference(" ".join(texts[0].split()), " ".join(texts[1].split()), ANSWER_CHARS)
    screen.say()
    screen.say(coloured(pair.change), (f"  {pair.task}  ", "dim"), pair.input if is_alone else excerpt(pair.input))
    rows = _answer_rows(names[0], pair.first, texts[0]) + _answer_rows(names[1], pair.second, texts[1])
    if pair.expected:
        rows.append([("wanted", "dim"), "", excerpt(pair.expected, ANSWER_CHARS)])
    screen.table(rows)


def _answer_rows(name: str, answer: Answer, text: str) -> list[list[Piece]]:
    rows: list[list[Piece]] = [[(name, "dim"), percent(answer.score), text or "(nothing)"]]
    if note := remark(answer):
        rows.append(["", "", (excerpt(note, ANSWER_CHARS), "red" if answer.error else "dim")])
    return rows


def remark(answer: Answer) -> str:
    guards = f"It fails {', '.join(answer.failed_guards)}. " if answer.failed_guards else ""
    return answer.error or f"{guards}{answer.feedback}".strip()


def _side_cost(run: Run) -> str:
    replayed = f" {run.replayed:,} of its {count(run.attempts, 'answer')} were replayed." if run.replayed else ""
    return f"Run {run.run} of {run.version}: {spent(run.spend)}.{replayed}"


def new_version(screen: Screen, new: NewVersion) -> None:
    version = f"{new.capacity}@{new.version}"
    if new.parent:
        screen.say((version, "bold"), f" is a candidate to follow {new.parent}.")
        diffs.brief(screen, new.diff, f"tec diff {version}")
    else:
        screen.say((version, "bold"), f" is live as the baseline. Its files are in registry/{new.capacity}/.")
    screen.notes(new.notes)
    screen.next(f"tec gate {version}" if new.parent else new.trial, "" if new.parent else "Try it on one task.")


def evolution(screen: Screen, result: Evolved) -> None:
    kept = sum(rival.was_chosen for rival in result.tried)
    tested = sum(bool(rival.digest) for rival in result.tried)
    tally = f"It kept {kept} of {count(tested, 'edit')}." if tested else ""
    screen.say(f"{result.stopped} {tally}".strip())
    if result.candidate:
        _evolved_candidate(screen, result)
    else:
        searches.steps(screen, result.steps)
        searches.rivals(screen, result.tried[-RIVALS_SHOWN:], None)
        if not result.out_of_budget:
            screen.say("Nothing was clearly ahead of the live version, so no try was spent.")
    screen.say()
    screen.say(result.advice and f"{result.advice} ", (f"In all: {spent(result.spend)}.", "dim"))
    if result.approved:
        screen.say((f"Approved by policy: {result.live} is live.", "green"))
    elif result.report:
        screen.next(*next_step(result.report))


def _evolved_candidate(screen: Screen, result: Evolved) -> None:
    version = f"{result.capacity}@{result.candidate}"
    screen.heading(f"What changed in {version}")
    diffs.brief(screen, result.diff, f"tec diff {version}")
    screen.heading("What each edit is worth, in points on open tasks")
    searches.worth(screen, result.tried)
    if result.still_fails:
        screen.heading("What still fails, on select")
        screen.table(
            [count(len(cluster.tasks), "task"), str(cluster)] for cluster in result.still_fails[:FAILURES_SHOWN]
        )
    if result.report:
        screen.heading(f"The gate, on the whole ({verdicts.Outline(result.report).subtitle})")
        verdicts.findings(screen, result.report)


def forecast(screen: Screen, plan: Forecast) -> None:
    version = f"{plan.capacity}@{plan.version}"
    screen.say((version, "bold"), (f" · goal: {plan.goal} · a dry run: nothing is spent or recorded", "dim"))
    screen.say()
    verdicts.checks(screen, plan.checks)
    if change := plan.checks.get("change"):
        verdicts.removed_text(screen, ChangeFigures.model_validate(change.figures), f"tec diff {version}")
    screen.say()
    if not all_pass(plan.checks):
        screen.say("The gate would stop there, at no cost.")
        return
    number = f"number {plan.try_number} since the last proof or the baseline, α = {plan.alpha:.2g}"
    rows = [
        ["try", f"{number}; finished, so it is replayed" if plan.replay else number],
        ["tasks", f"{plan.tasks:,} held out, {count(plan.repeats, 'attempt')} each per version"],
    ]
    if plan.replay:
        rows.append(["calls", "only for the checks that it has not reached yet"])
    else:
        cost = money(plan.cost)
        if plan.least_cost:
            cost += f" until a `tec run` measures it, and at least {money(plan.least_cost)}"
        rows.append(["calls", f"about {plan.calls:,} ({cost}); a loser stops much earlier"])
        if plan.cap and (plan.cost or plan.least_cost or 0) > plan.cap:
            rows.append(["cap", f"{money(plan.cap)}, which is too low; --max-cost sets another"])
    if plan.chances:
        rows.append(["repeats", _on_repeats(plan, plan.chances)])
    screen.table(rows)
    if plan.chances:
        _chances(screen, plan.chances)
    screen.next(command_to_gate(version, plan.goal))


def _chances(screen: Screen, chances: Chances) -> None:
    screen.heading("The chance of each result, if the versions disagree on about a quarter of the tasks")
    rows = []
    for gain, by_result in chances.rungs.items():
        rows.append([f"+{gain} points", *(percent(by_result[result]) for result in Result)])
    screen.table(rows, header=("true gain", *Result))
    if chances.carried_from:
        screen.note(used_note(chances.carried_from))
    if chances.unchecked_judge:
        screen.note("A proof takes a checked judge. You can check it after the gate, and keep the try.")


def _on_repeats(plan: Forecast, chances: Chances) -> str:
    more = chances.more_repeats
    if chances.deterministic:
        return "more would add nothing: the model always answers alike"
    if not more:
        return f"more help only if scores vary between runs; `tec run {plan.capacity} --repeats 2` measures that"
    change = f"+10 would pass {more.doubled:.0%} of the time, not {more.now:.0%}"
    if more.worthwhile:
        return f"more are worth their cost: with policy.repeats at {2 * plan.repeats}, {change}"
    return f"more are not worth their cost: with twice the calls, {change}"
