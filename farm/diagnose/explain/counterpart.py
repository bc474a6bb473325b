"""Chooses what a run's modules or layers are laid beside."""

from dataclasses import dataclass, field, replace
from typing import Any

from farm.diagnose.explain.script import has_script
from farm.diagnose.setups import Setup, reference_setup
from farm.engines import traits
from farm.job.targets import with_gguf_reader
from farm.plan import CHECKPOINT, PlannedPrompt
from farm.store.database import Connection
from farm.store.sweep_history import History


@dataclass(frozen=True)
class Counterpart:
    setup: Setup
    #: The dtype at which it rounds as an honest run would, and the other fields of that `Order`.
    dtype: str | None
    imitation: dict[str, Any] = field(default_factory=dict)


def can_run_again(setup: Setup) -> bool:
    """False for a server, whose insides are out of reach, and for a plug-in."""
    target = setup.target
    return bool(traits(target.engine).capturing_engine) and not (target.url or target.serve)


def counterpart_of(
    connection: Connection, good: Setup, bad: Setup, prompt: PlannedPrompt
) -> Counterpart | str:
    """The good side if its modules match the run's, and otherwise the reference. Or why there is none."""
    run, engine = bad.run, traits(bad.target.engine)
    assert run is not None, "the bad side is a run"
    if not can_run_again(bad):
        return "a server or a plug-in"
    if bad.model.source.adapter or prompt.kept:
        return "an adapter, or a prompt cut by `keep`"
    if engine.captures_modules and not has_script(run.path):
        return f"the {run.path} path of {run.engine}"
    if engine.captures_modules and good.run and good.target.engine == run.engine:
        return Counterpart(good, good.target.dtype)
    reference = reference_setup(connection, bad)
    if not (can_run_again(reference) and traits(reference.target.engine).captures_modules):
        return f"a reference that {reference.target.engine} computed"
    if engine.captures_modules and not bad.target.weights:
        return Counterpart(reference, run.dtype)
    history = History(connection, run.sweep_id)
    if held := history.dequantised(run):
        model = replace(bad.model, dequantised=held.weights or CHECKPOINT)
        setup = replace(reference, model=model, target=with_gguf_reader(reference.target, model))
        rounds = {"rounds_activations": held.rounds_inputs, "rounds_cache": held.cache}
        return Counterpart(setup, held.dtype, rounds | {"arithmetic": held.arithmetic})
    if run.precision == "quantised":
        return "a quantisation that the reference cannot imitate"
    if twin := history.imitating_twin(run):
        return Counterpart(reference, twin.dtype, {"arithmetic": twin.arithmetic})
    return Counterpart(reference, run.precision)
