"""A target's `budget`: limits of the user's own on how far it may be from the reference."""

from collections.abc import Iterator, Mapping

from farm.measure.quality import quality
from farm.verdict.rules.pairing import Errors
from farm.verdict.rules.symptoms import Kind, Symptom

#: The only figure whose limit is a least value. The others' is a greatest.
_AT_LEAST = "top1_agreement"


def overspent(errors: Errors, budget: Mapping[str, float]) -> Symptom | None:
    broken = [text for text, kept in _figures(errors, budget) if not kept]
    return Symptom(Kind.BUDGET, f"outside its budget: {', '.join(broken)}") if broken else None


def spent(errors: Errors, budget: Mapping[str, float]) -> str:
    """For the reason of a run that kept to its budget."""
    return f"within its budget: {', '.join(text for text, _ in _figures(errors, budget))}"


def _figures(errors: Errors, budget: Mapping[str, float]) -> Iterator[tuple[str, bool]]:
    """Each limited figure in words, and whether it keeps to its limit. One that is NaN does not."""
    if not (errors and budget):
        return
    found = quality(list(errors.values()))
    for name, limit in sorted(budget.items()):
        value = getattr(found, name).value
        word, kept = ("least", value >= limit) if name == _AT_LEAST else ("most", value <= limit)
        yield f"{name} is {value:.4g} (at {word} {limit:g})", kept
