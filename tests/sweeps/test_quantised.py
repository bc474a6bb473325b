"""Quantised runs are judged by the very weights that they hold, from their first night."""

import os

import pytest
from gguf import GGUFReader, GGUFValueType, GGUFWriter
from safetensors.torch import save_file
from sqlalchemy import select

from farm.plan import content_hash
from farm.store.schema import series
from farm.store.series import WEIGHTS_FILE
from farm_workers.file_cache import file_hash
from farm_workers.hardware import cpu_info
from scorecard.faults import change
from scorecard.targets import patched, vllm
from tests.support.cli import hf, verdicts
from tests.support.gguf_models import gguf_of, tiny
from tests.support.quantised_models import FORMATS, quantised

pytestmark = [pytest.mark.slow, pytest.mark.tools]

WRONG_BASE = {"options": {"rope_freq_base": 300}}
NAMED = "as if the RoPE base were 0.1 times the config's"


def cpp(name, **keys):
    return {"name": name, "engine": "llama.cpp", "threads": 1} | keys


def job(model, *targets):
    return {"models": [model], "paths": "prefill", "targets": list(targets)}


def test_a_k_quant_passes_on_its_first_night_and_a_wrong_base_is_named(farm):
    honest, wrong = cpp("q4", quant="q4_k_m"), cpp("wrong", quant="q4_k_m", **WRONG_BASE)
    cache = cpp("cache", quant="q4_k_m", options={"type_k": 8})
    # In a sweep of its own, so that no like run gives it away.
    [run] = farm.submit(job("canary:llama-wide", wrong), status=1)["runs"]
    assert run["likely_cause"] == NAMED
    sweep = farm.submit(job("canary:llama-wide", honest, cache))
    assert verdicts(sweep) == {"q4": "noise", "cache": "noise"}
    run = sweep["runs"][0]
    assert 0 < run["dequantised_rms_error"] < run["rms_error"] / 4
    assert "dequantised" in farm.run("show", run["run_id"]).stdout
    found = farm.json("explain", 1)
    assert (found["likely_cause"], found["first_module"]) == (NAMED, "model.layers.0")
    assert found["caused_by_options"] == ["rope_freq_base"]
    first = found["positions"][0]
    assert first["error"] < 3 * first["usual_error"], "RoPE leaves position 0 alone"

    farm.run("reference", "pin", 1, "--dtype", "float32", "--reason", "a test")
    rows = farm.sql("SELECT reference_id, verdict, likely_cause FROM drift ORDER BY run_id")
    assert [tuple(row.values()) for row in rows] == [
        (2, "regression", NAMED),
        (2, "noise", None),
        (2, "noise", None),
    ]


def converted(tmp_path, **changes):
    return gguf_of(tiny(tmp_path / "model", "llama-wide", **changes))


@pytest.mark.long
def test_a_gguf_alone_is_a_model(farm, tmp_path):
    alone = {"gguf": str(converted(tmp_path))}
    targets = cpp("honest"), cpp("wrong", **WRONG_BASE)
    sweep = farm.submit(job(alone, *targets) | {"prompts": [{"ids": list(range(5, 70))}]}, status=1)
    assert verdicts(sweep) == {"honest": "noise", "wrong": "regression"}
    assert sweep["runs"][1]["likely_cause"] == NAMED
    assert "either may be the wrong one" not in sweep["runs"][1]["reason"]


def test_a_gguf_alone_that_cannot_be_used_is_refused_with_the_cause(farm, tmp_path):
    whole, prompts = converted(tmp_path), {"prompts": [{"ids": [5]}]}
    packing = "bundle", "pack", farm.write(job(str(whole), hf("hf")) | prompts), "--out", "job.pyz"
    assert "a GGUF needs a target that reads one" in farm.run(*packing, status=2).stderr
    (tmp_path / "cut.gguf").write_bytes(whole.read_bytes()[:100_000])
    cut = farm.write(job("./cut.gguf", cpp("cpp")) | prompts)
    assert "cut short or damaged" in farm.run("submit", cut, "--dry-run", status=2).stderr


