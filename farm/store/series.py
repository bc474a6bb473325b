"""Which runs belong to one series."""

import re
from typing import Any

from sqlalchemy import Connection, select

from farm.hashing import content_hash
from farm.plan import Target
from farm.store.rows import intern
from farm.store.schema import series
from farm_workers.hardware import INSTRUCTION_CAPS
from farm_workers.secrets import hide, is_secret

#: The hash of the file that an engine read in place of the model's own weights, such as a GGUF.
WEIGHTS_FILE = "weights_file"

_SEARCH_PATH = re.compile(r"(PATH|HOME|_DIR|_CACHE|_ROOT)$")


def declared_settings(target: Target) -> dict[str, Any]:
    """What a target declares, as flat keys. Its name, software and nodes are not settings."""
    settings: dict[str, Any] = {
        "dtype": target.dtype,
        "quant": target.quant,
        "device": target.device,
        "threads": target.threads,
    }
    env = {
        name: value
        for name, value in target.env.items()
        if not (_SEARCH_PATH.search(name) or is_secret(name) or name in INSTRUCTION_CAPS)
    }
    for group, values in (
        ("options", target.options),
        ("generate_options", target.generate_options),
        ("env", env),
    ):
        settings |= {f"{group}.{name}": value for name, value in hide(values).items() if not is_secret(name)}
    return {name: value for name, value in settings.items() if value is not None or "." in name}


def series_of(
    connection: Connection,
    weights_id: int,
    target: Target,
    hardware: str,
    path: str,
    weights_file: str | None,
) -> int:
    settings = declared_settings(target) | ({WEIGHTS_FILE: weights_file} if weights_file else {})
    family = content_hash([weights_id, target.engine, path, settings])
    identity = {"weights_id": weights_id, "engine": target.engine, "hardware": hardware, "path": path}
    key = {"hash": content_hash([family, hardware])}
    return intern(connection, series, key, family=family, settings=settings, **identity)[0]


def series_without_file(
    connection: Connection, weights_id: int, target: Target, hardware: str, path: str
) -> int:
    """The series of a run that ended before the engine could say which weights file it had read."""
    query = select(series.c.id, series.c.settings).filter_by(
        weights_id=weights_id, engine=target.engine, hardware=hardware, path=path
    )
    declared = declared_settings(target)
    for row in connection.execute(query.order_by(series.c.id.desc())).all():
        if {name: value for name, value in row.settings.items() if name != WEIGHTS_FILE} == declared:
            return int(row.id)
    return series_of(connection, weights_id, target, hardware, path, None)
