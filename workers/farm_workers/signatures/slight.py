"""The signatures of slight faults, and how far honest rounding resembles each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.interface import Prompt
from farm_workers.signatures import changes
from farm_workers.signatures.arrays import ROLLS, Arrays, Slight, centred, narrow, outlier_weights
from farm_workers.signatures.reroll import Reroll
from farm_workers.signatures.sample import Sampled

#: Each change with its step: small enough to stay linear, and far above the reference's own rounding.
_FAULTS: dict[str, tuple[Callable[..., Any], float]] = {
    Slight.ROPE_BASE.value: (changes.rope_base, 1e-3),
    Slight.ROPE_SCALE.value: (changes.rope_scale, 5e-5),
    Slight.BFLOAT16_FREQUENCIES.value: (partial(changes.rounded_frequencies, dtype=torch.bfloat16), 1 / 32),
    Slight.FLOAT16_FREQUENCIES.value: (partial(changes.rounded_frequencies, dtype=torch.float16), 1 / 4),
    Slight.EPSILON.value: (changes.epsilon, 0.1),
    Slight.ATTENTION_SCALE.value: (changes.attention_scale, 1e-3),
    Slight.FIRST_TOKEN.value: (changes.FirstToken, 1e-2),
}
#: Rounding that is honest but the same every time, which chance therefore does not account for.
_HONEST: dict[str, tuple[Callable[..., Any], float]] = {
    f"{dtype} {part}": (partial(change, dtype=getattr(torch, dtype)), step)
    for dtype, step in (("bfloat16", 1 / 16), ("float16", 1 / 2))
    for part, change in (
        ("matrices", partial(changes.rounded_weights, matrices=True)),
        ("vectors", partial(changes.rounded_weights, matrices=False)),
        ("RoPE table", changes.rounded_table),
    )
}
#: The tokens and the attention scores in one batch of rolls, which bound its memory.
_BATCH_TOKENS, _BATCH_SCORES = 4096, 1 << 21


def signatures(exact: Sampled, coarse: Sampled, prompt: Prompt, *, routed: bool) -> Arrays:
    """`coarse` is the same network in bfloat16."""
    tokens = exact.tokens(prompt)
    (logits,) = exact.rows(prompt, tokens)

    def slope(change: Callable[..., Any], step: float) -> NDArray[np.float64]:
        return centred(exact.rows(prompt, tokens, partial(change, size=step))[0] - logits) / step

    def steady_slope(change: Callable[..., Any], step: float) -> NDArray[np.float64]:
        up = slope(change, step)
        if not routed:
            return up
        # A step may send a token to another expert, but hardly in both directions.
        down = slope(change, -step)
        return up if np.sum(up**2) < np.sum(down**2) else down

    slopes = {name: steady_slope(*how) for name, how in (_FAULTS | _HONEST).items()}
    slopes[Slight.LOGIT_SCALE.value] = centred(logits)
    # A soft cap c takes about x³/3c² off a logit x.
    slopes[Slight.LOGIT_CAP.value] = centred(-(logits**3) / 3)
    slopes = {name: values for name, values in slopes.items() if values.any()}

    # The rolls share the weights' rounding, which is no chance.
    held = sum(values for name, values in slopes.items() if name in ("bfloat16 matrices", "bfloat16 vectors"))
    errors = centred(_rolls(coarse, prompt, tokens) - logits) - held
    energy = np.mean(errors**2, axis=-1)
    usual = np.median(energy, axis=0)
    discount = outlier_weights(energy / usual) if routed else np.ones_like(energy)
    overlap = np.einsum("rpt,kpt->prk", errors, np.stack(list(slopes.values()))) * discount.T[..., None]
    return narrow(slopes) | {
        "tokens": tokens.astype(np.int32),
        "logits": logits,
        "usual": usual,
        "energy": np.mean(energy * discount, axis=0),
        "overlap": overlap.astype(np.float32),
    }


def _rolls(coarse: Sampled, prompt: Prompt, tokens: NDArray[np.int64]) -> NDArray[np.float64]:
    length = len(prompt.ids)
    size = max(1, min(_BATCH_TOKENS // length, _BATCH_SCORES // length**2))
    batches = (range(first, min(first + size, ROLLS)) for first in range(0, ROLLS, size))
    return np.concatenate(
        [coarse.rows(prompt, tokens, lambda _, rolls=rolls: Reroll(rolls), len(rolls)) for rolls in batches]  # type: ignore[misc]
    )
