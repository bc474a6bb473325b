"""`python -m farm_workers.canaries.zoo.published` adds the zoo's `published` variants.

Other engines implement the published checkpoints, and not all that a config can say. Such a variant is the
`plain` canary, with the settings that those checkpoints share, and the keys that only their makers write.
"""

from __future__ import annotations

import copy
import sys
from typing import Any

import torch
import transformers

from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import Recipe, read_recipes, save_recipes
from farm_workers.canaries.zoo import trials

Changes = dict[str, Any]
#: As a value: the key is left out.
_ABSENT = ...
_SLIDING, _FULL = "sliding_attention", "full_attention"


def _layers(*kinds: str) -> Changes:
    return {"num_hidden_layers": len(kinds), "layer_types": list(kinds)}


_NO_WINDOW = {"sliding_window": None}
_UNUSED_WINDOW = _NO_WINDOW | _layers(_FULL, _FULL) | {"use_sliding_window": False}
_ONE_IN_FOUR = _layers(_SLIDING, _SLIDING, _SLIDING, _FULL)
_USUAL_BASE = {"rope_theta": 10000.0}
_UNGROUPED = {"num_key_value_heads": 6}
_DELTA_NET = {"linear_value_head_dim": 32, "rms_norm_eps": 1e-6}
_SIGMOID = {"scoring_func": "sigmoid", "topk_method": "noaux_tc"}
#: transformers gives the norms of latent attention this epsilon, whatever the config says.
_LATENT = {"rms_norm_eps": 1e-6}
_INDEXER = {"index_head_dim": 128}
_GEMMA3 = _layers(*[_SLIDING] * 5, _FULL) | {"query_pre_attn_scalar": 32}
_GEMMA4 = {"num_global_key_value_heads": None, "final_logit_softcapping": 30.0}
_GLM_VISION = {
    "partial_rotary_factor": 0.5,
    "rope_scaling": {"rope_type": "default", "mrope_section": [2, 3, 3]},
}

