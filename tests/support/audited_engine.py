"""The quick engine with a sampler and a tokenizer. `scorecard/samplers.py` shows the sampler's faults."""

import json
from functools import partial
from pathlib import Path

from faulty_engine import FAULT, FaultyEngine
from tokenizers import Tokenizer

from farm_workers.interface import Prompt
from scorecard.samplers import draw


class AuditedEngine(FaultyEngine):
    def load(self, model):
        scorer = super().load(model)
        scorer.draw = partial(_draw, scorer, Path(model.folder))
        scorer.tokenize = partial(_tokenize, Path(model.folder))
        return scorer


def _draw(scorer, folder, ids, sampler, count, seed):
    *_, rows = scorer.prefill([Prompt(tuple(ids))])
    if FAULT.get("reads_generation_config"):
        sampler = json.loads((folder / "generation_config.json").read_text()) | sampler
    return draw(rows.values[-1], ids, sampler, count, seed, FAULT)


def _tokenize(folder, prompt):
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prompt.text).ids
    return FAULT.get("prefix", []) + ids[FAULT.get("dropped", 0) :]
