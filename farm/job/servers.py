"""Checks the keys that make a target a server."""

import re
import shlex
from dataclasses import replace
from urllib.parse import urlsplit

from farm.engines import BUILT_IN, WeightFormat, traits
from farm.job.origin import Origin
from farm.job.schema import TargetKeys
from farm.plan import PlannedTarget
from farm.text import unknown
from farm_workers import kv_caches
from farm_workers.secrets import hide
from farm_workers.traffic.adapters import SEEDED_ADAPTERS

_OPTIONS = ("model", "top_k", "cache", "concurrency", "request_timeout", "key_variable")
_PLACEHOLDERS = ("port", "model", "gguf", "adapter", "seeded_adapters", "threads")
#: With fewer, a near-tie could leave an honest row with too little in common with the reference's.
_FEWEST_TOKENS = 5


def with_server(target: PlannedTarget, keys: TargetKeys, origin: Origin) -> PlannedTarget:
    if keys.hardware and not keys.url:
        raise origin["hardware"].error(
            "names the machine behind a `url`. Otherwise it belongs under `nodes`."
        )
    if not (keys.url or keys.serve):
        if keys.arithmetic:
            raise origin["arithmetic"].error("is for servers. The farm finds a library's by itself.")
        if not traits(target.engine).library:
            raise origin["engine"].error(f"{target.engine} is a server. Give the target a `url`, or `serve`.")
        return target
    key = "url" if keys.url else "serve"
    if keys.url and keys.serve:
        raise origin["serve"].error("`url` names a running server, and `serve` starts one. Keep one of them.")
    if not traits(target.engine).server:
        able = ", ".join(name for name, engine in BUILT_IN.items() if engine.server)
        raise origin[key].error(f"{target.engine} has no server. The engines that have are {able}.")
    if keys.url:
        _check_url(keys, origin)
    else:
        _check_command(str(keys.serve), target.engine, origin["serve"])
    _check_options(target, origin["options"])
    return replace(target, url=keys.url, serve=keys.serve, hardware=keys.hardware, arithmetic=keys.arithmetic)


def _check_url(keys: TargetKeys, origin: Origin) -> None:
    try:
        parts = urlsplit(str(keys.url))
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc or parts.query or parts.fragment:
        raise origin["url"].error(
            "write it as http://HOST:PORT. A key goes in the node's environment, not here."
        )
    for name in ("packages", "python", "gpus", "device"):
        if getattr(keys, name):
            raise origin[name].error("the server behind a `url` is running already, so remove this key.")


def _check_command(command: str, engine: str, origin: Origin) -> None:
    try:
        words = shlex.split(command)
    except ValueError:
        raise origin.error("a quote in the command is not closed.") from None
    named = set(re.findall(r"{([a-z_]+)}", command))
    if strange := sorted(named.difference(_PLACEHOLDERS)):
        raise origin.error(unknown("placeholder", strange[0], _PLACEHOLDERS))
    weights, other = ("gguf", "") if traits(engine).weights is WeightFormat.GGUF else ("model", "gguf")
    if not named >= {"port", weights} or other in named or "127.0.0.1" not in command:
        raise origin.error(
            f"the command needs {{{weights}}}, and `--host 127.0.0.1 --port {{port}}` or the like."
        )
    if "seeded_adapters" in named and (weights != "gguf" or SEEDED_ADAPTERS not in words):
        raise origin.error(f"{SEEDED_ADAPTERS} is for llama-server, and must be a word by itself.")
    if hide(command) != command or any(re.fullmatch("--(api-key|hf-token)(=.*)?", word) for word in words):
        raise origin.error("every user of a node can see a command, so put its secret in the target's `env`.")
    if re.fullmatch(r"\w+=.*", words[0]) or {"&&", "|", ">", ";"}.intersection(words):
        raise origin.error("no shell runs the command. Put variables in `env`, or name a script.")


def _check_options(target: PlannedTarget, origin: Origin) -> None:
    for name, value in target.options.items():
        if name not in _OPTIONS:
            raise origin[name].error(f"{unknown('option', name, _OPTIONS)} A server's own go in its command.")
        least = {"top_k": _FEWEST_TOKENS, "concurrency": 1, "request_timeout": 0.001}.get(name)
        if least is None and not isinstance(value, str):
            raise origin[name].error("must be text. Put it in quotes.")
        if name == "cache" and value not in (types := (*kv_caches.PLAIN[1:], *kv_caches.FORMATS)):
            raise origin[name].error(unknown("type of cache", value, types))
        if (
            least
            and (name, value) != ("top_k", "all")
            and not (type(value) in (int, float) and value >= least)
        ):
            raise origin[name].error(f"must be a number, at least {least}{', or `all`' * (name == 'top_k')}.")
