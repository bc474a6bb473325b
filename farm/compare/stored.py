"""Stored runs as sides, and what their series' history says about noise."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sqlalchemy import Connection, select

from farm.analysis.history import last_good
from farm.compare.alignment import Pair
from farm.compare.judging import located
from farm.compare.measuring import Measured, measure_whole
from farm.compare.noise import FLOAT32, QUANTISED, Limit
from farm.compare.result import CompareResult
from farm.compare.sides import Matrix, Side
from farm.errors import BadInput, FarmError
from farm.logits import Logits
from farm.store import schema
from farm.store.baselines import baselines_of, evidence_of
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Database
from farm.store.matrices import read_matrix
from farm.store.pins import REFERENCE, pinned
from farm.store.records import Run, errors_of, load_run, prompts_of
from farm.store.sweeps import last_judged_order
from farm.verdict.rules.compare import Yardstick, compare
from farm.verdict.rules.pairing import Usual
from farm.verdict.rules.tolerances import critical_z, tolerance_for
from farm.verdict.words import SOUND

#: Two results that each have a series' usual error are √2 times that apart. The rest is headroom.
_SERIES_MARGIN = 2.0


@dataclass(frozen=True)
class StoredRun:
    run: Run
    side: Side
    #: By label.
    prompt_ids: dict[str, int]
    store: Blocks

    @property
    def precision(self) -> str:
        """As `--precision` would name it."""
        return (self.run.precision == "quantised" and self.run.quant) or str(self.run.precision)


def open_run(database: Database, run_id: int) -> StoredRun:
    store = Blocks(database)

    def work(connection: Connection) -> StoredRun:
        run, prompts = load_run(connection, run_id), prompts_of(connection, run_id)
        if run.state != "scored" or not prompts:
            raise BadInput(f"run {run_id} has no logits: {run.cause or f'it is of the {run.path} path'}")
        matrices = []
        for prompt in prompts:
            row = connection.execute(select(schema.matrices).filter_by(id=prompt.matrix_id)).one()
            if not row.available:
                raise FarmError(f"the logits of run {run_id} have been pruned; only their metrics remain")
            ids = tuple(token_id for token_id, _ in prompt_tokens(connection, prompt.prompt_id))
            read = partial(_read, store, prompt.matrix_id)
            matrices.append(Matrix(prompt.label, row.row_count, row.vocabulary, row.dtype, read, ids))
        side = Side(f"run {run_id}", tuple(matrices), is_run=True)
        return StoredRun(run, side, {prompt.label: prompt.prompt_id for prompt in prompts}, store)

    return database.read(work)


def _read(store: Blocks, matrix_id: int) -> Logits:
    return np.concatenate(list(read_matrix(store, matrix_id)))


def series_limit(database: Database, series_id: int) -> Limit:
    records = schema.baseline_records
    query = select(records).filter_by(series_id=series_id).where(records.c.run_count > 0)
    row = database.read(lambda connection: connection.execute(query.order_by(records.c.id.desc())).first())
    if row is None or row.usual_error is None:
        raise BadInput(f"series {series_id} has no baseline; the `baselines` view lists those that have")
    error = top_error = _SERIES_MARGIN * row.usual_error
    if row.precision == "float64":
        return replace(FLOAT32, name=f"series {series_id}")
    if row.precision == "quantised":
        # Most of such a series' error is its weights', which both sides share.
        error, top_error = min(error, QUANTISED.error), min(error, QUANTISED.top_error)
    return Limit(f"series {series_id}", error, top_error, grows=row.precision == "float32")


def can_vouch(a: StoredRun, b: StoredRun | None, measured: Measured) -> bool:
    """Whether B can be held to the baseline of A's series."""
    alike = b is None or (b.precision, b.run.reference_id) == (a.precision, a.run.reference_id)
    # A run that passes by an accepted finding is unlike its baseline.
    sound = a.run.verdict in SOUND and a.run.finding_id is None
    # A run that equals its reference shows no rounding to go by.
    return alike and sound and bool(a.run.rms_error) and not measured.metrics.partial


def by_baseline(a: StoredRun, b: StoredRun | None, pairs: list[Pair], measured: Measured) -> CompareResult:
    """As a sweep would judge B: by its distance from A's reference, against what is usual in A's series."""
    database, run = a.store.database, a.run
    prompt_ids = [a.prompt_ids[pair.a.label] for pair in pairs]
    if b:
        stored = database.read(lambda connection: errors_of(connection, b.run.id))
        errors = {place: stored[b.prompt_ids[pair.b.label]] for place, pair in enumerate(pairs)}
    else:
        references = database.read(
            lambda connection: pinned(connection, int(run.reference_id or 0), REFERENCE)
        )
        errors = {}
        for place, pair in enumerate(pairs):
            assert isinstance(pair.a, Matrix) and isinstance(pair.b, Matrix)
            read = partial(_read, a.store, references[prompt_ids[place]].matrix_id)
            errors[place] = measure_whole(pair.b, replace(pair.a, read=read), len(pair.span))
    usual, spread, name = database.read(lambda connection: _usual(connection, run))
    # Nothing is known of where a file came from.
    alike = b is not None and (b.run.engine, b.run.device) == (run.engine, run.device)
    same_series = b is not None and b.run.series_id == run.series_id
    tolerance = tolerance_for(str(run.precision), alike=alike, history=same_series)
    by_place = {place: usual[prompt_id] for place, prompt_id in enumerate(prompt_ids)}
    yardstick = Yardstick("baseline", name, by_place, tolerance, spread)
    found = compare(errors, yardstick, critical_z(1), routed=run.routed)
    assert found is not None, "neither side has broken rows"
    verdict, reason = "improved" if found.improved else "noise", f"{found.ratio:.2f} times {name}"
    if found.symptom:
        verdict, reason = "regression", located(found.symptom, measured)
    return CompareResult(verdict, reason, name, found.ratio, found.detectable_ratio, measured.metrics)


def _usual(connection: Connection, run: Run) -> tuple[dict[int, Usual], float, str]:
    """The series' baseline as it stands now, with the run's own error for the prompts that it lacks."""
    errors = {prompt_id: [rows] for prompt_id, rows in errors_of(connection, run.id).items()}
    mark, spread, name = last_judged_order(connection), 0.0, f"the error of run {run.id}"
    if baseline := last_good(run, baselines_of(connection, run, mark)):
        evidence = evidence_of(connection, baseline.id, mark)
        errors, spread = errors | evidence.errors, evidence.spread
        name = f"the usual error of series {run.series_id}"
    return {prompt_id: Usual.of(runs) for prompt_id, runs in errors.items()}, spread, name
