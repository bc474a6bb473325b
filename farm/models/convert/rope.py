"""A config's rotary embedding, in the terms that llama.cpp has for it."""

import math

import numpy as np

from farm.models.convert.recipe import Config, Floats, Metadata, cannot_convert, require


def rope(config: Config, architecture: str, head_size: int) -> tuple[Metadata, dict[str, Floats]]:
    """The GGUF's keys and computed tensors. Both the 4.x and the 5.x spelling are read."""
    given = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if any(isinstance(value, dict) for value in given.values()):
        raise cannot_convert("a model whose RoPE differs by layer")
    for place in (config, given):
        require(place, "partial_rotary_factor", 1)
    base = float(given.get("rope_theta") or config.get("rope_theta") or 10000)
    trained = int(
        config.get("original_max_position_embeddings")
        or given.get("original_max_position_embeddings")
        or config["max_position_embeddings"]
    )
    metadata: Metadata = {"rope.dimension_count": head_size, "rope.freq_base": base}
    kind = given.get("rope_type") or given.get("type") or "default"
    if kind == "default":
        return metadata, {}
    if kind == "linear":
        return metadata | {"rope.scaling.type": "linear", "rope.scaling.factor": float(given["factor"])}, {}
    if kind == "yarn":
        factor = float(given.get("factor") or config["max_position_embeddings"] / trained)
        return metadata | _yarn(given, factor, trained), {}
    # Of the architectures converted here, only llama.cpp's Llama loads a table of divisors.
    if kind == "llama3" and architecture == "llama":
        return metadata, {"rope_freqs.weight": _llama3_divisors(given, base, trained, head_size)}
    raise cannot_convert(f"a {config['model_type']} model with {kind} RoPE scaling")


def _yarn(given: Config, factor: float, trained: int) -> Metadata:
    # llama-cpp-python passes these two betas whatever the file says, and ggml always truncates.
    require(given, "beta_fast", 32)
    require(given, "beta_slow", 1)
    require(given, "truncate", True)
    if factor < 1:
        raise cannot_convert(f"a model with a YaRN factor of {factor}")

    def magnitude(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(factor)

    metadata: Metadata = {
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": factor,
        "rope.scaling.original_context_length": trained,
    }
    wanted = given.get("attention_factor")
    if wanted is None and given.get("mscale") and given.get("mscale_all_dim"):
        wanted = magnitude(given["mscale"]) / magnitude(given["mscale_all_dim"])
    if wanted is not None:
        # ggml multiplies this by the paper's own correction.
        metadata["rope.scaling.attn_factor"] = wanted / magnitude(1)
    return metadata


def _llama3_divisors(given: Config, base: float, trained: int, head_size: int) -> Floats:
    """What each frequency is divided by: 1 if it turns often in the trained length, else up to `factor`."""
    low, high = given["low_freq_factor"], given["high_freq_factor"]
    turns = trained / (2 * math.pi) * base ** (-np.arange(0, head_size, 2) / head_size)
    kept = np.clip((turns - low) / (high - low), 0, 1) if high > low else (turns > high) * 1.0
    return np.asarray(1 / (kept + (1 - kept) / given["factor"]), dtype=np.float32)
