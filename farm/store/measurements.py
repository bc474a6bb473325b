"""Per-position metrics of a matrix against a reference's."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import zstandard
from sqlalchemy import Connection, select

from farm.measure.positions import POSITION, Positions
from farm.store.rows import intern
from farm.store.schema import measurements, positions

_COLUMNS = [column.name for column in positions.columns if not column.primary_key]


def find_measurement(connection: Connection, matrix_id: int, reference_id: int, prompt_id: int) -> int | None:
    found: int | None = connection.scalar(
        select(measurements.c.id).filter_by(**_key(matrix_id, reference_id, prompt_id))
    )
    return found


def reference_matrix_of(connection: Connection, measurement_id: int) -> int:
    query = select(measurements.c.reference_matrix_id).filter_by(id=measurement_id)
    matrix_id: int = connection.execute(query).scalar_one()
    return matrix_id


def store_measurement(
    connection: Connection, matrix_id: int, reference_id: int, prompt_id: int, measured: Positions
) -> int:
    packed = zstandard.ZstdCompressor(write_checksum=True).compress(measured.tobytes())
    measurement_id, made = intern(
        connection, measurements, _key(matrix_id, reference_id, prompt_id), packed=packed
    )
    if made:
        rows = [
            {
                "measurement_id": measurement_id,
                "position": position,
                **dict(zip(_COLUMNS, values, strict=True)),
            }
            for position, values in enumerate(measured[_COLUMNS].tolist())
        ]
        connection.execute(positions.insert(), rows)
    return measurement_id


def load_measurements(connection: Connection, ids: Iterable[int]) -> dict[int, Positions]:
    loaded: dict[int, Positions] = {}
    remaining = iter(set(ids))
    while batch := list(islice(remaining, 1000)):
        query = select(measurements.c.id, measurements.c.packed).where(measurements.c.id.in_(batch))
        for measurement_id, packed in connection.execute(query):
            loaded[measurement_id] = np.frombuffer(zstandard.decompress(packed), POSITION)
    return loaded


def _key(matrix_id: int, reference_id: int, prompt_id: int) -> dict[str, int]:
    return {"matrix_id": matrix_id, "reference_matrix_id": reference_id, "prompt_id": prompt_id}
