"""`farm bisect --repo`, on git repositories of the numpy engine."""

import math
import os
import subprocess

import pytest

from farm.diagnose.bisect.commits import Repository, commits_between
from farm.errors import BadInput
from tests.support.cli import Farm, quick_job, quick_target
from tests.support.package_index import PackageIndex, engine_source

#: A build backend of its own, so that building a commit needs no package from an index.
BACKEND = """
import zipfile

def build_wheel(folder, *_, **__):
    name, info = "quick_engine-1.0-py3-none-any.whl", "quick_engine-1.0.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("quick_engine.py")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: quick-engine\\nVersion: 1.0\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
SUBTLE = {"scale": 1.0001}


class Repo:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *words):
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_AUTHOR_DATE": "2026-03-04T23:30:00-05:00"}
        command = ["git", "-c", "user.name=tests", "-c", "user.email=tests@example.invalid", *words]
        return subprocess.check_output(command, cwd=self.folder, env=env, text=True).strip()

    def commit(self, subject, fault=None, *, builds=True):
        (self.folder / "pyproject.toml").write_text(PROJECT)
        (self.folder / "backend.py").write_text(BACKEND if builds else "raise SystemExit('a typo')")
        (self.folder / "quick_engine.py").write_text(engine_source("1.0", fault))
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", subject)
        return self.git("rev-parse", "HEAD")

    def between(self, good, bad):
        return [each.subject for each in commits_between(Repository.named(str(self.folder)), good, bad)]


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "an engine")


def job():
    return quick_job(quick_target(engine="quick_engine:Engine", packages=["quick-engine==1.0"]))


@pytest.mark.slow
def test_one_subtle_fault_among_thirty_commits_is_found_past_one_that_does_not_build(tmp_path, repo):
    index = PackageIndex(tmp_path / "index")
    index.engine("1.0")
    index.engine("1.1", SUBTLE)
    farm = Farm(tmp_path, tmp_path / "farm.db", index.env)
    # The broken commit is the first that the search tries.
    shas = [repo.commit(f"Step {n}", SUBTLE if n >= 19 else None, builds=n != 14) for n in range(30)]
    words = ("bisect", farm.write(job()), "--target", "t", "--repo", repo.folder)

    answer = farm.json(*words, "--good", shas[0][:8], "--bad", "main")
    assert (answer["package"], answer["last_good"], answer["first_bad"]) == ("quick-engine", *shas[18:20])
    assert [step["version"] for step in answer["steps"] if step["outcome"] == "untested"] == [shas[14]]
    assert len(answer["steps"]) <= 2 + 1 + math.ceil(math.log2(29)) + 1

    # From here on every run is in the archive.
    printed = farm.run(*words, "--good", shas[18], "--bad", shas[19]).stdout
    assert f"is the first bad one:\n  {shas[19]}  2026-03-04  Step 19\n" in printed
    refused = farm.run(*words, "--package", "quick-engine", "--good", shas[14], "--bad", "main", status=3)
    assert f"the good end, quick-engine {shas[14][:10]}, does not install" in refused.stderr

    mended = repo.commit("Mend it")
    answer = farm.json(*words, "--good", mended, "--bad", shas[29])
    assert (answer["kind"], [each["subject"] for each in answer["commits"]]) == ("fix", ["Mend it"])

    broken = job()
    broken["targets"][0]["packages"] = ["quick-engine==1.1"]
    finding = farm.nights(job(), broken, status=1)[1]["runs"][0]["finding_id"]
    assert f"farm bisect {finding} --repo URL --good 1.0 --bad 1.1" in farm.run("bisect", finding).stdout
    repo.git("tag", "v1.0", shas[18])
    repo.git("tag", "v1.1", shas[19])
    answer = farm.json("bisect", finding, "--repo", repo.folder, "--good", "1.0", "--bad", "1.1")
    assert (answer["first_bad"], answer["finding_id"]) == (shas[19], finding)


def test_commits_are_listed_along_first_parents_and_through_the_fork_of_a_release_branch(repo):
    first = repo.commit("first")
    repo.commit("fork")
    repo.git("switch", "--create", "release")
    repo.commit("backport")
    repo.git("tag", "--annotate", "--message=", "v1.0")
    repo.git("switch", "--create", "topic", "main")
    repo.commit("side")
    repo.git("switch", "main")
    repo.git("merge", "--no-ff", "--message=merge", "topic")
    repo.commit("last")

    assert repo.between(first, "main") == ["first", "fork", "merge", "last"]
    assert repo.between("main", first) == ["last", "merge", "fork", "first"]
    assert repo.between("1.0", "HEAD") == ["backport", "fork", "merge", "last"]
    with pytest.raises(BadInput, match="both commit"):
        repo.between("main", "HEAD")
    with pytest.raises(BadInput, match="--bad: the repository has no commit, tag or branch '--all'"):
        repo.between("main", "--all")
    repo.git("switch", "--orphan", "pages")
    repo.commit("apart")
    with pytest.raises(BadInput, match="share no history"):
        repo.between("main", "pages")


def test_a_remote_repository_is_cloned(repo, monkeypatch):
    first = repo.commit("first")
    repo.commit("second")
    # git is told to read this folder in place of the address, so nothing is contacted.
    settings = {
        "COUNT": "1",
        "KEY_0": f"url.{repo.folder.as_uri()}.insteadOf",
        "VALUE_0": "https://127.0.0.1/e",
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    listed = commits_between(Repository.named("https://127.0.0.1/e"), first[:7], "main")
    assert [commit.subject for commit in listed] == ["first", "second"]


@pytest.mark.parametrize(
    ("written", "pinned"),
    [
        ("https://host/a/b/", "git+https://host/a/b@SHA"),
        ("git+https://host/a/b.git#subdirectory=py", "git+https://host/a/b.git@SHA#subdirectory=py"),
        ("git@host:a/b.git", "git+ssh://git@host/a/b.git@SHA"),
    ],
)
def test_a_repository_is_named_as_git_or_pip_would_take_it(written, pinned):
    assert Repository.named(written).at("SHA") == pinned


def test_bad_arguments_say_what_to_write(farm, repo, tmp_path):
    repo.commit("first")
    (repo.folder / "inner").mkdir()
    farm.run("db", "upgrade")
    start = ("bisect", farm.write(job()), "--target", "t")
    ends = ("--good", "3f2a1c9", "--bad", "1234567")
    for words, message in [
        (
            (*start, "--package", "p", *ends),
            "3f2a1c9 looks like a commit. To search commits, add `--repo URL`",
        ),
        ((*start, "--repo", "nowhere", *ends), "neither a URL nor a folder"),
        ((*start, "--repo", "ftp://127.0.0.1/a", *ends), "must start with one of https://"),
        ((*start, "--repo", repo.folder, *ends), "--good: the repository has no commit"),
        ((*start, "--repo", repo.folder / "inner", *ends), "is inside a repository"),
        ((*start, "--repo", tmp_path, *ends), "not a git repository"),
        (("bisect", "1", "--repo", repo.folder), "also give --good and --bad"),
    ]:
        assert message in farm.run(*words, status=2).stderr
