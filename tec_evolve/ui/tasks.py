"""One open task, the attempts at it and the feedback on it, for task.html and the templates that extend it."""

from typing import Any

from flask import Blueprint, request
from werkzeug import Response

from tec_evolve.core.errors import BadInput
from tec_evolve.lab.home import Home
from tec_evolve.lab.improve.feedback import add_note, correct, feedback_on
from tec_evolve.lab.improve.run import open_task, traces_at
from tec_evolve.lab.setup.suite_change import AmendOptions, amend
from tec_evolve.ui.forms import FormJobs, form_with


def task_values(home: Home, suite: str, task_id: str, key: str) -> dict[str, Any]:
    """`key` is what the journal keeps the attempts under. The page also needs `root`, `name` and `page_values()`."""
    task = open_task(home, suite, task_id)
    traces, feedback = traces_at(home, key, task), feedback_on(home, suite, task)
    return {"suite": suite, "task": task, "traces": traces, "feedback": feedback, "here": request.path}


def blueprint(jobs: FormJobs, root: str) -> Blueprint:
    routes = Blueprint("tasks", __name__)

    @routes.post("/<name>/feedback")
    def feedback(name: str) -> Response:
        form = form_with("ticket", "suite", "task", "back", "action")
        if not form["back"].startswith(f"{root}/{name}/") or form["action"] not in ("note", "withdraw", "correct"):
            raise BadInput("This request is not from a task's page. Nothing was done.", "Use `tec suite amend`.")
        suite, task = form["suite"], form["task"]
        if form["action"] == "note":
            form_with("note")
            return jobs.submit(lambda home: add_note(home, suite, task, form["note"]), form["back"])
        if form["action"] == "withdraw":
            options = AmendOptions(withdraw_note=form_with("note_id")["note_id"])
            return jobs.submit(lambda home: amend(home, suite, None, "", options), form["back"])
        form_with("expected", "reason", "seen")
        answer, reason, seen, also = form["expected"], form["reason"], form["seen"], "also" in form
        return jobs.submit(lambda home: correct(home, suite, task, answer, reason, seen, also), form["back"])

    return routes
