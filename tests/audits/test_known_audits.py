"""A known fault excuses an audit that shows the same flaws in fresh draws, and no other."""

import pytest

from farm.job.known_file import add_to_file, read_file
from farm.plan import KnownFault, Sighting
from farm.verdict.decide import Case, decide
from farm.verdict.excuses import Excuse, Trouble, written
from farm.verdict.gaps import Fault
from farm_workers.audits.observations import Tokenised, TokenizerAudit
from farm_workers.audits.sampler import audit_sampler
from scorecard.samplers import Simulated

RATE = 1e-3
HIDDEN = {"temperature_last": True, "defaults": {"top_k": 40}}
TEXTS = {1: "<s>", 5: "a", 6: " ", 7: "  "}
SPACES, BOS = ((5, 7), (5, 6, 6)), ((1, 5), (1, 1, 5))


def sampled(fault, folder, seed=0):
    scorer = Simulated(1, fault)
    return audit_sampler(scorer, scorer.prompts, (), folder, {}, seed * 10**6)


def tokenised(*pairs):
    return TokenizerAudit(tuple(Tokenised(n, *pair, False) for n, pair in enumerate(pairs)), 1, TEXTS)


def exported(audit, folder):
    """The line, after its trip through a file."""
    symptoms = decide(Case(audit=audit, rate=RATE)).symptoms
    line = written(Sighting("a", ("all",)), Trouble(symptoms, Fault(symptoms[0], audit=audit)), {}, RATE)
    add_to_file(folder / "known.yaml", [KnownFault("why", "vllm", (line,))])
    return read_file(folder / "known.yaml")[0].shows[0]


def is_excused(audit, line):
    decision = decide(Case(audit=audit, rate=RATE, excuses=lambda _: [Excuse("known", line=line)]))
    assert decision.symptoms
    return decision.allowed_by is not None


@pytest.mark.parametrize(
    ("change", "excused"),
    [({}, True), ({"defaults": {"top_k": 12}}, False), ({"factor": 1.4}, False), ({"unseeded": True}, False)],
    ids=str,
)
def test_a_sampler(tmp_path, change, excused):
    line = exported(sampled(HIDDEN, tmp_path), tmp_path)
    assert not line.says
    assert is_excused(sampled(HIDDEN | change, tmp_path, seed=1), line) == excused


def test_a_tokenizer(tmp_path):
    line = exported(tokenised(SPACES), tmp_path)
    assert is_excused(tokenised(((5,), (5,)), SPACES, SPACES), line)
    assert not is_excused(tokenised(SPACES, BOS), line)


def test_lines_of_the_first_format_still_excuse_what_they_name(tmp_path):
    order = Sighting("a", ("all",), says=("temperature applied after top-p",))
    assert is_excused(sampled({"temperature_last": True}, tmp_path), order)
    assert not is_excused(sampled(HIDDEN, tmp_path), order)
    said = "other ids in prompt N: at position N the engine gives [N ' ', N ' '] where"
    spaces = Sighting("a", ("all",), says=(said,))
    assert is_excused(tokenised(SPACES), spaces)
    assert not is_excused(tokenised(SPACES, BOS), spaces)
