"""A block's bytes: a header, a fit of each row, compressed byte planes and a checksum."""

import hashlib
import struct
import zlib
from dataclasses import dataclass

import numpy as np
import zstandard

from farm.errors import FarmError
from farm.logits import DTYPES, Logits, dtype_name
from farm.store.codec import residuals
from farm.store.codec.narrowing import STORED_AS, narrowest, widen

#: Far more than a block holds. It bounds what damaged data can make the decoder allocate.
MAX_LOGITS = 1 << 27

_VERSION = 1
_PLAIN, _DIFFERENCE = 0, 1
_DTYPE_CODES = ("float64", "float32", "float16", "bfloat16")
# Version, method, dtype, stored dtype, rows, columns.
_HEADER = struct.Struct("<BBBBII")
_UINT32 = struct.Struct("<I")
# A plane's bytes seldom repeat in runs, so zstd does best with entropy coding and only long matches.
_ZSTD = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, window_log=17, hash_log=6, min_match=7, write_content_size=True
)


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
            differences = residuals.subtract(stored, base, fits)
            if _bits_each(differences) + 8 * fits.itemsize / values.shape[1] < _bits_each(stored):
                method, body = _DIFFERENCE, [fits.tobytes(), *_pack(differences)]
    codes = (_DTYPE_CODES.index(dtype_name(block)) for block in (values, stored))
    parts = [_HEADER.pack(_VERSION, method, *codes, *values.shape), *(body or _pack(stored))]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return Encoded(b"".join([*parts, _UINT32.pack(checksum)]), method == _DIFFERENCE)


def decode(data: bytes, dtype: str, shape: tuple[int, int], base: Logits | None) -> Logits:
    """The logits that were encoded, given the same base. Only `digest` can tell that a base is wrong."""
    method, stored_dtype, body = _open(memoryview(data), dtype, shape)
    with np.errstate(all="ignore"):
        if method == _PLAIN:
            return widen(_unpack(body, stored_dtype, shape).view(DTYPES[stored_dtype]).reshape(shape), dtype)
        if base is None or base.shape != tuple(shape):
            raise CodecError("These logits are stored as a difference, and the block they need is missing.")
        differences = _unpack(body[residuals.ROW.itemsize * shape[0] :], stored_dtype, shape)
        fits = np.frombuffer(body, residuals.ROW, shape[0])
        return widen(residuals.restore(differences, base, fits, stored_dtype), dtype)


def _open(data: memoryview, dtype: str, shape: tuple[int, int]) -> tuple[int, str, memoryview]:
    """Checks everything around the body. Returns the method, the stored dtype and the body."""
    if len(data) >= 2 and (data[0] != _VERSION or data[1] not in (_PLAIN, _DIFFERENCE)):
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
    fewest = 1 if method == _DIFFERENCE else 0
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

    compressor = zstandard.ZstdCompressor(compression_params=_ZSTD)
    parts = []
    planes = np.empty((block.itemsize, block.size), np.uint8)
    kernel.split(residuals.as_words(block), planes)
    for plane in planes:
        frame = compressor.compress(plane.data)
        parts += [_UINT32.pack(len(frame)), frame]
    return parts


def _unpack(body: memoryview, dtype: str, shape: tuple[int, int]) -> Logits:
    from farm.store.codec import kernel

    count, width = shape[0] * shape[1], DTYPES[dtype].itemsize
    decompressor = zstandard.ZstdDecompressor()
    planes = []
    try:
        for _ in range(width):
            end = 4 + _UINT32.unpack_from(body)[0]
            frame, body = body[4:end], body[end:]
            # The decompressor allocates whatever a frame declares, and then holds the frame to it.
            if zstandard.frame_content_size(frame) != count:
                raise _damaged("a byte plane has the wrong size")
            planes.append(np.frombuffer(decompressor.decompress(frame), np.uint8))
    except (struct.error, zstandard.ZstdError) as error:
        raise _damaged("a byte plane does not decompress") from error
    if len(body):
        raise _damaged("there are bytes after the last plane")
    words = np.empty(count, f"<i{width}")
    kernel.join(tuple(planes), words)
    return words
