"""Captures what passes between a transformers model's modules, as .npy and JSON files on the node.

In the folder that `FOLDER_VARIABLE` names, `POSITIONS` lists the positions to keep. Each model that is
loaded gets a subfolder, with `EVENTS` and an array for each event, and with each order's `calls_file`.
"""

FOLDER_VARIABLE = "FARM_CAPTURE_DIR"
POSITIONS = "positions.json"
EVENTS = "events.json"


def subfolder(dtype: str | None) -> str:
    return dtype or "default"


def calls_file(order: int) -> str:
    return f"calls-{order}.json"
