"""Which runs belong to one series."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from farm.plan import SETTING_GROUPS, PlannedModel, PlannedTarget, content_hash
from farm.store.rows import intern
from farm.store.schema import runs, series, weights
from farm_workers.fingerprints import COMMAND
from farm_workers.hardware import INSTRUCTION_CAPS
from farm_workers.secrets import HIDDEN, is_secret

#: The hash of the file that an engine read in place of the model's own weights, such as a GGUF.
WEIGHTS_FILE = "weights_file"
#: How much of each row a server gave. Errors over other tokens differ a little, so they share no baseline.
ROWS = "rows"

#: How the farm treats a server, which changes none of its scores.
_MANNERS = ("options.concurrency", "options.request_timeout", "options.key_variable")
_SEARCH_PATH = re.compile(r"(PATH|HOME|_DIR|_CACHE|_ROOT)$")


def declared_settings(target: PlannedTarget) -> dict[str, Any]:
    """What a target declares, as flat keys. Its name, software and nodes are not settings."""
    fixed = {"dtype": target.dtype, "quant": target.quant, "device": target.device, "threads": target.threads}
    fixed |= {"serve": target.serve, "weights": target.weights, "converter": target.converter}
    settings = {name: value for name, value in fixed.items() if value is not None}
    for group in SETTING_GROUPS:
        for name, value in getattr(target, group).items():
            if group != "env" or not (_SEARCH_PATH.search(name) or name in INSTRUCTION_CAPS):
                settings[f"{group}.{name}"] = value
    if target.url or target.serve:
        settings = {name: value for name, value in settings.items() if name not in _MANNERS}
    return _without_secrets(settings, target)


def _without_secrets(settings: Mapping[str, Any], target: PlannedTarget) -> dict[str, Any]:
    """A secret is no setting, so adding or rotating one does not start a series."""
    kept, masking = {}, target.masking
    for key, value in settings.items():
        name = key if key == COMMAND else key.partition(".")[2]
        stored = masking.stored(name, value) if name else value
        if stored != HIDDEN and not is_secret(name, value):
            kept[key] = stored
    return kept


def series_of(
    connection: Connection,
    weights_id: int,
    target: PlannedTarget,
    hardware: str,
    path: str,
    weights_file: str | None,
    rows: str | None = None,
    first_part: str | None = None,
) -> int:
    found_out = {WEIGHTS_FILE: weights_file, ROWS: rows}
    settings = declared_settings(target) | {name: value for name, value in found_out.items() if value}
    key, family = _names(weights_id, target.engine, path, settings, hardware)
    identity = {"weights_id": weights_id, "engine": target.engine, "hardware": hardware, "path": path}
    if (found := connection.scalar(select(series.c.id).filter_by(**key))) is not None:
        return int(found)
    wary = replace(target, harmless=())
    for series_id, stored in _alike(connection, identity):
        # The series began before the target listed one of its settings as secret or harmless, or when a split
        # GGUF was known by its first part alone. It carries on.
        earlier = (_without_secrets(each, wary) for each in (settings, settings | {WEIGHTS_FILE: first_part}))
        if stored != settings and _without_secrets(stored, wary) in earlier:
            renamed = series.update().filter_by(id=series_id).values(**key, family=family, settings=settings)
            connection.execute(renamed)
            return series_id
    return intern(connection, series, key, family=family, settings=settings, **identity)[0]


def series_of_calls(connection: Connection, series_id: int, names: Iterable[str]) -> dict[str, int]:
    """Each call has a series of its own, which differs from that of its run only in the call's name."""
    whole = connection.execute(select(series).filter_by(id=series_id)).one()
    # The key holds the series' id and not its hash, so the calls stay with a series whose hash changes.
    keys = {content_hash([series_id, name]): name for name in names}
    shared = {name: whole._mapping[name] for name in ("weights_id", "engine", "hardware", "path", "settings")}
    found = {row.hash: row for row in connection.execute(select(series).where(series.c.hash.in_(keys)))}
    ids = {}
    for key, name in keys.items():
        values = shared | {"family": content_hash([whole.family, name]), "call": name}
        ids[name] = found[key].id if key in found else intern(connection, series, {"hash": key}, **values)[0]
        if key in found and found[key].family != values["family"]:
            connection.execute(series.update().filter_by(id=ids[name]).values(values))
    return ids


def series_without_file(
    connection: Connection, weights_id: int, target: PlannedTarget, hardware: str, path: str
) -> int:
    """The series of a run that ended before the engine could say which weights file it had read."""
    identity = {"weights_id": weights_id, "engine": target.engine, "hardware": hardware, "path": path}
    declared = declared_settings(target)
    for series_id, stored in _alike(connection, identity):
        if {name: value for name, value in stored.items() if name not in (WEIGHTS_FILE, ROWS)} == declared:
            return series_id
    return series_of(connection, weights_id, target, hardware, path, None)


def carry_on_with_adapter(connection: Connection, model: PlannedModel, weights_id: int) -> None:
    """The first release left an adapter in a model's own folder out of its hash. Those series move over."""
    adapter = model.source.adapter
    if adapter is None or adapter.location != model.source.location:
        return
    old = select(series).join(weights).where(weights.c.hash == adapter.base_hash)
    for row in connection.execute(old).all():
        latest = select(runs).filter_by(series_id=row.id, state="scored").order_by(runs.c.id.desc())
        run = connection.execute(latest).first()
        key, family = _names(weights_id, row.engine, row.path, row.settings, row.hardware)
        # Only the first release left `weights_bytes` empty, so that identifies its runs.
        is_ours = run is not None and run.model == model.name and run.weights_bytes is None
        if is_ours and connection.scalar(select(series.c.id).filter_by(**key)) is None:
            connection.execute(
                series.update().filter_by(id=row.id).values(**key, family=family, weights_id=weights_id)
            )


def _names(
    weights_id: int, engine: str, path: str, settings: Mapping[str, Any], hardware: str
) -> tuple[dict[str, str], str]:
    """A series' key, and its family: what it shares with the same series on other hardware."""
    family = content_hash([weights_id, engine, path, settings])
    return {"hash": content_hash([family, hardware])}, family


def _alike(connection: Connection, identity: Mapping[str, object]) -> list[tuple[int, dict[str, Any]]]:
    """The series that differ only in their settings, the newest first."""
    query = (
        select(series.c.id, series.c.settings).filter_by(**identity, call=None).order_by(series.c.id.desc())
    )
    return [(row.id, row.settings) for row in connection.execute(query)]
