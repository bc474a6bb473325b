"""Gives the logits that another back end once computed, from the files in `tests/sweeps/recorded`.

`python -m tests.support.recorded_engine DATABASE RUN NAME` records a run of `canary:llama` there.
"""

import sys
from pathlib import Path

import numpy as np

from farm_workers.interface import Engine, Rows, Scorer

RECORDED = Path(__file__).parents[1] / "sweeps" / "recorded"


class RecordedEngine(Engine):
    def __init__(self, target):
        super().__init__(target)
        self.record = np.load(RECORDED / f"{target.name}.npz")

    def software(self):
        return {"engine_version": "1.0"}

    def hardware(self):
        return str(self.record["hardware"])

    def load(self, model):
        return RecordedScorer(self.record)


class RecordedScorer(Scorer):
    def __init__(self, record):
        self._record, self.precision = record, str(record["precision"])
        self.settings = {"dtype": self.precision, "arithmetic": str(record["arithmetic"])}

    def prefill(self, prompts):
        ends = np.cumsum([len(prompt.ids) for prompt in prompts])
        return (Rows(*each) for each in enumerate(np.split(self._record["logits"], ends[:-1])))


def record(database, run_id, name):
    import farm
    from farm.store.migrate import open_database
    from farm.store.stored_runs import load_run
    from farm.store.sweep_history import History

    def facts(connection):
        run = load_run(connection, run_id)
        arithmetic = History(connection, run.sweep_id).arithmetic(run)
        return {"hardware": run.hardware, "precision": run.precision, "arithmetic": arithmetic}

    logits = np.concatenate(list(farm.load_logits(run_id, db=database).values()))
    np.savez_compressed(RECORDED / name, logits=logits, **open_database(database).read(facts))


if __name__ == "__main__":
    record(sys.argv[1], int(sys.argv[2]), sys.argv[3])
