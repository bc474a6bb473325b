"""A run's stored logits, as arrays and as files."""

import json
import math
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from farm.errors import BadInput, FarmError
from farm.logits import DTYPES, Logits, as_floats
from farm.store.blocks import Blocks
from farm.store.database import Database
from farm.store.matrices import Layout, are_available, layout_of, read_matrix
from farm.store.stored_runs import load_run, prompts_of

_SAFETENSORS_TYPES = {"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16"}


@dataclass(frozen=True)
class _Entry:
    label: str
    matrix_id: int
    layout: Layout


def run_logits(database: Database, run_id: int) -> Iterator[tuple[str, Logits]]:
    """Each prompt's label and logits, as stored: bfloat16 comes as its bits."""
    store = Blocks(database)
    for entry in database.read(lambda connection: _entries(connection, run_id)):
        yield entry.label, np.concatenate(list(read_matrix(store, entry.matrix_id)))
        yield from _positions([entry]).items()


def write_logits(database: Database, run_id: int, path: Path) -> int:
    """Block by block, so that a run of any size fits in memory. Returns the number of arrays."""
    writer = {".npz": _write_npz, ".safetensors": _write_safetensors}.get(path.suffix.lower())
    if writer is None:
        raise BadInput(f"cannot tell the format of {path}; end its name in .npz or .safetensors")
    entries = database.read(lambda connection: _entries(connection, run_id))
    partial = path.with_name(f"{path.name}.part")
    try:
        with partial.open("wb") as file:
            writer(file, Blocks(database), entries)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return len(entries)


def _entries(connection: Connection, run_id: int) -> list[_Entry]:
    run = load_run(connection, run_id)
    entries = []
    for prompt in prompts_of(connection, run_id):
        if not are_available(connection, [prompt.matrix_id]):
            raise FarmError(f"the logits of run {run_id} have been pruned; only its metrics remain")
        layout = layout_of(connection, prompt.matrix_id)
        entries.append(_Entry(prompt.label + ".top" * layout.is_listed, prompt.matrix_id, layout))
    if not entries:
        why = (
            f"the {run.path} path keeps none" if run.state == "scored" else run.cause or "it has not finished"
        )
        raise BadInput(f"run {run_id} has no logits: {why}")
    return entries


def _positions(entries: list[_Entry]) -> dict[str, NDArray[np.int64]]:
    """An array beside each matrix that has only some of its prompt's rows, to say which."""
    return {
        f"{e.label.removesuffix('.top')}.positions": np.array(e.layout.positions, "<i8")
        for e in entries
        if e.layout.positions
    }


def _write_npz(file: IO[bytes], store: Blocks, entries: list[_Entry]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            dtype = as_floats(np.empty(0, DTYPES[entry.layout.dtype])).dtype
            with archive.open(f"{entry.label}.npy", "w", force_zip64=True) as member:
                header = {"descr": dtype.str, "fortran_order": False, "shape": entry.layout.shape}
                np.lib.format.write_array_header_1_0(member, header)
                for block in read_matrix(store, entry.matrix_id):
                    member.write(as_floats(block).tobytes())
        for name, positions in _positions(entries).items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, positions)


def _write_safetensors(file: IO[bytes], store: Blocks, entries: list[_Entry]) -> None:
    # The library wants every array in memory at once, and its numpy side has no bfloat16.
    header, offset = {}, 0
    kept = _positions(entries)
    # The widest type comes first, so that every array is aligned.
    arrays = [(name, "I64", positions.shape, positions.nbytes) for name, positions in kept.items()]
    for entry in entries:
        dtype, shape = entry.layout.dtype, entry.layout.shape
        arrays.append(
            (entry.label, _SAFETENSORS_TYPES[dtype], shape, math.prod(shape) * DTYPES[dtype].itemsize)
        )
    for name, dtype, dimensions, size in arrays:
        header[name] = {"dtype": dtype, "shape": dimensions, "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    file.writelines(positions.tobytes() for positions in kept.values())
    for entry in entries:
        for block in read_matrix(store, entry.matrix_id):
            file.write(block.tobytes())
