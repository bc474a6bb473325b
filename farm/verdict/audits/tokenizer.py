"""Judges a tokenizer audit."""

import calendar
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile

from farm.verdict.audits.outcome import Outcome
from farm_workers.audits.observations import Decoded, Tokenised, TokenizerAudit
from farm_workers.vocabulary import BYTE_LETTERS

Ids = tuple[int, ...]

_DATE_WORDS = {*calendar.month_name[1:], *calendar.month_abbr[1:], *calendar.day_name, *calendar.day_abbr}
_MOST_SHOWN = 6
#: Characters shown on each side of the first difference in a text.
_AROUND = 12
#: Characters shown of each rendering of a chat.
_RENDERED = 120


@dataclass(frozen=True)
class Difference:
    prompt: int
    #: Of the first differing token, among the expected ids.
    position: int
    #: Each run of expected ids, with what the engine has in its place.
    edits: tuple[tuple[Ids, Ids], ...]
    #: doubled BOS, extra BOS or missing BOS.
    bos: str | None
    #: For a chat that is not even the same text: the model's rendering, and the engine's.
    renderings: tuple[str, str] | None = None


def judge_tokenizer(audit: TokenizerAudit) -> Outcome:
    found, count = differences(audit), len(audit.prompts)
    garbled = garbled_texts(audit)
    if not found and not garbled:
        text = f"the ids of {count} prompt{'s' * (count != 1)} match the model's tokenizer.json"
        back = f", and those of {len(audit.decoded)} decode to their text" if audit.decoded else ""
        return Outcome(True, text + back)
    # The first of each kind, so that a BOS fault on every prompt does not hide another.
    firsts = {bool(difference.renderings) or difference.bos: difference for difference in reversed(found)}
    texts = [describe(audit, each) for each in sorted(firsts.values(), key=lambda each: each.prompt)]
    faults = (*texts, *map(describe_text, garbled[:1]))
    if found:
        texts.append(f"{len(found)} of {count} prompts differ")
    if garbled:
        texts += [faults[-1], f"{len(garbled)} of {len(audit.decoded)} texts differ"]
    return Outcome(False, "; ".join(texts), faults=faults)


def differences(audit: TokenizerAudit) -> list[Difference]:
    return [found for prompt in audit.prompts if (found := _difference(audit, prompt))]


def garbled_texts(audit: TokenizerAudit) -> list[Decoded]:
    """An engine may leave in the space that SentencePiece puts first, as a completion's text must."""
    wrong = (one for one in audit.decoded if one.text not in (one.expected, f" {one.expected}"))
    return sorted(wrong, key=lambda one: one.prompt)


def edits(audit: TokenizerAudit) -> set[tuple[Ids, Ids] | tuple[str, str]]:
    """Each substitution that the engine made, in ids or in text."""
    in_ids = {edit for difference in differences(audit) for edit in difference.edits}
    return {*in_ids, *(edit for one in garbled_texts(audit) for edit in _text_edits(one))}


def describe_text(one: Decoded) -> str:
    at = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one.expected, one.text, strict=False))))
    near = slice(max(0, at - _AROUND), at + _AROUND)
    return (
        f"decoding changes the text of prompt {one.prompt}: at character {at} "
        f"the engine gives {one.text[near]!r} for {one.expected[near]!r}"
    )


def _text_edits(one: Decoded) -> list[tuple[str, str]]:
    steps = SequenceMatcher(None, one.expected, one.text, autojunk=False).get_opcodes()
    return [(one.expected[a:b], one.text[c:d]) for kind, a, b, c, d in steps if kind != "equal"]


def describe(audit: TokenizerAudit, difference: Difference) -> str:
    if difference.renderings:
        at = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*difference.renderings, strict=False))))
        start = 0 if at < _RENDERED // 2 else at - _AROUND
        mine, theirs = (_excerpt(each, start) for each in difference.renderings)
        both = f"the engine renders {theirs} where the model's renders {mine}"
        return f"another chat template in prompt {difference.prompt}: {both}"
    wanted, given = (_spelt(audit, ids) for ids in difference.edits[0])
    return (
        f"{difference.bos or 'other ids'} in prompt {difference.prompt}: at position {difference.position} "
        f"the engine gives {given} where the model's tokenizer gives {wanted}"
    )


def _difference(audit: TokenizerAudit, prompt: Tokenised) -> Difference | None:
    def comparable(ids: Ids) -> list[tuple[int, int]]:
        return [(at, token) for at, token in enumerate(ids) if not (prompt.dated and _is_date(audit, token))]

    placed = comparable(prompt.expected)
    wanted, given = tuple(t for _, t in placed), tuple(t for _, t in comparable(prompt.ids))
    if wanted == given:
        return None
    had, has = (len(list(takewhile(lambda token: token == audit.bos, ids))) for ids in (wanted, given))
    found, starts, bos = [], [], None
    if had != has:
        bos = "missing BOS" if has < had else "doubled BOS" if has > 1 else "extra BOS"
        found.append((wanted[:had], given[:has]))
        starts.append(0)
    rest, their_rest = wanted[had:], given[has:]
    # The shared start goes first: a matcher could align a repeated token there with a later one.
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(rest, their_rest, strict=False))))
    rest, their_rest = rest[shared:], their_rest[shared:]
    for kind, start, end, their_start, their_end in SequenceMatcher(None, rest, their_rest).get_opcodes():
        if kind != "equal":
            found.append((rest[start:end], their_rest[their_start:their_end]))
            starts.append(had + shared + start)
    position = placed[starts[0]][0] if starts[0] < len(placed) else len(prompt.expected)
    # Compared without the BOS and white space, which a tokenizer alone can get wrong.
    bare = ["".join(_text(audit, ids).split()) for ids in (wanted[had:], given[has:])]
    if prompt.is_chat and bare[0] != bare[1]:
        renderings = _readable(_text(audit, prompt.expected)), _readable(_text(audit, prompt.ids))
        return Difference(prompt.prompt, position, tuple(found), None, renderings)
    return Difference(prompt.prompt, position, tuple(found), bos)


def _text(audit: TokenizerAudit, ids: Ids) -> str:
    return "".join(audit.texts.get(token, f"<{token}>") for token in ids)


def _readable(pieces: str) -> str:
    """A byte-level vocabulary spells each byte as a letter, so that "°" would show as "Â°"."""
    try:
        return bytes(BYTE_LETTERS.get(letter, ord(letter)) for letter in pieces).decode()
    except ValueError:
        return pieces


def _excerpt(text: str, start: int) -> str:
    return repr(
        "..." * bool(start) + text[start : start + _RENDERED] + "..." * (len(text) > start + _RENDERED)
    )


def _is_date(audit: TokenizerAudit, token: int) -> bool:
    text = audit.texts.get(token, "").strip()
    return text.isdigit() or text in _DATE_WORDS


def _spelt(audit: TokenizerAudit, ids: Ids) -> str:
    shown = [f"{token} {audit.texts[token]!r}" if token in audit.texts else str(token) for token in ids]
    return f"[{', '.join(shown[:_MOST_SHOWN])}{', ...' * (len(ids) > _MOST_SHOWN)}]" if ids else "nothing"
