"""Downloads a package's source from the node's package index. uv has no command for that, so pip does it."""

import os
import subprocess
import sys
from pathlib import Path

from farm.environments.requirements import name_of, without_credentials
from farm.errors import FarmError

#: An index that is named only for uv serves here too.
_FROM_UV = {
    "UV_INDEX_URL": "PIP_INDEX_URL",
    "UV_DEFAULT_INDEX": "PIP_INDEX_URL",
    "UV_EXTRA_INDEX_URL": "PIP_EXTRA_INDEX_URL",
    "UV_FIND_LINKS": "PIP_FIND_LINKS",
}


def download_source(pin: str, sha256: str | None, folder: Path) -> Path:
    """Into an empty folder. pip checks the hash before it runs any of the package's build scripts."""
    (folder / "wanted.txt").write_text(f"{pin} --hash=sha256:{sha256}" if sha256 else pin)
    command = [sys.executable, "-P", "-m", "pip", "download", "--no-deps", "--no-input", "--quiet"]
    command += [f"--no-binary={name_of(pin)}", "--requirement=wanted.txt", "--dest=source"]
    indexes = {pips: os.environ[uvs] for uvs, pips in _FROM_UV.items() if os.environ.get(uvs)}
    done = subprocess.run(
        command,
        cwd=folder,
        env=indexes | os.environ,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        words = "\n".join(done.stderr.strip().splitlines()[-10:])
        raise FarmError(without_credentials(f"Cannot download the source of {pin}:\n{words}"))
    return next((folder / "source").iterdir())
