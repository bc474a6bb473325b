"""What the reference hands over for each prompt: named arrays, of a sample of each row's tokens."""

from __future__ import annotations

import io
from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, Any]

#: The paths of the orders that ask for them.
SIGNATURE_PATHS = SIGNATURES, HYPOTHESES, MARGINS, FLIPS = "signatures", "hypotheses", "margins", "flips"
#: How many times rounding is rolled again, to learn how far chance alone moves a fit.
ROLLS = 32


class Slight(str, Enum):
    """Faults whose effect is in proportion to their size, as long as that is small."""

    ROPE_BASE = "RoPE base"
    ROPE_SCALE = "RoPE scale"
    BFLOAT16_FREQUENCIES = "bfloat16 RoPE frequencies"
    FLOAT16_FREQUENCIES = "float16 RoPE frequencies"
    EPSILON = "epsilon"
    ATTENTION_SCALE = "attention scale"
    FIRST_TOKEN = "first token"
    LOGIT_SCALE = "logit scale"
    LOGIT_CAP = "logit cap"


def pack(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def unpack(data: bytes) -> dict[str, NDArray[Any]]:
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return dict(arrays)


def pack_prompts(by_slot: Mapping[int, Arrays]) -> bytes:
    return pack({str(slot): np.frombuffer(pack(arrays), np.uint8) for slot, arrays in by_slot.items()})


def unpack_prompts(data: bytes) -> dict[int, bytes]:
    return {int(slot): packed.tobytes() for slot, packed in unpack(data).items()}


def narrow(changes: Mapping[str, NDArray[np.float64]]) -> dict[str, NDArray[Any]]:
    """Changes to the logits, in 16 bits with a scale for each row."""
    stacked = np.stack(list(changes.values())) if changes else np.zeros((0, 1, 1))
    scales = np.abs(stacked).max(axis=-1, keepdims=True).clip(min=1e-30)
    return {
        "names": np.array(list(changes), str),
        "scales": scales.astype(np.float32),
        "changes": (stacked / scales).astype(np.float16),
    }


def widen(arrays: Arrays) -> dict[str, NDArray[np.float64]]:
    changes = arrays["changes"] * arrays["scales"].astype(np.float64)
    return dict(zip(map(str, arrays["names"]), changes, strict=True))


def centred(rows: NDArray[Any]) -> NDArray[np.float64]:
    """Softmax ignores a row's mean."""
    return np.asarray(rows - rows.mean(axis=-1, keepdims=True), np.float64)


def outlier_weights(energy: NDArray[np.float64]) -> NDArray[np.float64]:
    """Discounts the positions where a token went to another expert.

    `energy` is each position's squared error over the usual one there, along the last axis.
    """
    limit = 4 * np.median(energy, axis=-1, keepdims=True)
    return np.asarray(np.divide(limit, energy, out=np.ones_like(energy), where=energy > limit))
