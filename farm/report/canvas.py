"""Matplotlib figures as inline SVG that has classes in place of colours, so the page's theme applies."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

WIDTH, HEIGHT = 400, 170
#: Room for the labels: left, right, top and bottom.
_MARGINS = (44, 10, 20, 20)
PLOT_WIDTH = WIDTH - _MARGINS[0] - _MARGINS[1]

_SETTINGS = {"path.simplify_threshold": 0.4, "path.snap": False}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
#: Starts the `gid` of an artist whose group gets a class.
CLASS = "class:"
_KEPT = ("d", "x", "y")
_LINK = "{http://www.w3.org/1999/xlink}href"


class Canvas:
    """One figure serves every chart, since making its axes takes longer than drawing on them."""

    def __init__(self) -> None:
        left, right, top, bottom = _MARGINS
        self._figure = Figure(figsize=(WIDTH / 72, HEIGHT / 72), dpi=72, frameon=False)
        box = (left / WIDTH, bottom / HEIGHT, 1 - (left + right) / WIDTH, 1 - (top + bottom) / HEIGHT)
        self.axes = self._figure.add_axes(box)
        self.axes.set_axis_off()
        self._numbers = count()
        self._texts: list[ElementTree.Element] = []

    def text(self, name: str, across: float, up: float, text: str, anchor: str) -> None:
        """The browser lays it out. Matplotlib would take longer over that than over all the shapes."""
        left, _, top, bottom = _MARGINS
        x, y = left + across * PLOT_WIDTH, HEIGHT - bottom - up * (HEIGHT - top - bottom)
        group = ElementTree.Element("g", {"class": name})
        ElementTree.SubElement(
            group, "text", {"x": f"{x:.1f}", "y": f"{y:.1f}", "text-anchor": anchor}
        ).text = text
        self._texts.append(group)

    def take(self, description: str) -> Markup:
        """What has been drawn, which is then wiped."""
        written = io.BytesIO()
        FigureCanvasSVG(self._figure).print_svg(written, metadata=_NO_METADATA)  # type: ignore[no-untyped-call]
        for artist in (*self.axes.lines, *self.axes.patches):
            artist.remove()
        svg = ElementTree.Element("svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img")
        svg.attrib |= {"class": "chart", "aria-label": description}
        prefix = f"c{next(self._numbers)}"
        for group in ElementTree.fromstring(written.getvalue()).iter():
            if (name := group.get("id", "")).startswith(CLASS):
                _copy(group, ElementTree.SubElement(svg, "g", {"class": name.removeprefix(CLASS)}), prefix)
        svg.extend(self._texts)
        self._texts = []
        return Markup(ElementTree.tostring(svg, encoding="unicode"))


@contextmanager
def canvas() -> Iterator[Canvas]:
    """The same whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _SETTINGS]):
        yield Canvas()


def _copy(source: ElementTree.Element, target: ElementTree.Element, prefix: str) -> None:
    """Shapes alone. The page's security policy allows no `style` attribute."""
    for child in source:
        tag = child.tag.rpartition("}")[2]
        if tag == "g":
            _copy(child, target, prefix)
            continue
        copy = ElementTree.SubElement(target, tag, {k: _short(v) for k, v in child.items() if k in _KEPT})
        if name := child.get("id"):
            copy.set("id", prefix + name[:6])
        if link := child.get(_LINK):
            copy.set("href", f"#{prefix}{link[1:7]}")
        _copy(child, copy, prefix)


def _short(numbers: str) -> str:
    return " ".join(re.sub(r"(\.\d)\d+", r"\1", numbers).split())
