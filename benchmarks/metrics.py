"""All per-position metrics on one core, beside SciPy's float64 log-softmax and KL alone."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import log_softmax

from farm.logits import Logits, as_floats
from farm.metrics.measure import measure

# One block, as the farm stores it, of SmolLM2's vocabulary.
ROWS, VOCABULARY = 21, 49_152


def _scipy_kl(values: Logits, reference: Logits) -> Logits:
    log_p = log_softmax(reference, axis=1)
    log_q = log_softmax(as_floats(values).astype(np.float64), axis=1)
    kl: Logits = (np.exp(log_p) * (log_p - log_q)).sum(axis=1)
    return kl


def _cpu_seconds(work: Callable[[], object]) -> float:
    work()
    start = time.thread_time()
    work()
    return time.thread_time() - start


def run() -> list[tuple[str, float, str]]:
    random = np.random.default_rng(0)
    reference = random.normal(0, 3, (ROWS, VOCABULARY))
    noise = random.normal(size=reference.shape)
    next_ids = random.integers(VOCABULARY, size=ROWS)
    runs: dict[str, Logits] = {
        "float32": (reference + 3e-6 * noise).astype(np.float32),
        "bfloat16": ((reference + 0.1 * noise).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16),
    }
    results = []
    for dtype, values in runs.items():
        gap = np.abs(measure(values, reference, next_ids)["kl"] / _scipy_kl(values, reference) - 1).max()
        # Taking turns, so that a busy machine slows both alike.
        both = partial(measure, values, reference, next_ids), partial(_scipy_kl, values, reference)
        ours, theirs = np.median([[_cpu_seconds(work) for work in both] for _ in range(25)], axis=0)
        results += [
            (f"metrics, {dtype}: times as fast as SciPy's KL", theirs / ours, "≥ 10"),
            (f"metrics, {dtype}: million logits a CPU second", values.size / ours / 1e6, ""),
            (f"metrics, {dtype}: KL's distance from SciPy's, %", 100 * float(gap), "≤ 1"),
        ]
    return results


if __name__ == "__main__":
    for what, measured, target in run():
        print(f"{what:<60} {measured:>10.4g}  {target}")
