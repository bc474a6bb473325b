"""The block encoding: lossless for every bit pattern, stable for ever, and wary of damage."""

import hashlib
import itertools
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import zstandard

from farm.logits import DTYPES, as_floats, dtype_name
from farm.store.codec import CodecError, decode, digest, encode

# Written by the first release. Add to it; never write it again.
GOLDEN = Path(__file__).parents[1] / "fixtures" / "codec_v1.npz"


def cast(values, dtype):
    with np.errstate(all="ignore"):
        if dtype == "bfloat16":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return values.astype(DTYPES[dtype])


def any_bits(random, dtype, shape):
    """Random patterns, half of them zeros, subnormals, infinities and NaNs of either sign."""
    width = 8 * DTYPES[dtype].itemsize
    fraction = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}[dtype]
    infinity = (1 << width - 1) - (1 << fraction)
    edges = [0, 1, (1 << fraction) - 1, 1 << fraction, infinity - 1, infinity, infinity + 1]
    edges += [infinity + (1 << fraction - 1), (1 << width - 1) - 1]
    edges = np.array(edges + [edge | 1 << width - 1 for edge in edges], f"u{width // 8}")
    bits = random.integers(1 << width, size=shape, dtype=edges.dtype)
    return np.where(random.random(shape) < 0.5, bits, random.choice(edges, shape)).view(DTYPES[dtype])


def near_pair(random, dtype, base_dtype, shape, wild):
    """A run close to its base, except that a share `wild` of each is arbitrary bits."""
    reference = random.normal(0, 4, shape)
    pair = cast(reference + 1e-6 * random.normal(size=shape), dtype), cast(reference, base_dtype)
    for side in pair:
        chosen = random.random(shape) < wild
        side[chosen] = any_bits(random, dtype_name(side), shape)[chosen]
    return pair


def round_trip(values, base):
    before = values.tobytes()
    encoded = encode(values, base)
    decoded = decode(encoded.data, dtype_name(values), values.shape, base if encoded.uses_base else None)
    assert (decoded.dtype, decoded.shape) == (values.dtype, values.shape)
    assert decoded.tobytes() == before == values.tobytes()
    return encoded


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "base_dtype"), list(itertools.product(DTYPES, repeat=2)))
def test_arbitrary_bit_patterns_come_back(dtype, base_dtype):
    random = np.random.default_rng(1)
    methods = set()
    for _ in range(60):
        shape = int(random.integers(1, 6)), int(random.choice([1, 2, 7, 100, 999]))
        values, base = near_pair(random, dtype, base_dtype, shape, random.choice([0, 0.01, 0.1, 1]))
        methods.add(round_trip(values, base).uses_base)
        assert not round_trip(values, None).uses_base
    assert methods == {True, False}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("narrow", "wide"),
    [*itertools.product(["float16", "bfloat16"], ["float32", "float64"]), ("float32", "float64")],
)
def test_widened_logits_are_stored_narrow(narrow, wide):
    random = np.random.default_rng(2)
    values, base = near_pair(random, narrow, "float64", (3, 2000), 0)
    widened = cast(as_floats(values), wide)
    for chosen in (base, None):
        assert len(round_trip(widened, chosen).data) == len(encode(values, chosen).data)
    widened.view(f"u{widened.itemsize}")[-1, -1] += 1
    round_trip(widened, base)
    for _ in range(200):
        round_trip(cast(as_floats(any_bits(random, narrow, (1, 2))), wide), None)


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (2, 70_000), (300, 256)])
def test_shapes_and_views(shape):
    values, base = near_pair(np.random.default_rng(3), "float32", "float64", shape, 0)
    round_trip(values, base)
    round_trip(values[:, ::2], base[:, ::2])
    round_trip(np.asfortranarray(values), np.asfortranarray(base))


def test_an_offset_common_to_a_row_costs_nothing():
    values, base = near_pair(np.random.default_rng(4), "float32", "float64", (8, 5000), 0)
    base[:, :10] = values[:, :10] = -np.inf
    for offset in (0, np.arange(8)[:, None] / 3):
        assert 8 * len(round_trip(values, base + offset).data) / values.size < 6.5


