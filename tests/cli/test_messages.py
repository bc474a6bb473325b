"""What commands print of stored runs, and while they work."""

from types import SimpleNamespace

import pytest

from farm.cli import bars
from farm.sweep.adopt import is_older_than_reference
from tests.support.cli import quick_job
from tests.support.worded_model import worded_model, words
from tests.verdict.lab import Bug, Build


def test_one_finding_is_shown_with_each_series_and_what_to_do(lab, farm):
    lab.sweep({"t": Build()}, models=("a", "b"))
    runs = lab.sweep({"t": Build().but("2.0", Bug("scale", 0.01))}, models=("a", "b"))
    found = farm.json("findings", 1)
    assert found.items() >= farm.json("findings")[0].items()
    assert [(each["model"], each["state"], each["run_id"]) for each in found["series"]] == [
        (run.model, "failing", run.id) for run in runs
    ]
    assert "farm bisect 1" in farm.run("findings", 1).stdout
    assert farm.json("close", 1, "--reason", "retired") == {"finding_id": 1, "state": "closed"}
    printed = farm.run("findings", 1).stdout
    assert "retired" in printed and "farm bisect" not in printed
    assert "there is no finding 2" in farm.run("findings", 2, status=2).stderr


def test_drift_names_two_runs_that_share_a_row_and_writes_large_ratios_out(lab, farm):
    models = tuple("abcd")
    lab.sweep({"one": Build(), "two": Build(roll=1, keys={"threads": 2})}, models=models)
    wrong = Build(roll=1, keys={"threads": 2}, bugs=(Bug("blur", 1e-3),))
    lab.sweep({"one": Build(), "two": wrong}, models=models)
    [row] = [line for line in farm.run("drift").stdout.splitlines() if "no: see run" in line]
    assert row.startswith("#1: ") and "one" in row and "0 times" in row


def test_tokens_are_counted_once_and_shown_as_text(farm, tmp_path):
    job = quick_job(models=[str(worded_model(tmp_path / "model"))], prompts=[words(3, 23)])
    said = farm.run("submit", farm.write(job | {"paths": ["prefill", "chunked"]})).stderr
    tokens = farm.json("show", 1)["metrics"]["position_count"]
    assert f": scoring {tokens} tokens in 2 ways" in said and f"{2 * tokens} tokens" not in said
    worst = farm.json("show", 1)["worst_positions"][0]
    assert worst["top_token_text"] and repr(worst["top_token_text"]) in farm.run("show", 1).stdout


@pytest.mark.parametrize(("version", "older"), [("4.57.1", True), ("5.9.0", True), ("99.0.0.dev0", False)])
def test_only_a_newer_release_has_architectures_to_adopt(version, older):
    assert is_older_than_reference(version) == older


def test_a_silent_log_is_told_what_is_going_on_and_how_long_is_left(capsys, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(bars, "time", SimpleNamespace(monotonic=lambda: clock.now))
    lines = bars._Lines("hashing")

    def at(second):
        clock.now = second
        lines.break_silence()
        return capsys.readouterr().err.splitlines()

    assert (at(2), at(6), at(7)) == ([], ["hashing (6 s so far)"], [])
    work = lines.add("hf", 400, "58 tokens")
    lines.update(work, 0, "preparing")
    assert at(20) == ["hf: fetching its model and packages (20 s so far)"]
    lines.update(work, 0, "scoring")
    assert at(40) == ["hf: scoring 58 tokens", "hf: scoring (40 s so far)"]
    lines.update(work, 100, "scoring")
    assert at(50) == ["hf: scoring, 25% done (50 s so far)"]
    lines.update(work, 200, "scoring")
    assert at(56) == ["hf: scoring, 50% done, about 14 s left (56 s so far)"]
    assert at(90) == ["hf: scoring, 50% done (90 s so far)"]
