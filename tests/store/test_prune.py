import threading
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import func, select

from farm.cli.main import main
from farm.plan import Plan
from farm.store import prune as pruning
from farm.store.baselines import EVIDENCE_RUNS
from farm.store.blocks import Blocks
from farm.store.columns import now
from farm.store.matrices import Layout, Part, read_matrix, store_matrix
from farm.store.prune import preview, prune
from farm.store.schema import blocks, matrices
from farm.store.sweeps import create_sweep, update_sweep
from farm.store.writer import Lanes, MatrixWriter
from tests.support.cli import quick_job, quick_target

MONTH = timedelta(days=30)


def night(seed, **fault):
    """Different bits for each seed, at the size of rounding."""
    return quick_job(
        quick_target(fault={"noise": 1e-7, "seed": seed} | fault), prompts=[{"ids": [1, 5, 9] * 8}]
    )


@pytest.mark.long
def test_pruning_keeps_metrics_references_evidence_and_findings(any_farm):
    farm = any_farm
    accepted = quick_job(quick_target(fault={"scale": 1.1}, threads=1), name="accepted")
    still_open = quick_job(quick_target(fault={"nan": True}, dtype="float16"), name="open")
    ordinary = [night(seed) for seed in range(EVIDENCE_RUNS + 1)]
    # The evidence is full by the last ordinary night. Then a finding opens and is fixed.
    farm.nights(accepted, still_open, *ordinary, night(0, scale=1.5, version="2"), night(0), status=1)
    farm.run("accept", 1, "--reason", "intended")
    spare = [EVIDENCE_RUNS + 3, EVIDENCE_RUNS + 4]

    def state():
        rows = farm.sql(
            "SELECT d.*, (SELECT sum(kl) FROM drift_positions p WHERE p.run_id = d.run_id) AS kl FROM drift d"
        )
        gone = sorted(row["sweep_id"] for row in rows if not row.pop("logits_available"))
        return gone, sorted(rows, key=lambda row: row["run_id"])

    assert farm.json("db", "prune", "--yes")["blocks"] == 0
    previewed = farm.json("db", "prune", "--older-than", "0")
    gone, before = state()
    assert gone == []
    assert farm.json("db", "prune", "--older-than", "0d", "--yes") == previewed | {"pruned": True}
    assert (previewed["runs"], previewed["blocks"]) == (2, 2)
    assert state() == (spare, before)

    assert farm.submit(ordinary[-1])["runs"][0]["verdict"] == "identical"
    assert state()[0] == spare[1:]
    farm.run("db", "verify")


@pytest.mark.slow
def test_passing_runs_are_pruned_when_the_software_changes_every_night(any_farm):
    farm = any_farm
    farm.nights(*(night(seed, version=f"1.{seed}") for seed in range(5)))
    assert farm.json("db", "prune", "--older-than", "0", "--yes")["runs"] == 3
    kept = farm.sql("SELECT engine_version FROM drift WHERE logits_available ORDER BY run_id")
    assert [row["engine_version"] for row in kept] == ["1.0", "1.4"]

    # Judging reads metrics, so a pruned baseline serves as before.
    (again,), (wrong,) = (
        sweep["runs"]
        for sweep in farm.nights(night(2, version="1.2"), night(9, version="1.3", scale=1.001), status=1)
    )
    assert (again["verdict"], wrong["verdict"]) == ("identical", "regression")
    farm.run("db", "verify")


@pytest.mark.slow
def test_a_pruned_series_keeps_a_baseline_when_its_reference_is_replaced(farm):
    farm.nights(*(night(seed, version=f"1.{seed}") for seed in range(3)))
    assert farm.json("db", "prune", "--older-than", "0", "--yes")["runs"] == 1
    farm.run("reference", "pin", 1, "--reason", "newer")
    farm.run("analyze")
    assert farm.submit(night(2, version="1.2"))["runs"][0]["verdict"] == "identical"


