"""The reference is doubted unless other software takes its side."""

import pytest

from tests.verdict.lab import Bug, Build

EVERYWHERE, DECODING = Bug("rope", 0.1), Bug("rope", 0.1, paths=("decode",))
PATHS = ("prefill", "decode")
#: The very release that is the reference.
OWN = Build("0")


def test_one_release_against_the_reference_is_not_called_wrong(lab):
    run = lab.night(Build().but("2.0", EVERYWHERE))
    assert run.verdict == "regression"
    assert run.reason.endswith("so either may be the wrong one")
    (advice,) = lab.notes(run.sweep_id)
    assert "`farm explain 1`" in advice and "`farm reference pin 1 --like 1 --reason TEXT`" in advice
    assert lab.findings()[1].culprit == "made-up 2.0 or the reference"


def test_the_references_own_release_is_no_witness_for_it(lab):
    lab.night(OWN)
    assert "either may be the wrong one" in lab.night(OWN.but("9.0", EVERYWHERE)).reason


@pytest.mark.parametrize("same_sweep", [True, False])
def test_other_software_that_agrees_with_the_reference_settles_it(lab, same_sweep):
    witness = {"good": Build("1.5")}
    if not same_sweep:
        lab.sweep(witness)
    *_, run = lab.sweep((witness if same_sweep else {}) | {"bad": Build().but("2.0", EVERYWHERE)})
    assert run.verdict == "regression" and "the wrong one" not in run.reason
    assert lab.findings()[1].culprit == "made-up 2.0"


def test_a_witness_whose_rounding_hides_the_difference_settles_nothing(lab):
    _, run = lab.sweep(
        {"coarse": Build("1.5", precision="bfloat16"), "t": Build().but("2.0", Bug("rope", 1e-3))}
    )
    assert "either may be the wrong one" in run.reason


@pytest.mark.parametrize(
    ("other", "said"),
    [(EVERYWHERE, "agrees with this run on decode"), (Bug("window", 0.5), "contradicts itself on decode")],
)
def test_a_reference_that_contradicts_itself_is_said_to(lab, other, said):
    runs = lab.sweep({"own": OWN.but(None, DECODING), "other": OWN.but("9.0", other)}, paths=PATHS)
    assert [run.verdict for run in runs] == ["noise", "regression", "regression", "regression"]
    assert "so it contradicts itself; either may be the wrong one" in runs[1].reason
    assert said in runs[2].reason


def test_nan_is_wrong_whatever_the_reference_says(lab):
    assert "the wrong one" not in lab.night(Build().but("2.0", Bug("nan"))).reason
