"""The value that a config key gets in the zoo, by its name.

No two widths are equal and none follows from others, unless an architecture ties them. An engine that takes
one for another then goes wrong.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from farm_workers.canaries.zoo import BOS, EOS, PAD, VOCABULARY

WINDOW, POSITIONS, TRAINED = 24, 448, 28
#: RoPE's base for all layers or for those that see everything, and for the others.
THETAS = (3000.0, 700.0)
Shape = Mapping[str, int]
#: Attention kernels take no heads narrower than 32. A config that cannot state their width must derive it.
STATED = {"hidden": 96, "heads": 6, "kv": 2, "head": 32, "inner": 160}
GROUPED: Shape = STATED | {"hidden": 192}
UNGROUPED: Shape = STATED | {"heads": 3, "kv": 3}
#: For architectures that divide their sizes further.
EVEN: Shape = STATED | {"hidden": 128, "heads": 4}
#: A tower for images or sound is never called, and only has to load.
TOWER: Shape = {"hidden": 32, "heads": 2, "kv": 2, "head": 16, "inner": 32, "other": 32}

_WINDOWS = (
    r"sliding_window(_size)?|(attention_|keep_)?window_size|attention_chunk_size"
    r"|local_attention(_window_len)?"
)
_EXPERTS = r"num_experts|n_routed_experts|num_local_experts|moe_num_experts"
_CHOSEN_EXPERTS = r"num_experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts"
#: For whole numbers. The first match counts, and a string names a part of the shape.
_WHOLE: dict[str, Any] = {
    r"pad_token_id|pad_index": PAD,
    r"bos_token_id|bos_index|(decoder_)?start_token_id": BOS,
    r"(forced_)?eos_token_id|eos_index": EOS,
    r"(unpadded_|output_|text_|decoder_)?vocab_size(_per_layer_input)?": VOCABULARY,
    r"max_position_embeddings|n_positions|n_ctx|max_seq_len|model_max_length|context_length": POSITIONS,
    r"max_target_positions|original_max_position_embeddings": POSITIONS,
    r"hidden_size|d_model|n_embd|emb_dim|embedding_dim|word_embed_proj_dim": "hidden",
    r"(swa_)?num_attention_heads|n_heads?|num_heads|(num_)?(en|de)coder_attention_heads": "heads",
    r"attention_heads": "heads",
    r"(swa_)?num_key_value_heads|num_kv_heads|kv_n_heads": "kv",
    r"(swa_)?head_dim|kv_channels|d_head|dim_head|attention_head_size": "head",
    r"global_head_dim": 64,
    r"num_global_key_value_heads": 1,
    r"query_pre_attn_scalar": 45,
    r"rotary_dim": 16,
    r"intermediate_size|((en|de)coder_)?ffn_dim|n_inner|d_inner|dff|dim_ff|ffn_hidden_size": "inner",
    r"\w*shared\w*_intermediate_size": 112,
    r"moe_intermediate_size|expert_ffn_hidden_size": 32,
    r"\w*intermediate_size\w*": 144,
    _WINDOWS: WINDOW,
    # Routed experts.
    _EXPERTS: 8,
    _CHOSEN_EXPERTS: 3,
    r"n_group|num_expert_group": 4,
    r"topk_group": 2,
    r"n_shared_experts|(moe_)?num_shared_experts": 2,
    r"zero_expert_num": 2,
    # Latent attention, and attention to the keys that an indexer picks.
    r"q_lora_rank": 56,
    r"kv_lora_rank": 80,
    r"qk_rope_head_dim": 24,
    r"qk_nope_head_dim": 48,
    r"v_head_dim": 40,
    r"index_topk|indexer_budget": 20,
    r"index(er)?_head_dim": 32,
    # With few heads, many keys score exactly 0, and which of them are picked is arbitrary.
    r"index(er)?_(n|num)_heads": 20,
    r"index_(block_size|kpool|compression|num_local_tokens|num_sink_tokens)": 4,
    r"index_topk_blocks": 5,
    r"index_pool_size": 40,
    r"indexer_kv_heads": 1,
    r"indexer_compress_ratio|compressed_sparse_attention": 4,
    r"heavily_compressed_attention": 28,
    r"o_groups": 2,
    # Recurrent states.
    r"linear_num_key_heads|linear_num_heads": 2,
    r"linear_num_value_heads": 4,
    r"linear_(key_)?head_dim": 32,
    r"linear_value_head_dim": 16,
    r"mamba_d_state|(ssm_)?state_size": 8,
    r"(mamba_)?chunk_size|block_size": 16,
    r"mamba_n_?groups|n_groups": 1,
    r"mamba_n_heads|mamba_num_heads|n_mamba_heads": 4,
    r"mamba_dt_rank|time_step_rank": 7,
    r"(linear_|short_)?conv_kernel(_dim|_size)?|mamba_d_conv|conv1d_width": 3,
    # Which layers are of which kind.
    r"first_k_dense_replace|num_dense_(layers|blocks)|max_window_layers|\w+_layer_offset": 1,
    r"\w+_layer_period|\w+_every_n_layers|sliding_window_pattern|no_rope_layer_interval": 2,
    r"layer_group_size|full_attention_interval": 2,
    r"n_(input|output)_layers|loop_layer_index_start|n_layers_per_attn_res_block": 1,
    r"loop_layer_index_end|loop_num_passes|[HL]_cycles|hc_sinkhorn_iters": 2,
    r"num_nextn_predict_layers|num_mtp_layers": 0,
    # Lengths past which attention is scaled.
    r"floor_scale|log_scaling_n_floor|rel_extent": TRAINED,
    r"ngram_vocab_size_base|\w+_group_vocab": 101,
    r"split_ngram_parts|make_\w+_divisible_by": 2,
}
#: These are given a value even where the default is to have none.
_NEVER_ABSENT = re.compile(
    r"(pad|bos|eos)_token_id|num_key_value_heads|head_dim|sliding_window|n_group|topk_group|index\w+"
    r"|num_experts\w*|top_k_experts|n_routed_experts|moe_intermediate_size|n_inner|intermediate_size"
    r"|n_shared_experts"
)
#: To have just one is what makes some architectures special.
_SINGLE = re.compile(r"num_key_value_heads|num_experts_per_tok")
_WIDTH = re.compile(r"size|dims?$|rank|width|channels|_dim_|^d_|features")
_OF_AN_IMAGE = re.compile(r"image|patch|^(max|min)_|chunk|window|kernel")
_EPSILON = re.compile(r"(^|_)eps(ilon)?($|_)")
_FACTOR = re.compile(r"multipliers?$|scal(e|ing)|_alpha|_beta|magnitude")
_NOT_MATHS = re.compile(r"init|loss|time_step|dropout|block_ffn|^rope|layerdrop|rescale")
_CAP = re.compile(r"soft_?cap|swiglu_limit$|clip_qkv")


def whole(key: str, default: int | None, shape: Shape) -> int | None:
    if (default is None and not _NEVER_ABSENT.fullmatch(key)) or (default == 1 and _SINGLE.fullmatch(key)):
        return default
    if (value := _listed(key)) is not None:
        return shape[value] if isinstance(value, str) else int(value)
    if default and default > 64 and is_width(key):
        return shape.get("other", 24 + 48 * (_digest(key) % 3))
    return default


def part(key: str) -> str | None:
    """The part of a shape that the key states."""
    return value if isinstance(value := _listed(key), str) else None


def is_width(key: str) -> bool:
    return bool(_WIDTH.search(key)) and not _OF_AN_IMAGE.search(key)


def is_window(key: str) -> bool:
    return bool(re.fullmatch(_WINDOWS, key))


def counts_experts(key: str) -> bool:
    return bool(re.fullmatch(_EXPERTS, key))


def chooses_experts(key: str) -> bool:
    return bool(re.fullmatch(_CHOSEN_EXPERTS, key))


def _listed(key: str) -> Any:
    return next((value for pattern, value in _WHOLE.items() if re.fullmatch(pattern, key)), None)


def real(key: str, default: float) -> float:
    if _NOT_MATHS.search(key) or not default:
        return default
    if is_epsilon(key):
        return (200 + _digest(key) % 200) / 1e6
    if is_cap(key):
        return cap(key)
    if key == "attention_multiplier":
        # It stands in for one over the root of a head's width, which is 0.18.
        return 0.21
    # From 0.70 to 0.95 times the default, since larger factors make rounding errors grow.
    return float(f"{default * (70 + _digest(key) % 26) / 100:.3g}") if _FACTOR.search(key) else default


def is_epsilon(key: str) -> bool:
    return bool(_EPSILON.search(key))


def is_cap(key: str) -> bool:
    return bool(_CAP.search(key))


def cap(key: str) -> float:
    """Low enough for a canary's values to reach."""
    return (20 + _digest(key) % 20) / 10


def _digest(key: str) -> int:
    return int.from_bytes(hashlib.shake_128(key.encode()).digest(4), "little")
