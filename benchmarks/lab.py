"""What the benchmarks share: a folder, a real model with text for it, and ways to time work."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from farm_workers import canaries
from tests.support.cli import PRIVATE_RAY, Farm
from tests.support.tiny_models import write_model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Python's own manual, which every installation has: prose with code in it.
TEXT = "\n".join(topics[name] for name in sorted(topics))[:80_000]
PROMPTS, LENGTH = 16, 512


class Lab:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder = folder
        self.repeats = repeats

    @cached_property
    def model(self) -> Path:
        return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors", "merges.txt"]))

    @cached_property
    def prompts(self) -> list[list[int]]:
        ids = Tokenizer.from_file(str(self.model / "tokenizer.json")).encode(TEXT).ids
        return [ids[start : start + LENGTH] for start in range(0, PROMPTS * LENGTH, LENGTH)]

    def farm(self, db: str) -> Farm:
        """The command with a private Ray, on a URL or a SQLite file in the folder."""
        return Farm(self.folder, db if "://" in db else self.folder / db, PRIVATE_RAY)

    def empty_farm(self) -> Farm:
        """With a database and a cache of its own. Only the hub's downloads are there already."""
        own = Path(tempfile.mkdtemp(dir=self.folder))
        return Farm(self.folder, own / "farm.db", PRIVATE_RAY | {"FARM_CACHE": str(own / "cache")})

    def tiny_model(self, name: str, **changes: object) -> str:
        """The Llama canary with another config."""
        write_model(canaries.config("llama") | changes, self.folder / name)
        return f"./{name}"

    def medians(self, *works: Callable[[], float], repeats: int | None = None) -> list[float]:
        """The works take turns, so that a busy spell slows all alike."""
        rounds = [[work() for work in works] for _ in range(repeats or self.repeats)]
        return [median(column) for column in zip(*rounds, strict=True)]

    def run(self, *command: object) -> None:
        done = subprocess.run(list(map(str, command)), cwd=self.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
