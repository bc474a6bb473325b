"""From a config to a recipe, for each architecture that the farm converts.

A switch that llama.cpp would ignore is declined: the run would be blamed for the converter's error.
"""

from functools import partial

import numpy as np

from farm.models.convert.recipe import Config, Floats, GgufTensor, Metadata, Recipe, cannot_convert, require
from farm.models.convert.rope import rope
from farm_workers.interface import Unsupported

#: What transformers assumes when config.json is silent, for keys that are not a tensor's shape.
_DEFAULTS: dict[str, Config] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096},
    "qwen2": {"max_position_embeddings": 32768, "sliding_window": 4096},
    "qwen3": {"max_position_embeddings": 32768, "sliding_window": 4096, "head_dim": 128},
    "gpt2": {"n_positions": 1024, "tie_word_embeddings": True},
}


def recipe_for(config: Config, longest_prompt: int | None) -> Recipe:
    kind = str(config.get("model_type"))
    if kind not in _DEFAULTS:
        raise cannot_convert(f"the architecture {kind!r} (only {', '.join(_DEFAULTS)})")
    if config.get("quantization_config"):
        raise cannot_convert("weights that are already quantised")
    require(config, "is_causal", True)
    config = {**_DEFAULTS[kind], **config}
    if kind == "gpt2":
        return _gpt2(config)
    window = _window(config)
    if window is not None and window < (longest_prompt or config["max_position_embeddings"]):
        raise cannot_convert(f"a {kind} model's sliding window of {window} tokens")
    return _llama_family(config)


def tensors_for(config: Config) -> list[GgufTensor]:
    """Where a GGUF keeps each of the model's weights, which neither RoPE nor a window changes."""
    kind = str(config.get("model_type"))
    if kind not in _DEFAULTS:
        raise Unsupported(
            f"the farm cannot dequantise a GGUF of a {kind} model (only {', '.join(_DEFAULTS)})"
        )
    plain = {
        key: value for key, value in config.items() if "rope" not in key and key != "quantization_config"
    }
    return recipe_for(plain, 1).tensors


def _window(config: Config) -> int | None:
    """The sliding window, if any layer uses one."""
    if config["model_type"] == "llama":
        return None
    if config["model_type"] != "mistral":
        if config.get("layer_types"):
            slides = "sliding_attention" in config["layer_types"]
        else:
            slides = config.get("max_window_layers", 28) < config["num_hidden_layers"]
        if not (slides and config.get("use_sliding_window")):
            return None
    window: int | None = config["sliding_window"]
    return window


def _interleave_halves(values: Floats, heads: int) -> Floats:
    """transformers rotates row i of a head with row i + half; llama.cpp's Llama rotates neighbours."""
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def _embeddings(config: Config, source: str, width: int) -> list[GgufTensor]:
    """Given no output tensor, llama.cpp uses the embeddings. A stored one wins, as in transformers."""
    tied, shape = bool(config.get("tie_word_embeddings")), (config["vocab_size"], width)
    return [
        GgufTensor("token_embd.weight", (source, "lm_head.weight") if tied else (source,), shape),
        GgufTensor("output.weight", ("lm_head.weight",), shape, optional=tied),
    ]


