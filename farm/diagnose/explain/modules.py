"""Compares two captures of a model's modules, and names the first that goes wrong."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farm.diagnose.explain.explanation import ModuleError, Modules
from farm.diagnose.explain.ruler import Gap, Ruler, floats
from farm.verdict.rules.pairing import Floats
from farm_workers import capture

#: What comes before a layer's number, such as `model.layers.`. It moves between versions.
_STACK = re.compile(r"^(?:[A-Za-z_]\w*\.)+(?=\d+(?:\.|$))")

_Key = tuple[str, str, int]


@dataclass(frozen=True)
class _Captured:
    module: str
    direction: str
    turn: int
    kind: str
    callers: list[str]
    positions: list[int]
    file: Path
    #: Only from an engine that records just its layers: how many tensors, side by side, may be the output.
    readings: int | None = None

    def at(self, positions: Sequence[int]) -> Floats:
        rows = [self.positions.index(position) for position in positions]
        return floats(np.load(self.file, allow_pickle=False)[rows])


@dataclass(frozen=True)
class Event:
    """A module's input or output, which both sides have."""

    #: Empty for the model itself.
    module: str
    direction: str
    kind: str
    #: The modules that it ran within, the outermost first.
    callers: tuple[str, ...]
    width: int
    gap: Gap
    #: Whether nothing within it was recorded.
    is_opaque: bool = False

    @property
    def is_layer(self) -> bool:
        return _STACK.sub("", self.module).isdigit()


def compare_captures(
    bad: Path, good: Path, exact: Path | None, ruler: Ruler
) -> tuple[list[Event], list[str]]:
    """The events in the bad side's order, and the modules whose outputs have no counterpart."""
    honest, finer = _read(good), _read(exact) if exact else {}
    events, unmatched = [], []
    for key, mine in _read(bad).items():
        others = [found[key] for found in (honest, finer) if key in found] if key in honest else []
        shared = sorted(set(mine.positions).intersection(*(other.positions for other in others)))
        values = [one.at(shared) for one in (mine, *others)]
        readings = np.split(values[0], mine.readings or 1, axis=1)
        if others and shared and len({array.shape for array in (readings[0], *values[1:])}) == 1:
            gaps = (ruler.gap(one, values[1], values[2] if len(values) > 2 else None) for one in readings)
            gap, opaque = min(gaps, key=lambda gap: gap.error), mine.readings is not None
            # Layers go by the model's own names, whatever the engine calls them.
            named = others[0] if opaque else mine
            width = readings[0].shape[1]
            events.append(
                Event(named.module, mine.direction, named.kind, tuple(mine.callers), width, gap, opaque)
            )
        elif mine.direction == "output":
            unmatched.append(mine.module)
    return events, list(dict.fromkeys(unmatched))


def locate(events: Sequence[Event], unmatched: Sequence[str], ruler: Ruler) -> Modules:
    """The last event is the model's own output."""
    outputs = [event for event in events if event.direction == "output"]
    limit = ruler.limit(events[-1].gap.ratio)
    first, where, harmless = None, None, []
    for place, event in enumerate(events if events[-1].gap.ratio > ruler.least else ()):
        if event.gap.ratio <= limit:
            continue
        if not _heals(event, events[place + 1 : -1], max(ruler.least, limit**0.5)):
            first, where = _blame(event, outputs)
            break
        if event.direction == "output":
            harmless.append(event.module)
    layers = tuple(_described(event) for event in outputs if event.is_layer)
    return Modules(
        first, where, limit, layers, tuple(map(_described, outputs)), tuple(unmatched), tuple(harmless)
    )


def _heals(event: Event, later: Sequence[Event], right: float) -> bool:
    """Whether the values after it are right. If so, the versions only divide the work differently."""
    for other in later:
        ends_layer = other.is_layer and other.direction == "output"
        encloses = other.direction == "output" and other.module in event.callers
        # A right input to a layer vouches only for earlier values of the same width. Others, such as RoPE's
        # angles, reach the layer separately.
        feeds = other.is_layer and other.width == event.width
        if (encloses or feeds or ends_layer) and other.gap.ratio <= right:
            return True
        if ends_layer:
            break
    return False


def _blame(event: Event, outputs: Sequence[Event]) -> tuple[ModuleError, str]:
    if event.is_opaque and not event.module:
        return _described(event), "every layer is right, so the fault is in the last norm or the output layer"
    if event.is_opaque and event is outputs[0]:
        return _described(event), "no earlier value is compared, so the embedding may be at fault too"
    if event.direction == "output":
        return _described(event), "its output is the first value beyond rounding"
    # No module produced this value, so the code of the one that passed it on did.
    caller = event.callers[-1] if event.callers else ""
    output = next((other for other in outputs if other.module == caller), None)
    gap = output.gap if output else event.gap
    kind = output.kind if output else ""
    blamed = ModuleError(caller or kind, kind, gap.error, gap.rounding, gap.ratio)
    return blamed, f"the first value beyond rounding is what it passes to {event.module}"


def _described(event: Event) -> ModuleError:
    return ModuleError(
        event.module or event.kind, event.kind, event.gap.error, event.gap.rounding, event.gap.ratio
    )


def _read(folder: Path) -> dict[_Key, _Captured]:
    listed = json.loads((folder / capture.EVENTS).read_text("utf-8"))
    events = (_Captured(**fields, file=folder / f"{number}.npy") for number, fields in enumerate(listed))
    return {(_STACK.sub("", event.module), event.direction, event.turn): event for event in events}
