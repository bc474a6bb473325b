"""Turns a target's `packages` into a lock: the exact requirements that every node installs."""

import hashlib
import json
import re
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm import places
from farm.environments.builds import build_variables
from farm.environments.requirements import is_pinned, name_of, parse, requirement_line
from farm.environments.shared_torch import Shared, node_torch, requirements_of, stand_in
from farm.environments.uv import Unsolvable, run_uv
from farm.errors import FarmError

Lock = tuple[str, ...]


@dataclass(frozen=True)
class _Scratch:
    """Where uv works, and the variables for the build scripts that it runs to learn what a source needs."""

    folder: Path
    env: Mapping[str, str]


def resolve(packages: Sequence[str], env: Mapping[str, str] | None = None) -> Lock:
    """Sorted requirement lines. They name torch only if the node's cannot be shared. `env` is a target's."""
    lines = sorted({requirement_line(package) for package in packages})
    shared = node_torch()
    pinned = all(map(is_pinned, lines))
    try:
        if lock := saved_lock(packages):
            return lock
        saved = _lock_file(lines, shared)
        folder = saved.parent
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            lock = _resolve(lines, shared, _Scratch(Path(scratch), build_variables(env or {})))
            if pinned:
                draft = Path(scratch, "draft")
                draft.write_text("\n".join(lock), "utf-8")
                draft.replace(saved)
    except OSError as error:
        raise FarmError(f"Cannot resolve packages: {error}. FARM_CACHE chooses another cache.") from error
    return lock


def saved_lock(packages: Sequence[str]) -> Lock:
    """What exact pins were resolved to before. Empty if they never were, or are not all exact."""
    saved = _lock_file(sorted({requirement_line(package) for package in packages}), node_torch())
    return tuple(saved.read_text("utf-8").splitlines()) if saved.exists() else ()


def _lock_file(lines: list[str], shared: Shared) -> Path:
    return (
        places.cache_dir() / "locks" / f"{cache_key(lines, shared['torch'].version if shared else None)}.txt"
    )


def cache_key(*parts: object) -> str:
    """A hash of `parts` and of this node's Python version and platform."""
    described = json.dumps([sys.version, sysconfig.get_platform(), *parts])
    return hashlib.sha256(described.encode()).hexdigest()[:20]


def _resolve(lines: list[str], shared: Shared, scratch: _Scratch) -> Lock:
    # Only uv can tell which package a bare URL or path holds.
    bare = [line for line in lines if not parse(line)]
    named = [line for line in lines if parse(line)] + (_compile(bare, scratch, "--no-deps") if bare else [])
    asked = {name_of(line) for line in named}
    if shared and "torch" not in asked:
        lock = _beside_torch(lines, asked, shared, scratch)
    else:
        lock = _compile_with_numpy(lines, asked, scratch)
    return tuple(sorted(_with_hash(line, scratch) for line in lock))


def _beside_torch(lines: list[str], asked: set[str], shared: Shared, scratch: _Scratch) -> list[str]:
    """First finds the newest versions as if any torch would do, then asks whether the node's does.

    Holding torch fixed from the start would quietly turn `vllm` into some old release that fits it.
    """
    torch = stand_in(shared["torch"].version, scratch.folder)
    limits = [r for r in requirements_of(shared.values()) if r.specifier]
    newest = _compile_with_numpy(lines, asked, scratch, _file_option("overrides", [torch], scratch))
    needs_torch = any(name_of(line) == "torch" for line in newest)
    if not needs_torch and not any(_breaks(line, limit) for line in newest for limit in limits):
        return newest
    held = [line for line in newest if name_of(line) in asked and is_pinned(line)] if needs_torch else []
    constraints = [torch, *held, *(f"{limit.name}{limit.specifier}" for limit in limits)]
    try:
        lock = _compile_with_numpy(lines, asked, scratch, _file_option("constraints", constraints, scratch))
    except Unsolvable as error:
        if needs_torch:
            return _compile_with_numpy(lines, asked, scratch)
        raise Unsolvable(
            f"{error}\nThe node's torch sets that limit. Add a torch that fits to the target's packages."
        ) from None
    return [line for line in lock if name_of(line) != "torch"]


def _breaks(line: str, limit: Requirement) -> bool:
    if name_of(line) != canonicalize_name(limit.name) or not is_pinned(line):
        return False
    return not limit.specifier.contains(next(iter(Requirement(line).specifier)).version, prereleases=True)


def _compile_with_numpy(lines: list[str], asked: set[str], scratch: _Scratch, *options: str) -> list[str]:
    """The engine's process needs numpy. The node's version is preferred: its torch works with that one."""
    # uv keeps the versions that it finds in its output file, where they fit.
    output = scratch.folder / "preferred.txt"
    output.write_text("" if "numpy" in asked else f"numpy=={metadata.version('numpy')}\n")
    return _compile(lines, scratch, f"--output-file={output.name}", *options, also=["numpy"])


def _with_hash(line: str, scratch: _Scratch) -> str:
    """A nightly build keeps its address while its contents change, so the address alone locks nothing."""
    url = Requirement(line).url
    if not url or not url.startswith(("http://", "https://")) or "sha256=" in url:
        return line
    found = re.search(
        r"--hash=sha256:(\w+)", " ".join(_compile([line], scratch, "--no-deps", "--generate-hashes"))
    )
    return f"{line}{'&' if '#' in url else '#'}sha256={found[1]}" if found else line


def _file_option(option: str, lines: Sequence[str], scratch: _Scratch) -> str:
    (scratch.folder / f"{option}.txt").write_text("\n".join(lines), "utf-8")
    return f"--{option}={option}.txt"


def _compile(lines: list[str], scratch: _Scratch, *options: str, also: Sequence[str] = ()) -> list[str]:
    (scratch.folder / "packages.txt").write_text("\n".join([*lines, *also]), "utf-8")
    command = ["pip", "compile", "packages.txt", f"--python={sys.executable}", "--refresh", "--no-sources"]
    command += ["--no-header", "--no-annotate", *options]
    printed = run_uv(command, scratch.folder, f"Cannot resolve {', '.join(lines)}", scratch.env)
    return [line for line in map(str.strip, printed.splitlines()) if line and not line.startswith("#")]
