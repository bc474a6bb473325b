"""The spellings that a job accepts for each kind of value."""

import math
import re
from collections.abc import Mapping
from typing import Any

from farm.engines import engine_names, traits
from farm.job.document import MOST_LEVELS, Bare
from farm.text import shown, unknown
from farm_workers.arithmetic import ARITHMETICS
from farm_workers.devices import DEVICES
from farm_workers.interface import PATHS

_DTYPES = {
    "float64": ("fp64", "f64", "double"),
    "float32": ("fp32", "f32", "float", "single"),
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
}
_BYTES = {
    prefix + suffix: (1024 if "i" in suffix else 1000) ** power
    for power, prefix in enumerate("kmgt", 1)
    for suffix in ("", "b", "i", "ib")
} | {"": 1, "b": 1}
_SECONDS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_AMOUNT = re.compile(r"(\d+(?:\.\d+)?(?:e\+?\d{1,2})?) *([a-z]*) *")


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value in ("", "~", "null", "Null", "NULL"))


def listed(value: Any) -> Any:
    """One item may be written without its list."""
    return [value] if isinstance(value, str | dict) else value


def word(value: Any) -> str:
    """A name or a path. Unlike in a prompt, the spaces around it mean nothing."""
    if isinstance(value, dict | list | tuple | bool):
        raise ValueError("must be a single name. If it has `: ` or brackets in it, put it in quotes.")
    text = "" if value is None else str(value).strip()
    if not text:
        raise ValueError("is empty. Give it a value, or remove it.")
    if len(text) > 4096 or re.search("[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise ValueError("must be one line of at most 4,096 printable characters.")
    return text


def spelled(what: str, value: Any, spellings: Mapping[str, tuple[str, ...]]) -> str:
    """The proper name for a value, whatever its case and punctuation."""
    written = word(value)
    for name, others in spellings.items():
        if _squashed(written) in (_squashed(name), *others):
            return name
    raise ValueError(unknown(what, written, spellings))


def _squashed(text: str) -> str:
    return re.sub(r"[\s._-]", "", text.lower())


def dtype(value: Any) -> str:
    written = word(value).removeprefix("torch.")
    if written.lower() in ("auto", "default"):
        raise ValueError("leave `dtype` out to get the engine's own default.")
    if re.match(r"i?q\d", written.lower()):
        raise ValueError(f"{shown(written)} is a quantisation. Write `quant: {written.lower()}`.")
    return spelled("dtype", written, _DTYPES)


def engine(value: Any) -> str:
    if re.fullmatch(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*", word(value)):
        return word(value)
    try:
        return spelled("engine", value, {name: traits(name).spellings for name in engine_names()})
    except ValueError as error:
        plug_in = "For another engine, install its plug-in, or name your own class as module:Class."
        raise ValueError(f"{error} {plug_in}") from None


def device(value: Any) -> str:
    name, numbered, _ = word(value).partition(":")
    found = spelled("device", name, {name: each.spellings for name, each in DEVICES.items()})
    if numbered:
        raise ValueError(f"write `{found}`: the farm picks a free GPU. `gpus` says how many.")
    return found


def arithmetic(value: Any) -> str:
    return spelled("arithmetic", value, dict.fromkeys(ARITHMETICS, ()))


def path_name(value: Any) -> str:
    return spelled("path", value, {**dict.fromkeys((*PATHS, "all"), ()), "tokenizer": ("tokeniser",)})


def memory(value: Any) -> int:
    match = _AMOUNT.fullmatch(word(value).lower())
    if not match or match[2] not in _BYTES or not 2**20 <= float(match[1]) * _BYTES[match[2]] < 2**60:
        raise ValueError("must be a size of at least 1MiB, with its unit, such as 16GB or 512MiB.")
    return int(float(match[1]) * _BYTES[match[2]])


def seconds(value: Any) -> float:
    written = word(value).lower()
    parts = _AMOUNT.findall(written)
    units = [unit for _, unit in parts]
    if not _AMOUNT.sub("", written) and set(units) <= set(_SECONDS) and (len(units) == 1 or all(units)):
        total = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
        if 0 < total <= 365 * 86400:
            return total
    raise ValueError("must be a time above 0 and up to a year, such as 90 (seconds), 10m or 1h30m.")


def strings(value: Any) -> dict[str, str]:
    """Environment variables or labels, as text. No message shows one: they may be secrets."""
    if not isinstance(value, dict):
        raise ValueError("must be a mapping, as in {NAME: value}.")
    result = {}
    for name, item in value.items():
        if not re.fullmatch(r"[^\s=:\x00]+", str(name)):
            raise ValueError("a name has a space, `=` or `:` in it. Write `NAME: value`, with the space.")
        if isinstance(item, dict | list) or re.search("[\x00\ud800-\udfff]", str(item)):
            raise ValueError(f"the value of {name} must be one piece of text. Put it in quotes.")
        result[str(name)] = str(item).lower() if isinstance(item, bool) else "" if item is None else str(item)
    return result


def secret_name(value: Any) -> str:
    """No message shows it, since it may be the secret itself, written in the wrong place."""
    if not isinstance(value, str) or not re.fullmatch(r"[\w.-]+", value):
        raise ValueError(
            "must be the name of a variable or an option, as in [LICENCE]. Its value goes in `env`."
        )
    return value.removeprefix("env.").removeprefix("options.").removeprefix("generate_options.").lstrip("-")


def json_value(value: Any, depth: int = 0) -> Any:
    """An engine's option, with bare scalars given their types."""
    if depth > MOST_LEVELS:
        raise ValueError(f"nested deeper than the limit of {MOST_LEVELS} levels. Flatten it.")
    if isinstance(value, Bare):
        value = _typed(value)
    if isinstance(value, dict):
        return {str(key): json_value(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item, depth + 1) for item in value]
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise ValueError(
        "must hold only what JSON can: text, finite numbers, booleans, null, lists and mappings."
    )


def _typed(bare: Bare) -> Any:
    lower = bare.lower()
    if is_null(bare):
        return None
    if lower in ("true", "yes", "on", "false", "no", "off"):
        return lower in ("true", "yes", "on")
    if re.fullmatch(r"[-+]?(\d+(_\d+)*|0x[0-9a-f]+)", lower, re.ASCII):
        return int(lower, 16 if "x" in lower else 10)
    if re.fullmatch(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)(e[-+]?\d+)?", lower, re.ASCII):
        return float(lower)
    return math.nan if lower.lstrip("+-") in (".inf", ".nan") else str(bare)
