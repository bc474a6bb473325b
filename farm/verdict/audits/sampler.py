"""Judges a sampler audit."""

import math
from dataclasses import replace

from farm.text import counted
from farm.verdict.audits.behaviour import Behaviour, describe
from farm.verdict.audits.estimates import agreement, agreement_error, effective_temperature, implied_agreement
from farm.verdict.audits.explain import FITS, explain, surprise_under
from farm.verdict.audits.greedy import greedy_faults
from farm.verdict.audits.independence import dependence, one_seed, seed_faults
from farm.verdict.audits.outcome import Flaw, Outcome
from farm.verdict.rules.symptoms import times
from farm_workers.audits.fit import surprise
from farm_workers.audits.observations import SamplerAudit, Trial
from farm_workers.audits.steps import Steps, expected

SOURCES = {"model": "the model's generation_config.json", "engine": "the engine's documented default"}
#: Two audits of one sampler agree on `copies_in` to within this factor.
ROUGHLY = 2.0
_TEMPERATURE_ERRORS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0)


def limit_for(audit: SamplerAudit, false_alarm_rate: float) -> float:
    """The surprise that counts. Each case has two tests, and the seeds have one."""
    return -math.log(false_alarm_rate / (2 * len(audit.cases) + 1))


def judge_sampler(audit: SamplerAudit, false_alarm_rate: float) -> Outcome:
    limit = limit_for(audit, false_alarm_rate)
    surprises = [surprise_under(audit, case, Behaviour()) for case in audit.cases]
    wrong = [case for case, value in zip(audit.cases, surprises, strict=True) if value > limit]
    dependent = dependent_draws(audit, limit)
    faults = _explanation(audit, wrong) if wrong and not dependent else []
    faults += [flaw.text for flaw in flaws_beside_draws(audit, limit)]
    if not faults:
        return _passed(audit, limit)
    worst = audit.cases[surprises.index(max(surprises))] if wrong and not dependent else None
    extent = [_determinism(audit, worst)] if worst else []
    return Outcome(False, "; ".join([*faults, *extent]), faults=tuple(faults))


def flaws_beside_draws(audit: SamplerAudit, limit: float) -> list[Flaw]:
    """The faults that are not in the distribution of the draws."""
    found = (dependent_draws(audit, limit), *seed_faults(audit.seeds, limit), *greedy_faults(audit))
    return [flaw for flaw in found if flaw]


def dependent_draws(audit: SamplerAudit, limit: float) -> Flaw | None:
    varied = [
        trial
        for trial in (*audit.cases, *audit.probes.values())
        if len(set(trial.draws)) > 1 or surprise_under(audit, trial, Behaviour()) > limit
    ]
    found = (dependence(case, limit) for case in audit.cases)
    return next(filter(None, found), None) or one_seed(audit, varied)


def copies_in(audit: SamplerAudit, limit: float) -> float:
    """How many of its draws are worth one independent draw."""
    found = (dependent_draws(audit, limit), *(dependence(case, limit) for case in audit.cases))
    return max((flaw.copies for flaw in found if flaw), default=1.0)


def limit_with(copies: float, limit: float) -> float:
    """Dependent draws still show a wrong distribution, as fewer draws would. `copies` is itself rough."""
    return limit if copies == 1 else limit * ROUGHLY * copies


def fitting_readings(audit: SamplerAudit, case: Trial, limit: float) -> list[tuple[str, ...]]:
    """Each honest way of filling in the settings that the draws allow, as the sources that it uses."""
    return [sources for sources, value in _surprises(audit, case).items() if value <= limit]


def best_reading(audit: SamplerAudit, case: Trial) -> tuple[tuple[str, ...], Steps]:
    """The simplest reading that fits; if none does, the one that a user of this engine would expect."""
    surprises = _surprises(audit, case)
    least = min(surprises.values())
    fitting = (sources for sources, value in surprises.items() if value <= max(least, FITS))
    sources = next(fitting) if least < 3 * FITS else ("model", "engine")
    return sources, Steps.of(audit.defaults.readings()[sources] | case.sampler)


