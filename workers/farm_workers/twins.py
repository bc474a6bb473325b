"""Lets a reference score its twins' orders along with its own, and keeps their rows until their turn."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from farm_workers.interface import Errand, Rows, Scorer
from farm_workers.protocol import Order, Request


class Twins:
    """A request's orders for logits to pin that have not begun."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._waiting = {each.key: each for each in request.orders if each.role and each.path == "prefill"}
        self._done: dict[int, Iterator[Rows]] = {}

    def __contains__(self, order: Order) -> bool:
        return order.key in self._waiting

    def prefill(self, scorer: Scorer, order: Order) -> Iterator[Rows]:
        del self._waiting[order.key]
        if order.key in self._done:
            return self._done.pop(order.key)
        others = (each for key, each in self._waiting.items() if key not in self._done)
        later = {each.key: self._errand(each) for each in others if each.model == order.model}
        return scorer.prefill_ahead(self._errand(order).prompts, later, self._done)

    def _errand(self, order: Order) -> Errand:
        request = self._request
        return Errand(
            replace(request.target, dtype=order.dtype or request.target.dtype),
            request.model_for(order),
            [request.prompts[order.model][slot] for slot in order.slots],
        )
