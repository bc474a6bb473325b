"""All per-position metrics on one core, beside SciPy's float64 log-softmax and KL alone."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import log_softmax

from benchmarks.figures import Figure
from benchmarks.lab import Lab
from farm.logits import Logits, as_floats
from farm.measure.metrics import measure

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


def run(lab: Lab) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    reference = random.normal(0, 3, (ROWS, VOCABULARY))
    noise = random.normal(size=reference.shape)
    next_ids = random.integers(VOCABULARY, size=ROWS)
    runs: dict[str, Logits] = {
        "float32": (reference + 1.5e-6 * noise).astype(np.float32),
        "bfloat16": ((reference + 0.1 * noise).astype(np.float32).view(np.uint32) >> 16).astype(np.uint16),
    }
    for dtype, values in runs.items():
        both = partial(measure, values, reference, next_ids), partial(_scipy_kl, values, reference)
        ours, theirs = lab.medians(*(partial(_cpu_seconds, work) for work in both), repeats=25)
        speeds = (
            f"{values.size / ours / 1e6:.0f} and {values.size / theirs / 1e6:.0f} million logits a second"
        )
        yield Figure(f"All metrics, {dtype}, times as fast as SciPy's KL", theirs / ours, speeds, at_least=10)
        expected = _scipy_kl(values, reference)
        gap = np.abs(measure(values, reference, next_ids)["kl"] / expected - 1).max()
        yield Figure(
            f"KL's distance from SciPy's, {dtype}, %", 100 * gap, f"a KL of {expected.mean():.1g}", 1
        )
