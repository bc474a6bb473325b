"""The installed product works far from its checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest
import yaml

from tests.support.cli import ROOT, quick_job
from tests.support.fixtures import SMOLLM

pytestmark = pytest.mark.long


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("farm", "workers", "migrations", "jobs"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    for words in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
    ):
        run("git", *words, cwd=copy)
    return copy


def install(requirement, folder):
    """Into a new environment, which borrows this one's dependencies but not its logit-farm."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    site = sysconfig.get_path("purelib", "venv", {"base": folder})
    with open(os.path.join(site, "dependencies.pth"), "w") as file:
        file.write(sysconfig.get_path("purelib"))
    run(
        folder / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        requirement,
    )
    assert run(folder / "bin/python", "-c", "import farm; print(farm.__file__)", cwd=folder).startswith(site)
    return folder / "bin/farm"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_farm_runs_a_job_from_an_empty_folder(repository, tmp_path, data_directory, source):
    requirement = f"git+file://{repository}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, repository)
        (requirement,) = tmp_path.glob("*.whl")
        top = {name.split("/")[0] for name in zipfile.ZipFile(requirement).namelist()}
        assert {name for name in top if not name.endswith(".dist-info")} == {"farm", "farm_workers"}
    farm = install(requirement, tmp_path / "environment")
    empty = tmp_path / "empty"
    empty.mkdir()
    (empty / "job.yaml").write_text(yaml.safe_dump(quick_job()))
    assert "1 run: 1 noise." in run(farm, "submit", "job.yaml", cwd=empty)
    assert (data_directory / "logit-farm/farm.db").exists()

    (empty / "default-prompts.yaml").write_text(yaml.safe_dump(quick_job(models=[SMOLLM])))
    assert "960" in run(farm, "submit", "default-prompts.yaml", "--dry-run", cwd=empty)
