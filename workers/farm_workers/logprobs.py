"""Finds the prompts, positions and tokens in the many layouts of log-probabilities.

Servers' replies and the files given to `farm compare` are both read here.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from farm_workers.secrets import shortened

#: Servers write this, or less, for a token that they give no probability.
NO_SCORE = -9999.0

_TOKEN_KEYS = ("token", "tok_str", "decoded_token")
_VALUE_KEYS = ("logprob", "prob", "probability")
_TOP_KEYS = ("top_logprobs", "top_probs", "probs")
#: Where a response or one of its choices keeps the scores of what it generated.
_GENERATED_KEYS = ("logprobs", "completion_probabilities")
_CHOICES_KEYS = ("choices", "outputs")
_HOLDS_SCORES = re.compile("logprob|probs|probabilities|logits", re.IGNORECASE)
_NUMERAL = re.compile(r"-?\d*[.,]\d+(e-?\d+)?%?")
_STREAMED = "chat.completion.chunk"
_MANY = 1000
_FORMS = (
    'Write a map of token to probability, such as {" the": 0.52}, a list of such maps, or an OpenAI response'
)


class Unreadable(Exception):
    """The message has the place, as a JSON path, and the fix."""


class Token(NamedTuple):
    """At least one of the two is known. A bare key such as "262" may be either, and counts as text."""

    id: int | None
    text: str | None


@dataclass(frozen=True)
class Written:
    """One position, as the file has it."""

    #: A JSON path, for messages.
    where: str
    entries: list[tuple[Token, float]]
    #: The token that came next, where the file says.
    chosen: Token | None = None
    #: Its score, where the file gives that apart from the list.
    own: float | None = None


@dataclass(frozen=True)
class ScoredSequence:
    """One prompt, or what was generated after it, or both."""

    label: str
    positions: list[Written]
    #: True if it starts at the prompt's start. Position i then has the scores after token i.
    echoed: bool = False
    #: The prompt's first token, which has no scores.
    first: Token | None = None


def prompts_in(value: Any, where: str, label: str = "") -> Iterator[ScoredSequence]:
    if _is_position(value):
        yield ScoredSequence(label, [_position(value, where)])
    elif isinstance(value, list | tuple) and value:
        if any(map(_is_position, value)):
            yield _sequence(label, [_position(item, f"{where}[{index}]") for index, item in enumerate(value)])
        elif all(isinstance(item, Mapping) and item.get("object") == _STREAMED for item in value):
            yield from _streamed(value, where, label)
        else:
            for index, item in enumerate(value):
                yield from prompts_in(item, f"{where}[{index}]", label)
    elif not isinstance(value, Mapping) or not value:
        raise Unreadable(f"{where}: expected top-k data, not {_brief(value)}. {_FORMS}")
    else:
        yield from _prompts_in_mapping(value, where, label)


def _prompts_in_mapping(value: Mapping[str, Any], where: str, label: str) -> Iterator[ScoredSequence]:
    if isinstance(value.get("error"), Mapping) and "message" in value["error"]:
        raise Unreadable(f"{where} is a server's error, with no scores: {_brief(value['error']['message'])}")
    if "token_logprobs" in value or isinstance(value.get("top_logprobs"), list):
        _refuse_other_scores(value, where, "token_logprobs", "top_logprobs")
        yield _sequence(label, _legacy(value, where))
    elif isinstance(value.get("content"), list):
        _refuse_other_scores(value, where)
        yield ScoredSequence(
            label, [_step(step, f"{where}.content[{n}]") for n, step in enumerate(value["content"])]
        )
    elif isinstance(value.get("meta_info"), Mapping):
        yield _sglang(value["meta_info"], f"{where}.meta_info", label)
    elif _first(value, (*_CHOICES_KEYS, *_GENERATED_KEYS, "prompt_logprobs")):
        yield from _response(value, where, label)
    else:
        for name, item in value.items():
            yield from prompts_in(item, f"{where}[{_brief(name)}]", f"{label}/{name}" if label else str(name))


def _sequence(label: str, positions: list[Written], fewest: int = 2) -> ScoredSequence:
    """An echoed prompt starts with an empty entry, since nothing predicts its first token."""
    if len(positions) >= fewest and not positions[0].entries:
        return ScoredSequence(label, positions[1:], echoed=True, first=positions[0].chosen)
    return ScoredSequence(label, positions)


def _response(
    value: Mapping[str, Any], where: str, label: str, prompt: ScoredSequence | None = None
) -> Iterator[ScoredSequence]:
    """A whole response or one of its choices. Either may hold the prompt's scores."""
    key = next((key for key in (*_CHOICES_KEYS, *_GENERATED_KEYS) if value.get(key)), None)
    _refuse_other_scores(value, where, "prompt_logprobs", key)
    if value.get("prompt_logprobs"):
        listed = _with_ids(
            value["prompt_logprobs"], value.get("prompt_token_ids"), f"{where}.prompt_logprobs"
        )
        prompt = _sequence(label, listed, fewest=1)
    if key is None and prompt is None:
        empty = _first(value, (*_CHOICES_KEYS, *_GENERATED_KEYS, "prompt_logprobs"))
        raise Unreadable(
            f"{where}.{empty or 'logprobs'} is empty. Ask the server for logprobs and top_logprobs"
        )
    if key is None:
        yield from filter(None, [prompt])
        return
    inner, where = value[key], f"{where}.{key}"
    if key in _CHOICES_KEYS and isinstance(inner, list) and prompt:
        for index, choice in enumerate(inner):
            yield from _response(
                choice if isinstance(choice, Mapping) else {}, f"{where}[{index}]", label, prompt
            )
    elif isinstance(inner, list) and value.get("token_ids") and all(map(_is_position, inner)):
        yield _joined(prompt, ScoredSequence(label, _with_ids(inner, value["token_ids"], where)))
    else:
        yield from (_joined(prompt, each) for each in prompts_in(inner, where, label))


