"""What a plan will cost, worked out before it runs."""

from bisect import bisect
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

from packaging.specifiers import Specifier
from packaging.version import Version

from farm.engines import READABLE, WeightFormat, traits
from farm.environments.requirements import name_of, parse
from farm.job import signatures as policy
from farm.job.traffic import load_for
from farm.plan import Cell, Plan, PlannedModel, PlannedTarget
from farm_workers.devices import DEVICES
from farm_workers.interface import (
    FIRST_STREAMING_RELEASE,
    LOGIT_PATHS,
    ONE_CALL_TOKENS,
    OWN_LOADING,
    TRAFFIC_PATHS,
    WHOLE_PARAMETERS,
)
from farm_workers.signatures.arrays import HYPOTHESES, SIGNATURES

_WIDTHS = {"float64": 8, "float32": 4, "float16": 2, "bfloat16": 2}
#: Bits for each logit. A reference is stored whole, and any other run as its difference from that.
_REFERENCE_BITS = {"float64": 56.0, "float32": 26.0, "float16": 13.0, "bfloat16": 10.0}
_RUN_BITS = {"float64": 32.0, "float32": 6.5, "float16": 4.5, "bfloat16": 4.5}
#: Logits that come as float32 but were computed more coarsely, so that most of their bits are noise.
_COARSE_BITS = 22.0
#: For each position.
_SIGNATURE_BYTES, _METRIC_BYTES = 13_000, 160
#: For each token that a request of traffic has room for: the bytes stored, measured on canaries, and the
#: tokens that the reference and its twin read. The engine's own time is that of about one token.
_REPLY_BYTES, _READ_SHARE = 28, 1.2
#: On a path that makes several calls, how many of them usually give bits that no other call has given.
_DISTINCT_CALLS = {"padded": 4, "packed": 2, "flags": 2, "speculative": 1, "resumed": 2}
_GGUF_FLOATS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
#: The memory of an interpreter with torch and transformers imported.
_ENGINE_BYTES = 600 * 2**20
#: Twins go through a large model beside the reference, and take this much more memory.
_WITH_TWINS = 1.5
#: A token's time on a path, as a multiple of its time in one long call. Each step reads all the weights.
_EFFORT = {
    **dict.fromkeys(("decode", "generate", "flags", "sampler"), 10),
    **dict.fromkeys(("padded", "packed", "speculative", "resumed", "crowded"), 6),
    **dict.fromkeys(("chunked", "batched", "repeat"), 2),
    **dict.fromkeys((SIGNATURES, HYPOTHESES), policy.PASSES),
}
#: One core's seconds for a token: for each parameter in float32, and for Python's own work. These and the
#: seconds to start come from the sweeps of SmolLM2 and of the canaries in docs/measurements.md.
_PARAMETER_SECONDS, _TOKEN_SECONDS = 7e-11, 4e-4
_SWEEP_SECONDS, _ENGINE_SECONDS = 4, 8
#: A guess at how many cores a GPU or a server is worth.
_ACCELERATOR_CORES = 1000


@dataclass(frozen=True)
class SignatureCost:
    """Paid once for a model and its prompts. Hypotheses cost about as much again, when a run fails."""

    #: False if they wait until a run fails.
    up_front: bool
    #: How many tokens the reference scores for them, counting every pass.
    tokens: int
    storage_bytes: int


@dataclass(frozen=True)
class Estimate:
    """It counts one node for each target. A target that is placed on several makes its runs on each."""

    runs: int
    #: Scored by the job's targets, without references and twins.
    logits: int
    #: For a sweep in which no two runs are identical, with the references and twins that it computes.
    stored_bytes: int
    #: The part of `stored_bytes` that is references, twins and signatures, which later sweeps do not repeat.
    reference_bytes: int
    #: Those references as a node keeps them in its cache.
    decoded_bytes: int
    #: Peak bytes by the model's name, in float64 where the job names no dtype.
    reference_memory: dict[str, int]
    #: By the name of each model that may have them.
    signatures: dict[str, SignatureCost]


@dataclass(frozen=True)
class _Companions:
    """What a model's reference is computed with, for the sake of its targets."""

    #: The dtypes of its twins.
    twins: set[str]
    #: How many sets of quantised weights get a reference and a twin of their own.
    dequantised: int


