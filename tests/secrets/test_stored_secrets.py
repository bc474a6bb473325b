"""`farm db upgrade` takes out the secrets that earlier releases stored, and their series carry on."""

import zipfile
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from farm.store.database import Database, database_url
from farm.store.migrate import VERSION_TABLE
from tests.secrets import plain_archive
from tests.secrets.leaky_archive import MARK, SEARCH, nightly, own_reference, secrets
from tests.support.cli import ROOT, verdicts

SHORT_SECRETS = [f"{secrets(1)['DB_PASS']} → ", f'"{secrets(1)["DB_PASS"]}"', f'"{secrets(2)["DB_PASS"]}"']
#: On a CPU unlike the one that made the archive, an honest run has other bits.
PASSES = ("identical", "noise")


def copy_to_postgresql(file, url, schema):
    """The same rows, under the same schema."""
    old, new = sa.create_engine(f"sqlite:///{file}"), Database(database_url(url)).engine
    with old.connect() as source, new.begin() as copy:
        config = Config(attributes={"connection": copy})
        config.set_main_option("script_location", str(ROOT / "migrations"))
        command.upgrade(config, schema)
        # Foreign keys are not checked in this mode, so the tables may come in any order.
        copy.exec_driver_sql("SET LOCAL session_replication_role = replica")
        for name in set(sa.inspect(source).get_table_names()) - {VERSION_TABLE}:
            tables = (sa.Table(name, sa.MetaData(), autoload_with=one) for one in (source, copy))
            rows, table = source.execute(next(tables).select()).mappings().all(), next(tables)
            for column in table.c:
                if isinstance(column.type, sa.JSON):
                    column.type.none_as_null = True
            if rows:
                copy.execute(table.insert(), rows)
            if rows and "id" in table.c:
                copy.exec_driver_sql(
                    f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"
                )
    old.dispose()
    new.dispose()


def at_schema(any_farm, schema):
    with zipfile.ZipFile(ROOT / "tests" / "fixtures" / f"secrets_{schema}.zip") as archive:
        archive.extractall(any_farm.folder)
    if "://" in any_farm.db:
        copy_to_postgresql(any_farm.folder / "farm.db", any_farm.db, schema)
    any_farm.env |= SEARCH
    return any_farm


def leaks(farm, request, short=SHORT_SECRETS):
    """Looks in the database's files, where rows that were changed or deleted can linger."""
    files, dump = list(farm.folder.glob("farm.db*")), b""
    if "://" in farm.db:
        server = request.getfixturevalue("postgres")
        server.execute("CHECKPOINT")
        (row,) = farm.sql("SELECT oid::int FROM pg_database WHERE datname = current_database()")
        # Long values are compressed in the files.
        files, dump = (
            Path(server.folder, "data", "base", str(row["oid"])).iterdir(),
            server.dump(farm.db).encode(),
        )
    stored = dump + b"".join(file.read_bytes() for file in files)
    return [secret for secret in (MARK, *short) if secret.encode() in stored]


def test_no_secret_stays_and_every_series_carries_on(any_farm, request):
    farm = at_schema(any_farm, "0002")
    assert MARK.encode() in (farm.folder / "farm.db").read_bytes()
    farm.run("db", "upgrade")
    assert leaks(farm, request) == []
    farm.run("db", "verify")
    nights = (
        "SELECT target, count(DISTINCT series_id) AS series FROM drift WHERE job = 'nightly' GROUP BY target"
    )
    assert {row["target"]: row["series"] for row in farm.sql(nights)} == {"good": 1, "broken": 1, "coarse": 1}

    # After another rotation. `coarse` is still as bad as on the night when a new series hid that.
    sweep = farm.submit(nightly(3), status=1)
    found = verdicts(sweep)
    assert found.pop("good") in PASSES
    assert found == {"broken": "regression", "coarse": "regression"}
    assert {row["series"] for row in farm.sql(nights)} == {1}
    (first_finding,) = farm.sql("SELECT min(finding_id) AS id FROM drift WHERE target = 'broken'")
    assert [run["finding_id"] for run in sweep["runs"] if run["target"] == "broken"] == [first_finding["id"]]

    references = len(farm.json("reference", "list"))
    assert verdicts(farm.submit(own_reference(3)))["other"] in PASSES
    assert len(farm.sql("SELECT DISTINCT series_id FROM drift WHERE target = 'other'")) == 1
    assert len(farm.json("reference", "list")) == references
    assert leaks(farm, request) == []

    # The old bundle's job file is gone, so its reference gets its secret from the environment.
    farm.env["OPENAI_KEY"] = secrets(1)["OPENAI_KEY"]
    # Its result reports a URL with a token among its software.
    assert verdicts(farm.json("bundle", "import", "result")) == {"good": "identical"}
    assert farm.sql(f"SELECT key FROM facts WHERE value LIKE '%token=query-{MARK}%'") == []


def test_values_that_were_stored_in_clear_become_fingerprints_and_their_history_counts(any_farm, request):
    farm = at_schema(any_farm, "0009")
    assert MARK.encode() in (farm.folder / "farm.db").read_bytes()
    farm.run("db", "upgrade")
    assert leaks(farm, request, plain_archive.SHORT) == []
    farm.run("db", "verify")
    assert "env.PIN <hidden:" in farm.json("status", 2, status=0)["notes"][0]

    def stored():
        return [farm.sql(f"SELECT DISTINCT {what}") for what in ("family FROM series", "id FROM pins")]

    before = stored()
    found = verdicts(farm.submit(plain_archive.job(key="third"), status=3))
    assert found.pop("blurts") == "error"
    assert set(found.values()) <= set(PASSES)
    assert list(map(len, stored())) == list(map(len, before))
    # Only its history can fail a quantised target, and a new prompt needs the reference's own values.
    worse = plain_archive.job(noise=0.2)
    worse["prompts"].append({"ids": list(range(30, 54))})
    assert verdicts(farm.submit(worse, status=1))["coarse"] == "regression"
    assert leaks(farm, request, plain_archive.SHORT) == []