def _surprises(audit: SamplerAudit, case: Trial) -> dict[tuple[str, ...], float]:
    row = audit.rows[case.row]
    counts = case.counts(row)
    steps = {
        sources: Steps.of(filled | case.sampler) for sources, filled in audit.defaults.readings().items()
    }
    values = {each: surprise(row, counts, each, audit.precision) for each in set(steps.values())}
    return {sources: values[each] for sources, each in steps.items()}


def _explanation(audit: SamplerAudit, wrong: list[Trial]) -> list[str]:
    behaviour = explain(audit)
    faults = behaviour.faults()
    if left := [case for case in wrong if surprise_under(audit, case, behaviour) > FITS]:
        temperature = effective_temperature(audit.rows[left[0].row], left[0])
        settings = describe(left[0].sampler, seeded=left[0].seeded)
        faults.append(
            f"the draws with {settings} do not follow the logits, in a way that "
            f"{'this does not wholly explain' if faults else 'no known fault explains'} "
            f"(the nearest temperature is {temperature:.2g})"
        )
        if audit.unmodelled:
            faults.append(f"the audit takes no account of {', '.join(audit.unmodelled)}")
    return faults


def _determinism(audit: SamplerAudit, case: Trial) -> str:
    row = audit.rows[case.row]
    implied = expected(row, best_reading(audit, case)[1])
    observed, usual = agreement(case.draws), implied_agreement(row, implied)
    ratio = max(observed, 1e-9) / usual
    how = f"{times(max(ratio, 1 / ratio))} times {'more' if ratio >= 1 else 'less'} deterministic than"
    if abs(observed - usual) <= 2 * agreement_error(row, implied, len(case.draws)):
        how = "about as deterministic as"
    impossible = case.counts(row)[~implied.possible].sum() / len(case.draws)
    return (
        f"with {describe(case.sampler, seeded=case.seeded)} it is {how} its logits imply "
        f"(two draws agree {observed * 100:.3g}% of the time, not {usual * 100:.3g}%)"
        + (f", and {impossible:.1%} of its draws should be impossible" if impossible >= 0.005 else "")
    )


def _passed(audit: SamplerAudit, limit: float) -> Outcome:
    count = len({describe(case.sampler) for case in audit.cases})
    draws = sum(len(case.draws) for case in audit.cases)
    parts = [f"{draws:,} draws with {counted(count, 'sampler')} follow this target's logits"]
    if not all(case.seeded for case in audit.cases):
        parts[0] += ", with a seed and without"
    if ways := len(audit.greedy):
        parts.append(f"decoding is greedy in the {counted(ways, 'way')} tried")
    readings = [best_reading(audit, case) for case in audit.cases]
    for source, name in SOURCES.items():
        if any(source in sources for sources, _ in readings):
            parts.append(f"unless passed, {name} applies ({describe(getattr(audit.defaults, source))})")
    parts += [f"a sampler was left out: {reason}" for reason in dict.fromkeys(audit.left_out)]
    return Outcome(True, "; ".join(parts), _detectable(audit, [steps for _, steps in readings], limit))


def _detectable(audit: SamplerAudit, honest: list[Steps], limit: float) -> float | None:
    """The least error of temperature either way whose typical counts some case would have rejected."""

    def shows(case: Trial, steps: Steps, factor: float) -> bool:
        row = audit.rows[case.row]
        wrong = expected(row, replace(steps, temperature=steps.temperature * factor))
        return surprise(row, wrong.probabilities * len(case.draws), steps, audit.precision) > limit

    for error in _TEMPERATURE_ERRORS:
        pairs = list(zip(audit.cases, honest, strict=True))
        if all(any(shows(*pair, factor) for pair in pairs) for factor in (1 / (1 + error), 1 + error)):
            return error
    return None
