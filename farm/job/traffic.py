"""How much traffic each model and target gets."""

import secrets
from dataclasses import replace

from farm.job.model_config import Shape
from farm.job.schema import TrafficKeys
from farm.job.signatures import can_look_inside
from farm.plan import PlannedModel, PlannedTarget, Traffic
from farm_workers.traffic.records import Load

#: Requests in all and at once: for an engine that the farm starts, and for a server that others may be using.
_BUSY, _GENTLE = (200, 32), (60, 4)
#: A model up to this size gets seeded adapters. Its reference is loaded once more for each.
_MOST_ADAPTED = 50_000_000


def read_traffic(keys: TrafficKeys) -> Traffic:
    seed = secrets.randbelow(1 << 31) if keys.seed == "fresh" else keys.seed
    return Traffic(keys.requests, keys.concurrency, keys.tokens, seed, tuple(keys.without))


def fitted(traffic: Traffic, model: PlannedModel, shape: Shape) -> Traffic:
    """An engine's context is sized for the traffic too, which must not change the model's RoPE."""
    tokens = min(traffic.tokens, (shape.longest or traffic.tokens + 1) - 1)
    if shape.stable_length and tokens > shape.stable_length // 2:
        tokens = min(tokens, shape.stable_length, max(len(prompt.ids) for prompt in model.prompts))
    plain = not (model.source.adapter or model.quantisation or model.source.kind == "gguf")
    adapters = plain and model.parameters <= _MOST_ADAPTED and can_look_inside(model.reference)
    return replace(traffic, tokens=tokens, adapters=adapters)


def load_for(traffic: Traffic, target: PlannedTarget) -> Load:
    requests, concurrency = _GENTLE if target.url else _BUSY
    if target.url or target.serve:
        concurrency = int(target.options.get("concurrency", concurrency))
    return Load(
        traffic.requests or requests,
        traffic.concurrency or concurrency,
        traffic.tokens,
        traffic.seed,
        traffic.without,
        traffic.adapters and not target.url,
    )
