"""Finding the prompt in a data set's record, in the shapes that people keep them."""

import json
import re
from collections.abc import Iterable
from typing import Any

from farm.job.origin import Origin
from farm.job.prompts import KINDS
from farm.text import did_you_mean, nearest, shown

MOST_PROMPT_FILE_BYTES = 32 * 2**20

_FIELDS = {
    **dict.fromkeys(("text", "prompt", "prompts", "prompt_text"), "text"),
    **dict.fromkeys(("ids", "input_ids", "token_ids", "prompt_token_ids"), "ids"),
    **dict.fromkeys(("chat", "messages", "conversations", "conversation"), "chat"),
    **dict.fromkeys(("system", "system_prompt"), "system"),
    **{name: name for name in ("choices", "tools", "attention_mask")},
}
_LISTS = {
    "chat": '[{"role": "user", "content": "Hello"}]',
    "choices": '[" yes", " no"]',
    "tools": '[{"type": "function", "function": {"name": "add"}}]',
}
_MEDIA = ("image", "images", "image_url", "audio", "audios", "video", "videos", "pixel_values")
#: ShareGPT's names for a message's keys and for its roles.
_KEYS = {"from": "role", "value": "content"}
_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}


def field_named(name: str) -> str | None:
    return _FIELDS.get(re.sub(r"[\s-]+", "_", name.strip().strip("\"'").lower()))


def is_blank(record: dict[str, Any]) -> bool:
    """As are the empty lines of a corpus that has a record for each line."""
    texts = [value for name, value in record.items() if field_named(name) == "text"]
    return len(record) == len(texts) == 1 and texts[0] in ("", None)


def prompt_fields(record: Iterable[tuple[str, Any]], origin: Origin) -> dict[str, Any]:
    """The fields that make the prompt. Others, such as an id or a label, are left alone."""
    fields, others = _sorted_out(record, origin)
    if not any(kind in fields for kind in KINDS):
        # A line of an OpenAI batch file holds a whole request.
        if isinstance(body := others.get("body"), dict):
            return prompt_fields(body.items(), origin)
        guess = next(filter(None, (did_you_mean(name, ("text", "prompt", "chat")) for name in others)), "")
        guess = guess or f" It has {', '.join(map(shown, list(others)[:8]))}." * bool(others)
        raise origin.error(f"no prompt here. Fill in one of `text`, `ids` and `chat`, or remove it.{guess}")
    _check_nothing_is_lost(fields, others, origin)
    fields = {field: _parsed(field, value, origin[field]) for field, value in fields.items()}
    return _as_ids(fields, origin) if "ids" in fields else _as_chat(fields, others.get("completion"))


def _sorted_out(record: Iterable[tuple[str, Any]], origin: Origin) -> tuple[dict[str, Any], dict[str, Any]]:
    """The prompt's fields under the farm's names for them, and the other fields under their own."""
    fields: dict[str, Any] = {}
    others = {}
    for name, value in record:
        field = field_named(name)
        if field is None:
            others[name] = value
        elif value not in (None, ""):
            if field == "text" and isinstance(value, list) and value:
                field = {dict: "chat", int: "ids"}.get(type(value[0]), field)
            if field == "text" and isinstance(value, list):
                raise origin.error(f"{shown(name)} is a list. Give each prompt a record of its own.")
            if field in fields and not _starts(value, fields[field]):
                raise origin.error(f"two fields give the prompt's {field}. Remove or rename {shown(name)}.")
            fields[field] = max(fields[field], value, key=len) if field in fields else value
    return fields, others


def _check_nothing_is_lost(fields: dict[str, Any], others: dict[str, Any], origin: Origin) -> None:
    for name, value in others.items():
        if "choices" not in fields and len(name) == 7 and nearest(name, ["choices"], 0.8):
            raise origin.error(f"unknown field {shown(name)}. Did you mean 'choices'?")
        if name.lower() in _MEDIA and value:
            raise origin.error(
                f"the farm gives a model only text, so {shown(name)} would be lost. Remove it."
            )


def _starts(one: Any, other: Any) -> bool:
    """Whether one list of messages is the start of the other, as `prompt` may be of `messages`."""
    lists = isinstance(one, list) and isinstance(other, list)
    return lists and all(a == b for a, b in zip(one, other, strict=False))


def _parsed(field: str, value: Any, origin: Origin) -> Any:
    """A table holds a list as text."""
    if not isinstance(value, str) or field in ("text", "system"):
        return value
    if field not in _LISTS:
        return [number for number in re.split(r"[\s,;]+", value.strip().strip("[]")) if number]
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        raise origin.error(f"must be a JSON list, as in {_LISTS[field]}.") from None


def _as_ids(fields: dict[str, Any], origin: Origin) -> dict[str, Any]:
    """The ids stand for whatever they were made from. Padding is no part of the prompt."""
    ids, mask = fields["ids"], fields.get("attention_mask")
    if mask is not None and isinstance(ids, list):
        marks = {"0": False, "1": True, "0.0": False, "1.0": True, "False": False, "True": True}
        if not isinstance(mask, list) or len(mask) != len(ids) or not {*map(str, mask)} <= marks.keys():
            raise origin["attention_mask"].error("must have a 0 or a 1 for each id.")
        ids = [token for token, mark in zip(ids, mask, strict=True) if marks[str(mark)]]
    return {"ids": ids} | {name: fields[name] for name in ("choices",) if name in fields}


def _as_chat(fields: dict[str, Any], completion: Any) -> dict[str, Any]:
    fields.pop("attention_mask", None)
    if fields.get("tools") == []:
        del fields["tools"]
    if isinstance(chat := fields.get("chat"), list):
        chat = fields["chat"] = [
            _message(each) for each in chat + (completion if isinstance(completion, list) else [])
        ]
        # Many data sets repeat the first question as `prompt`.
        said = [str(each.get("content")).strip() for each in chat if isinstance(each, dict)]
        if str(fields.get("text")).strip() in said:
            fields.pop("text", None)
    return fields


def _message(message: Any) -> Any:
    """A table gives every message every key, with null for those that it lacks."""
    if not isinstance(message, dict):
        return message
    named = {_KEYS.get(key, key): value for key, value in message.items()}
    if "from" in message:
        named["role"] = _ROLES.get(str(named["role"]), named["role"])
    # `weight` says whether to train on a message, and `refusal` and `annotations` come with API replies.
    unused = ("weight", "refusal", "annotations")
    return {k: v for k, v in named.items() if k == "content" or (v not in (None, []) and k not in unused)}
