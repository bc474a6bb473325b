"""The tokenizer path: the engine's own ids beside those from tokenizer.json, and its text for those."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from farm_workers.audits.observations import Decoded, Tokenised, TokenizerAudit, read_object
from farm_workers.interface import Prompt, Scorer, Unsupported
from farm_workers.vocabulary import Vocabulary

#: How byte-level and SentencePiece vocabularies spell white space.
_SPACES = str.maketrans("ĠĊĉč▁", " \n\t\r ")
_TEMPLATE_FILES = (
    "chat_template.jinja",
    "chat_template.json",
    "tokenizer_config.json",
    "*_templates/*.jinja",
)
#: Tokens to decode in all, from the shortest prompts. An engine that streams takes a step for each.
_MOST_DECODED = 512


def audit_tokenizer(scorer: Scorer, prompts: Mapping[int, Prompt], folder: Path) -> TokenizerAudit:
    dated = writes_date(folder)
    found = tuple(
        Tokenised(
            slot,
            prompt.ids,
            tuple(map(int, scorer.tokenize(prompt))),
            dated and bool(prompt.chat),
            bool(prompt.chat),
        )
        for slot, prompt in prompts.items()
    )
    decoded = tuple(_decoded(scorer, prompts, Vocabulary(folder)))
    shown = {token for one in found if one.ids != one.expected for token in one.ids + one.expected}
    if not shown:
        return TokenizerAudit(found, None, {}, decoded)
    pieces = _pieces(folder)
    texts = {token: pieces[token].translate(_SPACES) for token in sorted(shown & pieces.keys())}
    return TokenizerAudit(found, _bos(folder, pieces), texts, decoded)


def writes_date(folder: Path) -> bool:
    """Whether the model's chat template may write today's date, which the farm holds fixed."""
    files = (file for pattern in _TEMPLATE_FILES for file in folder.glob(pattern))
    return any(b"strftime_now" in file.read_bytes() for file in files if file.is_file())


def _decoded(scorer: Scorer, prompts: Mapping[int, Prompt], vocabulary: Vocabulary) -> Iterator[Decoded]:
    room = _MOST_DECODED
    with suppress(Unsupported):
        for slot, prompt in sorted(prompts.items(), key=lambda pair: len(pair[1].ids)):
            if prompt.text and (ids := vocabulary.spelling(prompt.ids, prompt.text)) and len(ids) <= room:
                room -= len(ids)
                yield Decoded(slot, prompt.text, scorer.detokenize(ids))


def _pieces(folder: Path) -> dict[int, str]:
    """Read as plain JSON, since the target's environment need not have `tokenizers`."""
    tokenizer = read_object(folder / "tokenizer.json")
    vocabulary = tokenizer.get("model", {}).get("vocab", {})
    if isinstance(vocabulary, dict):
        pieces = {token: piece for piece, token in vocabulary.items()}
    else:
        pieces = {token: piece for token, (piece, _) in enumerate(vocabulary)}
    return pieces | {added["id"]: added["content"] for added in tokenizer.get("added_tokens", ())}


def _bos(folder: Path, pieces: Mapping[int, str]) -> int | None:
    named = read_object(folder / "tokenizer_config.json").get("bos_token")
    text = named.get("content") if isinstance(named, dict) else named
    declared = read_object(folder / "config.json").get("bos_token_id")
    fallback = declared if isinstance(declared, int) else None
    return next((token for token, piece in pieces.items() if piece == text), fallback)
