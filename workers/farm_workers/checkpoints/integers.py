"""GPTQ and AWQ: small integers packed into 32-bit words, with a scale and a zero for each group of inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from farm_workers.checkpoints.tensors import Packed, Stored, beside, needed
from farm_workers.interface import Unsupported

#: Where AWQ keeps each of a word's eight values.
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]
#: By GPTQ's `checkpoint_format`: how much less than its value a zero is stored as.
_GPTQ_OFFSETS = {"gptq": 1, "gptq_v2": 0}


def unreadable_awq(settings: Mapping[str, Any]) -> str | None:
    version, bits = str(settings.get("version") or "gemm").lower(), settings.get("bits", 4)
    return None if (version, bits) == ("gemm", 4) else f"in {bits} bits and version {version}"


def unreadable_gptq(settings: Mapping[str, Any]) -> str | None:
    return None if (form := _gptq_form(settings)) in _GPTQ_OFFSETS else f"stored as {form}"


def _gptq_form(settings: Mapping[str, Any]) -> str:
    form = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    return "marlin" if settings.get("is_marlin_format") else str(form).lower()


def read_awq(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    zeros = ("qzeros",) if settings.get("zero_point", True) else ()
    for prefix in _modules(stored):
        parts = needed(stored, prefix, "qweight", "scales", *zeros)
        inputs, words = parts["qweight"].shape
        yield Packed(f"{prefix}weight", (8 * words, inputs), parts, _decode_awq)


def read_gptq(settings: Mapping[str, Any], stored: Mapping[str, Stored]) -> Iterator[Packed]:
    offset, by_word = _GPTQ_OFFSETS[_gptq_form(settings)], "gptqmodel" in str(settings.get("meta"))
    for prefix in _modules(stored):
        parts = needed(
            stored, prefix, "qweight", "qzeros", "scales", *["g_idx"] * bool(settings.get("desc_act"))
        )
        parts |= beside(stored, prefix, "g_idx")
        # A checkpoint's `dynamic` can give each module its own number of bits, which the shapes show.
        outputs = parts["scales"].shape[-1]
        bits = 32 * parts["qzeros"].shape[-1] // outputs
        if bits not in (2, 3, 4, 8) or (bits != settings.get("bits") and not settings.get("dynamic")):
            raise Unsupported(
                f"{prefix}qzeros is not packed in {settings.get('bits')} bits, as config.json says"
            )
        shape = (outputs, 32 * parts["qweight"].shape[0] // bits)
        decode = partial(_decode_gptq, bits, offset, by_word and bits != 3)
        yield Packed(f"{prefix}weight", shape, parts, decode)


def _modules(stored: Mapping[str, Stored]) -> Iterator[str]:
    for name, each in stored.items():
        if name.endswith(".qweight") and each.kind == "I32" and len(each.shape) == 2:
            yield name.removesuffix("qweight")


def _decode_awq(parts: dict[str, Any]) -> Any:
    """In the type of the scales, as AutoAWQ does."""

    def unpacked(words: Any) -> Any:
        return _fields(words, 4).unflatten(1, (-1, 8))[..., _AWQ_PLACES].flatten(1)

    scales = parts["scales"]
    zeros = unpacked(parts["qzeros"])[:, None] if "qzeros" in parts else 8
    steps = unpacked(parts["qweight"]).unflatten(0, (len(scales), -1)) - zeros
    return (steps.to(scales.dtype) * scales[:, None]).flatten(0, 1).T


def _decode_gptq(bits: int, offset: int, by_word: bool, parts: dict[str, Any]) -> Any:
    import torch

    steps, scales = _fields(parts["qweight"].T, bits).T, parts["scales"].float()
    if by_word:
        # GPTQModel takes the offsets from a whole word at once, so a zero of 0 borrows from the next.
        zeros = _fields(parts["qzeros"] + offset * (2**32 - 1) // (2**bits - 1), bits)
    else:
        zeros = (_fields(parts["qzeros"], bits) + offset) % 2**bits
    in_order = torch.arange(len(steps)) // -(-len(steps) // len(scales))
    groups = parts.get("g_idx", in_order).long()
    return ((steps - zeros[groups]) * scales[groups]).T


def _fields(words: Any, bits: int) -> Any:
    """The numbers in each row, which is one stream of bits with the lowest first."""
    import torch

    octets = words.contiguous().view(torch.uint8).short()
    if 8 % bits:
        # Three bytes hold eight numbers of 3 bits.
        low, middle, high = octets.int().unflatten(1, (-1, 3)).unbind(2)
        octets = low | middle << 8 | high << 16
    shifts = torch.arange(0, 24 if 8 % bits else 8, bits, dtype=octets.dtype)
    return (octets[..., None] >> shifts & 2**bits - 1).flatten(1).short()