def _joined(prompt: ScoredSequence | None, rest: ScoredSequence) -> ScoredSequence:
    if prompt is None:
        return rest
    if not rest.echoed:
        return replace(prompt, positions=prompt.positions + rest.positions)
    # The prompt is given twice. `prompt_logprobs` has the ids, and the echo has the tokens that were chosen.
    merged = []
    for own, echo in zip(prompt.positions, rest.positions, strict=False):
        if not {number for _, number in echo.entries if number > NO_SCORE} <= {n for _, n in own.entries}:
            raise Unreadable(f"{echo.where} and {own.where} give different scores for one position")
        merged.append(replace(own, chosen=own.chosen or _fuller(echo.chosen, own.entries)))
    return replace(rest, positions=merged + rest.positions[len(merged) :], first=prompt.first or rest.first)


def _with_ids(listed: Any, ids: Any, where: str) -> list[Written]:
    """Positions, with a list of the tokens that were chosen if there is one."""
    if not isinstance(listed, list) or (ids and not (isinstance(ids, list) and len(ids) == len(listed))):
        raise Unreadable(f"{where} must be a list, with one entry for each token")
    positions = [_position(item, f"{where}[{index}]") for index, item in enumerate(listed)]
    if not ids:
        return positions
    return [
        replace(p, chosen=_fuller(Token(id_, None), p.entries)) for p, id_ in zip(positions, ids, strict=True)
    ]


def _fuller(token: Token | None, entries: Sequence[tuple[Token, float]]) -> Token | None:
    """The listed token that this one stands for, which may have both an id and a text."""
    if token is None:
        return None
    same = [t for t, _ in entries if (t.text == token.text if token.id is None else t.id == token.id)]
    return same[0] if len(same) == 1 else token


def _refuse_other_scores(value: Mapping[str, Any], where: str, *read: str | None) -> None:
    """Two replies must never be called identical for a field that was not looked at."""
    for key, item in value.items():
        if key not in read and item and isinstance(item, Mapping | list) and _HOLDS_SCORES.search(str(key)):
            raise Unreadable(f"{where}.{key} holds scores too, in a form that is not read. Remove it")


