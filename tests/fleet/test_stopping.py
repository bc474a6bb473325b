"""Stopping a sweep in every way, and taking it up again."""

import json
import signal
from pathlib import Path

import psutil
import pytest

from farm.store.migrate import open_database
from farm.store.schema import runs
from farm_workers import canaries
from tests.drill.lab import wait_for
from tests.fleet.hanging import hanging_target, held_sweep, wait_until_gone
from tests.support.cli import quick_job, verdicts

PATHS = ["prefill", "decode"]
PASSED = dict.fromkeys(PATHS, "noise")


def state(farm):
    return farm.json("status", 1)["state"]


def ended_at(farm):
    query = runs.select().order_by(runs.c.id)
    return open_database(farm.db).read(lambda c: [run.finished_at for run in c.execute(query)])


def test_only_one_of_two_resumes_finishes_a_killed_sweep(any_farm):
    farm = any_farm
    with held_sweep(farm, quick_job(hanging_target(farm.folder), paths=PATHS)) as (driver, engine):
        wait_for(lambda: ended_at(farm)[0])
        assert f"still running, in process {driver.pid}" in farm.run("resume", 1, status=2).stderr
        driver.kill()
        driver.wait()
        assert state(farm) == "interrupted"
        wait_until_gone(engine)
    before = ended_at(farm)
    resumes = [farm.start("resume", 1, "--json") for _ in range(2)]
    said = sorted((resume.communicate()[0], resume.returncode) for resume in resumes)
    assert [status for _, status in said] == [2, 0]
    assert verdicts(json.loads(said[1][0]), "path") == PASSED
    assert ended_at(farm)[0] == before[0] and before[1] is None
    assert farm.sql("SELECT count(*) AS n FROM verdicts") == [{"n": 2}]
    assert "nothing to cancel" in farm.run("cancel", 1, status=2).stderr


def test_cancel_stops_the_driver_and_its_engines(farm):
    with held_sweep(farm, quick_job(hanging_target(farm.folder), paths=PATHS)) as (driver, engine):
        spool = Path(engine[0].cwd()).parent
        farm.run("cancel", 1)
        assert "was cancelled" in driver.communicate()[1]
    assert driver.returncode == 130
    wait_until_gone(engine)
    wait_for(lambda: not spool.exists(), seconds=120)
    assert state(farm) == "cancelled"
    assert farm.sql("SELECT * FROM baselines") == []


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_a_private_ray_ends_with_its_driver(farm, sent, status):
    farm.env = {}
    # A shell has its background jobs ignore Ctrl-C, and the driver would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with held_sweep(farm, quick_job(hanging_target(farm.folder), paths=PATHS)) as (driver, engine):
        family = psutil.Process(driver.pid).children(recursive=True)
        assert set(engine) < set(family)
        folders = [Path(engine[0].cwd()).parent, Path(engine[2].parent().environ()["HOME"])]
        driver.send_signal(sent)
        complaint = driver.communicate()[1]
    assert driver.returncode == status
    assert sent == signal.SIGKILL or ("farm resume 1" in complaint and "Traceback" not in complaint)
    wait_until_gone(family)
    assert not any(folder.exists() for folder in folders)
    assert state(farm) == "interrupted"


def test_resume_needs_the_secrets_and_the_same_model(farm):
    model, secret = farm.folder / "model", "hf_not_to_be_stored"
    canaries.build("llama", model)
    target = hanging_target(farm.folder, env={"MY_TOKEN": secret})
    prompts = [{"ids": ids} for ids in canaries.prompts("llama")]
    with held_sweep(farm, quick_job(target, paths=PATHS, models=["./model"], prompts=prompts)):
        wait_for(lambda: ended_at(farm)[0])
    job = (farm.folder / "job.yaml").rename(farm.folder / "away.yaml")
    complaint = farm.run("resume", 1, status=2).stderr
    assert "env.MY_TOKEN" in complaint and "set MY_TOKEN in the environment" in complaint

    farm.env["MY_TOKEN"] = secret
    model.rename(farm.folder / "away")
    assert "is missing on this node" in farm.json("resume", 1, status=3)["runs"][1]["reason"]

    del farm.env["MY_TOKEN"]
    job.rename(farm.folder / "job.yaml")
    (farm.folder / "away").rename(model)
    weights = (model / "model.safetensors").read_bytes()
    (model / "model.safetensors").write_bytes(weights[:-1] + bytes([weights[-1] ^ 1]))
    assert "different on this node" in farm.json("resume", 1, status=3)["runs"][1]["reason"]

    (model / "model.safetensors").write_bytes(weights)
    assert verdicts(farm.json("resume", 1), "path") == PASSED
    assert not any(secret.encode() in file.read_bytes() for file in farm.folder.glob("farm.db*"))
