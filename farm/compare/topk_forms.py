"""Finds the prompts, positions and tokens in the many layouts of top-k JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from farm.errors import BadInput
from farm.text import shown

_TOKEN_KEYS = ("token", "tok_str")
_VALUE_KEYS = ("logprob", "prob", "probability")
_TOP_KEYS = ("top_logprobs", "top_probs", "probs")
_NUMERAL = re.compile(r"-?\d*[.,]\d+(e-?\d+)?%?")
_STREAMED = "chat.completion.chunk"
_FORMS = (
    'Write a map of token to probability, such as {" the": 0.52}, a list of such maps, or an OpenAI response'
)


@dataclass(frozen=True)
class Written:
    """One position, as the file has it."""

    #: A JSON path, for messages.
    where: str
    entries: list[tuple[str, float]]
    chosen: str | None = None


def prompts_in(value: Any, where: str, label: str = "") -> Iterator[tuple[str, list[Written]]]:
    """Each prompt's name, if it has one, and its positions."""
    if _is_position(value):
        yield label, [_position(value, where)]
    elif isinstance(value, list | tuple) and value:
        if any(map(_is_position, value)):
            yield label, [_position(item, f"{where}[{index}]") for index, item in enumerate(value)]
        elif all(isinstance(item, Mapping) and item.get("object") == _STREAMED for item in value):
            yield from _streamed(value, where, label)
        else:
            for index, item in enumerate(value):
                yield from prompts_in(item, f"{where}[{index}]", label)
    elif not isinstance(value, Mapping) or not value:
        raise BadInput(f"{where}: expected top-k data, not {shown(str(value))}. {_FORMS}")
    elif "token_logprobs" in value or isinstance(value.get("top_logprobs"), list):
        yield label, _legacy(value, where)
    elif isinstance(value.get("content"), list):
        steps = enumerate(value["content"])
        yield label, [_step(step, f"{where}.content[{index}]") for index, step in steps]
    elif key := next((k for k in ("choices", "logprobs", "completion_probabilities") if k in value), None):
        if not value[key]:
            raise BadInput(f"{where}.{key} is empty. Ask the server for logprobs and top_logprobs")
        yield from prompts_in(value[key], f"{where}.{key}", label)
    else:
        for name, item in value.items():
            yield from prompts_in(
                item, f"{where}[{shown(str(name))}]", f"{label}/{name}" if label else str(name)
            )


def _streamed(chunks: Sequence[Any], where: str, label: str) -> Iterator[tuple[str, list[Written]]]:
    """Each choice's pieces, joined. The first and the last have no tokens."""
    joined: dict[str, list[Written]] = defaultdict(list)
    for index, chunk in enumerate(chunks):
        for choice in chunk["choices"] if isinstance(chunk.get("choices"), list) else ():
            logprobs = choice.get("logprobs") if isinstance(choice, Mapping) else None
            if isinstance(logprobs, Mapping) and logprobs.get("content"):
                for _, positions in prompts_in(logprobs, f"{where}[{index}]"):
                    joined[str(choice.get("index"))] += positions
    return ((label, positions) for positions in joined.values())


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


def _is_position(value: Any) -> bool:
    if isinstance(value, Mapping):
        flat = not any(isinstance(item, Mapping | list | tuple) for item in value.values())
        # Numbers in quotes count here, so that the message can name them.
        numbers = (_is_number(item) or _NUMERAL.fullmatch(str(item)) for item in value.values())
        return _is_step(value) or (flat and any(numbers))
    if isinstance(value, list | tuple) and value:
        return all(_is_entry(item) and not _is_step(item) for item in value)
    return False


def _position(value: Any, where: str) -> Written:
    if _is_step(value) or (isinstance(value, Mapping) and _is_entry(value)):
        return _step(value, where)
    return Written(where, _entries(value, where))


def _entries(value: Any, where: str) -> list[tuple[str, float]]:
    if value is None:
        return []
    if not isinstance(value, Mapping | list | tuple):
        raise BadInput(f"{where}: expected a position's tokens, not {shown(str(value))}. {_FORMS}")
    return [_entry(item, where) for item in (value.items() if isinstance(value, Mapping) else value)]


def _entry(value: Any, where: str) -> tuple[str, float]:
    if isinstance(value, Mapping) and _is_entry(value):
        token, number = _token(value), value[_first(value, _VALUE_KEYS)]
    elif isinstance(value, list | tuple) and len(value) == 2:
        token, number = _text(value[0]), value[1]
    else:
        raise BadInput(f"{where}: expected a token and its probability, not {shown(str(value))}")
    if not _is_number(number) or (isinstance(number, int) and abs(number) > 1e300):
        raise BadInput(
            f"{where}: token {shown(token)} has {shown(str(number))}. Write a number, with no quotes"
        )
    return token, float(number)


def _text(token: Any) -> str:
    # vLLM writes ids so under --return-tokens-as-token-ids.
    return str(token.item() if hasattr(token, "item") else token).removeprefix("token_id:")


def _token(entry: Mapping[str, Any]) -> str:
    text = _text(entry[str(_first(entry, (*_TOKEN_KEYS, "content")))])
    # Parts of a character all have the same text.
    return f"bytes {entry['bytes']}" if entry.get("bytes") and (not text or "\ufffd" in text) else text


def _step(value: Any, where: str) -> Written:
    if not (_is_step(value) or (isinstance(value, Mapping) and _is_entry(value))):
        raise BadInput(f"{where}: expected `token`, `logprob` and `top_logprobs`, not {shown(str(value))}")
    entries = _entries(value.get(_first(value, _TOP_KEYS)), where)
    own = [_entry(value, where)] if not entries and _is_entry(value) else []
    return Written(where, entries or own, _token(value))


def _legacy(value: Mapping[str, Any], where: str) -> list[Written]:
    """The completions API: parallel lists, which start with null when the prompt is echoed."""
    columns = [value.get(key) or [] for key in ("tokens", "token_logprobs", "top_logprobs")]
    if not all(isinstance(c, list) for c in columns) or len({len(c) for c in columns if c}) != 1:
        raise BadInput(f"{where}: tokens, token_logprobs and top_logprobs must be lists of one length")
    count = max(map(len, columns))
    written = []
    for index, (token, own, top) in enumerate(zip(*(c or [None] * count for c in columns), strict=True)):
        here = f"{where}.top_logprobs[{index}]"
        entries = _entries(top or ([(token, own)] if None not in (token, own) else None), here)
        written.append(Written(here, entries, None if token is None else _text(token)))
    return written
