"""How a model's tokens are spelt, read as plain JSON: a target's environment need not have `tokenizers`."""

from __future__ import annotations

import codecs
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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

    def id_of(self, token: Token, *, spaced: bool) -> int | None:
        """None if several tokens may have that text, or none has. `spaced` is from `keeps_spaces`."""
        found = self._ids_of(token, spaced=spaced)
        return found[0] if len(found) == 1 else None

    def keeps_spaces(self, tokens: Iterable[Token]) -> bool:
        """False if their server may have decoded each alone, which drops SentencePiece's first space."""
        named = [token.text for token in tokens if token.id is None and token.text]
        return not named or self._byte_level or any(text[0] == " " and text.strip() for text in named)

    def lacks(self, token: Token) -> bool:
        """Only a plain word counts, since servers write special tokens and lone bytes in many ways."""
        word = (token.text or "").strip()
        return word.isascii() and word.isalnum() and not self._ids_of(token, spaced=False)

    def may_be(self, token: Token, token_id: int) -> bool:
        return token_id in (self._ids_of(token, spaced=False) or [token_id])

    def ids_spelling(self, tokens: Sequence[Token], text: str | None) -> list[int]:
        """A reply's tokens, up to the first whose id is in doubt or that is not what comes next in its text.

        The text shows where a server has dropped a space, or left out a token that ends inside a character.
        """
        ids: list[int] = []
        checked, spaced = text is not None and self.spells, self.keeps_spaces(tokens)
        rest = (text or "").encode(errors="replace")
        for token in tokens:
            found = self._ids_of(token, spaced=spaced)
            if checked and rest:
                fitting = self._fitting(found, rest, is_first=not ids)
                found = list(fitting)
                rest = rest[fitting[found[0]] :] if found else rest
            if len(found) != 1:
                break
            ids += found
        return ids

    def _ids_of(self, token: Token, *, spaced: bool) -> list[int]:
        if token.id is not None:
            return [token.id]
        forms = [str(token.text)] if spaced or self._byte_level else [str(token.text), f" {token.text}"]
        return [each for form in forms for each in self._by_text.get(form, ())]

    def spelling(self, ids: Sequence[int], text: str) -> tuple[int, ...] | None:
        """The ids less the special ones, if they spell just this text. A tokenizer may drop or fold some."""
        if not self._tokenizer.get("decoder"):
            return None
        plain = tuple(token for token in ids if token not in self.special)
        spelt = b"".join(self._spelled.get(token, b"") for token in plain)
        # SentencePiece puts a space before a text and takes one off again, so the text's own may be lost.
        whole = self._byte_level or not text.startswith(" ")
        exact = spelt == f" {text}".encode() or (spelt == text.encode() and whole)
        return plain if plain and exact else None

    @cached_property
    def spells(self) -> bool:
        """Whether a text is just its tokens' pieces, one after another."""
        decoder = json.dumps(self._tokenizer.get("decoder")) if self._file.exists() else ""
        return any(kind in decoder for kind in ("ByteLevel", "ByteFallback", "Metaspace"))

    @cached_property
    def special(self) -> set[int]:
        added = self._tokenizer.get("added_tokens", ()) if self._file.exists() else ()
        return {each["id"] for each in added if each.get("special")}

    @cached_property
    def whole(self) -> set[int]:
        """The tokens that are one or more whole characters, and not special."""
        spelt = (
            token for token, piece in self._spelled.items() if "\ufffd" not in piece.decode(errors="replace")
        )
        return set(spelt) - self.special

    def is_visible(self, token: int) -> bool:
        """Whether a reply that begins with the token must have some text, however it is trimmed."""
        return token in self.whole and bool(self.text_of([token]).strip())

    def id_named(self, text: object) -> int | None:
        return next(iter(self._by_text.get(str(text), ())), None) if self._file.exists() else None

    def id_of_readable_part(self, text: str) -> int | None:
        """For an engine that names a token by its text less any broken character. None if several fit."""
        found = self._by_readable_part.get(text, ())
        return found[0] if len(found) == 1 else None

    @cached_property
    def _by_readable_part(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for token, piece in self._spelled.items():
            found[piece.decode(errors="ignore")].append(token)
        return found

    def text_of(self, ids: Sequence[int], *, special: bool = False) -> str:
        """Parts of characters are left out."""
        shown = (token for token in ids if self.spells and (special or token not in self.special))
        return b"".join(self._spelled.get(token, b"") for token in shown).decode(errors="ignore")

    def pieces(self, ids: Sequence[int]) -> tuple[str | None, ...]:
        """The text that each token completes, and None for a special one. Empty if that is not valid text."""
        if not self.spells:
            return ()
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            found = tuple(
                None if each in self.special else decoder.decode(self._spelled[each]) for each in ids
            )
            decoder.decode(b"", final=True)
        except (UnicodeDecodeError, KeyError):
            return ()
        return found

    def starts_of(self, text: bytes, *, is_first: bool) -> dict[int, int]:
        """The tokens that a reply with this text can go on with, each with the bytes of it that it spells.

        Special tokens spell nothing. A stop string may have cut the last token, and the space before the
        first may have been trimmed.
        """
        return self._fitting(self._spelled, text, is_first=is_first)

    def _fitting(self, tokens: Iterable[int], text: bytes, *, is_first: bool) -> dict[int, int]:
        found = {}
        for token in tokens:
            piece = b"" if token in self.special else self._spelled.get(token, b"")
            for form in (piece.lstrip(), piece) if is_first and not text[:1].isspace() else (piece,):
                if text.startswith(form) or form.startswith(text):
                    found[token] = len(form)
        return found

    def longest_tokens(self, text: bytes) -> list[int]:
        """One way to spell the text, as far as any token can."""
        ids: list[int] = []
        while length := next((n for n in range(min(len(text), 64), 0, -1) if text[:n] in self._by_bytes), 0):
            ids.append(self._by_bytes[text[:length]])
            text = text[length:]
        return ids

    @cached_property
    def _by_bytes(self) -> Mapping[bytes, int]:
        return {piece: token for token, piece in self._spelled.items() if token not in self.special}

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
