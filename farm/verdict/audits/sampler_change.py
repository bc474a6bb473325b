"""Whether a sampler behaves as it did in an earlier audit."""

import math

import numpy as np

from farm.verdict.audits.behaviour import Behaviour, describe
from farm.verdict.audits.explain import explain, surprise_under
from farm.verdict.audits.sampler import (
    ROUGHLY,
    SOURCES,
    copies_in,
    fitting_readings,
    flaws_beside_draws,
    limit_for,
    limit_with,
)
from farm_workers.audits.fit import divergence
from farm_workers.audits.observations import Audit, SamplerAudit, Trial


def same_sampler(audit: SamplerAudit, before: SamplerAudit, false_alarm_rate: float) -> bool:
    """Its draws follow the behaviour that explained the earlier ones, or are like them where none did."""
    limit = limit_for(audit, false_alarm_rate)
    if _kinds(audit, limit) != _kinds(before, limit) or changed_defaults(audit, before, false_alarm_rate):
        return False
    copies = copies_in(before, limit)
    if copies_in(audit, limit) > ROUGHLY * copies:
        return False
    # Dependent draws can seem to have a fault of distribution that they lack.
    behaviours, limit = [explain(before), *[Behaviour()] * (copies > 1)], limit_with(copies, limit)
    return all(
        any(surprise_under(audit, case, behaviour) <= limit for behaviour in behaviours)
        or any(_alike(audit, case, before, earlier, limit) for earlier in before.cases)
        for case in audit.cases
    )


def changed_defaults(audit: Audit, before: Audit | None, false_alarm_rate: float) -> str | None:
    """Two audits that are right, or wrong alike, can still differ in which of the declared defaults apply."""
    if not (isinstance(audit, SamplerAudit) and isinstance(before, SamplerAudit)):
        return None
    limit = limit_for(audit, false_alarm_rate)
    limit = limit_with(max(copies_in(each, limit) for each in (audit, before)), limit)
    for case in audit.cases:
        for earlier in (other for other in before.cases if other.sampler == case.sampler):
            now, then = fitting_readings(audit, case, limit), fitting_readings(before, earlier, limit)
            if now and then and not set(now) & set(then):
                return (
                    f"the defaults changed: with {describe(case.sampler)}, the rest now comes from "
                    f"{_origin(now[0])}, and came from {_origin(then[0])}"
                )
    return None


def _origin(sources: tuple[str, ...]) -> str:
    return " and ".join(SOURCES[source] for source in sources) or "no default"


def _kinds(audit: SamplerAudit, limit: float) -> set[str]:
    return {flaw.code for flaw in flaws_beside_draws(audit, limit)}


def _alike(audit: SamplerAudit, case: Trial, before: SamplerAudit, earlier: Trial, limit: float) -> bool:
    """A two-sample test on each token, and on all tokens down to each one."""
    row, old_row = audit.rows[case.row], before.rows[earlier.row]
    if case.sampler != earlier.sampler or row.ids != old_row.ids:
        return False
    logits = {token: old_row.logits[earlier.level(old_row, token)] for token in earlier.tally[0]}
    logits |= {token: row.logits[case.level(row, token)] for token in case.tally[0]}
    tokens = sorted(logits, key=lambda token: -logits[token])
    sizes, shares = (len(case.draws), len(earlier.draws)), []
    for trial in (case, earlier):
        drawn = dict(zip(*trial.tally, strict=True))
        each = np.array([drawn.get(token, 0) for token in tokens]) / len(trial.draws)
        shares.append(np.concatenate([each, each.cumsum()]))
    together = np.average(shares, axis=0, weights=sizes)
    apart = sizes[0] * divergence(shares[0], together) + sizes[1] * divergence(shares[1], together)
    return float(apart.max()) - math.log(2 * len(together)) <= limit
