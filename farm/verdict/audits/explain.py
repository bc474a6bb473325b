"""Finds the behaviour that accounts for an audit's probes, one step of the sampler at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from farm.verdict.audits.behaviour import CUTOFFS, Behaviour
from farm.verdict.audits.estimates import deepest, effective_temperature
from farm_workers.audits.fit import SLACK, least_surprise, surprise
from farm_workers.audits.observations import Row, SamplerAudit, Trial
from farm_workers.audits.steps import OFF, Steps, expected

#: The surprise up to which an explanation is taken to fit. It names a mismatch, and never raises one.
FITS = -math.log(1e-4)
#: In nats of likelihood: what a fault must gain to be named, and what a round number may lose to the best.
_GAIN, _ROUNDING = 12.0, 5.0
#: The share of draws put down to anything at all, so that one stray draw does not rule out a behaviour.
_STRAY = 1e-3


def explain(audit: SamplerAudit) -> Behaviour:
    if not audit.probes:
        return Behaviour()
    found = _temperature_and_forced_cutoffs(audit)
    for name in (*CUTOFFS, "repetition_penalty"):
        changes = [replace(found, ignored=found.ignored | {name})]
        if name in ("top_p", "min_p"):
            changes.insert(0, replace(found, before_temperature=found.before_temperature | {name}))
        found = _choose(audit, [name], found, changes)
    for name in ("top_k", "min_p"):
        swapped = replace(found, before_top_p=found.before_top_p ^ {name})
        found = _choose(audit, [f"{name} with top_p"], found, [swapped])
    for name in OFF:
        found = _with_default(audit, name, found)
    return found


def surprise_under(audit: SamplerAudit, trial: Trial, behaviour: Behaviour) -> float:
    row = audit.rows[trial.row]
    readings = behaviour.readings(trial.sampler, audit.defaults)
    return least_surprise(row, trial.counts(row), readings, audit.precision)


def _temperature_and_forced_cutoffs(audit: SamplerAudit) -> Behaviour:
    names = ["plain", "narrow", "temperature"]
    trials = [(audit.rows[audit.probes[name].row], audit.probes[name]) for name in names]
    estimates = [effective_temperature(row, trial) for row, trial in trials]
    factor = float(
        np.mean([t / p.sampler["temperature"] for t, (_, p) in zip(estimates, trials, strict=True)])
    )
    temperatures = [
        Behaviour(power=2),
        *(Behaviour(factor=value) for value in _rounded(factor) if value not in (0, 1)),
        *(Behaviour(power=0, factor=value) for value in _rounded(float(np.mean(estimates)))),
    ]
    cutoffs = [{name: value} for name in CUTOFFS for value in _cutoff_values(name, *trials[0])]
    found = _choose(audit, names, Behaviour(), temperatures + [Behaviour(forced=cut) for cut in cutoffs])
    if _fits(audit, names, found):
        return found
    return _choose(audit, names, found, (replace(t, forced=cut) for t in temperatures for cut in cutoffs))


def _with_default(audit: SamplerAudit, name: str, found: Behaviour) -> Behaviour:
    probe = f"default {name}"
    trial = audit.probes[probe]
    row = audit.rows[trial.row]
    for source in (source for source in (audit.defaults.model, audit.defaults.engine) if name in source):
        declared = replace(found, declared=found.declared | {name: source[name]})
        if _fits(audit, [probe], declared):
            return declared
    if name == "temperature":
        effective = effective_temperature(row, trial) / found.factor if found.power else 1.0
        values = _rounded(effective ** (1 / (found.power or 1)))
    elif name == "repetition_penalty":
        values = [1.1, 1.2, 1.3, 1.5, 2.0, 1.05, 1.15]
    else:
        values = list(_cutoff_values(name, row, trial))
    changes = (
        replace(found, defaults=found.defaults | {name: value}) for value in values if value != OFF[name]
    )
    return _choose(audit, [probe], found, changes)


def _choose(
    audit: SamplerAudit, probes: Sequence[str], current: Behaviour, changes: Iterable[Behaviour]
) -> Behaviour:
    """The first of the changes that is about as likely as any, if it fits and is clearly an advance."""
    trials = [audit.probes[name] for name in probes]
    counts = [trial.counts(audit.rows[trial.row]) for trial in trials]

    def likelihood(behaviour: Behaviour) -> float:
        total = 0.0
        for trial, drawn in zip(trials, counts, strict=True):
            row = audit.rows[trial.row]
            chances = expected(row, behaviour.steps(trial.sampler), SLACK[audit.precision]).probabilities
            total += float(drawn @ np.log(chances + _STRAY / len(chances)))
        return total

    scored = [(change, likelihood(change)) for change in changes]
    best = max((score for _, score in scored), default=-math.inf)
    if best < likelihood(current) + _GAIN:
        return current
    likely = (change for change, score in scored if score > best - _ROUNDING)
    return next((change for change in likely if _fits(audit, probes, change)), current)


def _fits(audit: SamplerAudit, probes: Sequence[str], behaviour: Behaviour) -> bool:
    trials = [(audit.rows[audit.probes[name].row], audit.probes[name]) for name in probes]
    return all(
        surprise(row, trial.counts(row), behaviour.steps(trial.sampler), audit.precision) < FITS
        for row, trial in trials
    )


def _rounded(value: float) -> list[float]:
    """The roundest first."""
    return list(dict.fromkeys(round(round(value / step) * step, 2) for step in (0.1, 0.05, 0.01)))


def _cutoff_values(name: str, row: Row, trial: Trial) -> Iterator[float]:
    """Values of a cut-off that would end the draws about where they ended, the roundest first."""
    level = deepest(row, trial)
    logits, sizes, _ = row.arrays
    if name == "top_k":
        rank = int(sizes[: level + 1].sum())
        values = [step * whole(rank / step) for step in (100, 10, 16, 5, 1) for whole in (math.ceil, round)]
        yield from (k for k in dict.fromkeys(values) if k > 0)
    elif name == "top_p":
        mass = float(expected(row, Steps()).probabilities[: level + 1].sum())
        values = [
            step * whole(mass * 1000 / step) for step in (50, 10, 1) for whole in (math.floor, math.ceil)
        ]
        yield from (p / 1000 for p in dict.fromkeys(values) if 0 < p < 1000)
    else:
        ratio = math.exp(max(logits[level] - logits[0], -20.0))
        units = [10.0 ** (math.floor(math.log10(ratio)) - digits) for digits in (0, 1)]
        ratios = [
            float(f"{unit * whole(ratio / unit):.2g}") for unit in units for whole in (math.floor, round)
        ]
        yield from dict.fromkeys(ratios)
