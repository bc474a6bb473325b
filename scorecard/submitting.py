"""Runs the jobs through `farm submit`, leaving out those that the database already holds."""

import subprocess
import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

import yaml
from sqlalchemy import Connection, select

from farm.errors import FarmError
from farm.store.migrate import open_database
from farm.store.schema import sweeps
from scorecard.targets import Job


def database_url(root: Path) -> str:
    return f"sqlite:///{root / 'farm.db'}"


def finished(connection: Connection) -> dict[str, int]:
    """Each job's sweep, in the order that they were submitted."""
    query = select(sweeps.c.job, sweeps.c.id).filter_by(state="finished").order_by(sweeps.c.id)
    return {row.job: row.id for row in connection.execute(query)}


def submit(root: Path, jobs: Iterable[Job]) -> None:
    (root / "jobs").mkdir(parents=True, exist_ok=True)
    database = open_database(database_url(root), create=True)
    done = database.read(finished)
    missing = [job for job in jobs if job.name not in done]
    for trial, group in groupby(missing, key=lambda job: job.trial):
        files = []
        for job in group:
            files.append(root / "jobs" / f"{job.name}.yaml")
            files[-1].write_text(yaml.safe_dump(job.keys, sort_keys=False))
        command = [sys.executable, "-m", "farm", "submit", *map(str, files), "--db", database_url(root)]
        # Regressions are expected and errors are counted, so the exit status says too little.
        subprocess.run([*command, "--json", *["--trial"] * trial], stdout=subprocess.DEVNULL, check=False)
        if lacking := {file.stem for file in files} - database.read(finished).keys():
            raise FarmError(f"{', '.join(sorted(lacking))} did not finish; run this again to go on")
