"""Per-position metrics of a matrix against a reference's."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np
import zstandard
from sqlalchemy import Connection, bindparam, select

from farm.errors import FarmError
from farm.measure.positions import METRICS, POSITION, VERSION, Positions, as_shown, blank
from farm.store.matrices import row_positions
from farm.store.rows import insert_tuples, intern, select_id
from farm.store.schema import matrices, measurements, positions

_COLUMNS = [column.name for column in positions.columns if column.name != "measurement_id"]


@dataclass(frozen=True)
class Subject:
    """What a measurement is of."""

    matrix_id: int
    reference_matrix_id: int
    prompt_id: int


_FIND = select_id(measurements, "matrix_id", "reference_matrix_id", "prompt_id").where(
    measurements.c.version >= bindparam("version")
)
_LOAD = (
    select(measurements.c.id, measurements.c.version, measurements.c.packed, matrices.c.positions)
    .join(matrices, matrices.c.id == measurements.c.matrix_id)
    .where(measurements.c.id.in_(bindparam("ids")))
)


def find_measurement(connection: Connection, subject: Subject) -> int | None:
    """One that has all of today's metrics."""
    found: int | None = connection.scalar(_FIND, {**vars(subject), "version": VERSION})
    return found


def outdated_measurements(connection: Connection) -> list[Subject]:
    """Those that lack a newer metric, and whose logits are still there to measure."""
    query = select(measurements.c.matrix_id, measurements.c.reference_matrix_id, measurements.c.prompt_id)
    query = query.join(matrices, matrices.c.id == measurements.c.matrix_id)
    query = query.where(measurements.c.version < VERSION, matrices.c.available)
    return [Subject(*row) for row in connection.execute(query.order_by(measurements.c.reference_matrix_id))]


def reference_matrix_of(connection: Connection, measurement_id: int) -> int:
    query = select(measurements.c.reference_matrix_id).filter_by(id=measurement_id)
    matrix_id: int = connection.execute(query).scalar_one()
    return matrix_id


def store_measurement(connection: Connection, subject: Subject, measured: Positions) -> int:
    """An older version is replaced under the same id, so the runs that share it gain the new metrics."""
    metrics = measured[list(METRICS[VERSION].names or ())].astype(METRICS[VERSION])
    packed = zstandard.ZstdCompressor(write_checksum=True).compress(metrics.tobytes())
    values = {"packed": packed, "version": VERSION}
    measurement_id, made = intern(connection, measurements, vars(subject), **values)
    if not made:
        older = measurements.update().filter_by(id=measurement_id).where(measurements.c.version < VERSION)
        if not connection.execute(older.values(values)).rowcount:
            return measurement_id
        connection.execute(positions.delete().filter_by(measurement_id=measurement_id))
    # NaN, the one value that differs from itself, is stored as NULL.
    rows = [
        (measurement_id, *[value if value == value else None for value in row])
        for row in as_shown(measured)[_COLUMNS].tolist()
    ]
    insert_tuples(connection, positions, ["measurement_id", *_COLUMNS], rows)
    return measurement_id


def load_measurements(connection: Connection, ids: Iterable[int]) -> dict[int, Positions]:
    loaded: dict[int, Positions] = {}
    remaining = iter(set(ids))
    while batch := list(islice(remaining, 1000)):
        for measurement_id, version, packed, at in connection.execute(_LOAD, {"ids": batch}):
            loaded[measurement_id] = _unpack(version, packed, at)
    return loaded


def _unpack(version: int, packed: bytes, at: list[int] | None) -> Positions:
    """A metric that is newer than the measurement reads as NaN, or as 0 if it is a count."""
    if version not in METRICS:
        raise FarmError("these metrics were stored by a newer logit-farm. Update logit-farm to read them")
    stored = np.frombuffer(zstandard.decompress(packed), METRICS[version])
    rows, names = blank(row_positions(at, len(stored))), list(stored.dtype.names or ())
    rows[names] = stored
    for name in set(POSITION.names or ()).difference(names):
        if POSITION[name].kind == "f":
            rows[name] = np.nan
    return rows
