"""One prompt, as a job or a prompt file writes it. Its text is never changed."""

import re
from typing import Any

from farm.job.document import Bare
from farm.job.entries import PromptEntry
from farm.job.origin import Origin
from farm.text import did_you_mean, shown

KINDS = ("text", "ids", "chat")
_KEYS = (*KINDS, "choices")
_MESSAGE_KEYS = ("role", "content", "name")
_QUOTE = "If it is part of the prompt, put the whole text in quotes."


def read_prompt(data: Any, origin: Origin) -> PromptEntry:
    if isinstance(data, list | tuple):
        raise origin.error(f"this is a list. For token ids, write `ids: [1, 2, 3]`. {_QUOTE}")
    if not isinstance(data, dict):
        return PromptEntry(text=_text(data, origin), where=str(origin))
    _check_keys(data, (*_KEYS, "file"), origin)
    if sum(kind in data for kind in KINDS) != 1 or "file" in data:
        raise origin.error("a prompt takes exactly one of `text`, `ids` and `chat`.")
    if "ids" in data and "choices" in data:
        raise origin["choices"].error("choices follow `text` or `chat`. With ids, list each whole sequence.")
    return PromptEntry(
        text=_text(data["text"], origin["text"]) if "text" in data else None,
        ids=_ids(data["ids"], origin["ids"]) if "ids" in data else None,
        chat=_chat(data["chat"], origin["chat"]) if "chat" in data else None,
        choices=_choices(data["choices"], origin["choices"]) if "choices" in data else (),
        where=str(origin),
    )


def _check_keys(data: dict[Any, Any], known: tuple[str, ...], origin: Origin) -> None:
    for key in map(str, data):
        if key not in known:
            guess = did_you_mean(key, known) or f" The keys are {', '.join(known)}."
            place = Origin(origin.file, origin.base, line=origin[key].line, key=origin.key)
            raise place.error(f"unknown key {shown(key)}.{guess} {_QUOTE}")


def _text(value: Any, origin: Origin, may_be_empty: bool = False) -> str:
    if value is None or (value == "" and not may_be_empty):
        raise origin.error("is empty. Remove it, or put quotes around text that starts with `#`.")
    if not isinstance(value, str):
        raise origin.error("must be text. Put it in quotes.")
    if isinstance(value, Bare) and value.clipped:
        raise origin.error(
            f"YAML keeps only {shown(value)}, as `#` starts a comment and `&` an anchor. "
            "Put quotes around the text that you mean."
        )
    if re.search("[\ud800-\udfff]", value):
        raise origin.error("holds half of a surrogate pair, which is not a character. Remove the escape.")
    return str(value)


def _ids(value: Any, origin: Origin) -> tuple[int, ...]:
    if not isinstance(value, list | tuple) or not value:
        raise origin.error("must be a list of at least one token id, as in [1, 5, 9].")
    ids = []
    for index, item in enumerate(value):
        if type(item) is int and item >= 0:
            ids.append(item)
        # A spreadsheet or a data frame writes 5 as 5.0.
        elif number := re.fullmatch(r"([0-9]{1,18})(\.0*)?", str(item)):
            ids.append(int(number[1]))
        else:
            raise origin[index].error(
                f"{shown(str(item))} is not a token id. Use whole numbers from 0 up, with commas between."
            )
    return tuple(ids)


def _chat(value: Any, origin: Origin) -> tuple[dict[str, str], ...]:
    example = "as in [{role: user, content: Hello}]"
    if not isinstance(value, list | tuple) or not value:
        raise origin.error(f"must be a list of at least one message, {example}.")
    messages = []
    for index, message in enumerate(value):
        here = origin[index]
        if isinstance(message, dict):
            _check_keys(message, _MESSAGE_KEYS, here)
        if not isinstance(message, dict) or "role" not in message or "content" not in message:
            raise here.error(f"a message needs a role and content, {example}.")
        messages.append({key: _text(text, here[key], key == "content") for key, text in message.items()})
    return tuple(messages)


def _choices(value: Any, origin: Origin) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise origin.error('must be a list of texts, as in [" yes", " no"].')
    return tuple(_text(choice, origin[index]) for index, choice in enumerate(value))
