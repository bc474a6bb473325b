"""How one of a network's weights is made from a checkpoint's tensors, so that any part can be made later."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

#: A choice along the first axis. None is all of it.
Rows = range | tuple[int, ...] | None
Held = dict[Hashable, Any]

_EACH_VALUE = ("to", "contiguous", "clone", "detach")
#: As torch aligns its own memory. A kernel may sum in another order if it is given less.
_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Derivation:
    """A function of torch's, with other derivations in place of its tensors."""

    #: The result without its values: a tensor on the meta device.
    form: Any
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    #: If it only reads a tensor of the checkpoint, that one's name. `function` then takes the rows.
    stored_as: str | None = None
    #: Whether `function` treats each value by itself.
    pointwise: bool = False

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The names of the checkpoint's tensors that it is made from."""
        inputs = (each for each in tree_leaves((self.args, self.kwargs)) if isinstance(each, Derivation))
        made_from = dict.fromkeys(name for each in inputs for name in each.sources)
        return (self.stored_as,) if self.stored_as else tuple(made_from)

    def values(self, held: Held, rows: Rows = None) -> Any:
        """Reads no more than the rows take, if it can tell. `held` keeps what was read, for other dtypes."""
        if self.stored_as:
            if (self.stored_as, rows) not in held:
                held[self.stored_as, rows] = self.function(_index(rows))
            return held[self.stored_as, rows]
        if rows is not None and self._name == "stack" and self._axes(1, "dim") == {0}:
            return torch.stack([self.args[0][row].values(held) for row in rows])
        if rows is not None and not self._keeps_rows:
            return _whole(self)[_index(rows)]
        args, kwargs = tree_map_only(
            Derivation, lambda each: each.values(held, rows), (self.args, self.kwargs)
        )
        if self._name == "to":
            args = (_converted(args[0], self.form.dtype), *args[1:])
        return self.function(*args, **kwargs)

    @property
    def _name(self) -> str:
        return getattr(self.function, "__name__", "")

    @property
    def _keeps_rows(self) -> bool:
        """Whether each row of the result comes from the same row of its inputs."""
        if self._name in ("cat", "stack"):
            return 0 not in self._axes(1, "dim")
        if self._name == "transpose":
            return 0 not in self._axes(1, "dim0") | self._axes(2, "dim1")
        return self.pointwise or self._name in _EACH_VALUE

    def _axes(self, place: int, name: str) -> set[int]:
        return {(self.args[place] if place < len(self.args) else self.kwargs.get(name, 0)) % self.form.ndim}


def _index(rows: Rows) -> slice | list[int] | None:
    if isinstance(rows, range):
        return slice(rows.start, rows.stop)
    return None if rows is None else list(rows)


@lru_cache(maxsize=2)
def _whole(derivation: Derivation) -> Any:
    """Two are kept, since each expert takes its part of two stacks."""
    return derivation.values({})


def _converted(values: Any, dtype: Any) -> Any:
    """numpy asks for huge pages, which makes this ten times as quick as `to`."""
    if values.dtype == dtype or not values.is_contiguous() or values.device.type != "cpu":
        return values
    size = values.numel() * dtype.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    return torch.from_numpy(room[start : start + size]).view(dtype).view(values.shape).copy_(values)
