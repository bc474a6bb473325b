"""Has the first release store the same nights in both databases, for `test_upgrade.py` to carry on.

It was run once, as `python -m tests.store.first_release PATH/TO/THE/RELEASE/bin/farm`.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import yaml

from tests.support.cli import ROOT
from tests.support.postgres import Postgres, programs

FIXTURE = ROOT / "tests" / "fixtures" / "first_release.zip"
#: Not in the job, where it would tie the reference to one checkout.
ENV = {"PYTHONPATH": str(ROOT / "tests" / "support")}
_ENGINE = {"engine": "portable_engine:PortableEngine"}
JOB = {
    "name": "nightly",
    "models": ["canary:llama"],
    "prompts": [{"ids": list(range(3, 27))}, {"ids": [9, 200, 31]}],
    "paths": ["prefill", "truncated"],
    "reference": _ENGINE | {"dtype": "float64"},
    "targets": [
        _ENGINE | {"name": "single", "dtype": "float32"},
        _ENGINE | {"name": "half", "dtype": "float16"},
        _ENGINE | {"name": "scaled", "dtype": "float32", "options": {"scale": 1.01}},
    ],
}


def store_nights(farm, folder, db, result):
    """A night, the acceptance of its finding, and a bundle that has been run but not imported."""
    env = os.environ | ENV | {"FARM_DB": db, "RAY_ADDRESS": "local"}
    for status, *command in (
        (1, farm, "submit", "job.yaml"),
        (0, farm, "accept", "1", "--reason", "intended", "--by", "the fixture"),
        (0, farm, "bundle", "pack", "job.yaml", "--out", "job.pyz"),
        (0, Path(farm).with_name("python"), "job.pyz", "--out", result),
    ):
        assert subprocess.run(command, cwd=folder, env=env).returncode == status, command


def main(farm):
    with tempfile.TemporaryDirectory() as name, Postgres() as server:
        folder, url = Path(name), server.new_database()
        (folder / "job.yaml").write_text(yaml.safe_dump(JOB))
        store_nights(farm, folder, str(folder / "farm.db"), "sqlite.result")
        store_nights(farm, folder, url, "postgresql.result")
        with closing(sqlite3.connect(folder / "farm.db")) as connection:
            connection.execute("VACUUM")
        dump = subprocess.check_output([programs() / "pg_dump", "--inserts", "--no-owner", url], text=True)
        with zipfile.ZipFile(FIXTURE, "x", zipfile.ZIP_LZMA) as archive:
            for file in ("farm.db", "sqlite.result", "postgresql.result"):
                archive.write(folder / file, file)
            # Without psql's own commands, any client can load it.
            archive.writestr("dump.sql", "\n".join(s for s in dump.splitlines() if not s.startswith("\\")))


if __name__ == "__main__":
    main(sys.argv[1])
