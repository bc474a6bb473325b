"""Tells apart builds of a package that share a version number, such as a checkout's commits."""

from __future__ import annotations

import hashlib
import json
import sys
from importlib import metadata
from pathlib import Path


def source_facts(package: str) -> dict[str, str]:
    """Nothing for a release from an index; otherwise a commit, or a hash of the source files."""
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
    return {"engine_source": digest.hexdigest()[:16]}
