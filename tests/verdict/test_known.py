"""A file of known faults excuses those faults, on an empty archive and other hardware, and no others."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from farm.errors import BadInput
from farm.job import job_from_dict
from farm.job.known_file import read_file
from farm.plan import KnownFault, Sighting
from farm.store.migrate import open_database
from farm_workers.interface import PATHS
from tests.support.cli import ROOT, quick_job, quick_target
from tests.verdict.lab import Bug, Build, Lab

ROPE = Bug("rope", 0.1)
BAD = Build().but("2.0", ROPE)
ELSEWHERE = replace(BAD, version="2.1", hardware="arm", roll=1)
SHIPPED = {"known": "shipped", "targets": [{"engine": "transformers"}]}


@pytest.fixture
def exported(lab, farm, tmp_path):
    """Takes a faulty build, and gives the file's entries with another, empty archive."""

    def export(build=BAD):
        lab.sweep({"t": build}, paths=("prefill", "decode"))
        farm.run("accept", 1, "--reason", "RoPE", "--upstream", "https://a.example/1", "--export", "k.yaml")
        empty = Lab(open_database(str(tmp_path / "empty.db"), create=True))
        return tuple(read_file(tmp_path / "k.yaml")), empty

    return export


@pytest.mark.parametrize(
    ("build", "job", "shown"),
    [
        (ELSEWHERE, {}, "accepted"),
        (ELSEWHERE, {"trial": True}, "accepted"),
        (ELSEWHERE, {"prompts": (2, 3, 4)}, "accepted"),
        (replace(ELSEWHERE, precision="bfloat16"), {}, "accepted"),
        (BAD.but("3.0", Bug("rope", 0.05)), {}, "accepted"),
        (BAD.but("3.0", Bug("rope", 0.105)), {}, "regression"),
        (BAD.but("3.0", ROPE, Bug("blur", 0.03)), {}, "regression"),
        (BAD.but("3.0", ROPE, Bug("blur", 3e-3)), {}, "regression"),
        (BAD.but("3.0", ROPE, Bug("scale", 1e-3)), {}, "regression"),
        (BAD.but("3.0", ROPE, Bug("tail", 0.01, prompts=(1,))), {}, "regression"),
        (replace(ELSEWHERE, version="2.0"), {"keep": True}, "accepted"),
        (BAD.but("3.0", ROPE, Bug("nan")), {}, "regression"),
        (BAD.but("3.0", Bug("blur", 0.05)), {}, "regression"),
        (BAD.but("3.0", ROPE, Bug("blur", 1.0, prompts=(3,))), {"prompts": (0, 3)}, "regression"),
        (ELSEWHERE, {"paths": ("chunked",)}, "regression"),
        (ELSEWHERE, {"models": ("b",)}, "regression"),
    ],
)
def test_it_allows_that_fault_and_no_more(exported, build, job, shown):
    known, empty = exported()
    run = empty.night(build, known=known, **job)
    assert run.shown == shown
    assert (len(empty.findings()), "(RoPE; https://a.example/1)" in run.reason) == (
        (0, True) if shown == "accepted" else (1, False)
    )


def test_an_excused_run_teaches_nothing_and_judging_again_keeps_it(exported):
    known, empty = exported(BAD.but("2.0", Bug("nan")))
    assert empty.night(BAD.but("2.0", Bug("nan")), known=known).baseline_id is None
    empty.judge_again()
    assert [run.shown for run in empty.runs()] == ["accepted"]
    assert empty.night(BAD.but("2.0", Bug("nan"))).shown == "regression"


def test_listing_a_fault_accepts_its_open_finding_and_a_fix_is_reported(exported, tmp_path):
    known, empty = exported()
    empty.night(BAD)
    empty.night(BAD, known=known)
    assert empty.states() == {1: "accepted"}
    empty.night(BAD.but("3.0"), known=known)
    assert empty.states() == {1: "fixed"}
    assert empty.notes(3) == [
        "a known fault no longer shows on t (a prefill), "
        "so its entry can go once no other target needs it: RoPE"
    ]


def test_a_line_with_no_numbers_excuses_a_fault_on_its_engine_alone(lab):
    fault = KnownFault("we know", "made-up", (Sighting("a", ("all",)),))
    assert lab.night(BAD, known=(fault,)).shown == "accepted"
    assert lab.night(BAD, known=(replace(fault, engine="vllm"),)).shown == "regression"


def test_exporting_again_adds_nothing_and_keeps_comments(exported, farm, tmp_path):
    (fault,), _ = exported()
    assert [line.paths for line in fault.shows] == [("prefill", "decode")]
    file = tmp_path / "k.yaml"
    file.write_text(text := file.read_text() + "# mine\n")
    assert "Added 0" in farm.run("accept", "--export", file, "--upstream", fault.upstream).stdout
    assert file.read_text() == text


