"""A reference's signatures and choices of expert, and the projections of runs onto its signatures."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from farm.measure.projections import Projection
from farm.plan import content_hash
from farm.store.rows import insert_missing
from farm.store.schema import judgements, pins, projections, runs, signature_data, weights
from farm.store.stored_runs import Run, RunState
from farm.verdict.rules.routing import Record
from farm.verdict.words import Verdict
from farm_workers.signatures.arrays import FLIPS, MARGINS, Arrays, unpack

_PROJECTION = TypeAdapter(Projection)


def store_signatures(
    connection: Connection, pin_id: int, role: str, kind: str, by_prompt: Mapping[int, bytes]
) -> None:
    def kind_of(data: bytes) -> str:
        # A prompt's flips are measured as runs need them, so it can have several records.
        return f"{kind} {hashlib.sha256(data).hexdigest()[:16]}" if kind == FLIPS else kind

    key = {"reference_id": pin_id, "role": role}
    rows = [key | {"kind": kind_of(data), "prompt_id": p, "data": data} for p, data in by_prompt.items()]
    insert_missing(connection, signature_data, rows)
    if kind == MARGINS:
        _note_routing(connection, pin_id, role)


def _note_routing(connection: Connection, pin_id: int, role: str) -> None:
    """Until a reference has been watched, the model's config is all that says whether it routes."""
    # Older records have no `routed` field. They were made only for models with experts.
    routed = any(
        each.get("routed", True) for each in load_signatures(connection, pin_id, role, MARGINS).values()
    )
    owner = select(pins.c.weights_id).filter_by(id=pin_id).scalar_subquery()
    connection.execute(weights.update().where(weights.c.id == owner).values(routed=bool(routed)))


def load_choices(connection: Connection, pin_id: int, role: str, prompt_id: int) -> list[Record]:
    """A prompt's margins, and its flips as far as they have been measured."""
    kind = signature_data.c.kind
    query = select(signature_data.c.data).filter_by(reference_id=pin_id, role=role, prompt_id=prompt_id)
    query = query.where((kind == MARGINS) | kind.startswith(FLIPS)).order_by(kind)
    return [Record(unpack(data)) for data in connection.scalars(query)]


def flips_asked(connection: Connection, pin_id: int, role: str) -> dict[int, dict[int, float]]:
    """By prompt and position, the widest gap at which a reference has tried other experts."""
    query = select(signature_data.c.prompt_id, signature_data.c.data).filter_by(
        reference_id=pin_id, role=role
    )
    found: dict[int, dict[int, float]] = {}
    for prompt_id, data in connection.execute(query.where(signature_data.c.kind.startswith(FLIPS))):
        widths = found.setdefault(prompt_id, {})
        for position, width in enumerate(unpack(data)["measured"].tolist()):
            if width > widths.get(position, 0.0):
                widths[position] = width
    return found


def unanswered_sweeps(connection: Connection, pin_ids: Iterable[int], most: int) -> list[int]:
    """The latest in which a routed model's run under one of these references has logits, but no answer."""
    query = select(runs.c.sweep_id).distinct().order_by(runs.c.sweep_id.desc()).limit(most)
    query = query.select_from(
        runs.join(judgements, judgements.c.id == runs.c.judgement_id).join(
            weights, weights.c.id == runs.c.weights_id
        )
    )
    unanswered = runs.c.state == RunState.SCORED, judgements.c.verdict == Verdict.ERROR
    return list(
        connection.scalars(query.where(runs.c.reference_id.in_(pin_ids), weights.c.routed, *unanswered))
    )


def prompts_with_signatures(connection: Connection, pin_id: int, role: str, kind: str) -> set[int]:
    query = select(signature_data.c.prompt_id).filter_by(reference_id=pin_id, role=role, kind=kind)
    return set(connection.scalars(query))


def load_signatures(
    connection: Connection, pin_id: int, role: str, kind: str, prompt_ids: Iterable[int] | None = None
) -> dict[int, Arrays]:
    query = select(signature_data.c.prompt_id, signature_data.c.data)
    query = query.filter_by(reference_id=pin_id, role=role, kind=kind)
    if prompt_ids is not None:
        query = query.where(signature_data.c.prompt_id.in_(prompt_ids))
    return {prompt_id: unpack(data) for prompt_id, data in connection.execute(query)}


def projection_key(run: Run, role: str) -> str:
    return content_hash([run.reference_id, role, run.precision, run.logits_hash])


def store_projection(connection: Connection, key: str, projection: Projection) -> None:
    """It replaces one that was made before there were hypotheses to try."""
    if not connection.execute(
        projections.update().filter_by(hash=key).values(data=asdict(projection))
    ).rowcount:
        insert_missing(connection, projections, [{"hash": key, "data": asdict(projection)}])


def load_projection(connection: Connection, key: str) -> Projection | None:
    data = connection.scalar(select(projections.c.data).filter_by(hash=key))
    return data and _PROJECTION.validate_python(data)
