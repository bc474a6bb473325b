"""`farm explain`, on real regressions in released transformers and on another engine."""

import json
import subprocess

import numpy as np
import pytest

from farm.environments import cache as environments
from tests.support.cli import Farm, hf, quick_job, quick_target

SECRET = "a-secret-token"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """The command, and each bad target's run on the path that matters."""
    folder = tmp_path_factory.mktemp("explain")
    farm = Farm(folder, folder / "farm.db")
    env = {"HF_TOKEN": SECRET, "GREETING": "'''\"; raise SystemExit(9)"}
    targets = [
        hf("before", version="4.48.3", models=["canary:opt", "canary:gemma"]),
        hf("opt", version="4.52.3", models=["canary:opt"], against="before", env=env),
        hf("gpt2", version="4.42.4", models=["canary:gpt2"]),
    ]
    job = {"models": ["canary:opt", "canary:gemma", "canary:gpt2"], "paths": ["prefill", "chunked"]}
    runs = farm.submit(job | {"targets": targets}, "--trial", status=1)["runs"]
    return farm, {(run["target"], run["model"], run["path"]): run["run_id"] for run in runs}


@pytest.mark.long
def test_opt_goes_wrong_in_its_first_attention_and_the_reproducer_shows_it(swept, tmp_path, ray_env):
    farm, runs = swept
    farm = Farm(farm.folder, farm.db, ray_env)
    folder = tmp_path / "for upstream"
    found = farm.json("explain", runs["opt", "canary:opt", "prefill"], "--reproducer", folder)
    assert found["first_module"] == "model.decoder.layers.0.self_attn"
    assert (found["good"]["engine_version"], found["good"]["role"]) == ("4.48.3", "the `against` target")
    assert all(layer["ratio"] > 1000 for layer in found["modules"]["layers"]) and found["modules"]["layers"]
    assert found["notes"] == []

    # Attention over a single token cannot be wrong.
    assert len(json.loads((folder / "case.json").read_text())["ids"]) == 2
    script, summary = (folder / "reproduce.py").read_text(), (folder / "README.md").read_text()
    assert "farm" not in script and "GREETING" not in script
    assert "`model.decoder.layers.0.self_attn`" in summary
    bad, good = (
        summary.partition(f"With `transformers {v}`")[2].split("```")[1] for v in ("4.52.3", "4.48.3")
    )
    assert bad.split()[-1] == "MISMATCH" and good.split()[-1] == "OK"
    assert not any(SECRET.encode() in file.read_bytes() for file in folder.rglob("*") if file.is_file())

    # As a maintainer would run it: from elsewhere, where there is no farm.
    python = environments.build(environments.resolve(["transformers==4.52.3"])).python
    done = subprocess.run([python, "-I", folder / "reproduce.py"], cwd="/", capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()[-1:]) == (1, ["MISMATCH"]), done.stderr


@pytest.mark.long
def test_gemma_goes_wrong_in_its_first_activation(swept):
    farm, runs = swept
    printed = farm.run("explain", runs["before", "canary:gemma", "prefill"]).stdout
    assert "The first module whose error rounding cannot explain is model.layers.0.mlp.act_fn" in printed
    assert "(the reference)" in printed and "model.layers.1 " in printed


@pytest.mark.long
def test_a_fault_of_the_chunked_path_is_explained_on_that_path(swept):
    farm, runs = swept
    found = farm.json("explain", runs["gpt2", "canary:gpt2", "chunked"])
    assert (found["first_module"], found["first_position"]) == ("transformer.h.0.attn", 7)


def test_another_engine_gets_what_the_archive_has(any_farm, tmp_path):
    version = "2.0 `|<script>"
    jobs = (quick_job(quick_target(fault=fault)) for fault in (None, {"version": version, "nan": True}))
    good, bad = (night["runs"][0]["run_id"] for night in any_farm.nights(*jobs, status=1))
    found = any_farm.json("explain", bad, "--reproducer", tmp_path / "out")
    assert (found["good"]["run_id"], found["prompt"], found["first_position"]) == (good, "2", 0)
    assert (found["first_module"], len(found["positions"]), len(found["reference_top_tokens"])) == (
        None,
        48,
        5,
    )
    assert found["changes"][0].endswith(version) and "module outputs" in found["notes"][0]
    assert np.isfinite(np.load(tmp_path / "out" / "expected.npy")).all()
    assert f"`` {version.replace('|', chr(92) + '|')} ``" in (tmp_path / "out" / "README.md").read_text()
    assert "wrong from position 0" in any_farm.run("explain", bad).stdout
    assert "no fault to" in any_farm.run("explain", good, "--reproducer", "none", status=2).stderr


def test_what_cannot_be_explained_is_refused(farm, tmp_path):
    [run] = farm.submit(quick_job(quick_target(fault={"do": "refuse", "on": "load"})), status=3)["runs"]
    assert "this release cannot do that" in farm.run("explain", run["run_id"], status=2).stderr
    assert "there is no run 99" in farm.run("explain", 99, status=2).stderr
    assert "new or empty folder" in farm.run("explain", 1, "--reproducer", tmp_path, status=2).stderr
