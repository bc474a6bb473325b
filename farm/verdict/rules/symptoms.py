"""What a rule reports when it finds something wrong."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Symptom:
    #: nonfinite, constant, unrelated, precision, size, step, growth, prompts, vocabulary, wild or scale.
    kind: str
    #: In plain words, as the start of a reason.
    text: str
    #: How many times the usual error, where that has a meaning.
    ratio: float | None = None
    #: Where to look first.
    prompt_id: int | None = None
    position: int | None = None


def times(ratio: float) -> str:
    """A ratio to two figures: 1.4, 58, 1,200, 3.1e6."""
    if ratio >= 1e5:
        mantissa, exponent = f"{ratio:.1e}".split("e")
        return f"{mantissa}e{int(exponent)}"
    rounded = float(f"{ratio:.2g}")
    return f"{rounded:,.0f}" if rounded >= 10 else f"{ratio:.2f}" if ratio < 1.5 else f"{rounded:.1f}"
