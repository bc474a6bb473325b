"""Runs llama.cpp's own converter, in an environment that has what the converter imports."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from farm_workers.interface import Refused

Config = Mapping[str, Any]
#: Set in a GGUF whose tokenizer the farm wrote, since the converter did not know it.
OUR_TOKENIZER = "tokenizer.written_by_farm"
#: How llama.cpp and its converter say that they lack something.
SAYS_UNSUPPORTED = re.compile(r"unsupported|not (yet )?(supported|implemented)|only .*support", re.IGNORECASE)


def read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise Refused(f"cannot read {file}: {error}") from error
    if not isinstance(content, dict):
        raise Refused(f"{file} must hold a JSON object")
    return content
