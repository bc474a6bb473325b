"""A target's own environment: resolved once a sweep, then built and cached on each node."""

import hashlib
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm import places
from farm.environments.locks import cache_key, resolve
from farm.environments.requirements import is_pinned, name_of, parse, requirement_line
from farm.environments.shared_torch import Shared, lend, node_torch, requirements_of
from farm.environments.uv import Unsolvable, run_uv
from farm.errors import FarmError

__all__ = ["Environment", "build", "resolve", "satisfied_here"]


@dataclass(frozen=True)
class Environment:
    python: str
    #: False when it came from the cache.
    built: bool


def satisfied_here(packages: Sequence[str]) -> bool:
    """Whether every requirement is an exact pin that the running interpreter already has."""
    return all(map(_installed, packages))


def _installed(package: str) -> bool:
    requirement = parse(package)
    if requirement is None or requirement.extras or not is_pinned(package):
        return False
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def build(lock: Sequence[str]) -> Environment:
    """The environment that holds `lock`, as `resolve` returned it on this node or another."""
    lines = sorted(map(requirement_line, lock))
    names = {name_of(line) for line in lines}
    shared = {} if "torch" in names else {n: p for n, p in node_torch().items() if n not in names}
    lent = sorted((name, package.version, str(package.locate_file(""))) for name, package in shared.items())
    try:
        key = cache_key(sys.base_prefix, lines, lent, [_local_contents(line) for line in lines])
        home = places.cache_dir() / "environments" / key
        python = home / "bin" / "python"
        if python.exists():
            return Environment(str(python), built=False)
        home.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(home.with_suffix(".lock")):
            if python.exists():
                return Environment(str(python), built=False)
            for leftover in (home, *home.parent.glob(f"{key}.building-*")):
                shutil.rmtree(leftover, ignore_errors=True)
            # It takes its name only when complete, so a kill leaves nothing that looks usable.
            with tempfile.TemporaryDirectory(prefix=f"{key}.building-", dir=home.parent) as scratch:
                _install(lines, shared, Path(scratch, "environment"))
                Path(scratch, "environment").rename(home)
    except OSError as error:
        raise FarmError(f"Cannot build the target's environment: {error}") from error
    return Environment(str(python), built=True)


def _install(lines: list[str], shared: Shared, home: Path) -> None:
    scratch, failure = home.parent, "Cannot install the target's packages"
    run_uv(
        ["venv", home.name, "--relocatable", "--no-project", f"--python={sys.executable}"], scratch, failure
    )
    (scratch / "lock.txt").write_text("\n".join(lines), "utf-8")
    # No bytecode is compiled: an engine imports a small part of its files, and Python saves what it compiles.
    install = ["pip", "install", "--no-deps", "--no-sources", "-r", "lock.txt", f"--python={home}/bin/python"]
    # uv would reuse what it built from the same address, though the files there have changed.
    install += [f"--reinstall-package={name_of(line)}" for line in lines if Requirement(line).url]
    try:
        run_uv(install, scratch, failure)
    except Unsolvable:
        # Another node may have locked a release that is newer than this node's copy of the index.
        run_uv([*install, "--refresh"], scratch, failure)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    if shared:
        _check_fit(site_packages, shared)
        lend(shared, home, site_packages)


def _check_fit(site_packages: Path, shared: Shared) -> None:
    """Checks that this node's torch suits the packages, since another node may have made the lock."""
    for package in metadata.distributions(path=[str(site_packages)]):
        for needed in requirements_of([package]):
            lent = shared.get(canonicalize_name(needed.name))
            if lent and not needed.specifier.contains(lent.version, prereleases=True):
                raise FarmError(
                    f"{package.name} {package.version} needs {needed.name}{needed.specifier}, and this node "
                    f"has {lent.version}. Add the torch that it needs to the target's packages."
                )


def _local_contents(line: str) -> str | None:
    """Changes when the files behind a local requirement do."""
    url = urlsplit(Requirement(line).url or "")
    if url.scheme != "file":
        return None
    root = Path(url2pathname(url.path))
    files = [root] if root.is_file() else []
    for folder, folders, names in os.walk(root):
        # Installing a folder writes to it, and must not look like a change.
        made = ("__pycache__", "build", "dist") if Path(folder) == root else ("__pycache__",)
        folders[:] = [f for f in folders if f not in made and f[0] != "." and not f.endswith(".egg-info")]
        files += [Path(folder, name) for name in names]
    hasher = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        with file.open("rb") as stream:
            hasher.update(os.fsencode(file) + hashlib.file_digest(stream, "sha256").digest())
    return hasher.hexdigest()
