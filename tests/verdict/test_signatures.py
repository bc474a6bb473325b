"""Signatures, from a real reference to the words of a reason, with faults planted in a real bfloat16 run."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from scipy import stats

from farm.logits import as_floats
from farm.measure.projections import Sample, project
from farm.verdict.rules import signatures as rules
from farm.verdict.rules.signatures import Signed
from farm.verdict.rules.symptoms import Kind, Symptom
from farm_workers import canaries
from farm_workers.interface import Prompt
from farm_workers.signatures.arrays import ROLLS, Slight, centred, pack, unpack
from farm_workers.signatures.hypotheses import hypotheses
from farm_workers.signatures.sample import Sampled
from farm_workers.signatures.slight import signatures
from scorecard.torch_faults import plant
from tests.support.gguf_models import tiny
from tests.support.transformers_paths import load, load_canary, score

RATE = 1e-6
IDS = canaries.prompts("llama")
PROMPTS = [Prompt(tuple(ids)) for ids in IDS]
EAGER = {"options": {"attn_implementation": "eager"}}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """For a canary: each prompt's sample with the twin's logits in it."""

    @cache
    def reference(name):
        folder = tmp_path_factory.mktemp(name)
        exact = Sampled(load_canary(name, folder, dtype="float64", **EAGER).network)
        twin = load(folder, dtype="bfloat16", **EAGER)
        tried = hypotheses(exact, canaries.config(name), PROMPTS)
        samples = []
        slight = list(signatures(exact, Sampled(twin.network), PROMPTS, routed=False))
        for arrays, logits, changes in zip(slight, rows(twin), tried, strict=True):
            found = unpack(pack(arrays))
            honest = np.sqrt(np.mean(centred(logits - found["logits"]) ** 2, axis=1))
            samples.append(Sample(logits, np.arange(len(logits)), honest, found, changes))
        return samples

    return reference


@pytest.fixture
def projected(reference, tmp_path, monkeypatch):
    """Projects a bfloat16 run that has a planted fault, or changes to its config."""
    attend = torch.nn.functional.scaled_dot_product_attention

    def projected(name="llama", fault=None, top=None, **changes):
        samples = reference(name)
        folder = tiny(tmp_path / str(len(list(tmp_path.iterdir()))), name, **changes)
        scorer = load(folder, dtype="bfloat16")
        with monkeypatch.context() as patch, torch.no_grad():
            patch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend)
            if fault:
                plant(scorer.network, *fault)
            logits = [scorer.network(torch.tensor([ids])).logits[0].double().numpy() for ids in IDS]
        if top:
            logits = [np.where(x >= np.sort(x)[:, [-top]], x, np.nan) for x in logits]
        return project([replace(s, logits=x) for s, x in zip(samples, logits, strict=True)], routed=False)

    return projected


def rows(scorer):
    return [as_floats(each).astype(np.float64) for each in score(scorer, "prefill", IDS)]


def accused(projection, **keys):
    return rules.accusation(Signed(projection, accuses=True, **keys), "bfloat16", RATE)


def cause(projection):
    return rules.with_cause(Symptom(Kind.SIZE, "too much error"), projection, "bfloat16", RATE).cause


def test_an_honest_run_fits_nothing(projected):
    honest = projected()
    assert rules.fits(honest)[0].z < 4
    assert (accused(honest), cause(honest)) == (None, None)


@pytest.mark.parametrize(
    ("fault", "signature", "size"),
    [
        (("rope-base", 0.97), Slight.ROPE_BASE, np.log(0.97)),
        (("rope-scale", 0.995), Slight.ROPE_SCALE, -0.005),
        (("attention-scale", 0.01), Slight.ATTENTION_SCALE, 0.01),
        (("first-token", 0.1), Slight.FIRST_TOKEN, -0.1),
        (("one-logit", 0.1), rules.OFFSET, 0.1),
    ],
)
def test_a_slight_fault_is_found_with_its_size(projected, fault, signature, size):
    projection = projected(fault=fault)
    symptom = rules.with_cause(accused(projection), projection, "bfloat16", RATE)
    assert (symptom.kind, symptom.signature) == (Kind.SIGNATURE, signature)
    assert symptom.size == pytest.approx(size, rel=0.25)
    assert symptom.text.endswith(symptom.cause)


@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        ("mistral", {"sliding_window": None}, "as if `sliding_window` were ignored"),
        ("llama", {"rms_norm_eps": 1e-2}, "as if the norms' epsilon were 1000 times the config's"),
        ("llama", {"fault": ("first-token", 1000)}, "as if the first token were masked"),
        ("llama", {"fault": ("rope-base", 0.1)}, "as if the RoPE base were 0.1 times the config's"),
    ],
)
def test_a_gross_fault_is_named_from_whole_rows_and_from_the_top_20(projected, name, changes, expected):
    assert cause(projected(name, **changes)) == expected
    listed = projected(name, top=20, **changes)
    assert (cause(listed), listed.whole) == (expected, False)


@pytest.mark.parametrize("fault", [("mlp-scale", 0.2), ("one-head", 0.5), ("cache-bits", 3), ("window", 16)])
def test_a_fault_of_no_known_kind_is_not_named(projected, fault):
    assert cause(projected(fault=fault)) is None


def test_with_an_earlier_run_only_a_change_from_it_is_a_fault(projected):
    honest, faulty = projected(), projected(fault=("attention-scale", 0.02))
    assert accused(faulty, earlier=honest).signature == Slight.ATTENTION_SCALE
    assert accused(faulty, earlier=faulty) is None
    assert rules.accusation(Signed(faulty, accuses=False), "bfloat16", RATE) is None


@pytest.mark.parametrize("rate", [1e-5, 1e-7, 1e-9])
def test_the_limit_on_z_is_students_t(rate):
    exact = stats.t.isf(rate / 2 / (len(Slight) + 1), ROLLS)
    assert rules.critical_t(rate) == pytest.approx(max(exact, 6), rel=0.01)
