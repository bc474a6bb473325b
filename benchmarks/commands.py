"""Each command and API call that runs no model, on an archive of two nights and on one of a year.

The history is simulated: one real sweep of 400 runs, copied night after night. Only the last night is real
again, and one of its targets has a fault.
"""

import sys
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.driver import wide_job
from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab, seconds
from benchmarks.nights import copy_nights
from farm.store.migrate import open_database
from farm.sweep.judge import judge
from tests.support.cli import Farm

NIGHTS, MODELS, TARGETS = (365, 2), 25, 4
_COMMANDS = (
    "status",
    "status {sweep}",
    "show {run}",
    "findings",
    "findings 1",
    "drift",
    "drift {sweep}",
    "compare 1 {run}",
    "report --out page.html",
    "report {sweep} --out page.html",
    "logits {run} --out run.npz",
    "analyze {sweep}",
    "accept 1 --reason timing",
    "reference list",
    "cache",
    "db stats",
    "db verify",
    "db prune",
    "submit job.yaml --dry-run",
)
_CALLS = (
    "history(model={model!r})",
    "query('SELECT verdict, count(*) FROM drift GROUP BY 1')",
    "load_logits({run})",
)


def run(lab: Lab) -> Iterator[Figure]:
    archives = [_archive(lab, nights) for nights in NIGHTS]
    for what in (*_COMMANDS, *_CALLS):
        year, small = lab.medians(*(partial(_timed, lab, what, *each) for each in archives))
        named = what.format(sweep="SWEEP", run="RUN", model="MODEL").partition(" --out")[0]
        yield ratio(
            f"`farm{'.' if what in _CALLS else ' '}{named}`, a year over two nights", year, small, "s"
        )


def _archive(lab: Lab, nights: int) -> tuple[Farm, dict[str, object]]:
    """With the numbers of its last sweep and of a faulty run in that."""
    farm, job = lab.farm(f"{nights}.db"), wide_job(lab, MODELS, TARGETS)
    farm.submit(job)
    with closing(open_database(farm.db)) as database:
        copy_nights(database, nights - 1)
        if nights > 2:
            database.write(partial(judge, sweep_id=nights - 1))
    job["targets"][0]["env"] = job["targets"][0]["env"] | {"FAULT_PATH": '{"config": {"rope_theta": 9000}}'}
    sweep = farm.submit(job, status=1)
    faulty = sweep["runs"][0]
    return farm, {"sweep": nights, "run": faulty["run_id"], "model": faulty["model"]}


def _timed(lab: Lab, what: str, farm: Farm, numbers: dict[str, object]) -> float:
    """From the start of the process, since that is what a user waits for."""
    filled = what.format(**numbers)
    if what in _CALLS:
        return seconds(
            lambda: lab.run(sys.executable, "-c", f"import farm; farm.{filled[:-1]}, db={farm.db!r})")
        )

    def command() -> None:
        process = farm.start(*filled.split())
        _, said = process.communicate()
        assert process.returncode in (0, 1), said

    return seconds(command)