def estimate(plan: Plan, unreferenced: Collection[str] | None = None) -> Estimate:
    """`unreferenced` names the models whose reference is yet to be computed. By default that is all."""
    logits, run_bytes = 0, 0.0
    for model, target, cell in _scored(plan):
        positions = sum(len(model.prompts[slot].positions(cell.path)) for slot in cell.slots)
        logits += positions * model.vocab_size
        calls = _DISTINCT_CALLS.get(cell.path, 1)
        run_bytes += calls * positions * (model.vocab_size * _bits(target) / 8 + _METRIC_BYTES)

    run_bytes += _REPLY_BYTES * sum(room for *_, room in _traffic(plan))

    reference_bytes, decoded, memory, signatures = 0.0, 0, {}, {}
    for model, beside in _companions(plan):
        dtype = reference_dtype(model.reference.target)
        memory[model.name] = reference_memory(model, dtype)
        if policy.are_possible(model, model.reference):
            signatures[model.name] = _signature_cost(model, beside.twins)
        if unreferenced is None or model.name in unreferenced:
            count = model.vocab_size * sum(len(prompt.positions()) for prompt in model.scored.values())
            bits = _REFERENCE_BITS[dtype] + sum(_RUN_BITS[twin] for twin in beside.twins - {dtype})
            bits += beside.dequantised * (_REFERENCE_BITS["float32"] + _COARSE_BITS)
            reference_bytes += count * bits / 8
            decoded += count * (_WIDTHS[dtype] + beside.dequantised * _WIDTHS["float32"])
            if (cost := signatures.get(model.name)) and cost.up_front:
                reference_bytes += cost.storage_bytes
    stored = int(run_bytes + reference_bytes)
    return Estimate(len(plan.cells), logits, stored, int(reference_bytes), decoded, memory, signatures)


def seconds(plan: Plan, unreferenced: Collection[str], cpus: int) -> float:
    """A rough time for a sweep that finds no fault, on one machine that has its files."""

    def scoring(model: PlannedModel, target: PlannedTarget, tokens: float) -> float:
        cores = _ACCELERATOR_CORES if target.gpus or target.url else cpus
        return tokens * (model.parameters * _PARAMETER_SECONDS / cores + _TOKEN_SECONDS / cpus)

    total, engines = 0.0, set()
    for model, target, cell in _scored(plan):
        tokens = sum(len(model.prompts[slot].ids) for slot in cell.slots)
        total += scoring(model, target, tokens * effort(cell.path))
        engines.add(target.name)
    for model, target, room in _traffic(plan):
        total += scoring(model, target, room) + scoring(model, model.reference.target, _READ_SHARE * room)
        engines.add(target.name)
    for model, beside in _companions(plan):
        if model.name in unreferenced:
            reference = model.reference.target
            slowness = 2 if reference.dtype in (None, "float64") else 1
            passes = slowness + len(beside.twins) + 2 * beside.dequantised
            tokens = passes * sum(len(prompt.ids) for prompt in model.scored.values())
            cost = _signature_cost(model, beside.twins)
            if cost.up_front and policy.are_possible(model, model.reference):
                tokens += slowness * cost.tokens
            total += scoring(model, reference, tokens)
    return _SWEEP_SECONDS + _ENGINE_SECONDS * (len(engines) + bool(unreferenced)) + total


def effort(path: str) -> int:
    return _EFFORT.get(path, 1)


def _scored(plan: Plan) -> Iterator[tuple[PlannedModel, PlannedTarget, Cell]]:
    """The cells that give logits."""
    models = {model.name: model for model in plan.models}
    targets = {target.name: target for target in plan.targets}
    cells = (cell for cell in plan.cells if not cell.skip and cell.path in LOGIT_PATHS)
    return ((models[cell.model], targets[cell.target], cell) for cell in cells)


def _traffic(plan: Plan) -> Iterator[tuple[PlannedModel, PlannedTarget, int]]:
    """The traffic runs, each with the most tokens in all its requests and replies."""
    for cell in plan.cells:
        if not cell.skip and cell.path in TRAFFIC_PATHS and (model := plan.model(cell.model)).traffic:
            load = load_for(model.traffic, target := plan.target(cell.target))
            yield model, target, load.requests * load.tokens


def _companions(plan: Plan) -> Iterator[tuple[PlannedModel, _Companions]]:
    targets: dict[str, dict[str, PlannedTarget]] = {model.name: {} for model in plan.models}
    for model, target, _ in _scored(plan):
        targets[model.name][target.name] = target
    for model in plan.models:
        own = targets[model.name].values()
        twins = {precision for target in own if (precision := _precision(target, model))}
        quantised = {target.quant for target in own if holds_quantised(target, model)}
        yield model, _Companions(twins, len(quantised))


def _signature_cost(model: PlannedModel, precisions: set[str]) -> SignatureCost:
    prompts = [model.prompts[slot] for slot in policy.slots_of(model)]
    return SignatureCost(
        policy.are_on(model) and not precisions.isdisjoint(policy.SIXTEEN_BITS),
        policy.PASSES * sum(len(prompt.ids) for prompt in prompts),
        _SIGNATURE_BYTES * sum(len(prompt.positions()) for prompt in prompts),
    )


def reference_dtype(target: PlannedTarget) -> str:
    """Unless the job says: float64 at any size, if the engine and the device have it."""
    return target.dtype or ("float64" if has_float64(target) else "float32")


def has_float64(target: PlannedTarget) -> bool:
    return traits(target.engine).float64_on_cpu and DEVICES[target.device].float64


def reference_memory(model: PlannedModel, dtype: str, most_tokens: int | None = None) -> int:
    """Peak bytes of the process that computes the model's reference, if no prompt had over `most_tokens`."""
    target = model.reference.target
    may_stream = traits(target.engine).streams_weights and not _steps_to_stream(target)
    return _memory(model, dtype, most_tokens, may_stream=may_stream)


