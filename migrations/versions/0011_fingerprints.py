"""Replaces each stored value that is not known to be harmless with its fingerprint."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from alembic import op

from farm_workers.fingerprints import COMMAND, Masking
from farm_workers.secrets import DISTINCTIVE, HIDDEN, scrub, without

revision = "0011"
down_revision = "0010"

GROUPS = ("options", "generate_options", "env")
#: The fields of a job's reference whose hash finds its pin.
DECISIVE = ("engine", "dtype", "quant", "device", "gpus", "options", "packages", "python", "env")
#: Free text, which may quote a value.
TEXTS = {
    "runs": ("cause", "log"),
    "judgements": ("reason", "symptoms", "compared_with"),
    "finding_records": ("title", "culprit", "accepted_reason"),
    "finding_events": ("note",),
    "pins": ("reason",),
    "sweeps": ("notes",),
    "schedule_slots": ("note",),
    "deliveries": ("payload",),
}
#: Within those, the keys that hold a word of the farm's own, which may happen to be a value too.
OWN_WORDS = ("kind", "name", "call", "verdict")


def upgrade() -> None:
    archive = Archive(op.get_bind())
    requests = mask_plans(archive)
    for pin in archive.rows("pins"):
        request = requests.get(pin.request, pin.request)
        archive.change("pins", pin, request=request, recipe=archive.reference(pin.recipe))
    for adoption in archive.rows("adoptions", "reference"):
        archive.change("adoptions", adoption, reference=archive.target(adoption.reference))
    mask_series(archive)
    if archive.withheld:
        clean_facts(archive)
        clean_texts(archive)
    if archive.changed:
        list_as_stale(archive)


class Archive:
    """The tables as they are at this revision, and the values that have been taken out of them."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.metadata = sa.MetaData()
        self.changed: set[str] = set()
        self.withheld: set[str] = set()
        #: For each setting of a series that was masked, its old values with their new forms.
        self.settings: dict[str, dict[str, str]] = {}

    def table(self, name: str) -> sa.Table:
        return sa.Table(name, self.metadata, autoload_with=self.connection, resolve_fks=False)

    def rows(self, name: str, *columns: str, **where: Any) -> list[Any]:
        """The newest first, each with its key."""
        table = self.table(name)
        wanted = [c for c in table.c if c.primary_key or c.name in columns or not columns]
        query = sa.select(*wanted).filter_by(**where).order_by(*(c.desc() for c in table.primary_key))
        return list(self.connection.execute(query))

    def change(self, name: str, row: Any, **values: Any) -> None:
        table = self.table(name)
        if all(row._mapping.get(column) == value for column, value in values.items()):
            return
        if "hash" in values and any(
            other.id != row.id for other in self.rows(name, "id", hash=values["hash"])
        ):
            # It differed from another row only in a secret. It keeps its runs, and gets no new ones.
            values["hash"] += f" {row.id}"
        key = {column.name: row._mapping[column.name] for column in table.primary_key}
        self.connection.execute(table.update().filter_by(**key).values(values))
        self.changed.add(name)

    def masked(self, name: str, value: Any, secrets: Collection[str] = ()) -> Any:
        masking = Masking(secrets)
        self.withheld |= masking.withheld({name: value}) - {HIDDEN}
        return masking.stored(name, value)

    def target(self, old: dict[str, Any]) -> dict[str, Any]:
        secrets = list(old.get("secrets", ()))
        if (old.get("url") or old.get(COMMAND)) and "key_variable" in old["options"]:
            secrets.append(old["options"]["key_variable"])
        new = {
            group: {n: self.masked(n, value, secrets) for n, value in old[group].items()} for group in GROUPS
        }
        return (
            old | new | ({COMMAND: self.masked(COMMAND, old[COMMAND], secrets)} if old.get(COMMAND) else {})
        )

    def reference(self, old: dict[str, Any]) -> dict[str, Any]:
        return old | {"target": self.target(old["target"])}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def request_of(reference: dict[str, Any]) -> str:
    return digest([reference["source"]["weights_hash"], [reference["target"][name] for name in DECISIVE]])


