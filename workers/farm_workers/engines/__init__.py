"""Finds an engine's class by its name, and tells apart builds that share a version number.

A built-in engine is the folder here that has its name, with `_` for `.`, and offers its class as `ENGINE`.
"""

from __future__ import annotations

import hashlib
import json
import pkgutil
import subprocess
import sys
from collections.abc import Mapping
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from farm_workers.devices import CPU, choose_here
from farm_workers.interface import Engine, Refused, Target

ENTRY_POINT_GROUP = "logit_farm.engines"
#: Options that only make sense for a job that wants code from the hub.
_CONSENTS = ("use_kernels", "kernel_config", "allow_all_kernels", "trust_remote_code")


def allows_hub_code(options: Mapping[str, Any]) -> bool:
    return any(options.get(name) for name in _CONSENTS)


def template_for(target: Target) -> str | None:
    """The module whose imports this target's processes can share. An engine offers it as `template.py`."""
    folder = target.engine.replace(".", "_")
    # A GPU's driver does not survive a fork, and nor do macOS's own libraries.
    can_fork = target.device == CPU and sys.platform == "linux"
    # Libraries decide on code from the hub as they are imported.
    is_usual = not (target.url or target.serve or allows_hub_code(target.options))
    has_one = Path(__path__[0], folder, "template.py").exists()
    return f"{__name__}.{folder}.template" if can_fork and is_usual and has_one else None


def start(target: Target) -> Engine:
    """Import and start a target's engine: a built-in one, an entry point, or `module:Class`."""
    module, _, name = _locate("server" if target.url or target.serve else target.engine).partition(":")
    if not name:
        raise Refused(f"the engine {target.engine!r} is not installed in this target's environment")
    choose_here(target.device, target.gpus)
    try:
        engine: Engine = getattr(import_module(module), name)(target)
    except ModuleNotFoundError as error:
        raise not_installed(error, (error.name or module).partition(".")[0]) from error
    return engine


def _locate(engine: str) -> str:
    folder = engine.replace(".", "_")
    if folder in (found.name for found in pkgutil.iter_modules(__path__)):
        return f"{__name__}.{folder}:ENGINE"
    offered = metadata.entry_points(group=ENTRY_POINT_GROUP, name=engine)
    return next((point.value for point in offered), engine)


def not_installed(error: ImportError, package: str) -> Refused:
    return Refused(
        f"{error} in this target's environment. Run `pip install {package}` there, "
        f"or give the target `packages: [{package}]`"
    )


def source_facts(package: str) -> dict[str, str]:
    """Nothing for a release from an index; otherwise its commit, a hash of its source files, or both."""
    file = getattr(sys.modules.get(package), "__file__", None)
    if file is None:
        return {}
    folder = Path(file).parent
    installed = next(iter(metadata.distributions(name=package, path=[str(folder.parent)])), None)
    if installed is not None and installed.read_text("INSTALLER") is not None:
        origin = installed.read_text("direct_url.json")
        if origin is None:
            return {}
        commit = json.loads(origin).get("vcs_info", {}).get("commit_id")
        if commit:
            return {"engine_commit": commit}
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*.py")):
        digest.update(path.read_bytes())
    return {"engine_source": digest.hexdigest()[:16]} | _checked_out(Path(file))


def _checked_out(file: Path) -> dict[str, str]:
    """The commit of the checkout that tracks `file`. An environment that merely lies in one has none."""
    git = ["git", "-C", str(file.parent)]
    try:
        subprocess.run([*git, "ls-files", "--error-unmatch", file.name], capture_output=True, check=True)
        head = subprocess.run([*git, "rev-parse", "HEAD"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return {}
    return {"engine_commit": head.stdout.strip()}
