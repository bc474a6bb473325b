"""How large a change must be before it counts, and how sure the rules must be of it.

A change is a regression only when it is significantly larger than a size that honest changes stay
under. The scorecard's harmless runs, all on CPUs, stay within 1.1 times the usual error, but for
float32's growth over a long prompt. The rest of each size is room, set by judgement, for kernels that
the scorecard cannot run.
"""

from dataclasses import dataclass
from statistics import NormalDist

from farm_workers.arithmetic import ARITHMETICS, PLAIN
from farm_workers.interface import PRECISIONS

#: The chance that a sweep of honest runs raises any alarm.
FALSE_ALARM_RATE = 1e-3
#: A generous count of the regions, statistics and yardsticks that one run is tested on.
_TESTS_PER_RUN = 200
#: The last bit of each 16-bit precision, as a share of a value.
LAST_BIT = {"bfloat16": 2.0**-8, "float16": 2.0**-11}
#: The median error that honest results of the same quantised weights stay under, against each other: for
#: whole rows, and for the top few tokens. `farm.compare.noise` says how they were found.
SAME_QUANTISED, SAME_QUANTISED_TOP = 0.26, 0.18
#: Rolling the rounding again moves a run's error by a few percent. With less than this share, it is better.
NO_BETTER = 0.9
#: A row's largest error is 3 to 5.5 times its RMS in honest runs.
PEAK = 5.5


@dataclass(frozen=True)
class Tolerance:
    #: The ratio of errors that an honest change stays under.
    size: float
    #: The scale error that one stays under, as a share of the usual relative error. None: not tested.
    scale: float | None
    #: Whether the error may grow with position, as it does between two float32 forms of RoPE.
    grows: bool = False
    #: Whether both sides are one engine, so that it grows far more slowly over a long prompt.
    alike: bool = False


def tolerance_for_dequantised(*, alike: bool, four_bit_inputs: bool = False) -> Tolerance:
    """`alike`: llama.cpp on a CPU, whose rounding of activations the twin imitates exactly."""
    if four_bit_inputs:
        # Twice such an error is nearly that of random logits. The format prescribes this rounding, and
        # it dwarfs any other, so its makers' layers come within 3% of the twin.
        return Tolerance(1.25, None)
    return Tolerance(1.4 if alike else 2.0, None)


def tolerance_for(precision: str, *, alike: bool, history: bool) -> Tolerance:
    """`alike`: the same engine on the same kind of device. `history`: the same series, too."""
    if precision in ("float64", "float32"):
        # The order of a sum is all of float32's error: two paths of transformers differ by 1.6.
        return Tolerance(2.0 if alike else 4.0, 1.0, grows=True, alike=alike)
    if precision == "quantised":
        # The weights' own error dominates, and has a scale error of its own.
        return Tolerance(1.25, 0.1) if history else Tolerance(1.5 if alike else 2.0, None)
    return Tolerance(1.25 if history else 1.4, 0.03) if alike else Tolerance(2.0, 0.06)


def tolerance_between_like_runs(precision: str, *, same_engine: bool) -> Tolerance:
    """Other paths, hardware and options may use quite different kernels, so only a gross gap counts."""
    # One engine may round the activations of a quantised model where another keeps them in 16 bits.
    if precision == "quantised" and same_engine:
        return Tolerance(2.0, None)
    return Tolerance(5.0, None, grows=precision == "float32")


def critical_z(run_count: int) -> float:
    """Standard errors that a test needs, so that the false-alarm rate holds for the sweep as a whole."""
    return -NormalDist().inv_cdf(FALSE_ALARM_RATE / (_TESTS_PER_RUN * max(run_count, 1)))


@dataclass(frozen=True)
class Twin:
    dtype: str
    #: What its error is multiplied by.
    factor: float = 1.0
    #: The arithmetic that it imitates, unless that is the plain one.
    arithmetic: str | None = None

    @property
    def role(self) -> str:
        return f"{self.dtype} {self.arithmetic}" if self.arithmetic else self.dtype


# A twin is the reference engine run at a lower precision, to show how much error that precision gives.
# If the run's precision is the reference's own, such a twin would be the reference itself, with no error.
# So a twin of another dtype is used, and its error is scaled. The factor includes the square root of 2,
# because the run and the reference each round independently. The keys are the reference's dtype.
_STAND_INS = {
    # transformers keeps norms, softmax and RoPE in float32 even in a float64 model.
    "float64": Twin("float32"),
    # bfloat16 has about 20,000 times float32's error on canaries and 11,000 on distilgpt2. Longer sums
    # add to float32's error alone, since both accumulate in float32, so wider models need more room.
    "float32": Twin("bfloat16", 2**0.5 / 6000),
    # float16 has three more bits than bfloat16.
    "float16": Twin("bfloat16", 2**0.5 / 8),
    "bfloat16": Twin("float16", 2**0.5),
}


def twin_for(precision: str, reference_dtype: str | None) -> Twin | None:
    """None where there is no honest rounding to imitate, as with quantised weights."""
    if precision == "quantised" or reference_dtype not in _STAND_INS:
        return None
    if PRECISIONS.index(precision) > PRECISIONS.index(reference_dtype):
        return Twin(precision)
    return _STAND_INS[reference_dtype]


def imitating_twin(
    precision: str, dtype: str | None, arithmetic: str | None, reference_dtype: str | None
) -> Twin | None:
    """None where the twin of the run's precision does as well. The run holds its values in `dtype`."""
    found = ARITHMETICS.get(str(arithmetic))
    if found is None or arithmetic == PLAIN or twin_for(precision, reference_dtype) != Twin(precision):
        return None
    if found.products == "float32":
        return Twin(precision, arithmetic=arithmetic)
    # Values that are in 16 bits already lose nothing to 16-bit products.
    return Twin("float32", arithmetic=arithmetic) if dtype == "float32" else None