def store(database, seed, rows=4):
    values = np.random.default_rng(seed).normal(size=(rows, 4096)).astype(np.float32)
    writer = MatrixWriter(Blocks(database), Lanes(1), 0, [], None)
    writer.add(values)
    return writer, values


def age(database, by=2 * MONTH):
    for table in (blocks, matrices):
        database.write(
            lambda connection, table=table: connection.execute(table.update().values(used_at=now() - by))
        )


def count(database):
    return database.read(lambda connection: connection.scalar(select(func.count()).select_from(blocks)))


def whole(database, matrix_id, values):
    return np.array_equal(np.concatenate(list(read_matrix(Blocks(database), matrix_id))), values)


def test_a_base_stays_while_a_difference_needs_it(any_database):
    from farm.store import codec

    database, stored = any_database, Blocks(any_database)
    writer, values = store(database, 1)
    writer.finish()
    age(database)
    near = values * np.float32(1.000001)
    block_id = stored.write(codec.digest(near), near, stored.base(1))
    part = Part(0, block_id, codec.digest(near))
    matrix_id = database.write(
        lambda connection: store_matrix(connection, [part], Layout("float32", *near.shape))
    )
    assert prune(database, MONTH).blocks == 0
    assert whole(database, matrix_id, near)
    age(database)
    assert prune(database, MONTH).blocks == 2
    assert count(database) == 0


@pytest.mark.parametrize("step", ["_survey", "_withdraw_matrices"])
def test_logits_that_a_writer_takes_up_during_pruning_survive(any_database, monkeypatch, step):
    database = any_database
    for seed in (1, 2):
        store(database, seed)[0].finish()
    age(database)
    real, write, again = getattr(pruning, step), database.write, []

    def store_again():
        writer, values = store(database, 1)
        again.append((writer.finish().matrix_id, values))

    def then_write(connection, age):
        doomed = real(connection, age)
        writer.start()
        # On PostgreSQL a writer gets in at once, unless it needs a row that pruning has changed.
        writer.join(0.3)
        return doomed

    def in_turn(work):
        if getattr(work, "func", None) is pruning._delete_blocks:
            writer.join()
        return write(work)

    writer = threading.Thread(target=store_again)
    monkeypatch.setattr(pruning, step, then_write)
    monkeypatch.setattr(database, "write", in_turn)
    assert prune(database, MONTH).blocks == 1
    assert whole(database, *again[0])


def test_nothing_that_a_running_sweep_may_have_touched_is_pruned(any_database):
    database = any_database
    store(database, 1)[0].finish()
    assert preview(database, timedelta(0)).blocks == 0, "it may be a reference on its way to a pin"
    age(database)
    sweep_id = database.write(lambda c: create_sweep(c, Plan("job", None, (), (), ()), trial=False, tags={}))
    database.write(lambda connection: update_sweep(connection, sweep_id, started_at=now() - 3 * MONTH))
    assert prune(database, timedelta(0)).blocks == 0
    database.write(lambda connection: update_sweep(connection, sweep_id, state="finished"))
    assert prune(database, timedelta(0)).blocks == 1


def test_sqlite_gives_the_space_back(database, capsys, monkeypatch):
    for seed in range(5):
        store(database, seed, rows=128)[0].finish()
    age(database)
    database.close()
    before = database.file.stat().st_size
    monkeypatch.setattr(pruning, "_PAGES_AT_ONCE", 100)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    words = ["db", "prune", "--db", str(database.file), "--older-than", "4w"]
    assert main(words) == 0
    assert "Add --yes" in capsys.readouterr().out and count(database) == 5
    assert main([*words, "--yes"]) == 0
    assert before - database.file.stat().st_size > 8_000_000


@pytest.mark.parametrize("written", ["3m", "-1d", "soon", "nan"])
def test_an_unclear_age_is_refused(written, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert main(["db", "prune", f"--older-than={written}", "--yes"]) == 2
    assert "such as 12h, 90d or 8w" in capsys.readouterr().err
