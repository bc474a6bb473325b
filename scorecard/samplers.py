"""A sampler in numpy, written apart from the audit's own model of one, with faults to order."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.interface import Prompt, Rows, Scorer

Array = NDArray[Any]


def draw(
    logits: Array,
    ids: Sequence[int],
    sampler: Mapping[str, float],
    count: int,
    seed: int,
    fault: Mapping[str, Any],
) -> list[int]:
    """Ties at a cut-off are broken at random, as an unstable sort would."""
    random = np.random.default_rng(None if fault.get("unseeded") else fault.get("seed", seed))
    settings = {**fault.get("defaults", {}), **sampler, **fault.get("forced", {})}
    scores, seen = logits.astype(np.float64), list(set(ids))
    scores[seen] *= settings.get("repetition_penalty", 1.0) ** -np.sign(scores[seen])
    scores[: fault.get("favoured", 0)] += 2
    tokens = random.permutation(len(scores))
    tokens = tokens[np.argsort(-scores[tokens], kind="stable")][: int(settings.get("top_k", 0)) or None]
    temperature = settings.get("temperature", 1.0) ** fault.get("power", 1) * fault.get("factor", 1)
    if temperature == 0:
        return [int(tokens[0])] * count
    depths = scores[tokens] - scores.max()
    chances = _softmax(depths / (1.0 if fault.get("temperature_last") else temperature))
    kept = chances >= chances[0] * settings.get("min_p", 0.0)
    whole = chances[kept].sum() if fault.get("min_p_first") else 1.0
    whole /= (
        _softmax((scores - scores.max()) / temperature)[tokens].sum() if fault.get("top_p_first") else 1.0
    )
    kept &= chances.cumsum() - chances < whole * settings.get("top_p", 2.0)
    draws = random.choice(tokens[kept], count, p=_softmax(depths[kept] / temperature))
    draws = np.resize(draws[: fault.get("period")], count).repeat(fault.get("batch", 1))[:count]
    for place in np.flatnonzero(random.random(count) < fault.get("sticky", 0)):
        draws[place] = draws[place - 1]
    return list(draws.tolist())


class Simulated(Scorer):
    """Random logits, of which the sampler sees a copy with an error of up to `jitter` between two tokens."""

    def __init__(
        self,
        seed: int,
        fault: Mapping[str, Any] | None = None,
        *,
        vocabulary: int = 256,
        spread: float = 1.5,
        precision: str = "float32",
        jitter: float = 0.0,
    ) -> None:
        self.precision, self.settings = precision, {}
        self._fault = fault or {}
        random = np.random.default_rng(seed)
        spreads = spread * np.array([1.0, 1.3, 1.6, 2.0])[:, None]
        self._rows = (random.normal(size=(4, vocabulary)) * spreads).astype(np.float32)
        self._rows[:, :4] = self._rows.max(axis=1, keepdims=True) - random.uniform(0.5, 2, (4, 4))
        if precision == "bfloat16":
            # At the size of a trained model's logits, where bfloat16 has steps of 1/8 and many ties.
            self._rows = np.round((self._rows + 12) * 8) / 8
        self._errors = random.uniform(-jitter / 2, jitter / 2, vocabulary)

    prompts: Mapping[int, Prompt] = {0: Prompt((0, 1, 2, 3))}

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return (Rows(place, self._rows[: len(prompt.ids)]) for place, prompt in enumerate(prompts))

    def draw(self, ids: Sequence[int], sampler: Mapping[str, float], count: int, seed: int) -> list[int]:
        return draw(self._rows[len(ids) - 1] + self._errors, ids, sampler, count, seed, self._fault)


def _softmax(depths: Array) -> Array:
    weights: Array = np.exp(depths)
    return weights / float(weights.sum())
