"""SmolLM2 on all three engines."""

import math
import os

import pytest

from tests.support.cli import Farm, hf, verdicts
from tests.support.fixtures import SMOLLM

pytestmark = pytest.mark.long

PROMPTS = [
    {
        "chat": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Name three long rivers of Asia and the seas that they reach."},
        ]
    },
    {"text": "Water freezes at zero degrees", "choices": [" Celsius", " north of here"]},
]
PATHS = ["prefill", "decode", "chunked", "batched", "repeat", "truncated"]


@pytest.fixture(scope="module")
def farm(tmp_path_factory, ray_env):
    """Shared, so that the reference is computed once."""
    folder = tmp_path_factory.mktemp("smollm")
    return Farm(folder, folder / "farm.db", ray_env)


def job(*targets, paths=PATHS):
    return {
        "models": [SMOLLM],
        "prompts": PROMPTS,
        "paths": paths,
        "targets": list(targets),
        "signatures": False,
    }


def assert_agrees(sweep):
    assert verdicts(sweep, "path") == dict.fromkeys(PATHS, "noise")
    assert all(0 < run["max_abs_diff"] < 1e-3 for run in sweep["runs"])


def test_llama_cpp_agrees_in_float32(farm):
    sweep = farm.submit(job({"name": "f32", "engine": "llama.cpp", "options": {"type_k": 0, "type_v": 0}}))
    assert_agrees(sweep)
    rows = farm.sql(
        f"SELECT * FROM choice_scores WHERE run_id = {sweep['runs'][0]['run_id']} ORDER BY choice"
    )
    assert [row["text"] for row in rows] == PROMPTS[1]["choices"]
    assert rows[0]["share"] > 0.99
    assert math.isclose(rows[0]["share"] + rows[1]["share"], 1)
    assert all(math.isclose(row["logprob"], row["reference_logprob"], abs_tol=1e-3) for row in rows)


def test_vllm_agrees_in_float32(farm):
    python = os.environ.get("FARM_TEST_VLLM_PYTHON")
    if not python:
        pytest.skip("FARM_TEST_VLLM_PYTHON is not set")
    options = {"enforce_eager": True, "block_size": 32}
    assert_agrees(
        farm.submit(
            job({"name": "v", "engine": "vllm", "dtype": "float32", "python": python, "options": options})
        )
    )


def test_a_quantised_models_paths_differ_without_an_alarm(farm):
    sweep = farm.submit(
        job({"name": "q5", "engine": "llama.cpp", "quant": "q5_k_m"}, paths=["prefill", "decode"])
    )
    assert verdicts(sweep, "path") == {"prefill": "noise", "decode": "noise"}
    (decode,) = farm.json("show", sweep["runs"][0]["run_id"])["paths"]
    assert 0.3 < decode["gap"] < 4


def test_a_default_dtype_that_changes_is_caught_with_history(farm):
    nights = (job(hf("default", None, version), paths=["prefill"]) for version in ("4.57.6", None))
    old, new = (sweep["runs"][0] for sweep in farm.nights(*nights, status=1))
    assert (old["verdict"], new["verdict"]) == ("noise", "regression")
    assert (
        new["reason"]
        == "transformers 4.57.6 → 5.27.1; the precision changed by itself, from float32 to bfloat16"
    )
