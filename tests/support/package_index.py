"""A package index in a folder, with releases of the numpy engine that are as broken as a test likes."""

import json
import os
import sysconfig
import zipfile
from importlib import metadata
from pathlib import Path

#: It reads its fault from its own release, and from the release of a second package if there is one.
_ENGINE = """
import json, os
fault = json.loads({fault!r})
try:
    from quick_kernels import fault as more
except ImportError:
    more = {{}}
if fault.pop("unloadable", False):
    raise ImportError("this release cannot be imported")
os.environ["FAULT_PATH"] = json.dumps(fault | more)
from faulty_engine import FaultyEngine as Engine
"""


def engine_source(version, fault=None):
    return _ENGINE.format(fault=json.dumps({"version": version} | (fault or {})))


class PackageIndex:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.links = self.folder / "links"
        self.links.mkdir(parents=True)
        # Every environment gets a numpy. This one only points at the tests' own, which is compiled already.
        self._publish("numpy", metadata.version("numpy"), {"tests.pth": sysconfig.get_path("purelib")})

    @property
    def env(self):
        """For a node that is to know of no other packages."""
        return {
            "PIP_CONFIG_FILE": os.devnull,
            "UV_NO_CONFIG": "1",
            "UV_DEFAULT_INDEX": (self.folder / "simple").as_uri(),
            "UV_FIND_LINKS": str(self.links),
            "FARM_CACHE": str(self.folder / "cache"),
        }

    def engine(self, version, fault=None, requires=(), **how):
        source = engine_source(version, fault)
        self._publish("quick_engine", version, {"quick_engine.py": source}, requires, **how)

    def kernels(self, version, fault=None):
        self._publish("quick_kernels", version, {"quick_kernels.py": f"fault = {fault or {}!r}"})

    def _publish(self, name, version, files, requires=(), yanked=False, linked=False):
        folder = self.links if linked else self.folder / "simple" / name.replace("_", "-")
        folder.mkdir(parents=True, exist_ok=True)
        wheel, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
        needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
        described = {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        with zipfile.ZipFile(folder / wheel, "w") as archive:
            for path, text in (files | described).items():
                archive.writestr(path, text)
        if not linked:
            with (folder / "index.html").open("a") as page:
                page.write(f'<a href="{wheel}"{" data-yanked" if yanked else ""}>{wheel}</a>\n')
