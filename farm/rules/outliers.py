"""Are a few positions wildly wrong, though most are fine?"""

import numpy as np

from farm.rules.pairing import Floats, Mask, Pairs

#: Times the tolerated size at which one position is wild by itself.
_WILD = 8.0
#: An honest bfloat16 Mixtral with near-even routing has up to 8% of its positions flipped.
_FLIP_RATE = 0.1


def wild_positions(pairs: Pairs, size: float) -> Mask:
    # A position that was lucky in the yardstick is held to the run's typical error instead.
    def beyond(values: Floats, usual: Floats) -> Mask:
        typical = np.median(usual / pairs.spread) * pairs.spread
        return values > _WILD * size * np.fmax(usual, typical) * pairs.allowance

    return beyond(pairs.error, pairs.usual_error) | beyond(pairs.peak, pairs.usual_peak)


def too_many_for_routing(pairs: Pairs, wild: Mask, z: float) -> bool:
    """Rounding can send a token to another expert, so only the rate of wild positions tells anything."""
    usual = pairs.usual_error / pairs.spread
    rate = max(_FLIP_RATE, 2 * float(np.mean(usual > _WILD * np.median(usual))))
    expected = rate * len(pairs)
    # A flipped token also disturbs those that attend to it, which doubles the deviation.
    return bool(wild.sum() > expected + 2 * z * np.sqrt(expected))
