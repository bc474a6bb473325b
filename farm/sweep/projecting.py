"""Projects stored runs onto their references' signatures, and says what each projection may decide."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from farm.engines import WeightFormat, traits
from farm.job import signatures as policy
from farm.logits import as_floats
from farm.measure.listed import spread_out
from farm.measure.projections import Sample, project
from farm.store.baselines import Baseline, in_force
from farm.store.blocks import Blocks
from farm.store.database import Connection, Database
from farm.store.dequantised import dequantised_errors
from farm.store.matrices import RowReader, are_available
from farm.store.signatures import load_signatures, projection_key, prompts_with_signatures, store_projection
from farm.store.stored_runs import Run, RunState, prompts_of
from farm.store.sweep_history import History
from farm.sweep.lineage import earlier_series
from farm.verdict.rules.pairing import Usual, in_common, pair
from farm.verdict.rules.signatures import Signed
from farm_workers.arithmetic import ARITHMETICS
from farm_workers.devices import CPU
from farm_workers.interface import AUDIT_PATHS
from farm_workers.signatures.arrays import HYPOTHESES, SIGNATURES, Arrays

#: Honest runs of a GGUF have up to about this many times the error of their twin.
_SUSPECT = 1.15


def has_logits(run: Run) -> bool:
    return run.state == RunState.SCORED and run.path not in AUDIT_PATHS and run.reference_id is not None


def is_screened(history: History, run: Run) -> bool:
    """Whether signatures may make a regression of the run."""
    if not (has_logits(run) and policy.are_on(history.plan.model(run.model))):
        return False
    return run.precision in policy.SIXTEEN_BITS or _is_suspect(history, run)


def _is_suspect(history: History, run: Run) -> bool:
    """Each quantised file needs signatures of its own. So on a CPU they are sought only for extra error.

    A GPU need not round activations as the twin does, so there the twin's error can hide a fault.
    """
    if traits(run.engine).weights is not WeightFormat.GGUF or not (held := history.dequantised(run)):
        return False
    pairs = pair(dequantised_errors(history.connection, run, held.role), history.rounding(run))
    # A quantised cache has a bias of its own, which could pass for a signature.
    has_plain_cache = not (held.cache or history.likely_cache(run))
    return (
        has_plain_cache
        and pairs is not None
        and (run.device != CPU or float(np.exp(np.median(pairs.log_ratio))) > _SUSPECT)
    )


def signed_by(history: History, run: Run, baselines: list[Baseline]) -> Signed | None:
    if history.plan.model(run.model).signatures is False or not (projection := history.projection(run)):
        return None
    accuses = is_screened(history, run) and projection.whole
    if not accuses or _has_measured_rounding(history, run):
        return Signed(projection, accuses)
    earlier = next(filter(None, map(history.projection, _earlier(history, run, baselines))), None)
    return Signed(projection, earlier is not None, earlier)


def _has_measured_rounding(history: History, run: Run) -> bool:
    """Cutting bits off looks like a wrong scale, so such a run is held only to another of its kind."""
    found = ARITHMETICS.get(str(history.arithmetic(run)))
    return found is not None and not found.cuts


def _earlier(history: History, run: Run, baselines: list[Baseline]) -> list[Run]:
    """Runs that round as this one should. The oldest first, so that no fault creeps in by small steps."""
    series = (*(each.baselines for each in earlier_series(history, run) if each.alike), baselines)
    alike = (b for each in series for b in in_force(run, each) if b.precision == run.precision)
    past = [history.run(b.first_run_id) for b in sorted(alike, key=lambda b: b.first_order)]
    place = (run.engine, run.hardware, run.precision)
    return past + [o for o in history.against(run) if (o.engine, o.hardware, o.precision) == place]


@dataclass(frozen=True)
class Unprojected:
    """A run whose reference has signatures, or hypotheses, that it has not been projected onto."""

    key: str
    pin_id: int
    role: str
    routed: bool
    #: By prompt: the run's logits, and the error that rounding alone gives.
    matrices: dict[int, int]
    honest: dict[int, Usual]


def unprojected(connection: Connection, sweep_id: int, failed: Iterable[int] = ()) -> list[Unprojected]:
    """Of the sweep's screened runs, of the earlier runs that they are held to, and of those that `failed`."""
    history, explained = History(connection, sweep_id), set(failed)
    known = lru_cache(None)(partial(prompts_with_signatures, connection))
    found: dict[str, Unprojected] = {}
    for run in _wanted(history, explained):
        role, pin_id = history.role(run), int(run.reference_id or 0)
        key = projection_key(run, role)
        if key in found or not known(pin_id, role, SIGNATURES):
            continue
        before = history.projection(run)
        tried = known(pin_id, role, HYPOTHESES) if run.id in explained else set()
        if before and (before.trials is not None or not tried):
            continue
        honest = history.rounding(run)
        prompts = {p.prompt_id: p.matrix_id for p in prompts_of(connection, run.id)}
        usable = prompts.keys() & honest.keys() & known(pin_id, role, SIGNATURES)
        matrices = {p: prompts[p] for p in sorted(usable & tried or usable)}
        if matrices and are_available(connection, matrices.values()):
            found[key] = Unprojected(
                key, pin_id, role, run.routed, matrices, {p: honest[p] for p in matrices}
            )
    return sorted(found.values(), key=lambda each: (each.pin_id, each.role))


def _wanted(history: History, failed: set[int]) -> Iterator[Run]:
    # Failed runs come first. Runs with the same logits are projected once, and hypotheses are tried only if
    # the first of them failed.
    yield from (run for run in history.runs if run.id in failed and has_logits(run))
    for run in history.runs:
        if is_screened(history, run):
            yield run
            if not _has_measured_rounding(history, run):
                yield from _earlier(history, run, history.baselines(run))[:1]


def project_all(database: Database, runs: Iterable[Unprojected]) -> None:
    store = Blocks(database)

    @lru_cache(2)
    def load(pin_id: int, role: str, kind: str, prompt_ids: tuple[int, ...]) -> dict[int, Arrays]:
        return database.read(lambda connection: load_signatures(connection, pin_id, role, kind, prompt_ids))

    for run in runs:
        signatures, hypotheses = (
            load(run.pin_id, run.role, kind, tuple(run.matrices)) for kind in (SIGNATURES, HYPOTHESES)
        )
        samples = [
            _sample(store, matrix_id, run.honest[p], signatures[p], hypotheses.get(p))
            for p, matrix_id in run.matrices.items()
        ]
        if projection := project(samples, routed=run.routed):
            database.write(partial(store_projection, key=run.key, projection=projection))


def _sample(store: Blocks, matrix_id: int, honest: Usual, signatures: Arrays, tried: Arrays | None) -> Sample:
    reader = store.database.read(lambda connection: RowReader(connection, matrix_id))
    _, rows = in_common(reader.positions, signatures["positions"])
    positions, tokens = signatures["positions"][rows], signatures["tokens"][rows]
    logits = np.empty(tokens.shape)
    for place, row in enumerate(_rows(store, reader, positions)):
        logits[place] = row[tokens[place]]
    return Sample(logits, rows, np.interp(positions, honest.position, honest.error), signatures, tried)


def _rows(store: Blocks, reader: RowReader, positions: NDArray[np.int64]) -> Iterator[NDArray[np.floating]]:
    """With NaN for each token that a server did not list."""
    layout = reader.layout
    for block_id, rows in reader.locate(positions):
        for row in store.read(block_id)[rows]:
            yield spread_out(row, layout.vocabulary).logprobs if layout.is_listed else as_floats(row)
