"""How a model's tokens are spelt, read as plain JSON: a target's environment need not have `tokenizers`."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from farm_workers.interface import Refused
from farm_workers.logprobs import Token

#: A byte-level tokenizer writes these bytes as themselves, and the others, in order, from U+0100 on.
_PRINTED = [*range(33, 127), *range(161, 173), *range(174, 256)]
BYTE_LETTERS = {chr(byte): byte for byte in _PRINTED} | {
    chr(256 + place): byte for place, byte in enumerate(sorted(set(range(256)).difference(_PRINTED)))
}


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "tokenizer.json"

    def id_of(self, token: Token) -> int | None:
        """None if several tokens have that text, or none has."""
        if token.id is not None:
            return token.id
        found = self._by_text.get(str(token.text), ())
        return found[0] if len(found) == 1 else None

    def may_be(self, token: Token, token_id: int) -> bool:
        return self.id_of(token) in (None, token_id)

    def spelling(self, ids: Sequence[int], text: str) -> tuple[int, ...] | None:
        """The ids less the special ones, if they spell just this text. A tokenizer may drop or fold some."""
        if not self._tokenizer.get("decoder"):
            return None
        special = {each["id"] for each in self._tokenizer.get("added_tokens", ()) if each.get("special")}
        plain = tuple(token for token in ids if token not in special)
        spelt = b"".join(self._spelled.get(token, b"") for token in plain)
        # SentencePiece puts a space before a text and takes one off again, so the text's own may be lost.
        whole = self._byte_level or not text.startswith(" ")
        exact = spelt == f" {text}".encode() or (spelt == text.encode() and whole)
        return plain if plain and exact else None

    @cached_property
    def plain_token(self) -> int | None:
        """One that is a whole character and ends nothing."""
        return next(iter(self._by_text.get("a", ())), None) if self._file.exists() else None

    @cached_property
    def _tokenizer(self) -> Any:
        try:
            return json.loads(self._file.read_bytes())
        except FileNotFoundError:
            raise Refused(
                "the server names tokens by their text, and the model has no tokenizer.json"
            ) from None

    @cached_property
    def _byte_level(self) -> bool:
        return "ByteLevel" in json.dumps([self._tokenizer.get(part) for part in ("pre_tokenizer", "decoder")])

    @cached_property
    def _spelled(self) -> Mapping[int, bytes]:
        pieces = self._tokenizer["model"]["vocab"]
        # A unigram model lists its pieces in order, each with a score.
        numbered = pieces.items() if isinstance(pieces, dict) else ((p[0], n) for n, p in enumerate(pieces))
        spelled = {number: _bytes_of(piece, byte_level=self._byte_level) for piece, number in numbered}
        added = self._tokenizer.get("added_tokens", ())
        return spelled | {each["id"]: each["content"].encode() for each in added}

    @cached_property
    def _by_text(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for number, spelling in self._spelled.items():
            text = spelling.decode(errors="replace")
            # As `farm_workers.logprobs` names a part of a character.
            found[f"bytes {list(spelling)}" if "\ufffd" in text else text].append(number)
        return found


def _bytes_of(piece: str, *, byte_level: bool) -> bytes:
    if byte_level and all(character in BYTE_LETTERS for character in piece):
        return bytes(BYTE_LETTERS[character] for character in piece)
    if single := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(single[1])
    return piece.replace("▁", " ").encode()
