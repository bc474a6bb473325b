"""A miniature's widths, experts and lengths.

The size of a head or a state stays, since kernels are written for it. Sizes that the maker tied stay tied.
"""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import Any

from farm_workers.canaries.mini import WINDOW
from farm_workers.canaries.zoo import BOS, EOS, FIRST_RESERVED, PAD, VOCABULARY, sizes
from farm_workers.canaries.zoo.shrinking import Settings

#: K-quants take rows in blocks of 256, and kernels for experts take multiples of 128.
_HIDDEN, _DENSE, _EXPERT, _SHARED = 256, 768, 128, 384
_TOWER_HEADS, _TOWER_INNER = 2, 192
#: Engines make a table of RoPE's angles for every position.
_MOST_POSITIONS = 1 << 18
_AT_MOST = {
    "q_lora_rank": 384,
    "o_lora_rank": 128,
    "hidden_size_per_layer_input": 32,
    "index_topk": WINDOW // 2,
    "zero_expert_num": 4,
    **dict.fromkeys(("o_groups", "n_groups", "mamba_n_groups", "mamba_ngroups"), 2),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_heads"), 2),
}
_INNER = re.compile(r"intermediate|ffn_(dim|hidden)|_inner$|ff_dim|^(d|dim)_?ff$|expert_dim")
_OF_ONE_EXPERT = re.compile(r"(moe|expert)_(ffn_hidden|intermediate)_size")
_MAMBA_HEADS = ("mamba_n_heads", "mamba_num_heads", "n_mamba_heads")
_TOKEN = re.compile(r"\w+_token_(ids?|index)")
_LONGEST, _TRAINED = "max_position_embeddings", "original_max_position_embeddings"


class Role(Enum):
    TEXT = auto()
    #: It holds the language model's config, beside those of towers for images or sound.
    WRAPPER = auto()
    TOWER = auto()


def hidden_of(keys: Settings) -> int:
    return _first(keys, "hidden")


