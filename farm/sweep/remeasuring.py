"""Brings stored runs up to date with what their references have worked out since they were scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from farm.drift.distances import measure_matrices
from farm.store import pins
from farm.store.block_cache import BlockCache
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Connection, Database
from farm.store.dequantised import summarise_dequantised
from farm.store.last_night import own_past, subjects
from farm.store.matrices import are_available
from farm.store.measurements import Subject, find_measurement, store_measurement
from farm.store.stored_runs import Run, prompts_of
from farm.store.sweep_history import History
from farm.store.writer import measure_stored
from farm.sweep.projecting import project_all, unprojected


@dataclass(frozen=True)
class _Unmeasured:
    run: Run
    role: str
    #: By prompt: the run's logits, and those of its dequantised weights.
    matrices: dict[int, tuple[int, int]]


def is_behind(connection: Connection, sweep_id: int, failed: Iterable[int] = ()) -> bool:
    unmeasured = _unmeasured(connection, sweep_id) or _uncompared(connection, sweep_id)
    return bool(unmeasured or unprojected(connection, sweep_id, failed))


def catch_up(database: Database, sweep_id: int, failed: Iterable[int] = ()) -> None:
    """Measures quantised runs against their dequantised weights and their past, and projects runs."""
    store = Blocks(database, BlockCache())
    for each in database.read(partial(_unmeasured, sweep_id=sweep_id)):
        for prompt_id, matrices in each.matrices.items():
            ids = [token for token, _ in database.read(partial(prompt_tokens, prompt_id=prompt_id))]
            measure_stored(store, prompt_id, ids, *matrices)
        database.write(partial(summarise_dequantised, run=each.run, role=each.role))
    for subject in database.read(partial(_uncompared, sweep_id=sweep_id)):
        [rows] = measure_matrices(store, [(subject.reference_matrix_id, subject.matrix_id)]).values()
        database.write(partial(store_measurement, subject=subject, measured=rows))
    project_all(database, database.read(partial(unprojected, sweep_id=sweep_id, failed=failed)))


def _uncompared(connection: Connection, sweep_id: int) -> list[Subject]:
    history = History(connection, sweep_id)
    pairs = ((run, past) for run in history.runs if (past := own_past(history, run)))
    return [
        each
        for each in dict.fromkeys(each for pair in pairs for each in subjects(connection, *pair))
        if find_measurement(connection, each) is None
        and are_available(connection, (each.matrix_id, each.reference_matrix_id))
    ]


def _unmeasured(connection: Connection, sweep_id: int) -> list[_Unmeasured]:
    history, found = History(connection, sweep_id), []
    for run in history.runs:
        if run.reference_id and run.dequantised_rms_error is None and (held := history.held(run)):
            exact, twin = (pins.pinned(connection, run.reference_id, r) for r in (held.role, held.twin_role))
            matrices = {
                p.prompt_id: (p.matrix_id, exact[p.prompt_id].matrix_id)
                for p in prompts_of(connection, run.id)
                if p.prompt_id in twin
            }
            if matrices and are_available(connection, (mine for mine, _ in matrices.values())):
                found.append(_Unmeasured(run, held.role, matrices))
    return found
