"""Bits stored a logit, and the time to encode and commit them beside that to commit the raw bytes."""

import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np
from sqlalchemy import Column, Connection, LargeBinary, MetaData, Table

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab, seconds
from farm.logits import Logits
from farm.store import codec
from farm.store.blocks import Base, Blocks
from farm.store.migrate import open_database
from farm_workers.blocks import rows_per_block
from tests.support.postgres import Postgres

PROMPTS = 2
_BITS = {"float32": 6.5, "bfloat16": 4.5}
_RAW = Table("raw", MetaData(), Column("data", LargeBinary))


def run(lab: Lab) -> Iterator[Figure]:
    references = _blocks(lab, "float64")
    runs = {dtype: _blocks(lab, dtype) for dtype in _BITS}
    yield _size("float64", references, [None] * len(references))
    for dtype, blocks in runs.items():
        yield _size(dtype, blocks, references)
    with Postgres(fsync=True) as server:
        files = (str(lab.folder / f"{number}.db") for number in range(2 * lab.repeats))
        for name, new in (("SQLite", partial(next, files)), ("PostgreSQL", server.new_database)):
            ours, theirs = lab.medians(
                lambda new=new: _encoded(new(), runs["float32"], references),
                lambda new=new: _raw(new(), runs["float32"]),
            )
            yield ratio(f"Encoding and committing to {name}, over the raw bytes", ours, theirs, "s", 1)


def _blocks(lab: Lab, dtype: str) -> list[Logits]:
    import torch
    from transformers import AutoModelForCausalLM, logging

    logging.disable_progress_bar()
    options = {"attn_implementation": "eager"} if dtype == "float64" else {}
    model = AutoModelForCausalLM.from_pretrained(lab.model, dtype=getattr(torch, dtype), **options)
    blocks = []
    for ids in lab.prompts[:PROMPTS]:
        with torch.no_grad():
            logits = model(torch.tensor([ids])).logits[0]
        values = (logits.view(torch.uint16) if dtype == "bfloat16" else logits).numpy()
        step = rows_per_block(values.shape[1])
        blocks += np.split(values, range(step, len(values), step))
    return blocks


def _size(dtype: str, blocks: list[Logits], bases: list[Logits] | list[None]) -> Figure:
    codec.decode(codec.encode(blocks[0], bases[0]).data, dtype, blocks[0].shape, bases[0])  # Compiles.
    stored, encoding, decoding = [], 0.0, 0.0
    for values, base in zip(blocks, bases, strict=True):
        encoding += seconds(lambda v=values, b=base: stored.append(codec.encode(v, b).data))
        decoding += seconds(partial(codec.decode, stored[-1], dtype, values.shape, base))
    count = sum(values.size for values in blocks)
    speeds = f"{count / encoding / 1e6:.0f} million encoded a second, {count / decoding / 1e6:.0f} decoded"
    return Figure(f"Bits a logit, {dtype}", 8 * sum(map(len, stored)) / count, speeds, _BITS.get(dtype))


def _encoded(url: str, blocks: list[Logits], references: list[Logits]) -> float:
    with closing(open_database(url, create=True)) as database:
        store = Blocks(database)
        bases = [Base(store.write(codec.digest(values), values, None), values) for values in references]
        os.sync()

        def work() -> None:
            for values, base in zip(blocks, bases, strict=True):
                store.add(codec.digest(values), values, base)
            store.commits.flush()

        return seconds(work)


def _raw(url: str, blocks: list[Logits]) -> float:
    def create(connection: Connection) -> None:
        _RAW.create(connection)
        if connection.dialect.name == "postgresql":
            # Or the server would spend time on trying to compress them.
            connection.exec_driver_sql("ALTER TABLE raw ALTER data SET STORAGE EXTERNAL")

    with closing(open_database(url, create=True)) as database:
        database.write(create)
        os.sync()
        return sum(
            seconds(
                lambda v=values: database.write(lambda c: c.execute(_RAW.insert(), {"data": v.tobytes()}))
            )
            for values in blocks
        )
