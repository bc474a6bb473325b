"""Groups prompts into batches of unequal lengths and bounded size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from farm_workers.interface import CHUNK, Prompt

_MOST_MEMBERS = 8

#: Logits in one batch: 512 MiB of float32. A prompt too long for this still gets one companion.
_MOST_LOGITS = 1 << 27


class Member(NamedTuple):
    #: Its place among the prompts; None for a filler, whose logits are dropped.
    prompt: int | None
    ids: tuple[int, ...]


def batches(prompts: Sequence[Prompt], vocabulary: int) -> Iterator[list[Member]]:
    """Every prompt once. Which prompts share a batch does not depend on their order."""
    members = [Member(place, prompt.ids) for place, prompt in enumerate(prompts)]
    members.sort(key=lambda member: (len(member.ids), member.ids))
    batch: list[Member] = []
    for member in members:
        size = len(batch) + 1
        if batch and (size > _MOST_MEMBERS or size * len(member.ids) * vocabulary > _MOST_LOGITS):
            yield _unequal(batch, len(members[-1].ids))
            batch = []
        batch.append(member)
    if batch:
        yield _unequal(batch, len(members[-1].ids))


def _unequal(batch: list[Member], longest: int) -> list[Member]:
    length = len(batch[-1].ids)
    if len(batch[0].ids) != length:
        return batch
    # A longer filler gets the prompts padded, which is the better test. It stops at the longest prompt,
    # beyond which the model may have no positions, or other RoPE frequencies.
    filler = min(length + CHUNK, longest) if length < longest else length // 2 or 2
    return [*batch, Member(None, tuple(islice(cycle(reversed(batch[0].ids)), filler)))]
