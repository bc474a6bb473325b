"""The search over releases, and the choice of packages, without running anything."""

import math
import random

import pytest

from farm.diagnose.bisect.releases import search
from farm.diagnose.bisect.suspects import changed_packages, with_pins
from farm.diagnose.setups import Setup
from farm.plan import PlannedTarget


def walk(count, is_bad):
    tried = []

    def test(release):
        tried.append(int(release))
        return is_bad(int(release))

    boundary = search([str(number) for number in range(count)], test)
    return int(boundary.last_good), int(boundary.first_bad), list(map(int, boundary.untested)), tried


def test_every_boundary_is_found_in_a_logarithmic_number_of_steps():
    for count in range(2, 70):
        for culprit in range(1, count):
            good, bad, untested, tried = walk(count, culprit.__le__)
            assert (good, bad, untested) == (culprit - 1, culprit, [])
            assert len(tried) <= math.ceil(math.log2(count - 1))


@pytest.mark.parametrize("share", [0.1, 0.5, 1.0])
def test_the_range_is_the_narrowest_that_the_broken_releases_allow(share):
    chance = random.Random(0)
    for _ in range(300):
        count = chance.randint(2, 60)
        culprit = chance.randint(1, count - 1)
        outcomes = {n: None if chance.random() < share else n >= culprit for n in range(1, count - 1)}
        good, bad, untested, tried = walk(count, outcomes.__getitem__)
        assert good == max((n for n in outcomes if outcomes[n] is False), default=0)
        assert bad == min((n for n in outcomes if outcomes[n]), default=count - 1)
        assert untested == list(range(good + 1, bad))
        assert len(tried) == len(set(tried))


def test_a_long_run_of_broken_releases_is_not_walked_through():
    *found, tried = walk(1000, lambda n: None if 300 < n < 700 else n >= 900)
    assert found == [899, 900, []]
    assert len(tried) <= 14


def test_a_fault_that_comes_and_goes_still_ends_at_a_real_boundary():
    chance = random.Random(1)
    for _ in range(200):
        outcomes = [False, *(chance.random() < 0.5 for _ in range(30)), True]
        good, bad, _, _ = walk(len(outcomes), outcomes.__getitem__)
        assert (bad - good, outcomes[good], outcomes[bad]) == (1, False, True)


def test_a_pin_replaces_the_targets_own_requirement_and_keeps_its_extras():
    packages = ["My_Engine[cuda]>=1", "other<2", "./checkout"]
    assert with_pins(packages, {"my-engine": "1.5"}) == ("other<2", "./checkout", "my-engine[cuda]==1.5")


def test_the_engine_is_the_first_suspect_and_a_lent_torch_is_never_held():
    def setup(engine, torch, lock):
        target = PlannedTarget("hf", "transformers", packages=("transformers",))
        return Setup(None, target, lock, {"engine_version": engine, "torch": torch}, {})

    good = setup("4.1", "2.1+cpu", ("idna==1", "regex==1", "transformers==4.1"))
    bad = setup("4.2", "2.2+cpu", ("idna==2", "new==1", "regex==1", "transformers==4.2"))
    suspects = changed_packages(good, bad)
    assert [(s.package, s.good, s.bad) for s in suspects] == [
        ("transformers", "4.1", "4.2"),
        ("torch", "2.1", "2.2"),
        ("idna", "1", "2"),
    ]
    assert suspects[0].held == {"transformers": "4.2", "idna": "2"}
