"""`farm report` on real sweeps, read in headless Chromium."""

import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from farm.report import render, scope
from farm.store.migrate import open_database
from tests.support import browser as browsers
from tests.support.browser import visit
from tests.support.cli import ROOT, Farm, quick_job, quick_target
from tests.support.worded_model import worded_model, words

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img/src=logo.png/onerror=alert(2)>',
    "{{7*7}}&amp;",
    "\x1b[2J\u202eevil",
    "x" * 200,
]
PROMPT = f"{' '.join(HOSTILE)} {words(0, 35)}"
JOB = "<b>night</b>"
BAD_VERSION = "2.0+<i>$x^$"


def night(model, version, rope=None, nan=None, crash=None):
    def target(name, fault, **keys):
        return quick_target(name, {"version": version} | (fault or {}), **keys)

    return quick_job(
        target("rope", rope),
        target("nan", nan, env={"ATEN_CPU_CAPABILITY": "other"}),
        target("crash", crash, env={"ATEN_CPU_CAPABILITY": "third"}),
        name=JOB,
        models=[model],
        prompts=[PROMPT, "w20", "w21"],
    )


@pytest.fixture(scope="module")
def browser():
    if browsers.program() is None:
        pytest.skip("Chromium is not on PATH")
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two good nights, a night with two regressions and an error, and a trial with another fault."""
    folder = tmp_path_factory.mktemp("report")
    farm = Farm(folder, folder / "farm.db")
    model = worded_model(folder / "model", *HOSTILE)
    faults = {"config": {"rope_theta": 1.5}}, {"nan": True}, {"do": "raise", "on": "load"}
    sweeps = farm.nights(
        night(model, "1.0"), night(model, "1.1"), night(model, BAD_VERSION, *faults), status=1
    )
    farm.runs = {run["target"]: run for run in sweeps[2]["runs"]}
    trial = night(model, "3.0", {"scale": 1.01})
    farm.submit(trial | {"targets": trial["targets"][:1]}, "--trial", "--tag", "commit=abc", status=1)
    farm.run("report", "--out", "pages/farm.html")
    return farm


@pytest.fixture(scope="module")
def seen(browser, archive):
    with visit(browser, archive.folder / "pages" / "farm.html") as visited:
        yield visited


@pytest.fixture
def look(browser, tmp_path):
    """Renders in this process, which spares each test an import of Matplotlib."""

    def look(db, sweep=None):
        with closing(open_database(str(db), create=True)) as database:
            (tmp_path / "page.html").write_text(render(database, sweep), encoding="utf-8")
        return visit(browser, tmp_path / "page.html")

    return look


@pytest.fixture
def copy(archive, tmp_path):
    """The archive, for a test to change."""
    with (
        closing(sqlite3.connect(archive.db)) as source,
        closing(sqlite3.connect(tmp_path / "f.db")) as target,
    ):
        source.backup(target)
    return Farm(tmp_path, tmp_path / "f.db")


def depth(archive, target):
    return f"#run-{archive.runs[target]['run_id']}"


def box(seen, selector):
    return seen.page.locator(selector).first.evaluate(
        "shape => { const b = shape.getBBox(); return {left: b.x, top: b.y, bottom: b.y + b.height} }"
    )


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (800, "dark"), (360, "light")])
def test_it_loads_quietly_and_fits_the_screen(browser, archive, width, scheme):
    file = archive.folder / "pages" / "farm.html"
    with visit(browser, file, width, color_scheme=scheme) as seen:
        seen.page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert seen.page.evaluate("document.documentElement.scrollWidth") <= width
        background = seen.page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(background.removeprefix("rgb(").split(",")[0]) < 128) == (scheme == "dark")
        assert seen.complaints == []
        assert seen.requests == [file.as_uri()]


def test_prompts_and_names_stay_text(seen, archive):
    tokens = seen.texts(f"{depth(archive, 'rope')} .prompt .token")
    assert tokens == PROMPT.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e").split()
    assert seen.page.locator("script, img").count() == 0
    assert seen.texts("#sweeps b") == [JOB]
    assert BAD_VERSION in seen.texts(".chart .label")


def test_the_policy_would_stop_a_script_that_got_in(browser, archive, tmp_path):
    page = (archive.folder / "pages" / "farm.html").read_text(encoding="utf-8")
    spoiled = page.replace("<main>", "<main><script>document.title = 'ran'</script>")
    (tmp_path / "spoiled.html").write_text(spoiled, encoding="utf-8")
    with visit(browser, tmp_path / "spoiled.html") as seen:
        assert seen.page.title() == "logit-farm"
        assert "Content Security Policy" in seen.complaints[0]


def test_open_findings_and_errors_come_first(seen, archive):
    assert seen.page.locator("section").first.get_attribute("id") == "findings"
    assert seen.texts("h1") == ["2 open findings"]
    assert set(seen.texts("#findings .reason")) == {
        " ".join(run["reason"].split()) for run in archive.runs.values()
    }
    for link in seen.page.locator("a").all():
        assert seen.page.locator(link.get_attribute("href")).count() == 1


def test_the_grid_has_each_hardware_and_version_but_no_trial(seen, archive):
    assert seen.texts("#grid thead th")[1:] == [BAD_VERSION, "1.0", "1.1"]
    rows = dict(zip(seen.texts("#grid tbody th"), seen.page.locator("#grid tbody tr").all(), strict=True))
    for target, last in {"rope": "✕ 1 regression", "nan": "✕ 1 regression", "crash": "▲ 1 error"}.items():
        cells = rows[archive.runs[target]["hardware"]].locator(".badge").all_text_contents()
        assert sorted(cells) == sorted(["✓ 1 noise", "= 1 identical", last])


def test_the_grid_and_the_heat_map_have_the_distances(seen, archive):
    cells = seen.texts("#grid td")
    assert sum("same bits as 1.0" in cell for cell in cells) == 3
    assert sum("float32: " in cell for cell in cells) == 6
    assert len(seen.texts("#pairs tbody th")) == 8
    assert all("identical" in cell for cell in seen.texts("#pairs td.level0"))
    faulty = seen.texts("#pairs td.level4")
    assert faulty and all("✕" in cell for cell in faulty) and any("NaN" in cell for cell in faulty)


def test_a_series_shows_its_passes_inside_the_band_and_its_regression_above(seen, archive):
    assert seen.page.locator("#series figure").count() == 3
    chart = f"{depth(archive, 'rope')} figure:last-child"
    band, passed, failed = (box(seen, f"{chart} .{name}") for name in ("band", "passed", "failed"))
    assert failed["bottom"] < band["top"] < (passed["top"] + passed["bottom"]) / 2 < band["bottom"]
    assert failed["left"] > passed["left"]
    assert seen.page.locator(f"{chart} .change path").get_attribute("d").count("M") == 2


def test_a_regression_shows_where_it_starts_and_what_changed(seen, archive):
    rope = depth(archive, "rope")
    assert box(seen, f"{rope} .wrong")["top"] < box(seen, f"{rope} .chart .usual")["top"] - 50
    lines = seen.page.locator(f"{rope} .prompt .token").evaluate_all(
        "tokens => tokens.map(token => parseFloat(getComputedStyle(token).borderBottomWidth))"
    )
    run_id = archive.runs["rope"]["run_id"]
    sql = f"SELECT rms_error FROM drift_positions WHERE run_id = {run_id} AND prompt = 0"
    errors = [row["rms_error"] for row in archive.sql(f"{sql} ORDER BY position")]
    # Told apart without colour: RoPE leaves position 0 alone, and the line thickens with the error.
    assert lines[0] == 0 < min(lines[1:]) < max(lines)
    assert [line for _, line in sorted(zip(errors, lines, strict=True))] == sorted(lines)
    key, good, bad = seen.texts(f"{rope} .changes tbody :is(th, td)")
    assert (key, bad) == ("software.engine_version", BAD_VERSION)
    assert f" {good} → {bad}" in archive.runs["rope"]["reason"]


def test_top_tokens_are_those_of_the_stored_logits(seen, archive):
    rope = depth(archive, "rope")
    title = seen.page.locator(f"{rope} .prompt .worst").get_attribute("title")
    position = int(title.split(",")[0].removeprefix("position "))
    for side, run_id in enumerate([1, archive.runs["rope"]["run_id"]], 1):
        # Run 1 passed, so it stands for the reference.
        archive.run("logits", run_id, "--out", f"{side}.npz")
        row = np.load(archive.folder / f"{side}.npz")["0"][position]
        best = np.argsort(-row)[:5]
        table = f"{rope} .top:nth-child({side}) tbody"
        assert seen.texts(f"{table} .piece") == [f"w{t}" if t >= len(HOSTILE) else HOSTILE[t] for t in best]
        shares = [float(text[:-1]) for text in seen.texts(f"{table} td:nth-child(2)")]
        assert shares == pytest.approx(100 * np.exp(row[best]) / np.exp(row).sum(), abs=0.06)


def test_nan_is_shown_where_it_is(seen, archive):
    nan = depth(archive, "nan")
    assert seen.texts(f"{nan} .prompt .nan") == ["w21"]
    assert seen.texts(f"{nan} .top:nth-child(2) tbody tr:first-child td")[1:3] == ["NaN", "nan"]


def test_a_sweep_is_shown_with_the_history_before_it(look, archive):
    with look(archive.db, 2) as seen:
        assert seen.texts("h1") == [f"Sweep 2: {JOB}"]
        assert seen.texts("#grid thead th")[1:] == ["1.0", "1.1"]
        assert seen.texts("#findings summary") == ["2 other open findings"]
        assert seen.page.locator(".depth, .chart .failed").count() == 0


def test_a_trial_shows_its_regression_without_a_finding(look, archive):
    with look(archive.db, 4) as seen:
        assert seen.texts("h1") == [f"Sweep 4: {JOB} (trial)"]
        assert "1% too large" in seen.texts(".depth .reason")[0]
        assert seen.texts(".changes tbody th") == ["software.engine_version", "tag.commit"]
        assert seen.page.locator("#series figure").count() == 1


def test_an_accepted_finding_is_folded_away_with_its_reason(look, archive, copy):
    copy.run("accept", archive.runs["rope"]["finding_id"], "--reason", "<u>meant</u>")
    with look(copy.db) as seen:
        assert seen.texts("h1") == ["1 open finding"]
        assert seen.texts("#findings details li")[0].endswith("<u>meant</u>")


def test_pruned_logits_leave_the_metrics_and_the_top_token(look, archive, copy):
    # `farm db prune` spares an open finding's logits, and any that are under an hour old.
    with closing(sqlite3.connect(copy.db)) as connection, connection:
        connection.executescript("UPDATE matrices SET available = 0; DELETE FROM matrix_blocks")
    with look(copy.db) as seen:
        rope = depth(archive, "rope")
        assert len(seen.texts(f"{rope} .prompt .token")) == 40
        assert len(seen.texts(f"{rope} .top .piece")) == 2
        assert "pruned" in seen.texts(rope)[0]


def test_without_the_tokenizer_other_tokens_are_ids(look, archive):
    shutil.move(archive.folder / "model", archive.folder / "moved")
    try:
        with look(archive.db) as seen:
            assert HOSTILE[0] in seen.texts(".prompt .token")
            ids = seen.texts(".top .piece.id")
            assert ids and all(text.isdigit() for text in ids)
    finally:
        shutil.move(archive.folder / "moved", archive.folder / "model")


def test_it_says_what_it_leaves_out(look, archive, monkeypatch):
    for name, limit in {"SERIES": 2, "VERSIONS": 1, "REGRESSIONS": 1, "TOKENS": 10}.items():
        monkeypatch.setattr(scope, f"MOST_{name}", limit)
    with look(archive.db) as seen:
        said = " ".join(seen.texts(".left-out"))
        for part in ("Left out: 2 versions", "Left out: 1 regression", "Left out: 1 series", "Positions "):
            assert part in said
        assert seen.texts("#series figure .badge") == ["✕ regression"] * 2
        assert len(seen.texts(".prompt .token")) == 10


def test_an_empty_archive_has_a_page(look, tmp_path):
    with look(tmp_path / "empty.db") as seen:
        assert seen.texts("h1") == ["No sweeps yet"]


def test_postgresql_gives_a_whole_page(look, archive, postgres, tmp_path):
    farm = Farm(tmp_path, postgres.new_database())
    fault = {"version": "1.1", "config": {"rope_theta": 1.5}}
    farm.nights(quick_job(), quick_job(quick_target(fault=fault)), status=1)
    for sweep in (None, 2):
        with look(farm.db, sweep) as seen:
            assert seen.texts("#grid .badge") == ["✓ 1 noise", "✕ 1 regression"]
            assert len(seen.texts(".top .piece.id")) == 10
            assert seen.page.locator(".chart .band").count() == 2


def test_audits_have_verdicts_and_changes_but_no_positions(look, farm):
    model = worded_model(farm.folder / "model")
    search = {"PYTHONPATH": os.pathsep.join(str(ROOT / part) for part in ("examples", "tests/support", ""))}

    def job(**fault):
        target = quick_target("t", fault, search, engine="audited_engine:AuditedEngine")
        paths = ["sampler", "tokenizer"]
        return quick_job(target, models=[model], prompts=[words(0, 5)], paths=paths, samplers=[{"top_k": 5}])

    farm.nights(job(version="1.0"), job(version="1.1", prefix=[1]), status=1)
    with look(farm.db) as seen:
        assert "The tokenizer path stores no logits" in seen.texts(".depth")[0]
        assert seen.texts(".changes tbody td") == ["1.0", "1.1"]
        assert seen.texts("#series figcaption b") == ["t · tokenizer", "t · sampler"]
        assert seen.page.locator(".chart").count() == 0


def test_bad_arguments_lose_nothing(archive, copy):
    (copy.folder / "old.html").write_text("yesterday")
    assert "there is no sweep 99" in copy.run("report", 99, "--out", "old.html", status=2).stderr
    assert (copy.folder / "old.html").read_text() == "yesterday"
    assert "the database itself" in copy.run("report", "--out", copy.db, status=2).stderr
