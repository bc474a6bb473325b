"""Logits in the archive, on both databases."""

from dataclasses import replace

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import func, select, text

from farm.errors import BadInput, FarmError
from farm.job import job_from_dict
from farm.job.planner import plan_job
from farm.logits import DTYPES
from farm.places import shipped
from farm.plan import PlannedPrompt
from farm.progress import Progress
from farm.store import schema
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens, store_model
from farm.store.codec import digest
from farm.store.matrices import read_matrix
from farm.store.migrate import HEAD, VERSION_TABLE, open_database
from farm.store.query import query
from farm.store.verify import verify
from farm.store.writer import Lanes, MatrixWriter, WrongShape
from farm_workers.blocks import cut
from farm_workers.interface import Refused, Rows
from tests.support.cli import ROOT, quick_job

IDS = (1, 2, 3, 4, 5)
#: Two rows to a block, so that five rows make three blocks.
SHAPE = (len(IDS), 400_000)


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return (
        str(tmp_path / "farm.db")
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def database(url):
    opened = open_database(url, create=True)
    yield opened
    opened.close()


def stored_prompt(database, tokens=()):
    model = plan_job(job_from_dict(quick_job(), ROOT, "quick")).models[0]
    model = replace(model, prompts=(PlannedPrompt(0, IDS, tokens),))
    return database.write(lambda connection: store_model(connection, model)).prompt_ids[0]


def write(database, values, reference=None, threads=1):
    writer = MatrixWriter(Blocks(database), Lanes(threads), stored_prompt(database), IDS, reference)
    for block in cut([Rows(0, values)], [len(values)]):
        writer.add(block.values)
    return writer.finish().matrix_id


def read(database, matrix_id):
    return np.concatenate(list(read_matrix(Blocks(database), matrix_id)))


def count(database, table, *conditions):
    return database.read(lambda c: c.scalar(select(func.count()).select_from(table).where(*conditions)))


def flip_a_byte(database, block_id):
    stored = schema.block_data
    data = bytearray(database.read(lambda c: c.scalar(select(stored.c.data).filter_by(block_id=block_id))))
    data[len(data) // 2] ^= 1
    database.write(lambda c: c.execute(stored.update().filter_by(block_id=block_id).values(data=bytes(data))))


@pytest.fixture
def logits():
    return np.random.default_rng(0).normal(0, 3, SHAPE)


def test_every_bit_pattern_comes_back(database, logits):
    reference = write(database, logits)
    random = np.random.default_rng(1)
    for dtype in DTYPES.values():
        values = np.frombuffer(random.bytes(logits.size * dtype.itemsize), dtype).reshape(SHAPE).copy()
        if dtype.kind == "f":
            values[0, :4] = [np.nan, np.inf, -np.inf, -0.0]
        back = read(database, write(database, values, reference))
        assert (back.dtype, back.tobytes()) == (dtype, values.tobytes())


def test_the_same_logits_are_stored_once(database, logits):
    reference = write(database, logits)
    values = logits.astype(np.float32)
    assert write(database, values, reference) == write(database, values, reference)
    write(database, values[:2], reference)
    assert count(database, schema.blocks) == 6
    assert count(database, schema.blocks, schema.blocks.c.base_id.is_not(None)) == 3
    assert count(database, schema.positions) == 5 + 2


def test_blocks_that_are_stored_side_by_side_keep_their_order(database, logits):
    reference = write(database, logits, threads=3)
    values = (logits + np.arange(len(IDS))[:, None]).astype(np.float32)
    assert read(database, write(database, values, reference, threads=3)).tobytes() == values.tobytes()
    shifts = select(schema.positions.c.max_abs_diff).order_by(schema.positions.c.position)
    assert np.allclose(database.read(lambda c: c.scalars(shifts).all()), range(len(IDS)), atol=1e-5)


def test_a_failure_on_a_storing_thread_is_raised_and_leaves_no_matrix(database, logits):
    reference = write(database, logits)
    with pytest.raises(WrongShape, match="have 399999 logits"):
        write(database, logits[:, 1:], reference, threads=3)
    assert count(database, schema.matrices) == 1


def test_a_damaged_base_is_never_built_upon(database, logits):
    reference = write(database, logits)
    flip_a_byte(database, 2)
    with pytest.raises(FarmError, match="block 2 is damaged"):
        write(database, logits.astype(np.float32), reference)


def test_a_difference_that_becomes_a_reference_is_never_two_steps_deep(database, logits):
    values = logits.astype(np.float32)
    write(database, values, write(database, logits))
    on_top = write(database, values.astype(np.float16), write(database, values))
    assert read(database, on_top).tobytes() == values.astype(np.float16).tobytes()
    assert verify(database, Progress()).problems == []


def test_one_flipped_byte_is_found_and_named(database, logits):
    matrix = write(database, logits.astype(np.float32), write(database, logits))
    flip_a_byte(database, 5)
    (problem,) = verify(database, Progress()).problems
    assert problem.startswith("block 5 is damaged")
    with pytest.raises(FarmError, match="block 5 is damaged"):
        read(database, matrix)


def test_any_token_can_be_stored(database):
    prompt_id = stored_prompt(database, ("\0", "\ud800", "", " ", "語"))
    assert [token for _, token in database.read(lambda c: prompt_tokens(c, prompt_id))] == [
        "␀",
        "?",
        "",
        " ",
        "語",
    ]


def test_the_migrations_make_the_schema(database):
    assert ScriptDirectory(str(shipped("migrations"))).get_heads() == [HEAD]
    options = {"version_table": VERSION_TABLE}
    assert (
        database.read(
            lambda c: compare_metadata(MigrationContext.configure(c, opts=options), schema.metadata)
        )
        == []
    )


@pytest.mark.parametrize(("version", "advice"), [("0001", "farm db upgrade"), ("9999", "Update logit-farm")])
def test_another_schema_version_says_what_to_do(database, url, version, advice):
    database.write(lambda c: c.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '{version}'")))
    with pytest.raises(FarmError, match=advice):
        open_database(url)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM prompts",
        "DROP VIEW drift",
        "COMMIT; DELETE FROM tokens",
        "WITH gone AS (SELECT 1) DELETE FROM tokens",
    ],
)
def test_a_query_cannot_write(database, sql):
    stored_prompt(database)
    with pytest.raises(BadInput), query(database, sql):
        pass
    with pytest.raises(BadInput, match="only reads"), query(database, "DELETE FROM tokens"):
        pass
    with pytest.raises(BadInput, match="The views are drift"), query(database, "SELECT * FROM nowhere"):
        pass
    with query(database, "SELECT count(*) AS n FROM tokens WHERE 'a%' LIKE '%a%' AND ':x' <> ''") as (
        columns,
        rows,
    ):
        assert (columns, list(rows)) == (["n"], [(5,)])


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT j.value FROM prompts p, json_each(p.ids) j", [(token,) for token in IDS]),
        ("SELECT atom FROM json_tree('{\"a\": [7]}') WHERE atom IS NOT NULL", [(7,)]),
        ("SELECT name FROM pragma_table_info('run_facts')", [("run_id",), ("key",), ("value",)]),
    ],
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_query_may_use_functions_that_return_tables(database, sql, rows):
    stored_prompt(database)
    with query(database, sql) as (_, found):
        assert list(found) == rows


