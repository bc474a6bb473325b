"""What is wrong whatever the precision, and so needs no yardstick."""

import numpy as np

from farm.verdict.rules.pairing import Errors, Usual, pair
from farm.verdict.rules.shapes import describe_size
from farm.verdict.rules.size import noise_of
from farm.verdict.rules.symptoms import Symptom

#: A constant row has a relative error of 1. Five-bit canaries have 0.23.
_UNRELATED = 0.9
#: Wide, because the error of quantised weights varies with the text and has no twin to pair it with.
_STEP = 4.0


def broken_rows(errors: Errors) -> Symptom | None:
    for field, kind, what in (
        ("nonfinite", "nonfinite", "NaN or infinity"),
        ("constant", "constant", "constant logits"),
    ):
        found = [
            (prompt_id, np.flatnonzero(rows[field]))
            for prompt_id, rows in errors.items()
            if rows[field].any()
        ]
        if found:
            count = sum(len(positions) for _, positions in found)
            total = sum(map(len, errors.values()))
            return Symptom(
                kind, f"{what} at {count} of {total} positions", None, found[0][0], int(found[0][1][0])
            )
    return None


def unrelated(errors: Errors) -> Symptom | None:
    rows = np.concatenate(list(errors.values()))
    if np.median(rows["rms_error"] - _UNRELATED * rows["reference_spread"]) > 0:
        return Symptom("unrelated", "the logits bear no relation to the reference's")
    return None


def step(errors: Errors, z: float) -> Symptom | None:
    """A jump in the error, judged against the run's own earlier positions."""
    start = 8
    while True:
        if not any(len(rows) >= start + 4 for rows in errors.values()):
            return None
        early = np.concatenate([rows[1:start] for rows in errors.values()])
        level = np.median(early["rms_error"] / early["reference_spread"])
        usual = {
            prompt_id: Usual(level * rows["reference_spread"], rows["peak_error"], rows["scale_error"])
            for prompt_id, rows in errors.items()
        }
        pairs = pair(errors, usual)
        if pairs is not None and (later := pairs.position >= start).any():
            limit = _STEP * noise_of(pairs, z, 0.0).margin(pairs, later)
            if np.median(pairs.log_ratio[later]) > np.log(limit):
                return describe_size(pairs, _STEP, "the error of its first positions")
        start *= 2