def split(gguf, folder, factor=1):
    """Into two parts, of which the first holds no weights. Returns that one."""
    folder.mkdir(exist_ok=True)
    reader = GGUFReader(gguf)
    writer = GGUFWriter(folder / "m.gguf", "llama", split_max_tensors=999, small_first_shard=True)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            inner = field.types[-1] if field.types[0] == GGUFValueType.ARRAY else None
            writer.add_key_value(name, field.contents(), field.types[0], inner)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data * (factor if tensor.name == "output_norm.weight" else 1))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return folder / "m-00001-of-00002.gguf"


@pytest.mark.long
def test_a_split_gguf_is_hashed_whole_and_its_series_and_finding_carry_on(farm, database, plan, tmp_path):
    gguf = converted(tmp_path)
    first, other = split(gguf, tmp_path / "a"), split(gguf, tmp_path / "b", 2)
    assert first.read_bytes() == other.read_bytes()
    models = [{"source": "canary:llama-wide", "gguf": str(file)} for file in (first, other)]
    assert len({plan(model, targets="llama.cpp").models[0].gguf.sha256 for model in models}) == 2

    night = job(models[0], cpp("wrong", **WRONG_BASE))
    [before] = farm.submit(night, status=1)["runs"]

    def as_first_released(connection):
        settings = connection.scalar(select(series.c.settings)) | {WEIGHTS_FILE: file_hash(first, tmp_path)}
        old = content_hash(settings)
        connection.execute(series.update().values(settings=settings, hash=old, family=old))

    database.write(as_first_released)
    [after] = farm.submit(night, status=1)["runs"]
    assert after["finding_id"] == before["finding_id"]
    assert farm.sql("SELECT DISTINCT series_id FROM drift") == [{"series_id": 1}]


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """By format: the checkpoint, and a plain model with the weights that it stands for."""
    root, made = tmp_path_factory.mktemp("checkpoints"), {}
    for kind in FORMATS:
        plain = tiny(root / f"{kind}-plain", "gpt-oss" if kind == "mxfp4" else "llama-wide")
        save_file(quantised(root / kind, kind), plain / "model.safetensors", {"format": "pt"})
        made[kind] = str(root / kind), str(plain)
    return made


PROMPTS = {"prompts": [{"ids": list(range(start, start + 40))} for start in (5, 60, 130)], "paths": "prefill"}


@pytest.mark.long
def test_the_reference_reads_each_format_as_the_weights_that_it_stands_for(farm, checkpoints):
    models = [
        {"source": plain, "name": k, "reference": {"source": packed}}
        for k, (packed, plain) in checkpoints.items()
    ]
    sweep = farm.submit({"models": models, "targets": [hf("hf")]} | PROMPTS)
    assert verdicts(sweep, "model") == dict.fromkeys(FORMATS, "noise")


@pytest.mark.long
def test_a_checkpoint_passes_on_its_first_night_and_a_fault_is_named(farm, checkpoints):
    models = [{"source": checkpoints[kind][0], "name": kind} for kind in ("w8a8", "w4a16")]
    honest = hf("hf", "bfloat16", packages=["compressed-tensors==0.21.0"])
    fault = change("rope-base", 0.1)
    wrong = patched(farm.folder, honest, fault, fault=fault)
    runs = farm.submit({"models": models, "targets": [wrong]} | PROMPTS, "--trial", status=1)["runs"]
    assert [run["likely_cause"] for run in runs] == [NAMED, NAMED]
    sweep = farm.submit({"models": models, "targets": [honest]} | PROMPTS)
    assert {(run["verdict"], bool(run["dequantised_rms_error"])) for run in sweep["runs"]} == {
        ("noise", True)
    }

    if not os.environ.get("FARM_TEST_VLLM_PYTHON"):
        pytest.skip("FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
    # Without VNNI, vLLM's 8-bit products overflow their 16-bit sums, which is a real fault.
    flags = cpu_info().get("flags", "").split()
    overflows = "avx2" in flags and not {"avx512_vnni", "avx_vnni"} & set(flags)
    sweep = farm.submit({"models": models, "targets": vllm("bfloat16")} | PROMPTS, status=int(overflows))
    eight, four = sweep["runs"]
    assert eight["verdict"] == ("regression" if overflows else "noise")
    assert eight["dequantised_rms_error"]
    if "this build of vLLM has no" not in four["reason"]:
        assert (four["verdict"], bool(four["dequantised_rms_error"])) == ("noise", True)
