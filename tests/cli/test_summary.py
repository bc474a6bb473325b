"""What a sweep prints while it runs, and at its end."""

from dataclasses import MISSING, fields

import pytest

from farm.cli.bars import showing_progress
from farm.cli.summary import print_sweep
from farm.results import RunResult, SweepResult

PATHS = ["prefill", "decode", "chunked", "batched"]
FAILED = {("m07", "decode"): "regression", ("m30", "chunked"): "error"}


def sweep(models, verdicts):
    blank = {field.name: None for field in fields(RunResult) if field.default is MISSING}
    runs = []
    for model in (f"m{number:02}" for number in range(models)):
        for path in PATHS:
            verdict = verdicts.get((model, path), "noise")
            known = {"run_id": len(runs) + 1, "model": model, "target": "t", "engine": "e", "path": path}
            runs.append(RunResult(**blank | known | {"verdict": verdict, "reason": f"why {verdict}"}))
    return SweepResult(sweep_id=5, job="job", runs=tuple(runs), state="finished", trial=False, notes=())


@pytest.fixture
def printed(capsys):
    def show(result, **options):
        print_sweep(result, **options)
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return show


def grid(lines):
    return [line for line in lines if line.startswith("m")]


def test_a_large_sweep_shows_what_failed_and_counts_the_rest(printed):
    lines = printed(sweep(42, FAILED | {("m01", "batched"): "skipped"}))
    assert grid(lines) == [
        "model target decode chunked mean KL max diff",
        "m07 t regression #30 noise #31",
        "m30 t noise #122 error #123",
    ]
    assert [line for line in lines if line.startswith("why")] == ["why regression", "why error"]
    assert lines[-3:] == [
        "168 runs: 1 regression, 1 error, 165 noise, 1 skipped.",
        "Checked 166 of 168, skipped 1, and 1 could not be checked.",
        "Not shown: 164 runs that did not fail. See all: farm status 5",
    ]


def test_a_large_sweep_that_passes_is_only_counted(printed):
    lines = printed(sweep(42, {}))
    assert grid(lines) == []
    assert "168 runs: 168 noise." in lines


def test_a_large_sweep_that_skipped_every_run_says_why(printed):
    skipped = {(f"m{number:02}", path): "skipped" for number in range(42) for path in PATHS}
    assert "why skipped" in printed(sweep(42, skipped))


@pytest.mark.parametrize(("models", "every_run"), [(12, False), (42, True)])
def test_every_run_is_shown_if_there_are_few_or_on_request(printed, models, every_run):
    lines = printed(sweep(models, FAILED), every_run=every_run)
    assert "".join(grid(lines)).count("#") == 4 * models
    assert not lines[-1].startswith("Not shown")


def test_a_log_is_told_of_finished_runs_now_and_then_and_at_the_end(capsys, monkeypatch):
    with showing_progress() as progress:
        for second, done in [(100, 0), (101, 1), (111, 2), (130, 2), (131, 3), (132, 4), (150, 4)]:
            monkeypatch.setattr("time.monotonic", lambda second=second: second)
            progress.runs_done(7, done, 4)
    assert capsys.readouterr().err.splitlines() == [f"sweep 7: {n} of 4 runs done" for n in (0, 2, 3, 4)]
