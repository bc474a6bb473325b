"""Captures what passes between a model's modules, as .npy and JSON files on the node.

In the folder that `FOLDER_VARIABLE` names, `POSITIONS` lists the positions to keep. Each model that is
loaded gets a subfolder, with `EVENTS` and an array for each event. transformers has an event for every
module, and each order's `calls_file`. Other engines have one for each layer, and one for the logits.
"""

import json
import os
from pathlib import Path

FOLDER_VARIABLE = "FARM_CAPTURE_DIR"
POSITIONS = "positions.json"
EVENTS = "events.json"


def subfolder(dtype: str | None) -> str:
    return dtype or "default"


def calls_file(order: int) -> str:
    return f"calls-{order}.json"


def begin(dtype: str | None) -> tuple[Path, list[int]]:
    """A new subfolder for a model that is being loaded, and the positions to keep."""
    root = Path(os.environ[FOLDER_VARIABLE])
    (folder := root / subfolder(dtype)).mkdir()
    return folder, json.loads((root / POSITIONS).read_text())
