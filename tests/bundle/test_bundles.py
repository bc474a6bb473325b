"""Bundles, from packing through a machine that lacks the farm to verdicts."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import venv
import zipfile
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from farm.bundle.result import open_result
from farm.models.folder import inspect
from farm_workers import canaries
from farm_workers.bundle.formats import ResultWriter, Weights
from farm_workers.bundle.preflight import Unfit, find_model
from farm_workers.hardware import INSTRUCTION_CAPS
from tests.drill.lab import wait_for
from tests.fleet.hanging import hanging_target, wait_until_gone
from tests.support.cli import Farm, hf, quick_job, quick_target, verdicts
from tests.support.tiny_models import write_model
from tests.support.webhook import Webhook

TOKEN = "hf_packers_own_secret"
PROMPTS = [{"ids": [1, 5, 9, 200] * count} for count in (3, 1, 12)]


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An interpreter with numpy and what the test engine needs, and nothing else."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    for package in ("numpy", "safetensors"):
        installed = Path(find_spec(package).origin).parent
        for part in installed.parent.glob(f"{package}*"):
            (next(folder.glob("lib/*/site-packages")) / part.name).symlink_to(part)
    python = folder / "bin" / "python"
    for package in ("farm", "farm_workers"):
        assert subprocess.run([python, "-c", f"import {package}"], cwd=folder, capture_output=True).returncode
    return python


def score(python, bundle, *words, status=0):
    env = {"PATH": os.defpath, "HOME": str(bundle.parent), "HF_TOKEN": "hf_the_boxes_secret"}
    # The box is to be of this machine's hardware class.
    env |= {name: os.environ[name] for name in INSTRUCTION_CAPS if name in os.environ}
    done = subprocess.run(
        [python, bundle, *words], cwd=bundle.parent, env=env, capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def trip(tmp_path_factory, bare):
    """A job that has been packed and scored, with a folder model that is elsewhere by then."""
    folder = tmp_path_factory.mktemp("trip")
    farm = Farm(folder, folder / "farm.db")
    write_model(canaries.config("llama") | {"rope_theta": 777.0}, folder / "mine")
    job = quick_job(
        quick_target("good", env={"HF_TOKEN": TOKEN}, packages=[f"numpy=={np.__version__}"]),
        quick_target("bad", {"scale": 1.1}, models=["canary:llama"], threads=1),
        quick_target(
            "crash", {"do": "crash", "paths": ["prefill"]}, models=["canary:llama"], dtype="float16"
        ),
        quick_target("gpu", device="cuda", optional=True, models=["canary:llama"]),
        quick_target("pinned", packages=["numpy==1.0.1"]),
        models=["canary:llama", "./mine"],
        paths=["prefill", "truncated", "decode"],
        prompts=PROMPTS,
    )
    packed = farm.json("bundle", "pack", farm.write(job), "--out", "box/job.pyz")
    shutil.copytree(folder / "mine", folder / "box" / "copy")
    (folder / "mine").rename(folder / "away")
    bundle = folder / "box" / "job.pyz"
    chosen = [word for name in ("good", "bad", "crash", "gpu") for word in ("--target", name)]
    score(bare, bundle, "--out", "result", "--model", "./mine=copy", *chosen, status=3)
    return SimpleNamespace(
        farm=farm, job=job, packed=packed, bundle=bundle, result=bundle.with_name("result")
    )


def contents(farm):
    with closing(sqlite3.connect(farm.db)) as connection:
        return list(connection.iterdump())


def test_a_result_becomes_ordinary_runs_once(trip):
    farm = trip.farm
    # The reference cannot be computed while the folder is away. Those runs wait for the next import.
    first = farm.json("bundle", "import", trip.result, status=1)
    assert all("no reference" in run["reason"] for run in first["runs"] if run["model"] == "./mine")
    assert "farm bundle import" in farm.run("resume", first["sweep_id"], status=2).stderr
    (farm.folder / "away").rename(farm.folder / "mine")
    with Webhook() as hook:
        farm.env |= hook.env
        sweep = farm.json("bundle", "import", trip.result, status=1)
        del farm.env["FARM_WEBHOOK"]
    assert sweep["sweep_id"] == first["sweep_id"]
    assert hook.texts[0].startswith("Finding 1 opened")

    found = verdicts(sweep, "target", "model", "path")
    assert {key[:2]: verdict for key, verdict in found.items() if key[0] != "crash"} == {
        ("good", "canary:llama"): "noise",
        ("good", "./mine"): "noise",
        ("bad", "canary:llama"): "regression",
        ("gpu", "canary:llama"): "skipped",
    }
    crashed = {run["path"]: run for run in sweep["runs"] if run["target"] == "crash"}
    assert (
        "SIGSEGV" in crashed["prefill"]["reason"] and "about to crash, with ***" in crashed["prefill"]["log"]
    )
    assert crashed["decode"]["verdict"] == "noise"

    before = contents(farm)
    shutil.copy(trip.result, farm.folder / "renamed")
    assert farm.json("bundle", "import", "renamed", status=1) == sweep
    assert contents(farm) == before

    here = farm.submit(trip.job | {"targets": [quick_target("good")]})
    assert {run["verdict"] for run in here["runs"]} == {"identical"}


def test_no_secret_travels_either_way(trip):
    assert trip.packed["secrets_left_out"] == ["good.env.HF_TOKEN"]
    assert trip.packed["models_needed"] == ["./mine"]
    with zipfile.ZipFile(trip.bundle) as archive:
        assert not any(TOKEN.encode() in archive.read(name) for name in archive.namelist())
    assert b"hf_the_boxes_secret" not in trip.result.read_bytes()


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "pinned needs numpy==1.0.1"),
        (["--target", "good", "--model", "./mine=nowhere"], "--model ./mine=FOLDER"),
        (["--target", "bad", "--python", "bad=nowhere"], "not an interpreter"),
        (["--target", "god"], "The targets are: good, bad"),
        (["--out", "result"], "exists already"),
    ],
)
def test_a_machine_that_does_not_fit_is_told_before_any_work(trip, bare, words, complaint):
    assert complaint in score(bare, trip.bundle, "--out", "unwritten", *words, status=2)
    assert sorted(file.name for file in trip.bundle.parent.iterdir()) == ["copy", "job.pyz", "result"]


def test_a_python_without_numpy_is_told_so_with_the_same_status(trip):
    done = subprocess.run([sys.executable, "-S", trip.bundle], capture_output=True, text=True, env={})
    assert done.returncode == 2 and "needs numpy" in done.stderr


def test_a_hub_model_is_found_in_the_cache_and_checked_by_hash(tmp_path, monkeypatch):
    folder = tmp_path / "models--org--name" / "snapshots" / "abc"
    canaries.build("llama", folder)
    (folder / "model.safetensors").rename(folder / "part-1.safetensors")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "part-1.safetensors"}}')
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    weights = Weights(inspect(folder).weights_hash, "org/name", "abc")
    assert find_model("m", weights, None) == folder
    (folder / "config.json").write_text("{}")
    with pytest.raises(Unfit, match=r"are not those of m.*hf download org/name --revision abc"):
        find_model("m", weights, None)


@pytest.fixture
def refused(trip, tmp_path):
    """Imports bytes, expecting exit status 2 and an unchanged database. Returns the complaint."""
    before = contents(trip.farm)

    def attempt(data, db=trip.farm.db):
        (tmp_path / "attempt").write_bytes(data)
        return trip.farm.run("bundle", "import", tmp_path / "attempt", "--db", db, status=2).stderr

    yield attempt
    assert contents(trip.farm) == before


def test_damaged_and_foreign_results_are_refused(trip, refused, tmp_path):
    data = trip.result.read_bytes()
    for place in (18, 40, len(data) // 2, len(data) - 70, len(data) - 2):
        assert "damaged" in refused(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :])
        assert "damaged" in refused(data[:place])
    assert "damaged" in refused(data + b"\n")
    assert "not a bundle's result" in refused(b"")
    assert "not its result" in refused(trip.bundle.read_bytes())
    trip.farm.run("db", "upgrade", "--db", tmp_path / "other.db")
    assert "did not pack" in refused(data, tmp_path / "other.db")


def written(header, payload=b""):
    """A message that `ResultWriter` writes as it is given, valid or not."""
    return SimpleNamespace(header=lambda: header, payload=payload)


@pytest.mark.parametrize(
    ("header", "failure"),
    [
        ({"kind": "skipped"}, "unsupported"),
        ({"kind": "error", "log": ""}, "refused"),
        ({"kind": "error", "log": "", "fatal": False}, "exception"),
        ({"kind": "error", "log": "", "fatal": True}, "crash"),
    ],
)
def test_failures_as_the_first_release_wrote_them_get_a_type(header, failure, tmp_path):
    with (tmp_path / "result").open("wb") as file:
        writer = ResultWriter(file)
        writer.add(written(header | {"keys": [3], "reason": "why"}))
        writer.seal()
    result = open_result(tmp_path / "result")
    with result.file:
        assert [(one.keys, one.failure, one.reason) for one in result.messages()] == [((3,), failure, "why")]


def test_an_engine_that_is_killed_once_is_tried_again(farm, bare):
    fault = {"do": "kill", "once": str(farm.folder / "once")}
    farm.run("bundle", "pack", farm.write(quick_job(quick_target(fault=fault))), "--out", "job.pyz")
    assert "SIGKILL" in score(bare, farm.folder / "job.pyz", "--out", "result")
    assert verdicts(farm.json("bundle", "import", "result")) == {"t": "noise"}


def test_a_bundle_that_is_killed_leaves_no_engine_or_folder(farm, bare):
    job = quick_job(hanging_target(farm.folder, "prefill"))
    farm.run("bundle", "pack", farm.write(job), "--out", "box/job.pyz")
    box, pids = farm.folder / "box", farm.folder / "pids"
    with subprocess.Popen([bare, "job.pyz", "--out", "result"], cwd=box) as bundle:
        started = wait_for(lambda: pids.exists() and pids.read_text(), lambda: bundle.poll() is not None)
        engine = [psutil.Process(int(pid)) for pid in started.split()]
        bundle.kill()
    wait_until_gone(engine)
    wait_for(lambda: os.listdir(box) == ["job.pyz"], seconds=120)


def test_a_well_sealed_result_must_still_fit_its_plan(trip, refused, tmp_path, monkeypatch):
    result = open_result(trip.result)
    with result.file:
        assert result.provenance().bundle == trip.packed["bundle"]
        messages = list(result.messages())

    def sealed(kind, change):
        place = next(index for index, message in enumerate(messages) if message.kind == kind)
        with (tmp_path / "sealed").open("wb") as file:
            writer = ResultWriter(file)
            for message in [*messages[:place], *change(messages[place]), *messages[place + 1 :]]:
                writer.add(message)
            writer.seal()
        return (tmp_path / "sealed").read_bytes()

    def setting(**fields):
        return lambda message: [written(message.header() | fields, message.payload)]

    for kind in ("start", "target", "loading", "begin", "block", "scored", "error"):
        assert "damaged" in refused(sealed(kind, lambda _: [])), kind
    for kind, change in [
        ("block", lambda message: [message, message]),
        ("block", lambda message: [replace(message, payload=message.payload[:-4])]),
        ("block", setting(dtype="object")),
        ("block", setting(slot=-1)),
        ("begin", setting(key=[1])),
        ("scored", setting(settings=None)),
        ("block", setting(shape=[1, 0])),
        ("error", setting(keys=[1])),
        ("error", setting(failure="other")),
        ("start", setting(scored_at="2026-01-01T00:00:00")),
        ("target", setting(name="other")),
        ("scored", lambda message: [*setting(kind="install")(message), message]),
    ]:
        assert "damaged" in refused(sealed(kind, change)), kind
    monkeypatch.setattr("farm_workers.bundle.formats.FORMAT", 2)
    assert "Update logit-farm" in refused(sealed("start", lambda message: [message]))


@pytest.mark.tools
def test_llama_cpp_gets_its_converted_weights_and_cuda_packs_with_no_gpu(any_farm):
    farm = any_farm
    targets = {"name": "cpp", "engine": "llama.cpp", "quant": "f32"}, hf("cuda", device="cuda")
    farm.run("bundle", "pack", farm.write(quick_job(*targets, prompts=PROMPTS)), "--out", "job.pyz")
    with zipfile.ZipFile(farm.folder / "job.pyz") as archive:
        cuda = json.loads(archive.read("manifest.json"))["targets"][1]["request"]
    assert (cuda["target"]["device"], cuda["target"]["gpus"]) == ("cuda", 1)
    score(sys.executable, farm.folder / "job.pyz", "--out", "result", "--target", "cpp")
    assert verdicts(farm.json("bundle", "import", "result")) == {"cpp": "noise"}
