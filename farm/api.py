"""The Python API. docs/python-api.md describes it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

from farm.compare.comparison import compare_logits
from farm.errors import BadInput, Exit, FarmError
from farm.logits import Logits, as_floats
from farm.results import CallResult, CompareResult, PastRun, RunResult, SweepResult

if TYPE_CHECKING:
    from farm.store.database import Database

__all__ = [
    "BadInput",
    "CallResult",
    "CompareResult",
    "FarmError",
    "PastRun",
    "RunResult",
    "SweepResult",
    "compare_logits",
    "history",
    "load_logits",
    "query",
    "submit",
]

Place = str | os.PathLike[str]
_COMPLAINT = "farm: "


def submit(
    job: Place | Mapping[str, Any],
    *,
    db: Place | None = None,
    address: str | None = None,
    trial: bool = False,
    tags: Mapping[str, str] | None = None,
) -> SweepResult:
    """Run a job file, or a mapping with the same keys, and wait for its verdicts.

    A regression is a result. `BadInput` or `FarmError` is raised only when there is none.
    """
    # In a process of its own, since Ray reads its settings once and the farm changes HOME for it.
    words = [sys.executable, "-P", "-m", "farm", "submit", "--json", *(["--trial"] if trial else [])]
    words += [f"--address={address}"] if address else []
    words += [f"--tag={key}={value}" for key, value in (tags or {}).items()]
    words.append("-" if isinstance(job, Mapping) else os.path.abspath(job))
    # A password in the URL stays off the command line.
    env = os.environ | ({"FARM_DB": os.fspath(db)} if db else {}) | {"PYTHONIOENCODING": "utf-8"}
    status, output, complaint = _run(words, env, _as_json(job) if isinstance(job, Mapping) else b"")
    if not output:
        raise (BadInput if status == Exit.BAD_INPUT else FarmError)(complaint or f"exit status {status}")
    found = json.loads(output)
    runs = tuple(
        RunResult(**run | {"calls": tuple(CallResult(**c) for c in run["calls"])}) for run in found["runs"]
    )
    return SweepResult(**found | {"runs": runs, "notes": tuple(found["notes"])})


def history(
    *,
    model: str | None = None,
    target: str | None = None,
    path: str | None = None,
    job: str | None = None,
    series: int | None = None,
    limit: int | None = None,
    db: Place | None = None,
) -> list[PastRun]:
    """The runs that match, oldest first. `limit` keeps the latest."""
    from farm.store.history import past_runs

    wanted = {"model": model, "target": target, "path": path, "job": job, "series_id": series}
    with _open(db) as database:
        return database.read(lambda connection: past_runs(connection, limit, **wanted))


def query(sql: str, *, db: Place | None = None) -> list[dict[str, Any]]:
    """A read-only query, as `farm sql` runs it."""
    from farm.store.query import query as run_query

    with _open(db) as database, run_query(database, sql) as (columns, rows):
        if repeated := [name for name in columns if columns.count(name) > 1]:
            raise BadInput(f"two columns are named {repeated[0]}; rename one with AS")
        return [dict(zip(columns, row, strict=True)) for row in rows]


def load_logits(run_id: int, *, db: Place | None = None) -> dict[str, Logits]:
    """Arrays of (positions, vocabulary) by prompt: "0", "1", "3.1". bfloat16 is widened to float32."""
    from farm.store.export import run_logits

    with _open(db) as database:
        return {label: as_floats(values) for label, values in run_logits(database, run_id)}


def _open(db: Place | None) -> "closing[Database]":
    from farm.store.migrate import open_database

    return closing(open_database(os.fspath(db) if db else None))


def _as_json(job: Mapping[str, Any]) -> bytes:
    def convert(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, os.PathLike):
            return os.path.abspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise BadInput(f"a job cannot hold a {type(value).__name__}. Use text, numbers, lists and mappings")

    return json.dumps(job, default=convert).encode()


def _run(words: list[str], env: dict[str, str], given: bytes) -> tuple[int, bytes, str]:
    """The exit status, the output and any message of failure. Progress goes on to standard error."""
    complaint: list[str] = []
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as output:
        source.write(given)
        source.seek(0)
        # In its own session, so that Ctrl-C reaches it once, from here.
        with subprocess.Popen(
            words, env=env, stdin=source, stdout=output, stderr=subprocess.PIPE, start_new_session=True
        ) as child:
            assert child.stderr is not None
            try:
                for raw in child.stderr:
                    line = raw.decode(errors="replace")
                    if complaint or line.startswith(_COMPLAINT):
                        complaint.append(line)
                    else:
                        print(line, end="", file=sys.stderr, flush=True)
            except BaseException:
                child.terminate()
                child.communicate()
                raise
        output.seek(0)
        return child.returncode, output.read(), "".join(complaint).removeprefix(_COMPLAINT).strip()
