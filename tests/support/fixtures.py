"""Fixtures that any test may use."""

from pathlib import Path

import pytest

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smollm_folder():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors", "merges.txt"]))