def _llama_family(config: Config) -> Recipe:
    kind = config["model_type"]
    architecture = "llama" if kind == "mistral" else kind
    width, inner, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    kv_heads = config.get("num_key_value_heads") or heads
    head_size = config.get("head_dim") or width // heads
    require(config, "hidden_act", "silu", "swish")
    if kind == "qwen2":
        require(config, "head_dim", width / heads)
    if kind == "qwen3":
        require(config, "attention_bias", False)
    attention_bias = kind == "llama" and config.get("attention_bias")
    qkv_bias = attention_bias or kind == "qwen2"
    mlp_bias = kind == "llama" and config.get("mlp_bias")
    linear = [
        ("attn_q", "self_attn.q_proj", heads * head_size, width, qkv_bias),
        ("attn_k", "self_attn.k_proj", kv_heads * head_size, width, qkv_bias),
        ("attn_v", "self_attn.v_proj", kv_heads * head_size, width, qkv_bias),
        ("attn_output", "self_attn.o_proj", width, heads * head_size, attention_bias),
        ("ffn_gate", "mlp.gate_proj", inner, width, mlp_bias),
        ("ffn_up", "mlp.up_proj", inner, width, mlp_bias),
        ("ffn_down", "mlp.down_proj", width, inner, mlp_bias),
    ]
    norms = [("attn_norm", "input_layernorm", width), ("ffn_norm", "post_attention_layernorm", width)]
    if kind == "qwen3":
        norms += [(f"attn_{part}_norm", f"self_attn.{part}_norm", head_size) for part in "qk"]
    interleaved = {"attn_q": heads, "attn_k": kv_heads} if architecture == "llama" else {}

    tensors = _embeddings(config, "embed_tokens.weight", width)
    tensors.append(GgufTensor("output_norm.weight", ("norm.weight",), (width,)))
    for layer in range(config["num_hidden_layers"]):
        ours, theirs = f"blk.{layer}", f"layers.{layer}"
        for name, source, size in norms:
            tensors.append(GgufTensor(f"{ours}.{name}.weight", (f"{theirs}.{source}.weight",), (size,)))
        for name, source, rows, columns, bias in linear:
            order = (
                partial(_interleave_halves, heads=interleaved[name]) if name in interleaved else np.asarray
            )
            weight = (f"{theirs}.{source}.weight",)
            tensors.append(GgufTensor(f"{ours}.{name}.weight", weight, (rows, columns), order))
            if bias:
                tensors.append(
                    GgufTensor(f"{ours}.{name}.bias", (f"{theirs}.{source}.bias",), (rows,), order)
                )

    rope_metadata, computed = rope(config, architecture, head_size)
    metadata: Metadata = {
        "context_length": config["max_position_embeddings"],
        "embedding_length": width,
        "feed_forward_length": inner,
        "block_count": config["num_hidden_layers"],
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
        "attention.layer_norm_rms_epsilon": float(config.get("rms_norm_eps", 1e-6)),
    }
    return Recipe(architecture, config["vocab_size"], metadata | rope_metadata, tensors, computed)


def _gpt2(config: Config) -> Recipe:
    require(config, "activation_function", "gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast")
    require(config, "scale_attn_weights", True)
    require(config, "scale_attn_by_inverse_layer_idx", False)
    # transformers takes the common spelling of these four too.
    width = config.get("hidden_size") or config["n_embd"]
    layers = config.get("num_hidden_layers") or config["n_layer"]
    heads = config.get("num_attention_heads") or config["n_head"]
    positions = config.get("max_position_embeddings") or config["n_positions"]
    inner = config.get("n_inner") or 4 * width

    modules: list[tuple[str, str, tuple[int, ...]]] = [("output_norm", "ln_f", (width,))]
    for layer in range(layers):
        modules += [
            (f"blk.{layer}.attn_norm", f"h.{layer}.ln_1", (width,)),
            (f"blk.{layer}.attn_qkv", f"h.{layer}.attn.c_attn", (3 * width, width)),
            (f"blk.{layer}.attn_output", f"h.{layer}.attn.c_proj", (width, width)),
            (f"blk.{layer}.ffn_norm", f"h.{layer}.ln_2", (width,)),
            (f"blk.{layer}.ffn_up", f"h.{layer}.mlp.c_fc", (inner, width)),
            (f"blk.{layer}.ffn_down", f"h.{layer}.mlp.c_proj", (width, inner)),
        ]
    tensors = _embeddings(config, "wte.weight", width)
    tensors.append(GgufTensor("position_embd.weight", ("wpe.weight",), (positions, width)))
    for name, source, shape in modules:
        # GPT-2 stores its matrices inputs first.
        tensors.append(GgufTensor(f"{name}.weight", (f"{source}.weight",), shape, np.transpose))
        tensors.append(GgufTensor(f"{name}.bias", (f"{source}.bias",), shape[:1]))

    metadata: Metadata = {
        "context_length": positions,
        "embedding_length": width,
        "feed_forward_length": inner,
        "block_count": layers,
        "attention.head_count": heads,
        "attention.layer_norm_epsilon": float(config.get("layer_norm_epsilon", 1e-5)),
    }
    return Recipe("gpt2", config["vocab_size"], metadata, tensors)