def mask_plans(archive: Archive) -> dict[str, str]:
    """Returns the new hash of each reference that a job asked for, by its old one."""
    requests = {}
    # Plans hold their prompts, so they are read one at a time.
    for (plan_id,) in archive.rows("plans", "id"):
        (plan,) = archive.rows("plans", id=plan_id)
        old = plan.body
        models = [model | {"reference": archive.reference(model["reference"])} for model in old["models"]]
        for before, after in zip(old["models"], models, strict=True):
            requests[request_of(before["reference"])] = request_of(after["reference"])
        if (new := old | {"models": models, "targets": list(map(archive.target, old["targets"]))}) != old:
            archive.change("plans", plan, hash=digest(new), body=new)
    return requests


def mask_series(archive: Archive) -> None:
    for row in archive.rows("series"):
        settings = dict(row.settings)
        for key, old in row.settings.items():
            if name := key if key == COMMAND else key.partition(".")[2]:
                settings[key] = archive.masked(name, old)
            if settings[key] != old:
                archive.settings.setdefault(key, {})[str(old)] = str(settings[key])
        if settings != row.settings:
            family = digest([row.weights_id, row.engine, row.path, settings])
            archive.change(
                "series", row, hash=digest([family, row.hardware]), family=family, settings=settings
            )


def clean_facts(archive: Archive) -> None:
    long = {value for value in archive.withheld if len(value) >= DISTINCTIVE}
    sets: dict[int, list[Any]] = {}
    for fact in archive.rows("facts"):
        sets.setdefault(fact.set_id, []).append(fact)
    for set_id, facts in sets.items():
        new = {fact.key: without(fact.value, long) for fact in facts}
        if any(new[fact.key] != fact.value for fact in facts):
            for fact in facts:
                archive.change("facts", fact, value=new[fact.key])
            archive.change("fact_sets", archive.rows("fact_sets", id=set_id)[0], hash=digest(new))


def clean_texts(archive: Archive) -> None:
    @lru_cache(4096)
    def clean(text: str) -> str:
        for key, forms in archive.settings.items():
            text = in_changes(text, key, forms) if f"{key} " in text else text
        return scrub(text, withheld=archive.withheld)

    for name, columns in TEXTS.items():
        for row in archive.rows(name, *columns):
            old = {column: row._mapping[column] for column in columns}
            if new := {column: text for column, text in each_text(old, clean).items() if text != old[column]}:
                archive.change(name, row, **new)


def in_changes(text: str, key: str, forms: Mapping[str, str]) -> str:
    """A note such as "env.PIN old → new" also shows values that are too short to search for alone."""
    value = "|".join([*map(re.escape, sorted(forms, key=len, reverse=True)), r"[^\s,)]+"])
    return re.sub(
        rf"{re.escape(key)} ({value}) → ({value})(?=[,;)]|$)",
        lambda found: f"{key} {forms.get(found[1], found[1])} → {forms.get(found[2], found[2])}",
        text,
    )


def each_text(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: item if key in OWN_WORDS else each_text(item, clean) for key, item in value.items()}
    if isinstance(value, list):
        return [each_text(item, clean) for item in value]
    return clean(value) if isinstance(value, str) else value


def list_as_stale(archive: Archive) -> None:
    """Old rows stay on disk until `farm db upgrade` rewrites these tables. 0003 may have listed some."""
    if not sa.inspect(archive.connection).has_table("stale_tables"):
        op.create_table("stale_tables", sa.Column("name", sa.Text, primary_key=True))
    listed = {row.name for row in archive.rows("stale_tables")}
    op.bulk_insert(
        archive.table("stale_tables"), [{"name": name} for name in sorted(archive.changed - listed)]
    )
