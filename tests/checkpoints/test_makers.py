"""Each format is read as its maker does, passes on the maker's layers, and fails with a wrong scale."""

import json
import os
import subprocess
import sys

import pytest

from farm_workers.hardware import cpu_info
from scorecard.targets import vllm
from tests.support import makers
from tests.support.cli import ROOT, hf, verdicts
from tests.support.quantised_models import honest_and_wrong, quantised, write_with_wrong_scale

pytestmark = pytest.mark.long

PROMPTS = [{"ids": list(range(start, start + 64))} for start in range(5, 190, 24)]
_LENT = "from tests.support.makers import lend_layers\nlend_layers()\n"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """What the makers' libraries wrote, where those are installed, and what `makers` printed."""
    folder, libraries = tmp_path_factory.mktemp("made"), tmp_path_factory.mktemp("libraries")
    install = ["pip", "install", "-q", "--no-deps", "--target", libraries, *makers.PACKAGES]
    subprocess.run([sys.executable, "-m", *install], check=True)
    search = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "workers", libraries)))}
    printed = subprocess.check_output(
        [sys.executable, "-m", makers.__name__, folder], env=os.environ | search
    )
    return folder, libraries, printed


def test_each_format_is_read_as_its_maker_reads_it(made):
    distances = json.loads(made[2].splitlines()[-1])
    # The library gives these weights in bfloat16.
    assert distances.pop("compressed-tensors NVFP4") < 2**-8
    assert distances == pytest.approx(dict.fromkeys(distances, 0), abs=1e-6)


def passes_and_is_flagged(farm, folders, target, startup=""):
    for folder in folders:
        # Inputs in 4 bits are so coarse that their error hides a scale that is only doubled.
        is_coarse = folder.name.endswith(("FP4", "nvfp4"))
        write_with_wrong_scale(folder, 4 if is_coarse else 2)
    job = {"models": [{"source": str(folder), "name": folder.name} for folder in folders]}
    job |= {"prompts": PROMPTS, "paths": "prefill", "signatures": False}
    honest, wrong = honest_and_wrong(farm.folder, target, startup)
    # Each has a sweep of its own, so that only the reference can accuse it.
    for one, verdict, status in ((honest, "noise", 0), (wrong, "regression", 1)):
        sweep = farm.submit(job | {"targets": [one]}, "--trial", status=status)
        assert verdicts(sweep, "model") == {folder.name: verdict for folder in folders}


@pytest.mark.parametrize(
    ("dtype", "startup", "names"),
    [
        ("bfloat16", "", ["fp8 blocks", "mxfp4", "compressed-tensors cache"]),
        ("bfloat16", "", [f"compressed-tensors {each}" for each in ("W4A16_ASYM", "FP8", "NVFP4", "MXFP4")]),
        ("float32", "", [f"bitsandbytes {each}" for each in ("fp4", "nf4", "int8")]),
        ("bfloat16", _LENT, ["gptq 3", "gptq 4", "modelopt fp8", "modelopt nvfp4"]),
    ],
    ids=["transformers", "compressed-tensors", "bitsandbytes", "lent"],
)
def test_the_makers_layers_pass_and_a_wrong_scale_is_flagged(farm, made, dtype, startup, names):
    folder, libraries, _ = made
    target = hf("hf", dtype, env={"PYTHONPATH": str(libraries)})
    passes_and_is_flagged(farm, [folder / name for name in names], target, startup)


def test_float32_on_quantised_weights_is_held_to_float32s_rounding(farm, made):
    folder, libraries, _ = made
    model = folder / "compressed-tensors W4A16_ASYM"
    write_with_wrong_scale(model, 1.01)
    job = {"models": str(model), "prompts": PROMPTS[:3], "paths": ["prefill", "decode", "traffic"]}
    job |= {"signatures": False, "traffic": {"requests": 12, "tokens": 32, "without": ["continuous"]}}
    honest, wrong = honest_and_wrong(farm.folder, hf("hf", env={"PYTHONPATH": str(libraries)}))
    plain = honest | {"name": "plain", "env": honest["env"] | {"ATEN_CPU_CAPABILITY": "default"}}
    sweep = farm.submit(job | {"targets": [honest, plain]})
    assert {run["verdict"] for run in sweep["runs"]} == {"noise"}
    sweep = farm.submit(job | {"targets": [wrong]}, status=1)
    assert {run["verdict"] for run in sweep["runs"]} == {"regression"}


@pytest.mark.tools
def test_vllm_passes_on_awq_and_gptq_and_a_wrong_scale_is_flagged(farm, tmp_path):
    if not os.environ.get("FARM_TEST_VLLM_PYTHON"):
        pytest.skip("FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
    folders = [tmp_path / kind for kind in ("awq", "gptq-in-order")]
    for folder in folders:
        quantised(folder, folder.name)
    if "avx512f" in cpu_info().get("flags", "").split():
        passes_and_is_flagged(farm, folders, *vllm("bfloat16"))
        return
    job = {"models": str(folders[0]), "prompts": PROMPTS[:1], "paths": "prefill", "signatures": False}
    [run] = farm.submit(job | {"targets": vllm("bfloat16")}, status=3)["runs"]
    assert (run["verdict"], "has no `cpu_gemm_wna16` kernel" in run["reason"]) == ("skipped", True)
