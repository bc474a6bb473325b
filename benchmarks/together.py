"""Two first sweeps of `make demo`'s job at once, beside one after the other."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab, seconds
from benchmarks.release import DEMO


def run(lab: Lab) -> Iterator[Figure]:
    def both(at_once: int) -> None:
        with ThreadPoolExecutor(at_once) as pool:
            list(pool.map(lambda farm: farm.run("submit", DEMO), [lab.empty_farm(), lab.empty_farm()]))

    times = lab.medians(*(partial(seconds, partial(both, at_once)) for at_once in (2, 1)))
    yield ratio("Two sweeps at once, over one after the other", *times, "s", 1.1)
