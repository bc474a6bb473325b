"""Gathers a report's parts, and renders the page."""

import base64
import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from farm.report import charts, limits
from farm.report.canvas import canvas
from farm.report.grid import grids
from farm.report.heat import Heat, heat
from farm.report.problems import Problem, open_problems, problems_of
from farm.report.regression import Change, Where, changes, last_good_run, where
from farm.report.scope import describe_sweep, tally, unanswered
from farm.report.top_tokens import TopTokens, top_tokens
from farm.report.trends import Trend, most_urgent, trends
from farm.report.wording import FILTERS
from farm.store.blocks import Blocks
from farm.store.columns import now
from farm.store.database import Connection, Database
from farm.store.findings import findings_in
from farm.store.history import period_of, standings
from farm.store.records import Run
from farm.store.sweep_history import History
from farm.text import printable
from farm.version import VERSION


@dataclass(frozen=True)
class Depth:
    problem: Problem
    good: Run | None
    changes: list[Change]
    #: These three are None for an audit.
    where: Where | None
    heat: Heat | None
    top: TopTokens | None


def render(database: Database, sweep_id: int | None = None) -> str:
    """The page for one sweep, or for the whole farm."""
    parts = database.read(lambda connection: _gather(connection, Blocks(database), sweep_id))
    style = files("farm.report").joinpath("templates/page.css").read_text(encoding="utf-8")
    style_hash = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    template = _templates().get_template("page.html")
    with canvas() as surface:
        return template.render(
            parts,
            style=Markup(style),
            style_hash=style_hash,
            tally=tally,
            trend_chart=partial(charts.trend_chart, surface),
            position_chart=partial(charts.position_chart, surface),
            made_at=now(),
            version=VERSION,
        )


def _gather(connection: Connection, blocks: Blocks, sweep_id: int | None) -> dict[str, Any]:
    period = period_of(connection, sweep_id, limits.HISTORY)
    jobs = limits.Some.first(period.latest, limits.JOBS)
    latest = [describe_sweep(connection, each) for each in jobs.shown]
    sweep = None if sweep_id is None else latest[0]
    problems = problems_of(connection, sweep) if sweep else open_problems(connection)
    history = cache(partial(History, connection))
    deepest = problems.shown[: limits.REGRESSIONS]
    standing = standings(connection, period)
    series = trends(connection, period, most_urgent(standing))
    by_model: dict[str, list[Trend]] = defaultdict(list)
    for trend in series.shown:
        by_model[trend.run.model].append(trend)
    listed = {problem.finding.id for problem in problems.shown if problem.finding}
    others = (
        findings_in(connection, "open") if sweep else findings_in(connection, "accepted", "fixed", "closed")
    )
    return {
        "sweep": sweep,
        "times": sorted(period.times.values()),
        "latest": limits.Some(latest, jobs.left_out),
        "problems": problems,
        "other_findings": limits.Some.first([f for f in others if f.id not in listed], limits.FINDINGS),
        "errors": limits.Some.first(unanswered(latest), limits.ERRORS),
        "grids": grids(standing),
        "depths": [_depth(history(problem.run.sweep_id), blocks, problem) for problem in deepest],
        "series": series,
        "by_model": by_model,
        "by_series": {trend.run.series_id: trend for trend in series.shown},
    }


def _depth(history: History, blocks: Blocks, problem: Problem) -> Depth:
    run = problem.run
    good = last_good_run(history, run)
    changed = changes(history, good, run) if good else []
    if (place := where(history, run)) is None:
        return Depth(problem, good, changed, None, None, None)
    top = top_tokens(history.connection, blocks, place, history.plan.model(run.model).source)
    return Depth(problem, good, changed, place, heat(place), top)


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("farm.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(FILTERS)
    return environment


def _harmless(value: object) -> object:
    """Escaping stops markup, but not characters that hide or reorder the text around them."""
    return printable(value, lines=True) if type(value) is str else value
