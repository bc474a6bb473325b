"""The two charts: a series' error over time, and a prompt's by position. Both have a logarithmic axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import dates
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from farm.report.canvas import CLASS, PLOT_WIDTH, Canvas
from farm.report.regression import Where
from farm.report.trends import Trend
from farm.text import printable
from farm.verdict.rules.pairing import Floats
from farm.verdict.words import ACCEPTED, SOUND

#: In the chart's own units: the least distance between marks, and a generous width for a character.
_MARK_GAP, _CHARACTER = 8, 7
_LONGEST_LABEL = 18
_DAY = 86_400


@dataclass(frozen=True)
class _Frame:
    """Takes a place along the bottom and an error. Zero is drawn at the foot, and infinity at the top."""

    canvas: Canvas
    start: float
    end: float
    #: Powers of ten.
    low: int
    high: int

    def across(self, x: ArrayLike) -> Floats:
        return (np.asarray(x, np.float64) - self.start) / (self.end - self.start)

    def up(self, error: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            height: Floats = (np.log10(np.asarray(error, np.float64)) - self.low) / (self.high - self.low)
        return np.clip(height, 0, 1)

    def line(self, name: str, x: ArrayLike, error: ArrayLike, **style: Any) -> None:
        line = Line2D(self.across(x), self.up(error), gid=CLASS + name, clip_on=False, **style)
        self.canvas.axes.add_artist(line)

    def marks(self, name: str, x: Floats, error: Floats, marker: str, size: float) -> None:
        """Where they would overlap, the last stands for the others."""
        places = np.stack([self.across(x), self.up(error)], axis=1) * PLOT_WIDTH // _MARK_GAP
        if kept := list({(a, b): index for index, (a, b) in enumerate(places.tolist())}.values()):
            self.line(name, x[kept], error[kept], linestyle="none", marker=marker, markersize=size)

    def band(self, x: Floats, low: Floats, high: Floats) -> None:
        corners = np.stack([self.across([*x, *x[::-1]]), self.up([*high, *low[::-1]])], axis=1)
        self.canvas.axes.add_artist(Polygon(corners, gid=CLASS + "band", clip_on=False, zorder=0))

    def rules(self, x: Sequence[float], labelled: Sequence[float]) -> None:
        """One with no label is short, or a year of releases would hide the line."""
        short = 10 ** (self.high - (self.high - self.low) * 0.08)
        ends = [(np.inf, 0 if place in labelled else short, np.nan) for place in x]
        self.line("change", np.repeat(x, 3), np.ravel(ends), zorder=1)

    def ticks(self, ticks: Sequence[tuple[float, str]]) -> None:
        for x, label in ticks:
            if self.start <= x <= self.end:
                self.canvas.text("tick", float(self.across(x)), -0.125, label, "middle")

    def labels(self, labels: Sequence[tuple[float, str]]) -> list[float]:
        """Along the top, from the right, for as many as have room. Returns the places of those."""
        placed, free = [], 1.03
        for x, label in reversed(labels):
            text = printable(label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…")
            half = (len(text) + 1) * _CHARACTER / PLOT_WIDTH / 2
            centre = float(np.clip(self.across(x), half - 0.02, 1.03 - half))
            if centre + half <= free + 1e-9:
                self.canvas.text("label", centre, 1.05, text, "middle")
                placed.append(x)
                free = centre - half
        return placed


def _frame(canvas: Canvas, start: float, end: float, errors: Floats) -> _Frame:
    positive = errors[np.isfinite(errors) & (errors > 0)]
    least, most = np.log10([positive.min(), positive.max()]) if len(positive) else (-7, -6)
    zero = bool((errors == 0).any())
    low, high = math.floor(least - 0.05) - zero, math.ceil(most + 0.05)
    margin = (end - start) * 0.04
    frame = _Frame(canvas, start - margin, end + margin, low, high)
    powers = range(low, high + 1, math.ceil((high - low) / 4))
    heights = np.repeat([10.0**power for power in powers], 3)
    frame.line("gridline", np.tile([frame.start, frame.end, np.nan], len(powers)), heights, zorder=0.5)
    for power in powers:
        label = "0" if zero and power == low else f"{10.0**power:g}" if abs(power) < 3 else f"1e{power}"
        canvas.text("tick", -0.015, (power - low) / (high - low) - 0.028, label, "end")
    return frame


def trend_chart(canvas: Canvas, trend: Trend) -> Markup:
    day = {p.sweep_id: trend.times[p.sweep_id].timestamp() / _DAY for p in trend.points}
    x = np.array([day[point.sweep_id] for point in trend.points])
    error = np.array([point.rms_error for point in trend.points], np.float64)
    verdict = np.array([point.verdict for point in trend.points])
    target = np.array([point.target for point in trend.points])
    band = np.array([(day[sweep_id], *edges) for sweep_id, edges in trend.band.items()]).reshape(-1, 3)
    slack = 1.0 if x.min() == x.max() else 0.0
    frame = _frame(canvas, x.min() - slack, x.max() + slack, np.concatenate([error, band[:, 1:].ravel()]))
    frame.ticks(_dates(frame.start, frame.end))
    if len(band):
        # Each level holds until the next begins.
        levels = band[np.r_[True, (np.diff(band[:, 1:], axis=0) != 0).any(axis=1)]]
        edges = np.repeat([frame.start if levels[0, 0] == x.min() else levels[0, 0], *levels[1:, 0]], 2)
        frame.band(np.r_[edges[1:], frame.end], np.repeat(levels[:, 1], 2), np.repeat(levels[:, 2], 2))
    labelled = frame.labels([(day[sweep_id], label) for sweep_id, label in trend.changes.items()])
    frame.rules([day[sweep_id] for sweep_id in trend.changes if day[sweep_id] > x.min()], labelled)
    for name in np.unique(target):
        frame.line("trace", x[target == name], error[target == name], drawstyle="steps-post")
    passed = np.isin(verdict, (*SOUND, ACCEPTED)) & ~np.isnan(error)
    if len(day) * _MARK_GAP > PLOT_WIDTH:
        passed &= x == x.max()
    frame.marks("passed", x[passed], error[passed], "o", 5.5)
    failed, broken = verdict == "regression", verdict == "error"
    frame.marks("failed", x[failed], np.nan_to_num(error[failed], nan=np.inf), "X", 9)
    frame.marks("broken", x[broken], np.zeros(broken.sum()), "^", 8)
    counts = ", ".join(f"{count} {name}" for name, count in trend.tally.items())
    return canvas.take(f"Error over time: {counts}")


def position_chart(canvas: Canvas, where: Where) -> Markup:
    error = where.measured["rms_error"]
    x = where.measured["position"].astype(np.float64)
    usual = where.expected.error if where.expected else np.empty(0)
    frame = _frame(canvas, min(0, x[-1] - 1), max(1, x[-1]), np.concatenate([error, usual]))
    ticks = MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(1, x[-1]))
    frame.ticks([(tick, f"{tick:,.0f}") for tick in ticks if 0 <= tick <= x[-1]])
    shown = where.worst if where.named is None else where.named
    frame.rules([shown], frame.labels([(shown, f"position {shown}")]))
    if where.expected:
        frame.line("usual", x, usual)
    frame.line("trace wrong", x, error)
    broken = np.isnan(error)
    if len(x) == 1:
        # One point makes no line.
        frame.marks("passed", x[: len(usual)], usual, "o", 5.5)
        frame.marks("failed", x[~broken], error[~broken], "o", 5.5)
    frame.marks("failed", x[broken], np.full(broken.sum(), np.inf), "X", 9)
    return canvas.take(f"Error at each of {len(x)} positions")


@lru_cache(64)
def _dates(start: float, end: float) -> list[tuple[float, str]]:
    """Most series share one span of time."""
    locator: Any = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    formatter: Any = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    formatter.formats[2], formatter.formats[5] = "%d %b", "%H:%M:%S"
    formatter.zero_formats[2], formatter.zero_formats[5] = "%d %b", "%H:%M:%S"
    ticks = locator.tick_values(*dates.num2date([start, end]))  # type: ignore[no-untyped-call]
    return list(zip(ticks, formatter.format_ticks(ticks), strict=True))
