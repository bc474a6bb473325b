"""The queries in docs/sql-cookbook.md and the columns in docs/sql.md, on both databases."""

import re
from collections import defaultdict
from statistics import mean

import pytest
from sqlalchemy import inspect

from farm.store.migrate import open_database
from farm.store.query import query
from tests.support.cli import ROOT, Farm, quick_job, quick_target
from tests.support.worded_model import worded_model, words


def sections(page):
    return dict(re.findall(r"^## (.+?)\n(.*?)(?=^## |\Z)", (ROOT / "docs" / page).read_text(), re.M | re.S))


QUERIES = {
    question: re.search(r"```sql\n(.*?)```", text, re.S)[1]
    for question, text in sections("sql-cookbook.md").items()
}
LENGTHS = [40, 24, *[6] * 4]
CHOICES = [f" w{token}" for token in range(20, 28)]


def night(model, version, fault=None, rough=6e-7):
    """`rough` is a noisier hardware class. From 1.2, `fault` is in float32 on the other one."""
    prompts = [words(0, 40), words(3, 24)] + [
        {"text": words(n, 6), "choices": CHOICES} for n in range(50, 54)
    ]
    return quick_job(
        quick_target("rough", {"version": version, "noise": rough}, {"ATEN_CPU_CAPABILITY": "rough"}),
        quick_target("half", {"version": version}, dtype="float16"),
        quick_target("plain", {"version": version} | (fault or {})),
        models=[model],
        prompts=prompts,
    )


class Archive:
    def __init__(self, database, sweeps):
        self.database, self.sweeps = database, sweeps

    def rows(self, sql):
        with query(self.database, sql) as (columns, rows):
            return [dict(zip(columns, row, strict=True)) for row in rows]

    def ask(self, question):
        return self.rows(QUERIES[question])

    def run(self, night, target):
        return next(run for run in self.sweeps[night]["runs"] if run["target"] == target)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def archive(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cookbook")
    db = (
        folder / "farm.db"
        if request.param == "sqlite"
        else request.getfixturevalue("postgres").new_database()
    )
    model = worded_model(folder / "model")
    wrong_rope = {"config": {"rope_theta": 1.5}}
    sweeps = Farm(folder, db).nights(
        night(model, "1.0"),
        night(model, "1.1", rough=12e-7),
        night(model, "1.2", wrong_rope),
        night(model, "1.3", wrong_rope),
        status=1,
    )
    database = open_database(str(db))
    yield Archive(database, sweeps)
    database.close()


def test_the_page_lists_every_column_of_every_view(archive):
    documented = {
        heading.strip("`"): re.findall(r"^\| `(\w+)` \| \S", text, re.M)
        for heading, text in sections("sql.md").items()
        if heading.startswith("`")
    }
    inspector = inspect(archive.database.engine)
    assert documented == {
        view: [column["name"] for column in inspector.get_columns(view)]
        for view in inspector.get_view_names()
    }


def test_every_question_has_a_test():
    asked = re.findall(r'archive\.ask\("(.+?)"\)', (ROOT / "tests" / "test_cookbook.py").read_text())
    assert sorted(asked) == sorted(QUERIES)
    assert len(QUERIES) == 10


def test_last_night(archive):
    (row,) = archive.ask("What failed last night?")
    assert (row["run_id"], row["verdict"]) == (archive.run(3, "plain")["run_id"], "regression")


def test_onset(archive):
    (row,) = archive.ask("When did this start?")
    assert (row["last_good"], row["first_bad"], row["failed_runs"]) == ("1.1", "1.2", 2)
    assert row["sweep_id"] == archive.sweeps[2]["sweep_id"]


def test_upgrade(archive):
    assert archive.ask("What did the upgrade change?") == [
        {"key": "software.engine_version", "good_value": "1.1", "bad_value": "1.3"}
    ]


def test_first_wrong_position(archive):
    # RoPE does not turn position 0.
    assert archive.ask("Where in the prompt does it go wrong?") == [
        {"prompt": index, "positions": length, "first_wrong": 1} for index, length in enumerate(LENGTHS)
    ]


def test_drifting_tokens(archive):
    by_token = defaultdict(list)
    for row in archive.rows(
        f"SELECT * FROM drift_positions WHERE run_id = {archive.run(3, 'plain')['run_id']}"
    ):
        if row["choice"] is None:
            by_token[f"w{row['token_id']}"].append(row["kl"])
    worst = sorted(by_token, key=lambda token: -mean(by_token[token]))[:10]
    assert [(r["target"], r["token"], r["mean_kl"]) for r in archive.ask("Which tokens drift most?")] == [
        ("plain", token, pytest.approx(mean(by_token[token]))) for token in worst
    ]


def test_changed_answers(archive):
    def answers(target):
        scores = archive.rows(
            f"SELECT * FROM choice_scores WHERE run_id = {archive.run(3, target)['run_id']}"
        )
        return {row["prompt"]: row["text"] for row in sorted(scores, key=lambda row: row["share"])}

    right, given = answers("rough"), answers("plain")
    changed = [("plain", p, right[p], given[p]) for p in sorted(right) if right[p] != given[p]]
    assert changed
    rows = archive.ask("Did any answer change?")
    assert [(r["target"], r["prompt"], r["reference_answer"], r["answer"]) for r in rows] == changed


def test_noisiest_hardware(archive):
    rough, plain = archive.ask("Which hardware is noisiest?")
    assert (rough["hardware"], plain["hardware"]) == tuple(
        archive.run(0, target)["hardware"] for target in ("rough", "plain")
    )
    # Only float32 at 1.0 and 1.1 passed on both.
    assert (plain["times_quietest"], plain["comparisons"]) == (1, 2)
    assert 1.05 < rough["times_quietest"] < 2


def test_cost_of_precision(archive):
    single, half = archive.ask("What does lower precision cost?")
    assert [(row["format"], row["runs"]) for row in (single, half)] == [("float32", 6), ("float16", 4)]
    assert half["mean_kl"] == pytest.approx(archive.run(0, "half")["mean_kl"])
    assert single["mean_kl"] < half["mean_kl"] / 1e4


def test_creep(archive):
    (row,) = archive.ask("Is the error creeping up from release to release?")
    assert (row["hardware"], row["engine_version"]) == (archive.run(1, "rough")["hardware"], "1.1")
    assert 1.1 < row["times_first"] < 2


def test_blind_spots(archive):
    half, rough = archive.ask("What could have slipped through?")
    assert (half["target"], rough["target"]) == ("half", "rough")
    assert 1e-6 < rough["detectable_error"] < 1e-4 < half["detectable_error"]
