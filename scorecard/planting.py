"""Changes an engine from outside, as an upgrade that nobody declared would.

This runs in the engine's process, from a `sitecustomize` on the target's PYTHONPATH. It wraps the
library's own loader, so the farm sees an ordinary `transformers` or `llama.cpp` target.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from scorecard.faults import change_in


def into_llama_cpp(**defaults: Any) -> None:
    import llama_cpp

    construct = llama_cpp.Llama.__init__

    @functools.wraps(construct)
    def with_defaults(*args: Any, **kwargs: Any) -> None:
        construct(*args, **(defaults | kwargs))

    llama_cpp.Llama.__init__ = with_defaults


def into_transformers(fault: str = "", kernel: str = "", **defaults: Any) -> None:
    """With no `fault`, each model gets the one that its folder is named after, so one process serves many."""
    import torch
    import transformers

    from scorecard.torch_faults import plant
    from scorecard.torch_kernels import use

    load: Callable[..., Any] = transformers.AutoModelForCausalLM.from_pretrained
    attend = torch.nn.functional.scaled_dot_product_attention

    def load_and_plant(folder: str, **kwargs: Any) -> Any:
        torch.nn.functional.scaled_dot_product_attention = attend
        network, report = load(folder, **(defaults | kwargs))
        if found := change_in(fault or Path(folder).name):
            with torch.no_grad():
                plant(network, *found)
        if kernel:
            use(network, kernel)
        return network, report

    transformers.AutoModelForCausalLM.from_pretrained = load_and_plant


def into_models_by_name(engine: str = "transformers", **chosen: str) -> None:
    """Each model gets the fault that its name holds, or else the one that is `chosen` for it."""

    def fault_of(model: Any) -> tuple[str, float] | None:
        return change_in(chosen.get(model.name, model.name))

    (_into_llama_cpp_models if engine == "llama.cpp" else _into_transformers_models)(fault_of)


def _into_transformers_models(fault_of: Callable[[Any], tuple[str, float] | None]) -> None:
    import torch

    from farm_workers.engines import transformers as adapter
    from scorecard.torch_faults import plant

    load, attend = adapter.load_network, torch.nn.functional.scaled_dot_product_attention

    def load_and_plant(model: Any, target: Any) -> Any:
        torch.nn.functional.scaled_dot_product_attention = attend
        network = load(model, target)
        if found := fault_of(model):
            with torch.no_grad():
                plant(network, *found)
        return network

    adapter.load_network = load_and_plant


def _into_llama_cpp_models(fault_of: Callable[[Any], tuple[str, float] | None]) -> None:
    from farm_workers.engines.llama_cpp.engine import LlamaCppEngine

    load = LlamaCppEngine.load

    def load_and_plant(engine: Any, model: Any) -> Any:
        target, wrong = engine.target, {}
        if found := fault_of(model):
            base = json.loads(Path(model.folder, "config.json").read_bytes())["rope_theta"]
            # This factor goes into both the queries and the keys.
            options = {
                "rope-base": ("rope_freq_base", base * found[1]),
                "attention-scale": ("yarn_attn_factor", (1 + found[1]) ** 0.5),
            }
            wrong = dict([options[found[0]]])
        engine.target = replace(target, options={**target.options, **wrong})
        try:
            return load(engine, model)
        finally:
            engine.target = target

    LlamaCppEngine.load = load_and_plant
