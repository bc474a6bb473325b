"""History follows the target: a run is held to the series that its job, target and model had before."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from farm.store.baselines import Baseline
from farm.store.series import ROWS, WEIGHTS_FILE
from farm.store.stored_runs import Run
from farm.store.sweep_history import QUANTISATION, History
from farm_workers.interface import PRECISIONS

#: A flag of a server's command, with its value.
_FLAG = re.compile(r"(?<!\S)(--?[\w-]+)(?:[=\s]+([^\s-]\S*))?")
#: A value that names a format of fewer than 32 bits, or a way of quantising.
_COARSE_VALUE = re.compile(
    r"(fp|int|nf)[48]|e[45]m[23]|\bi?q\d|\d_?bit|w\da\d|half|(f|fp|float)16"
    r"|quanti[sz]ed|awq|gptq|bitsandbytes|hqq|quanto|marlin|compressed|modelopt|torchao",
    re.IGNORECASE,
)
_SIXTEEN = re.compile(r"half|(f|fp|float)16", re.IGNORECASE)
#: A setting whose number, or `true`, asks for that. To llama.cpp, type 0 is float32.
_COARSE_NAME = re.compile(r"(type_[kv]|\d_?bit|(?<![a-z])n?bits)$", re.IGNORECASE)
#: Kinds of quantisation that differ less than this in size have no sure order of quality.
_SURELY_FINER = 1.25
#: The same quantisation by another converter differs less than this in size.
_SMALLER = 0.98


@dataclass(frozen=True)
class EarlierSeries:
    #: The target's first run there.
    run: Run
    baselines: list[Baseline]
    #: Whether its errors can be laid beside the run's: it has the same weights, and a sound reference.
    comparable: bool
    #: Whether it also has the same engine, hardware, precision and quantisation, and as much of each row.
    alike: bool


def earlier_series(history: History, run: Run) -> list[EarlierSeries]:
    """The earliest first. One is left out if the job has declared something coarser since."""
    return _series_of(history, run, history.earlier(run))


def series_since(history: History, run: Run, baselines: list[Baseline]) -> list[EarlierSeries]:
    """If a target returns to a series that nothing could check: the like series that it has been in since."""
    since = [] if any(baseline.verified for baseline in baselines) else history.since(run)
    return [each for each in _series_of(history, run, since) if each.alike]


def with_other_files(history: History, run: Run) -> list[Run]:
    """The first run of each earlier series of the target that differs only in how it was converted."""

    def rest(each: Run) -> tuple[object, ...]:
        return each.weights_id, _arithmetic(each), {**(each.settings or {}), WEIGHTS_FILE: None}

    if WEIGHTS_FILE not in (run.settings or {}):
        return []
    converted = (
        old for old in history.earlier(run) if not history.plan_of(old.sweep_id).model(old.model).gguf
    )
    return [old for old in converted if old.series_id != run.series_id and rest(old) == rest(run)]


def _series_of(history: History, run: Run, firsts: list[Run]) -> list[EarlierSeries]:
    found = []
    for old in firsts:
        if run.precision and _declares_coarser(history, old, run):
            continue
        comparable = old.weights_id == run.weights_id and _same_truth(history, old, run)
        alike = comparable and _arithmetic(old) == _arithmetic(run)
        found.append(EarlierSeries(old, history.baselines(old, mark=history.mark(run)), comparable, alike))
    return found


def _arithmetic(run: Run) -> tuple[object, ...]:
    return run.engine, run.hardware, run.precision, run.quant, (run.settings or {}).get(ROWS, "whole")


def _same_truth(history: History, old: Run, run: Run) -> bool:
    if old.reference_id == run.reference_id:
        return True
    if old.reference_id is None or run.reference_id is None:
        return False
    sources = {history.pin(each.reference_id).recipe.source.weights_hash for each in (old, run)}
    return len(sources) == 1 and not history.is_replaced(old.reference_id)


def _declares_coarser(history: History, old: Run, run: Run) -> bool:
    before, now = old.settings or {}, run.settings or {}
    asked = now.get("dtype")
    if asked in PRECISIONS and asked != before.get("dtype") and _is_coarser(asked, old.dtype):
        return True
    added = _quantisation(now) - _quantisation(before)
    # Beside quantised weights, a cache in 16 bits is the usual one, and costs next to nothing.
    if any(old.precision != "quantised" or not _SIXTEEN.fullmatch(value) for _, value in added):
        return True
    size = run.weights_bytes / old.weights_bytes if run.weights_bytes and old.weights_bytes else 1.0
    if before.get("quant") != now.get("quant"):
        return size < _SURELY_FINER
    files = (
        [history.plan_of(each.sweep_id).model(each.model).gguf for each in (old, run)]
        if size < _SMALLER
        else []
    )
    return len({file and file.file for file in files}) > 1


def _is_coarser(dtype: str, other: str | None) -> bool:
    return other not in PRECISIONS or PRECISIONS.index(dtype) > PRECISIONS.index(other)


def _quantisation(settings: Mapping[str, object]) -> set[tuple[str, str]]:
    """The options, variables and flags that ask for weights or a cache in fewer bits, with their values."""
    named = [(name, str(value)) for name, value in settings.items() if "." in name]
    flags = _FLAG.findall(str(settings.get("serve", "")))
    return {(name, value) for name, value in (*named, *flags) if _asks_for_fewer_bits(name, value)}


def _asks_for_fewer_bits(name: str, value: str) -> bool:
    if not QUANTISATION.search(name):
        return value.endswith(".gguf")
    numbered = _COARSE_NAME.search(name) and re.fullmatch(r"true|[1-9]|[12]\d|3[01]", value.lower())
    return bool(numbered or _COARSE_VALUE.search(value))


def is_otherwise_quantised(run: Run, other: Run) -> bool:
    """Whether the two targets declare different quantisations."""
    mine, theirs = (_quantisation(each.settings or {}) for each in (run, other))
    return mine != theirs or bool(run.quant and other.quant and run.quant != other.quant)
