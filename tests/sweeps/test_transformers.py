"""A sweep of real transformers, on a private Ray, and all that can be read from it afterwards."""

import math

import numpy as np
import pytest

from farm.job import load_job
from farm.job.planner import plan_job
from farm.models import fetch
from farm_workers import canaries
from tests.support.cli import PRIVATE_RAY, ROOT, Farm, hf, verdicts

pytestmark = pytest.mark.slow

JOB = {
    "models": ["canary:llama"],
    "targets": [hf("f32"), hf("plain", env={"ATEN_CPU_CAPABILITY": "default"}), hf("bf16", "BF16")],
}


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    first = Farm(folder, folder / "farm.db", PRIVATE_RAY).submit(JOB, "--tag", "commit=3f2a1c")
    return Farm(folder, folder / "farm.db"), first


def run_id(sweep, target, path="prefill"):
    return next(run["run_id"] for run in sweep["runs"] if (run["target"], run["path"]) == (target, path))


def test_honest_runs_pass_against_their_twins(swept):
    farm, first = swept
    assert len(first["runs"]) == 12
    assert set(verdicts(first, "target", "path").values()) == {"noise"}
    rows = {
        row["target"]: row for row in farm.sql("SELECT * FROM drift WHERE path = 'decode' AND sweep_id = 1")
    }
    assert 0 < rows["f32"]["mean_kl"] < 1e-10 < 1e-6 < rows["bf16"]["mean_kl"] < 1e-2
    assert rows["plain"]["hardware"] != rows["f32"]["hardware"]
    assert "only compared transformers 5.27.1 with itself" in rows["f32"]["reason"]


def test_a_second_sweep_is_identical_and_stores_nothing(swept):
    farm, _ = swept
    count = "SELECT (SELECT count(*) FROM blocks) AS blocks, (SELECT count(*) FROM positions) AS positions"
    before = farm.sql(count)
    second = farm.submit(JOB)
    assert set(verdicts(second, "target", "path").values()) == {"identical"}
    assert farm.sql(count) == before


@pytest.mark.parametrize(("target", "dtype"), [("f32", "float32"), ("bf16", "bfloat16")])
def test_stored_logits_are_what_transformers_returns(swept, target, dtype):
    import torch
    from safetensors.torch import load_file
    from transformers import AutoModelForCausalLM

    farm, first = swept
    farm.run("logits", run_id(first, target), "--out", "out.npz")
    farm.run("logits", run_id(first, target), "--out", "out.safetensors")
    arrays, tensors = np.load(farm.folder / "out.npz"), load_file(farm.folder / "out.safetensors")
    folder = fetch(plan_job(load_job(farm.folder / "job.yaml")).models[0].source)
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, dtype))
    prompts = canaries.prompts("llama")
    assert list(arrays) == [str(index) for index in range(len(prompts))]
    for index, ids in enumerate(prompts):
        with torch.no_grad():
            direct = model(torch.tensor([ids])).logits[0]
        assert arrays[str(index)].tobytes() == direct.float().numpy().tobytes()
        assert tensors[str(index)].dtype == direct.dtype
        assert torch.equal(tensors[str(index)], direct)


def test_positions_add_up_to_the_run(swept):
    farm, first = swept
    run = next(run for run in first["runs"] if run["target"] == "bf16")
    rows = farm.sql(f"SELECT * FROM drift_positions WHERE run_id = {run['run_id']} ORDER BY prompt, position")
    assert [row["token_id"] for row in rows] == [token for ids in canaries.prompts("llama") for token in ids]
    assert math.isclose(np.mean([row["kl"] for row in rows]), run["mean_kl"])
    assert max(row["max_abs_diff"] for row in rows) == run["max_abs_diff"]


def test_software_settings_and_tags_are_recorded(swept):
    import torch

    farm, first = swept
    facts = {
        r["key"]: r["value"]
        for r in farm.sql(f"SELECT * FROM run_facts WHERE run_id = {run_id(first, 'bf16')}")
    }
    assert facts["software.torch"] == torch.__version__
    assert facts["setting.dtype"] == "bfloat16"
    assert facts["tag.commit"] == "3f2a1c"


def test_status_and_show(swept):
    farm, first = swept
    assert farm.json("status", 1) == first
    assert farm.json("status")[-1]["verdicts"] == {"noise": 12}
    assert "12 runs: 12 noise." in farm.run("status", 1).stdout
    shown = farm.json("show", run_id(first, "f32"))
    assert [b["engine_version"] for b in shown["baselines"]] == ["5.27.1"]
    assert 0 < next(p["gap"] for p in shown["paths"] if p["path"] == "decode") < 1e-4
    assert "could detect" in farm.run("show", run_id(first, "f32")).stdout


def test_the_archive_is_whole_and_holds_differences(swept):
    farm, _ = swept
    assert farm.json("db", "verify")["problems"] == []
    bits = {(k["dtype"], k["form"]): k["bits_per_logit"] for k in farm.json("db", "stats")["kinds"]}
    assert bits["float32", "difference"] < 12
    assert bits["bfloat16", "difference"] < 8


@pytest.mark.long
def test_honest_tf32_passes_and_accuses_no_float16_run(farm):
    tf32 = hf("tf32", engine="tf32_engine:Tf32Engine", env={"PYTHONPATH": str(ROOT / "tests" / "support")})
    sweep = farm.submit(
        {"models": ["canary:llama"], "paths": ["prefill"], "targets": [tf32, hf("half", "float16")]}
    )
    assert verdicts(sweep) == {"tf32": "noise", "half": "noise"}
    # float32's own error is about 1e-6.
    assert min(run["rms_error"] for run in sweep["runs"]) > 1e-4
