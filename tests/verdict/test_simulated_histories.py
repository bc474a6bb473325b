"""Short simulated histories, through the real archive, baselines and rules. The scorecard runs long ones."""

import pytest

from scorecard.simulation import Night, creeping, simulate, steady


@pytest.mark.parametrize("nights_per_version", [1, 25])
def test_a_noisy_device_raises_no_alarm(tmp_path, nights_per_version):
    runs = simulate(tmp_path / "farm.db", steady(30, nights_per_version=nights_per_version), seed=1)
    assert {run.verdict for run in runs} == {"noise"}


@pytest.mark.parametrize(
    ("new_software", "words"), [(True, "series began with"), (False, "this software began with")]
)
def test_a_creep_of_two_per_cent_a_night_is_caught(tmp_path, new_software, words):
    runs = simulate(tmp_path / "farm.db", creeping(50, 0.02, new_software=new_software), seed=2)
    first = next(run for run in runs if run.verdict == "regression")
    assert words in first.reason
    assert first.symptoms[0].kind == "size"


def test_a_regression_never_becomes_the_baseline(tmp_path):
    nights = [Night(1, "1"), *[Night(3, "2")] * 8, Night(1, "3")]
    verdicts = [run.verdict for run in simulate(tmp_path / "farm.db", nights, seed=3)]
    assert verdicts == ["noise", *["regression"] * 8, "noise"]


def test_an_improvement_raises_the_bar(tmp_path):
    nights = [Night(1, "1"), Night(0.3, "2"), Night(1, "3")]
    verdicts = [run.verdict for run in simulate(tmp_path / "farm.db", nights, seed=4)]
    assert verdicts == ["noise", "improved", "regression"]
