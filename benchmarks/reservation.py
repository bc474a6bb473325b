"""How long Ray keeps a GPU reserved, beside the engine process's own time. No GPU is needed."""

import itertools
import sys
import time
from collections.abc import Iterator
from statistics import median

import numpy as np

from benchmarks.figures import Figure, ratio
from benchmarks.lab import Lab
from tests.support.cli import Farm
from tests.support.ray_cluster import RayCluster

VOCABULARY, PROMPTS, LENGTH = 128_256, 4, 512
PATHS = ["prefill", "decode", "chunked", "batched", "repeat"]
#: About what vLLM takes to import and start on a CPU, which is less than it takes on a GPU.
_START_SECONDS = 15
_POLL_SECONDS = 0.03

_ENGINE = """
import os, time
import numpy as np
from farm_workers.interface import Engine, Rows, Scorer
from farm_workers.protocol import SpoolWriter

def timed(spool, wait=SpoolWriter._wait_for_room):
    began = time.time()
    wait(spool)
    with open(f"{os.path.dirname(__file__)}/waits", "a") as file:
        print(time.time() - began, file=file)
SpoolWriter._wait_for_room = timed

class Ready(Engine, Scorer):
    def software(self): return {"engine_version": "1.0"}
    def hardware(self): return "none"
    def load(self, model):
        time.sleep(float(os.environ.get("PAUSE_PATH", 0)))
        self.precision, self.settings = self.target.dtype, {"dtype": self.target.dtype}
        self.rows = np.load(f"{os.path.dirname(__file__)}/{self.target.dtype}.npy")
        self.column = 100 * int(os.environ.get("NIGHT_PATH", 0))
        return self
    def prefill(self, prompts):
        for index in range(len(prompts)):
            if self.rows.dtype == np.uint16:  # One last bit in each row makes every block new.
                self.column += 1
                self.rows[:, self.column] ^= 1
            yield Rows(index, self.rows)
    decode = chunked = batched = repeat = prefill
"""


def run(lab: Lab) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    reference = random.normal(0, 3, (LENGTH, VOCABULARY))
    noisy = (reference + random.normal(0, 0.01, reference.shape)).astype(np.float32)
    np.save(lab.folder / "float64.npy", reference)
    np.save(lab.folder / "bfloat16.npy", ((noisy.view(np.uint32) + 0x8000) >> 16).astype(np.uint16))
    del reference, noisy
    (lab.folder / "ready.py").write_text(_ENGINE)
    python, stamps, waits = (lab.folder / name for name in ("python", "stamps", "waits"))
    python.write_text(
        f'#!/bin/sh\nrm -f {waits}\ndate +%s.%N > {stamps}\n{sys.executable} "$@"\ndate +%s.%N >> {stamps}\n'
    )
    python.chmod(0o755)
    engine = {"engine": "ready:Ready", "env": {"PYTHONPATH": str(lab.folder)}}
    job = {
        "models": [lab.tiny_model("wide", vocab_size=VOCABULARY, max_position_embeddings=LENGTH)],
        "prompts": [{"ids": list(range(first, first + LENGTH))} for first in range(3, 3 + PROMPTS)],
        "paths": PATHS,
        "reference": engine | {"dtype": "float64"},
    }
    nights = itertools.count()

    def sweep(cluster: RayCluster, pause: int) -> tuple[float, float, float]:
        """Seconds that the GPU was held, that the engine worked, and from its start to the sweep's end."""
        env = engine["env"] | {"PAUSE_PATH": str(pause), "NIGHT_PATH": str(next(nights))}
        target = engine | {"name": "ready", "dtype": "bfloat16", "gpus": 1, "python": str(python), "env": env}
        farm = Farm(
            lab.folder, lab.folder / "farm.db", cluster.env | {"FARM_CACHE": str(lab.folder / "cache")}
        )
        submit = farm.start("submit", farm.write(job | {"targets": [target]}), "--json")
        held = []
        while submit.poll() is None:
            held += [] if cluster.free_gpus() else [time.time()]
            time.sleep(_POLL_SECONDS)
        assert submit.returncode == 0, submit.communicate()
        began, ended = map(float, stamps.read_text().split())
        # Waiting for the farm to take its logits is not the engine's own time.
        waited = sum(map(float, waits.read_text().split()))
        return held[-1] - held[0] + _POLL_SECONDS, ended - began - waited, time.time() - began

    with RayCluster() as cluster:
        cluster.add_node("head", gpus=1, env={"FARM_CACHE": str(lab.folder / "cache")})
        for pause, kind in (
            (_START_SECONDS, f"that takes {_START_SECONDS} s to start"),
            (0, "that is ready at once"),
        ):
            rounds = [sweep(cluster, pause) for _ in range(lab.repeats)]
            held, lived, whole = map(median, zip(*rounds, strict=True))
            figure = ratio(f"Time that a GPU stays reserved, over that of an engine {kind}", held, lived, "s")
            yield Figure(figure.what, figure.value, f"{figure.source}; the sweep ends at {whole:.3g} s", 1.1)