def test_digest_covers_dtype_shape_and_bits():
    zeros = np.zeros((2, 4), np.float16)
    blocks = [zeros, -zeros, zeros.reshape(4, 2), zeros.view(np.uint16)]
    assert len(set(map(digest, blocks))) == 4
    assert digest(zeros) == hashlib.sha256(b"float16 2 4\n" + bytes(16)).hexdigest()
    values = np.arange(12.0).reshape(3, 4).T
    assert digest(values) == digest(values.copy(order="C"))


def check_golden_blocks():
    with np.load(GOLDEN) as arrays:
        names = [name.removesuffix(".data") for name in arrays if name.endswith(".data")]
        for name in names:
            values, base = arrays[f"{name}.values"], arrays.get(f"{name}.base")
            decoded = decode(arrays[f"{name}.data"].tobytes(), dtype_name(values), values.shape, base)
            assert decoded.tobytes() == values.tobytes(), name
    assert len(names) == 25


def test_blocks_of_the_first_release_still_decode():
    check_golden_blocks()


@pytest.mark.slow
def test_they_decode_when_subnormals_are_flushed_and_without_vector_instructions():
    script = """
import os
from numpy._core._multiarray_umath import __cpu_dispatch__ as features
import sys
if "NPY_DISABLE_CPU_FEATURES" not in os.environ:
    os.environ["NPY_DISABLE_CPU_FEATURES"] = " ".join(features)
    os.execv(sys.executable, sys.orig_argv)
import numpy, runpy, torch
tests = runpy.run_path(sys.argv[1])
assert torch.set_flush_denormal(True) and numpy.array([1], "u4").view("f4") * 2 == 0
tests["check_golden_blocks"]()
"""
    subprocess.run([sys.executable, "-c", script, __file__], check=True)


@pytest.fixture
def block():
    values, base = near_pair(np.random.default_rng(5), "float32", "float64", (2, 60), 0)
    encoded = encode(values, base)
    assert encoded.uses_base
    return encoded.data, base


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def test_any_changed_or_missing_byte_is_noticed(block):
    data, base = block
    flipped = [data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :] for i in range(len(data))]
    for damaged in [*flipped, *(data[:i] for i in range(len(data))), data + b"\0"]:
        with pytest.raises(CodecError):
            decode(damaged, "float32", (2, 60), base)


def test_damage_under_a_valid_checksum_never_gives_another_size(block):
    data, base = block
    random, refused = np.random.default_rng(6), 0
    for place in range(len(data) - 4):
        changed = bytearray(data[:-4])
        changed[place] = random.integers(256)
        with pytest.raises(CodecError):
            decode(sealed(data[:place]), "float32", (2, 60), base)
        try:
            assert decode(sealed(changed), "float32", (2, 60), base).shape == (2, 60)
        except CodecError:
            refused += 1
    assert refused > 40


def test_sizes_are_checked_before_anything_is_allocated():
    frame = zstandard.compress(bytes(1 << 20))
    planes = 2 * (struct.pack("<I", len(frame)) + frame)
    for shape, why in [((1, 4), "wrong size"), ((1 << 31, 1 << 31), "impossible")]:
        with pytest.raises(CodecError, match=why):
            decode(sealed(struct.pack("<BBBBII", 1, 0, 2, 2, *shape) + planes), "float16", shape, None)


@pytest.mark.parametrize("start", [b"\x02\x00", b"\x01\x07"])
def test_a_newer_format_says_to_update(block, start):
    with pytest.raises(CodecError, match="Update the farm"):
        decode(start + block[0][2:], "float32", (2, 60), block[1])


def test_the_wrong_dtype_shape_or_base_is_refused(block):
    data, base = block
    for arguments in [("float16", (2, 60), base), ("float32", (60, 2), base.T), ("float32", (2, 60), None)]:
        with pytest.raises(CodecError):
            decode(data, *arguments)
    with pytest.raises(ValueError, match="does not fit"):
        encode(base, base[:1])
