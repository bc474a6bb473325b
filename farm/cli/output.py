"""Prints results: tables for people, and strict JSON for programs."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from farm.text import printable

_VERDICT_STYLES = {
    "regression": "bold red",
    "error": "bold yellow",
    "new": "cyan",
    "improved": "green",
    "noise": "green",
    "identical": "green",
    "skipped": "dim",
}
#: Into a file or a pipe, lines are not broken: a reader can wrap them, and grep needs them whole.
_UNWRAPPED = 10_000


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


def print_table(headers: Iterable[str] | None, rows: Iterable[Iterable[Any]]) -> None:
    """With no headers, it is a list of names and values."""
    table = Table(box=None, pad_edge=False, show_header=headers is not None, header_style="bold")
    for header in headers if headers is not None else ("", ""):
        table.add_column(cell(header), overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    out = console()
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"
