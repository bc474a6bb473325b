"""A package's releases: the Ray tasks that list them on a node, and the binary search through them."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import metadata
from itertools import pairwise
from pathlib import Path

from packaging.version import Version

from farm.environments.uv import Unsolvable, run_uv
from farm.fleet.ray_session import restore_home


def releases_between(package: str, first: str, last: str) -> list[str]:
    """From `first` to `last`, in whichever direction that is, with both included.

    uv is asked for each release in turn. So they come from just the indexes, folders and credentials
    that it will install from, and none is yanked or made for another Python or platform.
    """
    restore_home()
    low, high = sorted((Version(first), Version(last)))
    prereleases = "allow" if low.is_prerelease or high.is_prerelease else "disallow"
    command = ["pip", "compile", "next.txt", f"--python={sys.executable}", "--no-deps", "--no-sources"]
    command += ["--resolution=lowest", f"--prerelease={prereleases}", "--no-header", "--no-annotate"]
    # `>` would pass over post-releases, and only `==` and `!=` may have a local part such as +cpu.
    found = [low.public]
    with tempfile.TemporaryDirectory() as scratch:
        while True:
            wanted = f"{package}>={found[-1]},!={found[-1]},<={high.public},!={high.public}"
            Path(scratch, "next.txt").write_text(wanted, "utf-8")
            fresh = ["--refresh"] if len(found) == 1 else []
            try:
                printed = run_uv(command + fresh, Path(scratch), f"Cannot list the releases of {package}")
            except Unsolvable:
                break
            found.append(Version(printed.rpartition("==")[2].split()[0]).public)
    between = found[1:] if Version(first) == low else found[:0:-1]
    return [first, *between, last]


def installed_version(package: str) -> str | None:
    """In the farm's own environment, without any local part."""
    try:
        return Version(metadata.version(package)).public
    except metadata.PackageNotFoundError:
        return None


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
        # A release that cannot be tested often has neighbours like it, so the widest gap is halved.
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
