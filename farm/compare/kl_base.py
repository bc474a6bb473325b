"""Reads the file that `llama-perplexity --kl-divergence-base` writes.

After a header come the ids of every chunk of the text, and then for each chunk the rows from its middle to
its last position but one. A row is two floats, step and floor, and a 16-bit level for each token, padded to
an even count. A log-probability is floor + step * level. Level 0 means "at most the floor", which is
16 below the row's best at the lowest.
"""

import struct
from pathlib import Path

import numpy as np

from farm.compare.sides import Chunk, Side
from farm.errors import BadInput

MAGIC = b"_logits_"
_HEADER = struct.Struct("<8s3i")


def read_kl_base(path: Path) -> Side:
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        raise BadInput(f"{path} has no logits. llama-perplexity needs a text of twice its context (-c)")
    _, context, vocabulary, count = _HEADER.unpack(header)
    start = context // 2
    length, padded = context - 1 - start, vocabulary + vocabulary % 2
    if length < 1 or count < 1 or not 2 <= vocabulary < 2**24:
        raise BadInput(f"{path} is damaged: its header says {count} chunks of {context} × {vocabulary}")
    rows_at = _HEADER.size + 4 * count * context
    expected, size = rows_at + count * length * (8 + 2 * padded), path.stat().st_size
    if size != expected:
        raise BadInput(
            f"{path} has {size:,} bytes where its header promises {expected:,}. "
            "llama-perplexity does not report a full disk; write the file again"
        )
    ids = np.fromfile(path, "<i4", count * context, offset=_HEADER.size).reshape(count, context)
    record = np.dtype([("step", "<f4"), ("floor", "<f4"), ("levels", "<u2", padded)])
    records = np.memmap(path, record, "r", rows_at, (count, length))
    chunks = (
        Chunk(str(index), length, vocabulary, start, records[index], tuple(ids[index].tolist()))
        for index in range(count)
    )
    return Side(str(path), tuple(chunks))
