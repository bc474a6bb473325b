"""A block's bytes: a header, a fit of each row, compressed frames and a checksum."""

import hashlib
import math
import struct
import zlib
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard

from farm.errors import FarmError
from farm.logits import DTYPES, Logits, dtype_name
from farm.store.codec import residuals
from farm.store.codec.narrowing import STORED_AS, narrowest, widen

#: Far more than a block holds. It bounds what damaged data can make the decoder allocate.
MAX_LOGITS = 1 << 27

_VERSION = 1
_PLAIN, _SORTED, _CODED = _METHODS = 0, 1, 2
_LENGTHS_SHAPE = 64, 256
_DTYPE_CODES = ("float64", "float32", "float16", "bfloat16")
# Version, method, dtype, stored dtype, rows, columns.
_HEADER = struct.Struct("<BBBBII")
_UINT32 = struct.Struct("<I")
# A plane's bytes seldom repeat in runs, so zstd does best with entropy coding and only long matches.
_ZSTD = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=17, hash_log=6, min_match=7, write_content_size=True
)
# A zstd frame's magic number, flags and size, and the most bytes in one of its blocks.
_FRAME, _FRAME_BLOCK = struct.Struct("<IBI"), 1 << 17


class CodecError(FarmError):
    """Stored logits cannot be decoded."""


@dataclass(frozen=True)
class Encoded:
    data: bytes
    #: False when there was no base or it did not help: the data then decodes without one.
    uses_base: bool


def digest(values: Logits) -> str:
    """Names a block by its dtype, shape and bits, however it is encoded."""
    hasher = hashlib.sha256(f"{dtype_name(values)} {' '.join(map(str, values.shape))}\n".encode())
    hasher.update(np.ascontiguousarray(values).data)
    return hasher.hexdigest()


def encode(values: Logits, base: Logits | None) -> Encoded:
    """`base` is the reference's block of the same shape, in any dtype."""
    if values.ndim != 2 or values.size > MAX_LOGITS:
        raise ValueError(f"a block is a table of at most {MAX_LOGITS:,} logits, not {values.shape}")
    if base is not None and base.shape != values.shape:
        raise ValueError(f"a base of shape {base.shape} does not fit logits of shape {values.shape}")
    with np.errstate(all="ignore"):
        stored = narrowest(np.ascontiguousarray(values))
        method, body = _PLAIN, []
        if base is not None and values.size:
            fits = residuals.fit_rows(stored, base)
            lengths, stream = residuals.write(stored, base, fits)
            # A code takes at least a bit, so zstd has something to gain only if few take more.
            squeezed = 64 * len(stream) < 2 * values.size
            coded = [
                fits.tobytes(),
                *_framed([lengths]),
                *(_framed([stream]) if squeezed else _as_it_is(stream)),
            ]
            bits = 8 * sum(map(len, coded)) / values.size
            # Logits on their own never compress to a quarter, so that needs no comparing.
            if bits < 2 * stored.itemsize or bits < _bits_each(stored):
                method, body = _CODED, coded
    codes = (_DTYPE_CODES.index(dtype_name(block)) for block in (values, stored))
    parts = [_HEADER.pack(_VERSION, method, *codes, *values.shape), *(body or _pack(stored))]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return Encoded(b"".join([*parts, _UINT32.pack(checksum)]), method == _CODED)


def decode(data: bytes, dtype: str, shape: tuple[int, int], base: Logits | None) -> Logits:
    """The logits that were encoded, given the same base. Only `digest` can tell that a base is wrong."""
    method, stored_dtype, body = _open(memoryview(data), dtype, shape)
    with np.errstate(all="ignore"):
        if method == _PLAIN:
            return widen(_unpack(body, stored_dtype, shape).view(DTYPES[stored_dtype]).reshape(shape), dtype)
        if base is None or base.shape != tuple(shape):
            raise CodecError("These logits are stored as a difference, and the block they need is missing.")
        frames = body[residuals.ROW.itemsize * shape[0] :]
        if not frames:
            raise _damaged("they are cut short")
        fits = np.frombuffer(body, residuals.ROW, shape[0])
        if method == _SORTED:
            differences = _unpack(frames, stored_dtype, shape)
            return widen(residuals.read_sorted(differences, base, fits, stored_dtype), dtype)
        return widen(_read_coded(frames, base, fits, stored_dtype), dtype)


