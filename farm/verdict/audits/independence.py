"""Whether draws are independent of each other, and follow their seed."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from farm.verdict.audits.estimates import agreement
from farm.verdict.audits.outcome import Flaw
from farm_workers.audits.fit import SLACK, divergence
from farm_workers.audits.observations import SamplerAudit, Seeds, Trial
from farm_workers.audits.steps import Steps, expected

#: Of the pairs of draws that chance would leave different, the share that may agree all the same.
_MARGIN = 0.05
#: Logits that are not the same twice, as on a GPU, can tip a draw or two under the same seed.
_UNREPEATED = 0.1
_NEAR_LAGS = (1, 2, 3, 4)
#: A longer period is looked for where the first few draws come again.
_OPENING, _MOST_PERIODS = 8, 4


def dependence(trial: Trial, limit: float) -> Flaw | None:
    draws, chance = np.array(trial.draws), agreement(trial.draws)
    if chance == 1 or len(draws) < 4 * _OPENING:
        return None
    recurs = (sliding_window_view(draws[1:], _OPENING) == draws[:_OPENING]).all(axis=1)
    periods = (np.flatnonzero(recurs)[:_MOST_PERIODS] + 1).tolist()
    for lag in (*_NEAR_LAGS, *periods):
        same = float((draws[lag:] == draws[:-lag]).mean())
        # Each draw is in two pairs, so only half of the pairs count. The limit is raised because the lag was
        # chosen from as many as there are draws.
        if _excess(same, chance, (len(draws) - lag) / 2) < limit + math.log(len(draws)):
            continue
        if lag == 1 and 1 - same < 0.55 * (1 - chance) and (batch := _run_length(draws)) > 1:
            return _one_seed("come in runs of one token", batch)
        earlier = "the one before" if lag == 1 else f"the one {lag} before"
        text = f"the draws are not independent: {same:.0%} equal {earlier}, where chance gives {chance:.0%}"
        copied = (same - chance) / (1 - chance)
        return Flaw("dependent draws", text, min((1 + copied) / max(1 - copied, 1e-9), len(draws) / lag))
    return None


def one_seed(audit: SamplerAudit, trials: list[Trial]) -> Flaw | None:
    """Trials that should have varied. A greedy sampler is constant too, but takes the likeliest token."""
    if not trials or any(len(set(trial.draws)) > 1 for trial in trials):
        return None
    for trial in trials:
        row = audit.rows[trial.row]
        penalties = {1.0, trial.sampler.get("repetition_penalty", 1.0)}
        greedy = (Steps(temperature=0, repetition_penalty=penalty) for penalty in penalties)
        level = trial.level(row, trial.draws[0])
        if not any(expected(row, steps, SLACK[audit.precision]).possible[level] for steps in greedy):
            return _one_seed("all the same token", len(trial.draws))
    return None


def seed_faults(seeds: Seeds, limit: float) -> list[Flaw]:
    first, again, other = np.array(seeds.first), np.array(seeds.again), np.array(seeds.other)
    faults = []
    if (first != again).mean() > _UNREPEATED:
        changed = f"{(first != again).sum()} of {len(first)} draws changed"
        faults.append(Flaw("unrepeatable seed", f"a seed does not repeat: {changed}"))
    moved = sum(one != two for one, two in zip(seeds.apart, seeds.among_unseeded, strict=True))
    # If a seed does not repeat even alone, do not also report that it fails beside other requests.
    if moved > _UNREPEATED * len(seeds.apart) and not faults:
        changed = f"{moved} of {len(seeds.apart)} draws changed"
        faults.append(
            Flaw("disturbed seed", f"a seed does not hold beside requests that have none: {changed}")
        )
    if _excess(float((first == other).mean()), agreement(seeds.first + seeds.other), len(first)) > limit:
        faults.append(Flaw("ignored seed", "different seeds give the same draws"))
    return faults


def _one_seed(how: str, batch: int) -> Flaw:
    return Flaw("one seed", f"one seed for a whole batch: the draws are not independent, but {how}", batch)


def _excess(same: float, chance: float, pairs: float) -> float:
    """The surprise of so many agreeing pairs."""
    allowed = chance + _MARGIN * (1 - chance)
    return pairs * float(divergence(same, allowed)) if same > allowed else 0.0


def _run_length(draws: np.ndarray) -> int:
    """The largest batch size such that the token changes only at its multiples."""
    return int(np.gcd.reduce(np.flatnonzero(draws[1:] != draws[:-1]) + 1))
