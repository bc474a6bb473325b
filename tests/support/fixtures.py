"""Fixtures that any test may use."""

from pathlib import Path

import pytest

from tests.support import postgres as postgres_server
from tests.support.cli import Farm
from tests.support.ray_cluster import RayCluster

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="session")
def smollm_folder():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "model.safetensors", "merges.txt"]))


@pytest.fixture(scope="session")
def ray_env():
    """How to join a one-node cluster that the tests share, which saves starting Ray for each sweep."""
    with RayCluster() as cluster:
        cluster.add_node("head")
        yield cluster.env


@pytest.fixture(scope="session")
def postgres():
    if postgres_server.programs() is None:
        pytest.skip("PostgreSQL's server programs are not installed")
    with postgres_server.Postgres() as server:
        yield server


@pytest.fixture
def farm(tmp_path):
    """The command in this process, with an empty SQLite database."""
    return Farm(tmp_path, tmp_path / "farm.db")


@pytest.fixture(params=["sqlite", "postgresql"])
def any_farm(request, farm):
    """The command, with each kind of database in turn."""
    if request.param == "postgresql":
        farm.db = request.getfixturevalue("postgres").new_database()
    return farm
