"""Recognises, from the structure of tokenizer.json, which of llama.cpp's tokenizers does the same."""

from __future__ import annotations

from typing import Any

from farm_workers.converter import Config

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

#: The patterns that split a text, in order, and whether a whole word in the vocabulary skips merging.
_NAMES = {
    ((_GPT2,), False): "gpt-2",
    ((r"\p{N}", _GPT2), False): "smollm",
    ((rf"{_WORDS}|\p{{N}}|{_REST}",), False): "qwen2",
    ((rf"{_WORDS}|\p{{N}}{{1,3}}|{_REST}",), True): "llama-bpe",
    ((rf"{_WORDS}|\p{{N}}{{1,3}}|{_REST}",), False): "dbrx",
    ((_TEKKEN,), True): "tekken",
}


def byte_level_name(description: Config) -> str | None:
    """llama.cpp's name for a byte-level BPE's pre-tokenizer, if it has the same one."""
    steps = _steps(description.get("pre_tokenizer"))
    # No GGUF can ask for NFC. Where that changes a text's ids, users meet the same difference.
    normalises = any(step["type"] != "NFC" for step in _steps(description.get("normalizer")))
    if normalises or not _is_plain_bpe(description) or not steps or steps[-1]["type"] != "ByteLevel":
        return None
    patterns = []
    for step in steps:
        if step["type"] == "ByteLevel" and not step.get("add_prefix_space"):
            patterns += [_GPT2] if step.get("use_regex", True) else []
        elif step["type"] == "Digits" and step.get("individual_digits"):
            patterns.append(r"\p{N}")
        elif step["type"] == "Split" and step["behavior"] == "Isolated":
            patterns.append(step["pattern"].get("Regex", ""))
        else:
            return None
    return _NAMES.get((tuple(patterns), bool(description["model"].get("ignore_merges"))))


def splitting_of(name: str) -> tuple[tuple[str, ...], bool] | None:
    """The reverse of `byte_level_name`."""
    return next((splitting for splitting, known in _NAMES.items() if known == name), None)


def sentencepiece_prefix(description: Config) -> bool | None:
    """Whether a SentencePiece-style BPE puts a space before the text; None if it is not one."""
    if not (_is_plain_bpe(description) and description["model"].get("byte_fallback")):
        return None
    escapes = prefix = False
    for step in _steps(description.get("normalizer")) + _steps(description.get("pre_tokenizer")):
        if step == {"type": "Prepend", "prepend": "▁"}:
            prefix = True
        elif step == {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}:
            escapes = True
        elif step["type"] == "Metaspace" and step["replacement"] == "▁" and step.get("split") is False:
            escapes, prefix = True, prefix or step.get("prepend_scheme") != "never"
        else:
            return None
    return prefix if escapes else None


def _is_plain_bpe(description: Config) -> bool:
    model = description["model"]
    affixed = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    return model.get("type", "BPE") == "BPE" and "merges" in model and not affixed


def _steps(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    if step is None:
        return []
    if step["type"] != "Sequence":
        return [step]
    return [
        leaf for inner in step.get("pretokenizers", step.get("normalizers", [])) for leaf in _steps(inner)
    ]
