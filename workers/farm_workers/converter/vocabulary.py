"""Writes a tokenizer that the converter does not know, if one of llama.cpp's does the same."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from gguf import GGUFWriter, TokenType
from tokenizers import Tokenizer

from farm_workers.converter import Config
from farm_workers.converter.pre_tokenizers import byte_level_name, sentencepiece_prefix
from farm_workers.interface import Refused
from farm_workers.model_files import read_json


def load_tokenizer(file: Path) -> Any:
    try:
        tokenizer = Tokenizer.from_file(str(file))
    except Exception as error:  # tokenizers raises nothing narrower
        raise Refused(f"cannot read {file}: {error}") from error
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def add_tokenizer(writer: GGUFWriter, folder: Path, config: Config, size: int) -> bool:
    """Add the tokenizer, or nothing if there is none that llama.cpp can be told to follow."""
    file = folder / "tokenizer.json"
    if not file.exists():
        return False
    tokenizer, description = load_tokenizer(file), read_json(file)
    pre_tokenizer, prefix = byte_level_name(description), sentencepiece_prefix(description)
    before, after = _framing(tokenizer)
    merges = [m.split(" ") if isinstance(m, str) else m for m in description["model"].get("merges", [])]
    if (pre_tokenizer is None and prefix is None) or not merges or len(before) > 1 or len(after) > 1:
        return False

    tokens, types = _tokens(tokenizer, description, size)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    if pre_tokenizer is not None:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(pre_tokenizer)
        writer.add_token_merges([" ".join(pair) for pair in merges])
    else:
        # llama.cpp joins the pair whose result scores highest, so an early merge needs a high score.
        ranks = {"".join(pair): rank for rank, pair in reversed(list(enumerate(merges)))}
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
        writer.add_add_space_prefix(bool(prefix))

    settings = _settings(folder)
    writer.add_add_bos_token(bool(before))
    writer.add_add_eos_token(bool(after))
    for role, framing, add in (
        ("bos", before, writer.add_bos_token_id),
        ("eos", after, writer.add_eos_token_id),
        ("unk", [], writer.add_unk_token_id),
    ):
        token = framing[0] if framing else _special_id(role, tokenizer, settings, config)
        if token is not None and 0 <= token < size:
            add(token)
    if template := _chat_template(folder, settings):
        writer.add_chat_template(template)
    return True


def _settings(folder: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        if (folder / name).exists():
            settings |= {key: value for key, value in read_json(folder / name).items() if value is not None}
    return settings


def _framing(tokenizer: Any) -> tuple[list[int], list[int]]:
    """The ids that tokenizer.json puts before and after every text."""
    encoding = tokenizer.encode("a")
    text = [place for place, sequence in enumerate(encoding.sequence_ids) if sequence is not None]
    return (encoding.ids[: text[0]], encoding.ids[text[-1] + 1 :]) if text else (encoding.ids, [])


def _tokens(tokenizer: Any, description: Config, size: int) -> tuple[list[str], list[TokenType]]:
    """One token for each logit. Many models have more logits than their tokenizer has tokens."""
    added, model = tokenizer.get_added_tokens_decoder(), description["model"]
    tokens, types = [], []
    for index in range(size):
        token, kind = tokenizer.id_to_token(index), TokenType.NORMAL
        if token is None:
            token, kind = f"[PAD{index}]", TokenType.UNUSED
        elif index in added:
            kind = TokenType.CONTROL if added[index].special else TokenType.USER_DEFINED
        elif model.get("byte_fallback") and re.fullmatch("<0x[0-9A-F]{2}>", token):
            kind = TokenType.BYTE
        tokens.append(token)
        types.append(kind)
    return tokens, types


def _special_id(role: str, tokenizer: Any, settings: Config, config: Config) -> int | None:
    token = settings.get(f"{role}_token")
    text = token.get("content") if isinstance(token, dict) else token
    found = tokenizer.token_to_id(text) if isinstance(text, str) else config.get(f"{role}_token_id")
    if isinstance(found, list) and found:
        found = found[0]
    return found if isinstance(found, int) else None


def _chat_template(folder: Path, settings: Config) -> str | None:
    file = folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
    return template if isinstance(template, str) else None
