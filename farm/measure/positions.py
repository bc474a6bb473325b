"""What is measured at each position: one record per row of logits."""

import numpy as np
from numpy.typing import NDArray

#: How many of the reference's top tokens the top-k metrics look at.
TOP_K = 10

#: Errors are run minus reference. Those of a row with `nonfinite` entries are NaN.
POSITION = np.dtype(
    [
        ("kl", "<f8"),  # KL(reference || run), in nats
        ("rms_error", "<f8"),  # after taking off the row's mean error, which softmax ignores
        ("max_abs_diff", "<f8"),  # not centred
        ("peak_error", "<f8"),  # the largest centred error
        ("scale_error", "<f8"),  # slope of the centred error on the centred reference
        ("reference_spread", "<f8"),  # standard deviation of the reference's row
        ("next_logprob", "<f8"),  # of the prompt's true next token; NaN at its last position
        ("reference_next_logprob", "<f8"),
        ("top_token", "<i4"),
        ("reference_top_token", "<i4"),
        ("peak_token", "<i4"),  # where `peak_error` is
        ("nonfinite", "<i4"),  # NaNs, and infinities that the run and the reference do not share
        ("top1_near_tie", "?"),  # the top tokens differ, but the reference has them nearly level
        ("topk_shared", "u1"),  # how many of the reference's top k are in the run's
        ("topk_near_ties", "u1"),  # how many of the others were nearly level with those that came in
        ("constant", "?"),  # every logit is the same, and the reference's are not
    ]
)

Positions = NDArray[np.void]
