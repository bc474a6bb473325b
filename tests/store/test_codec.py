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
# Method 2, when it was new. The same holds.
GOLDEN_CODED = GOLDEN.with_name("codec_v1_method2.npz")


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


def golden_blocks(file):
    with np.load(file) as arrays:
        names = [name.removesuffix(".data") for name in arrays if name.endswith(".data")]
        return [
            (arrays[f"{n}.data"].tobytes(), arrays[f"{n}.values"], arrays.get(f"{n}.base")) for n in names
        ]


def check_golden_blocks():
    blocks = golden_blocks(GOLDEN) + golden_blocks(GOLDEN_CODED)
    for data, values, base in blocks:
        assert decode(data, dtype_name(values), values.shape, base).tobytes() == values.tobytes()
    assert len(blocks) == 25 + 4
    assert {data[1] for data, _, _ in blocks} == {0, 1, 2}


def test_blocks_that_were_stored_earlier_still_decode():
    check_golden_blocks()


def read_as_documented(data, dtype, base):
    """Method 2, written from the codec's README.md with Python's integers."""
    _, method, _, _, rows, columns = struct.unpack_from("<BBBBII", data)
    assert method == 2
    fits = np.frombuffer(data, [("offset", "<f4"), ("scale", "u1")], rows, 12)
    frames, rest = [], data[12 + 5 * rows : -4]
    while rest:
        end = 4 + int.from_bytes(rest[:4], "little")
        frames, rest = [*frames, zstandard.decompress(rest[4:end])], rest[end:]
    bits = iter("".join(f"{word:064b}" for word in np.frombuffer(frames[1], "<u8").tolist()))
    books = [{} for _ in range(64)]
    for book, lengths in zip(books, np.frombuffer(frames[0], "u1").reshape(64, 256).tolist(), strict=True):
        code = 0
        for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths) if length):
            book[f"{code:012b}"[:length]] = symbol
            code += 1 << 12 - length

    def take(count):
        return int("0" + "".join(itertools.islice(bits, count)), 2)

    def order(x):
        return x ^ (top - 1) if x & top else x

    with np.errstate(all="ignore"):
        sums = as_floats(base).astype(np.float64) + fits["offset"][:, None]
        sums[np.isnan(sums)] = 0
        f = sums.astype(np.float32).view(np.uint32).astype(np.int64)
    fraction, predictions = {
        "float64": (52, sums.view(np.uint64)),
        "float32": (23, f),
        "bfloat16": (7, (f + 0x8000) >> 16),
        "float16": (
            10,
            np.clip((((f & 0x7FFFFFFF) + 0x1000) >> 13) - 0x1C000, 0, 0x7C00) | (f >> 16) & 0x8000,
        ),
    }[dtype]
    top, words = 1 << 8 * DTYPES[dtype].itemsize - 1, []
    for row, scale in zip(predictions.tolist(), fits["scale"].tolist(), strict=True):
        for prediction in row:
            book, code = books[(2 * (prediction % top >> fraction) - scale) % 64], ""
            while code not in book:
                code += next(bits)
            symbol = take(8) if book[code] == 255 else book[code]
            extra = max(symbol // 4 - 1, 0)
            word = (symbol - 4 * extra << extra) + take(extra)
            words.append(order((order(prediction) + (word >> 1 ^ -(word & 1))) % (2 * top)))
    return np.array(words, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype]).reshape(rows, columns)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_documented_format_is_what_is_written(dtype):
    values, base = near_pair(np.random.default_rng(7), dtype, "float64", (3, 2999), 0.02)
    assert read_as_documented(encode(values, base).data, dtype, base).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("error", [0, 1e-12, 1e-6, 1e-3, 0.1])
def test_blocks_whose_codes_are_fitted_to_a_sample(dtype, error):
    """What the sample missed is escaped. Logits near zero change sign, which is a long distance."""
    random = np.random.default_rng(8)
    base = random.normal(0, 3, (3, 70_001))
    values = cast(base + error * random.standard_t(3, base.shape), dtype)
    wild = random.random(base.shape) < 0.001
    values[wild] = any_bits(random, dtype, base.shape)[wild]
    assert round_trip(values, base).uses_base


@pytest.mark.parametrize("dtype", DTYPES)
def test_distances_on_both_sides_of_every_power_of_two(dtype):
    width = 8 * DTYPES[dtype].itemsize
    base = cast(np.random.default_rng(9).normal(0, 3, (1, 8000)), dtype)
    steps = [sign * (1 << power) + near for power in range(width) for near in (-1, 0, 1) for sign in (1, -1)]
    values = base.copy()
    words = values.view(f"u{width // 8}")
    words[0, : 2 * len(steps)] += np.array([step % (1 << width) for step in 2 * steps], words.dtype)
    assert round_trip(values, base).uses_base


def test_logits_that_are_nearly_all_as_predicted_take_under_a_bit():
    base = np.random.default_rng(10).normal(0, 3, (4, 50_000))
    assert 8 * len(round_trip(base.astype(np.float32), base).data) / base.size < 0.3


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
    values, base = near_pair(np.random.default_rng(5), "float32", "float64", (2, 200), 0)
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
            decode(damaged, "float32", (2, 200), base)


def test_damage_under_a_valid_checksum_never_gives_another_size(block):
    data, base = block
    random, refused = np.random.default_rng(6), 0
    for place in range(len(data) - 4):
        changed = bytearray(data[:-4])
        changed[place] = random.integers(256)
        with pytest.raises(CodecError):
            decode(sealed(data[:place]), "float32", (2, 200), base)
        try:
            assert decode(sealed(changed), "float32", (2, 200), base).shape == (2, 200)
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
        decode(start + block[0][2:], "float32", (2, 200), block[1])


def test_the_wrong_dtype_shape_or_base_is_refused(block):
    data, base = block
    for arguments in [
        ("float16", (2, 200), base),
        ("float32", (200, 2), base.T),
        ("float32", (2, 200), None),
    ]:
        with pytest.raises(CodecError):
            decode(data, *arguments)
    with pytest.raises(ValueError, match="does not fit"):
        encode(base, base[:1])
