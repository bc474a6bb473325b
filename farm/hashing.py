"""Stable hashes of plain data."""

import hashlib
import json
from typing import Any


def content_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
