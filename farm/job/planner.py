"""From a `Job` to a `Plan`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from farm.engines import REFERENCE_PACKAGE, traits
from farm.errors import BadInput
from farm.job.entries import Job, ModelEntry, SourceEntry
from farm.job.long_prompts import kept_positions
from farm.job.miniatures import with_recipes
from farm.job.model_config import Shape, read_shape
from farm.job.model_prompts import prompts_for
from farm.job.origin import at
from farm.job.signatures import are_possible
from farm.job.sources import base_of
from farm.job.targets import with_reader
from farm.job.token_ids import Encoder
from farm.job.traffic import fitted
from farm.models.adapters import holds_adapter, open_adapter
from farm.models.folder import Contents, quantisation
from farm.models.sources import embedding_rows, resolve, resolve_gguf
from farm.plan import (
    Adapter,
    Cell,
    Gguf,
    KnownFault,
    Plan,
    PlannedModel,
    PlannedPrompt,
    PlannedTarget,
    Reference,
    Source,
    content_hash,
)
from farm_workers.checkpoints.formats import input_bits
from farm_workers.paths import PATH_TABLE

#: The tokens of all prompts, summed over the models.
MOST_TOKENS = 20_000_000


def plan_job(job: Job, *, peek: bool = False) -> Plan:
    """Raises `BadInput` for a fault in the job, and `FarmError` when the hub is needed and out of reach.

    With `peek`, no weights are downloaded or hashed. Such a plan is for reading, and cannot be run.
    """
    sources = (source for entry in job.models for source in (entry.source, entry.reference.source) if source)
    miniatures = with_recipes(sources)

    @cache
    def pin(source: SourceEntry) -> tuple[Source, Contents, Shape]:
        return _pin(miniatures.get(source, source), peek)

    models, tokens = [], 0
    cells: list[Cell] = []
    for entry in job.models:
        targets = [t for t in job.targets if entry.name in job.target_models.get(t.name, [entry.name])]
        if not targets:
            continue
        source, contents, shape = pin(entry.source)
        reference = _reference(entry, source, shape, pin(entry.reference.source or entry.source))
        prompts = []
        encoder = Encoder(contents.folder, shape, seeded=source.kind == "canary")
        for prompt in prompts_for(job, entry, encoder):
            prompts.append(_with_kept(prompt, job.keep, shape))
            tokens += len(prompt.ids)
            if tokens > MOST_TOKENS:
                raise BadInput(
                    f"{entry.source.where}: with this model the prompts pass the limit of "
                    f"{MOST_TOKENS:,} tokens in a job. Split the job."
                )
        models.append(
            PlannedModel(
                name=entry.name,
                source=source,
                reference=reference,
                prompts=tuple(prompts),
                vocab_size=shape.vocab_size,
                parameters=contents.parameters,
                architecture=shape.architecture,
                routed=shape.routed,
                widths=shape.widths,
                gguf=_gguf(entry, peek),
                signatures=job.signatures,
                quantisation=contents.quantisation,
                input_bits=input_bits(quantisation(contents.config, contents.folder) or {}),
            )
        )
        if job.traffic:
            models[-1] = replace(models[-1], traffic=fitted(job.traffic, models[-1], encoder))
        if job.signatures and not are_possible(models[-1], models[-1].reference):
            raise BadInput(
                f"{entry.source.where}: `signatures: true` needs a reference of transformers in float64 or "
                "float32. Change the reference, or remove `signatures`."
            )
        cells += _cells(job, entry.name, targets, prompts, shape)
    file = str(job.file) if job.file else None
    known = _known(job, {model.name for model in models})
    return Plan(job.name, file, tuple(models), job.targets, tuple(cells), job.samplers, job.schedule, known)


def _reference(
    entry: ModelEntry, source: Source, shape: Shape, pinned: tuple[Source, Contents, Shape]
) -> Reference:
    """`source` and `shape` are the model's, and `pinned` is what its reference is computed from."""
    reference_source, contents, reference_shape = pinned
    if source.adapter and not reference_source.adapter:
        reference_source = _adapted(reference_source, source.adapter)
    if entry.reference.source and reference_shape.vocab_size != shape.vocab_size:
        raise BadInput(
            f"{entry.reference.source.where}: its vocabulary has {reference_shape.vocab_size:,} tokens, "
            f"and that of {entry.name} has {shape.vocab_size:,}. Name its original model."
        )
    target, chosen, method = entry.reference.target, entry.reference.chosen, contents.quantisation
    if target.packages == (REFERENCE_PACKAGE,):
        # A chosen reference is pinned under a hash of its packages, which for these two had that library.
        target = with_reader(target, "compressed-tensors" if chosen and method in ("fp8", "awq") else method)
    return Reference(reference_source, target, chosen, method)


