"""A stable sort by one-byte keys, and its inverse. numpy's argsort would double the time to encode."""

import numpy as np
from numpy.typing import NDArray

from farm.jit import compiled
from farm.logits import Logits


def regroup(words: Logits, groups: NDArray[np.uint8], undo: bool) -> Logits:
    """The words sorted by their groups or, with `undo`, put back in their places."""
    out = np.empty(groups.shape, words.dtype)
    _move(words.ravel(), groups.ravel(), np.zeros(256, np.uint32), out.ravel(), undo)
    return out


@compiled()
def _move(
    words: Logits, groups: NDArray[np.uint8], places: NDArray[np.uint32], out: Logits, undo: bool
) -> None:
    for i in range(len(groups)):
        places[groups[i]] += 1
    start = 0
    for group in range(len(places)):
        places[group], start = start, start + places[group]
    for i in range(len(groups)):
        place = places[groups[i]]
        places[groups[i]] = place + 1
        if undo:
            out[i] = words[place]
        else:
            out[place] = words[i]
