"""A llama.cpp sweep beside `llama-perplexity --kl-divergence`, on the same GGUF and ids."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ratio
from benchmarks.lab import LENGTH, MODEL, TEXT, Lab, seconds
from benchmarks.submit import job, night
from farm.compare.arrays import read_kl_base
from tests.support.cli import ROOT
from tests.support.gguf_models import model_in

CHUNKS = 8
PROGRAM = os.environ.get("FARM_TEST_LLAMA_PERPLEXITY") or ROOT / ".venv-llama-tools/bin/llama-perplexity"


def run(lab: Lab) -> Iterator[Figure]:
    threads = os.cpu_count() or 1
    exact = Path(model_in(lab.model, longest=LENGTH).gguf)
    gguf = lab.folder / "q8_0.gguf"
    lab.run(Path(PROGRAM).resolve().with_name("llama-quantize"), exact, gguf, "q8_0")
    (lab.folder / "text").write_text(TEXT)
    program = (PROGRAM, "-c", LENGTH, "-t", threads, "--kl-divergence-base", "base")
    lab.run(*program, "-m", exact, "-f", "text", "--chunks", CHUNKS)
    prompts = [list(chunk.ids) for chunk in read_kl_base(lab.folder / "base").prompts]

    first, farm = lab.farm("first.db"), lab.farm("night.db")
    model = {"source": MODEL, "gguf": str(gguf)}
    target = {"name": "q8_0", "engine": "llama.cpp", "threads": threads}
    # A float32 cache gives other bits, so this stores the references and leaves the timed logits new.
    first.submit(job(prompts, target | {"name": "exact", "options": {"type_k": 0, "type_v": 0}}, model))
    file = farm.write(job(prompts, target, model))

    def changed() -> float:
        for old in lab.folder.glob("night.db*"):
            old.unlink()
        shutil.copy(first.db, farm.db)
        return night(farm, file, "noise")

    (lab.folder / "ids.json").write_text(json.dumps(prompts))
    script = (sys.executable, "-P", Path(__file__).with_name("bare_llama.py"), gguf, "ids.json", threads)
    theirs, bare, new, same = lab.medians(
        lambda: seconds(lambda: lab.run(*program, "-m", gguf, "--kl-divergence")),
        lambda: seconds(lambda: lab.run(*script)),
        changed,
        lambda: night(farm, file, "identical"),
    )
    yield ratio("llama.cpp sweep of unchanged logits, over `llama-perplexity`", same, theirs, "s", 1.2)
    yield ratio("llama.cpp sweep of changed logits, over `llama-perplexity`", new, theirs, "s", 1.3)
    yield ratio("A bare llama-cpp-python script, over `llama-perplexity`", bare, theirs, "s")
