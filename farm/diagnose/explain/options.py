"""Finds out whether a target's own options cause its error, by running the prompt without them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from farm.diagnose.explain.passes import Pass
from farm.diagnose.setups import Setup


def suspects(good: Setup, bad: Setup) -> tuple[str, ...]:
    """The target's options, less those with which the same engine passed."""
    passed = good.target.options if good.run and good.target.engine == bad.target.engine else {}
    return tuple(name for name, value in bad.target.options.items() if (name, value) not in passed.items())


def causing_options(
    bad: Setup, names: Sequence[str], run: Callable[[Setup], Pass], is_right: Callable[[Pass], bool]
) -> tuple[str, ...]:
    """Each option without which the logits are right; or all, if they are right only without all."""
    assert bad.run is not None, "the bad side is a run"

    def without(*dropped: str) -> Pass:
        options = {name: value for name, value in bad.target.options.items() if name not in dropped}
        return run(replace(bad, target=replace(bad.target, options=options)))

    if not names:
        return ()
    bare = without(*names)
    together = tuple(names) if is_right(bare) else ()
    # One option may be all that keeps the run precise enough to tell, or that lets it run.
    if len(names) == 1 or (not together and bare.precision == bad.run.precision):
        return together
    return tuple(name for name in names if is_right(without(name))) or together
