"""Arguments that several commands share."""

import getpass
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from farm.errors import BadInput

_LARGEST_ID = 2**63 - 1
#: `m` is left out: read as minutes, it would drop recent things for someone who meant months.
_UNITS = {"s": "seconds", "h": "hours", "d": "days", "": "days", "w": "weeks"}
_LONGEST_AGE = timedelta(days=365_000)


def is_identifier(text: str) -> bool:
    return text.isascii() and text.isdigit() and int(text) <= _LARGEST_ID


def number(text: str | int) -> int:
    if not is_identifier(str(text)):
        raise typer.BadParameter(f"{text!r} is not a whole number such as 12")
    return int(text)


def age(text: str) -> timedelta:
    written = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]+)?) ?([shdw]?)", text.strip().lower())
    if written is None:
        raise BadInput(f"--older-than: write {text!r} in hours, days or weeks, such as 12h, 90d or 8w")
    return min(timedelta(**{_UNITS[written[2]]: float(written[1])}), _LONGEST_AGE)


def tags(written: list[str] | None) -> dict[str, str]:
    found = {}
    for text in written or ():
        key, equals, found[key] = text.partition("=")
        if not key or not equals:
            raise BadInput(f"--tag: write {text!r} as KEY=VALUE, such as commit=3f2a1c")
    return found


def _or_outer_db(context: typer.Context, url: str | None) -> str | None:
    """`--db` may also come before the command."""
    return context.parent.params.get("db") if url is None and context.parent else url


def _unless_local(address: str | None) -> str | None:
    return None if address == "local" else address


def _not_blank(text: str | None) -> str | None:
    if text is not None and not text.strip():
        raise typer.BadParameter("it cannot be empty")
    return text


Db = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="URL",
        callback=_or_outer_db,
        help="A PostgreSQL URL or a SQLite file. By default FARM_DB, or a file in your data directory.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of text.")]
Address = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        envvar="RAY_ADDRESS",
        callback=_unless_local,
        help="The Ray cluster to run on. By default, or with `local`, this machine alone.",
    ),
]
Run = Annotated[int, typer.Argument(parser=number, metavar="RUN", help="A run's number.")]
Sweep = Annotated[int, typer.Argument(parser=number, metavar="SWEEP", help="As `farm status` lists it.")]
Trial = Annotated[
    bool, typer.Option("--trial", help="Store and judge the runs, but change no baseline or finding.")
]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="KEY=VALUE", help="Label the sweep, as in commit=3f2a1c. May be repeated."),
]
Markdown = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Also write a summary in Markdown, for a pull request.")
]
Reason = Annotated[
    str, typer.Option(metavar="TEXT", callback=_not_blank, help="Why. It is stored with the decision.")
]
By = Annotated[
    str | None,
    typer.Option(metavar="NAME", callback=_not_blank, help="Who decided. By default, your user name."),
]


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # Containers often run under a user that has no name.
        return f"uid {os.getuid()}"


def check_writable(path: Path) -> None:
    """Call it before long work, so that a bad path fails at once and no result is lost."""
    if path.is_dir():
        raise BadInput(f"{path} is a folder; name a file")
    try:
        path.absolute().parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from error
    if not os.access(path if path.exists() else path.absolute().parent, os.W_OK):
        raise BadInput(f"cannot write {path}: permission denied")