#: To the language model's settings.
_CHANGES: dict[str, Changes] = {
    "afmoe": _ONE_IN_FOUR | {"global_attn_every_n_layers": 4, "mup_enabled": True, "route_norm": True},
    "bamba": _USUAL_BASE | {"attn_rotary_emb": 16},
    "cohere2": _ONE_IN_FOUR | {"rotary_pct": 1.0},
    "deepseek_v2": _LATENT | {"n_group": 1, "topk_group": 1},
    "deepseek_v3": _LATENT | _SIGMOID,
    "deepseek_v32": _LATENT | _SIGMOID | _INDEXER,
    "dots1": _UNGROUPED | _NO_WINDOW | _layers(_FULL, _FULL) | {"scoring_func": "sigmoid"},
    "ernie4_5_moe": {"intermediate_size": 128},
    "exaone4": _NO_WINDOW | _layers(_FULL, _FULL) | {"sliding_window_pattern": None},
    "exaone_moe": _ONE_IN_FOUR
    | {
        "mlp_layer_types": ["dense", *["sparse"] * 3],
        "scoring_func": "sigmoid",
        "sliding_window_pattern": "LLLG",
    },
    "falcon_h1": {"head_dim": 32},
    "falcon_mamba": {"layer_norm_epsilon": 1e-5, "mixer_rms_eps": 1e-6},
    "gemma": _USUAL_BASE,
    "gemma2": _USUAL_BASE | {"attn_logit_softcapping": 50.0, "query_pre_attn_scalar": 32},
    "gemma3": _GEMMA3,
    "gemma3_text": _GEMMA3,
    "gemma4": _GEMMA4,
    "gemma4_text": _GEMMA4,
    "gemma4_unified": _GEMMA4,
    "glm": _USUAL_BASE | {"hidden_size": 192, "rms_norm_eps": 1e-5},
    "glm4_moe_lite": _LATENT | _SIGMOID | {"first_k_dense_replace": 1},
    "glm4v": _GLM_VISION,
    "glm_moe_dsa": _LATENT | _SIGMOID | _INDEXER,
    "glm_ocr": {"head_dim": 32, "partial_rotary_factor": 1.0},
    "gpt2": {"n_inner": None},
    "gpt_bigcode": {"n_inner": 384},
    "gpt_neox": {"rotary_emb_base": 10000},
    "gpt_oss": {"swiglu_alpha": _ABSENT, "swiglu_limit": 7.0},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"], "position_embedding_type": "nope"},
    "hunyuan_v1_moe": {"moe_intermediate_size": [64, 64], "moe_topk": [3, 3], "num_shared_expert": [1, 1]},
    "laguna": _layers(_FULL, _SLIDING),
    "lfm2_moe": {"routed_scaling_factor": 1.0},
    "llama4_text": {
        "attention_chunk_size": 8192,
        "floor_scale": 8192,
        "attn_scale": 0.1,
        "no_rope_layer_interval": 4,
        "no_rope_layers": [1, 1, 1, 0],
        "moe_layers": [0, 1, 2, 3],
    }
    | _layers(*["chunked_attention"] * 3, _FULL),
    "minicpm3": _LATENT | _USUAL_BASE | {"scale_depth": 1.4},
    "minicpm_ocr": _DELTA_NET,
    "minicpmv4_6": _DELTA_NET,
    "minicpmv4_7": _DELTA_NET,
    "minimax_m2": {"rotary_dim": 16, "scoring_func": "sigmoid"},
    "ministral3": _NO_WINDOW,
    "mistral": _NO_WINDOW,
    "mistral3": _NO_WINDOW,
    "mixtral": _NO_WINDOW,
    "muse_glimmer": {"post_norm_eps": 1e-8},
    "nemotron_h": _NO_WINDOW
    | {"layers_block_type": _ABSENT, "hybrid_override_pattern": "ME*E", "num_hidden_layers": 4},
    "olmo3": _ONE_IN_FOUR | {"rope_theta": 500000.0},
    "olmoe": _UNGROUPED | {"rms_norm_eps": 1e-5},
    "phi": _UNGROUPED | _USUAL_BASE | {"intermediate_size": 768},
    "phi3": {"sliding_window": 262144},
    "qwen2": _UNUSED_WINDOW,
    "qwen2_5_vl": _UNUSED_WINDOW | {"rms_norm_eps": 1e-6},
    "qwen2_moe": _UNUSED_WINDOW,
    "qwen2_vl": _UNUSED_WINDOW | {"rms_norm_eps": 1e-6},
    "qwen3": _UNUSED_WINDOW,
    "qwen3_5": _DELTA_NET,
    "qwen3_5_moe": _DELTA_NET,
    "qwen3_5_moe_text": _DELTA_NET,
    "qwen3_5_text": _DELTA_NET,
    # Its experts are as wide as the published ones, which older readers of a GGUF take for granted.
    "qwen3_moe": _NO_WINDOW
    | {"use_sliding_window": False, "norm_topk_prob": True, "moe_intermediate_size": 768}
    | {
        "hidden_size": 64,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_experts": 6,
        "num_local_experts": 6,
    },
    "qwen3_next": _DELTA_NET,
    "smollm3": _UNUSED_WINDOW
    | _layers(*[_FULL] * 4)
    | {"no_rope_layer_interval": 4, "no_rope_layers": [1, 1, 1, 0]},
    "solar_open": {"partial_rotary_factor": 1.0},
    "stablelm": _USUAL_BASE,
    "starcoder2": {"sliding_window": 4096},
    "youtu": _LATENT | {"pad_token_id": None},
}


def recipe(kind: str, changes: Changes) -> Recipe:
    config = copy.deepcopy(dict(zoo.shipped().recipes[kind]["plain"]["config"]))
    text = config.get("text_config", config)
    text.update(changes)
    for key in (key for key, value in changes.items() if value is _ABSENT):
        del text[key]
    config[zoo.SWITCHES] = [key for key in config[zoo.SWITCHES] if text.get(key) is not None]
    return trials.recipe_for(config)


def main() -> None:
    """A recipe that the file has is never replaced."""
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    found = read_recipes(zoo.PUBLISHED)
    for kind in sorted(_CHANGES.keys() - found.keys()):
        with torch.no_grad():
            found[kind] = recipe(kind, _CHANGES[kind])
        print(kind, file=sys.stderr)
    save_recipes(found, zoo.PUBLISHED)


if __name__ == "__main__":
    main()
