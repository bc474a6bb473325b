"""Refuses a job that the disk cannot hold, before any work is done."""

import shutil
from dataclasses import replace
from pathlib import Path

from farm.errors import BadInput
from farm.job.estimate import estimate
from farm.plan import Plan
from farm.store.database import Database
from farm.store.pins import is_pinned


def check_disk(database: Database, plan: Plan) -> None:
    """A server's disk cannot be seen from here, so only SQLite's is checked."""
    if database.file is None:
        return
    needed = estimate(plan).stored_bytes
    free = free_bytes(database.file)
    if needed > free:
        known = database.read(
            lambda connection: tuple(m for m in plan.models if is_pinned(connection, m.source.weights_hash))
        )
        cells = tuple(cell for cell in plan.cells if any(cell.model == model.name for model in known))
        needed -= estimate(replace(plan, models=known, cells=cells)).reference_bytes
    if needed > free:
        raise BadInput(
            f"{plan.file or plan.name}: this job may store {needed / 1e9:,.1f} GB, "
            f"but the disk of {database} has {free / 1e9:,.1f} GB free. "
            "Use fewer or shorter prompts, fewer paths or targets, or `--db` on a larger disk"
        )


def free_bytes(file: Path) -> int:
    return shutil.disk_usage(next(folder for folder in file.parents if folder.exists())).free
