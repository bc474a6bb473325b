"""Measures one run's stored logits against another's, beside what their baselines predict."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from farm.drift.pairs import Pair, like_groups
from farm.measure.listed import measure_listed
from farm.measure.positions import Positions, blank, summarise
from farm.store.baselines import baselines_of, evidence_of, last_good
from farm.store.block_cache import BlockCache
from farm.store.blocks import Blocks
from farm.store.database import Connection, Database
from farm.store.matrices import RowReader, are_available, layout_of, row_positions
from farm.store.pairs import Distance, store_distances
from farm.store.stored_runs import Run, prompts_of
from farm.store.sweeps import last_judged_order

#: The ids of A's and B's matrices for one prompt.
Matrices = tuple[int, int]
#: Each holds a block of every run that is being paired.
_MOST_THREADS = 4


def record_pairs(database: Database, pairs: Sequence[Pair]) -> None:
    for batch in filter(None, measure_pairs(database, pairs)):
        database.write(partial(store_distances, distances=list(batch.values())))


def measure_pairs(database: Database, pairs: Sequence[Pair]) -> Iterator[dict[Pair, Distance]]:
    """One batch for each group of like runs.

    A pair is left out if it shares no prompt, or if logits that differ have been pruned.
    """
    blocks = Blocks(database, BlockCache())
    for group in like_groups({pair.a.id: pair.a for pair in pairs}.values()):
        members = {run.id for run in group}
        batch = [pair for pair in pairs if pair.a.id in members]
        shared = database.read(partial(_shared_prompts, pairs=batch))
        by_prompt: dict[int, set[Matrices]] = defaultdict(set)
        for prompts in shared.values():
            for prompt_id, matrices in prompts:
                by_prompt[prompt_id].add(matrices)
        rows: dict[Matrices, Positions] = {}
        for wanted in by_prompt.values():
            rows |= measure_matrices(blocks, wanted)
        yield database.read(partial(_distances, shared=shared, rows=rows))


def _shared_prompts(connection: Connection, pairs: Iterable[Pair]) -> dict[Pair, list[tuple[int, Matrices]]]:
    prompts = cache(partial(prompts_of, connection))
    found = {}
    for pair in pairs:
        theirs = {prompt.prompt_id: prompt.matrix_id for prompt in prompts(pair.b.id)}
        shared = [
            (p.prompt_id, (p.matrix_id, theirs[p.prompt_id]))
            for p in prompts(pair.a.id)
            if p.prompt_id in theirs
        ]
        differing = {each for _, (a, b) in shared if a != b for each in (a, b)}
        if shared and (not differing or are_available(connection, differing)):
            found[pair] = shared
    return found


def measure_matrices(blocks: Blocks, wanted: Collection[Matrices]) -> dict[Matrices, Positions]:
    """For one prompt. It goes block by block, so each is decoded once and memory stays small."""
    read = blocks.database.read
    layouts = {a: read(partial(layout_of, matrix_id=a)) for a, b in wanted if a == b}
    found = {(a, a): blank(row_positions(each.positions, each.row_count)) for a, each in layouts.items()}
    if not (differing := [matrices for matrices in wanted if matrices not in found]):
        return found
    # Imported late: numba takes a second to load, and identical runs do not need it.
    from farm.measure.metrics import measure

    readers = {each: read(partial(RowReader, matrix_id=each)) for each in set().union(*differing)}
    first = readers[differing[0][0]]
    edges = [first.positions[part.start] for part in first.parts[1:]]
    listed = partial(measure_listed, vocabulary=first.layout.vocabulary) if first.layout.is_listed else None

    def between(start: int, stop: float) -> dict[Matrices, Positions]:
        at = {m: r.positions[(r.positions >= start) & (r.positions < stop)] for m, r in readers.items()}
        values = {m: each.read(blocks, at[m], hashed=False) for m, each in readers.items() if len(at[m])}
        measured = dict.fromkeys(differing, blank([]))
        for a, b in differing:
            both, in_a, in_b = np.intersect1d(at[a], at[b], return_indices=True)
            if len(both):
                rows = values[b][in_b], values[a][in_a]
                measured[a, b] = (listed or measure)(*rows, np.full(len(both), -1), both)
        return measured

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        parts = list(pool.map(between, [0, *edges], [*edges, math.inf]))
    return found | {matrices: np.concatenate([part[matrices] for part in parts]) for matrices in differing}


def _distances(
    connection: Connection,
    shared: Mapping[Pair, Sequence[tuple[int, Matrices]]],
    rows: Mapping[Matrices, Positions],
) -> dict[Pair, Distance]:
    mark = last_judged_order(connection)
    runs = {run.id: run for pair in shared for run in (pair.a, pair.b)}
    evidence = {run_id: _evidence(connection, run, mark) for run_id, run in runs.items()}
    found = {}
    for pair, prompts in shared.items():
        measured = np.concatenate([rows[matrices] for _, matrices in prompts])
        summary = summarise(measured)
        # A distance that left out the rows with NaN would make a broken run look close.
        figures = (summary.mean_kl, summary.rms_error, summary.max_abs_diff)
        kl, error, largest = (None, None, None) if summary.nonfinite_count else figures
        found[pair] = Distance(
            pair.hash,
            pair.a.id,
            pair.b.id,
            summary.position_count,
            all(a == b for _, (a, b) in prompts),
            kl,
            error,
            largest,
            int((measured["top_token"] != measured["reference_top_token"]).sum()),
            *_predicted([evidence[pair.a.id], evidence[pair.b.id]], [each for each, _ in prompts]),
        )
    return found


def _evidence(connection: Connection, run: Run, mark: int) -> Mapping[int, list[Positions]]:
    baseline = last_good(run, baselines_of(connection, run, mark))
    return evidence_of(connection, baseline).errors if baseline else {}


def _predicted(
    sides: Sequence[Mapping[int, list[Positions]]], prompt_ids: Sequence[int]
) -> tuple[float | None, float | None]:
    """KL and error. If two sides round independently, their KLs from the reference add, as do variances.

    A side that has no baseline is expected to round as much as the other.
    """
    usual = []
    for side in sides:
        if known := [side[each] for each in prompt_ids if each in side]:
            weights = [len(runs[-1]) for runs in known]
            figures = [
                np.median([(rows["kl"].mean(), (rows["rms_error"] ** 2).mean()) for rows in runs], axis=0)
                for runs in known
            ]
            usual.append(np.average(figures, axis=0, weights=weights))
    if not usual:
        return None, None
    kl, variance = 2 * np.mean(usual, axis=0)
    return float(kl), math.sqrt(variance)
