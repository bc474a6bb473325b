"""Traffic as JSON, and its readings as bytes. Traffic comes from an engine process or a bundle."""

import io
import json
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from farm.verdict.traffic.rows import Readings
from farm_workers.interface import PRECISIONS
from farm_workers.traffic.options import OPTIONS
from farm_workers.traffic.records import Exchange, TrafficAudit


def decode(text: str | bytes) -> TrafficAudit:
    # pydantic's own parser refuses half of a surrogate pair, which a server may send.
    return _adapter().validate_python(json.loads(text))


def received(text: bytes, vocabulary: int) -> TrafficAudit:
    """Raises ValueError for anything that the rules or the reference could not take."""
    audit = decode(text)
    numbers = [exchange.ask.number for exchange in audit.exchanges]
    named = (*audit.tokens.ends, *audit.tokens.may_end, *audit.tokens.broken)
    if audit.precision not in PRECISIONS or not numbers or numbers != list(range(len(numbers))):
        raise ValueError("it is wrong in its requests")
    if not all(0 <= token < vocabulary for token in named) or audit.default_penalty <= 0:
        raise ValueError("it is wrong in its settings")
    for exchange in audit.exchanges:
        if not _is_sound(exchange, vocabulary):
            raise ValueError(f"it is wrong in request {exchange.ask.number}")
    return audit


def readings_in(data: bytes) -> Readings:
    return np.asarray(np.load(io.BytesIO(data), allow_pickle=False))


def reply_rows(audit: TrafficAudit) -> Iterator[dict[str, Any]]:
    """For the `replies` view. A request that failed has one row, with no tokens."""
    for exchange in audit.exchanges:
        ask, reply = exchange.ask, exchange.reply
        shared = {"request": ask.number, "options": json.dumps(ask.options), "prompt_tokens": len(ask.ids)}
        shared |= {"in_flight": exchange.in_flight, "error": reply.error}
        for place, choice in enumerate(reply.choices or [None]):
            own = [score.own for score in choice.scores if score and score.own is not None] if choice else []
            yield shared | {
                "choice": place,
                "token_ids": json.dumps(choice.tokens) if choice and choice.tokens is not None else None,
                "text": choice and choice.text,
                "finish": choice and choice.finish,
                "logprob": sum(own) if own else None,
            }


@cache
def _adapter() -> TypeAdapter[TrafficAudit]:
    return TypeAdapter(TrafficAudit)


def _is_sound(exchange: Exchange, vocabulary: int) -> bool:
    ask, reply = exchange.ask, exchange.reply
    options = dict(ask.options)
    most, temperature = options.pop("max_tokens", None), options.pop("temperature", None)
    if not (
        all((ask.ids, *ask.other_ids))
        and type(most) is int
        and most > 0
        and (temperature == 0 or OPTIONS["temperature"].allows(temperature, vocabulary))
    ):
        return False
    tokens = [*ask.ids, *chain(*ask.other_ids, *(choice.tokens or () for choice in reply.choices))]
    scores = (*reply.prompt_scores, *(score for choice in reply.choices for score in choice.scores))
    tokens += [token for score in scores if score for token, _ in score.listed]
    aligned = all(len(choice.pieces) in (0, len(choice.tokens or ())) for choice in reply.choices)
    known = all(
        name in OPTIONS and OPTIONS[name].allows(value, vocabulary) for name, value in options.items()
    )
    return known and aligned and all(0 <= token < vocabulary for token in tokens)
