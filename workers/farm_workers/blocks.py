"""Cuts an engine's rows into blocks whose bounds are the same on every path and engine."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm_workers.interface import KeptRows, Prompt, Refused, Rows
from farm_workers.protocol import Block

#: numpy has no bfloat16, so uint16 holds its bits.
DTYPES: dict[str, np.dtype[Any]] = {
    "float64": np.dtype("<f8"),
    "float32": np.dtype("<f4"),
    "float16": np.dtype("<f2"),
    "bfloat16": np.dtype("<u2"),
}

#: Keeps a stored blob to a few megabytes. Stored differences rely on it: it can never change.
_BLOCK_LOGITS = 1 << 20


class Piece(NamedTuple):
    prompt: int
    start: int
    values: NDArray[Any]


def dtype_name(values: NDArray[Any]) -> str:
    for name, dtype in DTYPES.items():
        if dtype == values.dtype:
            return name
    raise Refused(f"the engine returned logits of type {values.dtype}")


def values_of(block: Block) -> NDArray[Any]:
    return np.frombuffer(block.payload, DTYPES[block.dtype]).reshape(block.shape)


def rows_per_block(vocabulary: int) -> int:
    return max(1, _BLOCK_LOGITS // vocabulary)


def listed_row(logprobs: Mapping[int, float], ceiling: float, top_k: int) -> NDArray[np.float64]:
    """A row of which only some tokens are known: their ids, their log-probabilities, and then `ceiling`.

    No other token is above `ceiling`. There is room for one more than `top_k`, since servers add the token
    that came next. Unused ids are -1. Archives hold this layout, so it can never change.
    """
    row = np.zeros((2, top_k + 1))
    row[0] = -1
    row[:, : len(logprobs)] = np.array(sorted(logprobs.items())).reshape(-1, 2).T
    return np.append(row, ceiling)


def only_kept(stream: Iterable[Rows], prompts: Sequence[Prompt]) -> Iterator[Rows]:
    seen = [0] * len(prompts)
    for rows in stream:
        place, values = rows
        kept, start = prompts[place].kept, seen[place]
        if kept is None or isinstance(rows, KeptRows):
            yield rows
            continue
        seen[place] += len(values)
        if seen[place] > len(prompts[place].ids):
            raise Refused(
                f"the engine returned too many rows for a prompt of {len(prompts[place].ids)} tokens"
            )
        wanted = kept[bisect_left(kept, start) : bisect_left(kept, seen[place])]
        yield Rows(place, values[[position - start for position in wanted]])


def cut(stream: Iterable[Rows], lengths: Sequence[int]) -> Iterator[Piece]:
    """Whole blocks, checking that each prompt gets exactly its number of rows."""
    sent = [0] * len(lengths)
    held: dict[int, list[NDArray[Any]]] = {}
    for prompt, values in stream:
        if values.ndim != 2 or not values.shape[1]:
            raise Refused(f"the engine returned logits of shape {values.shape}, not (rows, vocabulary)")
        while len(values):
            size = min(rows_per_block(values.shape[1]), lengths[prompt] - sent[prompt])
            if not size:
                raise Refused(f"the engine returned too many rows for a prompt of {lengths[prompt]} tokens")
            parts = held.pop(prompt, [])
            room = size - sum(map(len, parts))
            head, values = values[:room], values[room:]
            if parts and head.dtype != parts[0].dtype:
                raise Refused("the engine changed the type of its logits within a prompt")
            if len(head) < room:
                held[prompt] = [*parts, head.copy()]
                continue
            whole = np.concatenate([*parts, head]) if parts else np.ascontiguousarray(head)
            yield Piece(prompt, sent[prompt], whole)
            sent[prompt] += size
    for done, length in zip(sent, lengths, strict=True):
        if done < length:
            raise Refused(f"the engine returned too few rows for a prompt of {length} tokens")
