"""`farm submit --dry-run`, beside what the job then uses."""

import hashlib
import json
import sys
from types import SimpleNamespace

import pytest

from farm.fleet.provision import model_files
from farm.job import job_from_dict
from farm.job.planner import plan_job
from tests.support.adapters import write_adapter
from tests.support.cli import hf, quick_job

IDS = [{"ids": [3] * 20}]


@pytest.fixture
def preview(farm, tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    return lambda job: farm.json("submit", farm.write(job), "--dry-run")


def cpp(name, **keys):
    return {"name": name, "engine": "llama.cpp"} | keys


def sizes(files):
    return {file["name"]: file["bytes"] for file in files}


def convert_for(job, folder):
    plan = plan_job(job_from_dict(job, folder, "job"))
    model_files({model.name: model for model in plan.models}, plan.targets[0], sys.executable)


def test_no_weights_are_hashed(preview, make_model, tmp_path, monkeypatch):
    write_adapter(tmp_path / "lora", make_model())
    (tmp_path / "own.gguf").write_bytes(b"GGUF")
    monkeypatch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("it read the weights"))
    models = [{"source": "./model", "adapter": "./lora"}, {"source": "./model", "gguf": "./own.gguf"}]
    assert preview(quick_job(models=models, prompts=IDS))["fits"]


def test_the_cache_is_planned_by_file_and_what_is_there_costs_nothing(shared_converter, preview, tmp_path):
    job = quick_job(cpp("f16", quant="f16"), cpp("q8", quant="q8_0"), models=["canary:llama"], prompts=IDS)
    planned = sizes(preview(job)["cache"])
    converted = "canary:llama as a GGUF"
    quantised = {f"canary:llama, {kind}" for kind in ("f16", "q8_0")}
    assert planned.keys() == {converted, *quantised, "decoded references", "llama.cpp's converter"}
    convert_for(job, tmp_path)
    [made] = (tmp_path / "cache" / "gguf").glob("*.gguf")
    assert planned[converted] == pytest.approx(made.stat().st_size, rel=0.05)
    assert sizes(preview(job)["cache"]).keys() == planned.keys() - {converted}


def test_a_sweep_stores_what_was_planned_and_its_reference_is_not_planned_again(preview, farm, tmp_path):
    job = quick_job(prompts=[{"length": 400}])
    first = preview(job)
    farm.submit(job)
    decoded = sum(file.stat().st_size for file in (tmp_path / "cache" / "blocks").iterdir())
    assert sizes(first["cache"]) == {"decoded references": pytest.approx(decoded, rel=0.05)}
    assert first["storage_bytes"] == pytest.approx(farm.json("db", "stats")["stored_bytes"], rel=0.25)
    second = preview(job)
    assert second["cache"] == [] and second["disk_bytes"] < first["disk_bytes"] / 5
    assert second["seconds"] < first["seconds"]


def test_an_environment_is_planned_unless_this_one_will_do(preview):
    planned = sizes(preview(quick_job(hf("own"), hf("old", version="4.52.3")))["cache"])
    assert [name for name in planned if "environment" in name] == ["environment for transformers==4.52.3"]


def test_runs_that_cannot_happen_are_named_and_cost_nothing(shared_converter, preview, farm):
    server = {"name": "live", "engine": "sglang", "url": "http://127.0.0.1:1"}
    targets = cpp("cpp"), server, hf("gpu", gpus=1000, optional=True)
    job = quick_job(*targets, models=["canary:llama", "canary:opt"], paths=["prefill", "padded"])
    convert_for(job, farm.folder)
    planned = preview(job)
    assert [(r["model"], r["target"], r["path"]) for r in planned["runs"] if not r["skipped"]] == [
        ("canary:llama", "cpp", "prefill"),
        ("canary:llama", "live", "prefill"),
        ("canary:opt", "live", "prefill"),
    ]
    assert "canary:opt as a GGUF" not in sizes(planned["cache"])
    assert "OPTForCausalLM is not supported" in farm.run("submit", "job.yaml", "--dry-run").stdout


def test_it_says_when_the_reference_fits_no_node(preview):
    (problem,) = preview({"models": ["canary:llama"], "targets": [hf("hf")], "reference": {"gpus": 1000}})[
        "problems"
    ]
    assert problem.startswith("The reference of canary:llama") and "1000 GPUs" in problem


def test_it_says_what_this_machine_lacks(preview, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=10))
    monkeypatch.setattr("farm.sweep.forecast.is_installed", lambda engine: engine != "vllm")
    planned = preview(quick_job(hf("gpu", gpus=1000), {"engine": "vllm"}))
    assert not planned["fits"]
    lacks = ("on the disk of", "of memory", "1000 GPUs", "vllm is not installed")
    assert [lack for problem in planned["problems"] for lack in lacks if lack in problem] == list(lacks)


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({"quant_method": "quark"}, "quark"),
        ({"quant_method": "awq", "version": "gemv"}, "awq in 4 bits and version gemv"),
        ({"quant_method": "awq"}, None),
    ],
)
def test_it_warns_of_weights_that_can_have_no_reference(preview, farm, make_model, settings, method):
    file = make_model() / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": settings}))
    job = {"models": ["./model"], "targets": [hf("hf")], "prompts": IDS}
    assert [repr(method) in each for each in preview(job)["warnings"]] == [True] * bool(method)
    assert ("will have no reference" in farm.run("submit", "job.yaml", "--dry-run").stdout) == bool(method)
    original = {"source": "./model", "reference": {"source": "canary:llama"}}
    assert preview(job | {"models": [original]})["warnings"] == []
