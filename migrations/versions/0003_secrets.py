"""Takes out the secrets that the first release stored, and carries on the series that they had split."""

import hashlib
import html
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import permutations
from statistics import median, stdev
from typing import Any

import sqlalchemy as sa
from alembic import op

from farm_workers.secrets import DISTINCTIVE, HIDDEN, SHORTEST, hide, is_secret, secret_values

revision = "0003"
down_revision = "0002"

GROUPS = ("options", "generate_options", "env")
#: The fields of a job's reference whose hash finds its pin.
DECISIVE = ("engine", "dtype", "quant", "device", "gpus", "options", "packages", "python", "env")
EVIDENCE_RUNS = 20
#: Free text, which may quote a secret.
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


def upgrade() -> None:
    archive = Archive(op.get_bind())
    clean_pins(archive, clean_plans(archive))
    clean_locks(archive)
    series, fact_sets = clean_series(archive), clean_facts(archive)
    merge_baselines(archive, series, fact_sets)
    for old, new in series.items():
        merge_series(archive, old, new)
    for old, new in fact_sets.items():
        links = ("runs.software_id", "runs.settings_id", "pinned_logits.software_id", "sweeps.tags_id")
        archive.repoint(links, old, new)
        archive.delete("facts", set_id=old)
        archive.delete("fact_sets", id=old)
    clean_texts(archive)
    if archive.changed:
        # The old rows stay on disk until their tables are rewritten, which cannot be done in a transaction.
        # `farm db upgrade` does that for the tables listed here, and then drops the list.
        stale = op.create_table("stale_tables", sa.Column("name", sa.Text, primary_key=True))
        op.bulk_insert(stale, [{"name": name} for name in sorted(archive.changed)])


