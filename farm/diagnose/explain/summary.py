"""The reproducer's Markdown summary, written to be pasted into an upstream issue."""

import re
from collections.abc import Callable, Iterable, Iterator

from farm.diagnose.explain.explanation import Explanation, Modules
from farm.diagnose.explain.replay import CALLS, GGUF
from farm.diagnose.explain.reproducer import MODEL_FOLDER, SCRIPT, Reproducer, public_settings
from farm.diagnose.setups import Setup
from farm.engines import BUILT_IN, traits
from farm.plan import SEEDED
from farm.text import printable
from farm.verdict.rules.symptoms import times
from farm_workers.harmless import is_harmless
from farm_workers.paths import PATH_TABLE
from farm_workers.reproducing import FILES


def ratio_text(ratio: float) -> str:
    return "not finite" if ratio == float("inf") else times(ratio)


def own_options(found: Explanation, quote: Callable[[str], str] = str) -> str | None:
    """What a reader should know of the target's options before blaming the engine."""
    if not (names := found.caused_by_options or found.untried_options):
        return None
    listed, it = ", ".join(map(quote, names)), "it" if len(names) == 1 else "them"
    if found.caused_by_options:
        return (
            f"The target's own {listed} in `options` causes the error: without {it}, the logits are right. "
            "An option that is meant to change the model is no fault of the engine, and is nothing to report."
        )
    return f"The target sets {listed} in `options`, and was not tried without {it}. Rule that out first."


def summary(found: Explanation, reproducer: Reproducer, good: Setup, bad: Setup) -> str:
    parts = [
        f"# {_title(found, bad)}",
        *filter(None, [own_options(found, _code)]),
        _what_happens(found, reproducer, good, bad),
        *(_where(found.modules) if found.modules else ()),
        "## To reproduce",
        *_steps(reproducer, bad),
        "## Environment",
        _table(("", "good", "bad"), _facts(good, bad)),
    ]
    return "\n\n".join(parts) + "\n"


def _title(found: Explanation, bad: Setup) -> str:
    """It calls the engine wrong only once the target's own options are ruled out."""
    engine, models = _named(bad), f"{_code(bad.model.architecture)} models"
    if options := ", ".join(map(_code, found.caused_by_options)):
        return f"Setting {options} changes the logits of {models} in {engine}"
    if options := ", ".join(map(_code, found.untried_options)):
        return f"With {options} set, {engine} differs from the reference for {models}"
    return f"{engine} gives wrong logits for {models}"


def _named(setup: Setup) -> str:
    """The version of a binding means nothing to the makers of the library within it."""
    if commit := setup.software.get("ggml_commit"):
        binding = f"{traits(setup.target.engine).package} {setup.version}"
        return f"{_code(setup.target.engine)} at commit {_code(commit)} ({_code(binding)})"
    return _code(setup)


def _what_happens(found: Explanation, reproducer: Reproducer, good: Setup, bad: Setup) -> str:
    worst = next(one for one in found.positions if one.position == found.worst_position)
    usual = f", where rounding gives {worst.usual_error:.3g}" if worst.usual_error else ""
    since = (
        f" The error starts at position {found.first_position}." if found.first_position is not None else ""
    )
    cause = f" The logits are {found.likely_cause}." if found.likely_cause else ""
    return (
        f"Scoring a prompt {PATH_TABLE[found.path].how}, the logits' RMS error against a high-precision "
        f"reference reaches {worst.error:.3g}{usual}.{since}{cause} "
        f"The comparison is with {_named(good)}{'' if good.run else ', in one call'}.\n\n"
        f"Token ids: {_code(list(reproducer.ids))}"
    )


def _where(modules: Modules) -> Iterator[str]:
    if modules.first:
        name, kind = _code(modules.first.module), _code(modules.first.kind)
        yield f"The first module whose output is beyond rounding is {name} ({kind})."
    rows = [
        (_code(layer.module), f"{layer.error:.2g}", f"{layer.rounding:.2g}", ratio_text(layer.ratio))
        for layer in modules.layers
    ]
    if rows:
        yield _table(("layer", "relative error", "rounding", "ratio"), rows)


def _steps(reproducer: Reproducer, bad: Setup) -> Iterator[str]:
    source = bad.model.source
    if source.kind == "hub":
        yield f"The model is {_code(source.location)} at revision {_code(source.revision)}."
    elif source.kind in SEEDED:
        yield f"The model, in `{MODEL_FOLDER}/`, is a tiny one with seeded random weights."
    elif CALLS not in reproducer.files:
        yield f"The model is not included. Put its files in `{MODEL_FOLDER}/`."
    if GGUF in reproducer.files:
        yield f"`{GGUF}` is the file that the engine loaded."
    for name in reproducer.lacks:
        yield f"Give `--{name}` the path of {FILES[name]}, which is not included."
    yield "`case.json` has the ids and the settings, and `expected.npy` the right logits at its `positions`."
    if left_out := public_settings(bad).get("left_out"):
        yield f"It leaves out the values of {', '.join(map(_code, left_out))}, which may be private."
    command = " ".join(["python", SCRIPT, *(f"--{name} PATH" for name in reproducer.lacks)])
    for tried in (reproducer.bad, reproducer.good):
        if tried:
            # An error message can quote anything on the machine, so only the script's verdict is shown.
            output = "(it failed before comparing)" if tried.shows_gap is None else tried.output
            yield f"With {_named(tried.setup)}:"
            yield _block(f"$ {command}\n{output}")
    if SCRIPT in reproducer.files and CALLS not in reproducer.files:
        script = _block(reproducer.files[SCRIPT].decode().strip(), "python")
        yield f"<details><summary>{SCRIPT}</summary>\n\n{script}\n\n</details>"


def _facts(good: Setup, bad: Setup) -> Iterator[tuple[str, ...]]:
    before, after = map(_public_facts, (good, bad))
    for key in sorted(before.keys() | after.keys()):
        yield _code(key), *(_code(facts[key]) if key in facts else "" for facts in (before, after))


def _public_facts(setup: Setup) -> dict[str, str]:
    """A built-in engine reports only versions and its own settings. A plug-in may report anything."""
    facts = setup.software | setup.settings
    if setup.target.engine not in BUILT_IN:
        facts = {key: value if is_harmless(key, value) else "(left out)" for key, value in facts.items()}
    hardware = {"hardware": str(setup.run.hardware)} if setup.run else {}
    return facts | {"engine_version": setup.version} | hardware


def _table(headers: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headers, ("---",) * len(headers), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def _code(value: object) -> str:
    """Names come from models and engines, and must not become markup."""
    text = printable(str(value))
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text or ' '}{fence}"


def _block(text: str, language: str = "console") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{printable(text, lines=True)}\n{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))
