"""Fixtures that any test may use."""

import json
import shutil
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from farm.job import job_from_dict
from farm.job.planner import plan_job
from farm.store.migrate import open_database
from farm_workers import canaries
from tests.support import postgres as postgres_server
from tests.support.cli import Farm
from tests.support.ray_cluster import RayCluster
from tests.support.webhook import Webhook
from tests.verdict.lab import Lab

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


@pytest.fixture
def database(farm):
    """The database of `farm`, open."""
    with closing(open_database(farm.db, create=True)) as opened:
        yield opened


@pytest.fixture
def any_database(any_farm):
    with closing(open_database(any_farm.db, create=True)) as opened:
        yield opened


@pytest.fixture
def hook(monkeypatch):
    """A webhook that this process, and the commands that it starts, are set to tell."""
    with Webhook() as webhook:
        for name, value in webhook.env.items():
            monkeypatch.setenv(name, value)
        yield webhook


@pytest.fixture
def torch_switches():
    """Puts torch's switches for float32 products back as they were."""
    import torch

    yield
    torch.set_float32_matmul_precision("highest")
    for backend in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        backend.fp32_precision = "none"


@pytest.fixture
def plan(tmp_path):
    """Plans a job on transformers with the given models and keys."""

    def plan(*models, **keys):
        data = {"models": [m if isinstance(m, dict) else str(m) for m in models], "targets": "hf"} | keys
        return plan_job(job_from_dict(data, tmp_path, "job"))

    return plan


@pytest.fixture
def make_model(tmp_path):
    """A folder with a canary's weights, and its config with some keys changed."""

    def make_model(name="model", **changes):
        folder = tmp_path / name
        canaries.build("llama", folder)
        (folder / "config.json").write_text(json.dumps(canaries.config("llama") | changes))
        return folder

    return make_model


@pytest.fixture(scope="session")
def empty_archive(tmp_path_factory):
    """Copying one is much quicker than running the migrations."""
    file = tmp_path_factory.mktemp("empty") / "farm.db"
    open_database(str(file), create=True).close()
    return file


@pytest.fixture
def lab(farm, empty_archive):
    """It shares its database with the `farm` fixture."""
    with closing(open_database(str(shutil.copy(empty_archive, farm.db)))) as database:
        yield Lab(database)


@pytest.fixture
def shared_converter(monkeypatch):
    """For a test with a cache of its own, into which the converter would be downloaded again."""
    from tests.support.gguf_models import converter

    monkeypatch.setattr("farm.models.convert.Converter", lambda *_: nullcontext(converter()))
