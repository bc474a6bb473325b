"""A checkpoint as plain tensors that are read one at a time, however it is quantised.

Planning imports this package too, so torch is imported only where a tensor is read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from farm_workers.activations import Rounding
from farm_workers.checkpoints.formats import format_of, quantisation_of, without_quantisation
from farm_workers.checkpoints.headers import OF_A_QUANTISER, OF_THE_CACHE
from farm_workers.checkpoints.tensors import Stored, Tensor, first_few, stored_tensors
from farm_workers.interface import Unsupported
from farm_workers.model_files import read_json

__all__ = ["Checkpoint", "Tensor", "open_checkpoint"]

_PLAIN_TYPES = ("F64", "F32", "F16", "BF16")


@dataclass(frozen=True, eq=False)
class Checkpoint(Mapping[str, Tensor]):
    """By the names that its tensors would have if it were not quantised."""

    #: config.json, without what it says of quantisation.
    config: dict[str, Any]
    #: Its `quant_method`, or None if it is plain.
    method: str | None
    #: How kernels round what each tensor multiplies, by the tensor's name less any `.weight`.
    roundings: Mapping[str, Rounding]
    _tensors: Mapping[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)


def open_checkpoint(folder: Path | str) -> Checkpoint:
    """Reads no weights. Raises `Unsupported` unless every quantised tensor is understood."""
    folder = Path(folder)
    config = read_json(folder / "config.json")
    tensors: dict[str, Tensor] = dict(stored := stored_tensors(folder, config))
    roundings: dict[str, Rounding] = {}
    if settings := quantisation_of(config, folder):
        for packed in format_of(settings).read(settings, stored):
            for part in (*packed.parts.values(), *packed.noted):
                del tensors[part.name]
            tensors[packed.name] = packed
            if packed.rounding:
                roundings[packed.name.removesuffix(".weight")] = packed.rounding
        tensors = {name: each for name, each in tensors.items() if not OF_THE_CACHE.search(name)}
    unread = (name for name, each in stored.items() if tensors.get(name) is each and _is_quantised(each))
    if names := sorted(unread):
        raise Unsupported(
            f"the farm does not understand how this checkpoint is quantised: {len(names)} of its tensors "
            f"would be left unused or unscaled ({first_few(names)}). "
            "Give it `reference: {source: ...}` with the model that it was made from"
        )
    method = str(settings["quant_method"]) if settings else None
    return Checkpoint(without_quantisation(config), method, roundings, tensors)


def _is_quantised(tensor: Stored) -> bool:
    """A plain model may have masks and tables of integers, but no weights of them."""
    is_weight = tensor.name.endswith(("weight", "_proj", "_blocks")) or tensor.kind.startswith("F")
    return bool(OF_A_QUANTISER.search(tensor.name)) or (is_weight and tensor.kind not in _PLAIN_TYPES)
