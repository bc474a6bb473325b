"""Pinned references, and their twins."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, select

from farm.plan import PlannedPrompt, Reference, content_hash
from farm.store.catalogue import load_facts
from farm.store.columns import now
from farm.store.rows import insert_missing, insert_one, select_fields
from farm.store.schema import matrices, pinned_logits, pins, prompts, runs
from farm.store.writer import Stored
from farm.verdict.rules.tolerances import Twin

#: The role of a reference's own logits. A twin's role is its dtype, and then any arithmetic that it imitates.
#: `dequantised_role` names the reference on a run's quantised weights. Its twin adds a colon and that role.
REFERENCE = "reference"
_DEQUANTISED = "dequantised-"

#: The request of a job that names no reference, and that of a replacement that is not ready yet.
DEFAULT, DRAFT = "default", "draft"

#: What decides a reference's logits. Where and how patiently it runs may change freely.
DECISIVE = ("engine", "dtype", "quant", "device", "gpus", "options", "packages", "python", "env")

RECIPE = TypeAdapter(Reference)


@dataclass(frozen=True)
class Pin:
    id: int
    weights_id: int
    request: str
    generation: int
    model: str
    #: With its dtype and exact packages filled in, so that later prompts are scored the same way.
    recipe: Reference


@dataclass(frozen=True)
class PinnedLogits:
    """What a reference or one of its twins gave for one prompt."""

    prompt_id: int
    matrix_id: int
    #: A twin's errors against the reference. None for the reference itself.
    measurement_id: int | None
    software_id: int
    hardware: str


def dequantised_role(weights_hash: str) -> str:
    return _DEQUANTISED + weights_hash[:32]


def base_of(role: str | None) -> str | None:
    """The role that these logits are measured against. A run has no role, and a reference no base."""
    base, colon, _ = (role or "").partition(":")
    if base == REFERENCE or (base.startswith(_DEQUANTISED) and not colon):
        return None
    return base if colon else REFERENCE


def request_of(reference: Reference) -> str:
    if not reference.chosen:
        return DEFAULT
    # Listing a value as harmless changes how it is stored, and not which reference is meant.
    target = replace(reference.target, harmless=()).hidden()
    return content_hash([reference.source.weights_hash, [target[name] for name in DECISIVE]])


def pin_in_force(connection: Connection, weights_id: int, request: str) -> Pin | None:
    query = select(pins).filter_by(weights_id=weights_id, request=request).order_by(pins.c.generation.desc())
    row = connection.execute(query.limit(1)).first()
    return _pin(row) if row else None


def load_pin(connection: Connection, pin_id: int) -> Pin | None:
    row = connection.execute(select(pins).filter_by(id=pin_id)).first()
    return _pin(row) if row else None


def add_pin(
    connection: Connection, weights_id: int, request: str, model: str, recipe: Reference, **why: str
) -> Pin:
    """Put a new pin in force. The caller holds the exclusive lock."""
    current = pin_in_force(connection, weights_id, request)
    generation = current.generation + 1 if current else 1
    key = {"weights_id": weights_id, "request": request, "generation": generation}
    pin_id = insert_one(connection, pins, **key, model=model, recipe=recipe.hidden(), pinned_at=now(), **why)
    return Pin(pin_id, weights_id, request, generation, model, recipe)


def amend_unused_pin(connection: Connection, pin: Pin, recipe: Reference) -> bool:
    """Replace a recipe that has never produced logits, so that one that cannot work does not stick."""
    used = select(pinned_logits.c.prompt_id).filter_by(reference_id=pin.id).exists()
    update = pins.update().filter_by(id=pin.id).where(~used).values(recipe=recipe.hidden())
    return bool(connection.execute(update).rowcount)


def pinned(connection: Connection, pin_id: int, role: str) -> dict[int, PinnedLogits]:
    """What a reference, or one of its twins, has scored, by prompt."""
    query = select_fields(PinnedLogits, pinned_logits).filter_by(reference_id=pin_id, role=role)
    return {row.prompt_id: PinnedLogits(*row) for row in connection.execute(query)}


def pin_logits(
    connection: Connection, pin_id: int, role: str, scored: Iterable[Stored], software_id: int, hardware: str
) -> None:
    """The first logits for a prompt stay, whoever computes them again."""
    shared = {"reference_id": pin_id, "role": role, "software_id": software_id, "hardware": hardware}
    insert_missing(connection, pinned_logits, [shared | asdict(stored) for stored in scored])


def put_in_force(connection: Connection, draft: Pin, old: Pin) -> None:
    update = pins.update().filter_by(id=draft.id)
    connection.execute(update.values(request=old.request, generation=old.generation + 1))


def pinned_prompts(connection: Connection, pin_id: int) -> dict[int, PlannedPrompt]:
    """The token ids and kept positions of each prompt that a reference has scored, by prompt id."""
    query = select(prompts.c.id, prompts.c.ids, matrices.c.positions)
    query = query.select_from(pinned_logits.join(prompts).join(matrices)).order_by(prompts.c.id)
    rows = connection.execute(
        query.where(pinned_logits.c.reference_id == pin_id, pinned_logits.c.role == REFERENCE)
    )
    return {
        prompt_id: PlannedPrompt(index, tuple(ids), kept=kept and tuple(kept))
        for index, (prompt_id, ids, kept) in enumerate(rows)
    }


def imitations(connection: Connection, pin_id: int) -> list[Twin]:
    """A reference's twins that imitate an arithmetic."""
    roles = connection.scalars(select(pinned_logits.c.role).distinct().filter_by(reference_id=pin_id))
    parts = (role.partition(" ") for role in sorted(roles) if base_of(role) == REFERENCE)
    return [Twin(dtype, arithmetic=arithmetic) for dtype, _, arithmetic in parts if arithmetic]


def precisions_measured(connection: Connection, pin_id: int) -> set[str]:
    """The precisions of the runs that use a reference."""
    query = select(runs.c.precision).distinct().filter_by(reference_id=pin_id)
    return set(connection.scalars(query.where(runs.c.precision.is_not(None))))


@dataclass(frozen=True)
class PinSummary:
    """A line of `farm reference list`."""

    reference_id: int
    model: str
    in_force: bool
    engine: str
    engine_version: str | None
    dtype: str | None
    prompts: int
    pinned_at: datetime
    pinned_by: str | None
    reason: str | None


def list_pins(connection: Connection) -> list[PinSummary]:
    rows = connection.execute(select(pins).where(pins.c.request != DRAFT).order_by(pins.c.id)).all()
    in_force = {(row.weights_id, row.request): row.id for row in sorted(rows, key=lambda row: row.generation)}
    listed = []
    for row in rows:
        scored = list(pinned(connection, row.id, REFERENCE).values())
        software = load_facts(connection, scored[0].software_id) if scored else {}
        listed.append(
            PinSummary(
                reference_id=row.id,
                model=row.model,
                in_force=in_force[row.weights_id, row.request] == row.id,
                engine=row.recipe["target"]["engine"],
                engine_version=software.get("engine_version"),
                dtype=row.recipe["target"]["dtype"],
                prompts=len(scored),
                pinned_at=row.pinned_at,
                pinned_by=row.pinned_by,
                reason=row.reason,
            )
        )
    return listed


def _pin(row: Row[Any]) -> Pin:
    recipe = RECIPE.validate_python(row.recipe)
    return Pin(row.id, row.weights_id, row.request, row.generation, row.model, recipe)
