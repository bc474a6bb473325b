"""The `logit_snapshot` fixture. pytest loads this at every start, so it imports nothing else until used."""

import hashlib
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from farm.results import CompareResult

_FLAG = "--update-logit-snapshots"
_PLAIN_NAME = re.compile(r"[\w.\[\]-]{1,120}", re.ASCII)


class InconclusiveSnapshot(UserWarning):
    """The values may or may not have drifted: there is too little to tell by."""


class LogitSnapshot:
    """Holds a test's logits or top-k data to those that it saved earlier."""

    def __init__(self, folder: Path, test: str, *, update: bool) -> None:
        self._folder, self._test, self._update = folder, test, update
        self._used: set[str] = set()

    def __call__(
        self, values: Any, *, precision: str, name: str | None = None, routed: bool = False
    ) -> "CompareResult":
        """Fail if `values` differ from the snapshot by more than rounding at `precision` explains."""
        __tracebackhide__ = True
        from farm.compare.comparison import compare_logits
        from farm.compare.sources import find_snapshot, save_snapshot
        from farm.errors import BadInput

        stem = self._stem(name)
        try:
            if self._update:
                result = compare_logits(values, values, precision=precision)
                if result.verdict == "regression":
                    raise BadInput(f"not saved: {result.reason}")
                save_snapshot(values, stem)
                return result
            file = find_snapshot(stem)
            if file is None:
                raise BadInput(f"there is no snapshot {stem}. Run pytest {_FLAG} to save one")
            result = compare_logits(file, values, precision=precision, routed=routed)
        except BadInput as error:
            failure = str(error)
        else:
            message = " ".join((f"{file}: {result.reason}.", *result.notes))
            if result.verdict == "inconclusive":
                warnings.warn(message, InconclusiveSnapshot, stacklevel=2)
            if result.verdict != "regression":
                return result
            failure = f"regression against {message}\nIf the change is intended, run pytest {_FLAG}"
        pytest.fail(failure)

    def _stem(self, name: str | None) -> Path:
        __tracebackhide__ = True
        text = self._test if name is None else f"{self._test}.{name}"
        if text in self._used:
            pytest.fail("each snapshot in a test needs a name of its own: pass name=...")
        self._used.add(text)
        if not _PLAIN_NAME.fullmatch(text):
            # A test's parameters may be any text, and two of them must not share a file.
            digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:10]
            text = re.sub(r"[^\w.-]+", "_", text, flags=re.ASCII)[:100] + f"-{digest}"
        return self._folder / text


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("logit-farm")
    group.addoption(_FLAG, action="store_true", help="save what logit_snapshot is given, and compare nothing")


@pytest.fixture
def logit_snapshot(request: pytest.FixtureRequest) -> LogitSnapshot:
    """Call it with logits or top-k data and `precision=`. It fails only on drift beyond rounding."""
    folder = request.path.parent / "logit_snapshots" / request.path.stem
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    return LogitSnapshot(folder, test, update=request.config.getoption(_FLAG))
