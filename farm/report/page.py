"""Gathers a report's parts, and renders the page."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from farm.report import charts, scope
from farm.report.canvas import canvas
from farm.report.grid import Overview
from farm.report.regression import Heat, SettingChange, Where, changes, heat, last_good_run, where
from farm.report.scope import Problem, Some, describe_sweep, open_problems, problems_of, tally, unanswered
from farm.report.top_tokens import TopTokens, top_tokens
from farm.report.trends import Trend, most_urgent, trends
from farm.store.blocks import Blocks
from farm.store.columns import now
from farm.store.database import Connection, Database
from farm.store.findings import findings_in
from farm.store.history import period_of, standings
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm.text import counted, names, printable
from farm.version import VERSION


@dataclass(frozen=True)
class Depth:
    problem: Problem
    good: Run | None
    changes: list[SettingChange]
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
    period = period_of(connection, sweep_id, scope.HISTORY)
    jobs = Some.first(period.latest, scope.MOST_JOBS)
    latest = [describe_sweep(connection, each) for each in jobs.shown]
    sweep = None if sweep_id is None else latest[0]
    problems = problems_of(connection, sweep) if sweep else open_problems(connection)
    history = cache(partial(History, connection))
    deepest = problems.shown[: scope.MOST_REGRESSIONS]
    standing = standings(connection, period)
    overview = Overview(connection, standing)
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
        "latest": Some(latest, jobs.left_out),
        "problems": problems,
        "other_findings": Some.first([f for f in others if f.id not in listed], scope.MOST_FINDINGS),
        "errors": Some.first(unanswered(latest), scope.MOST_ERRORS),
        "grids": overview.grids(),
        "heat_map": overview.heat_map(),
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


# How the templates write numbers, times, lists and tokens.


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "NaN"
    if math.isinf(value) or value == 0 or 0.01 <= abs(value) < 1000:
        return f"{value:.3g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def percent(share: float) -> str:
    return "NaN" if math.isnan(share) else f"{share:.1%}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def visible(token: str) -> str:
    """A token that stands alone, with its white space drawn."""
    return token.replace(" ", "␣").replace("\n", "↵").replace("\t", "⇥")


def unbroken(token: str) -> str:
    """A token among others. A line may break before it, but not after the space that it starts with."""
    return token.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "↵\n")


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (number, percent, moment, counted, names, visible, unbroken)
}
