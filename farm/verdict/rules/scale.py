"""Are the logits multiplied by something, as a wrong temperature would do?

Rounding has no reason to line up with the logits themselves, so this sees a fault that is far too
small to add to the size of the error.
"""

from dataclasses import dataclass

import numpy as np

from farm.verdict.rules.pairing import Pairs
from farm.verdict.rules.size import CORRELATED

#: Positions are averaged in stretches of this many, which are taken to be independent.
_STRETCH = 16


@dataclass(frozen=True)
class Scale:
    #: 0.01 means logits 1% too large.
    error: float
    wrong: bool
    #: The smallest further error that would count, in whichever direction is harder to see.
    detectable: float
    #: The share of the run's error that it accounts for.
    explains: float
    #: The size from which an error in this direction counts.
    limit: float


def scale_of(pairs: Pairs, share: float, z: float) -> Scale:
    relative, usual = pairs.error / pairs.spread, pairs.usual_error / pairs.spread
    # Noisy positions say little, so a few wild ones cannot pass for a scale error.
    weights = 1 / (relative**2 + usual**2)
    weights /= weights.sum()
    change = pairs.scale - pairs.usual_scale
    changed, own = float(weights @ change), float(weights @ pairs.scale)
    # A run that has merely lost the yardstick's own bias has no scale error.
    error = min(changed, own, key=abs) if changed * own > 0 else 0.0

    residuals = weights * (change - changed)
    starts = np.flatnonzero((np.diff(pairs.prompt, prepend=-1) != 0) | (pairs.position % _STRETCH == 0))
    by_stretch = np.sum(np.add.reduceat(residuals, starts) ** 2)
    # The scatter of a few stretches is unreliable, so that of single positions is a floor for it. `prior`
    # adds a margin that matters only when there are few positions.
    by_position = np.sum(residuals**2) * CORRELATED / 2
    prior = np.median(usual) ** 2 / len(pairs) ** 2
    limit = share * np.median(usual) + z * np.sqrt(max(by_stretch, by_position) + prior)
    # Noise that passes through the final norm shrinks the signal, by about half its square.
    lowest = -limit - max(0.0, weights @ (relative**2 - usual**2))
    detectable = max(limit - min(changed, own), max(changed, own) - lowest)
    explains, reach = abs(error) / np.median(relative), -lowest if error < 0 else limit
    return Scale(error, not lowest <= error <= limit, float(detectable), float(explains), float(reach))
