"""Is part of the error the signature of a known fault, and does that fault account for all of it?

Rounding has no reason to line up with a signature, so this sees faults that hardly add to the error.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from farm.measure.projections import Projection
from farm.verdict.rules.symptoms import Kind, Symptom
from farm.verdict.rules.tolerances import LAST_BIT
from farm_workers.signatures.arrays import ROLLS, Slight

#: One token's logit, which is tested beside the signatures where the vocabulary is small.
OFFSET = "one token"
#: The least limit on z. The scorecard gives the largest z of its harmless runs.
_LEAST_Z = 6.0
#: However exact a run is, its rounding is taken to be at least this share of the twin's.
_TWIN_SHARE = 0.5
#: Below these, a change is one that honest engines make by rounding a constant. The scales' are multiples
#: of the precision's last bit.
_SMALLEST: dict[str, float] = {Slight.ROPE_BASE: 5e-4, Slight.ROPE_SCALE: 1e-5, Slight.EPSILON: 0.1}
_SCALES = (Slight.ATTENTION_SCALE, Slight.LOGIT_SCALE)
#: Beside quantised weights, activations are rounded to 8-bit integers.
_LAST_BITS = LAST_BIT | {"quantised": 2.0**-7}
#: A fault accounts for a run if it leaves no more than this many times the twin's error, and this share of
#: its own effect, since that is not quite in proportion to its size.
_HONEST, _CURVED = 1.2, 0.5
#: Another signature still stands, once a fault is taken out, at this z and this share of the fault's effect.
_STANDING_Z, _STANDING_SHARE = 4.0, 0.15
#: A hypothesis matches if it leaves at most this share of the error, and this many times rounding's.
_LEFT, _MISFIT = 0.6, 2.5
#: A negative size of these has no meaning.
_ONE_WAY = (Slight.LOGIT_CAP, Slight.BFLOAT16_FREQUENCIES, Slight.FLOAT16_FREQUENCIES)
_MOST_NAMED = 2


@dataclass(frozen=True)
class Fit:
    """One signature, fitted to the error by itself."""

    signature: str
    size: float
    #: How far rounding alone would move the size.
    spread: float
    #: The share of the error that is left without it.
    left: float

    @property
    def z(self) -> float:
        return abs(self.size) / self.spread


@dataclass(frozen=True)
class Signed:
    """What the signatures have to say about a run."""

    projection: Projection
    #: Whether they may make it a regression. If not, they only explain one.
    accuses: bool = False
    #: Where rounding has not been measured: an earlier run of the series, from which a fit must also differ.
    earlier: Projection | None = None


def critical_t(rate: float) -> float:
    """The spread is estimated from the rolls, so z follows Student's t. This is Wallace's formula for it."""
    normal = NormalDist().inv_cdf(rate / 2 / (len(Slight) + 1))
    return max(_LEAST_Z, math.sqrt(ROLLS * math.expm1(normal**2 / (ROLLS - 0.5))))


def fits(projection: Projection) -> list[Fit]:
    """The clearest first."""
    products, chance = np.array(projection.products), np.array(projection.chance)
    total, found = products[0, 0], []
    for k, name in enumerate(projection.names, 1):
        if products[k, k] > 0 and chance[k - 1, k - 1] > 0 and total > 0:
            size = products[0, k] / products[k, k]
            left = max(total - size * products[0, k], 0.0)
            spread = math.sqrt(chance[k - 1, k - 1] * _noise(projection, left)) / products[k, k]
            found.append(Fit(name, float(size), spread, math.sqrt(left / total)))
    if (offset := projection.offset) and offset.size and offset.z:
        found.append(Fit(OFFSET, offset.size, abs(offset.size) / offset.z, offset.left))
    return sorted(found, key=lambda fit: -fit.z)


def accusation(signed: Signed, precision: str | None, rate: float) -> Symptom | None:
    if not signed.accuses:
        return None
    standing = _standing(signed.projection, precision, rate)
    if signed.earlier:
        before = {fit.signature: fit for fit in fits(signed.earlier)}
        standing = [fit for fit in standing if _differs(fit, before.get(fit.signature), rate)]
    if not standing:
        return None
    fit = standing[0]
    text = f"a slight fault, {fit.z:.0f} standard errors from what rounding gives"
    return Symptom(Kind.SIGNATURE, text, signature=fit.signature, size=fit.size)


def may_have_cause(symptom: Symptom) -> bool:
    return symptom.kind.general in (Kind.SIZE, Kind.SIGNATURE, Kind.SCALE, Kind.VOCABULARY)


def with_cause(symptom: Symptom, projection: Projection, precision: str | None, rate: float) -> Symptom:
    """Names the fault that accounts for the error. When nothing fits, it names nothing."""
    if not may_have_cause(symptom):
        return symptom
    slight = [fit for fit in _standing(projection, precision, rate) if _accounts(projection, fit)]
    causes = {as_if(fit, projection): fit.left for fit in slight}
    causes |= {name: projection.trials[name].left for name in matching(projection) if projection.trials}
    # A cause that leaves twice as much of the error as another does is the worse account.
    best = min(causes.values(), default=0.0)
    named = [name for name in sorted(causes, key=causes.__getitem__) if causes[name] <= 2 * best]
    if not named:
        return symptom
    # A fit and a hypothesis may give two sizes for one thing.
    by_subject: dict[str, str] = {}
    for name in named:
        by_subject.setdefault(name.partition(" were ")[0], name)
    cause = f"as if {', or '.join(list(by_subject.values())[:_MOST_NAMED])}"
    if slight and as_if(slight[0], projection) in named:
        symptom = replace(symptom, signature=slight[0].signature, size=slight[0].size)
    # A scale error is described as one already.
    said = symptom.kind == Kind.SCALE and symptom.signature == Slight.LOGIT_SCALE
    return replace(symptom, cause=cause, text=symptom.text if said else f"{symptom.text}, {cause}")


def matching(projection: Projection) -> Iterator[str]:
    """The hypotheses under which the reference gives the run's logits."""
    for name, trial in (projection.trials or {}).items():
        if trial.left <= _LEFT and trial.misfit <= _MISFIT:
            yield name


