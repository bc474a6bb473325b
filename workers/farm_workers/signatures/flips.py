"""How near each token came to being sent to another expert, and what would have changed if it had been."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from farm_workers.engines.transformers.caller import Caller
from farm_workers.engines.transformers.company import side_by_side
from farm_workers.engines.transformers.reference import step_for
from farm_workers.interface import ONE_CALL_TOKENS, Prompt
from farm_workers.signatures.arrays import Arrays
from farm_workers.signatures.choices import Choice, Force, Swap, Watch

T = TypeVar("T")

#: A network that chooses nothing in this many tokens is not routed, and is spared the rest.
_PROBE_TOKENS = 64
#: Parameters times tokens that a prompt's flips may cost, which is some seconds on one core, and the bounds
#: on the passes that this allows. Beyond them, several flips share a pass.
_WORK, _PASSES = 2e10, (32, 1024)
#: The sample of a row that shows how far it has moved, and the likeliest tokens, which a server lists.
_SAMPLE, _LIKELIEST = 1024, 20
#: The logits in one batch of passes, which bound its memory.
_BATCH_LOGITS = 1 << 24
#: Members of a batch that are further than this from a prompt alone are affecting each other.
_INDEPENDENT = 1e-4


def routes(call: Caller, prompts: Sequence[Prompt]) -> bool:
    longest = max((prompt.ids for prompt in prompts), key=len)
    return bool(_Passes(call, Prompt(longest[:_PROBE_TOKENS])).choices)


def margins(call: Caller, prompt: Prompt) -> Arrays:
    """Each token's closest choice, in any layer."""
    return _Passes(call, prompt).margins()


def all_margins(call: Caller, prompts: Sequence[Prompt]) -> Iterator[Arrays]:
    works = [partial(margins, prompt=prompt) for prompt in prompts]
    return _each(call, works, [len(prompt.ids) for prompt in prompts])


def _each(call: Caller, works: Sequence[Callable[[Caller], T]], tokens: Sequence[int]) -> Iterator[T]:
    def on(work: Callable[[Caller], T], network: Any) -> T:
        return work(call if network is call.network else Caller(network, None, False, call.vocabulary, {}))

    return side_by_side(call.network, [partial(on, work) for work in works], tokens)


def flips(call: Caller, prompt: Prompt, widths: Mapping[int, float]) -> Arrays:
    """What each near tie does to every row. `widths` has the positions wanted, each with its widest gap."""
    passes, tokens = _Passes(call, prompt), len(prompt.ids)
    most = int(np.clip(_WORK / (call.network.num_parameters() * tokens), *_PASSES))
    # If all of a prompt's ties are cheap, measuring them now saves starting the reference again for another.
    measured = np.full(tokens, np.inf)
    ties = list(_ties(passes.choices, measured)) if tokens <= most else None
    if ties is None or len(ties) > most:
        measured = np.zeros(tokens)
        measured[list(widths)] = list(widths.values())
        ties = list(_ties(passes.choices, measured))
    count = min(most, len(ties))
    moved = passes.moved([[swap for tie in ties[n::count] for swap in tie.swaps] for n in range(count)])
    return {
        **passes.margins(),
        "measured": measured.astype(np.float32),
        "tie_positions": np.array([tie.position for tie in ties], np.int64),
        "tie_gaps": np.array([tie.gap for tie in ties], np.float32),
        "tie_swaps": np.array([len(tie.swaps) for tie in ties], np.int64),
        "tie_passes": np.arange(len(ties)) % max(count, 1),
        "moved": moved[0],
        "moved_likeliest": moved[1],
    }


@dataclass(frozen=True)
class _Tie:
    position: int
    gap: float
    swaps: list[Swap]


