"""The queries and the columns in docs/sql.md, on both databases."""

import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import mean

import pytest
from sqlalchemy import inspect

from farm.store.migrate import open_database
from tests.support.cli import ROOT, Farm, quick_job, quick_target
from tests.support.worded_model import worded_model, words

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/sql.md").read_text()
SECTIONS = dict(re.findall(r"^### (.+?)\n(.*?)(?=^##|\Z)", PAGE, re.M | re.S))
QUERIES = {
    question: re.search(r"```sql\n(.*?)```", text, re.S)[1]
    for question, text in SECTIONS.items()
    if question.endswith("?")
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
    def __init__(self, farm, sweeps):
        self.db, self.rows, self.sweeps = farm.db, farm.sql, sweeps

    def ask(self, question):
        return self.rows(QUERIES[question])

    def run(self, night, target):
        return next(run for run in self.sweeps[night]["runs"] if run["target"] == target)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_farm(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgresql" else None

    def new():
        folder = tmp_path_factory.mktemp("cookbook")
        return Farm(folder, postgres.new_database() if postgres else folder / "farm.db")

    return new


@pytest.fixture(scope="module")
def archive(new_farm):
    farm = new_farm()
    model = worded_model(farm.folder / "model")
    wrong_rope = {"config": {"rope_theta": 1.5}}
    sweeps = farm.nights(
        night(model, "1.0"),
        night(model, "1.1", rough=12e-7),
        night(model, "1.2", wrong_rope),
        night(model, "1.3", wrong_rope),
        status=1,
    )
    return Archive(farm, sweeps)


@pytest.fixture(scope="module")
def misleading(new_farm):
    """Runs that look like plain float32 passes and are not: quantised ones, and an accepted fault.

    `plain` is right at 1.0, has an accepted fault at 1.1, and another at 1.2. `rough` keeps the accepted one.
    """
    farm = new_farm()

    def job(plain, rough):
        other_class = {"ATEN_CPU_CAPABILITY": "rough"}
        return quick_job(
            quick_target("plain", plain),
            quick_target("rough", rough, other_class),
            quick_target("int8", {"precision": "quantised", "noise": 0.01}, options={"bits": 8}),
            quick_target("nf4", {"precision": "quantised", "noise": 0.1}, other_class, options={"bits": 4}),
        )

    scaled = {"version": "1.1", "scale": 1.001}
    sweeps = [farm.submit(job({}, {}), status=3)]
    sweeps.append(farm.submit(job(scaled, scaled | {"scale": 1.002}), status=1))
    for finding in {run["finding_id"] for run in sweeps[1]["runs"]} - {None}:
        farm.run("accept", finding, "--reason", "intended")
    sweeps.append(farm.submit(job(scaled, scaled | {"scale": 1.002})))
    broken = {"version": "1.2", "config": {"rope_theta": 1.5}}
    sweeps.append(farm.submit(job(broken, scaled | {"scale": 1.002}), status=1))
    return Archive(farm, sweeps)


def test_the_page_lists_every_column_of_every_view(archive):
    documented = {
        heading.strip("`"): re.findall(r"^\| `(\w+)` \| \S", text, re.M)
        for heading, text in SECTIONS.items()
        if heading.startswith("`")
    }
    with closing(open_database(archive.db)) as database:
        inspector = inspect(database.engine)
        assert documented == {
            view: [column["name"] for column in inspector.get_columns(view)]
            for view in inspector.get_view_names()
        }


def test_every_question_has_a_test():
    asked = re.findall(r'archive\.ask\("(.+?)"\)', Path(__file__).read_text())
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
    single, rough, half = archive.ask("What does lower precision cost?")
    assert [(row["target"], row["precision"], row["runs"]) for row in (single, rough, half)] == [
        ("plain", "float32", 2),
        ("rough", "float32", 4),
        ("half", "float16", 4),
    ]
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


def test_an_accepted_fault_is_not_the_last_good_run(misleading):
    (row,) = misleading.ask("When did this start?")
    assert (row["last_good"], row["first_bad"]) == ("1.0", "1.2")
    assert misleading.ask("What did the upgrade change?") == [
        {"key": "software.engine_version", "good_value": "1.0", "bad_value": "1.2"}
    ]


def test_the_cost_of_float32_leaves_out_quantised_runs_and_accepted_faults(misleading):
    rows = {row["target"]: row for row in misleading.ask("What does lower precision cost?")}
    assert {target: (row["precision"], row["runs"]) for target, row in rows.items()} == {
        "plain": ("float32", 1),
        "rough": ("float32", 1),
        "int8": ("quantised", 4),
        "nf4": ("quantised", 4),
    }
    for target, row in rows.items():
        assert row["mean_kl"] == pytest.approx(misleading.run(0, target)["mean_kl"])


def test_hardware_is_not_blamed_for_a_coarser_quantisation_or_an_accepted_fault(misleading):
    rows = misleading.ask("Which hardware is noisiest?")
    assert [(row["times_quietest"], row["comparisons"]) for row in rows] == [(1, 1), (1, 1)]


def test_an_accepted_fault_is_not_a_blind_spot(misleading):
    assert "rough" not in {row["target"] for row in misleading.ask("What could have slipped through?")}
