"""What must hold of infra/ and the nightly job. `infra/check` adds the checkers of each format."""

import os
import re
import shlex
import subprocess

import pytest
import yaml

from farm.job import load_job
from tests.support.cli import ROOT, parse

INFRA = ROOT / "infra"
COMPOSE = yaml.safe_load((INFRA / "docker" / "compose.yaml").read_text())
CLUSTER = yaml.safe_load((INFRA / "kuberay" / "raycluster.yaml").read_text())["spec"]


@pytest.fixture
def ray_node(tmp_path):
    """Runs infra/ray-node as far as Ray, whose stand-in prints what it was given."""
    (tmp_path / "python3").write_text('#!/bin/sh\necho "$@"\nenv\n')
    (tmp_path / "python3").chmod(0o755)
    base = {"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path), "RAY_ADDRESS": "127.0.0.1:7000"}

    def run(*words, fails=False, **env):
        env = base | {"FARM_NODE_ADDRESS": "127.0.0.2"} | env
        done = subprocess.run([INFRA / "ray-node", *words], env=env, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("role", "option"), [("head", "--port=7000"), ("worker", "--address=127.0.0.1:7000")]
)
def test_a_node_starts_only_with_a_token(ray_node, tmp_path, role, option):
    refused = ray_node(role, fails=True, RAY_AUTH_TOKEN="")
    assert "RAY_AUTH_TOKEN" in refused.stderr and not refused.stdout
    given = set(ray_node(role, "--num-cpus=0", RAY_AUTH_TOKEN="x", RAY_AUTH_MODE="disabled").stdout.split())
    assert {option, "--node-ip-address=127.0.0.2", "--num-cpus=0"} <= given
    assert "RAY_AUTH_MODE=token" in given
    assert (tmp_path / "ray_bootstrap_config.yaml").exists()


def test_a_node_of_a_network_refuses_a_loopback_address(ray_node):
    refused = ray_node("worker", fails=True, RAY_AUTH_TOKEN="x", RAY_ADDRESS="head:6379")
    assert "set FARM_NODE_ADDRESS" in refused.stderr and not refused.stdout


def test_no_port_is_published_and_no_secret_has_a_default():
    assert not any("ports" in service for service in COMPOSE["services"].values())
    uses = re.findall(r"\$\{(?:POSTGRES_PASSWORD|RAY_AUTH_TOKEN)(..)", yaml.safe_dump(COMPOSE))
    assert uses and set(uses) == {":?"}
    assert CLUSTER["authOptions"]["mode"] == "token"
    assert CLUSTER["headGroupSpec"]["serviceType"] == "ClusterIP"
    assert "\nRAY_AUTH_TOKEN=\n" in (INFRA / "systemd" / "farm.env.example").read_text()


def test_a_group_at_zero_has_an_autoscaler_that_a_sweep_can_ask():
    assert any(group["replicas"] == 0 for group in CLUSTER["workerGroupSpecs"])
    assert CLUSTER["enableInTreeAutoscaling"] and CLUSTER["autoscalerOptions"]["version"] == "v2"
    assert CLUSTER["headGroupSpec"]["template"]["spec"]["automountServiceAccountToken"]


def test_gpu_workers_get_the_compilers_that_flashinfer_needs():
    image = (INFRA / "docker" / "Dockerfile").read_text()
    stage = image.partition(f" AS {COMPOSE['services']['gpu-worker']['build']['target']}\n")[2]
    assert "ninja-build" in image and "PATH=/usr/local/cuda/bin:" in stage


def test_every_farm_command_in_infra_is_one_that_exists():
    text = "\n".join(file.read_text() for file in [*INFRA.glob("systemd/*.service"), *INFRA.glob("github/*")])
    lines = re.findall(r"(?:bin/|exec )(farm .*)", text.replace("${FARM_KEEP}", "90d"))
    commands = [
        *map(shlex.split, lines),
        COMPOSE["services"]["scheduler"]["command"],
        CLUSTER["headGroupSpec"]["template"]["spec"]["containers"][1]["command"],
    ]
    parsed = [parse(words[1:]).info_name for words in commands]
    assert sorted(parsed) == ["prune", "scheduler", "scheduler", "scheduler", "submit"]


def test_the_nightly_job_has_each_engines_newest_release_beside_a_pinned_one():
    job = load_job(ROOT / "jobs" / "nightly.yaml")
    kinds = {(target.engine, "==" in target.packages[0]) for target in job.targets}
    assert kinds == {(e, pinned) for e in ("transformers", "llama.cpp", "vllm") for pinned in (True, False)}
    assert job.schedule and any(target.dtype == "float32" for target in job.targets)
    assert all(target.optional for target in job.targets if target.gpus)


def test_the_workflows_job_sets_the_pull_request_against_its_base(tmp_path):
    steps = yaml.safe_load((INFRA / "github" / "logits.yml").read_text())["jobs"]["gate"]["steps"]
    folders = [tmp_path / step["with"]["path"] for step in steps if "checkout" in step.get("uses", "")]
    for folder in folders:
        folder.mkdir()
    writing = next(step["run"] for step in steps if step.get("name") == "Write the job")
    subprocess.run(writing, shell=True, cwd=tmp_path, check=True)
    base, candidate = load_job(tmp_path / "logits.yaml").targets
    assert candidate.against == base.name
    assert [target.packages for target in (base, candidate)] == [(str(folder),) for folder in folders]