def test_a_first_night_is_green_with_the_file_and_says_what_it_excused(farm, tmp_path):
    targets = quick_target("scaled", {"scale": 1.01}), quick_target("raising", {"do": "raise"})
    farm.submit(quick_job(*targets), status=1)
    farm.run("accept", 1, "--reason", "a scale", "--export", "known.yaml")
    farm.run("accept", "--run", 2, "--reason", "it raises", "--export", "known.yaml")
    farm.db = str(tmp_path / "empty.db")
    sweep = farm.submit(quick_job(*targets, known="known.yaml"))
    assert [(run["verdict"], run["accepted"]) for run in sweep["runs"]] == [
        ("noise", True),
        ("skipped", True),
    ]
    assert sweep["notes"] == [f"excused 1 run for a known fault: {why}" for why in ("a scale", "it raises")]
    other = quick_job(quick_target("raising", {"do": "crash"}), known="known.yaml")
    assert farm.submit(other, status=3)["runs"][0]["verdict"] == "error"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "name the findings"),
        ((1,), "--reason"),
        (("--run", 1, "--reason", "x"), "--export"),
        (("--run", 2, "--reason", "x", "--export", "k.yaml"), "shows no fault"),
        (("--export", "k.yaml"), "nothing to export"),
        ((1, "--reason", "x", "--export", "job.yaml"), "not a list of known faults"),
    ],
)
def test_a_bad_export_changes_nothing(lab, farm, tmp_path, words, said):
    lab.sweep({"bad": BAD, "good": Build()})
    farm.write(quick_job())
    assert said in farm.run("accept", *words, status=2).stderr
    assert lab.states() == {1: "open"}
    assert not (tmp_path / "k.yaml").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("- {engine: vllm, shows: [{model: a, paths: all}]}", r"k.yaml:1: \[0\].reason: missing"),
        ("- {reason: r, engine: vllm, shows: [{model: a, paths: decod}]}", "Did you mean 'decode'"),
        ("- {reason: r, engine: vllm, shows: [{model: a, paths: all, errors: {p: x}}]}", "must be a number"),
        ("- {reason: r, engine: vllm, show: []}", "Did you mean 'shows'"),
        (
            "- {reason: r, engine: transfomers, shows: [{model: a, paths: all}]}",
            "Did you mean 'transformers'",
        ),
        ("- {reason: r, engine: vllm, shows: [{model: 'canary:lama', paths: all}]}", "Did you mean 'llama'"),
        (
            "- {reason: r, engine: vllm, shows: [{model: a, paths: flags, calls: label}]}",
            "Did you mean 'labels'",
        ),
        ("- {reason: r, engine: vllm, shows: [{model: a, paths: decode, calls: labels}]}", "only one call"),
        ("- {reason: r, engine: vllm, shows: [{model: a, paths: all, devices: cdua}]}", "unknown device"),
        (
            "- {reason: r, engine: vllm, versions: new, shows: [{model: a, paths: all}]}",
            "no range of versions",
        ),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, said):
    (tmp_path / "k.yaml").write_text(text)
    with pytest.raises(BadInput, match=said):
        read_file(tmp_path / "k.yaml")


def test_names_are_read_as_in_a_job_file(tmp_path):
    line = "{model: ['Canary:Llama', 'canary:zoo/bloom'], paths: Padded, "
    line += "calls: Left Padding in Generate, devices: GPU}"
    (tmp_path / "k.yaml").write_text(
        f"- {{reason: r, engine: Transformers, versions: 5.10, shows: [{line}]}}"
    )
    (fault,) = read_file(tmp_path / "k.yaml")
    assert (fault.engine, fault.versions) == ("transformers", "==5.10")
    assert fault.shows[:2] == tuple(
        Sighting(f"canary:{name}", ("padded",), calls=("left padding in generate",), devices=("cuda",))
        for name in ("llama", "zoo/bloom/plain")
    )


@pytest.mark.parametrize(
    ("entry", "line", "shown"),
    [
        ({"versions": ">=2"}, {"devices": ("cpu",)}, "accepted"),
        ({"versions": "<2"}, {}, "regression"),
        ({}, {"devices": ("cuda",)}, "regression"),
        ({}, {"calls": ("labels",)}, "regression"),
        ({}, {"kind": "nonfinite"}, "regression"),
    ],
)
def test_an_entry_speaks_only_of_its_versions_devices_and_calls(lab, entry, line, shown):
    fault = KnownFault("we know", "made-up", (Sighting("a", ("all",), **line),), **entry)
    assert lab.night(BAD, known=(fault,)).shown == shown


def test_an_engine_that_is_unknown_here_gets_a_note(lab):
    lab.night(known=(KnownFault("we know", "other", (Sighting("a", ("all",)),)),))
    assert "names the engine 'other', which is unknown here" in lab.notes(1)[0]


def test_the_shipped_file_names_canaries_that_exist_and_their_paths():
    job = job_from_dict({"models": ["canary:all", "canary:zoo"], **SHIPPED}, Path.cwd(), "job")
    lines = [line for fault in job.known for line in fault.shows]
    assert lines and all("all" not in line.paths for line in lines)
    assert {line.model for line in lines} <= {model.name for model in job.models}
    narrow = (line.errors or line.says or line.extents or len(line.calls) == 1 for line in lines)
    assert all(narrow), "it would excuse too much"


def test_no_cause_is_sought_for_a_fault_that_is_excused(farm):
    job = {"models": ["canary:zoo/lfm2/options"], "paths": ["batched"], "known": "shipped"}
    done = farm.run("submit", farm.write(job | {"targets": [{"engine": "transformers", "dtype": "float32"}]}))
    assert "excused 1 run" in done.stdout + done.stderr
    assert "reference: scoring" in done.stderr and "signatures" not in done.stderr


@pytest.mark.long
def test_the_first_night_of_the_canaries_is_green_and_says_what_it_excused(farm):
    example = yaml.safe_load((ROOT / "jobs" / "canaries.yaml").read_text())
    # Without signatures, a fault in a few positions of routed experts must still show, or its entry is noted.
    others = {"signatures": False, "paths": [path for path in PATHS if path != "traffic"]}
    traffic = {
        "models": ["canary:gemma2-softcap", "canary:mamba", "canary:mamba2-limits"],
        "paths": "traffic",
    }
    assert all(
        run["reason"].startswith("a known") for run in farm.submit(example | traffic, "--trial")["runs"]
    )
    del example["traffic"]
    sweep = farm.submit(example | others)
    assert {run["verdict"] for run in sweep["runs"]} == {"noise", "skipped"}
    assert sweep["notes"] and all(note.startswith("excused") for note in sweep["notes"])
