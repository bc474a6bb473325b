"""What the command does before, and without, any sweep."""

import subprocess
import sys

import pytest

from farm.job import load_job
from tests.support.cli import PRIVATE_RAY, ROOT, hf, quick_job


@pytest.fixture
def idle(farm, monkeypatch):
    """A command that reaches for a cluster fails the test."""
    monkeypatch.setattr("farm.cli.submit.open_cluster", lambda *_: pytest.fail("it opened a cluster"))
    return farm


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (quick_job(promts=["a"]), "prompts"),
        (quick_job(hf("a"), hf("a")), "'a'"),
        (quick_job(hf("a") | {"engine": "transformer"}), "transformers"),
        (quick_job(models=["canary:lama"]), "Did you mean 'llama'"),
        (quick_job(prompts=[]), "prompts"),
        (quick_job(prompts=[{"ids": [1, 256]}]), "256"),
        (quick_job(prompts=[{"ids": [1] * 600}]), "512"),
    ],
)
def test_bad_input_exits_2_before_any_work(idle, job, message):
    done = idle.run("submit", idle.write(quick_job(), "good.yaml"), idle.write(job), "--json", status=2)
    assert done.stdout == ""
    assert "job.yaml" in done.stderr
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (idle.folder / "farm.db").exists()


def test_a_job_too_big_for_the_disk_is_refused(idle):
    import json

    from farm_workers import canaries

    canaries.build("llama", idle.folder / "wide")
    config = idle.folder / "wide" / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"vocab_size": 10**12}))
    job = quick_job(models=["./wide"], prompts=[{"ids": [1] * 500}])
    assert "GB free" in idle.run("submit", idle.write(job), status=2).stderr


def test_a_dry_run_prints_the_runs_and_their_needs(idle):
    job = idle.write(quick_job(hf("a"), hf("b", "bfloat16"), paths=["prefill", "truncated"]))
    preview = idle.json("submit", job, "--dry-run")
    assert [(run["target"], run["path"]) for run in preview["runs"]][1:3] == [
        ("a", "truncated"),
        ("b", "prefill"),
    ]
    assert preview["logits"] == 2 * (168 + 86) * 256
    assert "Memory for the reference" in idle.run("submit", job, "--dry-run").stdout
    assert not (idle.folder / "farm.db").exists()


def test_a_sweep_counts_its_runs_when_the_output_is_no_terminal(farm):
    job = quick_job(paths=["prefill", "decode"])
    counts = [line for line in farm.run("submit", farm.write(job)).stderr.splitlines() if "runs done" in line]
    assert (counts[0], counts[-1]) == ("sweep 1: 0 of 2 runs done", "sweep 1: 2 of 2 runs done")


def test_a_cluster_out_of_reach_is_no_answer(idle):
    idle.env["RAY_ADDRESS"] = "127.0.0.1:1"
    assert "cannot reach the Ray cluster" in idle.run("submit", idle.write(quick_job()), status=3).stderr


def test_a_database_out_of_reach_is_no_answer_and_keeps_its_password(idle):
    done = idle.run("status", "--db", "postgresql://farm:hunter2@127.0.0.1:1/farm", status=3)
    assert "cannot use the database" in done.stderr
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    "words",
    [
        ["status", 7],
        ["show", 7],
        ["logits", 7, "--out", "x.npz"],
        ["accept", 7, "--reason", "x"],
        ["analyze", 7],
    ],
)
def test_an_unknown_id_is_bad_input(idle, words):
    assert "there is no" in idle.run(*words, status=2).stderr


def test_a_locale_that_lacks_a_character_loses_no_output(idle):
    idle.run("db", "upgrade")
    idle.env |= PRIVATE_RAY | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    query = "SELECT char(8594) AS arrow"
    assert idle.run("sql", query).stdout.split() == ["arrow", "\\u2192"]
    assert idle.run("sql", query, "--format", "csv").stdout == "arrow\n→\n"
    assert idle.json("sql", query) == [{"arrow": "→"}]


@pytest.mark.parametrize("words", [["--help"], ["status"], ["sql", "SELECT 1"]])
def test_light_commands_import_neither_torch_nor_ray(farm, words):
    farm.run("db", "upgrade")
    command = [sys.executable, "-X", "importtime", "-m", "farm", "--db", farm.db, *words]
    imported = {
        line.rpartition("|")[2].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "farm.cli.main" in imported
    assert not imported & {"torch", "ray", "numba", "transformers"}


@pytest.mark.parametrize("file", sorted((ROOT / "jobs").glob("*.yaml")), ids=lambda file: file.name)
def test_every_example_job_loads_and_keeps_a_float32_target(file):
    assert any(target.dtype == "float32" or target.quant == "f32" for target in load_job(file).targets)
