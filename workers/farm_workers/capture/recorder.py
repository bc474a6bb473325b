"""Records every module's input and output in the order of execution, position by position."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers import capture
from farm_workers.capture.tracker import Place, Tracker
from farm_workers.torch_facts import to_numpy

_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


@dataclass
class _Event:
    kind: str
    #: The modules that were running, the outermost first.
    callers: list[str]
    values: dict[int, NDArray[Any]] = field(default_factory=dict)


class Recorder:
    def __init__(self, network: Any, tracker: Tracker, positions: Sequence[int]) -> None:
        self._tracker = tracker
        self._positions = positions
        self._running: list[str] = []
        self._turns: Counter[tuple[str, str]] = Counter()
        self._events: dict[tuple[str, str, int], _Event] = {}
        self._hooks = []
        for name, module in network.named_modules():
            self._hooks.append(module.register_forward_pre_hook(partial(self._enter, name), with_kwargs=True))
            self._hooks.append(module.register_forward_hook(partial(self._leave, name)))

    def finish(self, folder: Path) -> None:
        for hook in self._hooks:
            hook.remove()
        listed: list[dict[str, Any]] = []
        for (module, direction, turn), event in self._events.items():
            positions = sorted(event.values)
            if len({event.values[position].shape for position in positions}) == 1:
                np.save(folder / f"{len(listed)}.npy", np.stack([event.values[p] for p in positions]))
                named = {"module": module, "direction": direction, "turn": turn, "positions": positions}
                listed.append(named | {"kind": event.kind, "callers": event.callers})
        (folder / capture.EVENTS).write_text(json.dumps(listed))

    def _enter(self, name: str, module: Any, arguments: Any, named: Any) -> None:
        if not name:
            self._turns.clear()
        self._record(name, "input", module, arguments[0] if arguments else named.get("hidden_states"))
        self._running.append(name)

    def _leave(self, name: str, module: Any, _: Any, output: Any) -> None:
        self._running.pop()
        if isinstance(output, Mapping):
            output = list(output.values())
        # What follows the first result, such as a cache, comes and goes between versions.
        self._record(
            name, "output", module, output[0] if isinstance(output, list | tuple) and output else output
        )

    def _record(self, name: str, direction: str, module: Any, value: Any) -> None:
        place = self._tracker.place
        turn = self._turns[name, direction]
        self._turns[name, direction] += 1
        if place is None or (columns := _by_column(value, place)) is None:
            return
        event = self._events.setdefault(
            (name, direction, turn), _Event(type(module).__name__, list(self._running))
        )
        wanted = [p for p in self._positions if place.start <= p < place.start + place.length]
        if wanted:
            # Indexing by a list copies, so a later change in place does no harm.
            picked = columns[[position - place.start - place.length for position in wanted]]
            event.values.update(zip(wanted, to_numpy(picked.reshape(len(wanted), -1)), strict=True))


def _by_column(value: Any, place: Place) -> Any:
    """The prompt's row of a tensor with the tokens first; None if it is not laid out by token."""
    if not torch.is_tensor(value) or value.dtype not in _FLOATS or value.ndim < 2:
        return None
    if value.ndim == 2:
        flattened = len(value) == place.rows * place.columns
        return value.reshape(place.rows, place.columns, -1)[place.row] if flattened else None
    if len(value) not in (1, place.rows):
        return None
    row = value[min(place.row, len(value) - 1)]
    # The tokens come second where heads or channels come first.
    return next((row.movedim(axis, 0) for axis in (0, 1) if row.shape[axis] == place.columns), None)
