"""The converter's scripts, run as from a command line, and never on a model's own code."""

from __future__ import annotations

import gc
import logging
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from farm_workers.converter import SAYS_UNSUPPORTED
from farm_workers.interface import Refused, Unsupported

MODEL, ADAPTER = "convert_hf_to_gguf", "convert_lora_to_gguf"


class Declined(Refused):
    """The converter has the architecture, and says that it lacks something else that the model needs."""


class Scripts:
    def __init__(self, source: Path) -> None:
        self._source = source
        # The scripts look for their data beside the first entry.
        sys.path[:0] = [str(source), str(source / "gguf-py")]
        gc.disable()
        #: The class that every architecture's converter derives from.
        self.base: Any = import_module(MODEL).ModelBase
        self._errors = _LastError()
        logging.basicConfig(level=logging.ERROR, handlers=[self._errors], force=True)
        # Newer releases keep a module for each family, and every conversion imports them all.
        getattr(sys.modules.get("conversion"), "load_all_models", list)()
        for converter in (each for table in self.base._model_classes.values() for each in table.values()):
            # As `--no-mtp` does. Layers that draft tokens change no logit, and transformers saves none.
            converter.no_mtp = getattr(converter, "supports_mtp_export", False)
        _leave_out_masks(self.base)
        _forbid_remote_code()
        gc.freeze()
        gc.enable()

    def run(self, script: str, *arguments: object) -> None:
        sys.argv = [script, *map(str, arguments), "--outtype", "f32"]
        try:
            if script == MODEL:
                sys.modules[MODEL].main()
            else:
                runpy.run_path(str(self._source / f"{script}.py"), run_name="__main__")
        except SystemExit as error:
            if isinstance(error.__context__, NotImplementedError):
                raise Unsupported(f"llama.cpp's converter says: {self._errors.words}") from error
            raise Refused(f"llama.cpp's converter stopped: {self._errors.words or error}") from error
        except (NotImplementedError, ValueError, AssertionError) as error:
            if isinstance(error, NotImplementedError) or SAYS_UNSUPPORTED.search(str(error)):
                raise Declined(f"llama.cpp's converter says: {error}") from error
            raise

    def before_writing(self, change: Callable[[Any], None]) -> None:
        """`change` is given the model's converter, once that is made."""
        write = self.base.write

        def changed(model: Any) -> None:
            change(model)
            write(model)

        self.base.write = changed


class _LastError(logging.Handler):
    """The scripts log why they exit."""

    words = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.words = record.getMessage()


def _leave_out_masks(base: Any) -> None:
    """Older checkpoints, GPT-2's among them, store their causal masks. The converter stops at those."""
    tensors = base.get_tensors
    masks = (".attn.bias", ".attn.masked_bias")
    base.get_tensors = lambda model: (each for each in tensors(model) if not each[0].endswith(masks))


def _forbid_remote_code() -> None:
    """For several architectures, the converter asks transformers to trust the tokenizer's code."""
    from transformers import AutoTokenizer, PreTrainedTokenizerFast, dynamic_module_utils

    load = AutoTokenizer.from_pretrained

    def untrusting(*arguments: Any, **options: Any) -> Any:
        try:
            return load(*arguments, **options | {"trust_remote_code": False})
        except (AttributeError, ValueError):
            # Its class is the model's own, or is too new. tokenizer.json still has its tokens.
            return PreTrainedTokenizerFast.from_pretrained(*arguments, extra_special_tokens={})

    def refuse(*_arguments: Any, **_options: Any) -> None:
        raise Refused("llama.cpp's converter wants to run the model's own code, which the farm never does")

    AutoTokenizer.from_pretrained = untrusting
    dynamic_module_utils.get_class_in_module = refuse
