"""A verdict as JUnit XML: one test case for each check."""

import re
from xml.etree import ElementTree

from tec_evolve.core.errors import Refused
from tec_evolve.lab.history import Story
from tec_evolve.report import verdicts
from tec_evolve.report.screen import plain

# An inconclusive version cannot go live, so CI must not show it green.
ELEMENTS = {"fail": "failure", "inconclusive": "failure", "error": "error", "skipped": "skipped", "pass": "system-out"}


def junit(story: Story) -> str:
    name, verdict = f"{story.capacity}@{story.version}", story.verdict
    if not verdict:
        raise Refused(f"{name} has no verdict.", f"Run `tec gate {name}`.")
    kinds = [ELEMENTS[check.status] for check in verdict.checks.values()]
    counts = {"failures": kinds.count("failure"), "errors": kinds.count("error"), "skipped": kinds.count("skipped")}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", {key: str(value) for key, value in counts.items()}, name=name, tests=str(len(kinds))
    )
    properties = ElementTree.SubElement(suite, "properties")
    for key, value in {
        "goal": verdict.goal,
        "verdict": verdicts.headline(verdict),
        "flags": " ".join(verdict.flags),
    }.items():
        ElementTree.SubElement(properties, "property", name=key, value=_text(value))
    for (check_name, check), kind in zip(verdict.checks.items(), kinds, strict=True):
        case = ElementTree.SubElement(suite, "testcase", classname=f"tec.{story.capacity}", name=check_name)
        told = ElementTree.SubElement(
            case, kind, {} if check.status == "pass" else {"message": _text(f"{check.status}: {check.summary}")}
        )
        told.text = _text("\n".join([check.summary, *check.notes]))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _text(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", plain(text))