def _read_coded(frames: memoryview, base: Logits, fits: residuals.Rows, dtype: str) -> Logits:
    count = math.prod(_LENGTHS_SHAPE)
    longest = residuals.most_words(base.size, DTYPES[dtype].itemsize)
    lengths, stream = _unframed(frames, [[count], range(8, 8 * longest + 1, 8)])
    values = residuals.read(lengths.reshape(_LENGTHS_SHAPE), stream.view(np.uint64), base, fits, dtype)
    if values is None:
        raise _damaged("the codes do not fit the block")
    return values


def _open(data: memoryview, dtype: str, shape: tuple[int, int]) -> tuple[int, str, memoryview]:
    """Checks everything around the body. Returns the method, the stored dtype and the body."""
    if len(data) >= 2 and (data[0] != _VERSION or data[1] not in _METHODS):
        raise CodecError(
            f"These logits are in storage format {data[0]}, method {data[1]}, which this version cannot "
            "read. Update the farm. If it is up to date, they are damaged."
        )
    if len(data) < _HEADER.size + _UINT32.size:
        raise _damaged("they are cut short")
    if zlib.crc32(data[:-4]) != _UINT32.unpack(data[-4:])[0]:
        raise _damaged("the checksum does not match")
    _, method, code, stored_code, rows, columns = _HEADER.unpack_from(data)
    names = dict(enumerate(_DTYPE_CODES))
    if (names.get(code), rows, columns) != (dtype, *shape):
        raise _damaged(f"they hold {rows} × {columns} {names.get(code)}, not {shape[0]} × {shape[1]} {dtype}")
    fewest = 0 if method == _PLAIN else 1
    if names.get(stored_code) not in STORED_AS[dtype] or not fewest <= rows * columns <= MAX_LOGITS:
        raise _damaged("the header is impossible")
    return method, names[stored_code], data[_HEADER.size : -4]


def _damaged(why: str) -> CodecError:
    return CodecError(f"Stored logits are damaged: {why}.")


def _bits_each(block: Logits) -> float:
    """About how many bits a number will take, from the entropy of a sample's planes."""
    sample = np.ascontiguousarray(block.ravel()[:: (block.size // 4096) | 1])
    planes = sample.view(np.uint8).reshape(sample.size, -1).T
    shares = np.concatenate([np.bincount(plane) for plane in planes]) / sample.size
    shares = shares[shares > 0]
    return float(-(shares * np.log2(shares)).sum())


def _pack(block: Logits) -> list[bytes]:
    from farm.store.codec import kernel

    planes = np.empty((block.itemsize, block.size), np.uint8)
    kernel.split(residuals.as_words(block), planes)
    return _framed(planes)


def _unpack(body: memoryview, dtype: str, shape: tuple[int, int]) -> Logits:
    from farm.store.codec import kernel

    count, width = shape[0] * shape[1], DTYPES[dtype].itemsize
    planes = _unframed(body, width * [[count]])
    words = np.empty(count, f"<i{width}")
    kernel.join(tuple(planes), words)
    return words


def _framed(arrays: Iterable[Logits]) -> list[bytes]:
    compressor = zstandard.ZstdCompressor(compression_params=_ZSTD)
    parts = []
    for array in arrays:
        frame = compressor.compress(array.data)
        parts += [_UINT32.pack(len(frame)), frame]
    return parts


def _as_it_is(array: Logits) -> list[bytes]:
    """A zstd frame of uncompressed blocks. The library cannot be told not to try."""
    raw = array.data.cast("B")
    parts: list[Any] = [_FRAME.pack(zstandard.MAGIC_NUMBER, 0xA0, len(raw))]
    for start in range(0, len(raw), _FRAME_BLOCK):
        piece, last = raw[start : start + _FRAME_BLOCK], start + _FRAME_BLOCK >= len(raw)
        parts += [(len(piece) << 3 | last).to_bytes(3, "little"), piece]
    return [_UINT32.pack(sum(map(len, parts))), *parts]


def _unframed(body: memoryview, sizes: Iterable[Container[int]]) -> list[Logits]:
    """The bytes of each frame. `sizes` has the numbers of bytes that each may hold."""
    decompressor = zstandard.ZstdDecompressor()
    contents = []
    try:
        for allowed in sizes:
            end = 4 + _UINT32.unpack_from(body)[0]
            frame, body = body[4:end], body[end:]
            # The decompressor allocates whatever a frame declares, and then holds the frame to it.
            if zstandard.frame_content_size(frame) not in allowed:
                raise _damaged("a frame has the wrong size")
            contents.append(np.frombuffer(decompressor.decompress(frame), np.uint8))
    except (struct.error, zstandard.ZstdError) as error:
        raise _damaged("a frame does not decompress") from error
    if len(body):
        raise _damaged("there are bytes after the last frame")
    return contents
