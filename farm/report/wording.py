"""How the page's templates write numbers, times, lists and tokens."""

import math
from collections.abc import Callable, Iterable
from datetime import datetime


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "NaN"
    if math.isinf(value) or value == 0 or 0.01 <= abs(value) < 1000:
        return f"{value:.3g}"
    mantissa, exponent = f"{value:.1e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def percent(share: float) -> str:
    return "NaN" if math.isnan(share) else f"{share:.1%}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 or noun.endswith('s') else 's'}"


def names(values: Iterable[object], most: int = 3) -> str:
    """Each once, and only the first few of many."""
    unique = list(dict.fromkeys(str(value) for value in values if value))
    more = len(unique) - most
    return ", ".join(unique) if more <= 1 else f"{', '.join(unique[:most])} and {more} more"


def visible(token: str) -> str:
    """A token that stands alone, with its white space drawn."""
    return token.replace(" ", "␣").replace("\n", "↵").replace("\t", "⇥")


def unbroken(token: str) -> str:
    """A token among others. A line may break before it, but not after the space that it starts with."""
    return token.replace(" ", "\N{NO-BREAK SPACE}").replace("\n", "↵\n")


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function for function in (number, percent, moment, counted, names, visible, unbroken)
}
