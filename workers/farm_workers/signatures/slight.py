"""The signatures of slight faults, and how far honest rounding resembles each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.interface import Prompt
from farm_workers.signatures import changes
from farm_workers.signatures.arrays import ROLLS, Arrays, Slight, centred, narrow, outlier_weights
from farm_workers.signatures.reroll import Reroll
from farm_workers.signatures.sample import Pass, Sampled
from farm_workers.signatures.sharing import SharedProducts

Floats = NDArray[np.float64]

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


def signatures(
    exact: Sampled, coarse: Sampled, prompts: Sequence[Prompt], *, routed: bool
) -> Iterator[Arrays]:
    """For each prompt. `coarse` is the same network in bfloat16."""
    # A step may send a token to another expert, but hardly in both directions.
    signs = (1, -1) if routed else (1,)
    steps = {
        (name, sign * step): change for name, (change, step) in (_FAULTS | _HONEST).items() for sign in signs
    }
    light = {key: partial(change, size=key[1]) for key, change in steps.items() if "matrices" not in key[0]}
    shared, plain, logits, moved = SharedProducts(exact.network), [], [], []
    for prompt in prompts:
        shared.forget()
        within = shared if shared.is_of_use else None
        plain.append(Pass(prompt, exact.tokens([prompt], within)[0]))
        same, *rows = exact.rows(
            [plain[-1]._replace(change=each) for each in (None, *light.values())], within
        )
        logits.append(same[0])
        moved.append({key: each[0] - same[0] for key, each in zip(light, rows, strict=True)})
    del shared, within

    # Changing every matrix takes longer than a pass does, so that is done once for all prompts.
    for key in (key for key in steps if key not in light):
        with steps[key](exact.network, key[1]) as is_changed:
            rows = exact.rows(plain) if is_changed else []
        for found, before, after in zip(moved, logits, rows, strict=False):
            found[key] = after[0] - before

    for one, same, found in zip(plain, logits, moved, strict=True):
        slopes = defaultdict(list)
        for name, step in (key for key in steps if key in found):
            slopes[name].append(centred(found[name, step]) / step)
        steady = {name: min(both[::-1], key=lambda each: np.sum(each**2)) for name, both in slopes.items()}
        yield _arrays(one.tokens, same, steady, _rolls(coarse, one), routed=routed)


def _arrays(tokens: Any, logits: Floats, slopes: dict[str, Floats], rolls: Floats, *, routed: bool) -> Arrays:
    slopes[Slight.LOGIT_SCALE.value] = centred(logits)
    # A soft cap c takes about x³/3c² off a logit x.
    slopes[Slight.LOGIT_CAP.value] = centred(-(logits**3) / 3)
    slopes = {name: values for name, values in slopes.items() if values.any()}

    # The rolls share the weights' rounding, which is no chance.
    held = sum(values for name, values in slopes.items() if name in ("bfloat16 matrices", "bfloat16 vectors"))
    errors = centred(rolls - logits) - held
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


def _rolls(coarse: Sampled, plain: Pass) -> Floats:
    length = len(plain.prompt.ids)
    size = max(1, min(_BATCH_TOKENS // length, _BATCH_SCORES // length**2))
    batches = (range(first, min(first + size, ROLLS)) for first in range(0, ROLLS, size))
    passes = [plain._replace(change=partial(_rerolled, rolls), copies=len(rolls)) for rolls in batches]
    return np.concatenate(coarse.rows(passes))


def _rerolled(rolls: range, _network: Any) -> Reroll:
    return Reroll(rolls)
