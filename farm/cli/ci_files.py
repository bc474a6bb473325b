"""Sweeps as files for a CI system: JUnit XML, and Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from farm.cli.changes import contests, told_apart
from farm.cli.summary import GATE, explained_by, extent, grouped, totals
from farm.results import RunResult, SweepResult
from farm.text import counted, printable
from farm.verdict.words import ACCEPTED

_JUNIT_OUTCOMES = {"regression": "failure", "error": "error", "new": "error", None: "error"}
#: Together these keep a sweep's summary within the 65,536 characters of a comment on GitHub.
_MOST_ITEMS = 50
_LONGEST_TEXT = 400


def write_junit(path: Path, sweeps: Sequence[SweepResult], *, strict: bool, gate: bool) -> None:
    """A suite for each sweep, and a case for each run."""
    root = Element("testsuites")
    for sweep in sweeps:
        suite = SubElement(root, "testsuite", name=printable(sweep.job), id=str(sweep.sweep_id))
        for run, verdict in sweep.counted(strict=strict, gate=gate):
            skipped = "skipped" if "skipped" in (verdict, run.verdict) else None
            _add_case(suite, run, _JUNIT_OUTCOMES.get(verdict, skipped))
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
        f"run {run.run_id} on {run.node}: {run.shown}; {run.reason}"
    )


def write_markdown(
    path: Path, sweeps: Sequence[SweepResult], *, strict: bool = False, gate: bool = False
) -> None:
    blocks = (block for sweep in sweeps for block in _blocks(sweep, strict=strict, gate=gate))
    path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _blocks(sweep: SweepResult, *, strict: bool, gate: bool) -> Iterator[str]:
    yield f"### Logits: {_text(sweep.job)}, sweep {sweep.sweep_id}{' (trial)' if sweep.trial else ''}"
    if sweep.state != "finished":
        yield f"**The sweep is {sweep.state}.**"
    if gate:
        yield f"**{GATE[sweep.status(strict=strict, gate=True)]}**"
    room = _MOST_ITEMS

    def listed(items: Sequence[str]) -> str:
        nonlocal room
        kept = [f"- {item}" for item in items[:room]]
        room -= len(kept)
        more = len(items) - len(kept)
        return "\n".join([*kept, f"- and {more} more: see `farm status {sweep.sweep_id}`"] if more else kept)

    found = list(contests(sweep))
    for contest in found:
        yield f"{_text(contest.target)} against {_text(contest.against)}: **{contest.answer}.**"
        yield listed([_item(each.change, each.runs, each.where, each.what) for each in contest.entries])
    explained = explained_by(sweep, found)
    rest = [run for run in told_apart(sweep.runs) if run.run_id not in explained]
    items = [
        _item(verdict, group, extent(group), str(group[0].reason))
        for verdict in ("regression", "error", "new", ACCEPTED)
        for group in grouped([run for run in rest if run.shown == verdict])
    ]
    if items := items + [f"Note: {_text(note)}" for note in sweep.notes]:
        yield from ["Also:"] if found else []
        yield listed(items)
    yield from totals(sweep)


def _item(word: str, runs: Sequence[RunResult], where: str, what: str) -> str:
    return f"**{word}**, {counted(len(runs), 'run')}: {_text(where)}: {_text(what)}"


def _text(text: str) -> str:
    """As a code span on one line, in which nothing is markup, a link or a mention."""
    line = printable(" ".join(text.split()))
    line = line if len(line) <= _LONGEST_TEXT else f"{line[: _LONGEST_TEXT - 3]}..."
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line or not line else f"`{line}`"
