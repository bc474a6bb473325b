"""`farm report` on a simulated year of nightly sweeps. No model runs: the rows are made up."""

from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import islice, product

import numpy as np
from sqlalchemy import Connection

from benchmarks.figures import Figure
from benchmarks.lab import Lab, seconds
from farm.store import schema
from farm.store.catalogue import store_facts
from farm.store.columns import now
from farm.store.migrate import open_database
from farm.store.rows import insert_one

SERIES, NIGHTS = 400, 365
NIGHTS_A_RELEASE = 14
PATHS = ("prefill", "decode", "chunked", "batched")
#: By how much each class's error scatters from night to night. Scatter makes a longer line.
HARDWARE = {"simulated CPU": 0.0, "simulated GPU": 0.08}


def simulate(connection: Connection, count: int) -> None:
    add = partial(insert_one, connection)
    random = np.random.default_rng(0)
    start = now() - timedelta(days=NIGHTS)
    weights = {"weights_id": add(schema.weights, hash="w", architecture="llama", routed=False)}
    pin = add(schema.pins, **weights, request="", generation=1, model="", recipe={}, pinned_at=start)
    sweep = {
        "job": "nightly",
        "trial": False,
        "state": "finished",
        "locks": {},
        "notes": [],
    }
    sweep |= {"plan_id": add(schema.plans, hash="p", body={}), "tags_id": store_facts(connection, {})}
    runs = []
    for number, (model, hardware, path) in enumerate(islice(product(range(count), HARDWARE, PATHS), count)):
        identity = weights | {"engine": "simulated", "hardware": hardware, "path": path}
        series_id = add(schema.series, hash=str(number), family="", settings={}, **identity)
        runs.append(identity | {"series_id": series_id, "model": f"model-{model}", "target": "t"})
    usual = 10 ** random.uniform(-6.3, -5.3, count)
    scatter = np.array([HARDWARE[run["hardware"]] for run in runs])

    for night in range(NIGHTS):
        time = start + timedelta(days=night)
        if night % NIGHTS_A_RELEASE == 0:
            version = {"engine_version": f"1.{night // NIGHTS_A_RELEASE}.0", "precision": "float32"}
            software = version | {"software_id": store_facts(connection, version), "reference_id": pin}
            usual *= random.lognormal(0, 0.05, count)
            broken = random.random(count) < (0.02 if 0 < night < NIGHTS - 2 * NIGHTS_A_RELEASE else 0)
            known = software | {"verified": True, "run_count": NIGHTS_A_RELEASE}
            baselines = [
                None
                if bad
                else add(schema.baseline_records, series_id=run["series_id"], usual_error=e, **known)
                for run, e, bad in zip(runs, usual, broken, strict=True)
            ]
        sweep_id = add(schema.sweeps, started_at=time, heartbeat_at=time, **sweep)
        errors = usual * random.lognormal(0, scatter) * np.where(broken, 3000, 1)
        verdicts = np.where(broken, "regression", np.where(scatter, "noise", "identical")).tolist()
        ids = range(night * count + 1, (night + 1) * count + 1)
        shared = software | {"sweep_id": sweep_id, "state": "scored", "started_at": time, "dtype": "float32"}
        connection.execute(
            schema.runs.insert().values(shared),
            [
                run | {"id": key, "judgement_id": key, "rms_error": error, "baseline_id": baseline}
                for run, key, error, baseline in zip(runs, ids, errors, baselines, strict=True)
            ],
        )
        judged = {
            "judged_at": time,
            "farm_version": "",
            "reason": "",
            "symptoms": [],
            "detectable_ratio": 2.6,
        }
        connection.execute(
            schema.judgements.insert().values(judged),
            [{"id": key, "run_id": key, "verdict": v} for key, v in zip(ids, verdicts, strict=True)],
        )


def run(lab: Lab) -> Iterator[Figure]:
    farm, page = lab.farm("farm.db"), lab.folder / "report.html"
    with closing(open_database(farm.db, create=True)) as database:
        database.write(partial(simulate, count=SERIES))
    [taken] = lab.medians(lambda: seconds(lambda: farm.run("report", "--out", page)))
    source = f"{SERIES * NIGHTS:,} simulated runs; a page of {page.stat().st_size / 1e6:.1f} MB"
    yield Figure(f"`farm report` on a year of {SERIES} series, s", taken, source)
