"""LoRA adapters, on each engine."""

import os
import shutil

import pytest

from farm.errors import BadInput
from farm.store.schema import runs
from tests.support.adapters import write_adapter
from tests.support.cli import hf, quick_job, verdicts

IDS = [{"ids": [3, 4]}]


@pytest.fixture
def lora(tmp_path):
    return write_adapter(tmp_path / "lora", tmp_path / "base")


def test_an_adapter_is_part_of_the_model_however_it_is_named(plan, lora, tmp_path):
    base, together = tmp_path / "base", tmp_path / "together"
    for folder in (base, lora):
        shutil.copytree(folder, together, dirs_exist_ok=True)
    ways = [{"source": str(base), "adapter": str(lora)}, {"adapter": str(lora)}, lora, together]
    hashes = {plan(way, prompts=IDS).models[0].source.weights_hash for way in ways}
    assert len(hashes) == 1 and plan(base, prompts=IDS).models[0].source.weights_hash not in hashes
    write_adapter(lora, base, lora_alpha=21)
    assert plan(lora, prompts=IDS).models[0].source.weights_hash not in hashes


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"use_dora": True}, "it has `use_dora`"),
        ({"init_lora_weights": "astra"}, "it was started with astra"),
        ({"peft_type": "IA3"}, "only LORA can be scored"),
        ({"base_model_name_or_path": "/nowhere"}, "its base model, '/nowhere', is not here"),
    ],
)
def test_an_adapter_that_cannot_be_scored_is_refused(plan, lora, tmp_path, config, message):
    with pytest.raises(BadInput, match=message):
        plan(write_adapter(lora, tmp_path / "base", **config), prompts=IDS)


def test_an_engine_that_knows_no_adapters_gives_no_pass(farm, lora):
    [run] = farm.submit(quick_job(models=[str(lora)], prompts=IDS), status=3)["runs"]
    assert "applies no adapter" in run["reason"]


@pytest.mark.long
def test_a_first_release_series_carries_on_when_its_folders_adapter_joins_the_hash(
    farm, database, lora, tmp_path
):
    target = hf("hf", packages=["transformers==5.27.1", "peft"])
    job = {"models": [str(tmp_path / "base")], "prompts": IDS, "paths": "prefill", "targets": [target]}
    farm.submit(job)
    database.write(lambda connection: connection.execute(runs.update().values(weights_bytes=None)))
    shutil.copytree(lora, tmp_path / "base", dirs_exist_ok=True)
    assert verdicts(farm.submit(job)) == {"hf": "noise"}
    before, after = farm.sql("SELECT series_id, weights_hash, reference_id FROM drift ORDER BY run_id")
    assert [key for key in before if before[key] == after[key]] == ["series_id"]


#: Each is run in the engine's process before anything else, and breaks how the adapter is applied.
_PEFT = "import peft.tuners.lora.layer as m; f = m.LoraLayer.update_layer\n" + (
    "def g(s, n, *a, **k): f(s, n, *a, **k); s.scaling[n] *= {}\nm.LoraLayer.update_layer = g"
)
_VLLM = "import vllm.lora.peft_helper as m; f = m.PEFTHelper.__post_init__\n" + (
    "def g(s): f(s); s.vllm_lora_scaling_factor *= {}\nm.PEFTHelper.__post_init__ = g"
)


@pytest.mark.long
@pytest.mark.tools
@pytest.mark.parametrize("engine", ["transformers", "llama.cpp", "vllm"])
def test_an_adapter_passes_and_is_flagged_when_it_is_dropped_or_scaled_wrongly(farm, tmp_path, engine):
    extra = {"alpha_pattern": {"q_proj": 9}} if engine != "vllm" else {}
    lora = write_adapter(tmp_path / "lora", tmp_path / "base", use_rslora=True, lora_alpha=7, **extra)
    target = {"engine": engine}
    if engine == "transformers":
        target = hf("", packages=["transformers==5.27.1", "peft"])
    elif engine == "vllm":
        if not (python := os.environ.get("FARM_TEST_VLLM_PYTHON")):
            pytest.skip("FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
        target |= {"dtype": "bfloat16", "python": python, "options": {"enforce_eager": True}}

    def scaled(name, factor):
        if engine == "llama.cpp":
            return target | {"name": name, "options": {"lora_scale": factor}}
        patch = (_VLLM if engine == "vllm" else _PEFT).format(factor)
        source = f"from farm_workers.engines.{engine} import ENGINE\nclass Engine(ENGINE):\n"
        source += (
            f"    def load(self, model):\n        exec({patch!r}, {{}})\n        return super().load(model)\n"
        )
        (tmp_path / f"{name}.py").write_text(source)
        return target | {"name": name, "engine": f"{name}:Engine", "env": {"PYTHONPATH": str(tmp_path)}}

    job = {
        "models": [{"source": "canary:llama", "adapter": str(lora)}],
        "paths": ["prefill", "decode", "batched"],
    }
    sweep = farm.submit(job | {"targets": [target | {"name": "right"}]}, "--trial")
    assert set(verdicts(sweep, "path").values()) == {"noise"}
    wrong = job | {"paths": ["prefill"], "targets": [scaled("dropped", 0.0), scaled("scaled", 0.8)]}
    assert verdicts(farm.submit(wrong, "--trial", status=1)) == dict.fromkeys(
        ("dropped", "scaled"), "regression"
    )
