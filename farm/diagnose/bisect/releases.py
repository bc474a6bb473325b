"""What a node can say of packages. These functions are Ray tasks."""

import sys
import tempfile
from importlib import metadata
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
