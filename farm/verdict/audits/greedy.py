"""Whether greedy decoding takes the likeliest token, however it is asked for."""

import numpy as np

from farm.verdict.audits.outcome import Flaw
from farm_workers.audits.fit import SLACK
from farm_workers.audits.observations import SamplerAudit, Trial
from farm_workers.audits.steps import Steps, expected


def greedy_faults(audit: SamplerAudit) -> list[Flaw]:
    return [
        Flaw(
            f"not greedy with {way}",
            f"decoding is not greedy with {way}: "
            f"{wrong} of {len(trial.draws)} draws are not the likeliest token",
        )
        for way, trial in sorted(audit.greedy.items())
        if (wrong := strays(audit, trial))
    ]


def strays(audit: SamplerAudit, trial: Trial) -> int:
    """Draws that are not the likeliest token, with or without a penalty that may apply, ties allowed."""
    # A setting such as `logit_bias` may rightly put another token first, but always the same one.
    if audit.unmodelled and len(set(trial.draws)) == 1:
        return 0
    row = audit.rows[trial.row]
    sources = (trial.sampler, *audit.defaults.readings().values())
    steps = {Steps(temperature=0, repetition_penalty=each.get("repetition_penalty", 1.0)) for each in sources}
    likeliest = np.any([expected(row, each, SLACK[audit.precision]).possible for each in steps], axis=0)
    return int(trial.counts(row)[~likeliest].sum())
