"""No excuse, gate or refusal hides a fault of a sampler."""

import json
from dataclasses import replace
from itertools import count

import pytest

from farm.errors import Exit
from farm.store.migrate import open_database
from farm_workers.audits.sampler import audit_sampler
from farm_workers.interface import Unsupported
from scorecard.samplers import Simulated
from tests.verdict.lab import Build, Lab

SAMPLER = {"paths": ("sampler",)}
STICKY, FAVOURED, PERIODIC = {"sticky": 0.3}, {"favoured": 40}, {"period": 500}
NO_TOP_P = {"refuses": ["top_p"]}


class Refusing(Simulated):
    def draw(self, ids, sampler, count, seed):
        if refused := sampler.keys() & self._fault.get("refuses", ()):
            raise Unsupported(f"it has no {min(refused)}")
        return super().draw(ids, sampler, count, seed)


@pytest.fixture
def build(tmp_path):
    """Each is a later version, with fresh draws."""
    versions = count(1)

    def made(fault, **keys):
        scorer, version = Refusing(1, fault), next(versions)
        audit = audit_sampler(scorer, scorer.prompts, (), tmp_path, {}, version * 10**6)
        return Build(f"{version}.0", audit=audit, keys=keys)

    return made


@pytest.mark.parametrize("shared", [{}, STICKY], ids=str)
def test_the_gate_sees_a_candidate_that_stops_applying_the_models_defaults(lab, build, tmp_path, shared):
    config = {"temperature": 0.6, "top_p": 0.9}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    current = build(shared | {"defaults": config})
    for fault, status in (
        (shared | {"defaults": config}, Exit.OK),
        (shared, Exit.REGRESSION),
        ({}, Exit.REGRESSION),
    ):
        sweep = lab.outcome(
            {"current": current, "next": build(fault, against="current")}, trial=True, **SAMPLER
        )
        assert sweep.status(gate=True) == status


@pytest.mark.parametrize(
    ("known", "added"),
    [
        (STICKY, {"factor": 3.0}),
        (STICKY, {"sticky": 0.95}),
        (PERIODIC, {"factor": 3.0}),
        (FAVOURED, {"factor": 3.0}),
        (FAVOURED, {"favoured": 10}),
        (NO_TOP_P, {"factor": 3.0}),
    ],
    ids=str,
)
def test_an_excused_fault_hides_no_other(lab, build, tmp_path, known, added):
    lab.night(build({}), **SAMPLER)
    lab.night(build(known), **SAMPLER)
    exported = {"known": lab.export(1)}
    same, worse = build(known), build(known | added)
    elsewhere = Lab(open_database(str(tmp_path / "empty.db"), create=True))
    for archive, job in ((lab, SAMPLER), (elsewhere, SAMPLER | exported)):
        assert archive.outcome({"t": same}, trial=True, **job).status() == Exit.OK
        assert archive.outcome({"t": worse}, trial=True, **job).status() == Exit.REGRESSION


def test_refusing_a_setting_that_worked_is_a_regression_and_fixes_nothing(lab, build):
    assert lab.outcome({"t": build(NO_TOP_P)}, trial=True, **SAMPLER).status() == Exit.OK
    lab.night(build({"forced": {"top_p": 2.0}}), **SAMPLER)
    for _ in range(2):
        run = lab.night(replace(build(NO_TOP_P), version="2.0"), **SAMPLER)
        assert (run.verdict, run.reason.endswith("it has no top_p")) == ("regression", True)
    assert lab.states()[1] == "open"


@pytest.mark.parametrize("known", [STICKY, NO_TOP_P], ids=str)
def test_an_excuse_covers_no_further_refusal(lab, build, known):
    lab.night(build({}), **SAMPLER)
    lab.night(build(known), **SAMPLER)
    exported, more = lab.export(1), build(known | {"refuses": ["top_p", "top_k"]})
    for listed in ((), exported):
        assert lab.outcome({"t": more}, trial=True, known=listed, **SAMPLER).status() == Exit.REGRESSION
