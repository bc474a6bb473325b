"""Chooses the positions at which draws say the most, and keeps their logits in little space."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.observations import POOLED, Row
from farm_workers.audits.steps import POOL_WIDTH, penalised
from farm_workers.blocks import cut, dtype_name
from farm_workers.interface import Prompt, Refused, Scorer, Unsupported

#: Only the start of each prompt is searched, and only so many positions in all, because the engine must
#: compute the whole prompt up to a position in order to draw there.
_LONGEST, _SEARCHED = 48, 256
#: In nats. Below this, one token takes nearly every draw under any settings.
_LEAST_ENTROPY = 0.5
#: The narrow position is as near as can be to this many nats below the broad one.
_NARROWER_BY = 1.5
#: Tokens that keep their own level, beside those of the prompt.
_HEAD = 256
#: In nats below the top logit. Past the first, pools are wider; past the second, all tokens share one.
_COARSE, _FLOOR = 16.0, 60.0


@dataclass(frozen=True)
class Position:
    prompt: int
    ids: tuple[int, ...]
    entropy: float
    #: The probability that a repetition penalty moves.
    penalty_effect: float


def choose(scorer: Scorer, prompts: Mapping[int, Prompt], penalty: float) -> dict[str, Position]:
    """By role: `broad` has the most entropy, `narrow` has less, and `penalty` is where one does most."""
    searched: dict[int, Prompt] = {}
    for slot, prompt in prompts.items():
        if sum(len(each.ids) for each in searched.values()) < _SEARCHED:
            searched[slot] = Prompt(prompt.ids[:_LONGEST])
    slots, starts = list(searched), list(searched.values())
    found = [
        _describe(slots[index], starts[index].ids[:length], logits, penalty)
        for index, start, values in cut(scorer.prefill(starts), [len(prompt.ids) for prompt in starts])
        for length, logits in enumerate(floats(values), start + 1)
    ]
    broad = max(found, key=lambda position: position.entropy)
    if broad.entropy < _LEAST_ENTROPY:
        raise Unsupported(
            f"the next token is all but certain at every position searched (at most {broad.entropy:.2f} nats "
            "of entropy), so draws would show nothing. Start the job's prompts with an open-ended one"
        )
    usable = [position for position in found if position.entropy >= _LEAST_ENTROPY]
    return {
        "broad": broad,
        "narrow": min(usable, key=lambda position: abs(broad.entropy - _NARROWER_BY - position.entropy)),
        "penalty": max(usable, key=lambda position: position.penalty_effect),
    }


def row_at(scorer: Scorer, position: Position) -> tuple[Row, NDArray[np.intp]]:
    """From a prefill of just these ids, as the sampler's will be. Also the level of every token."""
    for block in cut(scorer.prefill([Prompt(position.ids)]), [len(position.ids)]):
        last = floats(block.values[-1:])[0]
    return pool(position.prompt, position.ids, last)


def pool(prompt: int, ids: Sequence[int], logits: NDArray[np.float64]) -> tuple[Row, NDArray[np.intp]]:
    logits = np.maximum(logits, logits.max() - 1e4)
    depth = np.minimum(logits.max() - logits, _FLOOR)
    keys = (np.where(depth < _COARSE, depth, np.floor(depth * 4) / 4 + 1) / POOL_WIDTH).astype(np.intp)
    own = np.union1d(np.argsort(-logits, kind="stable")[:_HEAD], ids)
    keys[own] = -1 - own
    distinct, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    means = (np.bincount(groups, logits) / sizes).round(4)
    order = np.argsort(-means, kind="stable")
    tokens = np.where(distinct < 0, -1 - distinct, POOLED)
    row = Row(prompt, tuple(ids), *(tuple(values[order].tolist()) for values in (means, sizes, tokens)))
    return row, np.argsort(order)[groups]


def floats(values: NDArray[Any]) -> NDArray[np.float64]:
    if dtype_name(values) == "bfloat16":
        values = (values.astype(np.uint32) << 16).view(np.float32)
    if not np.isfinite(values.max(axis=-1)).all():
        raise Refused("the logits hold NaN or infinity, so they imply no distribution to draw from")
    return values.astype(np.float64)


def _describe(prompt: int, ids: tuple[int, ...], logits: NDArray[np.float64], penalty: float) -> Position:
    top = logits.max()
    depth = np.minimum(top - logits, 700.0)
    weights = np.exp(-depth)
    total = weights.sum()
    seen = list(set(ids))
    before = weights[seen].sum()
    after = np.exp(np.minimum(penalised(logits[seen], penalty) - top, 700.0)).sum()
    effect = abs(before / total - after / max(total - before + after, 1e-300))
    return Position(prompt, ids, float(np.log(total) + (weights * depth).sum() / total), float(effect))
