"""Traffic through the real engines and servers, on a canary."""

import os
from contextlib import ExitStack
from dataclasses import replace

import pytest

from farm.places import cache_dir
from farm_workers.engines.server.llama_cpp import LlamaServer
from farm_workers.interface import Target
from tests.servers.test_real_servers import llama, running, vllm  # noqa: F401
from tests.support.cli import hf, verdicts
from tests.support.gguf_models import model_in
from tests.support.spelling_model import TEXTS

PYTHON = os.environ.get("FARM_TEST_VLLM_PYTHON")


def job(model, *targets, **traffic):
    load = {"requests": 60, "concurrency": 8, "tokens": 128} | traffic
    return {
        "models": [str(model)],
        "prompts": TEXTS,
        "paths": "traffic",
        "traffic": load,
        "targets": list(targets),
    }


def options_of(farm, run):
    shown = farm.json("show", run["run_id"])["traffic"]
    assert not shown["refused"]
    return set(shown["options"])


@pytest.mark.slow
def test_transformers_passes_and_an_old_release_runs_past_a_stop_token_in_a_draft(farm, model):
    # Both run past a stop string in a draft.
    honest = hf("now", packages=["peft"])
    sweep = farm.submit(
        job(model, honest, hf("old", version="5.15.0"), requests=150, seed=3, without="stop"),
        "--trial",
        status=1,
    )
    assert verdicts(sweep) == {"now": "noise", "old": "regression"}
    now, old = sweep["runs"]
    assert options_of(farm, now) >= {
        "adapter",
        "beams",
        "chat",
        "continuous",
        "draft",
        "cancel",
        "logit_bias",
    }
    [late] = [f for f in farm.json("explain", old["run_id"])["faults"] if f["fault"].startswith("late stop")]
    assert ["drafts by blocks" in request["words"] for request in late["requests"]] == [True]


@pytest.mark.tools
def test_llama_cpp_and_its_server_pass_when_quantised_and_a_wrong_rope_base_does_not(farm, model, llama):  # noqa: F811
    library = {"name": "library", "engine": "llama.cpp", "quant": "q8_0", "options": {"logits_all": True}}
    server = {"name": "server", "engine": "llama.cpp", "serve": f"{llama} -ctk q8_0 -ctv q8_0"}
    wrong = server | {"name": "wrong", "serve": f"{server['serve']} --rope-freq-base 1000"}
    mixing = server | {"name": "mixing", "serve": f"{llama} --cache-ram 0 {{seeded_adapters}}"}
    sweep = farm.submit(job(model, library, server, wrong, mixing), "--trial", status=1)
    assert list(verdicts(sweep).values()) == ["noise", "noise", "regression", "regression"]
    # llama-server gives a request with no adapter the cache of one that had one.
    mixed = farm.json("show", sweep["runs"][3]["run_id"])["traffic"]
    assert mixed["options"]["adapter"] > 15
    assert not [each for each in mixed["wrong_replies"] if "adapter" in each["asked"]]
    assert options_of(farm, sweep["runs"][0]) >= {"adapter", "chat", "draft", "scores", "stop", "stream"}
    assert options_of(farm, sweep["runs"][1]) >= {"chat", "n", "other_layout", "stop", "cancel"}


@pytest.mark.tools
@pytest.mark.long
def test_a_running_server_with_named_quantised_weights_is_judged_on_its_first_night(farm, model, llama):  # noqa: F811
    file = LlamaServer.weights_file(
        Target("llama.cpp", quant="q8_0"), replace(model_in(model), cache=str(cache_dir()))
    )
    command = llama.replace("{gguf}", file) + " --alias m"
    with ExitStack() as stack:
        flags = ("", " --rope-freq-base 100", " -ctk q4_0 -ctv q4_0")
        honest, wrong, coarse = (
            stack.enter_context(running("llama.cpp", command + each, model)) for each in flags
        )
        servers = {"honest": (honest, None), "wrong": (wrong, None), "undeclared": (coarse, None)}
        servers |= {"declared": (coarse, "q4_0")}
        targets = [
            {
                "name": name,
                "engine": "llama.cpp",
                "url": url,
                "options": {"model": "m"} | ({"cache": cache} if cache else {}),
            }
            for name, (url, cache) in servers.items()
        ]
        named = {"models": [{"source": str(model), "gguf": file}], "paths": ["prefill", "traffic"]}
        found = verdicts(farm.submit(job(model, *targets) | named, "--trial", status=1), "path", "target")
        targets[-1]["options"]["cache"] = "f16"
        farm.submit(job(model, targets[-1]) | named | {"paths": "traffic"}, "--trial", status=1)
    for path in named["paths"]:
        assert [found[path, name] for name in servers] == ["noise", "regression", "new", "noise"]


@pytest.mark.tools
@pytest.mark.skipif(not PYTHON, reason="FARM_TEST_VLLM_PYTHON is not set; see .ci/vllm-env")
def test_vllm_passes_and_on_a_cpu_gives_a_plain_request_its_neighbours_adapter(farm, model):
    target = {"engine": "vllm", "dtype": "bfloat16", "python": PYTHON, "options": {"enforce_eager": True}}
    # Beside a request that names tokens, it gets the others' top scores wrong.
    [run] = farm.submit(job(model, target, without="named_scores"), "--trial", status=1)["runs"]
    shown = farm.json("show", run["run_id"])["traffic"]
    assert (
        shown["options"].keys() >= {"adapter", "beams", "chat", "n", "cancel", "stop"}
        and not shown["refused"]
    )
    assert not [each for each in shown["wrong_replies"] if "adapter" in each["asked"]]


@pytest.mark.tools
@pytest.mark.long
def test_vllm_serve_passes_as_itself_and_as_any_openai_server(farm, model, vllm):  # noqa: F811
    with running("vllm", f"{vllm} --dtype float32 --served-model-name first second", model) as url:
        live = {"url": url, "dtype": "float32", "options": {"model": "second"}}
        targets = [live | {"name": engine, "engine": engine} for engine in ("vllm", "openai")]
        sweep = farm.submit(job(model, *targets), "--trial")
    assert verdicts(sweep) == {"vllm": "noise", "openai": "noise"}
    assert options_of(farm, sweep["runs"][0]) >= {"beams", "chat", "prompt_scores", "cancel"}
