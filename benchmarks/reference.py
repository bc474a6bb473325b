"""The reference of a model with the shape of Llama 3 8B, beside its matrix products alone.

It takes 16 GB of disk. `python -m benchmarks.reference FOLDER` is the reference's process.
"""

import json
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab
from farm_workers import engines
from farm_workers.interface import Model, Prompt, Target
from farm_workers.model_files import safetensors_header

TOKENS, VOCABULARY, WIDTH, INNER, LAYERS = 512, 128_256, 4096, 14_336, 32
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500_000.0,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}
MATRICES = {
    **dict.fromkeys(("self_attn.q_proj", "self_attn.o_proj"), (WIDTH, WIDTH)),
    **dict.fromkeys(("self_attn.k_proj", "self_attn.v_proj"), (WIDTH // 4, WIDTH)),
    **dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (INNER, WIDTH)),
    "mlp.down_proj": (WIDTH, INNER),
}
NORMS = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (WIDTH,))
#: Drawing 8 billion numbers takes minutes, so the weights go round this many. It is prime, so no rows repeat.
_DRAWN = 16_777_259


def run(lab: Lab) -> Iterator[Figure]:
    write_model(folder := lab.folder / "8b")
    yield from figures(folder)


def figures(folder: Path) -> Iterator[Figure]:
    start, command = time.perf_counter(), [sys.executable, "-m", __spec__.name, str(folder)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    assert status == 0
    taken, (bare, bare_cpu) = time.perf_counter() - start, _products()
    what = f"The reference of an 8B model on {TOKENS} tokens, over its float64 matrix products"
    yield ratio(what, taken, bare, "s", 1.5)
    yield ratio("The same, in processor time", usage.ru_utime + usage.ru_stime, bare_cpu, "s", 1.5)
    yield Figure("Its peak memory, GB", usage.ru_maxrss * 1024 / 1e9, "resident, with mapped pages", 6)


def write_model(folder: Path) -> None:
    shapes: dict[str, tuple[int, ...]] = {"model.embed_tokens.weight": (VOCABULARY, WIDTH)}
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}.weight": each for name, each in (MATRICES | NORMS).items()}
    shapes |= {"model.norm.weight": (WIDTH,), "lm_head.weight": (VOCABULARY, WIDTH)}
    drawn = (0.02 * torch.randn(_DRAWN, generator=torch.Generator().manual_seed(0))).bfloat16()
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(safetensors_header((name, "bfloat16", shape) for name, shape in shapes.items()))
        at = 0
        for shape in shapes.values():
            left = math.prod(shape)
            while left:
                part = drawn[at : at + left]
                file.write((part if shape[1:] else part + 1).view(torch.int16).numpy())
                at, left = (at + len(part)) % _DRAWN, left - len(part)


def _products() -> tuple[float, float]:
    """Seconds on the clock and of the processor, with every operand in memory already."""
    wall = cpu = 0.0
    for shape, times in [*((each, LAYERS) for each in MATRICES.values()), ((VOCABULARY // 8, WIDTH), 8)]:
        inputs, weight = (torch.rand(rows, shape[1], dtype=torch.float64) for rows in (TOKENS, shape[0]))
        result = inputs.new_zeros(TOKENS, shape[0])
        start = time.perf_counter(), time.process_time()
        for _ in range(times):
            torch.mm(inputs, weight.T, out=result)
        wall, cpu = wall + time.perf_counter() - start[0], cpu + time.process_time() - start[1]
    return wall, cpu


if __name__ == "__main__":
    options = {"attn_implementation": "eager"}
    engine = engines.start(
        Target("transformers", "float64", threads=torch.get_num_threads(), options=options)
    )
    scorer = engine.load(Model("8b", sys.argv[1], "", VOCABULARY, TOKENS, sys.argv[1], for_reference=True))
    assert sum(len(rows.values) for rows in scorer.prefill([Prompt(tuple(range(TOKENS)))])) == TOKENS
