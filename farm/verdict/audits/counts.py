"""A sampler audit's counts beside those that its logits imply."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from farm.verdict.audits.behaviour import describe
from farm.verdict.audits.sampler import best_reading
from farm_workers.audits.observations import POOLED, Audit, SamplerAudit, Trial
from farm_workers.audits.steps import expected


@dataclass(frozen=True)
class Count:
    token_id: int
    logit: float
    draws: int
    expected: float


def counts_of(audit: SamplerAudit, case: Trial) -> Iterator[Count]:
    """Each token that was drawn or should have been about once, the likeliest first."""
    row = audit.rows[case.row]
    implied = expected(row, best_reading(audit, case)[1]).probabilities * len(case.draws) / row.arrays[1]
    drawn = dict(zip(*case.tally, strict=True))
    due = (
        token for token, count in zip(row.tokens, implied, strict=True) if token != POOLED and count >= 0.5
    )
    for level, token in sorted((case.level(row, token), token) for token in {*drawn, *due}):
        yield Count(token, row.logits[level], drawn.get(token, 0), float(implied[level]))


def count_rows(audit: Audit) -> Iterator[dict[str, Any]]:
    """For the `sampler_counts` view."""
    if isinstance(audit, SamplerAudit):
        for number, case in enumerate(audit.cases):
            row = audit.rows[case.row]
            shared = {"sampler": number, "settings": describe(case.sampler, seeded=case.seeded)}
            where = {"prompt_index": row.prompt, "position": len(row.ids) - 1}
            yield from (shared | where | vars(count) for count in counts_of(audit, case))
