"""A GPU is reserved for the engine alone. It is only Ray's count and a listing, so no test needs one."""

import json
import sqlite3
import sys
import time
from contextlib import closing

import pytest

from tests.support.cli import Farm, quick_job, quick_target, verdicts
from tests.support.ray_cluster import RayCluster

pytestmark = pytest.mark.slow


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_gpu_is_free_while_its_logits_wait_to_be_stored(tmp_path):
    started, go, python = tmp_path / "started", tmp_path / "go", tmp_path / "python"
    python.write_text(
        f"#!/bin/sh\necho $CUDA_VISIBLE_DEVICES >> {started}\n"
        f'until [ -e {go} ]; do sleep 0.05; done\nexec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    # The crash makes the second path wait for the GPU again.
    target = quick_target("t", {"do": "crash", "paths": ["prefill"]}, gpus=1, python=str(python))
    with RayCluster() as cluster:
        cluster.add_node("head", gpus=1, env={"CUDA_VISIBLE_DEVICES": "0"})
        farm = Farm(tmp_path, tmp_path / "farm.db", cluster.env)
        submit = farm.start("submit", farm.write(quick_job(target, paths=["prefill", "decode"])), "--json")
        try:
            until(lambda: started.exists() and cluster.free_gpus() == 0)
            with closing(sqlite3.connect(farm.db, timeout=60)) as locked:
                locked.execute("BEGIN IMMEDIATE")
                go.touch()
                until(lambda: cluster.free_gpus() == 1)
                assert locked.execute("SELECT DISTINCT state FROM runs").fetchall() == [("pending",)]
            printed, _ = submit.communicate()
        finally:
            submit.kill()
        until(lambda: cluster.free_gpus() == 1)
    assert verdicts(json.loads(printed), "path") == {"prefill": "error", "decode": "noise"}
    assert started.read_text().split() == ["0", "0"]
