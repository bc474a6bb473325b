"""The crowded path's traffic: one prompt among requests that share its start, arrive, finish and evict it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from farm_workers.engines.transformers.batching import PAGE, Batching, batching
from farm_workers.engines.transformers.caller import Caller

#: Tokens that the prompt decodes, of which some come before it is pre-empted and some after.
_DECODED = 10
_MOST_STEP_TOKENS = 512
#: The late request's prompt, and the tokens that it decodes.
_LATE_TOKENS, _LATE_DECODED = 9, 2


@dataclass
class _Request:
    #: The first `given` of these are its prompt, and it is forced to generate the rest.
    ids: Sequence[int]
    given: int
    #: How many of its rows are the scored prompt's too.
    shared: int
    #: The token that ends it early.
    end: int = -1
    generated: int = 0


class BatchingCrowd:
    """A sibling computes the prompt's start. The prompt joins it, decodes, and finds the cache full.

    Then the sibling ends, and the prompt is computed again beside a late arrival. No request is longer than
    the prompt, beyond which the model may have no positions, or other RoPE frequencies.
    """

    def __init__(self, caller: Caller, ids: Sequence[int]) -> None:
        self._caller = caller
        given = len(ids) - min(_DECODED, len(ids) // 2)
        prefix = given // 2
        other, end = ((ids[prefix] + shift) % caller.vocabulary for shift in (1, 2))
        late = [other, *ids[:0:-1]][: _LATE_TOKENS + _LATE_DECODED]
        self._requests = {
            "sibling": _Request([*ids[:prefix], *[other] * (len(ids) - prefix)], prefix + 1, prefix, end),
            "ours": _Request(ids, given, len(ids)),
            "late": _Request(late, min(_LATE_TOKENS, len(late)), 0),
        }
        self._unsent = set(self._requests)
        self._withheld_at: int | None = None
        self._sibling_ends = False
        self.preempted = False
        #: The prompt's first tokens that it did not compute, since the sibling's blocks held them.
        self.cached: int | None = None

    @property
    def found_cache_full(self) -> bool:
        return self._withheld_at is not None

    def rows(self) -> Iterator[Any]:
        """The prompt's logits, each from the step that first computed it."""
        sibling, ours = self._requests["sibling"], self._requests["ours"]
        room = sum(len(request.ids) + PAGE for request in self._requests.values())
        done = 0
        with batching(self._caller, room, min(_MOST_STEP_TOKENS, sibling.given + 1)) as engine:
            self._send(engine, "sibling")
            while shares := engine.step(self._choose):
                for name, (logits, remaining) in shares.items():
                    request = self._requests[name]
                    end = request.given + request.generated - (remaining or 1)
                    start, end = end - len(logits), min(end, request.shared)
                    if request is ours and self.cached is None:
                        self.cached = start
                    if start <= done < end:
                        yield logits[done - start : end - start]
                        done = end
                self._between_steps(engine)

    def _between_steps(self, engine: Batching) -> None:
        sibling, ours = self._requests["sibling"], self._requests["ours"]
        if sibling.generated:
            self._send(engine, "ours")
        if self._withheld_at is None:
            opens_page = (ours.given + ours.generated - 1) % PAGE == 0
            if len(engine.active) == 2 and ours.generated > 1 and opens_page:
                engine.withhold()
                self._withheld_at = ours.generated
        elif len(engine.active) < 2 or ours.generated > self._withheld_at:
            # Where every layer has a window that is already full, the prompt needs no block and goes on.
            self.preempted |= ours.generated == self._withheld_at and "ours" not in engine.active
            engine.release()
            self._sibling_ends = True
            self._send(engine, "late")

    def _send(self, engine: Batching, name: str) -> None:
        if name in self._unsent:
            self._unsent.remove(name)
            request = self._requests[name]
            engine.add(name, request.ids[: request.given], len(request.ids) - request.given + 1, request.end)

    def _choose(self, name: str) -> int:
        request = self._requests[name]
        place = min(request.given + request.generated, len(request.ids) - 1)
        request.generated += 1
        return request.end if name == "sibling" and self._sibling_ends else request.ids[place]
