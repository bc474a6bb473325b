"""Another back end is held to its own arithmetic, and no fault hides in that allowance."""

from dataclasses import replace

import pytest

from farm import engines
from farm.errors import Exit
from tests.verdict.lab import Bug, Build

SUMS = "float16-sums-2"
X86 = Build(precision="float16")
VULKAN = replace(
    X86, level=8, arithmetic=SUMS, hardware="a GPU (Vulkan)", keys={"device": "vulkan", "gpus": 1}
)
ARM = replace(X86, hardware="an ARM", software={"architecture": "aarch64", "torch": "2.9"})
SERVER = replace(X86, level=8, arithmetic="undeclared", keys={"url": "http://127.0.0.1:1"})


@pytest.fixture(autouse=True)
def imitating_reference(lab, monkeypatch):
    monkeypatch.setitem(engines.BUILT_IN, "made-up", engines.Traits(has_signatures=True))
    lab.imitations = {"float16-sums-16": 3, SUMS: 8}


def test_coarse_sums_pass_beside_the_cpu_and_against_it(lab):
    against = replace(VULKAN, keys=VULKAN.keys | {"against": "x86"})
    sweep = lab.outcome({"x86": X86, "vulkan": VULKAN, "next": against})
    assert (sweep.status(strict=True), sweep.status(gate=True)) == (Exit.OK, Exit.OK)
    assert f"times the error that {SUMS} gives" in sweep.runs[1].reason


@pytest.mark.parametrize("arithmetic", [None, "plain", "unknown", "float16-sums-16"])
def test_the_same_error_without_that_arithmetic_is_a_regression(lab, arithmetic):
    assert lab.night(replace(VULKAN, arithmetic=arithmetic, level=12)).verdict == "regression"


@pytest.mark.parametrize("bug", [Bug("blur", 0.03), Bug("scale", 0.005), Bug("tail", 0.3)], ids=str)
def test_a_fault_shows_through_coarse_sums(lab, bug):
    assert lab.night(VULKAN.but("1.0", bug)).verdict == "regression"


@pytest.mark.parametrize("keys", [{}, {"env": {"LOG_LEVEL": "debug"}}], ids=str)
def test_an_upgrade_that_brings_coarse_sums_is_a_regression(lab, keys):
    fine = replace(VULKAN, level=1, arithmetic="plain")
    coarse = VULKAN.but("2.0", keys=VULKAN.keys | keys)
    gated = replace(coarse, keys=coarse.keys | {"against": "t"})
    assert lab.outcome({"t": fine, "next": gated}, trial=True).status(gate=True) == Exit.REGRESSION
    lab.night(fine)
    assert lab.night(coarse).verdict == "regression"


def test_a_server_that_declares_no_arithmetic_has_no_answer_and_is_told_which_fits(lab):
    for roll in range(2):
        sweep = lab.outcome({"t": replace(SERVER, roll=roll)})
        assert sweep.status() == Exit.NO_ANSWER
        assert sweep.runs[0].reason.endswith(f"give the target `arithmetic: {SUMS}`")
    assert lab.outcome({"t": replace(SERVER, arithmetic=SUMS)}).status(strict=True) == Exit.OK


def test_such_a_server_fails_beyond_any_arithmetic_and_by_its_own_past(lab):
    assert lab.night(SERVER.but("1.0", Bug("blur", 0.05)), trial=True).verdict == "regression"
    assert lab.night(replace(SERVER, level=1)).verdict == "noise"
    assert lab.night(SERVER.but("2.0")).verdict == "regression"


@pytest.mark.parametrize("faulty", ["arm", "sve", "vulkan"])
def test_a_fault_on_one_back_end_is_blamed_on_its_hardware(lab, faulty):
    sve = replace(ARM, hardware="an ARM (SVE)", software=ARM.software | {"build_features": "SVE"})
    builds = {"x86": X86, "arm": ARM, "sve": sve, "vulkan": VULKAN}
    lab.sweep(builds | {faulty: builds[faulty].but("1.0", Bug("rope", 0.2))})
    (finding,) = lab.findings().values()
    assert (finding.scope, finding.culprit) == ("hardware", builds[faulty].hardware)


def test_a_fault_on_every_back_end_is_blamed_on_the_software(lab):
    lab.sweep({name: build.but("1.0", Bug("rope", 0.2)) for name, build in {"x86": X86, "arm": ARM}.items()})
    assert [finding.scope for finding in lab.findings().values()] == ["software"]


def test_a_fault_in_the_old_target_does_not_let_coarse_sums_through_the_gate(lab):
    old = replace(VULKAN, level=1, arithmetic="plain", bugs=(Bug("hole"),))
    new = VULKAN.but("2.0", keys=VULKAN.keys | {"against": "old"})
    assert lab.outcome({"old": old, "new": new}).status(gate=True) == Exit.REGRESSION