def _memory(model: PlannedModel, dtype: str, most_tokens: int | None, *, may_stream: bool) -> int:
    width, widths = _WIDTHS[dtype], model.widths
    lengths = [min(len(prompt.ids), most_tokens or len(prompt.ids)) for prompt in model.prompts]
    streams = may_stream and model.parameters > WHOLE_PARAMETERS
    # The checkpoint's own bytes are mapped beside the converted weights, and so are a twin's.
    weights = (
        (WHOLE_PARAMETERS if streams else model.parameters) * (width + 2) * (_WITH_TWINS if streams else 1)
    )
    # A longer prompt goes in steps, which shrink as it grows. What grows instead is its cache.
    call = min(max(lengths), ONE_CALL_TOKENS)
    together = min(sum(lengths), ONE_CALL_TOKENS) if streams else call
    values = max(together, *lengths) * widths.cached + together * (widths.inner + model.vocab_size)
    # Eager attention holds one layer's scores, masked and after their softmax too.
    values += (2 * call + together) * call * widths.heads
    return int(_ENGINE_BYTES + weights + values * width * (_WITH_TWINS if streams else 1))


def reference_problem(model: PlannedModel, dtype: str, memory: int) -> str | None:
    """Why the reference does not fit in this many bytes, and what would. A job's own `memory` is believed."""
    target, needed = model.reference.target, reference_memory(model, dtype)
    # A node's GPU memory is not known. An old release has the whole model in the node's own memory first.
    is_on_gpu = target.gpus and (target.options.keys() & OWN_LOADING or not _is_too_old_to_stream(target))
    if needed <= memory or target.memory or is_on_gpu:
        return None
    lengths = range(1, max(len(prompt.ids) for prompt in model.prompts))
    fitting = bisect(lengths, memory, key=partial(reference_memory, model, dtype))
    shorter = f", or prompts of up to {fitting:,} tokens" if fitting else ""
    problem = (
        f"the reference of {model.name} needs about {needed / 1e9:,.1f} GB of memory, and "
        f"{memory / 1e9:,.1f} GB is free. Use a node with that much{shorter}"
    )
    steps, streamed = _steps_to_stream(target), _memory(model, dtype, None, may_stream=True)
    if steps and streamed < needed:
        problem += (
            f". It loads the model whole, and would need about {streamed / 1e9:,.1f} GB "
            f"if you were to {' and '.join(steps)}"
        )
    return problem


def _steps_to_stream(target: PlannedTarget) -> list[str]:
    """What a job must change before an engine that can read each weight as it goes will do so."""
    engine = traits(target.engine)
    steps = [f"remove its `options.{key}`" for key in sorted(target.options.keys() & OWN_LOADING)]
    if _is_too_old_to_stream(target):
        steps.append(f"give it {engine.package} {FIRST_STREAMING_RELEASE}")
    return steps if engine.streams_weights else []


def _is_too_old_to_stream(target: PlannedTarget) -> bool:
    """As far as its `packages` say. What a `python` or a URL holds is not known until it runs."""
    engine = traits(target.engine)
    own = (each for each in map(parse, target.packages) if each and name_of(each.name) == engine.package)
    return engine.streams_weights and any(
        _allows_only_old(clause) for each in own for clause in each.specifier
    )


def _allows_only_old(clause: Specifier) -> bool:
    if clause.operator not in ("<", "<=", "==", "~="):
        return False
    bound, first = Version(clause.version.removesuffix(".*")), FIRST_STREAMING_RELEASE
    return bound <= Version(str(first)) if clause.operator == "<" else bound.major < first


def _bits(target: PlannedTarget) -> float:
    if not traits(target.engine).computes_in_dtype or target.quant:
        return _COARSE_BITS
    return _RUN_BITS[target.dtype or "float32"]


def _precision(target: PlannedTarget, model: PlannedModel) -> str | None:
    """The dtype of the twin that a target is likely to need; None for quantised weights."""
    if holds_quantised(target, model):
        return None
    return "float16" if traits(target.engine).weights is WeightFormat.GGUF else target.dtype or "bfloat16"


def reads_gguf(target: PlannedTarget) -> bool:
    """Whether the farm gives the target a GGUF file."""
    return bool(target.weights) or (traits(target.engine).weights is WeightFormat.GGUF and not target.url)


def gguf_type(target: PlannedTarget) -> str:
    """The type of the file that the farm makes for a target that reads one."""
    return "f32" if target.weights else target.quant or _GGUF_FLOATS.get(target.dtype or "", "f32")


def holds_quantised(target: PlannedTarget, model: PlannedModel) -> bool:
    """Whether it runs quantised weights that the farm has too. A user's own GGUF is taken to be quantised."""
    if reads_gguf(target):
        return gguf_type(target) not in _GGUF_FLOATS.values() or bool(model.gguf and not target.quant)
    return model.quantisation in READABLE and not target.url
