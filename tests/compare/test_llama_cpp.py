"""What real llama.cpp makes of SmolLM2: top-10 snapshots at q5_k_m, and llama-perplexity's file."""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from tokenizers import Tokenizer

from farm import BadInput, compare_logits
from farm.compare.arrays import read_kl_base
from farm.measure.metrics import measure
from farm.measure.quality import quality
from farm.places import cache_dir
from farm_workers.interface import Prompt
from tests.support.cli import ROOT, Farm
from tests.support.gguf_models import F32_CACHE, gather, loaded, model_in

pytestmark = pytest.mark.tools

TEXT = json.loads((ROOT / "jobs/prompts/default.jsonl").read_text().splitlines()[-1])["text"]


@pytest.fixture(scope="module")
def model(smollm_folder):
    return replace(model_in(smollm_folder, longest=128), cache=str(cache_dir()))


@pytest.fixture(scope="module")
def tokenizer(smollm_folder):
    return Tokenizer.from_file(str(smollm_folder / "tokenizer.json"))


def test_top_ten_snapshots_tell_noise_from_a_rope_fault(model, tokenizer, tmp_path):
    prompts = [Prompt(tuple(tokenizer.encode(TEXT).ids[:128]))]

    def snapshot(name, rows):
        positions = [
            {tokenizer.id_to_token(token): round(float(row[token]), 6) for token in np.argsort(-row)[:10]}
            for row in softmax(gather(rows)[0], axis=1)
        ]
        (tmp_path / name).write_text(json.dumps(positions))

    with loaded(model, quant="q5_k_m") as scorer:
        snapshot("prefill.json", scorer.prefill(prompts))
        snapshot("decode.json", scorer.decode(prompts))
    # The model's own base is 100,000. This is what an engine that missed the key would use.
    with loaded(model, quant="q5_k_m", options={"rope_freq_base": 10_000.0}) as scorer:
        snapshot("fault.json", scorer.prefill(prompts))

    farm = Farm(tmp_path, tmp_path / "farm.db", {})
    honest = farm.json("compare", "prefill.json", "decode.json", "--precision", "q5_k_m")
    assert honest["verdict"] == "noise"
    assert honest["metrics"]["max_abs_diff"] > 0.1
    for good in ("prefill.json", "decode.json"):
        result = farm.json("compare", good, "fault.json", "--precision", "q5_k_m", status=1)
        assert result["verdict"] == "regression"


@pytest.fixture
def program():
    program = Path(
        os.environ.get("FARM_TEST_LLAMA_PERPLEXITY") or ROOT / ".venv-llama-tools/bin/llama-perplexity"
    )
    if not program.exists():
        pytest.skip("run .ci/llama-tools, or set FARM_TEST_LLAMA_PERPLEXITY")
    return program


def test_the_file_of_llama_perplexity(program, model, tokenizer, tmp_path):
    text, file = tmp_path / "text.txt", tmp_path / "base.kld"
    text.write_text(TEXT[:400])
    settings = [
        "-c",
        "17",
        "-b",
        "17",
        "--chunks",
        "2",
        "-t",
        "1",
        "-ctk",
        "f32",
        "-ctv",
        "f32",
        "-fa",
        "off",
    ]
    command = [program, "-m", model.gguf, "-f", text, "--kl-divergence-base", file, *settings]
    log = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    ids = np.reshape(tokenizer.encode(TEXT).ids[:34], (2, 17))
    chunks = read_kl_base(file).prompts
    assert [chunk.ids for chunk in chunks] == list(map(tuple, ids))
    logprobs = [
        record["floor"] + record["step"] * record["levels"][token]
        for chunk in chunks
        for record, token in zip(chunk.records, chunk.ids[9:], strict=True)
    ]
    assert np.exp(-np.mean(logprobs)) == pytest.approx(float(re.search(rb"PPL = ([\d.]+)", log)[1]), rel=1e-3)

    with loaded(model, options=F32_CACHE) as scorer:
        logits = np.stack(gather(scorer.prefill([Prompt(tuple(map(int, row))) for row in ids])))
    result = compare_logits(file, {"logits": logits, "input_ids": ids}, precision="float32")
    assert (result.verdict, result.metrics.position_count) == ("noise", 16), result
    assert compare_logits(logits[:, 8:16], file, precision="float32").verdict == "noise"
    assert compare_logits(file, logits * 1.001, precision="float32").verdict == "regression"
    assert compare_logits(file, file).verdict == "identical"
    rows = log_softmax(logits.astype(float), axis=2)
    listed = [[{int(t): row[t] for t in np.argsort(-row)[:10]} for row in prompt] for prompt in rows]
    assert compare_logits(file, listed, precision="float32").verdict == "noise"

    with pytest.raises(BadInput, match="token 1 is"):
        compare_logits(file, {"logits": logits, "input_ids": ids + 1})
    file.write_bytes(file.read_bytes()[:-2])
    with pytest.raises(BadInput, match="header promises"):
        compare_logits(file, logits)


def logprobs_of(chunk):
    rows = chunk.records
    return rows["floor"][:, None] + rows["step"][:, None] * rows["levels"][:, : chunk.vocabulary]


@pytest.mark.long
def test_drift_by_quant_agrees_with_llama_perplexity(program, model, smollm_folder, tokenizer, farm):
    """Both are given the same GGUF file, the same four chunks of text, and the same positions."""
    from farm_workers.engines.llama_cpp import weights

    lines = (ROOT / "jobs/prompts/prose.jsonl").read_text().splitlines()[:6]
    text, base = farm.folder / "text.txt", farm.folder / "base.kld"
    text.write_text(" ".join(json.loads(line)["text"] for line in lines))
    chunks = np.reshape(tokenizer.encode(text.read_text()).ids[:512], (4, 128)).tolist()
    quantised = weights.quantised(Path(model.gguf), "q4_k_m", cache_dir(), threads=2)

    def run(file, base, *more):
        settings = ["-c", "128", "-b", "128", "--chunks", "4", "-t", "2", "-fa", "off"]
        command = [program, "-m", file, "-f", text, "--kl-divergence-base", base, *settings, *more]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout

    run(model.gguf, base, "-ctk", "f32", "-ctv", "f32")
    log = run(quantised, base, "--kl-divergence")
    kl, ratio = (
        float(re.search(name + rb"\s*:\s*([\d.]+)", log)[1])
        for name in (rb"Mean +KLD", rb"Mean PPL\(Q\)/PPL\(base\)")
    )

    # On llama-perplexity's own logits, the figures are its own.
    run(quantised, farm.folder / "quantised.kld")
    sides = [map(logprobs_of, read_kl_base(farm.folder / name).prompts) for name in ("quantised.kld", base)]
    same = quality([measure(q, exact, ids[65:]) for q, exact, ids in zip(*sides, chunks, strict=True)])
    assert same.mean_kl.value == pytest.approx(kl, rel=0.01)
    assert same.perplexity_ratio.value == pytest.approx(ratio, rel=0.001)

    job = {
        "models": [{"source": str(smollm_folder), "gguf": str(quantised)}],
        "prompts": [{"ids": ids} for ids in chunks],
        "paths": ["prefill"],
        "targets": [{"name": "q4", "engine": "llama.cpp"}],
    }
    farm.submit(job)
    [ours] = farm.json("drift", "--by", "quant", "--from-position", 64)["models"][0]["quantisations"]
    # Two builds of llama.cpp round a quantised model's activations differently.
    assert ours["mean_kl"]["value"] == pytest.approx(kl, rel=0.2)
    assert ours["perplexity_ratio"]["value"] == pytest.approx(ratio, abs=0.03)
