"""Reads whole rows: from .npy, .npz and .safetensors files, from memory, and from llama-perplexity."""

import json
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy
from safetensors import SafetensorError, safe_open

from farm.compare.sides import Chunk, Matrix, Side
from farm.errors import BadInput
from farm.logits import DTYPES, Logits, as_floats

_ID_NAMES = ("input_ids", "token_ids", "tokens", "ids")
_SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "I64": "int64",
    "I32": "int32",
    "U32": "uint32",
}

KL_BASE_MAGIC = b"_logits_"
_KL_BASE_HEADER = struct.Struct("<8s3i")


@dataclass(frozen=True)
class _Array:
    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], Logits]


def read_npy(path: Path) -> Side:
    with _reading(path), path.open("rb") as file:
        _check_dtype(str(path), _header(file)[1])
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    return from_arrays(str(path), {"0": values})


def read_npz(path: Path) -> Side:
    @lru_cache(1)
    def read(member: str) -> Logits:
        with _reading(path), zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return npy.read_array(file, allow_pickle=False)

    arrays = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.filename.endswith(".npy"):
                raise BadInput(
                    f"{path} is a zip archive but no .npz file. If torch.save wrote it, it is a pickle, "
                    "which is never loaded: save the logits with numpy or safetensors"
                )
            with archive.open(member) as file:
                shape, dtype = _header(file)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                raise BadInput(f"{path} is cut short in {member.filename}. Write it again")
            name = member.filename.removesuffix(".npy")
            arrays[name] = _Array(shape, dtype.name, partial(read, member.filename))
    return _side(str(path), arrays)


def read_safetensors(path: Path) -> Side:
    # The library checks the layout, but cannot hand bfloat16 to numpy.
    with _reading(path), safe_open(path, "numpy"), path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)

    def mapped(entry: dict[str, Any]) -> _Array:
        shape, dtype = tuple(entry["shape"]), _SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"])
        start = 8 + size + entry["data_offsets"][0]
        return _Array(shape, dtype, lambda: np.memmap(path, DTYPES.get(dtype, dtype), "r", start, shape))

    return _side(str(path), {name: mapped(entry) for name, entry in header.items()})


def from_arrays(name: str, arrays: Mapping[str, Logits]) -> Side:
    return _side(
        name, {key: _Array(a.shape, a.dtype.name, partial(np.asarray, a)) for key, a in arrays.items()}
    )


def _side(name: str, arrays: dict[str, _Array]) -> Side:
    ids = next((key for key in _ID_NAMES if key in arrays and "int" in arrays[key].dtype), None)
    logits = _logit_arrays(name, arrays)
    tokens = arrays[ids].read() if ids and len(logits) == 1 else None
    if listed := next((key for key in logits if key.endswith(".top")), None):
        raise BadInput(f"{name}: array {listed!r} has a server's likeliest tokens. Compare its run by number")

    def placed(matrix: Matrix, key: str) -> Matrix:
        at = arrays.get(f"{key}.positions")
        fits = at is not None and at.shape == (matrix.length,)
        return replace(matrix, at=tuple(map(int, at.read()))) if at and fits else matrix

    matrices = [
        placed(matrix, key)
        for key, array in logits.items()
        for matrix in _matrices(f"{name}: array {key!r}", key if len(logits) > 1 else "", array, tokens)
    ]
    return Side(name, tuple(matrices))


def _logit_arrays(name: str, arrays: dict[str, _Array]) -> dict[str, _Array]:
    # An attention mask or labels may lie beside the logits.
    logits = {key: array for key, array in arrays.items() if array.dtype in DTYPES}
    if "logits" in logits:
        logits = {"logits": logits["logits"]}
    for key, array in arrays.items():
        if not logits or not (array.dtype in DTYPES or array.dtype == "bool" or "int" in array.dtype):
            _check_dtype(f"{name}: array {key!r}", array.dtype)
    if not logits:
        raise BadInput(f"{name} holds no arrays")
    return logits


