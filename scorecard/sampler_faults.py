"""Plants faults in transformers' sampler, from a `sitecustomize` in the engine's process.

A model gets the fault that its folder is named after, so one process serves them all.
"""

import functools
from pathlib import Path
from typing import Any
from unittest.mock import patch

#: By folder name: the words that the farm should find for it.
FAULTS = {
    "twice": "temperature applied twice",
    "top-k": "a hidden top-k of 12",
    "default-top-k": "a hidden default top-k of 12",
    "one-seed": "one seed for a whole batch",
}


def plant() -> None:
    import torch
    from transformers import GenerationMixin, TemperatureLogitsWarper, TopKLogitsWarper

    generate = GenerationMixin.generate

    @functools.wraps(generate)
    def spoiled(network: Any, *args: Any, **kwargs: Any) -> Any:
        fault = Path(network.name_or_path).name
        multinomial = torch.multinomial

        def same_seed_for_each_row(weights: Any, num_samples: int) -> Any:
            state, rows = torch.get_rng_state(), []
            for row in weights.split(1):
                torch.set_rng_state(state)
                rows.append(multinomial(row, num_samples))
            return torch.cat(rows)

        if fault == "twice" and "temperature" in kwargs:
            kwargs["logits_processor"] = [TemperatureLogitsWarper(kwargs["temperature"])]
        elif fault == "top-k":
            kwargs["logits_processor"] = [TopKLogitsWarper(12)]
        elif fault == "default-top-k":
            kwargs.setdefault("top_k", 12)
        with patch.object(
            torch, "multinomial", same_seed_for_each_row if fault == "one-seed" else multinomial
        ):
            return generate(network, *args, **kwargs)

    GenerationMixin.generate = spoiled
