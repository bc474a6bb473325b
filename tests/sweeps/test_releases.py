"""Real regressions in released transformers, each in its own environment."""

import pytest

from tests.support.cli import Farm, hf, verdicts

pytestmark = pytest.mark.long

#: The canary and path that show each fault, with its good, bad and fixed versions.
CASES = [
    ("canary:opt", "prefill", "4.51.3", "4.52.3", "4.52.4"),
    ("canary:gpt2", "chunked", "4.41.2", "4.42.4", "4.45.2"),
    ("canary:qwen2", "prefill", "4.48.3", "4.49.0", "4.52.3"),
    ("canary:llama-dynamic-rope", "repeat", "4.57.6", "5.0.0", "5.13.0"),
    ("canary:gemma", "prefill", "4.47.1", "4.48.3", "5.18.0"),
]


def job_for(pairs):
    versions = sorted({version for _, version in pairs})
    return {
        "name": "releases",
        "models": sorted({model for model, _ in pairs}),
        "paths": ["prefill", "chunked", "repeat"],
        "targets": [hf(v, version=v, models=[model for model, its in pairs if its == v]) for v in versions],
    }


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    farm = Farm(folder, folder / "farm.db")
    everything = job_for([(model, version) for model, _, *versions in CASES for version in versions])
    first = farm.submit(everything, status=1)
    bad = farm.write(job_for([(model, version) for model, _, _, version, _ in CASES]))
    return farm, first, farm.run("submit", bad, status=1)


@pytest.mark.parametrize(("model", "path", "good", "bad", "fixed"), CASES)
def test_only_the_bad_version_is_flagged(swept, model, path, good, bad, fixed):
    farm, first, _ = swept
    found = verdicts(first, "model", "engine_version", "path")
    assert [found[model, version, path] for version in (good, bad, fixed)] == ["noise", "regression", "noise"]
    flagged = {
        version for (name, version, _), verdict in found.items() if name == model and verdict != "noise"
    }
    assert flagged == {bad}

    (again,) = (run for run in farm.json("status", 2)["runs"] if (run["model"], run["path"]) == (model, path))
    assert again["verdict"] == "regression"
    assert again["reason"].startswith(f"transformers {good} → {bad}; ")


def test_the_reason_says_where_the_error_starts(swept):
    (row,) = swept[0].sql(
        "SELECT reason FROM drift WHERE sweep_id = 2 AND model = 'canary:qwen2' AND path = 'prefill'"
    )
    assert "correct up to position 16, then" in row["reason"]


def test_each_fault_is_one_finding_across_paths_and_nights(swept):
    query = "SELECT DISTINCT model, finding_id FROM drift WHERE verdict = 'regression'"
    rows = swept[0].sql(query)
    assert len(rows) == len({row["finding_id"] for row in rows}) == len(CASES)


def test_the_second_submission_builds_no_environment(swept):
    assert "built an environment" not in swept[2].stderr
