"""What a correct job file means."""

import json
import os

import pytest

from farm.engines import REFERENCE_PACKAGE
from farm.job import job_from_dict, load_job
from farm.job.entries import GgufEntry, SourceEntry
from farm.plan import NodeChoice, PlannedTarget, Schedule
from farm_workers import canaries
from farm_workers.interface import PATHS

CLEAN = """\
models: [canary:llama]
prompts:
  - Où est la gare
  - |
    two
    lines
targets:
  - {name: hf, engine: transformers, dtype: float32}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "nightly.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_job(file)

    return load


@pytest.fixture
def target(load):
    return lambda keys: load(f"models: [canary:llama]\ntargets: [{{{keys}}}]").targets[0]


def test_defaults(load):
    job = load("models: canary:llama\ntargets: [{engine: transformers, dtype: }]")
    assert (job.name, job.prompts, job.schedule, job.samplers) == ("nightly", None, None, ())
    assert job.paths == ("prefill", "decode", "chunked", "batched")
    assert job.targets == (PlannedTarget("transformers", "transformers"),)
    reference = job.models[0].reference
    assert not reference.chosen
    assert reference.target == PlannedTarget(
        "reference", "transformers", options={"attn_implementation": "eager"}, packages=(REFERENCE_PACKAGE,)
    )


def test_every_key(load, tmp_path):
    (tmp_path / "mine").mkdir()
    job = load(
        """
        name: 2024
        models: [org/model@v1, ./mine]
        paths: all
        samplers: [{temperature: 0.7, top_k: 5}]
        schedule: {cron: 0 2 * * *, timezone: europe/paris}
        targets:
          - {name: prod, engine: vllm, python: venv/bin/python}
          - name: next
            engine: my.module:Engine
            device: GPU
            threads: 2
            memory: 16GB
            timeout: 90
            queue_timeout: 1h30m
            models: [mine/]
            options: {eps: 1e-5, eager: yes, name: "no", sizes: [1, null], day: 2024-01-01}
            generate_options: {num_beams: 1}
            packages: [vllm>=0.30, "./fork[x]", a @ ./a.whl, "git+https://example.org/b.git"]
            env: {X: 1, Y: 1.10, Z: true, E: , PYTHONPATH: "src:/abs"}
            nodes: {labels: {rack: 01}, hardware: A100, each: Node}
            optional: true
            against: prod
        """
    )
    assert (job.name, job.paths, job.schedule) == ("2024", PATHS, Schedule("0 2 * * *", "Europe/Paris"))
    assert job.samplers == ({"temperature": 0.7, "top_k": 5},)
    assert [model.source for model in job.models] == [
        SourceEntry("hub", "org/model", "v1"),
        SourceEntry("folder", str(tmp_path / "mine")),
    ]
    assert job.target_models == {"prod": {"org/model@v1", "./mine"}, "next": {"./mine"}}
    assert job.targets[1] == PlannedTarget(
        "next",
        "my.module:Engine",
        device="cuda",
        threads=2,
        gpus=1,
        memory=16 * 10**9,
        timeout=90,
        queue_timeout=5400,
        options={"eps": 1e-5, "eager": True, "name": "no", "sizes": [1, None], "day": "2024-01-01"},
        generate_options={"num_beams": 1},
        packages=(
            "vllm>=0.30",
            f"{tmp_path}/fork[x]",
            f"a @ {tmp_path}/a.whl",
            "git+https://example.org/b.git",
        ),
        env={"X": "1", "Y": "1.10", "Z": "true", "E": "", "PYTHONPATH": f"{tmp_path}/src:/abs"},
        nodes=NodeChoice({"rack": "01"}, ("A100",), "node"),
        optional=True,
        against="prod",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(load, encoding, line_end):
    assert load(CLEAN.replace("\n", line_end).encode(encoding)) == load(CLEAN)


@pytest.mark.parametrize(
    ("keys", "field", "value"),
    [
        ("engine: HF, dtype: fp32", "dtype", "float32"),
        ("engine: vLLM, dtype: BF16", "dtype", "bfloat16"),
        ("engine: vllm, dtype: torch.half", "dtype", "float16"),
        ("engine: llama-cpp-python", "engine", "llama.cpp"),
        ("engine: Llama_CPP, quant: Q5_K_M", "quant", "q5_k_m"),
        ("engine: llamacpp, quant: fp16", "quant", "f16"),
        ("engine: llama.cpp, quant: q9_fork, packages: ./fork", "quant", "q9_fork"),
        ("engine: vllm, memory: 1.5 GiB", "memory", 3 * 2**29),
        ("engine: vllm, timeout: 10m", "timeout", 600),
        ("engine: vllm, gpus: 2", "device", "cuda"),
        ("engine: vllm, python: python3.12", "python", "python3.12"),
    ],
)
def test_spellings(target, keys, field, value):
    assert getattr(target(keys), field) == value


@pytest.mark.parametrize(
    "text", ["no", "007", "1e3", "1.10", "null", "~", "12:30", "2024-01-01", "a  1", "="]
)
def test_a_bare_prompt_keeps_its_text(load, text):
    prompts = f"- {text}\n- text: {text}  # a comment\n  choices: [{text}]"
    job = load(f"models: canary:llama\ntargets: hf\nprompts:\n{prompts}")
    assert [(prompt.text, prompt.choices) for prompt in job.prompts] == [(text, ()), (text, (text,))]
    assert type(job.prompts[0].text) is str


def test_json_is_a_job_and_means_the_same_as_a_dict(load, tmp_path):
    data = {
        "models": ["canary:llama"],
        "prompts": [" 🙂 e\u0301\t\r\n", {"ids": [1, 2]}, {"chat": [{"role": "user", "content": ""}]}],
        "targets": [{"engine": "vllm", "timeout": 1.5, "options": {"a": 1e-5}, "env": {"X": 1, "Y": True}}],
    }
    from_file, from_dict = load(json.dumps(data)), job_from_dict(data, tmp_path, "nightly")
    assert from_file.prompts[0].text == " 🙂 e\u0301\t\r\n"
    assert (from_file.prompts, from_file.targets) == (from_dict.prompts, from_dict.targets)


def test_anchors_and_merges(load):
    job = load(
        "x-base: &base {engine: vllm, dtype: float32}\nmodels: canary:llama\n"
        "targets: [{<<: *base, name: a}, {dtype: bf16, <<: *base, name: b}]"
    )
    assert [(t.engine, t.dtype) for t in job.targets] == [("vllm", "float32"), ("vllm", "bfloat16")]


def test_python_stays_a_link(target, tmp_path):
    os.symlink("/usr/bin/env", tmp_path / "python")
    assert target("engine: vllm, python: ./python").python == str(tmp_path / "python")


def test_all_canaries_expand_around_one_with_its_own_entry(load):
    job = load(
        "models: [canary:all, {source: canary:opt, reference: {dtype: fp32}}, org/model]\n"
        "targets: [{engine: hf, models: [canary:all]}]"
    )
    names = {f"canary:{name}" for name in canaries.names()}
    assert sorted(model.name for model in job.models) == sorted([*names, "org/model"])
    assert job.target_models["transformers"] == names
    assert [model.name for model in job.models if model.reference.chosen] == ["canary:opt"]


def test_a_models_reference_overlays_the_jobs(load):
    job = load(
        """
        reference: {dtype: float32, packages: [transformers==4.52.3], options: {trust_remote_code: true}}
        models:
          - a/a
          - {source: b/fp8, reference: {source: b/b, gpus: 4, python: /env/python}}
          - {source: c/c, reference: {engine: vllm}}
        targets: hf
        """
    )
    a, b, c = (model.reference for model in job.models)
    assert a.target.options == {"attn_implementation": "eager", "trust_remote_code": True}
    assert (a.chosen, a.source, a.target.packages) == (True, None, ("transformers==4.52.3",))
    assert (b.source.location, b.target.dtype, b.target.gpus, b.target.packages) == ("b/b", "float32", 4, ())
    assert c.target == PlannedTarget("reference", "vllm")


def test_entries_for_one_source_are_named_after_their_ggufs(load, tmp_path):
    (tmp_path / "q4.gguf").touch()
    job = load(
        """
        models:
          - {source: org/m, gguf: q4.gguf}
          - {source: org/m, gguf: org/m-GGUF/sub/q5.gguf}
          - {source: org/m, gguf: {repo: org/m-GGUF@v2, file: q6.gguf}, name: six}
        targets: [hf, {engine: llama.cpp, models: org/m}]
        """
    )
    assert {model.name: model.gguf for model in job.models} == {
        "org/m": GgufEntry(str(tmp_path / "q4.gguf")),
        "org/m+q5.gguf": GgufEntry("sub/q5.gguf", "org/m-GGUF"),
        "six": GgufEntry("q6.gguf", "org/m-GGUF", "v2"),
    }
    assert job.target_models == {"transformers": {"org/m"}, "llama.cpp": {"org/m", "org/m+q5.gguf", "six"}}
