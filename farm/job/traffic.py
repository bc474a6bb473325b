"""How much traffic each model and target gets."""

import secrets
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from farm.job.schema import TrafficKeys
from farm.job.signatures import can_look_inside
from farm.job.token_ids import Encoder
from farm.plan import PlannedModel, PlannedTarget, Traffic
from farm_workers.traffic.adapters import SEEDED_ADAPTERS
from farm_workers.traffic.records import Load

#: Requests in all and at once: for an engine that the farm starts, and for a server that others may be using.
_BUSY, _GENTLE = (200, 32), (60, 4)
#: A model up to this size gets seeded adapters. Its reference is loaded once more for each.
_MOST_ADAPTED = 50_000_000


def read_traffic(keys: TrafficKeys) -> Traffic:
    seed = secrets.randbelow(1 << 31) if keys.seed == "fresh" else keys.seed
    return Traffic(keys.requests, keys.concurrency, keys.tokens, seed, tuple(keys.without))


def fitted(traffic: Traffic, model: PlannedModel, encoder: Encoder) -> Traffic:
    """An engine's context is sized for the traffic too, which must not change the model's RoPE."""
    shape = encoder.shape
    tokens = min(traffic.tokens, (shape.longest or traffic.tokens + 1) - 1)
    if shape.stable_length and tokens > shape.stable_length // 2:
        tokens = min(tokens, shape.stable_length, max(len(prompt.ids) for prompt in model.prompts))
    plain = not (model.source.adapter or model.quantisation or model.source.kind == "gguf")
    adapters = plain and model.parameters <= _MOST_ADAPTED and can_look_inside(model.reference)
    return replace(traffic, tokens=tokens, adapters=adapters, dated=tuple(_dated(model, encoder, tokens)))


def _dated(
    model: PlannedModel, encoder: Encoder, tokens: int
) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """For a sweep that reaches its server by tomorrow, in whichever time zone that is."""
    today = datetime.now(UTC).date()
    for prompt in model.prompts if encoder.writes_date else ():
        if prompt.chat and not prompt.tools and prompt.choice is None and len(prompt.ids) < tokens:
            for day in (today + timedelta(days) for days in range(-1, 3)):
                if ids := encoder.on_day(prompt.chat, day):
                    yield day.isoformat(), prompt.ids, ids


def needs_seeded_ggufs(model: PlannedModel, target: PlannedTarget) -> bool:
    """For a target that takes only GGUF files: whether its traffic can use adapters."""
    wanted = model.traffic and model.traffic.adapters and "adapter" not in model.traffic.without
    return bool(wanted) and SEEDED_ADAPTERS in (target.serve or SEEDED_ADAPTERS)


def load_for(traffic: Traffic, target: PlannedTarget) -> Load:
    requests, concurrency = _GENTLE if target.url else _BUSY
    if target.url or target.serve:
        concurrency = int(target.options.get("concurrency", concurrency))
    # Hanging up midway can leave a server stuck, so one that others use is spared it by default.
    spared = ("cancel",) if target.url and not traffic.concurrency else ()
    return Load(
        traffic.requests or requests,
        traffic.concurrency or concurrency,
        traffic.tokens,
        traffic.seed,
        (*traffic.without, *spared),
        traffic.adapters and not target.url,
        traffic.dated,
    )
