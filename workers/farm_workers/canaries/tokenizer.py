"""The tokenizer and chat template of every test model that has none of its own.

It is byte-level BPE in 256 ids, so it spells any text, and splits most characters outside ASCII.
"""

from __future__ import annotations

import json
from functools import cache

from farm_workers.vocabulary import BYTE_LETTERS

#: At ids 0 to 3.
_PAD, _BOS, _EOS, _TURN = _SPECIAL = ("<pad>", "<s>", "</s>", "<|turn|>")
#: Only these fit beside the bytes. None depends on how a text is split into words first, since for some
#: architectures transformers splits in its own way. The last joins the two bytes of a character.
_MERGES = (b" |t", b"h|e", b" t|he", b"i|n", b" |a", b"e|r", b"o|n", b"a|t", b"\xc3|\xa9")
#: Control characters, and the first bytes of planes that hold no script. They take the last ids, which some
#: canaries reserve for images.
_RARE = (*(byte for byte in range(32) if byte not in b"\t\n\r"), 0x7F, 0xF1, 0xF2)
_NOT_IN_UTF_8 = (0xC0, 0xC1, *range(0xF5, 0x100))

_TEMPLATE = r"""{{- bos_token -}}
{%- if tools -%}
    {{- '<|turn|>tools\n' -}}
    {%- for tool in tools -%}{{- tool | tojson -}}{{- '\n' -}}{%- endfor -%}
    {{- eos_token -}}
{%- endif -%}
{%- for message in messages -%}
    {{- '<|turn|>' + message['role'] + '\n' + (message['content'] or '') -}}
    {%- for call in message['tool_calls'] or [] -%}
        {{- '\n' + call['function']['name'] + ' ' -}}{{- call['function']['arguments'] | tojson -}}
    {%- endfor -%}
    {{- eos_token -}}
{%- endfor -%}
{%- if add_generation_prompt -%}{{- '<|turn|>assistant\n' -}}{%- endif -%}"""


@cache
def files() -> dict[str, bytes]:
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "pad_token": _PAD,
        "bos_token": _BOS,
        "eos_token": _EOS,
        "unk_token": None,
        "add_bos_token": True,
        "add_eos_token": False,
        "clean_up_tokenization_spaces": False,
        "chat_template": _TEMPLATE,
    }
    parts = {"tokenizer.json": _tokenizer(), "tokenizer_config.json": config}
    return {name: json.dumps(part).encode() for name, part in parts.items()}


def _tokenizer() -> dict[str, object]:
    """In the spelling that old releases of tokenizers read too."""
    merges = [[_spelt(half) for half in merge.split(b"|")] for merge in _MERGES]
    usual = [byte for byte in range(256) if byte not in _RARE + _NOT_IN_UTF_8]
    pieces = [*_SPECIAL, *_spelt(bytes(usual)), *map("".join, merges), *_spelt(bytes(_RARE))]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    start, first, second = (
        {kind: {"id": name, "type_id": 0}}
        for kind, name in (("SpecialToken", _BOS), ("Sequence", "A"), ("Sequence", "B"))
    )
    return {
        "version": "1.0",
        "added_tokens": [{"id": number, "content": text} | flags for number, text in enumerate(_SPECIAL)],
        "normalizer": None,
        "pre_tokenizer": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [start, first],
            "pair": [start, first, second],
            "special_tokens": {_BOS: {"id": _BOS, "ids": [_SPECIAL.index(_BOS)], "tokens": [_BOS]}},
        },
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {piece: number for number, piece in enumerate(pieces)},
            "merges": [" ".join(merge) for merge in merges],
        },
    }


def _spelt(data: bytes) -> str:
    letters = {byte: letter for letter, byte in BYTE_LETTERS.items()}
    return "".join(letters[byte] for byte in data)
