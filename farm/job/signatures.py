"""Which models have their signatures worked out, when, and on which prompts."""

from farm.engines import traits
from farm.plan import PlannedModel, Reference
from farm_workers.canaries import zoo
from farm_workers.interface import ONE_CALL_TOKENS

#: The precisions at which rounding can hide a fault that a signature shows.
SIXTEEN_BITS = ("bfloat16", "float16")
#: Signatures take about this many passes of the reference over their prompts, and hypotheses as many again.
PASSES = 50
#: Up to this many parameters, they take a few minutes on one core.
_SMALL = 200_000_000
#: Parameters times tokens: what a small model may spend. A larger one still gets the fewest tokens.
_WORK, _FEWEST_TOKENS = 6e10, 128


def are_possible(model: PlannedModel, reference: Reference) -> bool:
    return model.signatures is not False and can_look_inside(reference)


def can_look_inside(reference: Reference) -> bool:
    """Signatures need this. So does the evidence for flipped experts, which no job can turn off."""
    target = reference.target
    return traits(target.engine).has_signatures and target.dtype in (None, "float64", "float32")


def are_on(model: PlannedModel) -> bool:
    """Whether every 16-bit run is tested with them. If not, they only explain runs that have failed."""
    if model.signatures is not None:
        return model.signatures
    return model.parameters <= _SMALL and not zoo.has(model.name)


def slots_of(model: PlannedModel) -> tuple[int, ...]:
    """The first prompts that fit the budget. If none does, the shortest that the reference takes whole."""
    most = ONE_CALL_TOKENS
    left = most if model.signatures else min(most, max(_FEWEST_TOKENS, _WORK / max(model.parameters, 1)))
    lengths = {slot: len(prompt.ids) for slot, prompt in model.scored.items() if len(prompt.ids) <= most}
    chosen = []
    for slot, length in lengths.items():
        if length <= left:
            chosen.append(slot)
            left -= length
    return tuple(chosen or sorted(lengths, key=lengths.__getitem__)[:1])
