"""The calls of the flags path: each argument of the model and of `generate` that must not move the logits."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import transformers
from numpy.typing import NDArray

from farm_workers.calls import Call, ending_start, offered
from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.loader import routes_experts
from farm_workers.interface import CHUNK
from farm_workers.torch_facts import to_numpy

#: By the name that it has in a model's signature, a value that should change nothing for these ids.
_NEUTRAL: dict[str, Callable[[Caller, Sequence[int]], Any]] = {
    "attention_mask": lambda caller, ids: caller.tensor([[1] * len(ids)]),
    "position_ids": lambda caller, ids: caller.tensor([range(len(ids))]) + caller.first_position,
    "cache_position": lambda caller, ids: caller.tensor(range(len(ids))),
    "labels": lambda caller, ids: caller.tensor([ids]),
}
#: Version 5 takes these through `**kwargs`, so its signatures do not show them.
_SWITCHES = ("use_cache=False", "use_cache=True", "output_hidden_states=True", "output_attentions=True")
_KEEPING = ("logits_to_keep", "num_logits_to_keep")
#: What `generate` is given, by a name for the call. A version that lacks a setting does not get that call.
_GENERATING: dict[str, dict[str, Any]] = {
    "use_cache=False": {"use_cache": False},
    "cache_implementation=static": {"cache_implementation": "static"},
    "prefill_chunk_size": {"prefill_chunk_size": CHUNK},
    "num_return_sequences": {"num_return_sequences": 2, "do_sample": True},
}


def flag_calls(caller: Caller) -> dict[str, Call]:
    def takes(name: str) -> bool:
        return bool(caller.accepts & {name, "kwargs"})

    calls: dict[str, Call] = {}
    for switch in _SWITCHES:
        name, value = switch.split("=")
        calls[switch] = offered(partial(_switched, caller, name, value == "True"), takes(name))
    if routes_experts(caller.config.to_dict()):
        name = "output_router_logits"
        calls[f"{name}=True"] = offered(partial(_switched, caller, name, True), takes(name))
    calls["return_dict=False"] = partial(_as_tuple, caller)
    for name in _NEUTRAL:
        # Version 5 has no use for `cache_position`, but still lets older programs pass it.
        named = takes(name) if name == "cache_position" else name in caller.accepts
        calls[name] = offered(partial(_neutral, caller, name), named)
    calls["inputs_embeds"] = offered(partial(_embedded, caller), "inputs_embeds" in caller.accepts)
    keeping = next((name for name in _KEEPING if name in caller.accepts), "")
    calls["logits_to_keep"] = offered(partial(_last_rows, caller, keeping), keeping)
    calls["attention_mask of four dimensions"] = offered(
        partial(_additive, caller), caller.takes_additive_masks
    )
    calls["an empty DynamicCache"] = offered(partial(_empty_cache, caller), caller.only_attends)
    return calls | _generating_calls(caller)


def _generating_calls(caller: Caller) -> dict[str, Call]:
    able, known = caller.network.can_generate(), transformers.GenerationConfig()
    # On a GPU a static cache makes `generate` compile the model again for each prompt's length.
    eager = {"disable_compile": True} if hasattr(known, "disable_compile") else {}
    calls = {
        f"generate with {name}": offered(
            partial(_generate, caller, settings | eager),
            able and all(hasattr(known, key) for key in settings),
        )
        for name, settings in _GENERATING.items()
    }
    # A recurrent state under another name has no length, so `generate` cannot tell what it covers.
    has_length = caller.cache_argument in ("cache", "past_key_values")
    on_cache = offered(partial(_generate_on_cache, caller), able and has_length)
    return calls | {"generate with a cache of the prompt's start": on_cache}


def _switched(caller: Caller, name: str, value: bool, ids: Sequence[int]) -> NDArray[Any]:
    return caller.rows(ids, **{name: value})


def _neutral(caller: Caller, name: str, ids: Sequence[int]) -> NDArray[Any]:
    return caller.rows(ids, **{name: _NEUTRAL[name](caller, ids)})


def _as_tuple(caller: Caller, ids: Sequence[int]) -> NDArray[Any]:
    caller.reset()
    return to_numpy(caller([ids], return_dict=False)[0][0])


def _embedded(caller: Caller, ids: Sequence[int]) -> NDArray[Any]:
    caller.reset()
    with torch.no_grad():
        arguments = {"inputs_embeds": caller.network.get_input_embeddings()(caller.tensor([ids]))}
        # A model that can find each layer's own embeddings only from ids documents that they must be passed.
        for find in filter(
            None, (getattr(m, "get_per_layer_inputs", None) for m in caller.network.modules())
        ):
            if "inputs_embeds" not in inspect.signature(find).parameters:
                arguments["per_layer_inputs"] = find(caller.tensor([ids]))
    return to_numpy(caller(None, **arguments).logits[0])


def _last_rows(caller: Caller, name: str, ids: Sequence[int]) -> NDArray[Any] | None:
    count = len(ids) - ending_start(len(ids))
    return caller.rows(ids, **{name: count}) if count else None


def _additive(caller: Caller, ids: Sequence[int]) -> NDArray[Any] | None:
    if not caller.sees_all(len(ids)):
        return None
    causal = torch.ones(len(ids), len(ids)).tril().bool()
    return caller.rows(ids, attention_mask=caller.additive_mask(causal))


def _empty_cache(caller: Caller, ids: Sequence[int]) -> NDArray[Any]:
    shaped = "config" in inspect.signature(transformers.DynamicCache).parameters
    cache = transformers.DynamicCache(**{"config": caller.network.config} if shaped else {})
    return caller.rows(ids, use_cache=True, **{str(caller.cache_argument): cache})


def _generate(caller: Caller, settings: dict[str, Any], ids: Sequence[int]) -> NDArray[Any] | None:
    return caller.generated(ids, ending_start(len(ids)), **settings)


def _generate_on_cache(caller: Caller, ids: Sequence[int]) -> NDArray[Any] | None:
    """As for the next turn of a chat, or a system prompt that is computed once."""
    start = ending_start(len(ids))
    cached = start // 2
    if not cached or start == len(ids):
        return None
    caller.reset()
    name = str(caller.cache_argument)
    cache = caller.carry(caller([ids[:cached]], use_cache=True), cached, start - cached)[name]
    return caller.generated(ids, start, **{name: cache})
