"""`farm bisect`, on made-up releases of the numpy engine and on real releases of transformers."""

import math

import pytest

from tests.support.cli import Farm, hf, quick_job, quick_target
from tests.support.package_index import PackageIndex
from tests.verdict.lab import LEFT, RIGHT

pytestmark = pytest.mark.slow

WRONG = {"scale": 1.01, "paths": ["decode", "chunked"]}


@pytest.fixture(scope="module")
def index_env(tmp_path_factory):
    index = PackageIndex(tmp_path_factory.mktemp("index"))
    index.engine("1.0")
    index.engine("1.1")
    index.engine("1.2", WRONG, yanked=True)
    index.engine("1.3rc1", WRONG)
    index.engine("1.3", WRONG, linked=True)
    index.engine("1.4", WRONG)
    index.engine("1.5", requires=["no-such-package"])
    index.engine("1.6", {"unloadable": True})
    index.engine("1.7")
    index.engine("1.8", {"default_dtype": "float16"})
    index.engine("1.9", {"default_dtype": "float16"})
    # The fault is in the third prompt of a run, so no prompt has it alone.
    index.engine("2.0", {"nan": True})
    for version, scales in (("3.0", (1, 1)), ("3.1", (1, 1.2)), ("3.2", (1.01, 1.2)), ("3.3", (1.01, 1.2))):
        index.engine(version, {"calls": dict(zip((LEFT, RIGHT), scales, strict=True))})
    index.kernels("1")
    index.kernels("2", {"scale": 1.02})
    index.kernels("3", {"scale": 1.02})
    return index.env


@pytest.fixture
def indexed(tmp_path, index_env):
    return Farm(tmp_path, tmp_path / "farm.db", index_env)


def job(*packages, paths=("decode",), **keys):
    target = quick_target(engine="quick_engine:Engine", packages=list(packages or ["quick-engine"]), **keys)
    return quick_job({key: value for key, value in target.items() if value is not None}, paths=list(paths))


def between(farm, job, good, bad, package="quick-engine"):
    return "bisect", farm.write(job), "--target", "t", "--package", package, "--good", good, "--bad", bad


def outcomes(answer):
    return {step["version"]: step["outcome"] for step in answer["steps"]}


def test_a_calls_fault_is_found_beneath_a_larger_one_in_another_call(indexed):
    answer = indexed.json(*between(indexed, job(paths=["padded"]), "3.0", "3.3"))
    assert (answer["call"], answer["first_bad"]) == (LEFT, "3.2")


def test_the_first_bad_release_is_found_on_the_smallest_case_and_never_run_twice(indexed):
    words = between(indexed, job(paths=["prefill", "chunked", "decode"]), "1.0", "1.4")
    answer = indexed.json(*words)
    assert (answer["last_good"], answer["first_bad"], answer["kind"]) == ("1.1", "1.3", "break")
    assert outcomes(answer) == {"1.0": "good", "1.1": "good", "1.3": "bad", "1.4": "bad"}
    assert (answer["path"], len(answer["prompts"]), answer["untested"]) == ("decode", 1, [])

    counts = (
        "select (select count(*) from drift) as runs, (select count(*) from drift where not trial) as real,"
        " (select count(*) from findings) as findings, (select count(*) from baselines) as baselines"
    )
    [before] = indexed.sql(counts)
    assert before == {"runs": 3 + 3 + 1 + 2, "real": 0, "findings": 0, "baselines": 0}
    again = indexed.run(*words).stdout
    assert "quick-engine 1.3 is the first bad release; 1.1 is the last good one" in again
    assert again.count("(stored)") == 4
    assert indexed.sql(counts) == [before]


def test_a_fix_among_releases_that_do_not_install_or_load_is_reported_as_a_range(indexed):
    # The good end has another default dtype, which must not make the releases before it look bad.
    words = between(indexed, job(dtype=None), "1.8", "1.4")
    answer = indexed.json(*words)
    assert (answer["last_good"], answer["first_bad"], answer["kind"]) == ("1.7", "1.4", "fix")
    assert answer["untested"] == ["1.6", "1.5"]
    reasons = {step["version"]: step["reason"] for step in answer["steps"]}
    assert "no-such-package" in reasons["1.5"] and "cannot be imported" in reasons["1.6"]
    again = indexed.run(*words)
    assert "One of quick-engine 1.5, 1.6 and 1.7 has the fix" in again.stdout
    assert "scoring" not in again.stderr


