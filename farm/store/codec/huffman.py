"""A Huffman code for each context, and the tables that the kernel writes and reads them with.

A symbol stands for a range of distances, and the bits after its code say which of them is meant.
"""

import numpy as np
from numpy.typing import NDArray

from farm.jit import compiled

Bytes = NDArray[np.uint8]
Counts = NDArray[np.int64]
Packed = NDArray[np.uint32]
Entries = NDArray[np.uint16]

#: These three are part of the format. The kernel has copies, since numba's cache watches no other file.
CONTEXTS, LONGEST, ESCAPE = 64, 12, 255
# The kernel has a copy of this too: the longest code that reading finds at a glance.
_GLANCE = 8
# More bits than a word holds, which sends the kernel the slow way.
_TOO_LONG = 255


@compiled()
def code_lengths(counts: Counts, sampled: bool) -> Bytes:
    """Every context that may be needed gets an escape: a code for the symbols that have none."""
    lengths = np.zeros((CONTEXTS, 256), np.uint8)
    symbols, weights = np.empty(256, np.int64), np.empty(512, np.int64)
    depths = np.empty(512, np.int64)
    for context in range(CONTEXTS):
        row = counts[context]
        total = row.sum()
        if not (total or sampled):
            continue
        rare = total >> LONGEST
        symbols[0], weights[0], size = ESCAPE, 0, 1
        for symbol in range(ESCAPE):
            if row[symbol] > rare:
                place = size
                while weights[place - 1] > row[symbol]:
                    symbols[place], weights[place] = symbols[place - 1], weights[place - 1]
                    place -= 1
                symbols[place], weights[place], size = symbol, row[symbol], size + 1
        # Raising the smallest weights shortens the longest codes, and barely changes the others.
        floor = rare + 1
        while _depths(weights, size, floor, depths) > LONGEST:
            floor *= 2
        for place in range(size):
            lengths[context, symbols[place]] = max(depths[place], 1)
    return lengths


@compiled()
def _depths(weights: Counts, size: int, floor: int, depths: Counts) -> int:
    """Huffman's algorithm on rising weights. Returns the greatest depth."""
    for leaf in range(size):
        weights[leaf] = max(weights[leaf], floor)
    leaf, inner, root = 0, size, 2 * size - 2
    for node in range(size, root + 1):
        weights[node] = 0
        for _ in range(2):
            if leaf < size and (inner == node or weights[leaf] <= weights[inner]):
                child, leaf = leaf, leaf + 1
            else:
                child, inner = inner, inner + 1
            weights[node] += weights[child]
            depths[child] = node
    # Each node holds its parent's number so far, and parents come after their children.
    depths[root] = 0
    for node in range(root - 1, -1, -1):
        depths[node] = depths[depths[node]] + 1
    return int(depths[0])


@compiled()
def are_possible(lengths: Bytes) -> bool:
    """Whether each context has a prefix code of these lengths."""
    for row in lengths:
        room = 1 << LONGEST
        for length in row:
            if length > LONGEST:
                return False
            room -= (1 << LONGEST) >> length if length else 0
        if room < 0:
            return False
    return True


@compiled()
def _canonical(lengths: Bytes, codes: Counts) -> None:
    """Codes count up from 0, shortest first and then in the order of their symbols, as in DEFLATE."""
    following = np.zeros(LONGEST + 2, np.int64)
    for length in lengths:
        if length:
            following[length + 1] += 1
    for length in range(2, LONGEST + 1):
        following[length] = (following[length] + following[length - 1]) << 1
    for symbol in range(256):
        if lengths[symbol]:
            codes[symbol] = following[lengths[symbol]]
            following[lengths[symbol]] += 1


@compiled()
def for_writing(lengths: Bytes) -> tuple[Bytes, Packed, Packed]:
    """By context and symbol: the code's length, the code, and an addend.

    The addend plus 256 times the distance is all of that distance's bits, then a byte with their number.
    """
    sizes, prefixes = np.empty(lengths.size, np.uint8), np.empty(lengths.size, np.uint32)
    addends, codes = np.empty(lengths.size, np.uint32), np.zeros(256, np.int64)
    for context in range(CONTEXTS):
        row = lengths[context]
        if not row[ESCAPE]:
            continue
        _canonical(row, codes)
        for symbol in range(256):
            code, length = codes[symbol], np.int64(row[symbol])
            if not length:
                code, length = codes[ESCAPE] << 8 | symbol, row[ESCAPE] + 8
            extra, at = max(symbol // 4 - 1, 0), context * 256 + symbol
            sizes[at], prefixes[at], addends[at] = length, code, _TOO_LONG
            if length + extra <= 24:
                addends[at] = (code - symbol + 4 * extra) << extra + 8 | length + extra
    return sizes, prefixes, addends


@compiled()
def for_reading(lengths: Bytes) -> tuple[Entries, Entries]:
    """Two tables, by context and the next bits, of 256 times the symbol plus a number of bits.

    The first has only short codes, so that it stays in the nearest cache, and counts their extra bits too.
    """
    short = np.full(CONTEXTS << _GLANCE, _TOO_LONG, np.uint16)
    whole, codes = np.zeros(CONTEXTS << LONGEST, np.uint16), np.empty(256, np.int64)
    for context in range(CONTEXTS):
        _canonical(lengths[context], codes)
        for symbol in range(256):
            length = np.int64(lengths[context, symbol])
            if not length:
                continue
            first = (context << length) + codes[symbol]
            for at in range(first << LONGEST - length, first + 1 << LONGEST - length):
                whole[at] = symbol << 8 | length
            if length <= _GLANCE and symbol != ESCAPE:
                for at in range(first << _GLANCE - length, first + 1 << _GLANCE - length):
                    short[at] = symbol << 8 | length + max(symbol // 4 - 1, 0)
    return short, whole
