"""What each quantisation of a model costs, measured on the same tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

from farm.errors import BadInput
from farm.measure.positions import Positions
from farm.measure.quality import Contrast, Quality, contrast, quality
from farm.store.database import Connection
from farm.store.pins import load_pin, pinned_prompts
from farm.store.stored_runs import Run, errors_of


@dataclass(frozen=True)
class Cost:
    run: Run
    quality: Quality


@dataclass(frozen=True)
class Ladder:
    """One model's quantisations and precisions on one path, the closest to the reference first."""

    model: str
    path: str
    position_count: int
    costs: Sequence[Cost]
    #: Each cost beside the next.
    contrasts: Sequence[Sequence[Contrast]]
    #: Runs that lack some of the prompts.
    left_out: Sequence[Run]


def ladders(connection: Connection, runs: Sequence[Run], from_position: int) -> Iterator[Ladder]:
    """A checkpoint that was published quantised joins the model that its reference is computed from."""
    pin = cache(partial(load_pin, connection))
    by_source: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        if found := pin(run.reference_id or 0):
            by_source[found.recipe.source.weights_hash].append(run)
    for group in by_source.values():
        yield _ladder(connection, group, from_position)


def _ladder(connection: Connection, runs: Sequence[Run], from_position: int) -> Ladder:
    """The newest quantised run chooses the prompts and the path, which is `prefill` where it has that."""
    lead = max(runs, key=lambda run: (run.precision == "quantised", run.sweep_id, run.path == "prefill"))
    # Hardware and versions hardly move these figures, so of runs with the same settings the newest will do.
    latest = {run.family: run for run in runs if run.path == lead.path}
    tokens = cache(partial(pinned_prompts, connection))

    def by_tokens(run: Run) -> dict[tuple[int, ...], Positions]:
        known = tokens(run.reference_id or 0)
        kept = {
            known[p].ids: rows[rows["position"] >= from_position]
            for p, rows in errors_of(connection, run.id).items()
        }
        return {ids: rows for ids, rows in kept.items() if len(rows)}

    if not (prompts := by_tokens(lead)):
        raise BadInput(f"--from-position: no prompt of run {lead.id} reaches position {from_position}")
    measured, left_out = [], []
    for run in latest.values():
        own = by_tokens(run)
        if all(len(own.get(ids, ())) == len(rows) for ids, rows in prompts.items()):
            rows = [own[ids] for ids in prompts]
            measured.append((Cost(run, quality(rows)), rows))
        else:
            left_out.append(run)
    # A KL of NaN is not equal to itself, and goes last.
    measured.sort(key=lambda each: ((kl := each[0].quality.mean_kl.value) != kl, kl))
    return Ladder(
        lead.model,
        lead.path,
        sum(map(len, prompts.values())),
        [cost for cost, _ in measured],
        [contrast(first, second) for (_, first), (_, second) in pairwise(measured)],
        left_out,
    )
