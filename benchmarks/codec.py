"""Bits stored per logit, and speed on one core, for SmolLM2 against its float64 reference."""

import time

import numpy as np

from farm.codec import decode, encode
from farm.logits import Logits

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = (
    "The harbour was quiet that morning, and the fishermen, who had been up since four, sat mending their "
    "nets while the gulls argued over what was left of the catch. Nobody mentioned the storm. By noon the "
    "wind had turned to the north, and the first of the boats was already on its way back, low in the "
    "water and slow. In 1987, 342 boats were registered here; today there are 19.",
    'def median(values: list[float]) -> float:\n    """The middle value."""\n    if not values:\n'
    '        raise ValueError("no values")\n    ordered = sorted(values)\n    middle = len(ordered) // 2\n'
    "    if len(ordered) % 2:\n        return ordered[middle]\n"
    "    return (ordered[middle - 1] + ordered[middle]) / 2\n",
)
BLOCK_ROWS = 21
TARGETS = {"float64": "", "float32": "≤ 6.5", "bfloat16": "≤ 4.5"}


def _blocks(dtype: str) -> list[Logits]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    options = {"attn_implementation": "eager"} if dtype == "float64" else {}
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=getattr(torch, dtype), **options)
    with torch.no_grad():
        logits = torch.cat(
            [model(tokenizer(text, return_tensors="pt").input_ids).logits[0] for text in TEXTS]
        )
    values = (logits.view(torch.uint16) if dtype == "bfloat16" else logits).numpy()
    return np.split(values, range(BLOCK_ROWS, len(values), BLOCK_ROWS))


def run() -> list[tuple[str, float, str]]:
    references = _blocks("float64")
    results = []
    for dtype, target in TARGETS.items():
        blocks = references if dtype == "float64" else _blocks(dtype)
        encode(blocks[0], references[0])  # Compiles.
        stored, encoding, decoding = 0, 0.0, 0.0
        for values, reference in zip(blocks, references, strict=True):
            base = None if values is reference else reference
            start = time.thread_time()
            data = encode(values, base).data
            middle = time.thread_time()
            decoded = decode(data, dtype, values.shape, base)
            encoding, decoding = encoding + middle - start, decoding + time.thread_time() - middle
            stored += len(data)
            assert decoded.tobytes() == values.tobytes()
        megabytes = sum(values.nbytes for values in blocks) / 1e6
        results += [
            (f"codec, {dtype}: bits a logit", 8 * stored / sum(values.size for values in blocks), target),
            (f"codec, {dtype}: MB encoded a CPU second", megabytes / encoding, ""),
            (f"codec, {dtype}: MB decoded a CPU second", megabytes / decoding, ""),
        ]
    return results


if __name__ == "__main__":
    for what, measured, target in run():
        print(f"{what:<60} {measured:>10.4g}  {target}")
