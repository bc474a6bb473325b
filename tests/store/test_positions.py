"""Rows carry their positions, and measurements a version."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from numpy.lib.recfunctions import drop_fields
from safetensors.numpy import load_file
from sqlalchemy import select

from farm.measure.positions import METRICS, VERSION
from farm.plan import content_hash
from farm.progress import Progress
from farm.store import export, schema
from farm.store.blocks import Blocks
from farm.store.matrices import RowReader, WrongShape, layout_of, matrix_parts, store_matrix
from farm.store.measurements import load_measurements
from farm.store.migrate import open_database
from farm.store.verify import verify
from farm.store.writer import Lanes, MatrixWriter, measure_stored
from tests.store.test_archive import IDS, stored_prompt

EXACT = np.random.default_rng(0).normal(0, 3, (len(IDS), 64))
ROUNDED = EXACT.astype(np.float32)


@pytest.fixture
def database(any_farm):
    with closing(open_database(any_farm.db, create=True)) as opened:
        yield opened


def write(database, values, reference=None, kept=None):
    """In blocks of two rows."""
    reference_id = reference and reference.matrix_id
    writer = MatrixWriter(Blocks(database), Lanes(1), stored_prompt(database), IDS, reference_id, kept)
    rows = values if kept is None else values[kept]
    for start in range(0, len(rows), 2):
        writer.add(rows[start : start + 2])
    return writer.finish()


def metrics(database, measurement_id):
    return database.read(lambda connection: load_measurements(connection, [measurement_id]))[measurement_id]


@pytest.mark.parametrize("kept_by_reference", [None, [1, 2, 4]])
def test_kept_rows_are_measured_at_their_own_positions(database, kept_by_reference):
    whole = write(database, ROUNDED, write(database, EXACT))
    reference = write(database, EXACT, kept=kept_by_reference)
    some = write(database, ROUNDED, reference, kept=[1, 2, 4])
    every = metrics(database, whole.measurement_id)
    assert every["position"].tolist() == [0, 1, 2, 3, 4]
    assert metrics(database, some.measurement_id).tobytes() == every[[1, 2, 4]].tobytes()
    listed = select(schema.positions.c.position).filter_by(measurement_id=some.measurement_id)
    assert sorted(database.read(lambda connection: connection.scalars(listed).all())) == [1, 2, 4]

    store = Blocks(database)
    rows = database.read(lambda connection: RowReader(connection, some.matrix_id))
    assert rows.read(store, np.array([2, 4])).tobytes() == ROUNDED[[2, 4]].tobytes()
    again = measure_stored(store, some.prompt_id, IDS, some.matrix_id, write(database, EXACT + 1).matrix_id)
    assert metrics(database, again)["position"].tolist() == [1, 2, 4]
    assert verify(database, Progress()).problems == []


def test_a_position_that_the_reference_lacks_is_refused(database):
    with pytest.raises(WrongShape, match="position 3"):
        write(database, ROUNDED, write(database, EXACT, kept=[1, 2]), kept=[1, 3])


def test_a_matrix_is_named_by_its_positions_only_if_they_have_gaps(database):
    level = np.ones_like(EXACT)
    first, same, later = (
        write(database, level[:n], kept=at) for n, at in ((2, None), (5, [0, 1]), (5, [0, 3]))
    )
    assert first.matrix_id == same.matrix_id != later.matrix_id
    parts = database.read(lambda connection: matrix_parts(connection, first.matrix_id))
    name = database.read(lambda c: c.scalar(select(schema.matrices.c.hash).filter_by(id=first.matrix_id)))
    assert name == content_hash([part.digest for part in parts])

    layout = replace(database.read(lambda connection: layout_of(connection, first.matrix_id)), top_k=20)
    top = database.write(lambda connection: store_matrix(connection, parts, layout))
    assert top != first.matrix_id
    assert database.read(lambda connection: layout_of(connection, top)).top_k == 20


@pytest.mark.parametrize(("name", "load"), [("out.npz", np.load), ("out.safetensors", load_file)])
@pytest.mark.parametrize("any_farm", ["sqlite"], indirect=True)
def test_a_file_says_which_rows_were_kept(database, tmp_path, monkeypatch, name, load):
    ids = [write(database, ROUNDED, kept=kept).matrix_id for kept in (None, [0, 4])]
    entries = database.read(lambda c: [export._Entry(str(n), i, layout_of(c, i)) for n, i in enumerate(ids)])
    monkeypatch.setattr(export, "_entries", lambda *_: entries)
    export.write_logits(database, 1, tmp_path / name)
    found = {key: array.tolist() for key, array in load(tmp_path / name).items()}
    assert found == {"0": ROUNDED.tolist(), "1": ROUNDED[[0, 4]].tolist(), "1.positions": [0, 4]}


def test_a_new_metric_is_a_backfill(database, any_farm, monkeypatch):
    reference = write(database, EXACT)
    stored, pruned = (write(database, EXACT.astype(dtype), reference) for dtype in ("f4", "f2"))
    expected = metrics(database, stored.measurement_id)
    # As if the release before this one had not measured KL.
    for one in (stored, pruned):
        older = drop_fields(metrics(database, one.measurement_id), ["position", "kl"])
        monkeypatch.setitem(METRICS, VERSION - 1, older.dtype)
        update = schema.measurements.update().filter_by(id=one.measurement_id)
        update = update.values(version=VERSION - 1, packed=zstandard.compress(older.tobytes()))
        database.write(lambda connection, update=update: connection.execute(update))
    database.write(lambda c: c.execute(schema.positions.update().values(kl=None)))
    database.write(
        lambda c: c.execute(schema.matrices.update().filter_by(id=pruned.matrix_id).values(available=False))
    )
    before = metrics(database, stored.measurement_id)
    assert np.isnan(before["kl"]).all() and np.array_equal(before["rms_error"], expected["rms_error"])

    assert "new metrics to 1 stored" in any_farm.run("db", "upgrade").stdout
    assert metrics(database, stored.measurement_id).tobytes() == expected.tobytes()
    assert np.isnan(metrics(database, pruned.measurement_id)["kl"]).all()
    assert any_farm.sql("SELECT count(kl) AS n FROM positions") == [{"n": len(IDS)}]
    assert "new metrics" not in any_farm.run("db", "upgrade").stdout
    any_farm.run("db", "verify")