def _sglang(info: Mapping[str, Any], where: str, label: str) -> ScoredSequence:
    """Each entry is [log-probability, id, text]."""
    keys = [f"{part}_{kind}_logprobs" for part in ("input", "output") for kind in ("token", "top")]
    _refuse_other_scores(info, where, *keys)
    positions = []
    try:
        for own_key, top_key in (keys[:2], keys[2:]):
            own = info.get(own_key) or []
            for index, (step, top) in enumerate(
                zip(own, info.get(top_key) or [None] * len(own), strict=True)
            ):
                listed = top or ([] if step[0] is None else [step])
                entries = [(Token(int(id_), text), float(number)) for number, id_, text in listed]
                chosen = Token(int(step[1]), step[2])
                positions.append(Written(f"{where}.{top_key}[{index}]", entries, chosen, _number(step[0])))
    except (TypeError, ValueError, LookupError):
        raise Unreadable(f"{where}: expected [logprob, id, text] entries, in lists of one length") from None
    return _sequence(label, positions)


def _streamed(chunks: Sequence[Any], where: str, label: str) -> Iterator[ScoredSequence]:
    """Each choice's pieces, joined. The first and the last have no tokens."""
    joined: dict[str, list[Written]] = defaultdict(list)
    for index, chunk in enumerate(chunks):
        _refuse_other_scores(chunk, f"{where}[{index}]")
        for choice in chunk["choices"] if isinstance(chunk.get("choices"), list) else ():
            logprobs = choice.get("logprobs") if isinstance(choice, Mapping) else None
            if isinstance(logprobs, Mapping) and logprobs.get("content"):
                for piece in prompts_in(logprobs, f"{where}[{index}]"):
                    joined[str(choice.get("index"))] += piece.positions
    return (ScoredSequence(label, positions) for positions in joined.values())


def _brief(value: Any) -> str:
    return repr(shortened(str(value), 40))


def _number(value: Any) -> float | None:
    return value if type(value) is float else None


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and not isinstance(value, bool) and getattr(value, "size", 1) == 1


def _first(value: Any, keys: tuple[str, ...]) -> str | None:
    return next((key for key in keys if key in value), None) if isinstance(value, Mapping) else None


def _is_step(value: Any) -> bool:
    """A generated token, with the alternatives to it."""
    top = _first(value, _TOP_KEYS)
    return bool(top and isinstance(value[top], list) and _first(value, (*_TOKEN_KEYS, "content")))


def _is_entry(value: Any) -> bool:
    if isinstance(value, Mapping):
        token = _first(value, _TOKEN_KEYS)
        return bool(token and isinstance(value[token], str | int) and _first(value, _VALUE_KEYS))
    return isinstance(value, list | tuple) and len(value) == 2 and _is_number(value[1])


def _is_ranked(value: Any) -> bool:
    """vLLM's own form of a position: a map from ids to {logprob, rank, decoded_token}."""
    if not (isinstance(value, Mapping) and value):
        return False
    key, item = next(iter(value.items()))
    return str(key).isdecimal() and isinstance(item, Mapping) and "logprob" in item and "token" not in item


def _is_position(value: Any) -> bool:
    if _is_ranked(value):
        return True
    if isinstance(value, Mapping):
        flat = not any(isinstance(item, Mapping | list | tuple) for item in value.values())
        # Numbers in quotes count here, so that the message can name them.
        numbers = (_is_number(item) or _NUMERAL.fullmatch(str(item)) for item in value.values())
        return _is_step(value) or (flat and any(numbers))
    if isinstance(value, list | tuple) and value:
        return all(not _is_step(item) and _is_entry(item) for item in value)
    return False


def _position(value: Any, where: str) -> Written:
    if _is_ranked(value):
        return _ranked(value, where)
    if _is_step(value) or (isinstance(value, Mapping) and _is_entry(value)):
        return _step(value, where)
    return Written(where, _entries(value, where))


