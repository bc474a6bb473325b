"""Gross faults, tried outright: each switch of the config ignored, defaulted or flipped, and a few more."""

from __future__ import annotations

import copy
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import torch

from farm_workers.interface import Prompt
from farm_workers.signatures import changes
from farm_workers.signatures.arrays import Arrays, centred, narrow
from farm_workers.signatures.sample import Change, Pass, Sampled

Config = dict[str, Any]

#: Each name completes "as if".
_CHANGES: dict[str, Change] = {
    **{
        f"the RoPE base were {factor:g} times the config's": partial(changes.rope_base, size=math.log(factor))
        for factor in (0.01, 0.1, 0.5, 2, 10, 100)
    },
    **{
        f"the norms' epsilon were {factor:g} times the config's": partial(changes.epsilon, size=factor - 1)
        for factor in (0.01, 0.1, 10, 100, 1000)
    },
    "the first token were masked": partial(changes.FirstToken, size=-1e4),
    "GELU were exact, and not the tanh approximation": partial(changes.gelu, approximate="none"),
    "GELU were the tanh approximation": partial(changes.gelu, approximate="tanh"),
}
#: Keys that say nothing about the arithmetic.
_IDLE = ("token_id", "dtype", "dropout", "pdrop", "version", "architectures", "model_type", "initializer")
#: A change under this share of the logits is the reference's own rounding.
_NO_CHANGE = 2e-6


def hypotheses(exact: Sampled, config: Config, prompts: Sequence[Prompt]) -> list[Arrays]:
    """For each prompt, how its logits change under every hypothesis that changes them."""
    plain = list(map(Pass, prompts, exact.tokens(prompts)))
    logits = [rows[0] for rows in exact.rows(plain)]
    found: list[dict[str, Any]] = [{} for _ in prompts]

    def note(name: str, moved: Sequence[Any]) -> None:
        if all(np.isfinite(rows).all() for rows in moved):
            for changed, before, (rows,) in zip(found, logits, moved, strict=True):
                if np.std(difference := centred(rows - before)) > _NO_CHANGE * before.std():
                    changed[name] = difference

    for name, changed in _configs(config, exact.network.config):
        # Many a changed config is invalid, and each architecture has its own way of saying so.
        with suppress(Exception):
            note(name, Sampled(rebuilt(exact.network, changed)).rows(plain))
    biases = changes.biased_modules(exact.network)
    tried = _CHANGES | {f"the bias of `{n}` were dropped": partial(changes.no_bias, name=n) for n in biases}
    rows = iter(exact.rows([one._replace(change=change) for change in tried.values() for one in plain]))
    for name in tried:
        note(name, list(islice(rows, len(plain))))
    return [narrow(changed) for changed in found]


def _configs(config: Config, loaded: Any) -> Iterator[tuple[str, Config]]:
    if config.get("model_type") != loaded.model_type and "text_config" in config:
        config = config["text_config"]
    families = defaultdict(list)
    for path, value in _switches(config):
        name = f"`{'.'.join(path)}`"
        if isinstance(value, bool):
            yield f"{name} were {json.dumps(not value)}", with_key(config, path, not value)
            continue
        without = with_key(config, path)
        default = _resolved(type(loaded), without, path)
        if default != value:
            told = isinstance(default, int | float | str) and "window" not in path[-1]
            shown = f"{default:.10g}" if isinstance(default, float) else default
            yield f"{name} were ignored{f', and {shown} used' * told}", without
            families[(*path[:-1], path[-1].partition("_")[0])].append(path)
        if default is not None and ("window" in path[-1] or "cap" in path[-1]):
            yield f"{name} were ignored", with_key(config, path, None)
    # An engine that does not know a feature ignores all of its keys.
    for paths in families.values():
        if len(paths) > 1:
            names = " and ".join(f"`{'.'.join(path)}`" for path in paths)
            yield f"{names} were ignored", reduce(with_key, paths, config)


def _switches(
    config: Mapping[str, Any], above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in config.items():
        if value is None or key.startswith("_") or any(word in key for word in _IDLE):
            continue
        if not key.endswith("_config"):
            yield (*above, key), value
        if isinstance(value, Mapping) and (key == "text_config" or not key.endswith("_config")):
            yield from _switches(value, (*above, key))


def with_key(config: Config, path: tuple[str, ...], *value: Any) -> Config:
    """A copy with the key set to `value`, or without the key."""
    changed = copy.deepcopy(config)
    place = reduce(dict.__getitem__, path[:-1], changed)
    if value:
        place[path[-1]] = value[0]
    else:
        del place[path[-1]]
    return changed


def _resolved(kind: Any, config: Config, path: tuple[str, ...]) -> Any:
    """The value that transformers fills in, if it says."""
    try:
        filled = kind.from_dict(copy.deepcopy(config)).to_dict()
        return reduce(dict.__getitem__, path, (filled.get("rope_parameters") or {}) | filled)
    except Exception:
        return None


def rebuilt(network: Any, config: Config) -> Any:
    """Another network on the same weights. Raises if it needs a weight that they lack."""
    changed = type(network.config).from_dict(copy.deepcopy(config))
    changed._attn_implementation = "eager"
    changed._experts_implementation = "eager"
    with _weightless():
        other = type(network)(changed).eval()
    weights = network.state_dict(keep_vars=True)
    for name, empty in other.state_dict().items():
        if weights[name].shape != empty.shape:
            raise ValueError(name)
        owner, _, own_name = name.rpartition(".")
        setattr(other.get_submodule(owner), own_name, weights[name])
    if getattr(changed, "tie_word_embeddings", False) > getattr(network.config, "tie_word_embeddings", False):
        other.tie_weights()
    for module in other.modules():
        held = {name: each for name, each in module._buffers.items() if each is not None}
        module._buffers.update({name: each.to(network.device) for name, each in held.items()})
    return other


@contextmanager
def _weightless() -> Iterator[None]:
    """Parameters take no memory, while buffers such as RoPE's frequencies are still worked out."""

    def on_meta(_module: Any, _name: str, parameter: Any) -> Any:
        return None if parameter is None else torch.nn.Parameter(parameter.to("meta"), requires_grad=False)

    with torch.nn.modules.module.register_module_parameter_registration_hook(on_meta):
        yield
