"""Opens a side from a file or from values in memory, and saves such values as snapshots."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from farm.compare import arrays, topk
from farm.compare.sides import Side
from farm.errors import BadInput
from farm.job.text_files import similar_file
from farm.logits import Logits

_FORMATS = ".npy, .npz, .safetensors, top-k JSON, or the file of llama-perplexity --kl-divergence-base"


def open_side(given: Any, name: str) -> Side:
    if isinstance(given, str | os.PathLike):
        return _read(Path(given))
    value = plain_value(given)
    if isinstance(value, Arrays):
        return arrays.from_arrays(name, value)
    return topk.from_topk(name, value)


class Arrays(dict[str, Logits]):
    """Whole logits by name, as opposed to top-k data."""


def plain_value(given: Any) -> Any:
    """`Arrays` for arrays and tensors, alone or in a list or mapping; anything else is top-k data."""
    if hasattr(given, "model_dump"):
        return given.model_dump()
    if _is_array(given):
        return Arrays({"0": _array(given)})
    if isinstance(given, Mapping) and _is_array(given.get("logits")):
        # A model's output also holds its cache.
        return Arrays({k: _array(given[k]) for k in ("logits", "input_ids") if given.get(k) is not None})
    if isinstance(given, Mapping | list | tuple) and given:
        items = dict(given if isinstance(given, Mapping) else enumerate(given))
        if all(map(_is_array, items.values())):
            return Arrays({str(key): _array(item) for key, item in items.items()})
        if not isinstance(given, Mapping) and all(hasattr(item, "model_dump") for item in given):
            return [item.model_dump() for item in given]
    return given


def _is_array(value: Any) -> bool:
    if isinstance(value, list) and value:
        return all(isinstance(item, float) for item in value)
    return getattr(value, "ndim", 0) > 0


def _array(value: Any) -> Logits:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if "bfloat16" in str(value.dtype):
            value = value.float()
    found = np.asarray(value)
    return found.astype(np.float32) if found.dtype.name == "bfloat16" else found


def _read(path: Path) -> Side:
    """By its content, since llama.cpp's file has no settled suffix."""
    try:
        with path.open("rb") as file:
            head = file.read(9)
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file.{similar_file(path)}") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Name a file: {_FORMATS}") from None
    if not path.is_file():
        raise BadInput(f"{path} is a pipe or a device. Save it to a file first")
    if head.startswith(b"\x93NUMPY"):
        return arrays.read_npy(path)
    if head.startswith(b"PK"):
        return arrays.read_npz(path)
    if head.startswith(arrays.KL_BASE_MAGIC):
        return arrays.read_kl_base(path)
    if head[4:] == b"\0\0\0\0{" or path.suffix == ".safetensors":
        return arrays.read_safetensors(path)
    # JSON starts with a bracket, after any byte order mark and white space.
    if (
        path.suffix.lower() in (".json", ".jsonl")
        or head.startswith(b"data:")
        or head.strip(b"\0\xef\xbb\xbf\xfe\xff \t\r\n")[:1] in b"[{"
    ):
        return topk.read_topk(path)
    raise BadInput(f"{path} is in no format that can be compared: {_FORMATS}")


def find_snapshot(stem: Path) -> Path | None:
    return next((file for file in _snapshot_files(stem) if file.exists()), None)


def save_snapshot(values: Any, stem: Path) -> None:
    """As a file that `farm compare` reads: arrays as .npz, and top-k data as .json."""
    value = plain_value(values)
    if not isinstance(value, Mapping | list | tuple):
        raise BadInput(f"a snapshot holds arrays or top-k data, not a {type(value).__name__}")
    npz, listed = _snapshot_files(stem)
    stem.parent.mkdir(parents=True, exist_ok=True)
    partial = Path(f"{stem}.part")
    if isinstance(value, Arrays):
        with partial.open("wb") as file:
            np.savez_compressed(file, **value)  # type: ignore[arg-type]
    else:
        partial.write_text(json.dumps(_for_json(value), indent=1) + "\n")
    kept, stale = (npz, listed) if isinstance(value, Arrays) else (listed, npz)
    partial.replace(kept)
    stale.unlink(missing_ok=True)


def _snapshot_files(stem: Path) -> tuple[Path, Path]:
    return Path(f"{stem}.npz"), Path(f"{stem}.json")


def _for_json(value: Any) -> Any:
    """Without numpy's and torch's scalars, as keys or as values."""
    if isinstance(value, Mapping):
        return {_for_json(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return value.item() if hasattr(value, "item") else value
