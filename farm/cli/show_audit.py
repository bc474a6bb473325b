"""The part of `farm show` for a sampler or tokenizer run."""

import math
from dataclasses import asdict
from typing import Any

from farm.cli.output import print_table, say
from farm.store.database import Connection
from farm.store.runs import audit_data
from farm.store.stored_runs import Run
from farm.verdict.audits.behaviour import describe
from farm.verdict.audits.counts import counts_of
from farm.verdict.audits.encoding import decode
from farm.verdict.audits.estimates import agreement, implied_agreement
from farm.verdict.audits.greedy import strays
from farm.verdict.audits.sampler import best_reading
from farm.verdict.audits.tokenizer import describe as describe_difference
from farm.verdict.audits.tokenizer import describe_text, differences, garbled_texts
from farm_workers.audits.fit import surprise
from farm_workers.audits.observations import SamplerAudit, TokenizerAudit, Trial
from farm_workers.audits.steps import expected

_MOST_TOKENS = 5


def details(connection: Connection, run: Run) -> dict[str, Any]:
    audit = decode(run.path, audit_data(connection, run.id))
    if isinstance(audit, TokenizerAudit):
        return {
            "prompt_count": len(audit.prompts),
            "differences": _differences(audit),
            "decoded_count": len(audit.decoded),
            "decoding_differences": [
                {
                    "prompt": one.prompt,
                    "text": describe_text(one),
                    "decoded": one.text,
                    "expected": one.expected,
                }
                for one in garbled_texts(audit)
            ],
        }
    return {
        "samplers": [_case(audit, case) for case in audit.cases],
        "model_defaults": audit.defaults.model,
        "engine_defaults": audit.defaults.engine,
        "seed_draws": len(audit.seeds.first),
        "equal_with_same_seed": _equal(audit.seeds.first, audit.seeds.again),
        "equal_with_other_seed": _equal(audit.seeds.first, audit.seeds.other),
        "equal_beside_unseeded": _equal(audit.seeds.apart, audit.seeds.among_unseeded)
        if audit.seeds.apart
        else None,
        "greedy": [
            {"asked_with": way, "draws": len(trial.draws), "not_likeliest": strays(audit, trial)}
            for way, trial in audit.greedy.items()
        ],
    }


def print_details(details: dict[str, Any]) -> None:
    if "differences" in details:
        say(f"\n{len(details['differences'])} of {details['prompt_count']} prompts differ", "bold")
        for difference in details["differences"]:
            say(difference["text"])
        if count := details["decoded_count"]:
            say(f"\n{len(details['decoding_differences'])} of {count} decoded texts differ", "bold")
        for difference in details["decoding_differences"]:
            say(difference["text"])
        return
    say("\nSamplers", "bold")
    headers = [
        "passed",
        "prompt",
        "position",
        "draws",
        "chance at most",
        "impossible",
        "two agree",
        "implied",
    ]
    print_table(
        headers,
        (
            [_name(case), case["prompt"], case["position"], case["draws"], case["p_value"]]
            + [f"{case[key]:.1%}" for key in ("impossible_share", "agreement", "implied_agreement")]
            for case in details["samplers"]
        ),
    )
    worst = min(details["samplers"], key=lambda case: case["p_value"])
    say(f"\nTokens furthest from their expected count, with {_name(worst)}", "bold")
    print_table(["token", "logit", "draws", "expected"], (count.values() for count in worst["furthest"]))
    say(
        f"\nOf {details['seed_draws']} draws, {details['equal_with_same_seed']} came again "
        f"with the same seed, and {details['equal_with_other_seed']} with another."
    )
    if details["equal_beside_unseeded"] is not None:
        say(f"{details['equal_beside_unseeded']} came again beside requests with no seed.")
    if details["greedy"]:
        say("\nGreedy decoding", "bold")
        print_table(["asked with", "draws", "not the likeliest"], (way.values() for way in details["greedy"]))


def _name(case: dict[str, Any]) -> str:
    return describe(case["settings"], seeded=case["seeded"])


def _case(audit: SamplerAudit, case: Trial) -> dict[str, Any]:
    row, (_, steps) = audit.rows[case.row], best_reading(audit, case)
    implied, counts = expected(row, steps), case.counts(row)
    furthest = sorted(counts_of(audit, case), key=lambda c: -abs(c.draws**0.5 - c.expected**0.5))
    return {
        "settings": case.sampler,
        "seeded": case.seeded,
        "prompt": row.prompt,
        "position": len(row.ids) - 1,
        "draws": len(case.draws),
        "p_value": math.exp(-max(surprise(row, counts, steps, audit.precision), 0.0)),
        "impossible_share": float(counts[~implied.possible].sum()) / len(case.draws),
        "agreement": agreement(case.draws),
        "implied_agreement": implied_agreement(row, implied),
        "furthest": [asdict(count) for count in furthest[:_MOST_TOKENS]],
    }


def _differences(audit: TokenizerAudit) -> list[dict[str, Any]]:
    prompts = {prompt.prompt: prompt for prompt in audit.prompts}
    return [
        {
            "prompt": difference.prompt,
            "position": difference.position,
            "text": describe_difference(audit, difference),
            "ids": prompts[difference.prompt].ids,
            "expected_ids": prompts[difference.prompt].expected,
        }
        for difference in differences(audit)
    ]


def _equal(draws: tuple[int, ...], others: tuple[int, ...]) -> int:
    return sum(one == other for one, other in zip(draws, others, strict=True))
