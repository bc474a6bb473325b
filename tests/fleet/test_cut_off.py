"""What a node that was cut off may still do to the database. `test_hosts.py` cuts off a real one."""

from contextlib import closing

import pytest
from sqlalchemy import text

from farm.errors import FarmError
from farm.store.migrate import open_database
from farm.store.runs import move_runs
from farm.sweep import ingest
from tests.support.cli import Farm, quick_job, quick_target


@pytest.fixture
def farm(tmp_path):
    """With the stand-in for Ray."""
    return Farm(tmp_path, tmp_path / "farm.db")


def test_it_ends_no_run_that_another_node_has_taken_over(any_farm, any_database, monkeypatch):
    score = ingest.score

    def cut_off(database, work, *rest):
        if work.orders[0].role is None:
            database.write(lambda connection: move_runs(connection, [1, 2], "other"))
        return score(database, work, *rest)

    def stop(_):
        raise FarmError("the other node is still at work")

    monkeypatch.setattr(ingest, "score", cut_off)
    monkeypatch.setattr("farm.sweep.driver._Sweep.compute_twins", stop)
    target = quick_target(fault={"do": "raise", "paths": ["decode"]})
    job = quick_job(target, paths=["prefill", "decode", "chunked"])
    any_farm.run("submit", any_farm.write(job), status=3)
    runs = any_database.read(lambda c: c.execute(text("SELECT node, state FROM runs ORDER BY id")).all())
    assert runs == [("other", "pending"), ("other", "pending"), ("head", "scored")]


def test_its_locks_are_freed_even_if_a_reply_was_on_its_way(postgres):
    with closing(open_database(postgres.new_database(), create=True)) as database:
        assert database.read(lambda connection: connection.scalar(text("SHOW tcp_user_timeout"))) == "120000"
