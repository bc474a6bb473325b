"""Which prompts a model gets: the job's, the built-in ones, or a test model's own."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from unicodedata import is_normalized

from farm.errors import BadInput
from farm.job.entries import Job, ModelEntry, PromptEntry
from farm.job.origin import at
from farm.job.prompt_files import built_in_prompts
from farm.job.token_ids import Encoder
from farm.plan import SEEDED, PlannedPrompt
from farm_workers import canaries
from farm_workers.canaries import mini, zoo
from farm_workers.paths import PATH_TABLE

Numbered = Iterable[tuple[int, PromptEntry]]


def prompts_for(job: Job, model: ModelEntry, encoder: Encoder) -> Iterator[PlannedPrompt]:
    """Those that are scored, and then those that are only tokenised."""
    own = _own(job, model, encoder)
    last = -1
    for prompt in own or _given(job, model, encoder):
        last = prompt.index
        yield prompt
    if any(PATH_TABLE[path].needs_text for path in job.paths) and (own or job.prompts is None):
        texts = [each for each in job.prompts or () if each.text is not None or each.chat]
        fitting = _fitting(enumerate(texts or _hard_texts(model, encoder), last + 1), encoder)
        yield from (replace(prompt, scored=False) for prompt in fitting if prompt.choice is None)


def _hard_texts(model: ModelEntry, encoder: Encoder) -> list[PromptEntry]:
    """For some architectures transformers composes accents, which the farm's own tokenizer does not."""
    ours = model.source.kind in SEEDED and encoder.shape.vocab_size == zoo.VOCABULARY
    return [
        each for each in built_in_prompts("tokenizer") if not ours or is_normalized("NFC", each.text or "")
    ]


def _own(job: Job, model: ModelEntry, encoder: Encoder) -> list[PlannedPrompt]:
    """What a test model scores in place of the job's prompts. Empty if it scores those."""
    if model.source.kind == "mini" and job.prompts is None:
        return _numbered(mini.prompts())
    if model.source.kind != "canary":
        return []
    if job.prompts and all(other.source.kind == "canary" for other in job.models):
        return []
    # The job's prompts are meant for its real models. Their texts would not reach past a canary's windows.
    with suppress(BadInput):
        entries = [(index, each) for index, each in enumerate(job.prompts or ()) if each.ids or each.length]
        if prompts := list(_encoded(entries, model, encoder)):
            return prompts
    name = model.source.location
    return _numbered(canaries.prompts(name) if name in canaries.names() else zoo.prompts())


def _numbered(prompts: list[list[int]]) -> list[PlannedPrompt]:
    return [PlannedPrompt(index, tuple(ids)) for index, ids in enumerate(prompts)]


def _given(job: Job, model: ModelEntry, encoder: Encoder) -> Iterable[PlannedPrompt]:
    if job.prompts is not None:
        return _encoded(enumerate(job.prompts), model, encoder)
    entries = list(enumerate(built_in_prompts()))
    # If none fits, the first one's error says why.
    with at(f"{model.source.where}: {model.name} cannot score the built-in prompts"):
        return _fitting(entries, encoder) or encoder.prompts(*entries[0])


def _encoded(entries: Numbered, model: ModelEntry, encoder: Encoder) -> Iterator[PlannedPrompt]:
    for index, entry in entries:
        with at(f"{entry.where}: {model.name} cannot score this"):
            yield from encoder.prompts(index, entry)


def _fitting(entries: Numbered, encoder: Encoder) -> list[PlannedPrompt]:
    """For prompts that were not written for this model, so that a misfit is no error."""
    prompts = []
    for index, entry in entries:
        with suppress(BadInput):
            prompts += encoder.prompts(index, entry)
    return prompts
