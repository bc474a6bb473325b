"""An engine whose rows are ready before it is asked for them, so that only the farm takes time."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from farm_workers.interface import Engine, Model, Prompt, Rows, Scorer


class ReadyEngine(Engine):
    def software(self) -> dict[str, str]:
        return {"engine_version": "1.0"}

    def hardware(self) -> str:
        return "none"

    def load(self, model: Model) -> Scorer:
        return ReadyScorer(Path(os.environ["ROWS_PATH"]), self.target.dtype or "bfloat16")


class ReadyScorer(Scorer):
    def __init__(self, folder: Path, dtype: str) -> None:
        self.precision, self.settings = dtype, {"dtype": dtype}
        self._rows = np.load(folder / f"{dtype}.npy")
        if night := int(os.environ.get("NIGHT_PATH", 0)):
            # One last bit in each row is enough to make every block new.
            self._rows[:, :, night] ^= 1

    def prefill(self, prompts: Sequence[Prompt]) -> Iterator[Rows]:
        return (Rows(index, self._rows[index]) for index in range(len(prompts)))
