"""No secret reaches a table, a message, a report or a bundle, and every engine still gets its own."""

import json
import subprocess
import sys
import zipfile

import pytest

from farm.errors import BadInput
from farm.store.database import Database, database_url
from tests.secrets.leaky_archive import MARK, SEARCH, job, target
from tests.support.cli import verdicts


@pytest.fixture(autouse=True)
def leaky_engine(farm):
    farm.env |= SEARCH


def licensed(name, issue, fault=None):
    """With one more secret, which no rule could recognise."""
    keys = target(name, issue, fault, secrets=["LICENCE"])
    keys["env"]["LICENCE"] = f"walrus {MARK} {issue}"
    return keys


def test_nothing_that_is_stored_or_printed_holds_one(any_farm, request):
    farm = any_farm
    file = farm.write(job("leaky", licensed("good", 1), licensed("blurts", 1, {"blurt": True})))
    done = [farm.run("submit", file, "--tag", f"ci=https://ci/run?token={MARK}", status=3)]
    done += [farm.run("show", run, *flags) for run in (1, 2) for flags in ([], ["--json"])]
    farm.run("report", "--out", "report.html")
    (failed,) = farm.sql("SELECT cause, log FROM runs WHERE state = 'error'")
    # The engine was given all six.
    assert failed["cause"].endswith("with *** *** *** *** *** ***")
    assert "the environment has ***" in failed["log"]
    written = [file.read_bytes() for file in (*farm.folder.glob("farm.db*"), farm.folder / "report.html")]
    if "://" in farm.db:
        written.append(request.getfixturevalue("postgres").dump(farm.db).encode())
    assert MARK.encode() not in b"".join(written)
    assert MARK not in "".join(one.stdout + one.stderr for one in done)


@pytest.mark.slow
def test_rotating_them_changes_nothing_but_an_ordinary_setting_starts_a_series(farm):
    other_kernel = licensed("good", 2)
    other_kernel["env"]["MY_KERNEL"] = "2"
    targets = (licensed("good", 1), licensed("good", 2), other_kernel)
    sweeps = farm.nights(*(job("leaky", one, reference_issue=n) for n, one in enumerate(targets)))
    assert verdicts(sweeps[1]) == {"good": "identical"}
    first, second, third = (row["series_id"] for row in farm.sql("SELECT series_id FROM runs ORDER BY id"))
    assert first == second != third
    assert len(farm.json("reference", "list")) == 1
    assert MARK not in json.dumps(sweeps)


@pytest.mark.slow
def test_listing_a_secret_later_keeps_the_series(farm):
    sweeps = farm.nights(
        job("leaky", licensed("good", 1) | {"secrets": []}), job("leaky", licensed("good", 2))
    )
    assert verdicts(sweeps[1]) == {"good": "identical"}
    (series,) = farm.sql("SELECT * FROM series")
    assert MARK not in json.dumps(series)


def test_a_bundle_holds_none_and_its_result_hides_the_other_machines(farm, monkeypatch):
    file = farm.write(job("leaky", licensed("blurts", 1, {"blurt": True})))
    packed = farm.json("bundle", "pack", file, "--out", "job.pyz")
    variables = ["OPENAI_KEY", "GITHUB_PAT", "HF_TOKEN_2", "DB_PASS", "KERNELS", "CATALOGUE", "LICENCE"]
    left_out = {"blurts.options.client.dbPass", *(f"blurts.env.{name}" for name in (*variables, "MY_KERNEL"))}
    assert set(packed["secrets_left_out"]) == left_out
    with zipfile.ZipFile(farm.folder / "job.pyz") as bundle:
        assert not [name for name in bundle.namelist() if MARK.encode() in bundle.read(name)]
        (packed_target,) = json.loads(bundle.read("manifest.json"))["targets"]
    assert packed_target["request"]["env"]["FAULT_PATH"] == '{"blurt": true}'

    for name, value in (SEARCH | licensed("there", 2)["env"]).items():
        monkeypatch.setenv(name, value)
    command = [sys.executable, "job.pyz", "--out", "result"]
    # The other machine's secrets may differ, but a value with a fingerprint must be the job's.
    done = subprocess.run(command, cwd=farm.folder, capture_output=True, text=True)
    assert (done.returncode, "Set the variable MY_KERNEL" in done.stderr) == (2, True)
    monkeypatch.setenv("MY_KERNEL", "blurts")
    done = subprocess.run(command, cwd=farm.folder, capture_output=True, text=True)
    assert (done.returncode, "not allowed in with ***" in done.stderr) == (3, True)
    assert MARK not in done.stdout + done.stderr + (farm.folder / "result").read_text()


@pytest.mark.parametrize(
    ("listed", "complaint"),
    [
        ("LICENSE", "Did you mean 'LICENCE'?"),
        (f"hub-{MARK}-1", "List its name"),
        (f"a {MARK}", "the name of"),
    ],
)
def test_a_mistake_in_the_list_is_refused_without_showing_a_value(farm, listed, complaint):
    file = farm.write(job("leaky", licensed("good", 1) | {"secrets": [listed]}))
    message = farm.run("submit", file, status=2).stderr
    assert complaint in message
    assert MARK not in message


def test_a_databases_passwords_are_not_printed():
    named = Database(database_url(f"postgresql://me:p%40{MARK}@127.0.0.1/farm?sslpassword={MARK}"))
    assert str(named) == "postgresql://me:***@127.0.0.1/farm?sslpassword=***"
    with pytest.raises(BadInput, match="%40") as refusal:
        database_url(f"postgresql://me:p@{MARK}@127.0.0.1/farm")
    assert MARK not in str(refusal.value)


def test_a_reproducer_shows_only_values_known_to_be_harmless(farm):
    nights = [licensed("t", 1, fault) | {"secrets": []} for fault in (None, {"scale": 1.01})]
    for night in nights:
        night["env"]["MY_KERNEL"] = "1"
    (run,) = farm.nights(*(job("leaky", night) for night in nights), status=1)[1]["runs"]
    farm.run("explain", run["run_id"], "--reproducer", "out")
    case = json.loads((farm.folder / "out" / "case.json").read_text())
    assert (case["env"], case["options"]["max_tokens"]) == ({"MY_KERNEL": "1"}, 64)
    # Nothing marks this one as a secret.
    assert "env.LICENCE" in case["left_out"]
    files = [file for file in (farm.folder / "out").rglob("*") if file.is_file()]
    assert [file.name for file in files if MARK.encode() in file.read_bytes()] == []
