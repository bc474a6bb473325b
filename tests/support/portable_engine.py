"""An engine whose bits are the same on every machine, so that a committed archive can have a next night.

Committed archives hold its logits: never change them.
"""

import numpy as np

from farm_workers.interface import Engine, Rows, Scorer


class PortableEngine(Engine):
    def software(self):
        return {"engine_version": "1.0"}

    def hardware(self):
        return "any"

    def load(self, model):
        return PortableScorer(self.target.dtype, self.target.options.get("scale", 1))


class PortableScorer(Scorer):
    def __init__(self, dtype, scale):
        self.precision, self.settings, self._scale = dtype, {"dtype": dtype}, scale

    def prefill(self, prompts):
        for index, prompt in enumerate(prompts):
            levels = np.outer(np.cumsum(prompt.ids) + 17, np.arange(1, 257)) ** 2 % 1009
            yield Rows(index, (levels / 101 * self._scale).astype(self.precision))
