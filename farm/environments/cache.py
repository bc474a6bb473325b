"""A target's own environment: resolved once a sweep, then built and cached on each node."""

import hashlib
import os
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm import places
from farm.engines import BUILT_IN
from farm.environments.builds import build_variables, needing_builds, recipe, steers_builds
from farm.environments.locks import cache_key, resolve, saved_lock
from farm.environments.requirements import is_pinned, name_of, parse, requirement_line, without_credentials
from farm.environments.shared_torch import Shared, lend, node_torch, requirements_of
from farm.environments.uv import Unsolvable, run_uv
from farm.errors import FarmError
from farm_workers.cache_names import note_use

__all__ = ["Environment", "build", "is_ready", "resolve", "satisfied_here"]


@dataclass(frozen=True)
class Environment:
    python: str
    #: False when it came from the cache.
    built: bool


def satisfied_here(packages: Sequence[str], env: Mapping[str, str] | None = None) -> bool:
    """Whether every requirement is an exact pin that the running interpreter already has.

    The node's own copy will not do for a target whose `env` says how to build it.
    """
    return not (packages and steers_builds(env or {})) and all(map(_installed, packages))


def _installed(package: str) -> bool:
    requirement = parse(package)
    if requirement is None or requirement.extras or not is_pinned(package):
        return False
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def is_ready(packages: Sequence[str], env: Mapping[str, str]) -> bool:
    """Whether these packages need no new environment. That is known only for exact pins."""
    if satisfied_here(packages, env):
        return True
    lines = sorted(saved_lock(packages))
    return bool(lines) and any((places.cache_dir() / "environments").glob(f"{_key(lines)[0]}-*/bin/python"))


def build(lock: Sequence[str], env: Mapping[str, str] | None = None, gpus: Sequence[str] = ()) -> Environment:
    """The environment that holds `lock`, as `resolve` returned it on this node or another.

    A target's `env` and the node's `gpus` count only if a package has to be built from source.
    """
    lines = sorted(map(requirement_line, lock))
    environment = _find_or_build(lines, env or {}, gpus)
    engines = [line for line in lines if name_of(line) in {engine.package for engine in BUILT_IN.values()}]
    name = without_credentials(", ".join((engines or lines)[:3]))
    note_use(places.cache_dir(), Path(environment.python).parents[1], name)
    return environment


def _key(lines: list[str]) -> tuple[str, Shared]:
    """An environment's name, and the packages that the node lends it."""
    names = {name_of(line) for line in lines}
    shared = {} if "torch" in names else {n: p for n, p in node_torch().items() if n not in names}
    lent = sorted((name, package.version, str(package.locate_file(""))) for name, package in shared.items())
    return cache_key(sys.base_prefix, lines, lent, [_local_contents(line) for line in lines]), shared


def _find_or_build(lines: list[str], env: Mapping[str, str], gpus: Sequence[str]) -> Environment:
    try:
        key, shared = _key(lines)
        made_by = cache_key(recipe(env, gpus))
        folder = places.cache_dir() / "environments"
        from_wheels, from_source = homes = folder / f"{key}-wheels", folder / f"{key}-{made_by}"
        if found := _finished(homes):
            return found
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{key}.lock"):
            if found := _finished(homes):
                return found
            for leftover in (*homes, *folder.glob(f"{key}.building-*")):
                shutil.rmtree(leftover, ignore_errors=True)
            # It takes its name only when complete, so a kill leaves nothing that looks usable.
            with tempfile.TemporaryDirectory(prefix=f"{key}.building-", dir=folder) as scratch:
                draft = Path(scratch, "environment")
                own_cache = {"UV_CACHE_DIR": str(places.cache_dir() / "builds" / made_by)}
                compiled = _install(lines, shared, draft, build_variables(env) | own_cache)
                home = draft.rename(from_source if compiled else from_wheels)
    except OSError as error:
        raise FarmError(f"Cannot build the target's environment: {error}") from error
    return Environment(str(home / "bin" / "python"), built=True)


def _finished(homes: Sequence[Path]) -> Environment | None:
    pythons = (home / "bin" / "python" for home in homes)
    return next((Environment(str(python), built=False) for python in pythons if python.exists()), None)


def _install(lines: list[str], shared: Shared, home: Path, build_env: Mapping[str, str]) -> bool:
    """True if any package was built from source."""
    scratch, failure = home.parent, "Cannot install the target's packages"
    run_uv(
        ["venv", home.name, "--relocatable", "--no-project", f"--python={sys.executable}"], scratch, failure
    )
    # No bytecode is compiled: an engine imports a small part of its files, and Python saves what it compiles.
    install = ["pip", "install", "--no-deps", "--no-sources", f"--python={home}/bin/python"]
    sources = needing_builds(lines, install, scratch)
    for part, env in (([line for line in lines if line not in sources], None), (sources, build_env)):
        if not part:
            continue
        (scratch / "lock.txt").write_text("\n".join(part), "utf-8")
        # uv would reuse what it built from the same address, though the files there have changed.
        again = [f"--reinstall-package={name_of(line)}" for line in part if Requirement(line).url]
        command = [*install, "-r", "lock.txt", *again]
        try:
            run_uv(command, scratch, failure, env)
        except Unsolvable:
            # Another node may have locked a release that is newer than this node's copy of the index.
            run_uv([*command, "--refresh"], scratch, failure, env)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(home)}))
    if shared:
        _check_fit(site_packages, shared)
        lend(shared, home, site_packages)
    return bool(sources)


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
