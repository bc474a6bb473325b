"""Builds and steps that several sequences of nights share."""

from dataclasses import replace

from tests.verdict.lab import LEFT, RIGHT, Bug, Build

GOOD = Build()
BFLOAT16 = Build(precision="bfloat16")
QUANTISED = Build(precision="quantised")
PADDED = {"paths": ("padded",)}
RIGHT_PADDING = Bug("blur", 0.4, calls=(RIGHT,))
LEFT_PADDING = Bug("rope", 0.01, calls=(LEFT,))
ROPE = Bug("rope", 0.1)
LOG_LEVEL = {"env": {"LOG_LEVEL": "debug"}}
SERVER = {"url": "http://127.0.0.1:1", "dtype": None, "quant": None}


def gate(lab, current, candidate, **job):
    """The candidate's runs, and the gate's status."""
    candidate = replace(candidate, keys=candidate.keys | {"against": "current"})
    sweep = lab.outcome({"current": current, "next": candidate}, **job)
    return [run for run in sweep.runs if run.against], sweep.status(gate=True)


def known_from(lab, build, **job):
    lab.night(build, **job)
    return lab.export(1)
