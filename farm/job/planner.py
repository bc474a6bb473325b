"""From a `Job` to a `Plan`."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from farm.errors import BadInput, FarmError
from farm.job import limits
from farm.job.entries import Job, ModelEntry, PromptEntry, SourceEntry
from farm.job.matrix import path_slots
from farm.job.model_config import Shape, read_shape
from farm.job.prompt_files import built_in_prompts
from farm.job.token_ids import Encoder
from farm.models.folder import Contents
from farm.models.sources import resolve, resolve_gguf
from farm.plan import Cell, Gguf, Model, Plan, Prompt, Reference, Source
from farm_workers import canaries


def plan_job(job: Job) -> Plan:
    """Raises `BadInput` for a fault in the job, and `FarmError` when the hub is needed and out of reach."""
    pin = cache(_pin)
    models, cells, tokens = [], [], 0
    for entry in job.models:
        targets = [t.name for t in job.targets if entry.name in job.target_models.get(t.name, [entry.name])]
        if not targets:
            continue
        source, contents, shape = pin(entry.source)
        reference_source, _, reference_shape = pin(entry.reference.source or entry.source)
        if entry.reference.source and reference_shape.vocab_size != shape.vocab_size:
            raise BadInput(
                f"{entry.reference.source.where}: its vocabulary has {reference_shape.vocab_size:,} tokens, "
                f"and that of {entry.name} has {shape.vocab_size:,}. Name its original model."
            )
        prompts = []
        for prompt in _prompts(job, entry, contents, shape):
            prompts.append(prompt)
            tokens += len(prompt.ids)
            if tokens > limits.TOKENS:
                raise BadInput(
                    f"{entry.source.where}: with this model the prompts pass the limit of "
                    f"{limits.TOKENS:,} tokens in a job. Split the job."
                )
        models.append(
            Model(
                name=entry.name,
                source=source,
                reference=Reference(reference_source, entry.reference.target, entry.reference.chosen),
                prompts=tuple(prompts),
                vocab_size=shape.vocab_size,
                parameters=contents.parameters,
                architecture=shape.architecture,
                routed=shape.routed,
                gguf=_gguf(entry),
            )
        )
        slots = {path: path_slots(path, prompts, shape.stable_length) for path in job.paths}
        cells += [Cell(entry.name, target, path, *slots[path]) for target in targets for path in job.paths]
    file = str(job.file) if job.file else None
    return Plan(job.name, file, tuple(models), job.targets, tuple(cells), job.samplers, job.schedule)


@contextmanager
def _at(where: str) -> Iterator[None]:
    try:
        yield
    except FarmError as error:
        raise type(error)(f"{where}: {error}") from None


def _pin(entry: SourceEntry) -> tuple[Source, Contents, Shape]:
    with _at(entry.where):
        contents = resolve(entry.kind, entry.location, entry.revision)
        source = Source(entry.kind, entry.location, contents.weights_hash, contents.revision)
        return source, contents, read_shape(contents.config)


def _gguf(entry: ModelEntry) -> Gguf | None:
    if entry.gguf is None:
        return None
    with _at(entry.gguf.where):
        return resolve_gguf(entry.gguf.file, entry.gguf.repo, entry.gguf.revision)


def _prompts(job: Job, model: ModelEntry, contents: Contents, shape: Shape) -> Iterator[Prompt]:
    if model.source.kind == "canary":
        yield from _canary_prompts(job, model, shape)
    elif job.prompts is None:
        yield from _built_in_prompts(model, Encoder(contents.folder, shape))
    else:
        yield from _encoded(list(enumerate(job.prompts)), model, Encoder(contents.folder, shape))


def _encoded(entries: list[tuple[int, PromptEntry]], model: ModelEntry, encoder: Encoder) -> Iterator[Prompt]:
    for index, entry in entries:
        with _at(f"{entry.where}: {model.name} cannot score this"):
            yield from encoder.prompts(index, entry)


def _built_in_prompts(model: ModelEntry, encoder: Encoder) -> list[Prompt]:
    """Those that the model can take. The user did not write the others, so they are no fault."""
    prompts, refusals = [], []
    for index, entry in enumerate(built_in_prompts()):
        try:
            prompts += encoder.prompts(index, entry)
        except BadInput as refusal:
            refusals.append(refusal)
    if not prompts:
        raise BadInput(f"{model.source.where}: {model.name} cannot score the built-in prompts: {refusals[0]}")
    return prompts


def _canary_prompts(job: Job, model: ModelEntry, shape: Shape) -> list[Prompt]:
    """The job's ids where they suit the canary, or else the prompts that come with it."""
    entries = [(index, entry) for index, entry in enumerate(job.prompts or ()) if entry.ids]
    try:
        if prompts := list(_encoded(entries, model, Encoder(None, shape))):
            return prompts
    except BadInput:
        # Beside a real model, the ids were written for that one.
        if all(other.source.kind == "canary" for other in job.models):
            raise
    return [Prompt(index, tuple(ids)) for index, ids in enumerate(canaries.prompts(model.source.location))]
