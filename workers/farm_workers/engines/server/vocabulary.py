"""Finds a token's id from its text, for servers that give only that."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from farm_workers.interface import Refused
from farm_workers.logprobs import Token

#: A byte-level tokenizer writes these bytes as themselves, and the others, in order, from U+0100 on.
_PRINTED = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTED} | {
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

    @cached_property
    def plain_token(self) -> int | None:
        """One that is a whole character and ends nothing."""
        return next(iter(self._by_text.get("a", ())), None) if self._file.exists() else None

    @cached_property
    def _by_text(self) -> Mapping[str, list[int]]:
        try:
            tokenizer = json.loads(self._file.read_bytes())
        except FileNotFoundError:
            raise Refused(
                "the server names tokens by their text, and the model has no tokenizer.json"
            ) from None
        pieces = tokenizer["model"]["vocab"]
        # A unigram model lists its pieces in order, each with a score.
        numbered = pieces.items() if isinstance(pieces, dict) else ((p[0], n) for n, p in enumerate(pieces))
        byte_level = "ByteLevel" in json.dumps([tokenizer.get("pre_tokenizer"), tokenizer.get("decoder")])
        spelled = {number: _bytes_of(piece, byte_level=byte_level) for piece, number in numbered}
        spelled |= {each["id"]: each["content"].encode() for each in tokenizer.get("added_tokens", ())}
        found = defaultdict(list)
        for number, spelling in spelled.items():
            text = spelling.decode(errors="replace")
            # As `farm_workers.logprobs` names a part of a character.
            found[f"bytes {list(spelling)}" if "\ufffd" in text else text].append(number)
        return found


def _bytes_of(piece: str, *, byte_level: bool) -> bytes:
    if byte_level and all(character in _BYTES for character in piece):
        return bytes(_BYTES[character] for character in piece)
    if single := re.fullmatch("<0x([0-9A-F]{2})>", piece):
        return bytes.fromhex(single[1])
    return piece.replace("▁", " ").encode()
