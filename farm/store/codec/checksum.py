"""A checksum that is as quick as reading memory. zlib's CRC would take longer than measuring the logits."""

import numpy as np
from numpy.typing import NDArray

from farm.jit import compiled
from farm.logits import Logits


def checksum(values: Logits) -> int:
    """It changes if any one word does, and almost surely if several change or move."""
    raw = np.require(values, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    whole = len(raw) // 8 * 8
    words = raw[:whole].view(np.uint64)
    # numba would compile once for writable arrays and once more for read-only ones.
    words.flags.writeable = False
    return int(_weighted_sum(words)) ^ int.from_bytes(raw[whole:].tobytes(), "little")


@compiled()
def _weighted_sum(words: NDArray[np.uint64]) -> np.uint64:
    total, weight = np.uint64(0), np.uint64(1)
    for i in range(len(words)):
        # A product carries a change only upwards, so the high half is folded into the low one first.
        total += (words[i] ^ words[i] >> np.uint64(32)) * weight
        weight += np.uint64(2)
    return total
