"""Prints results: tables for people, and strict JSON for programs."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from farm.text import printable

_VERDICT_STYLES = {
    "regression": "bold red",
    "error": "bold yellow",
    "new": "cyan",
    "accepted": "magenta",
    "improved": "green",
    "noise": "green",
    "identical": "green",
    "skipped": "dim",
    "broken": "bold red",
    "fixed": "green",
    "both": "magenta",
    "same": "green",
}
#: Into a file or a pipe, lines are not broken: a reader can wrap them, and grep needs them whole.
_UNWRAPPED = 10_000
#: The spaces between two columns.
_GAP = 2
#: A longer word, such as a hash or a path, may be broken.
_LONGEST_KEPT_WORD = 24


def console() -> Console:
    return Console(
        width=None if sys.stdout.isatty() else _UNWRAPPED, markup=False, highlight=False, emoji=False
    )


def say(text: str = "", style: str = "") -> None:
    console().print(Text(printable(text, lines=True), style))


def plain(value: Any) -> Any:
    """A value as JSON can hold it. NaN and the infinities become null."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else plain(float(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo else value).isoformat()
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value if value is None or isinstance(value, str | int) else str(value)


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), allow_nan=False), flush=True)


def cell(value: Any) -> Text:
    if isinstance(value, Text):
        return value
    if value is None:
        return Text("")
    if isinstance(value, float):
        return Text(f"{value:.3g}")
    if isinstance(value, datetime):
        return Text(f"{value:%Y-%m-%d %H:%M}")
    return Text(printable(value.isoformat() if isinstance(value, date) else str(plain(value))))


def verdict_cell(verdict: str | None, text: str | None = None) -> Text:
    return Text(text or verdict or "pending", _VERDICT_STYLES.get(verdict or "", "dim"))


def print_table(headers: Iterable[str] | None, rows: Iterable[Iterable[Any]], optional: int = 0) -> None:
    """With no headers, it is a list of names and values.

    A terminal that is too narrow loses the last `optional` columns, and if that is not enough, each
    row becomes a list of names and values.
    """
    titles = [cell(header) for header in (headers if headers is not None else ("", ""))]
    cells = [[cell(value) for value in row] for row in rows]
    out = console()
    widths: Sequence[int | None] | None = None
    if sys.stdout.isatty():
        columns = [[text.plain for text in column] for column in zip(titles, *cells, strict=True)]
        widths = _share_width(columns, out.width) or _share_width(
            columns[: len(titles) - optional], out.width
        )
        if widths is None and headers is not None and cells:
            print_table(
                None, [pair for row in cells for pair in (("", ""), *zip(titles, row, strict=True))][1:]
            )
            return
    widths = widths or [None] * len(titles)
    table = Table(box=None, pad_edge=False, show_header=headers is not None, header_style="bold")
    for name, width in zip(titles, widths, strict=False):
        table.add_column(name, width=width, overflow="fold")
    for row in cells:
        table.add_row(*row[: len(widths)])
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _share_width(columns: Sequence[Sequence[str]], width: int) -> list[int] | None:
    """Widths at which each column breaks only between words, or None if the terminal is too narrow."""
    whole = [max(1, *map(cell_len, column)) for column in columns]
    widths = [min(_longest_word(column), _LONGEST_KEPT_WORD) for column in columns]
    spare = width - _GAP * (len(columns) - 1) - sum(widths)
    if spare < 0:
        return None
    by_need = sorted(range(len(columns)), key=lambda index: whole[index] - widths[index])
    for served, index in enumerate(by_need):
        extra = min(whole[index] - widths[index], spare // (len(columns) - served))
        widths[index] += extra
        spare -= extra
    return widths


def _longest_word(column: Sequence[str]) -> int:
    return max((cell_len(word) for text in column for word in text.split()), default=1)


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"
