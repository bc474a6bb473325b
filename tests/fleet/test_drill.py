"""One seeded round of each kind of fault. `make drill` runs many."""

import pytest

from tests.drill.faults import FAULTS
from tests.drill.lab import open_lab
from tests.drill.rounds import play, undisturbed


@pytest.mark.long
def test_a_sweep_comes_through_each_fault_unchanged(postgres, subtests):
    with open_lab() as lab:
        expected = undisturbed(lab, seed=0)
        assert {run[2] for run in expected.outcome["runs"]} == {"noise", "regression"}
        for fault in FAULTS:
            if lab.mounted or not fault.needs_mount:
                with subtests.test(fault.name):
                    play(lab, expected, fault, seed=fault.name)