def _ties(choices: Sequence[Choice], widths: NDArray[np.float64]) -> Iterator[_Tie]:
    """A token's two closest swaps are tried alone, the next two together, then four, and so on.

    So a model with dozens of layers takes only a few more passes than one with two.
    """
    found: dict[int, list[tuple[float, Swap]]] = {}
    for choice in choices:
        for row, column in np.argwhere(choice.gaps < widths[choice.positions, None]):
            swap = float(choice.gaps[row, column]), Swap(choice, row, column)
            found.setdefault(int(choice.positions[row]), []).append(swap)
    for position, swaps in sorted(found.items()):
        swaps.sort(key=lambda each: each[0])
        start = 0
        while group := swaps[start : max(2 * start, 1)]:
            yield _Tie(position, group[0][0], [swap for _, swap in group])
            start += len(group)


class _Passes:
    """The reference on one prompt, which it takes in steps if it did so for its own logits."""

    def __init__(self, call: Caller, prompt: Prompt) -> None:
        self._call, self._prompt = call, prompt
        self._step = step_for(call.network, prompt.ids, call.steps)
        self._tokens: list[Any] = []
        self._exact: list[Any] = []
        with Watch() as watch:
            for logits in self._logits(call, 1, watch):
                # Picking the likeliest tokens is no choice of the network's.
                watch.span = range(0)
                vocabulary = logits.shape[-1]
                sample = torch.arange(0, vocabulary, -(-vocabulary // _SAMPLE), device=logits.device)
                likeliest = logits.topk(min(_LIKELIEST, vocabulary)).indices
                self._tokens.append(torch.cat([likeliest, sample.expand(*logits.shape[:2], -1)], -1))
                self._exact.append(logits.gather(-1, self._tokens[-1]))
        self.choices = watch.choices

    def margins(self) -> Arrays:
        closest = np.full(len(self._prompt.ids), np.inf, np.float32)
        for choice in self.choices:
            np.minimum.at(closest, choice.positions, choice.gaps.min(axis=1))
        return {"routed": bool(self.choices), "margins": closest}

    def moved(self, passes: Sequence[Sequence[Swap]]) -> NDArray[np.float32]:
        """For each pass and row: its error, and the most that the error of some likely tokens can be."""
        found = [np.zeros((2, 0, len(self._prompt.positions)), np.float32)]
        size = self._batch_size if len(passes) > 1 else 1
        works = [partial(self._moved, passes[first : first + size]) for first in range(0, len(passes), size)]
        found += _each(self._call, works, [size * len(self._prompt.ids)] * len(works))
        return np.concatenate(found, axis=1)

    @cached_property
    def _batch_size(self) -> int:
        tokens = len(self._prompt.ids)
        size = min(2 * ONE_CALL_TOKENS // tokens, _BATCH_LOGITS // (tokens * self._call.vocabulary))
        return size if size > 1 and self._moved([[], []], self._call).max() < _INDEPENDENT else 1

    def _moved(self, passes: Sequence[Sequence[Swap]], call: Caller) -> NDArray[np.float32]:
        parts = []
        with Force(passes):
            for logits, tokens, exact in zip(
                self._logits(call, len(passes)), self._tokens, self._exact, strict=True
            ):
                change = logits.gather(-1, tokens.expand(len(passes), -1, -1)) - exact
                parts.append(change.nan_to_num(0.0, 0.0, 0.0).cpu().numpy())
        change = np.concatenate(parts, axis=1)
        likeliest = min(_LIKELIEST, change.shape[-1] // 2)
        reach = np.ptp(change[..., :likeliest], axis=-1) / 2
        return np.stack([change[..., likeliest:].std(axis=-1), reach]).astype(np.float32)

    def _logits(self, call: Caller, copies: int, watch: Watch | None = None) -> Iterator[Any]:
        """The kept rows of each call, as (copies, rows, vocabulary)."""
        ids, kept = self._prompt.ids, np.array(self._prompt.positions)
        step = self._step or len(ids)
        steps = call.steps(ids, step)
        for start in range(0, len(ids), step):
            if watch:
                watch.span = range(start, min(start + step, len(ids)))
            rows = (kept[(kept >= start) & (kept < start + step)] - start).tolist()
            if self._step:
                yield next(steps)[None, rows]
                continue
            call.reset()
            if self._prompt.kept and "logits_to_keep" in call.accepts:
                yield call([ids] * copies, logits_to_keep=call.tensor(rows)).logits
            else:
                yield call([ids] * copies).logits[:, rows]
