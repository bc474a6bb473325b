"""Sweeps as JUnit XML: a suite for each sweep, and a case for each run."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from farm.results import RunResult, SweepResult
from farm.text import printable

_OUTCOMES = {"regression": "failure", "error": "error", None: "error", "skipped": "skipped"}


def write_junit(path: Path, sweeps: Sequence[SweepResult], *, strict: bool) -> None:
    root = Element("testsuites")
    for sweep in sweeps:
        suite = SubElement(root, "testsuite", name=printable(sweep.job), id=str(sweep.sweep_id))
        for run in sweep.runs:
            _add_case(suite, run, "error" if strict and run.verdict == "new" else _OUTCOMES.get(run.verdict))
        suite.set("tests", str(len(sweep.runs)))
        for tag, attribute in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
            suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _add_case(suite: Element, run: RunResult, outcome: str | None) -> None:
    name = printable(f"{run.target} {run.path} on {run.hardware or 'no node'}")
    case = SubElement(suite, "testcase", classname=printable(run.model), name=name)
    if outcome:
        SubElement(case, outcome, message=printable(run.reason or "")).text = printable(
            run.log or "", lines=True
        )
    SubElement(case, "system-out").text = printable(
        f"run {run.run_id} on {run.node}: {run.verdict}; {run.reason}"
    )
