"""Real `llama-server` and `vllm serve`, on SmolLM2: by `url` and `serve`, with whole rows and the top 20."""

import os
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from farm.places import cache_dir
from farm_workers import canaries
from farm_workers.engines.server import DIALECTS
from farm_workers.engines.server.process import serving
from farm_workers.interface import Target
from tests.support.adapters import write_adapter
from tests.support.cli import ROOT, verdicts
from tests.support.gguf_models import model_in

pytestmark = [pytest.mark.tools, pytest.mark.long]

LISTEN = "--host 127.0.0.1 --port {port}"
CHAT = {"chat": [{"role": "user", "content": "Hi"}]}


def program(path):
    if not path.exists():
        pytest.skip(f"{path.name} is not installed; see `make tools`")
    return path


@pytest.fixture
def llama():
    tools = Path(
        os.environ.get("FARM_TEST_LLAMA_PERPLEXITY") or ROOT / ".venv-llama-tools/bin/llama-perplexity"
    )
    return f"{program(tools.with_name('llama-server'))} -m {{gguf}} {LISTEN} -t 1 -c 1024"


@pytest.fixture
def vllm(tmp_path, monkeypatch):
    # The CPU build goes by another name, and the `vllm` command looks up its own version.
    (tmp_path / "vllm-0.dist-info").mkdir()
    (tmp_path / "vllm-0.dist-info" / "METADATA").write_text("Name: vllm\nVersion: 0+cpu\n")
    command = program(Path(os.environ.get("FARM_TEST_VLLM_PYTHON", "none")).with_name("vllm"))
    small = (
        "--enforce-eager --max-model-len 128 --kv-cache-memory-bytes 100000000 --gpu-memory-utilization 0.1"
    )
    env = f"env PYTHONPATH={tmp_path} OMP_NUM_THREADS=1 TORCHDYNAMO_DISABLE=1"
    return f"{env} {command} serve {{model}} {LISTEN} {small} --max-logprobs -1"


@contextmanager
def running(engine, command, folder):
    model = replace(model_in(folder, longest=128), cache=str(cache_dir()))
    with serving(Target(engine, serve=command), model, DIALECTS[engine], "NO_KEY") as (url, *_):
        yield url


def sweep(farm, folder, targets, status, **keys):
    job = {
        "models": [str(folder)],
        "prompts": ["The ferry leaves at noon, and the crossing"],
        "paths": ["prefill"],
        "signatures": False,
    }
    return verdicts(
        farm.submit(job | {"targets": targets} | keys, "--trial", status=status), "target", "path"
    )


def by_url(engine, url, dtype, model):
    target = {"engine": engine, "url": url, "hardware": "this CPU", "dtype": dtype}
    return [target | {"name": f"url-{k}", "options": {"top_k": k, "model": model}} for k in ("all", 20)]


@pytest.mark.parametrize("engine", ["llama.cpp", "vllm"])
def test_it_passes_honestly_and_is_flagged_with_a_wrong_rope_base(farm, smollm_folder, engine, request):
    if engine == "vllm":
        honest = f"{request.getfixturevalue('vllm')} --dtype float32 --served-model-name m"
        wrong = (
            honest
            + """ --hf-overrides '{"rope_parameters": {"rope_type": "default", "rope_theta": 90000}}'"""
        )
    else:
        honest = f"{request.getfixturevalue('llama')} --alias m"
        wrong = f"{honest} --rope-freq-base 10000"
    # Each server takes a while to start, so the honest one is given by `url` and the wrong one by `serve`.
    with running(engine, honest, smollm_folder) as url:
        whole, top = by_url(engine, url, "float32", "m")
        served = {"name": "serve", "engine": engine, "dtype": "float32", "serve": wrong}
        found = sweep(farm, smollm_folder, [whole, top, served], 1)
        assert list(found.values()) == ["noise", "noise", "regression"]
        plain = top | {"name": "openai", "engine": "openai", "dtype": "float16"}
        paths = ["decode", "crowded", "tokenizer", "generate"]
        plain["generate_options"] = {"max_tokens": 8}
        found = sweep(farm, smollm_folder, [top], 0, paths=paths[:3], prompts=[CHAT])
        found |= sweep(farm, smollm_folder, [plain], 0, paths=paths[3:], prompts=[CHAT])
        assert list(found.values()) == ["noise"] * 4


def test_vllm_serves_an_adapter(farm, vllm, tmp_path):
    model = {"source": "canary:llama", "adapter": str(write_adapter(tmp_path / "lora", tmp_path / "base"))}
    command = f"{vllm} --dtype bfloat16 --skip-tokenizer-init --enable-lora --lora-modules mine={{adapter}}"
    target = {"engine": "vllm", "dtype": "bfloat16", "serve": command}
    job = {"models": [model], "paths": ["prefill", "crowded"], "targets": [target], "keep": 6}
    assert set(verdicts(farm.submit(job), "path").values()) == {"noise"}


def give_tokenizer(canary):
    """llama-server runs no model that lacks one."""
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet())[1:], "ab"]
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, [("a", "b")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(canary / "tokenizer.json"))


def test_llama_server_says_what_its_weights_are_so_its_first_night_is_judged(farm, llama, tmp_path):
    folder = tmp_path / "model"
    canaries.build("llama", folder)
    give_tokenizer(folder)
    with (
        running("llama.cpp", f"{llama} --alias m", folder) as honest,
        running("llama.cpp", f"{llama} --alias m --rope-freq-base 500", folder) as wrong,
    ):
        server = {"engine": "llama.cpp", "options": {"model": "m"}}
        targets = [server | {"name": "honest", "url": honest}, server | {"name": "wrong", "url": wrong}]
        found = sweep(farm, folder, targets, 1, prompts=[{"ids": list(range(40, 64))}])
    assert list(found.values()) == ["noise", "regression"]


def test_llama_server_serves_an_adapter_and_is_flagged_when_it_drops_or_scales_it(farm, llama, tmp_path):
    lora = write_adapter(tmp_path / "lora", tmp_path / "base")
    give_tokenizer(tmp_path / "base")
    flags = {
        "honest": "--lora {adapter}",
        "dropped": "--lora-scaled {adapter}:0",
        "doubled": "--lora-scaled {adapter}:2",
    }
    server = {"engine": "llama.cpp", "dtype": "float16"}
    targets = [server | {"name": name, "serve": f"{llama} {flag}"} for name, flag in flags.items()]
    sweep = farm.submit(
        {
            "models": [str(lora)],
            "prompts": [{"ids": list(range(40, 64))}],
            "paths": "prefill",
            "targets": targets,
        },
        "--trial",
        status=1,
    )
    assert verdicts(sweep) == {"honest": "noise", "dropped": "regression", "doubled": "regression"}
