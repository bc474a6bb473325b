"""Checks a target's settings, and loads models with them."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from farm_workers import hardware
from farm_workers.converter import SAYS_UNSUPPORTED
from farm_workers.devices import CPU, DEVICES
from farm_workers.engines.llama_cpp import library, weights
from farm_workers.engines.llama_cpp.library import binding
from farm_workers.engines.llama_cpp.resolved import resolve
from farm_workers.engines.llama_cpp.scorer import LlamaCppScorer
from farm_workers.file_cache import gguf_facts, gguf_files
from farm_workers.interface import Engine, Model, Refused, Scorer, Target, Unsupported

#: Room for a drawn token, and for a tokenizer that gives more ids than it should.
_SPARE_POSITIONS = 64


class LlamaCppEngine(Engine):
    applies_adapters = True

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        library.start()
        self._quant = weights.wanted_quant(target)
        _check_names("options", target.options, binding.Llama, ours=("model_path", "vocab_only", "embedding"))
        _check_names(
            "generate_options",
            target.generate_options,
            binding.Llama.create_completion,
            ours=("self", "prompt", "logits_processor", "stream"),
        )
        for name in ("type_k", "type_v"):
            if target.options.get(name) not in (None, *range(binding.GGML_TYPE_COUNT)):
                raise Refused(f"options: {name} is a ggml type's number: 0 for f32, 1 for f16, 8 for q8_0")
        self._on_gpu, device = target.device != CPU, DEVICES[target.device]
        if self._on_gpu and not set() < (found := library.gpu_back_ends()) <= set(device.ggml):
            raise Refused(
                f"device is {target.device}, but this build of llama.cpp "
                f"{f'would compute with {min(found)}' if found else 'finds no GPU to offload to'}. Install "
                f'llama-cpp-python with CMAKE_ARGS="-D{device.ggml_option}=on", or name a build in '
                "LLAMA_CPP_LIB_PATH"
            )
        if not self._on_gpu and target.options.get("n_gpu_layers"):
            raise Refused("options: n_gpu_layers needs a GPU. Give the target `device: cuda`, or another")

    def software(self) -> dict[str, str]:
        return library.software(self.target.device)

    def hardware(self) -> str:
        if self._on_gpu:
            return hardware.gpu_class(library.gpu_names(), DEVICES[self.target.device].suffix)
        return hardware.cpu_class(library.instructions())

    def load(self, model: Model) -> Scorer:
        if model.gguf is None:
            raise Unsupported("llama.cpp needs a GGUF. Write the model as {source: ..., gguf: FILE}")
        file, cache = Path(model.gguf), Path(model.cache)
        if not file.is_file():
            raise Refused(f"there is no file {file}")
        if model.gguf_converted:
            file = weights.quantised(file, self._quant or "f32", cache, self.target.threads)
        llama, log = self._open(file, model)
        try:
            if llama.n_vocab() != model.vocab_size:
                raise Refused(
                    f"{file} has a vocabulary of {llama.n_vocab()}; the model's is {model.vocab_size}"
                )
            if llama.n_ctx() <= model.longest_prompt:
                raise Refused(
                    f"options: n_ctx must exceed the longest prompt's {model.longest_prompt} tokens"
                )
            resolved = resolve(llama, log, on_gpu=self._on_gpu)
            if self._quant not in (None, resolved.quant):
                key = "quant" if self.target.quant else "dtype"
                raise Refused(
                    f"the target's {key} asks for {self._quant}, but {file} is {resolved.quant}. "
                    f"Leave {key} out to run the file as it is"
                )
            scorer = LlamaCppScorer(llama, resolved, gguf_facts(file, cache), self.target.generate_options)
            scorer.weights_bytes = sum(part.stat().st_size for part in gguf_files(file))
            return scorer
        except BaseException:
            llama.close()
            raise

    def _open(self, file: Path, model: Model) -> tuple[Any, str]:
        """The loaded model, and what the library said meanwhile."""
        needed: dict[str, Any] = {"n_threads": self.target.threads, "n_threads_batch": self.target.threads}
        if model.adapter:
            needed["lora_path"] = model.adapter
        positions = model.longest_prompt + _SPARE_POSITIONS
        if positions > inspect.signature(binding.Llama).parameters["n_ctx"].default:
            needed["n_ctx"] = positions
        if self._on_gpu:
            needed["n_gpu_layers"] = -1
        with library.listening() as log:
            try:
                llama = binding.Llama(str(file), **{**needed, **self.target.options})
            except (ValueError, TypeError, RuntimeError) as error:
                reason = library.complaints(log) or str(error)
                if unknown := re.search(r"unknown (model architecture|pre-tokenizer type): '.*?'", reason):
                    raise Unsupported(f"this llama.cpp cannot load the model: {unknown[0]}") from error
                of_model = re.search(r"error loading model: ([^;]*)", reason)
                if of_model and model.name.startswith("canary:") and SAYS_UNSUPPORTED.search(of_model[1]):
                    raise Unsupported(f"llama.cpp says of this canary: {of_model[1]}") from error
                if of_model and model.gguf_converted:
                    raise Refused(f"llama.cpp cannot load what its converter wrote: {of_model[1]}") from error
                raise Refused(f"llama.cpp cannot load {file} with this target's options: {reason}") from error
        # When verbose, the binding prints a line for every draw.
        llama.verbose = False
        return llama, "".join(log)


def _check_names(key: str, given: Iterable[str], call: Callable[..., object], ours: tuple[str, ...]) -> None:
    """`Llama` drops an option that it does not know, and the run would not test what the job says."""
    known = [name for name in inspect.signature(call).parameters if name not in (*ours, "kwargs")]
    for name in given:
        if name in ours:
            raise Refused(f"{key}: {name} is the farm's to set. Leave it out")
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"It takes: {', '.join(known)}"
            raise Refused(
                f"{key}: {call.__qualname__} in llama-cpp-python {binding.__version__} has no {name}. {fix}"
            )