def _cells(
    job: Job, model: str, targets: Sequence[PlannedTarget], prompts: list[PlannedPrompt], shape: Shape
) -> Iterator[Cell]:
    slots = {path: _path_slots(path, prompts, shape.stable_length) for path in job.paths}
    for target in targets:
        own = dict(slots)
        if traits(target.engine).generates_freely and ("generate" in own or not job.paths_named):
            # A server continues a text or a chat, so it takes the same prompts as the tokenizer path.
            worded = tuple(
                slot for slot in _path_slots("tokenizer", prompts, None)[0] if prompts[slot].scored
            )
            own["generate"] = worded, None if worded else "there are no text or chat prompts to continue"
        yield from (Cell(model, target.name, path, *chosen) for path, chosen in own.items())


def _known(job: Job, models: set[str]) -> tuple[KnownFault, ...]:
    """Only what is said of the job's own models is stored with its plan."""
    own = (replace(fault, shows=tuple(s for s in fault.shows if s.model in models)) for fault in job.known)
    return tuple(fault for fault in own if fault.shows)


def _with_kept(prompt: PlannedPrompt, keep: int | None, shape: Shape) -> PlannedPrompt:
    """A choice's score needs the row before each of its tokens."""
    kept = kept_positions(len(prompt.ids), keep, shape.windows)
    if kept and prompt.choice_start is not None:
        kept = tuple(sorted({*kept, *range(prompt.choice_start - 1, len(prompt.ids))}))
    return replace(prompt, kept=kept)


def _pin(entry: SourceEntry, peek: bool) -> tuple[Source, Contents, Shape]:
    with at(entry.where):
        named = entry.adapter
        has_adapter, has_weights, commit = (
            (False, True, entry.revision)
            if entry.kind == "gguf"
            else holds_adapter(entry.kind, entry.location, entry.revision)
        )
        entry = replace(entry, revision=commit)
        if has_adapter and named and (named.location != entry.location or not has_weights):
            raise BadInput("its source holds an adapter already. Name the model that it was made from.")
        named = entry if has_adapter else named
        files = named and open_adapter(named.kind, named.location, named.revision, peek)
        if files and has_adapter and not has_weights:
            entry = base_of(files.config, files.folder)
        contents = resolve(entry.kind, entry.location, entry.revision, entry.recipe, peek)
        source = Source(
            entry.kind, entry.location, contents.weights_hash, contents.revision, recipe=entry.recipe
        )
        if named and files:
            source = _adapted(source, Adapter(named.kind, named.location, files.hash, "", files.revision))
        return source, contents, read_shape(contents.config, partial(embedding_rows, source, contents))


def _adapted(base: Source, adapter: Adapter) -> Source:
    whole = content_hash([base.weights_hash, adapter.hash])
    return replace(base, weights_hash=whole, adapter=replace(adapter, base_hash=base.weights_hash))


def _gguf(entry: ModelEntry, peek: bool) -> Gguf | None:
    if entry.gguf is None:
        return None
    with at(entry.gguf.where):
        return resolve_gguf(entry.gguf.file, entry.gguf.repo, entry.gguf.revision, peek)


def _path_slots(
    path: str, prompts: Sequence[PlannedPrompt], stable_length: int | None
) -> tuple[tuple[int, ...], str | None]:
    """The places of the prompts that a path scores, and why it is skipped if there are none."""
    kept = [(slot, each) for slot, each in enumerate(prompts) if each.scored or PATH_TABLE[path].needs_text]
    reason = None
    if PATH_TABLE[path].is_audit:
        kept = [(slot, prompt) for slot, prompt in kept if prompt.choice is None]
    if PATH_TABLE[path].needs_text:
        kept = [(slot, prompt) for slot, prompt in kept if prompt.text is not None or prompt.chat]
        reason = "there are no text or chat prompts to tokenise"
    elif not PATH_TABLE[path].whole_length and stable_length is not None:
        kept = [(slot, prompt) for slot, prompt in kept if len(prompt.ids) <= stable_length]
        reason = (
            f"every prompt is longer than {stable_length} tokens, "
            "past which this model's RoPE depends on the total length by design"
        )
    return tuple(slot for slot, _ in kept), None if kept else reason
