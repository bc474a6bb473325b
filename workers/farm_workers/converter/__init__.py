"""Runs llama.cpp's own converter, in an environment that has what the converter imports."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]
#: Set in a GGUF whose tokenizer the farm wrote, since the converter did not know it.
OUR_TOKENIZER = "tokenizer.written_by_farm"
#: How llama.cpp and its converter say that they lack something.
SAYS_UNSUPPORTED = re.compile(r"unsupported|not (yet )?(supported|implemented)|only .*support", re.IGNORECASE)
