"""What the reproducers that carry this package share: their options, and the engine and model of a case."""

from __future__ import annotations

import argparse
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from farm_workers import engines
from farm_workers.interface import Engine, Model, Target

CASE = "case.json"
#: Each option of the script, and what it names.
FILES = {"model": "the model's folder", "gguf": "the GGUF", "adapter": "the adapter"}
_TARGET = ("engine", "dtype", "quant", "device", "gpus", "threads", "options", "generate_options")


def read_case(folder: Path, description: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The case, and the options that the script was given."""
    case = json.loads((folder / CASE).read_bytes())
    parser = argparse.ArgumentParser(description=description)
    for name, included in case["files"].items():
        default = included and str(folder / included)
        required = not (default or (name == "model" and case["hub_id"]))
        parser.add_argument(f"--{name}", help=FILES[name], default=default, required=required)
    if case.get("is_server"):
        server = parser.add_mutually_exclusive_group(required=True)
        server.add_argument("--url", help="a running server")
        server.add_argument("--serve", help="the command that starts a server")
    seeded = [str(folder / name) for name in case.get("seeded_ggufs", ())]
    return case, vars(parser.parse_args()) | {"seeded_ggufs": seeded}


@contextmanager
def started(case: dict[str, Any], given: dict[str, Any]) -> Iterator[tuple[Engine, Model]]:
    folder = given.get("model") or ""
    if "model" in given and not folder:
        from huggingface_hub import snapshot_download

        wanted = ["*.safetensors", "*.json", "*.model", "*.txt", "*.jinja"]
        folder = snapshot_download(case["hub_id"], revision=case["revision"], allow_patterns=wanted)
    settings = {key: case[key] for key in _TARGET if key in case}
    engine = engines.start(Target(**settings, url=given.get("url"), serve=given.get("serve")))
    files = {name: given.get(name) for name in ("gguf", "adapter", "seeded_ggufs")}
    with tempfile.TemporaryDirectory() as cache:
        yield engine, Model(**case["model"] | files, folder=folder, cache=cache)
