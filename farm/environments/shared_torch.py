"""Lends the node's torch, and what torch needs, to an environment.

Nothing else is lent: a library that finds an optional package of the wrong age may fail on import.
"""

import csv
import zipfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from farm.environments.requirements import parse

Shared = dict[str, metadata.Distribution]


def node_torch() -> Shared:
    """The running interpreter's torch and all that it requires, by name. Empty if it has no torch."""
    found: Shared = {}
    waiting, seen = [("torch", "")], set()
    while waiting:
        name, extra = entry = waiting.pop()
        if entry in seen:
            continue
        seen.add(entry)
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        for needed in requirements_of([found[name]], extra):
            waiting += [(canonicalize_name(needed.name), wanted) for wanted in ("", *needed.extras)]
    return found


def requirements_of(packages: Iterable[metadata.Distribution], extra: str = "") -> list[Requirement]:
    """The packages' requirements whose markers hold on this node."""
    parsed = (parse(line) for package in packages for line in package.requires or ())
    return [r for r in parsed if r and (not r.marker or r.marker.evaluate({"extra": extra}))]


def stand_in(version: str, folder: Path) -> str:
    """A requirement for an empty wheel that plays the node's torch, so that resolving fetches none."""
    wheel = folder / f"torch-{version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        info = f"torch-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"torch @ {wheel.as_uri()}"


def lend(shared: Shared, environment: Path, site_packages: Path) -> None:
    """Links go in a folder of their own, so that no installer ever writes through one to the node's files."""
    links = environment / "shared"
    links.mkdir()
    for package in shared.values():
        for entry in _top_level_entries(package):
            if not (links / entry.name).is_symlink():
                (links / entry.name).symlink_to(entry.absolute())
    (site_packages / "farm-shared.pth").write_text(
        "import os, site, sys; site.addsitedir(os.path.join(sys.prefix, 'shared'))\n"
    )


def _top_level_entries(package: metadata.Distribution) -> list[Path]:
    root = Path(str(package.locate_file("")))
    if record := package.read_text("RECORD"):
        names = {row[0].split("/")[0] for row in csv.reader(record.splitlines()) if row}
    else:
        # System package managers leave the list of files out.
        name = package.name.replace("-", "_")
        modules = (package.read_text("top_level.txt") or name.lower()).split()
        names = {*modules, *(f"{module}.py" for module in modules)}
        names |= {
            path.name for path in root.glob("*-info") if path.name.lower().startswith(f"{name.lower()}-")
        }
    return [root / name for name in names - {"", ".", "..", "__pycache__"} if (root / name).exists()]
