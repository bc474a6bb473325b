"""Blocks on a node's disk: decoded references, and those on their way from an engine."""

import os

import numpy as np
import pytest

from farm.logits import DTYPES
from farm.store import block_cache
from farm.store.block_cache import BlockCache
from farm.store.codec import digest
from farm.store.codec.checksum import checksum
from farm_workers.blocks import values_of
from farm_workers.protocol import Block, SpoolWriter, message_path, read_message


def block(seed, shape=(1, 27), dtype=DTYPES["float64"]):
    raw = np.random.default_rng(seed).bytes(shape[0] * shape[1] * dtype.itemsize)
    values = np.frombuffer(raw, dtype).reshape(shape)
    return digest(values), values


@pytest.mark.parametrize("dtype", DTYPES.values())
@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (3, 200_001)])
def test_every_bit_comes_back(tmp_path, dtype, shape):
    name, values = block(0, shape, dtype)
    BlockCache(tmp_path).put(name, values)
    assert digest(BlockCache(tmp_path).get(name)) == name


def test_a_damaged_or_misnamed_file_is_a_miss(tmp_path):
    cache, (name, values) = BlockCache(tmp_path), block(0, (3, 7), DTYPES["float16"])
    cache.put(name, values)
    data = (tmp_path / name).read_bytes()
    flipped = [data[:i] + bytes([data[i] ^ 128]) + data[i + 1 :] for i in range(len(data))]
    for damaged in [*flipped, *(data[:i] for i in range(len(data))), data[1:], data + b"\0"]:
        (tmp_path / name).write_bytes(damaged)
        assert cache.get(name) is None
    (tmp_path / ("0" * 64)).write_bytes(data)
    assert cache.get("0" * 64) is None


@pytest.mark.parametrize("count", [0, 1, 63, 1001])
def test_the_checksum_is_the_weighted_sum(count):
    words = np.random.default_rng(1).integers(1 << 64, size=count, dtype=np.uint64)
    weights = 2 * np.arange(count, dtype=np.uint64) + 1
    assert checksum(words.view(np.float64)) == int(((words ^ words >> 32) * weights).sum())


def test_it_keeps_to_its_limit_and_drops_the_oldest(tmp_path):
    cache, blocks = BlockCache(tmp_path, limit=1000), [block(seed) for seed in range(8)]
    for number, (name, values) in enumerate(blocks):
        cache.put(name, values)
        os.utime(tmp_path / name, (number, number))
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 1000
    cache.put(*block(8, (1, 200)))
    assert {file.name for file in tmp_path.iterdir()} == {name for name, _ in blocks[-3:]}


def test_a_reference_larger_than_the_cache_keeps_its_start_there(tmp_path, monkeypatch):
    monkeypatch.setattr(block_cache, "_FULL_SECONDS", 0)
    cache, blocks = BlockCache(tmp_path, limit=1000), [block(seed) for seed in range(8)]
    for _ in range(2):
        missed = [cache.put(name, values) for name, values in blocks if cache.get(name) is None]
    assert len(missed) == 5


@pytest.mark.parametrize("shape", [(3, 7), (3, 200_001)])
def test_a_block_crosses_the_spool_whole_and_aligned(tmp_path, shape):
    name, values = block(0, shape)
    SpoolWriter(tmp_path, 1 << 30).send(Block(1, 0, 0, "float64", shape, True), values.data.cast("B"))
    received = values_of(read_message(message_path(tmp_path, 0)))
    message_path(tmp_path, 0).unlink()
    assert received.flags.aligned and digest(received) == name
