"""A reproducer for any built-in engine and path. It carries the code that made the run's calls."""

import io
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import farm_workers
from farm import models
from farm.diagnose.explain.archive import WorstPrompt, stored_row
from farm.diagnose.explain.inquiry import LAST_ROWS
from farm.diagnose.explain.passes import Ready
from farm.diagnose.explain.reproducer import (
    MODEL_FOLDER,
    SCRIPT,
    Reproducer,
    data_files,
    public_settings,
    try_script,
    write_files,
)
from farm.diagnose.explain.ruler import Ruler
from farm.diagnose.setups import Setup
from farm.engines import WeightFormat, traits
from farm.errors import FarmError
from farm.fleet.ray_session import restore_home
from farm.plan import SEEDED
from farm.store.database import Database
from farm.store.series import WEIGHTS_FILE
from farm.verdict.rules.pairing import Floats
from farm_workers.interface import Model
from farm_workers.paths import PATH_TABLE
from farm_workers.reproducing import CASE

CALLS, GGUF = "calls.zip", "model.gguf"

_SCRIPT = f'''\
"""{{purpose}}

Needs the engine and numpy. The code that calls the engine is in {CALLS}, under engines/.
"""

import json
import os
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
sys.path.insert(0, str(here / "{CALLS}"))
os.environ.update(json.loads((here / "{CASE}").read_bytes())["env"])

if __name__ == "__main__":
    from {{module}} import main

    sys.exit(main(here))
'''


@dataclass(frozen=True)
class Replay:
    """What the archive gives of a reproducer. The model's files are on the node."""

    case: dict[str, Any]
    expected: Floats


def replay_of(database: Database, bad: Setup, worst: WorstPrompt) -> Replay:
    run = bad.run
    assert run is not None, "the bad side is a run"
    path = PATH_TABLE[PATH_TABLE[run.path].first_half_of or run.path]
    alone = path.is_captured and not path.shares_state
    prompts = [p for p in bad.model.prompts if p == worst.prompt or (p in worst.others and not alone)]
    rows = sorted(worst.errors, key=lambda row: row.error / (row.usual_error or 1))[-LAST_ROWS:]
    positions = sorted(row.position for row in rows)
    expected = np.stack([stored_row(database, worst.reference_matrix_id, p) for p in positions])
    ruler = Ruler(str(run.precision))
    rounding = float(np.mean([row.usual_error or ruler.assumed * expected.std() for row in rows]))
    case = target_case(bad) | {
        "path": run.path,
        "call": run.call,
        "prompts": [{"ids": prompt.ids, "kept": prompt.kept} for prompt in prompts],
        "prompt": prompts.index(worst.prompt),
        "positions": positions,
        "limit": rounding * ruler.margin(float(np.mean([row.error for row in rows])) / rounding),
    }
    return Replay(case, expected)


def make_replay(replay: Replay, sides: Sequence[Setup], ready: Sequence[Ready], threads: int) -> Reproducer:
    """A Ray task. It tries the script on the bad side, and then on the good side if there is one."""
    restore_home()
    bad, files = sides[0], as_loaded(sides[0], ready[0].files)
    only_gguf = traits(bad.target.engine).weights is WeightFormat.GGUF
    places = {"model": None if only_gguf else files.folder, "gguf": files.gguf, "adapter": files.adapter}
    places = {name: place for name, place in places.items() if place}
    included = {}
    if bad.model.source.kind in SEEDED:
        included = {"model": MODEL_FOLDER} | ({} if bad.model.gguf else {"gguf": GGUF})
    case = replay.case | model_case(files, {name: included.get(name) for name in places})
    purpose = (
        "Compares an engine's logits with the expected ones, and exits with 1 if they are too far apart."
    )
    contents = script_files(SCRIPT, purpose, "farm_workers.capture.replay") | data_files(
        case, replay.expected
    )
    with tempfile.TemporaryDirectory(prefix="farm-explain-") as scratch:
        write_files(Path(scratch), contents)
        arguments = [f"--{name}={place}" for name, place in places.items()]
        tried = [
            try_script(side, one.python, threads, Path(scratch), arguments, case.get("left_out", ()))
            for side, one in zip(sides, ready, strict=True)
        ]
    if files.gguf and "gguf" in included:
        contents[GGUF] = Path(files.gguf).read_bytes()
    lacks = {name: str(place) for name, place in places.items() if name not in included}
    if case["hub_id"]:
        lacks.pop("model", None)
    ids = case["prompts"][case["prompt"]]["ids"]
    return Reproducer(ids, contents, tried[1] if tried[1:] else None, tried[0], lacks)


def target_case(setup: Setup) -> dict[str, Any]:
    """The part of a case that `farm_workers.reproducing` starts the engine from."""
    target, threads = setup.target, int(setup.settings.get("threads", 1))
    own = {"engine": target.engine, "device": target.device, "gpus": target.gpus, "threads": threads}
    return public_settings(setup) | own


def model_case(files: Model, included: Mapping[str, str | None]) -> dict[str, Any]:
    """`included` has each file that is needed, with its name in the reproducer if it is there."""
    facts = ("weights_hash", "vocab_size", "longest_prompt", "gguf_converted")
    model = {"name": Path(files.name).name} | {name: getattr(files, name) for name in facts}
    return {"model": model, "files": included}


def as_loaded(setup: Setup, files: Model) -> Model:
    """With the GGUF that the run quantised, if this machine has it."""
    if files.gguf_converted:
        with suppress(FarmError):
            quantised = models.quantised_here(setup.settings.get(WEIGHTS_FILE, ""))
            return replace(files, gguf=str(quantised), gguf_converted=False)
    return files


def script_files(name: str, purpose: str, module: str) -> dict[str, bytes]:
    """A script that runs the module's `main`, and the code that it needs."""
    return {name: _SCRIPT.format(purpose=purpose, module=module).encode(), CALLS: _zipped_calls()}


def _zipped_calls() -> bytes:
    """`farm_workers`, for a script to import where the farm is not installed."""
    root, zipped = Path(farm_workers.__file__).parent, io.BytesIO()
    with zipfile.ZipFile(zipped, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in sorted(root.rglob("*.py")):
            archive.write(file, file.relative_to(root.parent))
    return zipped.getvalue()
