"""`farm check`: the job that it makes, and its answer."""

import json
from dataclasses import replace

import pytest
import yaml

from farm.cli.answer import print_answer
from farm.errors import BadInput
from farm.job import load_job
from farm.job.check_job import check_job
from farm_workers import canaries
from tests.cli.test_summary import sweep
from tests.support.cli import quick_job, quick_target, verdicts
from tests.support.model_server import ModelServer
from tests.support.worded_model import worded_model

QUICK = quick_target()


@pytest.fixture
def installed(monkeypatch):
    engines = ["transformers", "llama.cpp", "vllm"]
    monkeypatch.setattr("farm.job.check_job.installed_engines", lambda: engines)
    return engines


@pytest.mark.parametrize(
    ("model", "engines", "flags", "names"),
    [
        ("org/m", [], {}, ["transformers", "llama.cpp", "vllm"]),
        ("org/m", ["HF", "transformers"], {"dtype": "bf16"}, ["transformers-bfloat16"]),
        ("org/m", [], {"dtype": "float64"}, ["transformers-float64"]),
        ("org/m", [], {"quant": "q8_0"}, ["llama.cpp-q8_0"]),
        ("org/m", ["vllm", "llama.cpp"], {"quant": "q8_0"}, ["vllm", "llama.cpp-q8_0"]),
        ("org/m/q4.gguf", [], {}, ["llama.cpp"]),
        ("org/m", [], {"url": "http://127.0.0.1:8000/v1"}, ["openai-127.0.0.1:8000"]),
        ("org/m", ["vllm"], {"url": "http://127.0.0.1:8000", "quant": "fp8"}, ["vllm-fp8-127.0.0.1:8000"]),
    ],
)
def test_each_engine_that_can_take_the_flags_is_a_target(installed, model, engines, flags, names):
    assert [target["name"] for target in check_job(model, engines, **flags)["targets"]] == names


def test_a_quantisation_needs_an_engine_that_has_it(installed):
    installed.remove("llama.cpp")
    with pytest.raises(BadInput, match="`llama` extra"):
        check_job("org/m", [], quant="q8_0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["canary:lama"], "Did you mean 'llama'"),
        (["canary:llama", "--engine", "tgi"], "--engine: unknown engine 'tgi'"),
        (["canary:llama", "--engine", "tgi"], "plug-in"),
        (["canary:llama", "--dtype", "float3"], "--dtype"),
        (["canary:llama", "--engine", "vllm", "--quant", "q8_0"], "`quant` is for llama.cpp"),
        (["canary:llama", "--url", "http://me:hunter2@127.0.0.1:1"], "http://HOST:PORT"),
        (
            ["canary:llama", "--url", "http://127.0.0.1:1", "--engine", "vllm", "--engine", "sglang"],
            "one --engine",
        ),
    ],
)
def test_bad_input_runs_and_saves_nothing(farm, words, message):
    complaint = farm.run("check", *words, "--save", "job.yaml", status=2).stderr
    assert message in complaint and "hunter2" not in complaint
    assert not list(farm.folder.iterdir())


def test_another_file_is_not_overwritten(farm):
    mine = farm.write(quick_job())
    assert "exists" in farm.run("check", "canary:llama", "--save", mine, status=2).stderr
    assert yaml.safe_load((farm.folder / mine).read_text()) == quick_job()


@pytest.mark.parametrize("model", ["org/model", "canary:llama", "model"])
def test_submit_points_a_model_to_check(farm, make_model, model):
    make_model()
    assert f"farm check {model}" in farm.run("submit", model, status=2).stderr
    assert "farm check" not in farm.run("submit", "jobs/lost.yaml", status=2).stderr


@pytest.fixture
def without_torch(monkeypatch):
    """The check's job gets the numpy engine as its reference, and one path."""

    def quick(*arguments, **flags):
        job = check_job(*arguments, **flags)
        targets = [target | {"env": QUICK["env"]} for target in job["targets"]]
        return job | {"reference": quick_job()["reference"], "targets": targets, "paths": ["prefill"]}

    monkeypatch.setattr("farm.cli.check.check_job", quick)


def test_a_server_with_a_fault_gets_a_no(farm, without_torch):
    model = worded_model(farm.folder / "model")
    with ModelServer(str(model)) as server:
        server.scorer.config["rms_norm_eps"] = 0.1
        flags = "--engine", "vllm", "--url", server.url, "--dtype", "float32"
        assert farm.run("check", model, *flags, status=1).stdout.startswith(f"No: {model} is wrong on vllm.")
    shown = farm.run("show", 1).stdout
    assert "unknown server, asked from" in shown and server.url in shown and "served as" not in shown


def test_a_check_is_saved_as_a_job_that_carries_on_from_it(farm, make_model, without_torch):
    make_model()
    flags = "--engine", QUICK["engine"], "--dtype", "float32", "--save", "jobs/nightly.yaml"
    printed = farm.run("check", "model", *flags).stdout
    assert printed.startswith(f"Yes: {farm.folder / 'model'} is right on {QUICK['engine']}.")
    assert load_job(farm.folder / "jobs/nightly.yaml").schedule
    again = farm.json("submit", "jobs/nightly.yaml")
    assert (again["job"], list(verdicts(again).values())) == ("nightly", ["identical"])


@pytest.mark.slow
def test_the_answer_says_that_a_miniature_was_not_quantised(farm, without_torch, caplog):
    (folder := farm.folder / "published").mkdir()
    (folder / "config.json").write_text(json.dumps(canaries.config("llama")))
    words = "check", f"mini:{folder}", "--engine", QUICK["engine"], "--dtype", "float32"
    assert "quantisation" not in farm.run(*words).stdout + caplog.text
    # ModelOpt may say nothing of it in config.json.
    (folder / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "NVFP4"}}')
    assert "leaves out the checkpoint's quantisation, so that was not checked" in farm.run(*words).stdout
    assert "leaves out the checkpoint's quantisation" in caplog.text


@pytest.mark.parametrize(
    ("found", "headline", "detail"),
    [
        ({"batched": "skipped"}, "Yes: m00 is right on e.", "no more than rounding explains"),
        ({"decode": "regression", "batched": "error"}, "No: m00 is wrong on e.", "wrong on the decode path."),
        (
            {"decode": "error", "batched": "error"},
            "No answer",
            "was not checked on the decode, batched paths",
        ),
        ({"decode": "new"}, "No answer", "nothing shows how much error is normal"),
        (dict.fromkeys(("prefill", "decode", "chunked", "batched"), "skipped"), "No answer", "cannot run"),
    ],
)
def test_the_answer_goes_by_the_most_urgent_verdict(capsys, found, headline, detail):
    print_answer(sweep(1, {("m00", path): verdict for path, verdict in found.items()}), {})
    first, second, *_ = capsys.readouterr().out.splitlines()
    assert first.startswith(headline) and detail in second


def test_the_answer_tells_the_cost_of_quantising_from_a_fault(capsys):
    result = sweep(1, {})
    runs = tuple(replace(run, mean_kl=0.242, dequantised_mean_kl=0.001) for run in result.runs)
    print_answer(replace(result, runs=runs), {})
    assert "Quantising itself costs a mean KL of 0.24" in capsys.readouterr().out
