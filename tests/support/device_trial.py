"""What a reference computes on a device, for comparing with what it computes in another way.

`python -m tests.support.device_trial FOLDER` holds the device of `second_device.py` to the CPU.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from farm_workers import devices, engines
from farm_workers.engines.transformers import mapped
from farm_workers.engines.transformers.reference import step_for
from farm_workers.interface import Errand, Model, Prompt, Target
from farm_workers.protocol import Order
from farm_workers.signatures import slight
from farm_workers.signatures.arrays import FLIPS, SIGNATURES, unpack, unpack_prompts
from farm_workers.signatures.orders import carry_out
from farm_workers.signatures.reroll import Reroll
from tests.support.adapters import write_adapter
from tests.support.quantised_models import quantised

PROMPTS = [Prompt(tuple(range(3, 9))), Prompt(tuple(range(90, 70, -1)), kept=(0, 7, 19))]


def computed(folder, device, dtype, paths=(), **fields):
    """By name: the logits of the reference and of a twin, and the arrays of these kinds of signatures."""
    model = Model("m", str(folder), "hash", 256, 4096, str(folder), for_reference=True, **fields)
    options = {"attn_implementation": "eager", "experts_implementation": "eager"}
    engine = engines.start(target := Target("transformers", dtype, device=device, options=options))
    twin = replace(model, rounds_activations=True, rounds_cache=("q4_0", "fp8"), arithmetic="bfloat16-cut")
    errand, scorer, done = Errand(replace(target, dtype="bfloat16"), twin, PROMPTS), engine.load(model), {}
    found = {f"reference {n}": rows for n, rows in scorer.prefill_ahead(PROMPTS, {1: errand}, done)}
    twins = done.get(1) or engines.start(errand.target).load(twin).prefill(PROMPTS)
    found |= {f"twin {n}": rows for n, rows in twins}
    for path in paths:
        order = Order(1, "m", path, (), ties=((0, 3, 1.0),))
        arrays = unpack(unpack_prompts(carry_out(order, engine, scorer, model, {0: PROMPTS[0]}, int))[0])
        found |= {f"{path} {name}": values for name, values in arrays.items()}
    return found


def main(folder):
    from tests.support.second_device import NAME

    devices.DEVICES[NAME] = devices.Device(torch=NAME)
    getattr(torch, NAME).empty_cache = lambda: None
    slight.ROLLS = 2

    def agrees(*arguments, **fields):
        ours, theirs = (
            computed(arguments[0], each, "float32", *arguments[1:], **fields) for each in (NAME, "cpu")
        )
        np.testing.assert_equal(ours, theirs)

    agrees(folder / "dense", adapter=str(write_adapter(folder / "adapter", folder / "dense")))
    mapped.WHOLE_PARAMETERS = 0
    quantised(folder / "routed", "fp8", "mixtral")
    agrees(folder / "routed", (FLIPS, SIGNATURES))

    logits = torch.arange(8.0, device=NAME).reshape(2, 4)
    assert step_for(torch.nn.Identity(), range(3000), lambda *_: [logits])
    with Reroll(range(1)):
        assert torch.ones(2).to(NAME, torch.bfloat16).device == logits.device


if __name__ == "__main__":
    main(Path(sys.argv[1]))