def _matrices(where: str, key: str, array: _Array, tokens: Logits | None) -> Iterator[Matrix]:
    """One for each prompt of a batch."""
    if not 1 <= len(array.shape) <= 3 or min(array.shape) < 1 or array.shape[-1] < 2:
        raise BadInput(
            f"{where} has shape {array.shape}. Logits are (vocabulary), (positions, vocabulary) "
            "or (prompts, positions, vocabulary)"
        )
    shape = batch, length, vocabulary = (1, 1, *array.shape)[-3:]

    def read(index: int) -> Logits:
        values: Logits = np.asarray(array.read()).reshape(shape)[index]
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        first = as_floats(values[0])
        if first.min() >= 0 and abs(first.sum(dtype=np.float64) - 1) < 0.01:
            raise BadInput(f"{where} holds probabilities. Save logits or log-probabilities")
        return values

    for index in range(batch):
        label = key if key and batch == 1 else f"{key}[{index}]" if key else str(index)
        ids = None
        if tokens is not None and tokens.size and tokens.size % batch == 0:
            ids = tuple(tokens.reshape(batch, -1)[index].tolist())
        yield Matrix(label, length, vocabulary, array.dtype, partial(read, index), ids)


def _header(file: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    return shape, dtype


def _check_dtype(where: str, dtype: np.dtype[Any] | str) -> None:
    name = dtype if isinstance(dtype, str) else dtype.name
    if name == "object":
        raise BadInput(
            f"{where} holds pickled objects, which are never loaded. Save an array for each prompt"
        )
    if name not in DTYPES:
        raise BadInput(f"{where} holds {name}, not logits. Save them as float32")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    damage = (ValueError, EOFError, TokenError, RuntimeError, zipfile.BadZipFile, zlib.error, SafetensorError)
    try:
        yield
    except damage as error:
        raise BadInput(f"{path} is damaged or cut short ({error}). Write it again") from None


def read_kl_base(path: Path) -> Side:
    """The file that `llama-perplexity --kl-divergence-base` writes.

    After a header come the ids of every chunk of the text, and then for each chunk the rows from its middle
    to its last position but one. A row is two floats, step and floor, and a 16-bit level for each token,
    padded to an even count. A log-probability is floor + step * level. Level 0 means "at most the floor",
    which is 16 below the row's best at the lowest.
    """
    with path.open("rb") as file:
        header = file.read(_KL_BASE_HEADER.size)
    if len(header) < _KL_BASE_HEADER.size:
        raise BadInput(f"{path} has no logits. llama-perplexity needs a text of twice its context (-c)")
    _, context, vocabulary, count = _KL_BASE_HEADER.unpack(header)
    start = context // 2
    length, padded = context - 1 - start, vocabulary + vocabulary % 2
    if length < 1 or count < 1 or not 2 <= vocabulary < 2**24:
        raise BadInput(f"{path} is damaged: its header says {count} chunks of {context} × {vocabulary}")
    rows_at = _KL_BASE_HEADER.size + 4 * count * context
    expected, size = rows_at + count * length * (8 + 2 * padded), path.stat().st_size
    if size != expected:
        raise BadInput(
            f"{path} has {size:,} bytes where its header promises {expected:,}. "
            "llama-perplexity does not report a full disk; write the file again"
        )
    ids = np.fromfile(path, "<i4", count * context, offset=_KL_BASE_HEADER.size).reshape(count, context)
    record = np.dtype([("step", "<f4"), ("floor", "<f4"), ("levels", "<u2", padded)])
    records = np.memmap(path, record, "r", rows_at, (count, length))
    chunks = (
        Chunk(str(index), length, vocabulary, start, records[index], tuple(ids[index].tolist()))
        for index in range(count)
    )
    return Side(str(path), tuple(chunks))
