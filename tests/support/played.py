"""Plays a trace through the simulated scheduler in this process, and has the replies read and judged."""

import sys

from tokenizers import Tokenizer

from farm.verdict.audits.encoding import encode
from farm.verdict.decide import Case, decide
from farm.verdict.traffic.encoding import received
from farm.verdict.traffic.replies import Replies
from farm_workers.interface import Model, Prompt
from farm_workers.traffic.play import audit_traffic
from farm_workers.traffic.readings import read_replies
from farm_workers.traffic.records import Load
from tests.support.cli import ROOT
from tests.support.spelling_model import TEXTS

sys.path[:0] = [str(ROOT / "examples"), str(ROOT / "tests" / "support")]
from numpy_llama import NumpyScorer  # noqa: E402
from serving_engine import Scheduler  # noqa: E402

SMALL = Load(requests=60, concurrency=8, tokens=128, seed=1)


def played(folder, fault=None, load=SMALL, precision="float32", config=None, prompts=None, fields=None):
    """The replies as a sweep would have them, after their trip through JSON."""
    model, scorer = Model("m", str(folder), "", 256, load.tokens, ""), NumpyScorer(folder, "float32")
    scorer.desk, scorer.precision = lambda adapters: Scheduler(scorer, folder, fault or {}), precision
    scorer.config |= config or {}
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompts = prompts or [Prompt(tuple(tokenizer.encode(text).ids), text) for text in TEXTS]
    audit = received(encode(audit_traffic(scorer, model, prompts, load, fields or {})).encode(), 256)
    return read(folder, audit)


def read(folder, audit):
    def in_(dtype):
        model = Model("m", str(folder), "", 256, 0, "")
        return read_replies(audit, None, NumpyScorer(folder, dtype), model, lambda *_: None)

    return Replies(audit, in_("float64"), None if audit.precision == "quantised" else in_(audit.precision))


def judged(replies, **case):
    return decide(Case(replies=replies, precision=replies.audit.precision, **case))


def kinds(replies):
    return {str(pattern.kind) for pattern in replies.patterns}
