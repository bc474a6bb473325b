"""`farm drift --by quant`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Any

from farm.cli.output import print_json, print_table, say, size
from farm.drift.overview import precision_of
from farm.drift.quantisations import Ladder, ladders
from farm.measure.quality import Measurement
from farm.store.database import Database
from farm.store.stored_runs import Run
from farm.text import counted, names

_NAMES = {"mean_kl": "KL", "top1_agreement": "top-1", "perplexity_ratio": "perplexity"}


def show_quantisations(database: Database, runs: Sequence[Run], from_position: int, *, as_json: bool) -> None:
    found = database.read(lambda connection: list(ladders(connection, runs, from_position)))
    if as_json:
        print_json({"models": [_as_json(ladder) for ladder in found]})
        return
    for place, ladder in enumerate(found):
        if place:
            say()
        say(f"{ladder.model}: {counted(ladder.position_count, 'token')}, {ladder.path}", "bold")
        print_table(
            ("target", "size", "mean KL", "KL, 99th percentile", "same top token", "perplexity ratio"),
            [
                (
                    cost.run.target,
                    cost.run.weights_bytes and size(cost.run.weights_bytes),
                    _interval(cost.quality.mean_kl, "{:.2g}".format),
                    _interval(cost.quality.p99_kl, "{:.2g}".format),
                    _interval(cost.quality.top1_agreement, "{:.1%}".format),
                    _interval(cost.quality.perplexity_ratio, "{:.3f}".format),
                )
                for cost in ladder.costs
            ],
        )
        say("\nAll are measured against the reference. In brackets are 95% intervals.")
        for note in _notes(ladder):
            say(note)


def _interval(estimate: Measurement, written: Callable[[float], str]) -> str:
    low, high = ("?" if end is None else written(end) for end in (estimate.low, estimate.high))
    return f"{written(estimate.value)} ({low}, {high})"


def _notes(ladder: Ladder) -> Iterator[str]:
    for (first, second), contrasts in zip(pairwise(ladder.costs), ladder.contrasts, strict=True):
        both = f"{first.run.target} and {second.run.target}"
        if unsure := [each for each in contrasts if each.first_is_better is None]:
            figures = " or ".join(
                _NAMES[each.figure]
                + (f" (needs about {float(f'{each.tokens_needed:.1g}'):,.0f})" if each.tokens_needed else "")
                for each in unsure
            )
            yield f"Too few tokens to tell {both} apart by {figures}."
        if contrary := [_NAMES[each.figure] for each in contrasts if each.first_is_better is False]:
            better = f"{second.run.target} is better by {' and '.join(contrary)}"
            yield f"The figures disagree about {both}: {better}."
    for cost in ladder.costs:
        if cost.run.symptoms:
            yield f"{cost.run.target}, run {cost.run.id}: {cost.run.shown}: {cost.run.reason}"
    if ladder.left_out:
        yield f"Left out, having been run on other prompts: {names(run.target for run in ladder.left_out)}."


def _as_json(ladder: Ladder) -> dict[str, Any]:
    return {
        "model": ladder.model,
        "path": ladder.path,
        "position_count": ladder.position_count,
        "quantisations": [
            {"run_id": cost.run.id, "target": cost.run.target, "quant": precision_of(cost.run)}
            | {"weights_bytes": cost.run.weights_bytes, "verdict": cost.run.verdict}
            | asdict(cost.quality)
            for cost in ladder.costs
        ],
        "notes": list(_notes(ladder)),
    }
