"""Each command as a user runs it: in a process of its own, on real Ray.

`cancel`, `resume` and `nodes` get this in tests/fleet, `scheduler` in tests/nightly, and `bisect` and
`explain` in tests/diagnose.
"""

import subprocess
import sys

import numpy as np

from tests.support.cli import quick_job, quick_target, verdicts


def test_from_a_sweep_to_a_closed_finding(farm, ray_env):
    farm.env |= ray_env
    job = quick_job(quick_target("good"), quick_target("bad", {"version": "2.0", "scale": 1.01}))
    sweep = farm.submit(job, status=1)
    assert verdicts(sweep) == {"good": "noise", "bad": "regression"}
    # A copy of the file alone, such as CI keeps, would lack whatever is still in SQLite's log.
    assert not list(farm.folder.glob("*-wal"))
    assert farm.json("status", 1) == sweep
    assert farm.sql("select identical, b_target from drift_pairs") == [
        {"identical": False, "b_target": "bad"}
    ]
    assert "no: see run 2" in farm.run("drift").stdout
    assert "1% too large" in farm.run("show", 2).stdout
    assert farm.json("sql", "SELECT count(*) AS runs FROM drift") == [{"runs": 2}]

    farm.run("logits", 1, "--out", "good.npz")
    assert np.load(farm.folder / "good.npz")["0"].shape == (12, 256)
    assert farm.json("compare", "good.npz", 2, "--precision", "float32", status=1)["verdict"] == "regression"
    farm.run("report", "--out", "report.html")
    assert "1% too large" in (farm.folder / "report.html").read_text()

    assert "0 changed" in farm.run("analyze", status=1).stdout
    farm.run("accept", 1, "--reason", "intended")
    assert [finding["state"] for finding in farm.json("findings")] == ["accepted"]
    farm.run("close", 1, "--reason", "no longer run")
    assert [finding["state"] for finding in farm.json("findings", "--all")] == ["closed"]
    assert farm.json("db", "verify")["problems"] == []


def test_a_bundle_and_a_new_reference(farm, ray_env):
    farm.env |= ray_env
    farm.run("bundle", "pack", farm.write(quick_job()), "--out", "job.pyz")
    subprocess.run([sys.executable, "job.pyz", "--out", "result"], cwd=farm.folder, check=True)
    assert verdicts(farm.json("bundle", "import", "result")) == {"t": "noise"}
    farm.run("reference", "pin", 1, "--like", 1, "--dtype", "float64", "--reason", "a newer engine")
    assert [pin["in_force"] for pin in farm.json("reference")] == [False, True]