def _noise(projection: Projection, left: float) -> float:
    return max(left, _TWIN_SHARE**2 * projection.honest, 1e-300)


def _standing(projection: Projection, precision: str | None, rate: float) -> list[Fit]:
    smallest: dict[str, float] = _SMALLEST | dict.fromkeys(_SCALES, _LAST_BITS.get(str(precision), 0.0))
    return [
        fit
        for fit in fits(projection)
        if fit.z > critical_t(rate) and abs(fit.size) > smallest.get(fit.signature, 0.0)
    ]


def _differs(fit: Fit, before: Fit | None, rate: float) -> bool:
    if before is None:
        return False
    return abs(fit.size - before.size) > critical_t(rate) * math.hypot(fit.spread, before.spread)


def _accounts(projection: Projection, fit: Fit) -> bool:
    """Whether what is left without the fault is rounding, with no other signature standing in it."""
    products, chance = np.array(projection.products), np.array(projection.chance)
    left = fit.left**2 * products[0, 0]
    effect = products[0, 0] - left
    if left > _HONEST**2 * projection.honest + _CURVED**2 * effect:
        return False
    if fit.signature == OFFSET:
        return True
    if fit.size < 0 and fit.signature in _ONE_WAY:
        return False
    k = projection.names.index(fit.signature)
    for other in set(range(len(chance))) - {k}:
        # The other signature, less its likeness to this one.
        mix = np.zeros(len(chance))
        mix[other], mix[k] = 1, -products[other + 1, k + 1] / products[k + 1, k + 1]
        allowed = _STANDING_Z**2 * (mix @ chance @ mix) * _noise(projection, left)
        allowed += _STANDING_SHARE**2 * effect * (mix @ products[1:, 1:] @ mix)
        if (mix @ products[0, 1:]) ** 2 > allowed > 0:
            return False
    return True


def as_if(fit: Fit, projection: Projection) -> str:
    """Completes "as if"."""

    def factor(value: float) -> str:
        """With two figures of its distance from 1, and none that the fit cannot tell."""
        figures = min(1 - math.floor(math.log10(abs(value - 1) or 1)), -math.floor(math.log10(fit.spread)))
        return f"{value:.{max(figures, 0 if value > 3 else 1, 2 * (abs(value - 1) < 0.2))}f}"

    size = fit.size
    if fit.signature == OFFSET:
        assert projection.offset is not None
        return f"the logit of token {projection.offset.token} were off by {size:+.2g}"
    match Slight(fit.signature):
        case Slight.ROPE_BASE:
            return f"the RoPE base were {factor(math.exp(min(size, 50)))} times the config's"
        case Slight.ROPE_SCALE:
            return f"RoPE's frequencies were scaled by {factor(1 + size)}"
        case Slight.BFLOAT16_FREQUENCIES | Slight.FLOAT16_FREQUENCIES:
            return f"RoPE's frequencies were rounded to {fit.signature.split()[0]}"
        case Slight.EPSILON:
            if size < -0.8:
                return "the norms' epsilon were far smaller than the config's"
            return f"the norms' epsilon were {factor(1 + size)} times the config's"
        case Slight.ATTENTION_SCALE:
            return f"attention scores were scaled by {factor(1 + size)}"
        case Slight.FIRST_TOKEN:
            return f"the first token's attention score were off by {size:+.2g}"
        case Slight.LOGIT_SCALE:
            return f"the logits were scaled by {factor(1 + size)}"
        case Slight.LOGIT_CAP:
            if size <= 0:
                return "the logits were stretched, and not capped"
            return f"the logits were capped at {float(f'{size**-0.5:.2g}'):g}"
