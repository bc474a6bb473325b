"""Saves values as files that `farm compare` reads: arrays as .npz, and top-k data as .json."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from farm.compare.sources import Arrays, plain_value
from farm.errors import BadInput


def find(stem: Path) -> Path | None:
    return next((file for file in _files(stem) if file.exists()), None)


def save(values: Any, stem: Path) -> None:
    value = plain_value(values)
    if not isinstance(value, Mapping | list | tuple):
        raise BadInput(f"a snapshot holds arrays or top-k data, not a {type(value).__name__}")
    arrays, topk = _files(stem)
    stem.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(f"{stem}.part")
    if isinstance(value, Arrays):
        with partial.open("wb") as file:
            np.savez_compressed(file, **value)  # type: ignore[arg-type]
    else:
        partial.write_text(json.dumps(_for_json(value), indent=1) + "\n")
    kept, stale = (arrays, topk) if isinstance(value, Arrays) else (topk, arrays)
    partial.replace(kept)
    stale.unlink(missing_ok=True)


def _files(stem: Path) -> tuple[Path, Path]:
    return Path(f"{stem}.npz"), Path(f"{stem}.json")


def _for_json(value: Any) -> Any:
    """Without numpy's and torch's scalars, as keys or as values."""
    if isinstance(value, Mapping):
        return {_for_json(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return value.item() if hasattr(value, "item") else value
