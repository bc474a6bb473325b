"""Brings stored runs up to date with what their references have worked out since they were scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from farm.store import pins
from farm.store.blocks import Blocks
from farm.store.catalogue import prompt_tokens
from farm.store.database import Connection, Database
from farm.store.dequantised import summarise_dequantised
from farm.store.matrices import are_available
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
    return bool(_unmeasured(connection, sweep_id) or unprojected(connection, sweep_id, failed))


def catch_up(database: Database, sweep_id: int, failed: Iterable[int] = ()) -> None:
    """Measures quantised runs against their dequantised weights, and projects runs onto signatures."""
    store = Blocks(database)
    for each in database.read(partial(_unmeasured, sweep_id=sweep_id)):
        for prompt_id, matrices in each.matrices.items():
            ids = [token for token, _ in database.read(partial(prompt_tokens, prompt_id=prompt_id))]
            measure_stored(store, prompt_id, ids, *matrices)
        database.write(partial(summarise_dequantised, run=each.run, role=each.role))
    project_all(database, database.read(partial(unprojected, sweep_id=sweep_id, failed=failed)))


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
