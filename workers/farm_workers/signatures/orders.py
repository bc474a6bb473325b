"""Carries out an order for signatures, on a reference that transformers has loaded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from farm_workers.engines.transformers.caller import Caller
from farm_workers.interface import Engine, Model, Prompt
from farm_workers.protocol import Order
from farm_workers.signatures.arrays import FLIPS, HYPOTHESES, MARGINS, Arrays, pack_prompts
from farm_workers.signatures.flips import all_margins, flips, routes
from farm_workers.signatures.hypotheses import hypotheses
from farm_workers.signatures.sample import Sampled
from farm_workers.signatures.slight import signatures
from farm_workers.traced_gguf import checkpoint_of


def carry_out(
    order: Order,
    engine: Engine,
    scorer: Any,
    model: Model,
    prompts: Mapping[int, Prompt],
    tell: Callable[[int], None],
) -> bytes:
    """`tell` is given the positions of each prompt whose signatures are done."""
    call, listed = Caller(scorer.network, None, False, model.vocab_size, {}), list(prompts.values())
    found: list[Arrays]
    if order.path == MARGINS:
        routed = routes(call, listed)
        found = list(all_margins(call, listed)) if routed else [{"routed": False}] * len(listed)
    elif order.path == FLIPS:
        found = [
            flips(call, prompt, {position: width for at, position, width in order.ties if at == slot})
            for slot, prompt in prompts.items()
        ]
    elif order.path == HYPOTHESES:
        config = checkpoint_of(model).config
        found = list(hypotheses(Sampled(scorer.network), config, listed))
    else:
        routed, options = routes(call, listed), dict(engine.target.options)
        call.reset()
        exact = Sampled(scorer.network)
        if routed and hasattr(scorer.network, "set_experts_implementation"):
            # The default kernel takes all experts in one call, within which nothing can be rolled again.
            options.setdefault("experts_implementation", "eager")
        coarse: Any = type(engine)(replace(engine.target, dtype="bfloat16", options=options)).load(model)
        found = []
        for arrays in signatures(exact, Sampled(coarse.network), listed, routed=routed):
            found.append(arrays)
            tell(len(arrays["logits"]))
        coarse.close()
    call.reset()
    return pack_prompts(
        {
            slot: {**arrays, "positions": prompt.positions}
            for (slot, prompt), arrays in zip(prompts.items(), found, strict=True)
        }
    )
