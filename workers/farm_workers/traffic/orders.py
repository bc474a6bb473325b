"""Carries out the orders of the traffic path: playing a trace, reading its replies, and shrinking it."""

from __future__ import annotations

import io
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.observations import fields_of
from farm_workers.interface import Engine, Model, Prompt, Scorer
from farm_workers.paths import READING
from farm_workers.protocol import Order, Request
from farm_workers.traffic.play import audit_traffic
from farm_workers.traffic.readings import Margins, read_replies
from farm_workers.traffic.records import Load, audit_of
from farm_workers.traffic.shrink import Witness, shrink


def carry_out(order: Order, request: Request, engine: Engine, scorer: Scorer, model: Model) -> bytes:
    given = json.loads(order.given)
    if order.path == READING:
        prompts = request.prompts[order.model]
        buffer = io.BytesIO()
        np.save(
            buffer, read_replies(audit_of(given), engine, scorer, model, _margins(scorer, model, prompts))
        )
        return buffer.getvalue()
    prompts = tuple(request.prompts[order.model][slot] for slot in order.slots)
    audit = audit_traffic(scorer, model, prompts, Load(**given), request.target.generate_options)
    return json.dumps(audit, default=fields_of).encode()


def shrunk(order: Order, engine: Engine, model: Model) -> bytes:
    given = json.loads(order.given)
    witnesses = [Witness(**each) for each in given["witnesses"]]
    return json.dumps(shrink(audit_of(json.loads(given["audit"])), witnesses, engine, model)).encode()


def _margins(scorer: Scorer, model: Model, prompts: tuple[Prompt, ...]) -> Margins:
    """Only a torch network can be watched as it chooses experts."""
    if not hasattr(scorer, "network") or not hasattr(scorer.network, "named_modules"):
        return lambda *_: None
    from farm_workers.engines.transformers.caller import Caller
    from farm_workers.signatures.flips import margins, routes

    def caller(of: Any) -> Caller:
        return Caller(of.network, None, False, model.vocab_size, {})

    def closest(of: Scorer, prompt: Prompt) -> NDArray[Any]:
        return np.asarray(margins(caller(of), prompt)["margins"])

    return closest if routes(caller(scorer), prompts) else lambda *_: None
