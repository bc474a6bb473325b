"""Runs uv with the node's pip settings, which uv does not read by itself."""

import ast
import os
import re
import subprocess
import sys
import time
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import platformdirs
import uv

from farm import places
from farm.environments.requirements import without_credentials
from farm.errors import FarmError

# Enough to compile an engine from source.
_TIMEOUT_HOURS = 4
_MESSAGE_LINES = 60

# pip's setting -> the variable that tells uv, and what separates several values in it.
_VARIABLES = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_INDEX", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "cert": ("SSL_CERT_FILE", None),
    "client-cert": ("SSL_CLIENT_CERT", None),
}
_INDEX_SETTINGS = ("index-url", "extra-index-url", "no-index")
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL")


class Unsolvable(FarmError):
    """No set of versions meets the requirements."""


def run_uv(arguments: list[str], folder: Path, failure: str, env: Mapping[str, str] | None = None) -> str:
    """Returns what uv printed. `failure` starts the message if it fails, and uv's own words end it.

    `env` is for the build scripts that uv runs.
    """
    variables, options = uv_settings()
    command = [uv.find_uv_bin(), *arguments, *options, "--color=never", "--no-python-downloads"]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            # A wrapped line could split a URL, and so carry its password past the filter.
            env={**os.environ, **variables, **(env or {}), "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_HOURS * 3600,
        )
    except subprocess.TimeoutExpired:
        raise FarmError(without_credentials(f"{failure}: uv took over {_TIMEOUT_HOURS} hours.")) from None
    if done.returncode == 0:
        return done.stdout
    lines = done.stderr.strip().splitlines() or [f"uv ended with status {done.returncode}."]
    if len(lines) > _MESSAGE_LINES:
        lines = [*lines[: _MESSAGE_LINES // 3], "...", *lines[-2 * _MESSAGE_LINES // 3 :]]
    kind = Unsolvable if "No solution found" in done.stderr else FarmError
    raise kind(without_credentials("\n".join([f"{failure}:", *lines])))


def uv_settings() -> tuple[dict[str, str], list[str]]:
    """Variables and options to add. Addresses go in variables: other users can read a command line."""
    pip, own = _pip_settings(), _uv_file_settings()
    if own & {"index", *_INDEX_SETTINGS} or any(os.environ.get(name) for name in _INDEX_VARIABLES):
        own |= set(_INDEX_SETTINGS)
    pip = {key: value for key, value in pip.items() if value and key not in own}
    variables = {
        name: separator.join(pip[key].split()) if separator else os.path.expanduser(pip[key])
        for key, (name, separator) in _VARIABLES.items()
        if key in pip
    }
    if "extra-index-url" in pip and "index-strategy" not in own:
        # pip takes the best version on any index. uv would stop at the first index that has the name.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    if "cache-dir" not in own:
        # On the environments' file system, so that they share files by hard links.
        variables["UV_CACHE_DIR"] = str(places.cache_dir() / "uv")
    no_index = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return {k: v for k, v in variables.items() if not os.environ.get(k)}, ["--no-index"] if no_index else []


def _pip_settings() -> dict[str, str]:
    """What `pip install` would use. Its variables win over its files."""
    variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_") and value}
    in_files = _ask_pip(variables.get("PIP_CONFIG_FILE"), Path.home(), time.monotonic() // 60)
    return in_files | {name[4:].lower().replace("_", "-"): value for name, value in variables.items()}


@lru_cache(maxsize=1)
def _ask_pip(*_cache_key: object) -> dict[str, str]:
    """The settings in pip's files. Starting pip is slow, so an answer is kept for up to a minute."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "pip", "config", "list"],
        # A quiet pip would list nothing, and uv would then install from the wrong index.
        env=os.environ | {"PIP_QUIET": "0", "PYTHONIOENCODING": "utf-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )
    if done.returncode:
        # pip's message quotes the broken line, which may hold a password.
        raise FarmError(f"pip's settings cannot be read. See why with: {sys.executable} -m pip config list")
    return {
        key: ast.literal_eval(value)
        for section in ("global", "install")
        for key, value in re.findall(rf"(?m)^{section}\.([\w-]+)=(['\"].+['\"])$", done.stdout)
    }


def _uv_file_settings() -> set[str]:
    """The keys set in uv's own files, which variables would override."""
    system = platformdirs.site_config_dir("uv", multipath=True).split(os.pathsep)
    files = [Path(folder, "uv.toml") for folder in ("/etc/uv", *system, platformdirs.user_config_dir("uv"))]
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        files = [Path(chosen)]
    elif os.environ.get("UV_NO_CONFIG"):
        files = []
    keys: set[str] = set()
    for file in files:
        try:
            settings = tomllib.loads(file.read_text("utf-8"))
        except (OSError, ValueError):
            continue  # uv reports a broken file itself.
        keys |= {*settings, *settings.get("pip", {})}
    return keys
