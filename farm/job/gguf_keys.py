"""A target's `weights` and `converter`, which say what GGUF it is given."""

from dataclasses import replace

from farm.engines import BUILT_IN, WeightFormat, traits
from farm.job.estimate import reads_gguf
from farm.job.origin import Origin
from farm.job.schema import TargetKeys
from farm.models.convert.releases import OWN
from farm.plan import PlannedTarget


def with_gguf(target: PlannedTarget, keys: TargetKeys, origin: Origin) -> PlannedTarget:
    engine = traits(target.engine)
    if keys.weights and engine.weights is not WeightFormat.GGUF:
        if not engine.also_reads_gguf:
            able = " and ".join(name for name, each in BUILT_IN.items() if each.also_reads_gguf)
            raise origin["weights"].error(f"{target.engine} cannot be given a GGUF. {able} can.")
        target = replace(target, weights=keys.weights)
    if keys.converter in (None, "pinned"):
        return target
    if not reads_gguf(target):
        raise origin["converter"].error("the farm gives this target no GGUF, so it converts nothing for it.")
    if keys.converter == OWN and target.serve:
        raise origin["converter"].error("the farm cannot tell a server's release. Name its folder instead.")
    if keys.converter != OWN and "/" not in keys.converter:
        raise origin["converter"].error(f"must be pinned, {OWN}, or a folder such as ./llama.cpp.")
    return replace(target, converter=OWN if keys.converter == OWN else str(origin.path(keys.converter)))