class Sizes:
    def __init__(self, text: Settings, keeps_vocabulary: bool) -> None:
        """`text` has the language model's published keys."""
        self._text = text = _flat(text)
        self._hidden, self._heads = hidden_of(text), _first(text, "heads")
        self._kv = _first(text, "kv") or self._heads
        self._small_heads, self._small_kv, self._small_hidden = self._attention()
        self._vocabulary = 0 if keeps_vocabulary else _number(text, "vocab_size")
        self._reserved: dict[int, int] = {}

    def changes(self, keys: Settings, role: Role) -> Settings:
        if role is Role.TOWER:
            return {key: self._of_tower(key, value, keys) for key, value in keys.items()}
        found = {key: self._each(key, value) for key, value in keys.items()}
        return found | _lengths(keys) if role is Role.TEXT else found

    def _attention(self) -> tuple[int, int, int]:
        """Two key heads, and more query heads, so that a wrong grouping shows."""
        if self._hidden <= _HIDDEN:
            return self._heads, self._kv, self._hidden
        if not self._heads:
            return 0, 0, _HIDDEN
        if self._text.get("kv_lora_rank"):
            return 4, 4, _HIDDEN
        head = _first(self._text, "head") or self._hidden // self._heads
        tied = self._hidden == self._heads * head
        heads = min(self._heads, 8 if 4 * head == _HIDDEN and not tied else 4)
        kv = heads if self._kv == self._heads else min(self._kv, 2)
        return heads, kv, heads * head if tied else _HIDDEN

    def _each(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {inner: self._each(inner, each) for inner, each in value.items()}
        if isinstance(value, list | tuple):
            small = [self._each(key, each) for each in value]
            # Several end tokens become the one that our tokenizer has.
            return value if small == list(value) else small[:1] if key == "eos_token_id" else small
        if type(value) is not int or value < 0:
            return value
        if _TOKEN.fullmatch(key):
            return self._token(key, value) if self._vocabulary else value
        if "vocab" in key:
            return VOCABULARY if self._vocabulary and value > VOCABULARY else value
        found = self._of_state(key, value) or self._of_attention(key, value) or self._of_mlp(key, value)
        return min(value, found or self._of_other(key, value))

    def _token(self, key: str, value: int) -> int:
        own = {"pad": PAD, "bos": BOS, "eos": EOS}.get(key.partition("_")[0])
        spare = min(FIRST_RESERVED + len(self._reserved), VOCABULARY - 1)
        return self._reserved.setdefault(value, spare) if own is None else own

    def _of_attention(self, key: str, value: int) -> int | None:
        part = sizes.part(key)
        if part == "kv" or key == "num_global_key_value_heads":
            return max(1, min(self._small_heads, value * self._small_kv // max(self._kv, 1)))
        if part == "heads":
            return self._small_heads * (1 if value == self._heads else 2)
        if part == "head" or key.endswith("head_dim") or key == "kv_lora_rank":
            return value
        window = key == "attention_chunk_size" and value == self._text.get("sliding_window")
        # A chunk of attention stays, since llama.cpp takes the published one for granted.
        return WINDOW if window or (sizes.is_window(key) and "chunk" not in key) else None

    def _of_state(self, key: str, value: int) -> int | None:
        """Recurrent layers."""
        text = self._text
        if key == "linear_num_value_heads":
            return 2 if value == text.get("linear_num_key_heads") else 4
        if key in ("mamba_dt_rank", "time_step_rank"):
            return self._small_hidden // 16
        expand = _number(text, "mamba_expand", "expand")
        counts = (*_MAMBA_HEADS, *["num_heads"] * ("state_size" in text))
        if key in (*counts, "mamba_d_ssm"):
            heads = _number(text, *counts)
            head = _number(text, "mamba_d_head", "mamba_head_dim") or (
                (_number(text, "mamba_d_ssm") or expand * self._hidden) // heads
            )
            small = expand * self._small_hidden // head if heads * head == expand * self._hidden else 6
            return small if key in counts else small * head
        return expand * self._small_hidden if _INNER.search(key) and value == expand * self._hidden else None

    def _of_mlp(self, key: str, value: int) -> int | None:
        text = self._text
        if sizes.counts_experts(key):
            chosen = max((each or 0 for name, each in text.items() if sizes.chooses_experts(name)), default=0)
            groups = _number(text, "n_group", "num_expert_group") or 1
            # With one expert for each token the count costs little, and llama.cpp tells models apart by it.
            return value if chosen == 1 else groups * max(4, -(-max(8, 2 * chosen) // groups))
        if not _INNER.search(key) or value <= _HIDDEN:
            return None
        own = [each for name, each in text.items() if _OF_ONE_EXPERT.fullmatch(name) and each]
        routed = any(sizes.counts_experts(name) and each for name, each in text.items())
        if routed and value in (own or [_first(text, "inner")]) and (not own or sizes.part(key) != "inner"):
            return _EXPERT
        return _SHARED if "share" in key else _DENSE

    def _of_other(self, key: str, value: int) -> int:
        if key in _AT_MOST:
            return _AT_MOST[key]
        if sizes.part(key) != "hidden" and (not sizes.is_width(key) or "position" in key):
            return value
        if value and value % self._hidden == 0:
            return value // self._hidden * self._small_hidden
        return value if value <= 2 * _HIDDEN else _SHARED

    def _of_tower(self, key: str, value: Any, keys: Settings) -> Any:
        """It keeps the size of its heads too. What it hands to the language model has that model's width."""
        if type(value) is not int or _TOKEN.fullmatch(key) or "vocab" in key:
            return self._each(key, value) if "token" in key or "vocab" in key else value
        plain = {name.removeprefix("vt_"): each for name, each in keys.items()}
        key, heads = key.removeprefix("vt_"), _first(plain, "heads")
        width = _number(plain, "embed_dim") or hidden_of(plain)
        small = _TOWER_HEADS * (width // heads) if heads else min(width, _EXPERT)
        if sizes.part(key) in ("heads", "kv"):
            return min(value, _TOWER_HEADS)
        if not (sizes.is_width(key) or sizes.part(key) == "hidden") or re.search("position|head|mel", key):
            return value
        if _INNER.search(key):
            return min(value, _TOWER_INNER)
        if value == self._hidden and (value != width or re.search("out|text|proj", key)):
            return self._small_hidden
        return value // width * small if width and value % width == 0 else value


def _lengths(keys: Settings) -> Settings:
    """RoPE's lengths stay, since its frequencies follow from them, unless they mark where it changes."""
    longest = _number(keys, _LONGEST)
    name = "rope_scaling" if keys.get("rope_scaling") else "rope_parameters"
    rope = keys.get(name) or {}
    trained = _number(rope | keys, _TRAINED)
    if "long_factor" in rope and longest > trained > WINDOW:
        found: Settings = (
            {_LONGEST: longest * WINDOW // trained} | {_TRAINED: WINDOW} if _TRAINED in keys else {}
        )
        return found | {name: rope | {_TRAINED: WINDOW}} if _TRAINED in rope else found
    stretched = "yarn" in repr(rope)
    return {_LONGEST: _MOST_POSITIONS} if longest > _MOST_POSITIONS and not stretched else {}


def _flat(keys: Settings) -> Settings:
    """Some architectures keep the sizes of attention and of the MLP one level down."""
    inner = (value for key, value in keys.items() if isinstance(value, dict) and key.endswith("_config"))
    return {key: value for each in (*inner, keys) for key, value in each.items()}


def _first(keys: Settings, part: str) -> int:
    named = sorted(
        (key for key in keys if sizes.part(key) == part), key=lambda key: "swa" in key or "proj" in key
    )
    return _number(keys, *named)


def _number(keys: Settings, *names: str) -> int:
    """The first that is a whole number, or 0."""
    return next((value for value in map(keys.get, names) if type(value) is int and value > 0), 0)