def test_a_changed_default_dtype_is_found_with_no_history(indexed):
    answer = indexed.json(*between(indexed, job(dtype=None), "1.7", "1.9"))
    assert (answer["last_good"], answer["first_bad"]) == ("1.7", "1.8")
    assert "float16" in answer["steps"][-1]["reason"]


def test_a_case_is_not_narrowed_until_it_stops_failing(indexed):
    answer = indexed.json(*between(indexed, job(), "1.8", "2.0"))
    assert (answer["last_good"], answer["first_bad"], len(answer["prompts"])) == ("1.9", "2.0", 6)


def test_both_ends_are_checked_first(indexed):
    for good, bad, status, message in [
        ("1.0", "1.1", 2, "the bad end, quick-engine 1.1, does not fail"),
        ("1.3", "1.4", 2, "the good end, quick-engine 1.3, fails as the bad end does"),
        ("1.4", "1.0", 2, "the wrong way round"),
        ("1.0", "7.0", 3, "the bad end, quick-engine 7.0, does not install"),
        ("1.6", "1.4", 3, "the good end, quick-engine 1.6, does not run"),
    ]:
        assert message in indexed.run(*between(indexed, job(), good, bad), status=status).stderr


def test_an_accepted_finding_names_its_own_package_and_releases(indexed):
    secret = {"HF_TOKEN": "a-secret-token", "S3_ACCESS": "only-its-fingerprint-is-stored"}
    _, bad = indexed.nights(
        job("quick-engine==1.0", "quick-kernels==1", env=secret),
        job("quick-engine==1.1", "quick-kernels==3", env=secret),
        status=1,
    )
    finding = bad["runs"][0]["finding_id"]
    indexed.run("accept", finding, "--reason", "waiting for a release")
    answer = indexed.json("bisect", finding)
    assert (answer["package"], answer["last_good"], answer["first_bad"]) == ("quick-kernels", "1", "2")
    assert "quick-engine 1.0, fails as the bad end does" in answer["notes"][0]
    assert (answer["finding_id"], answer["also_changed"]) == (finding, [])
    # The night's own run served as the bad end, so only its narrowed form had to be run.
    assert len(indexed.sql("select run_id from run_facts where value = 'quick-kernels==3'")) == 1
    assert indexed.sql("select state from findings") == [{"state": "accepted"}]


def test_a_finding_with_no_changed_package_has_nothing_to_bisect(farm):
    [run] = farm.submit(quick_job(quick_target(fault={"scale": 1.01})), status=1)["runs"]
    assert "nothing to bisect" in farm.run("bisect", run["finding_id"], status=3).stderr


def test_bad_arguments_are_refused_before_any_work(farm):
    farm.run("db", "upgrade")
    for words, message in [
        (("bisect", "99"), "there is no finding 99"),
        (("bisect", "99", "--good", "1"), "a finding brings its own"),
        (("bisect", farm.write(job()), "--target", "t"), "--package, --good, --bad"),
        (between(farm, job(), "1.0", "latest"), "--bad: 'latest' is not a version"),
        (between(farm, job(), "1.0", "1.0.0"), "two different releases"),
        (between(farm, job(), "1", "2", package="a; b"), "not a package's name"),
        ((*between(farm, job(), "1", "2"), "--target", "u"), "has no target 'u'; it has t"),
    ]:
        assert message in farm.run(*words, status=2).stderr


@pytest.mark.long
def test_the_qwen2_window_came_with_transformers_4_49(farm, ray_env):
    farm.env |= ray_env
    qwen2 = {"models": ["canary:qwen2"], "paths": ["prefill"], "targets": [hf("t")]}
    answer = farm.json(*between(farm, qwen2, "4.47.1", "4.51.3", package="transformers"))
    assert (answer["last_good"], answer["first_bad"], answer["untested"]) == ("4.48.3", "4.49.0", [])
    assert answer["releases"] >= 10
    assert len(answer["steps"]) <= 2 + math.ceil(math.log2(answer["releases"] + 1))
