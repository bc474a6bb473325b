"""One round: submit, strike at a seeded point, resume, compare."""

import random
import re
import shutil
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import text

from farm.errors import BadInput
from farm.store.columns import now
from farm.store.migrate import open_database
from farm.store.outcomes import sweep_result
from farm.store.sweeps import load_sweep
from farm.sweep.control import check_resumable
from tests.drill.checks import check_flipped_byte, outcome
from tests.drill.lab import wait_for
from tests.support.cli import Farm, quick_job, quick_target

#: One path passes and one regresses, so a sweep has a reference, a twin, a baseline, reruns and a finding.
JOB = quick_job(
    quick_target(fault={"paths": ["decode"], "scale": 1.01, "pause": 0.01}, queue_timeout=30),
    paths=["prefill", "decode"],
)
_REGRESSION = 1
#: Grows as a sweep goes on, from 1 when it has been created.
_STEPS = text(
    "SELECT (SELECT count(*) FROM sweeps) + (SELECT count(*) FROM blocks)"
    " + 3 * (SELECT count(*) FROM runs WHERE state <> 'pending')"
)
_TRIES = 6


@dataclass(frozen=True)
class Undisturbed:
    outcome: dict
    steps: int


@dataclass(frozen=True)
class Round:
    fault: str
    database: str
    step: int
    #: False if the driver's own retries were enough.
    resumed: bool
    #: Strikes before this one that the sweep did not feel. They are checked too, but are not rounds.
    misses: int


def undisturbed(lab, seed):
    with _fresh(lab, "postgresql") as (farm, database):
        farm.submit(JOB, status=_REGRESSION)
        expected = Undisturbed(outcome(database), _steps(database))
        check_flipped_byte(farm, database, random.Random(seed))
    return expected


def play(lab, expected, fault, seed):
    chance = random.Random(seed)
    kind, latest = chance.choice(fault.databases), expected.steps
    for misses in range(_TRIES):
        step = chance.randint(1, latest)
        with _fresh(lab, kind, on_disk=fault.database_on_disk) as (farm, database):
            hit, said = _disturb(lab, farm, database, fault, step)
            try:
                resumed = _resume(farm, database)
                assert outcome(database) == expected.outcome
                wait_for(lab.is_clean, seconds=120)
            except AssertionError as error:
                error.add_note(f"{fault.name} on {kind} at step {step}, seed {seed}:\n{said}")
                raise
        if hit:
            return Round(fault.name, kind, step, resumed, misses)
        latest = max(1, step - 1)
    raise AssertionError(f"{fault.name} never hit a running sweep:\n{said}")


def _disturb(lab, farm, database, fault, step):
    with farm.start("submit", farm.write(JOB)) as driver:
        try:
            wait_for(lambda: _steps(database) >= step, unless=lambda: driver.poll() is not None)
            began = now()
            with fault.strike(lab, driver) as struck:
                said = "".join(driver.communicate(timeout=900))
        finally:
            driver.kill()
    assert "a fault in the farm itself" not in said and driver.returncode in (-9, _REGRESSION, 3), said
    finished_at = database.read(lambda connection: load_sweep(connection, 1).finished_at)
    # A fault of which the farm says nothing must at least have come before the sweep's end.
    felt = re.search(fault.sign, said) if fault.sign else finished_at is None or finished_at > began
    return bool(struck and felt), said


def _resume(farm, database):
    state = database.read(lambda connection: sweep_result(connection, 1).state)
    assert state in ("finished", "interrupted")
    try:
        database.read(lambda connection: check_resumable(connection, 1))
    except BadInput:
        return False
    assert farm.json("resume", 1, status=_REGRESSION)["state"] == "finished"
    return True


def _steps(database):
    return database.read(lambda connection: connection.scalar(_STEPS))


@contextmanager
def _fresh(lab, kind, on_disk=False):
    folder = Path(tempfile.mkdtemp(dir=lab.disk if on_disk and kind == "sqlite" else lab.folder))
    tablespace = "small" if on_disk else "pg_default"
    url = str(folder / "farm.db") if kind == "sqlite" else lab.postgres.new_database(tablespace)
    database = open_database(url, create=True)
    try:
        yield Farm(folder, url, lab.cluster.env), database
    finally:
        database.close()
        shutil.rmtree(folder)
        if kind == "postgresql":
            lab.postgres.drop_database(url)
