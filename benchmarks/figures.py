"""A measured figure, and how it is printed."""

from dataclasses import dataclass

HEADER = "| What | Measured | Target | From |\n|---|---|---|---|"


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    #: The measurements that the value comes from.
    source: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        target = ""
        if self.at_most is not None:
            target = f"≤ {self.at_most:g}" + ("" if self.value <= self.at_most else ", **missed**")
        if self.at_least is not None:
            target = f"≥ {self.at_least:g}" + ("" if self.value >= self.at_least else ", **missed**")
        return f"| {self.what} | {_rounded(self.value)} | {target} | {self.source} |"


def ratio(what: str, ours: float, theirs: float, unit: str, at_most: float | None = None) -> Figure:
    return Figure(what, ours / theirs, f"{_rounded(ours)} and {_rounded(theirs)} {unit}", at_most)


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
