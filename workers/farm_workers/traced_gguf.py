"""A checkpoint with a GGUF's rounded weights in place of its own, which are dequantised as they are read.

llama.cpp's converter reorders, splits, stacks and scales. A *trace* says where each row of the GGUF came
from. It is a small folder, which `converter/inverse.py` makes.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers.activations import Rounding
from farm_workers.checkpoints import Checkpoint, open_checkpoint
from farm_workers.checkpoints.tensors import Rows, Stored, Tensor
from farm_workers.engines import not_installed
from farm_workers.file_cache import gguf_files
from farm_workers.interface import Model, Unsupported
from farm_workers.model_files import read_json

_FACTS, _ARRAYS = "trace.json", "trace.npz"
#: Values that are worked on at a time, which then stay in the processor's cache.
_BLOCK = 1 << 18


class InFile(NamedTuple):
    """Where a GGUF keeps a tensor, seen as a matrix."""

    part: int
    offset: int
    rows: int
    row_bytes: int
    #: ggml's name for its type.
    kind: str

    def values(self, gguf: Path, rows: NDArray[np.int64], width: int) -> Iterator[tuple[slice, NDArray[Any]]]:
        """These rows in blocks, each with its place among them."""
        try:
            from gguf import GGMLQuantizationType, dequantize
        except ModuleNotFoundError as error:
            raise not_installed(error, "gguf") from error
        stored = np.memmap(
            gguf_files(gguf)[self.part], np.uint8, "r", self.offset, (self.rows, self.row_bytes)
        )
        step = max(1, _BLOCK // width)
        for block in (slice(start, start + step) for start in range(0, len(rows), step)):
            try:
                values = dequantize(np.asarray(stored[rows[block]]), GGMLQuantizationType[self.kind])
            except (KeyError, NotImplementedError) as error:
                raise Unsupported(f"the gguf library cannot dequantise {self.kind}") from error
            yield block, values


class Placing(NamedTuple):
    """Some rows of a GGUF's tensor. Each value is `scale * weight + shift`, for the weight at its place."""

    rows: NDArray[np.int64]
    #: A value's place in the checkpoint's flattened tensor is its row's start plus its column's offset.
    starts: NDArray[np.int64]
    offsets: NDArray[np.int64]
    scale: NDArray[np.float32]
    shift: NDArray[np.float32]

    def only(self, chosen: Any) -> Placing:
        return Placing(
            self.rows[chosen], self.starts[chosen], self.offsets, self.scale[chosen], self.shift[chosen]
        )

    def places_in(self, flat: Any) -> tuple[Any, NDArray[np.int64]]:
        """A view of `flat`, and what to index it with. Whole rows are far quicker than single values."""
        width = len(self.offsets)
        if len(flat) % width or (self.starts % width).any() or (self.offsets != np.arange(width)).any():
            return flat, self.starts[:, None] + self.offsets
        return flat.reshape(-1, width), self.starts // width


class Piece(NamedTuple):
    #: The checkpoint's tensor that it belongs in.
    owner: str
    source: InFile
    placing: Placing


def write_trace(
    folder: Path,
    config: Mapping[str, Any],
    shapes: Mapping[str, Sequence[int]],
    pieces: Sequence[Piece],
    roundings: Mapping[str, Rounding],
) -> None:
    facts = {
        "config": config,
        "shapes": {piece.owner: shapes[piece.owner] for piece in pieces},
        "pieces": [piece[:2] for piece in pieces],
        "roundings": {name: asdict(each) for name, each in roundings.items()},
    }
    (folder / _FACTS).write_text(json.dumps(facts))
    arrays = {
        f"{n}.{key}": each for n, piece in enumerate(pieces) for key, each in piece.placing._asdict().items()
    }
    np.savez_compressed(folder / _ARRAYS, **arrays)


def checkpoint_of(model: Model) -> Checkpoint:
    """The plain weights that a reference computes with."""
    return (
        open_traced(model.folder, *model.traced_gguf) if model.traced_gguf else open_checkpoint(model.folder)
    )


def open_traced(folder: Path | str, gguf: Path | str, trace: Path | str) -> Checkpoint:
    """`folder` holds the original, or for a GGUF that has none, only a config."""
    facts, original = read_json(Path(trace, _FACTS)), open_checkpoint(folder)
    by_owner = defaultdict(list)
    with np.load(Path(trace, _ARRAYS)) as arrays:
        for n, (owner, source) in enumerate(facts["pieces"]):
            placing = Placing(*(arrays[f"{n}.{key}"] for key in Placing._fields))
            by_owner[owner].append(Piece(owner, InFile(*source), placing))
    traced = {
        name: _Traced(name, tuple(facts["shapes"][name]), "F32", Path(gguf), pieces, original.get(name))
        for name, pieces in by_owner.items()
    }
    roundings = {name: Rounding(**each) for name, each in facts["roundings"].items()}
    return Checkpoint(facts["config"], None, roundings, {**original, **traced})


@dataclass(frozen=True)
class _Traced(Stored):
    pieces: Sequence[Piece]
    #: It has whatever values the pieces leave out.
    original: Tensor | None

    @property
    def dtype(self) -> Any:
        import torch

        return torch.float32

    def read(self, rows: Rows = None) -> Any:
        import torch

        size = math.prod(self.shape[1:])
        if rows is not None and not all(_within_rows(piece.placing, size) for piece in self.pieces):
            return self.read()[rows]
        chosen = np.arange(self.shape[0])[slice(None) if rows is None else rows]
        wanted, order = np.unique(chosen, return_inverse=True)
        values = np.zeros((len(wanted), *self.shape[1:]), np.float32)
        placed = sum(len(each.rows) * len(each.offsets) for _, _, each in self.pieces)
        if self.original and placed < math.prod(self.shape):
            torch.from_numpy(values).copy_(self.original.read(wanted.tolist()))
        for _, source, placing in self.pieces:
            placing = placing.only(np.isin(placing.starts // size, wanted))
            row, within = np.divmod(placing.starts, size)
            placing = placing._replace(starts=np.searchsorted(wanted, row) * size + within)
            for block, found in source.values(self.file, placing.rows, len(placing.offsets)):
                part = placing.only(block)
                if part.shift.any() or (part.scale != 1).any():
                    found = (found - part.shift[:, None]) / part.scale[:, None]
                view, index = part.places_in(values.reshape(-1))
                view[index] = found
        return torch.from_numpy(
            values if np.array_equal(chosen, wanted) else values[order.reshape(chosen.shape)]
        )


def _within_rows(placing: Placing, size: int) -> bool:
    """Whether no row of the GGUF's takes values from two rows of this size."""
    first, last = ((placing.starts + each) // size for each in (placing.offsets.min(), placing.offsets.max()))
    return bool((first == last).all())
