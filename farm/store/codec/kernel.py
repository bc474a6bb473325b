"""The codec's compiled loops. Words are signed integers as wide as the stored dtype, and wrap as such.

Stored blocks depend on every bit that `_expect` gives. A change needs a new method in the format.
"""

import numpy as np
from numpy.typing import NDArray

from farm.jit import compiled
from farm.logits import Logits

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]

#: A stored dtype is known here by the bits in its fraction.
FRACTION_BITS = {"float64": 52, "float32": 23, "float16": 10, "bfloat16": 7}

# Words handled at a time, so that they stay in the nearest cache while each of their planes is done.
_CHUNK = 2048
# Neighbours mostly share a group, and would queue for its counter, so distant parts are interleaved.
_LANES = 4


@compiled()
def expect(
    base: Floats, offsets: Floats, scales: Bytes, fraction: int, predictions: Logits, groups: Bytes
) -> None:
    """Fills in the predictions, as ordered integers, and the groups in which distances from them are stored.

    Floats lie closer together near zero, so an error of one size is a longer distance there. Putting
    distances of like size side by side lets the compressor fit a code to each size.
    """
    for row in range(len(base)):
        _expect(base[row], offsets[row], scales[row], fraction, predictions[row], groups[row])


@compiled()
def _expect(base: Floats, offset: float, scale: int, fraction: int, out: Logits, groups: Bytes) -> None:
    if fraction == 52:
        for i in range(len(base)):
            out[i] = np.float64(_sum(base[i], offset)).view(np.int64)
    elif fraction == 23:
        for i in range(len(base)):
            out[i] = _single(base[i], offset)
    elif fraction == 7:
        for i in range(len(base)):
            out[i] = (_single(base[i], offset) + 0x8000) >> 16
    else:
        for i in range(len(base)):
            bits = _single(base[i], offset)
            magnitude = (((bits & 0x7FFF_FFFF) + 0x1000) >> 13) - 0x1C000
            out[i] = min(max(magnitude, 0), 0x7C00) | ((bits >> 16) & 0x8000)
    largest = np.iinfo(out.dtype).max
    for i in range(len(base)):
        groups[i] = ((out[i] & largest) >> fraction) - scale
        out[i] = _in_order(out[i], largest)


@compiled()
def _sum(logit: float, offset: float) -> float:
    total = logit + offset
    # CPUs disagree on the sign and payload of a NaN that went through arithmetic.
    return total if total == total else 0.0


@compiled()
def _single(logit: float, offset: float) -> int:
    return int(np.float32(_sum(logit, offset)).view(np.int32))


@compiled()
def _in_order(bits: int, largest: int) -> int:
    """Maps a float's bits to an integer that sorts as the float does. It is its own inverse."""
    return bits ^ largest if bits < 0 else bits


@compiled()
def to_distances(words: Logits, predictions: Logits) -> None:
    """Replaces each prediction by 0, 1, 2, 3, ... for a word at a distance of 0, -1, 1, -2, ... from it."""
    largest = np.iinfo(words.dtype).max
    for i in range(len(words)):
        distance = words.dtype.type(_in_order(words[i], largest) - predictions[i])
        predictions[i] = (distance << 1) ^ (distance >> 63)


@compiled()
def from_distances(distances: Logits, predictions: Logits) -> None:
    """Replaces each prediction by the word at that distance from it."""
    largest = np.iinfo(distances.dtype).max
    for i in range(len(distances)):
        distance = ((distances[i] >> 1) & largest) ^ -(distances[i] & 1)
        predictions[i] = _in_order(distances.dtype.type(predictions[i] + distance), largest)


@compiled()
def regroup(words: Logits, groups: Bytes, out: Logits, undo: bool) -> None:
    """A stable sort by group or, with `undo`, its inverse. numpy's argsort would treble the time."""
    # Unsigned indices spare the check for negative ones.
    share = np.uint64(len(groups) // _LANES)
    rest = range(_LANES * share, np.uint64(len(groups)))
    places = np.zeros((_LANES, 256), np.uint32)
    for step in range(share):
        for lane in range(_LANES):
            places[lane, groups[np.uint64(lane) * share + step]] += 1
    for i in rest:
        places[-1, groups[i]] += 1
    start = 0
    for group in range(256):
        for lane in range(_LANES):
            places[lane, group], start = start, start + places[lane, group]
    for step in range(share):
        for lane in range(_LANES):
            at = np.uint64(lane) * share + step
            place = places[lane, groups[at]]
            places[lane, groups[at]] = place + 1
            out[at if undo else place] = words[place if undo else at]
    for i in rest:
        place = places[-1, groups[i]]
        places[-1, groups[i]] = place + 1
        out[i if undo else place] = words[place if undo else i]


@compiled()
def split(words: Logits, planes: Bytes) -> None:
    """Plane i gets byte i of each word."""
    for start in range(0, len(words), _CHUNK):
        chunk = words[start : start + _CHUNK]
        for byte in range(len(planes)):
            plane = planes[byte, start : start + _CHUNK]
            for i in range(len(chunk)):
                plane[i] = chunk[i] >> 8 * byte


@compiled()
def join(planes: tuple[Bytes, ...], words: Logits) -> None:
    for i in range(len(words)):
        word = np.int64(0)
        for byte in range(len(planes)):
            word |= np.int64(planes[byte][i]) << 8 * byte
        words[i] = word
