"""An engine that fails costs only its own runs."""

import psutil
import pytest

from tests.support.cli import Farm, quick_job, quick_target, verdicts

pytestmark = pytest.mark.slow

SECRET = "hf_not_for_the_archive"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")

    def failing(action, **keys):
        fault = {"do": action, "paths": ["decode"], "pids": str(folder / f"{action}.pids")}
        return quick_target(action, fault, env={"HF_TOKEN": SECRET}, **keys)

    job = quick_job(
        quick_target("sound"),
        failing("crash"),
        failing("hang", timeout=8),
        failing("hog", memory="400MB"),
        failing("raise"),
        quick_target("load", {"do": "crash", "on": "load", "model": "canary:llama"}),
        quick_target("narrow", {"vocabulary": 200, "paths": ["decode"]}),
        quick_target("no-python", python=str(folder / "missing" / "python")),
        quick_target("no-module", engine="nowhere:Engine"),
        models=["canary:llama", "canary:gpt2"],
        paths=["prefill", "decode", "chunked"],
    )
    job["models"][1] = {"source": "canary:gpt2", "reference": job["reference"]}
    farm = Farm(folder, folder / "farm.db")
    return farm, farm.submit(job, "--junit", "junit.xml", status=3)


def llama(sweep, target):
    return {
        run["path"]: run for run in sweep["runs"] if (run["model"], run["target"]) == ("canary:llama", target)
    }


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("crash", "crashed (SIGSEGV)"),
        ("hang", "hung, or needs a `timeout` longer than 8 s"),
        ("hog", "ran out of memory"),
        ("raise", "RuntimeError: something went wrong"),
    ],
)
def test_only_the_failing_run_is_lost(swept, target, cause):
    farm, sweep = swept
    runs = llama(sweep, target)
    assert [run["verdict"] for run in runs.values()] == ["noise", "error", "noise"]
    assert cause in runs["decode"]["reason"]
    assert f"about to {target}" in runs["decode"]["log"]
    engine, child, _ = map(int, (farm.folder / f"{target}.pids").read_text().split())
    assert not any(
        psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie" for pid in (engine, child)
    )


def test_a_failed_run_shows_none_of_its_logits(swept):
    farm, sweep = swept
    failed = llama(sweep, "crash")["decode"]["run_id"]
    assert farm.sql(f"SELECT * FROM drift_positions WHERE run_id = {failed}") == []
    assert (
        "has no logits: the engine crashed" in farm.run("logits", failed, "--out", "x.npz", status=2).stderr
    )
    assert farm.json("db", "verify")["problems"] == []


@pytest.mark.parametrize(
    ("target", "cause"),
    [("load", "SIGSEGV"), ("no-python", "is not an interpreter"), ("no-module", "No module named 'nowhere'")],
)
def test_an_engine_that_cannot_start_loses_every_path(swept, target, cause):
    runs = llama(swept[1], target).values()
    assert [(run["verdict"], cause in run["reason"]) for run in runs] == [("error", True)] * 3


def test_logits_of_the_wrong_width_are_an_error(swept):
    assert "have 200 logits, but the reference's have 256" in llama(swept[1], "narrow")["decode"]["reason"]


def test_a_model_without_a_reference_spares_the_others(swept):
    _, sweep = swept
    assert verdicts(sweep, "model", "target", "path")["canary:llama", "sound", "decode"] == "noise"
    orphan = next(run for run in sweep["runs"] if run["model"] == "canary:gpt2")
    assert (orphan["verdict"], orphan["reason"][:21]) == ("error", "there is no reference")


def test_a_token_in_the_log_is_not_stored(swept):
    farm, sweep = swept
    assert "with ***" in llama(sweep, "crash")["decode"]["log"]
    for file in [*farm.folder.glob("farm.db*"), farm.folder / "junit.xml"]:
        assert SECRET.encode() not in file.read_bytes()
