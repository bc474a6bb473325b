"""A value that no rule recognises is stored as a fingerprint, and is read again wherever it is needed."""

import json
import subprocess
import sys
import zipfile

import pytest

from tests.secrets.leaky_archive import ENGINE, MARK, SEARCH
from tests.support.cli import quick_job, quick_target, verdicts

ACCESS = f"Zq7{MARK}K9xWv2"


@pytest.fixture(autouse=True)
def leaky_engine(farm):
    farm.env |= SEARCH


def job(fault=None, access=ACCESS, level="info", **keys):
    """Its engine fails unless it is given both the variable and the option."""
    env = {"S3_ACCESS": access, "LOG_LEVEL": level, "FAULT_PATH": json.dumps(fault or {})}
    target = quick_target(engine=ENGINE, options={"checks_access": True, "account": [access]}) | {"env": env}
    return quick_job(target | keys, prompts=[{"ids": list(range(3, 27))}])


def is_stored(farm):
    return any(MARK.encode() in file.read_bytes() for file in farm.folder.glob("farm.db*"))


def test_its_series_carries_on_and_a_change_is_told_without_it(farm):
    sweeps = farm.nights(job(), job(), job(access=f"{ACCESS}2", level="debug"))
    assert verdicts(sweeps[1]) == {"t": "identical"}
    (note,) = sweeps[2]["notes"]
    assert "env.LOG_LEVEL info → debug" in note and "env.S3_ACCESS <hidden:" in note
    farm.run("report", "--out", "report.html")
    assert MARK not in json.dumps(sweeps) + (farm.folder / "report.html").read_text()
    assert not is_stored(farm)


def test_listing_it_as_harmless_shows_it_and_keeps_its_series(farm):
    sweeps = farm.nights(job(), job(harmless=["S3_ACCESS"]))
    assert verdicts(sweeps[1]) == {"t": "identical"}
    (series,) = farm.sql("SELECT settings FROM series")
    assert ACCESS in str(series)


def test_resuming_takes_it_from_the_job_and_no_other_value(farm):
    # Killing the engine is put down to the infrastructure, so the run can be redone.
    mended = farm.folder / "mended"
    stopping = job({"do": "kill", "on": "load", "unless": str(mended)}, harmless=["FAULT_PATH"])
    farm.submit(stopping, status=3)
    farm.write(job(access="another"))
    assert "`options.account` of t was not stored" in farm.run("resume", 1, status=2).stderr
    farm.write(stopping)
    mended.touch()
    assert verdicts(farm.json("resume", 1)) == {"t": "noise"}
    assert not is_stored(farm)


def test_a_reference_that_is_pinned_like_a_run_gets_it_for_later_prompts(farm):
    pin = ("reference", "pin", 1, "--like", 1, "--dtype", "float64", "--reason", "newer")
    farm.submit(job())
    farm.write(job(access="another"))
    assert "stored only as a fingerprint" in farm.run(*pin, status=2).stderr
    farm.write(job())
    farm.run(*pin)
    farm.submit(job() | {"prompts": [{"ids": list(range(30, 54))}]})

    # Once the job has lost the value, the reference is not computed without it.
    further = job(access="another") | {"prompts": [{"ids": list(range(60, 84))}]}
    (run,) = farm.submit(further, status=3)["runs"]
    assert "of reference was stored only as a fingerprint" in run["reason"]
    farm.env |= {"S3_ACCESS": ACCESS, "account": json.dumps([ACCESS])}
    farm.submit(further)
    assert not is_stored(farm)


def test_a_bundle_takes_it_from_the_other_machine_and_joins_the_series(farm, monkeypatch):
    farm.submit(job())
    packed = farm.json("bundle", "pack", "job.yaml", "--out", "job.pyz")
    assert packed["secrets_left_out"] == ["t.options.account", "t.env.S3_ACCESS"]
    with zipfile.ZipFile(farm.folder / "job.pyz") as bundle:
        assert MARK.encode() not in bundle.read("manifest.json")
    for name, value in (SEARCH | {"S3_ACCESS": ACCESS, "account": json.dumps([ACCESS])}).items():
        monkeypatch.setenv(name, value)
    subprocess.run([sys.executable, "job.pyz", "--out", "result"], cwd=farm.folder, check=True)
    assert MARK.encode() not in (farm.folder / "result").read_bytes()
    assert verdicts(farm.json("bundle", "import", "result")) == {"t": "identical"}
    assert not is_stored(farm)
