"""Finds a bundle's models and interpreters on this machine, and checks them before any work is done."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from farm_workers.bundle.formats import PackedTarget, Weights
from farm_workers.file_cache import sha256

_LIST_VERSIONS = """
import importlib.metadata as metadata, sys
for name in sys.argv[1:]:
    print(next((found.version for found in metadata.distributions(name=name)), "none"))
"""


class Unfit(Exception):
    """This machine, or the command line, does not suit the bundle. The message says what to do."""


def find_model(name: str, weights: Weights, given: str | None) -> Path:
    folder = Path(given).expanduser().absolute() if given else _usual_folder(weights)
    fix = f"name a copy with `--model {name}=FOLDER`"
    if weights.revision:
        fix = f"run `hf download {weights.location} --revision {weights.revision}`, or {fix}"
    try:
        found = _weights_hash(folder)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise Unfit(f"{name} is not in {folder}, or not all of it: {fix}") from None
    if found != weights.weights_hash:
        raise Unfit(
            f"the weights or config in {folder} are not those of {name}: they hash to {found[:12]}, "
            f"not {weights.weights_hash[:12]}. To get the right ones, {fix}"
        )
    return folder


def find_python(target: PackedTarget, given: str | None) -> str:
    wanted = given or target.python or sys.executable
    others = f"name another interpreter with `--python {target.name}=PATH`, or choose targets with `--target`"
    found = shutil.which(os.path.expanduser(wanted))
    if found is None:
        raise Unfit(f"{target.name}: {wanted} is not an interpreter on this machine: {others}")
    python = os.path.abspath(found)
    if target.pins:
        command = [python, "-c", _LIST_VERSIONS, *target.pins]
        env = {**os.environ, **target.request.env}
        listing = subprocess.run(command, capture_output=True, text=True, env=env)
        versions = dict(zip(target.pins, listing.stdout.split(), strict=False))
        for package, pin in target.pins.items():
            version = versions.get(package, "none")
            if _release(pin) not in (_release(version), _release(version.partition("+")[0])):
                raise Unfit(
                    f"{target.name} needs {package}=={pin}, but {python} has {version}. "
                    f"A bundle installs nothing: install it there, {others}"
                )
    return python


def _release(version: str) -> str:
    return re.sub(r"(\.0)+$", "", version)


def _usual_folder(weights: Weights) -> Path:
    if weights.revision is None:
        return Path(weights.location)
    caches = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    home = os.environ.get("HF_HOME", f"{caches}/huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE", f"{home}/hub")).expanduser().absolute()
    return cache / f"models--{weights.location.replace('/', '--')}" / "snapshots" / weights.revision


def _weights_hash(folder: Path) -> str:
    """As `farm.models` computes it, which is not on this machine."""
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").exists():
        names = {"model.safetensors"}
    elif index.exists():
        names = set(json.loads(index.read_bytes())["weight_map"].values())
    else:
        names = {file.name for file in folder.glob("*.safetensors")}
    if not names:
        raise FileNotFoundError(folder)
    described = {
        "config": json.loads((folder / "config.json").read_bytes()),
        "weights": {name: sha256(folder / name) for name in names},
    }
    return hashlib.sha256(json.dumps(described, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
