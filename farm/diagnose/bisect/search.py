"""A binary search over releases, some of which cannot be tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Boundary:
    last_good: str
    first_bad: str
    #: The releases between the two, none of which could be tested.
    untested: tuple[str, ...]


def search(releases: Sequence[str], is_bad: Callable[[str], bool | None]) -> Boundary:
    """`releases` run from a good one to a bad one. `is_bad` gives None for one that cannot be tested."""
    good, bad = 0, len(releases) - 1
    untestable: list[int] = []
    while True:
        # Broken releases come in runs, so the next try keeps away from those that are known.
        marks = [good, *sorted(place for place in untestable if good < place < bad), bad]
        start, end = max(pairwise(marks), key=lambda gap: gap[1] - gap[0])
        if end - start < 2:
            return Boundary(releases[good], releases[bad], tuple(releases[good + 1 : bad]))
        middle = (start + end) // 2
        outcome = is_bad(releases[middle])
        if outcome is None:
            untestable.append(middle)
        elif outcome:
            bad = middle
        else:
            good = middle