class Archive:
    """The tables as they are at this revision, and the secrets that have been found in them."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.metadata = sa.MetaData()
        self.changed: set[str] = set()
        self.secrets: set[str] = set()
        #: Settings that turned out to be secrets, such as `env.DB_PASS`, with each value that they had.
        self.dropped: dict[str, set[str]] = defaultdict(set)

    def table(self, name: str) -> sa.Table:
        return sa.Table(name, self.metadata, autoload_with=self.connection, resolve_fks=False)

    def rows(self, name: str, *columns: str, **where: Any) -> list[Any]:
        table = self.table(name)
        query = sa.select(*(table.c[column] for column in columns)) if columns else table.select()
        return list(self.connection.execute(query.filter_by(**where).order_by(*table.primary_key)))

    def update(self, name: str, values: Mapping[str, Any], **where: Any) -> None:
        self.changed.add(name)
        self.connection.execute(self.table(name).update().filter_by(**where).values(values))

    def delete(self, name: str, **where: Any) -> None:
        self.changed.add(name)
        self.connection.execute(self.table(name).delete().filter_by(**where))

    def repoint(self, links: Iterable[str], old: int, new: int) -> None:
        """Each link is written `table.column`."""
        for name, column in (link.split(".") for link in links):
            self.update(name, {column: new}, **{column: old})

    def hidden_target(self, target: dict[str, Any]) -> dict[str, Any]:
        self.secrets |= secret_values(target)
        known = secret_values([target[group] for group in GROUPS], shortest=DISTINCTIVE)
        settings = {group: hide(target[group], known=known) for group in GROUPS}
        return target | settings | {name: hide(target[name]) for name in ("packages", "nodes")}

    def hidden_reference(self, reference: dict[str, Any]) -> dict[str, Any]:
        return reference | {"target": self.hidden_target(reference["target"])}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def rewrite(archive: Archive, name: str, changed: Mapping[int, dict[str, Any]]) -> dict[int, int]:
    """Give rows their new values and hashes. Of rows that become alike the oldest stays, and the caller
    removes the others: this returns, for each of those, the one that stays."""
    hashes = {row.id: changed.get(row.id, row._mapping)["hash"] for row in archive.rows(name, "id", "hash")}
    oldest = {new: row_id for row_id, new in sorted(hashes.items(), reverse=True)}
    doubles = {row_id: oldest[new] for row_id, new in hashes.items() if oldest[new] != row_id}
    for row_id in doubles:
        archive.update(name, {"hash": f"double {row_id}"}, id=row_id)
    for row_id in changed.keys() - doubles.keys():
        archive.update(name, changed[row_id], id=row_id)
    return doubles


def clean_plans(archive: Archive) -> dict[str, str]:
    """Returns the new hash of each reference that a job asked for, by its old one."""
    changed, requests = {}, {}
    for (plan_id,) in archive.rows("plans", "id"):
        ((old,),) = archive.rows("plans", "body", id=plan_id)
        models = [
            model | {"reference": archive.hidden_reference(model["reference"])} for model in old["models"]
        ]
        for before, after in zip(old["models"], models, strict=True):
            requests[request_of(before["reference"])] = request_of(after["reference"])
        new = old | {"models": models, "targets": list(map(archive.hidden_target, old["targets"]))}
        if new != old:
            changed[plan_id] = {"hash": digest(new), "body": new}
    for double, kept in rewrite(archive, "plans", changed).items():
        archive.repoint(("sweeps.plan_id", "bundles.plan_id"), double, kept)
        archive.delete("plans", id=double)
    return requests


def request_of(reference: dict[str, Any]) -> str:
    return digest([reference["source"]["weights_hash"], [reference["target"][name] for name in DECISIVE]])


def clean_pins(archive: Archive, requests: Mapping[str, str]) -> None:
    """References that differed only in a secret become generations of one. The last one used is in force."""
    groups: dict[tuple[int, str], list[Any]] = defaultdict(list)
    for pin in archive.rows("pins"):
        if (recipe := archive.hidden_reference(pin.recipe)) != pin.recipe:
            archive.update("pins", {"recipe": recipe}, id=pin.id)
        groups[pin.weights_id, requests.get(pin.request, pin.request)].append(pin)
    runs = archive.table("runs").c
    latest = sa.select(runs.reference_id, sa.func.max(runs.id)).group_by(runs.reference_id)
    last_run = {pin_id: run_id for pin_id, run_id in archive.connection.execute(latest)}  # noqa: C416
    for (_, request), pins in groups.items():
        if all(pin.request == request for pin in pins):
            continue
        used = {a.request: max(last_run.get(b.id, 0) for b in pins if b.request == a.request) for a in pins}
        pins.sort(key=lambda pin: (used[pin.request], pin.request, pin.generation))
        for pin in pins:
            # Out of the way first, since no two generations of a request may share a number.
            archive.update("pins", {"request": request, "generation": -pin.id}, id=pin.id)
        for generation, pin in enumerate(pins, 1):
            archive.update("pins", {"generation": generation}, id=pin.id)


def clean_locks(archive: Archive) -> None:
    for sweep_id, old in archive.rows("sweeps", "id", "locks"):
        archive.secrets |= secret_values(list(old.values()))
        new = {json.dumps(hide(json.loads(packages))): hide(lock) for packages, lock in old.items()}
        if new != old:
            archive.update("sweeps", {"locks": new}, id=sweep_id)


def clean_series(archive: Archive) -> dict[int, int]:
    changed = {}
    for row in archive.rows("series"):
        named = {key: {key.partition(".")[2]: value} for key, value in row.settings.items()}
        known = secret_values(list(named.values()), shortest=DISTINCTIVE)
        settings = {}
        for key, setting in named.items():
            ((name, hidden),) = hide(setting, known=known).items()
            if hidden == HIDDEN or is_secret(name, setting[name]):
                archive.dropped[key].add(str(setting[name]))
            else:
                settings[key] = hidden
        if settings != row.settings:
            family = digest([row.weights_id, row.engine, row.path, settings])
            changed[row.id] = {"hash": digest([family, row.hardware]), "family": family, "settings": settings}
            rekey_findings(archive, row, settings)
    return rewrite(archive, "series", changed)


def rekey_findings(archive: Archive, series: Any, settings: dict[str, Any]) -> None:
    """A finding's key is a hash of its first series' settings, among other things."""
    for member in archive.rows("finding_series", series_id=series.id):
        (finding,) = archive.rows("finding_records", id=member.finding_id)
        cause = [finding.scope, finding.culprit, series.engine]
        audit = [series.path] if series.path in ("sampler", "tokenizer") else []
        old, new = (
            digest([*cause, {key: value for key, value in some.items() if "." in key}, *audit])
            for some in (series.settings, settings)
        )
        if finding.cause_key == old:
            archive.update("finding_records", {"cause_key": new}, id=finding.id)


def clean_facts(archive: Archive) -> dict[int, int]:
    sets: dict[int, dict[str, str]] = defaultdict(dict)
    for fact in archive.rows("facts"):
        sets[fact.set_id][fact.key] = fact.value
    archive.secrets |= secret_values(list(sets.values()))
    known = {secret for secret in archive.secrets if len(secret) >= DISTINCTIVE}
    changed = {}
    for set_id, old in sets.items():
        if (new := hide(old, known=known)) != old:
            changed[set_id] = {"hash": digest(new)}
            for key, value in new.items() - old.items():
                archive.update("facts", {"value": value}, set_id=set_id, key=key)
    return rewrite(archive, "fact_sets", changed)


def merge_baselines(archive: Archive, series: Mapping[int, int], fact_sets: Mapping[int, int]) -> None:
    groups: dict[tuple[int, int, int], list[Any]] = defaultdict(list)
    for row in archive.rows("baseline_records"):
        software_id = fact_sets.get(row.software_id, row.software_id)
        groups[series.get(row.series_id, row.series_id), software_id, row.reference_id].append(row)
    for (series_id, software_id, _), rows in groups.items():
        first, *later = sorted(rows, key=lambda row: not row.run_count)
        for row in later:
            absorb(archive, first.id, row)
        if later:
            recount(archive, first.id)
        if (first.series_id, first.software_id) != (series_id, software_id):
            archive.update(
                "baseline_records", {"series_id": series_id, "software_id": software_id}, id=first.id
            )


def absorb(archive: Archive, baseline_id: int, later: Any) -> None:
    """Nothing vouched for an unverified baseline, so it adds only runs with logits that the older one has."""
    trusted = set(archive.rows("runs", "logits_hash", baseline_id=baseline_id))
    for run_id, logits_hash in archive.rows("runs", "id", "logits_hash", baseline_id=later.id):
        joins = later.verified or (logits_hash,) in trusted
        archive.update("runs", {"baseline_id": baseline_id if joins else None}, id=run_id)
        if joins:
            archive.update("evidence", {"baseline_id": baseline_id}, baseline_id=later.id, run_id=run_id)
    archive.delete("evidence", baseline_id=later.id)
    archive.delete("baseline_records", id=later.id)


def recount(archive: Archive, baseline_id: int) -> None:
    """Only the first runs of each prompt are evidence, as if the series had never been split."""
    counts: Counter[int] = Counter()
    witnesses = set()
    for row in sorted(archive.rows("evidence", baseline_id=baseline_id), key=lambda row: row.judged_order):
        counts[row.prompt_id] += 1
        if counts[row.prompt_id] <= EVIDENCE_RUNS:
            witnesses.add(row.run_id)
        else:
            archive.delete("evidence", baseline_id=baseline_id, prompt_id=row.prompt_id, run_id=row.run_id)
    runs = archive.rows("runs", "id", "rms_error", baseline_id=baseline_id)
    errors = [error for run_id, error in runs if run_id in witnesses and error is not None]
    values = {
        "run_count": len(runs),
        "usual_error": median(errors) if errors else None,
        "spread": stdev(errors) if len(errors) > 1 else 0.0,
    }
    archive.update("baseline_records", values, id=baseline_id)


def merge_series(archive: Archive, old: int, new: int) -> None:
    """A finding that both series showed keeps its latest state."""
    for member in archive.rows("finding_series", series_id=old):
        key = {"finding_id": member.finding_id}
        both = [member, *archive.rows("finding_series", series_id=new, **key)]
        latest = max(both, key=lambda row: row.last_order)
        for row in both:
            if row is not latest:
                archive.delete("finding_series", series_id=row.series_id, **key)
        values = {"series_id": new, "first_order": min(row.first_order for row in both)}
        archive.update("finding_series", values, series_id=latest.series_id, **key)
    archive.repoint(["runs.series_id"], old, new)
    archive.delete("series", id=old)


def clean_texts(archive: Archive) -> None:
    # The first release hid a password only up to its first `@`, and a webhook's payload is escaped as HTML.
    known = archive.secrets | {secret.removeprefix(f"{HIDDEN}@") for secret in archive.secrets}
    known |= {html.escape(secret, quote=False) for secret in known}
    # A note such as "env.DB_PASS old → new" also shows secrets that are too short to search for alone.
    rotations = {
        f"{key} {old} → {new}": f"{key} {HIDDEN} → {HIDDEN}"
        for key, values in archive.dropped.items()
        for old, new in permutations({*values, "unset"}, 2)
        if min(len(old), len(new)) < SHORTEST
    }

    @lru_cache(4096)
    def clean_text(text: str) -> str:
        for note in sorted((note for note in rotations if note in text), key=len, reverse=True):
            text = text.replace(note, rotations[note])
        return str(hide(text, known=known))

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        return clean_text(value) if isinstance(value, str) else value

    for name, columns in TEXTS.items():
        keys = [column.name for column in archive.table(name).primary_key]
        for row in archive.rows(name, *keys, *columns):
            old = {column: row._mapping[column] for column in columns}
            if new := {column: text for column, text in clean(old).items() if text != old[column]}:
                archive.update(name, new, **{key: row._mapping[key] for key in keys})