@pytest.mark.parametrize(
    "sql", ["UPDATE sqlite_master SET sql = ''", "PRAGMA writable_schema = ON", "PRAGMA query_only = OFF"]
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_query_cannot_change_sqlites_own_tables_or_settings(database, sql):
    with pytest.raises(BadInput, match=r"only reads|may not be modified"), query(database, sql):
        pass


@pytest.mark.parametrize("rows", [4, 6])
def test_an_engine_must_return_one_row_for_each_token(rows):
    with pytest.raises(Refused, match="rows for a prompt of 5 tokens"):
        list(cut([Rows(0, np.zeros((rows, 8), np.float32))], [5]))


def test_a_block_that_is_pruned_between_look_and_commit_is_stored_again(database, logits):
    store, values = Blocks(database), logits[:1, :100]
    store.write(digest(values), values, None)
    block_id = store.claim(digest(values), values, standalone=False)
    for table in (schema.block_data, schema.blocks):
        database.write(lambda connection, table=table: connection.execute(table.delete()))
    store.commits.flush()
    assert store.read(block_id.result()).tobytes() == values.tobytes()


def test_a_batch_may_hold_a_block_twice_and_one_that_is_stored(database, logits):
    store, old, new = Blocks(database), logits[:1, :5000], logits[:1, :5000].astype(np.float32)
    base = store.base(store.write(digest(old), old, None))
    ids = [store.add(digest(v), v, on) for v, on in ((new, None), (new, base), (old, base))]
    store.commits.flush()
    assert [each.result() for each in ids] == [2, 2, 1]
    assert count(database, schema.blocks, schema.blocks.c.base_id.is_(None)) == 2


def test_a_failed_commit_fails_every_prompt_that_had_a_block_in_it(database, logits, monkeypatch):
    store, lanes = Blocks(database), Lanes(1)
    writers = [MatrixWriter(store, lanes, 0, IDS, None) for _ in range(2)]
    for row, writer in enumerate(writers):
        writer.add(logits[row : row + 1, :100])

    def full(work):
        raise FarmError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(FarmError, match="full"):
        patch.setattr(database, "write", full)
        writers[0].finish()
    with pytest.raises(FarmError, match="full"):
        writers[1].finish()
    assert count(database, schema.matrices) == 0
