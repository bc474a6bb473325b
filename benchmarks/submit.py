"""The whole `farm submit` process, beside a bare script that scores the same ids and saves them."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, ratio
from benchmarks.lab import LENGTH, MODEL, PROMPTS, Lab, seconds
from tests.support.cli import Farm, hf

_STORED = "SELECT (SELECT sum(stored_bytes) FROM blocks) AS bytes, (SELECT count(*) FROM positions) AS rows"


def job(prompts: list[list[int]], target: dict[str, object], model: object = MODEL) -> dict[str, object]:
    listed = [{"ids": ids} for ids in prompts]
    return {"name": "bench", "models": [model], "prompts": listed, "paths": ["prefill"], "targets": [target]}


def night(farm: Farm, file: str, verdict: str) -> float:
    """Seconds for one sweep, which must end in the given verdict."""
    os.sync()
    sweeps = []
    taken = seconds(lambda: sweeps.append(farm.json("submit", file)))
    assert [run["verdict"] for run in sweeps[0]["runs"]] == [verdict], sweeps
    return taken


def run(lab: Lab) -> Iterator[Figure]:
    first, farm = lab.farm("first.db"), lab.farm("night.db")
    # Eager attention gives the twin's bits, so this stores the reference and the twin and nothing else.
    first.submit(job(lab.prompts, hf("eager", options={"attn_implementation": "eager"})))
    file = farm.write(job(lab.prompts, hf("sdpa")))
    (lab.folder / "ids.json").write_text(json.dumps(lab.prompts))
    stored = {"first": first.sql(_STORED)[0]}

    def bare() -> float:
        for old in lab.folder.glob("bare*.npy"):
            old.unlink()
        os.sync()
        script = Path(__file__).with_name("bare.py")
        return seconds(lambda: lab.run(sys.executable, "-P", script, lab.model, "ids.json"))

    def sweep(name: str, verdict: str) -> float:
        taken = night(farm, file, verdict)
        stored[name] = farm.sql(_STORED)[0]
        return taken

    def changed() -> float:
        for old in lab.folder.glob("night.db*"):
            old.unlink()
        shutil.copy(first.db, farm.db)
        return sweep("changed", "noise")

    script, new, same = lab.medians(bare, changed, lambda: sweep("unchanged", "identical"))
    yield ratio("`farm submit` of unchanged logits, over a bare script", same, script, "s", 1.15)
    yield ratio("`farm submit` of changed logits, over a bare script", new, script, "s", 1.25)
    logits = PROMPTS * LENGTH * json.loads((lab.model / "config.json").read_text())["vocab_size"]
    for name, before, limit in (("unchanged", "changed", 0), ("changed", "first", 6.5)):
        added = stored[name]["bytes"] - stored[before]["bytes"]
        yield Figure(
            f"Bits stored a logit by the {name} sweep", 8 * added / logits, f"{added:,} bytes", limit
        )
    rows = stored["unchanged"]["rows"] - stored["changed"]["rows"]
    yield Figure("Per-position rows added by the unchanged sweep", rows, at_most=0)
