"""What is tried again, how often, and what is not."""

import sys

from tests.support.cli import quick_job, quick_target


def counted_python(folder, name, then):
    """An interpreter that notes each start, and runs the shell words `then` until a file `cured` exists."""
    script = folder / f"{name}.sh"
    script.write_text(
        f"#!/bin/sh\necho >> {folder / name}\n"
        f'[ -e {folder}/cured ] || {{ {then}; }}\nexec {sys.executable} "$@"\n'
    )
    script.chmod(0o755)
    return str(script)


def test_only_faults_of_the_infrastructure_are_retried_and_resumed(farm):
    def target(name, then=":", fault=None):
        return quick_target(name, fault, python=counted_python(farm.folder, name, then))

    def starts():
        return {one["name"]: len((farm.folder / one["name"]).read_text()) for one in targets}

    targets = [
        target("raises", fault={"do": "raise"}),
        target("crashes", fault={"do": "crash"}),
        target("killed", "kill -9 $$"),
        target("full", "ulimit -f 8"),
        target("worker", "kill -9 $PPID; exit"),
    ]
    runs = {run["target"]: run for run in farm.submit(quick_job(*targets), status=3)["runs"]}
    assert starts() == {"raises": 1, "crashes": 1, "killed": 3, "full": 3, "worker": 3}
    assert {run["verdict"] for run in runs.values()} == {"error"}
    assert "SIGKILL" in runs["killed"]["reason"]
    assert "is full" in runs["full"]["reason"]
    assert "the Ray worker died" in runs["worker"]["reason"]

    (farm.folder / "cured").touch()
    resumed = farm.json("resume", 1, status=3)["runs"]
    assert starts() == {"raises": 1, "crashes": 1, "killed": 4, "full": 4, "worker": 4}
    assert [run["verdict"] for run in resumed] == ["error", "error", "noise", "noise", "noise"]
    assert [run["run_id"] for run in resumed] == [run["run_id"] for run in runs.values()]
    farm.run("resume", 1, status=2)
