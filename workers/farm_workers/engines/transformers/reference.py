"""As a reference, transformers merges an adapter, and takes a long prompt in steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from farm_workers import lora
from farm_workers.interface import ONE_CALL_TOKENS, Refused, Unsupported

_PROBE_TOKENS, _PROBE_STEP = 96, 40
#: A fault in a model's cache moves logits by about their own spread. Rounding in 16 bits is under this.
_PROBE_LIMIT = 0.1

#: Gives the logits of each step in turn, for ids and a number of tokens in a step.
Stepper = Callable[[Sequence[int], int], Iterator[Any]]


def merge_adapter(network: Any, folder: Path) -> None:
    """In float64, and without peft, so that a fault in peft is not the reference's too."""
    from safetensors.torch import load_file

    from farm_workers.engines.transformers.lazy import altered

    config, tensors = lora.read_config(folder), load_file(folder / lora.WEIGHTS)
    modules = dict(network.named_modules())
    for name, (first, second) in lora.pairs(tensors).items():
        module = modules.get(name) or modules.get(f"{network.base_model_prefix}.{name}")
        a, b = tensors[first].double(), tensors[second].double()
        # GPT-2's layers store their matrices inputs first.
        order = 1 if isinstance(module, torch.nn.Linear) else -1
        weight, shape = getattr(module, "weight", None), (len(b), a.shape[-1])[::order]
        if module is None or weight is None or weight.shape != shape or not weight.is_floating_point():
            raise Refused(f"the adapter changes {name}, and the model has no such matrix of that shape")
        # A new parameter, since the old one may be tied to the embeddings.
        module.weight = altered(weight, partial(_merged, lora.scale(config, name, len(a)) * b, a, order))


def _merged(b: Any, a: Any, order: int, weight: Any) -> Any:
    """On the CPU, since not every device has float64."""
    change = b @ a if order == 1 else (b @ a).T
    return (weight.cpu().double() + change).to(weight.dtype).to(weight.device)


def step_for(network: Any, ids: Sequence[int], stepper: Stepper) -> int | None:
    """The tokens in a step that keep attention's memory fixed. None if the prompt must be one call."""
    if len(ids) <= ONE_CALL_TOKENS:
        return None
    # By design, these choose their frequencies by the length of the call.
    if any(k in str(getattr(m, "rope_type", "")) for m in network.modules() for k in ("dynamic", "longrope")):
        return None
    probe = ids[:_PROBE_TOKENS]
    try:
        whole, stepped = (torch.cat([*stepper(probe, n)]).cpu().double() for n in (len(probe), _PROBE_STEP))
    except Unsupported:
        return None
    sound = (stepped - whole).square().mean().sqrt() <= _PROBE_LIMIT * whole.std(dim=1).mean()
    return max(16, ONE_CALL_TOKENS**2 // len(ids)) if sound else None
