"""One database under many drivers and nodes."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
import pytest
from sqlalchemy import event, func, select

from farm.errors import FarmError
from farm.plan import Plan
from farm.store import codec
from farm.store.block_cache import BlockCache
from farm.store.blocks import Blocks
from farm.store.catalogue import store_facts
from farm.store.columns import now
from farm.store.drivers import this_driver
from farm.store.migrate import open_database
from farm.store.outcomes import sweep_result
from farm.store.schema import fact_sets, pins
from farm.store.sweeps import create_sweep, update_sweep
from farm.sweep import control
from tests.fleet.hanging import hanging_target, held_sweep
from tests.support.cli import quick_job, verdicts


def test_first_submissions_at_once_share_one_schema_and_one_reference(any_farm):
    job = any_farm.write(quick_job())
    drivers = [any_farm.start("submit", job, "--json") for _ in range(3)]
    said = [driver.communicate() for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0] * 3, said
    assert len({json.loads(stdout)["sweep_id"] for stdout, _ in said}) == 3
    assert open_database(any_farm.db).read(lambda c: c.scalar(select(func.count()).select_from(pins))) == 1
    assert any_farm.sql("SELECT run_count FROM baselines") == [{"run_count": 3}]
    any_farm.run("db", "verify")


def test_a_deadlock_is_retried(postgres):
    database, both_begun, tries = (
        open_database(postgres.new_database(), create=True),
        threading.Barrier(2),
        [],
    )

    def store(order):
        def work(connection):
            tries.append(order)
            store_facts(connection, {"n": order[0]})
            if tries.count(order) == 1:
                both_begun.wait()
            store_facts(connection, {"n": order[1]})

        database.write(work)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(store, ["ab", "ba"]))
    assert len(tries) == 3
    assert database.read(lambda c: c.scalar(select(func.count()).select_from(fact_sets))) == 2


def test_a_driver_elsewhere_is_known_by_its_heartbeat_and_loses_its_sweep_for_good(any_farm):
    database = open_database(any_farm.db, create=True)

    def state_after(**values):
        database.write(lambda c: update_sweep(c, 1, **values))
        return database.read(lambda c: sweep_result(c, 1).state)

    database.write(lambda c: create_sweep(c, Plan("job", None, (), (), ()), trial=False, tags={}))
    assert state_after(driver=this_driver()) == "running"
    assert state_after(driver=replace(this_driver(), started=1)) == "interrupted"
    assert state_after(driver=replace(this_driver(), started=1, pid_space="elsewhere")) == "running"
    with pytest.raises(control.Stopped, match="taken over"):
        database.write(lambda c: control.hold(c, 1))
    assert state_after(heartbeat_at=now() - timedelta(minutes=1)) == "interrupted"


def test_nodes_fetch_a_reference_block_once_and_in_binary(postgres, tmp_path):
    database, formats = open_database(postgres.new_database(), create=True), []
    values = np.random.default_rng(0).normal(size=(4, 256))
    block_id = Blocks(database).write(codec.digest(values), values, None)

    @event.listens_for(database.engine, "after_cursor_execute")
    def note(connection, cursor, statement, *_):
        if "block_data" in statement:
            formats.append(cursor.pgresult.fformat(0))

    def read():
        store = Blocks(database, BlockCache(tmp_path / "blocks"))
        assert np.array_equal(store.base(block_id).values, values)

    read()
    read()
    assert formats == [1]
    (cached,) = (tmp_path / "blocks").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9] + b"spoiled!!")
    read()
    read()
    assert formats == [1, 1]


def test_a_password_reaches_no_output_log_table_or_engine(farm, postgres):
    password = "s3cret-w0rd"
    plain = postgres.new_database()
    url = plain.replace("farm@", f"farm:{password}@")
    with held_sweep(farm, quick_job(hanging_target(farm.folder, "prefill")), "--db", url) as (driver, engine):
        seen = [str(engine[0].environ())]
        ray_files = Path(psutil.Process(engine[2].ppid()).environ()["RAY_TMPDIR"], "ray")
        engine[0].kill()
        seen += driver.communicate()
    assert verdicts(json.loads(seen[1])) == {"t": "noise"}
    seen += [file.read_text(errors="replace") for file in ray_files.rglob("*") if file.is_file()]
    seen.append(postgres.dump(plain))
    with pytest.raises(FarmError, match="does not exist") as refusal:
        open_database(f"{url}_absent")
    assert len(seen) > 10 and not any(password in text for text in [*seen, str(refusal.value)])
