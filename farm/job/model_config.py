"""What a model's config.json says about the prompts that it can take."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from farm.errors import BadInput
from farm.plan import Widths

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "max_sequence_length", "seq_length")
_WINDOW_KEYS = ("sliding_window", "attention_chunk_size", "window_size", "original_max_position_embeddings")
_OTHER_HEADS = re.compile("For(MaskedLM|\\w+Classification|QuestionAnswering|MultipleChoice|RewardModel)")
_ENCODERS = re.compile("bert|electra|mpnet")
_EXPERT_KEYS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")


@dataclass(frozen=True)
class Shape:
    architecture: str
    vocab_size: int
    #: The most tokens in a prompt; None where the config sets no limit.
    longest: int | None
    #: Past this many tokens, RoPE makes every logit depend on the total length.
    stable_length: int | None
    routed: bool
    #: Positions at which attention or RoPE changes its ways.
    windows: tuple[int, ...] = ()
    widths: Widths = field(default_factory=Widths)


def read_shape(config: dict[str, Any], embedded: Callable[[], int | None] = lambda: None) -> Shape:
    """`embedded` counts the rows of the model's embedding, for a config that leaves that to a default."""
    architecture = str(config.get("model_type") or "unknown")
    if config.get("is_encoder_decoder"):
        raise BadInput(f"{architecture} is an encoder-decoder model. Name a causal language model.")
    if kind := _other_kind(config):
        raise BadInput(
            f"it is {kind}, which gives no logits for the next token. Name a causal language model."
        )
    # A multimodal model keeps its language model's settings one level down.
    text = config | _mapping(config.get("text_config"))
    vocab_size = _number(text, "vocab_size", "padded_vocab_size") or embedded()
    if vocab_size is None:
        raise BadInput("its config.json has no vocab_size. Name a causal language model, or add the key.")
    longest, stable_length = _lengths(text)
    experts = _number(text | _mapping(text.get("ffn_config")), *_EXPERT_KEYS) or 0
    windows = {_number(each, key) for each in (text, *_ropes(text)) for key in _WINDOW_KEYS}
    marks = tuple(sorted(int(window) for window in windows if window))
    return Shape(architecture, int(vocab_size), longest, stable_length, experts > 1, marks, _widths(text))


def _widths(config: dict[str, Any]) -> Widths:
    """Roughly, and never far too low: every layer is taken to attend to the whole prompt."""
    hidden = _number(config, "hidden_size", "n_embd", "d_model")
    layers = _number(config, "num_hidden_layers", "n_layer", "n_layers", "num_layers")
    if not hidden or not layers:
        return Widths()
    heads = _number(config, "num_attention_heads", "n_head", "n_heads") or 1
    head = _number(config, "qk_head_dim", "v_head_dim", "head_dim") or hidden / heads
    cached = 2 * layers * (_number(config, "num_key_value_heads") or heads) * head
    inner = 3 * (_number(config, "intermediate_size") or 4 * hidden) + 6 * hidden
    return Widths(int(cached), int(inner), int(heads))


def _other_kind(config: dict[str, Any]) -> str | None:
    """An engine would load some of these with a new, random head, and score nonsense."""
    listed = config.get("architectures")
    names = list(map(str, listed)) if isinstance(listed, list) else []
    if config.get("is_decoder") or any(re.search("CausalLM|LMHead", name) for name in names):
        return None
    if other := next((name for name in names if _OTHER_HEADS.search(name)), None):
        return f"a {other}"
    return f"an encoder ({config['model_type']})" if _ENCODERS.search(str(config.get("model_type"))) else None


def _lengths(config: dict[str, Any]) -> tuple[int | None, int | None]:
    positions = _number(config, *_LENGTH_KEYS)
    if positions is None:
        return None, None
    longest, stable = positions, []
    for rope in _ropes(config):
        kind, factor = rope.get("rope_type") or rope.get("type"), _number(rope, "factor") or 1
        key = "original_max_position_embeddings"
        original = _number(config, key) or _number(rope, key) or positions
        # RoPE scaling extends the context. Some configs include that in max_position_embeddings; some do not.
        if kind == "dynamic":
            longest = max(longest, positions * factor)
            stable.append(positions)
        elif kind in ("linear", "yarn", "longrope", "su"):
            longest = max(longest, original * factor)
        if kind in ("longrope", "su") or "long_factor" in rope:
            stable.append(original)
    return int(longest), int(min(stable)) if stable else None


def _ropes(config: dict[str, Any]) -> list[dict[str, Any]]:
    """transformers 4 writes `rope_scaling`; 5 writes `rope_parameters`, perhaps one for each layer type."""
    rope = _mapping(config.get("rope_scaling")) or _mapping(config.get("rope_parameters"))
    return [value for value in rope.values() if isinstance(value, dict)] or [rope]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _number(config: dict[str, Any], *keys: str) -> float | None:
    values = (config.get(key) for key in keys)
    return next((value for value in values if isinstance(value, int | float) and 0 < value < math.inf), None)
