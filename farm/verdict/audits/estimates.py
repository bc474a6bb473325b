"""What a trial's draws say of the sampler that made them."""

import numpy as np
from numpy.typing import NDArray

from farm_workers.audits.observations import Row, Trial
from farm_workers.audits.steps import Distribution

_COLDEST, _HOTTEST = 0.01, 100.0


def agreement(draws: tuple[int, ...]) -> float:
    """The chance that two different draws are the same token: 1 for a deterministic sampler."""
    counts = np.unique(draws, return_counts=True)[1]
    return float((counts * (counts - 1)).sum() / max(len(draws) * (len(draws) - 1), 1))


def implied_agreement(row: Row, implied: Distribution) -> float:
    return float((implied.probabilities**2 / row.arrays[1]).sum())


def agreement_error(row: Row, implied: Distribution, draws: int) -> float:
    """The standard error of `agreement` for an honest sampler."""
    two, three = implied_agreement(row, implied), (implied.probabilities**3 / row.arrays[1] ** 2).sum()
    return float(np.sqrt(4 * max(three - two**2, 0) / draws + 2 * two * max(1 - two, 0) / draws**2))


def deepest(row: Row, trial: Trial) -> int:
    """The lowest level that was drawn."""
    return int(np.flatnonzero(trial.counts(row))[-1])


def effective_temperature(row: Row, trial: Trial) -> float:
    """The likeliest temperature among the levels down to the lowest drawn, so that no cut-off affects it."""
    reach = deepest(row, trial) + 1
    logits, sizes, _ = (values[:reach] for values in row.arrays)
    depths: NDArray[np.float64] = logits[0] - logits.astype(np.float64)
    observed = float(np.average(depths, weights=trial.counts(row)[:reach]))
    if observed == 0:
        return 0.0
    low, high = _COLDEST, _HOTTEST
    for _ in range(16):
        middle = (low * high) ** 0.5
        weights = sizes * np.exp(-depths / middle)
        low, high = (middle, high) if weights @ depths < observed * weights.sum() else (low, middle)
    return float(low)