def _ranked(value: Mapping[Any, Any], where: str) -> Written:
    try:
        entries = [(Token(int(id_), e.get("decoded_token")), float(e["logprob"])) for id_, e in value.items()]
        # A token from beyond the top k is listed only because it is the one that came next.
        beyond = [
            t for (t, _), e in zip(entries, value.values(), strict=True) if (e.get("rank") or 0) > len(value)
        ]
    except (TypeError, ValueError, LookupError, AttributeError):
        raise Unreadable(f"{where}: expected a `logprob` for each token's id, not {_brief(value)}") from None
    return Written(where, entries, next(iter(beyond), None))


def _entries(value: Any, where: str) -> list[tuple[Token, float]]:
    if value is None:
        return []
    if not isinstance(value, Mapping | list | tuple):
        raise Unreadable(f"{where}: expected a position's tokens, not {_brief(value)}. {_FORMS}")
    if len(value) > _MANY and not isinstance(value, Mapping):
        # Whole rows have ids, and the checks below would take a second for each.
        with suppress(TypeError, ValueError, LookupError):
            return [(Token(int(item["id"]), item["token"]), float(item["logprob"])) for item in value]
    return [_entry(item, where) for item in (value.items() if isinstance(value, Mapping) else value)]


def _entry(value: Any, where: str) -> tuple[Token, float]:
    if isinstance(value, list | tuple) and len(value) == 2:
        token, number = token_named(value[0]), value[1]
    elif isinstance(value, Mapping) and _is_entry(value):
        token, number = token_in(value), value[_first(value, _VALUE_KEYS)]
    else:
        raise Unreadable(f"{where}: expected a token and its probability, not {_brief(value)}")
    if type(number) is not float and (
        not _is_number(number) or (isinstance(number, int) and abs(number) > 1e300)
    ):
        name = _brief(token.text or token.id)
        raise Unreadable(f"{where}: token {name} has {_brief(number)}. Write a number, with no quotes")
    return token, float(number)


def token_named(token: Any) -> Token:
    text = str(token.item() if hasattr(token, "item") else token)
    # vLLM writes ids so under --return-tokens-as-token-ids.
    if text.startswith("token_id:") and text[9:].isdecimal():
        return Token(int(text[9:]), None)
    return Token(None, text)


def token_in(entry: Mapping[str, Any]) -> Token:
    id_, text = token_named(entry[str(_first(entry, (*_TOKEN_KEYS, "content")))])
    # Parts of a character all have the same text.
    if text is not None and entry.get("bytes") and (not text or "\ufffd" in text):
        text = f"bytes {entry['bytes']}"
    return Token(entry["id"] if type(entry.get("id")) is int else id_, text)


def _step(value: Any, where: str) -> Written:
    if not (_is_step(value) or (isinstance(value, Mapping) and _is_entry(value))):
        raise Unreadable(f"{where}: expected `token`, `logprob` and `top_logprobs`, not {_brief(value)}")
    entries = _entries(value.get(_first(value, _TOP_KEYS)), where)
    own = [_entry(value, where)] if not entries and _is_entry(value) else []
    return Written(where, entries or own, token_in(value), _number(value.get("logprob")))


def _legacy(value: Mapping[str, Any], where: str) -> list[Written]:
    """The completions API: parallel lists, which start with null when the prompt is echoed."""
    columns = [value.get(key) or [] for key in ("tokens", "token_logprobs", "top_logprobs")]
    if not all(isinstance(c, list) for c in columns) or len({len(c) for c in columns if c}) != 1:
        raise Unreadable(f"{where}: tokens, token_logprobs and top_logprobs must be lists of one length")
    count = max(map(len, columns))
    written = []
    for index, (token, own, top) in enumerate(zip(*(c or [None] * count for c in columns), strict=True)):
        here = f"{where}.top_logprobs[{index}]"
        entries = _entries(top or ([(token, own)] if None not in (token, own) else None), here)
        written.append(Written(here, entries, None if token is None else token_named(token), _number(own)))
    return written
