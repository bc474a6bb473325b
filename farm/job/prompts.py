"""One prompt, as a job or a prompt file writes it. Its text is never changed."""

import json
import re
from contextlib import suppress
from typing import Any

from farm.job import values
from farm.job.document import Bare
from farm.job.entries import PromptEntry
from farm.job.origin import Origin
from farm.text import did_you_mean, shown

KINDS = ("text", "ids", "chat")
_KEYS = (*KINDS, "choices", "system", "tools")
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content", "thinking")
_TEXT_PARTS = ("text", "input_text", "output_text")
_QUOTE = "If it is part of the prompt, put the whole text in quotes."


def read_prompt(data: Any, origin: Origin) -> PromptEntry:
    if isinstance(data, list | tuple):
        raise origin.error(f"this is a list. For token ids, write `ids: [1, 2, 3]`. {_QUOTE}")
    if not isinstance(data, dict):
        return PromptEntry(text=_text(data, origin), where=str(origin))
    _check_keys(data, (*_KEYS, "file", "length"), origin)
    if list(data) == ["length"]:
        if not re.fullmatch("[1-9][0-9]{0,6}", written := re.sub("[,_]", "", str(data["length"]))):
            raise origin["length"].error("must be a number of tokens, under ten million.")
        return PromptEntry(length=int(written), where=str(origin))
    if sum(kind in data for kind in KINDS) != 1 or data.keys() & {"file", "length"}:
        raise origin.error("a prompt takes exactly one of `text`, `ids` and `chat`, or `length` alone.")
    if "ids" in data and "choices" in data:
        raise origin["choices"].error("choices follow `text` or `chat`. With ids, list each whole sequence.")
    text, chat = _text_or_chat(data, origin)
    return PromptEntry(
        text=text,
        ids=_ids(data["ids"], origin["ids"]) if "ids" in data else None,
        chat=chat,
        choices=_choices(data["choices"], origin["choices"]) if "choices" in data else (),
        tools=tuple(_objects(data["tools"], origin["tools"])) if "tools" in data else None,
        where=str(origin),
    )


def _text_or_chat(
    data: dict[Any, Any], origin: Origin
) -> tuple[str | None, tuple[dict[str, Any], ...] | None]:
    """A text that comes with `system` or `tools` becomes a chat."""
    text = _text(data["text"], origin["text"]) if "text" in data else None
    chat = _chat(data["chat"], origin["chat"]) if "chat" in data else None
    for key in ("system", "tools"):
        if key in data and "ids" in data:
            raise origin[key].error("goes with `text` or `chat`. Ids are scored just as they are.")
        if key in data and text is not None:
            text, chat = None, ({"role": "user", "content": text},)
    if chat and "system" in data:
        system = {"role": "system", "content": _content(data["system"], origin["system"])}
        if chat[0]["role"] == "system" and chat[0] != system:
            raise origin["system"].error("the chat starts with another system message. Keep one of the two.")
        chat = (system, *chat[chat[0] == system :])
    return text, chat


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


def _chat(value: Any, origin: Origin) -> tuple[dict[str, Any], ...]:
    example = "as in [{role: user, content: Hello}]"
    if not isinstance(value, list | tuple) or not value:
        raise origin.error(f"must be a list of at least one message, {example}.")
    messages = []
    for index, message in enumerate(value):
        here = origin[index]
        if isinstance(message, dict):
            _check_keys(message, _MESSAGE_KEYS, here)
        if (
            not isinstance(message, dict)
            or "role" not in message
            or not {"content", "tool_calls"} & {*message}
        ):
            raise here.error(f"a message needs a role and content, {example}.")
        # A message that only calls tools has no content, or null.
        whole = message | {"content": message.get("content")}
        messages.append({key: _message_field(key, whole, here[key]) for key in whole})
    return tuple(messages)


def _message_field(key: str, message: dict[str, Any], origin: Origin) -> Any:
    value = message[key]
    if key == "tool_calls":
        calls = _objects(value, origin)
        for function in (call.get("function") for call in calls):
            # The OpenAI API sends arguments as JSON text, and chat templates expect them parsed.
            with suppress(TypeError, LookupError, ValueError):
                function["arguments"] = json.loads(function["arguments"])  # type: ignore[index]
        return calls
    if key != "content":
        return _text(value, origin, may_be_empty=key != "role")
    return "" if "tool_calls" in message and values.is_null(value) else _content(value, origin)


def _content(value: Any, origin: Origin) -> str:
    """Text, or a list of parts, which are joined by line breaks as vLLM joins them."""
    if not isinstance(value, list | tuple):
        return _text(value, origin, may_be_empty=True)
    texts = []
    for index, part in enumerate(value):
        if not isinstance(part, dict):
            raise origin.error("must be text. Put it in quotes.")
        if (kind := str(part.get("type", "text"))) not in _TEXT_PARTS:
            raise origin[index].error(
                f"this part is {shown(kind)}, and the farm gives a model only text, never images or audio. "
                "Remove the part, or this prompt."
            )
        texts.append(_text(part.get("text"), origin[index]["text"], may_be_empty=True))
    return "\n".join(texts)


def _objects(value: Any, origin: Origin) -> list[dict[str, Any]]:
    if not (isinstance(value, list | tuple) and value and all(isinstance(item, dict) for item in value)):
        raise origin.error("must be a list of objects, as the OpenAI API takes them.")
    try:
        return [values.json_value(item) for item in value]
    except ValueError as error:
        raise origin.error(str(error)) from None


def _choices(value: Any, origin: Origin) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        raise origin.error('must be a list of texts, as in [" yes", " no"].')
    return tuple(_text(choice, origin[index]) for index, choice in enumerate(value))
