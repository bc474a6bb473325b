"""Are a few positions wildly wrong, though most are fine?"""

import numpy as np

from farm.verdict.rules.pairing import Floats, Mask, Pairs

#: Times the tolerated size at which one position is wild by itself.
_WILD = 8.0


def wild_positions(pairs: Pairs, size: float) -> Mask:
    # A position that was lucky in the yardstick is held to the run's typical error instead.
    def beyond(values: Floats, usual: Floats) -> Mask:
        typical = np.median(usual / pairs.spread) * pairs.spread
        return values > _WILD * size * np.fmax(usual, typical) * pairs.allowance

    return beyond(pairs.error, pairs.usual_error) | beyond(pairs.peak, pairs.usual_peak)
