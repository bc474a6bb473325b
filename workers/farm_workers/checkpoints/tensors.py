"""Tensors that are read on demand: those in a file, and those that several of them stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_workers.activations import Rounding
from farm_workers.interface import Refused, Unsupported
from farm_workers.model_files import read_json

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
#: A choice along a tensor's first axis. None is all of it.
Rows = int | slice | list[int] | None


@dataclass(frozen=True)
class Stored:
    name: str
    shape: tuple[int, ...]
    #: Its type, as safetensors spells it.
    kind: str
    file: Path

    @property
    def dtype(self) -> Any:
        return self.read().dtype

    def read(self, rows: Rows = None) -> Any:
        """A view of the mapped file. Its pages are given back when it is dropped."""
        from safetensors import safe_open

        with safe_open(self.file, "pt") as tensors:
            whole = tensors.get_tensor(self.name)
        return whole if rows is None else whole[rows]


@dataclass(frozen=True)
class Packed:
    """A quantised matrix, or a stack of them."""

    name: str
    shape: tuple[int, ...]
    parts: Mapping[str, Stored]
    #: Gives one matrix, from the values of its parts.
    decode: Callable[[dict[str, Any]], Any]
    rounding: Rounding | None = None
    #: Its other tensors, which `shape` or `rounding` has accounted for.
    noted: Sequence[Stored] = ()

    @property
    def dtype(self) -> Any:
        import torch

        return torch.float32

    def read(self, rows: Rows = None) -> Any:
        import torch

        values = {key: part.read() for key, part in self.parts.items()}
        if len(self.shape) == 2:
            return self._matrix(values) if rows is None else self._matrix(values)[rows]

        def matrix(at: int) -> Any:
            own = {key: each[at] for key, each in values.items() if each.shape[:1] == self.shape[:1]}
            return self._matrix(values | own)

        if isinstance(rows, int):
            return matrix(rows)
        chosen = rows if isinstance(rows, list) else range(self.shape[0])[rows or slice(None)]
        stack = torch.empty((len(chosen), *self.shape[1:]), dtype=self.dtype, device="cpu")
        for place, at in enumerate(chosen):
            stack[place] = matrix(at)
        return stack

    def _matrix(self, values: dict[str, Any]) -> Any:
        try:
            matrix = self.decode(values)
        except (IndexError, RuntimeError, ValueError) as error:
            raise Unsupported(f"{self.name} does not fit what config.json says of it: {error}") from error
        if matrix.shape != self.shape[-2:]:
            raise Unsupported(f"{self.name} unpacks to {tuple(matrix.shape)}, and should be {self.shape}")
        return matrix.float().contiguous()


Tensor = Stored | Packed


def stored_tensors(folder: Path, config: Mapping[str, Any]) -> dict[str, Stored]:
    """Those in the files that transformers would load."""
    from safetensors import SafetensorError, safe_open

    first = config.get("transformers_weights") or (_WHOLE if (folder / _WHOLE).exists() else _INDEX)
    if not (folder / first).exists():
        names = {file.name for file in folder.glob("*.safetensors")}
    elif first.endswith(".json"):
        names = set(read_json(folder / first).get("weight_map", {}).values())
    else:
        names = {first}
    found = {}
    for file in (folder / name for name in sorted(names)):
        try:
            with safe_open(file, "pt") as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    header = tensors.get_slice(name)
                    found[name] = Stored(name, tuple(header.get_shape()), header.get_dtype(), file)
        except (OSError, SafetensorError) as error:
            raise Refused(f"cannot read {file} as safetensors: {error}") from error
    return found


def beside(stored: Mapping[str, Stored], prefix: str, *keys: str) -> dict[str, Stored]:
    """Those of a module's tensors that exist, by their keys."""
    return {key: stored[prefix + key] for key in keys if prefix + key in stored}


def needed(stored: Mapping[str, Stored], prefix: str, *keys: str) -> dict[str, Stored]:
    if missing := [prefix + key for key in keys if prefix + key not in stored]:
        raise Unsupported(f"the checkpoint lacks {missing[0]}, which its kind of quantisation needs")
    return beside(stored, prefix, *keys)


def first_few(names: Sequence[str]) -> str:
    return ", ".join([*names[:3], "..."] if names[3:] else names)
